"""Fisher's axes in a kernel's feature space, from ridge regression on class indicators.

With p the rows' shares of the weight, the axes that maximise S_b / (S_w + alpha I) are
mixtures of the ridge fits to the centred indicators Y. On the principal components of
the feature space, of variance s, ridge keeps s / (s + alpha) of each. So one
eigendecomposition gives every alpha's fit, and every row's leave-one-out residual.
Scatters and alpha are per unit of weight here.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from .._kernels.functions import Kernel
from .._utils.arrays import EPS, Array, Rows
from .._utils.interruptible import eigh
from .._utils.threads import map_threads, raise_if_cancelled, thread_budget, tiles

# With a basis, the leave-one-out error is averaged over this many leading rows.
_VALIDATION_ROWS = 3000
# In units of the largest variance. Below the first, rounding would show in the scores.
_ALPHAS = np.geomspace(1e-7, 1, 22)


@dataclass(frozen=True)
class KernelComponents:
    """The principal components, and how the indicators lean on them."""

    basis: Array  # positions among the points
    variances: Array  # (r,)
    noise: float  # the rounding error of a variance
    dual: Array  # (basis, r): mixes kernel values into each component, times its spread
    offsets: Array  # (r,): the mean of each such mixture
    cross_products: Array  # (r, c): scores.T @ (sqrt(p) Y), over all rows
    scores: Array  # (judges, r): orthonormal over all rows, with sqrt(p) as a factor

    def inverses(self, alpha: float) -> Array:
        """Return 1 / (s + alpha), or zero for a component that is not to be trusted."""
        s = self.variances
        # A penalty well above the noise damps it more smoothly than a cut would.
        real = s >= 0 if alpha > 1e4 * self.noise else s > 0
        return np.divide(1.0, s + alpha, out=np.zeros(s.size), where=real)


@dataclass(frozen=True)
class KernelAxes:
    """Functions sum(coef * K(basis, x)) + intercept, and the classes along them."""

    coef: Array  # (c - 1, basis)
    intercept: Array
    centres: Array  # (c, c - 1)
    separations: Array  # (c - 1,): Fisher's criterion
    mixing: Array  # (c, c - 1): from the ridge fits to the axes


def exact_components(
    kernel: Kernel, points: Rows, class_weights: Array
) -> KernelComponents:
    """Decompose the whole kernel matrix, given each row's share in each class."""
    share = class_weights.sum(axis=1)
    root = np.sqrt(share)
    K = kernel.matrix(points, points)
    noise, centre = _noise(K), share @ K
    K -= centre
    K -= (K @ share)[:, None]
    K *= root
    K *= root[:, None]
    variances, scores = eigh(K)
    variances[np.abs(variances) <= noise] = 0.0
    dual = np.multiply(scores, root[:, None], out=K)
    # The intercept absorbs constants; a trace of them in `dual` would not cancel.
    dual -= np.outer(share, dual.sum(axis=0))
    cross_products, basis = (
        scores.T @ _targets(class_weights, class_weights.sum(axis=0)),
        np.arange(len(K)),
    )
    return KernelComponents(
        basis, variances, noise, dual, centre @ dual, cross_products, scores
    )


def nystroem_components(
    kernel: Kernel, points: Rows, class_weights: Array, size: int
) -> KernelComponents:
    """Decompose the rows' projection on the span of up to `size` of them (Nystroem)."""
    basis, whitening, centre, noise = _orthonormal_basis(
        kernel, points, class_weights, size
    )
    anchors, share, r = points[basis], class_weights.sum(axis=1), whitening.shape[1]
    # Whitening the sums costs a third as much as whitening each row, but squares the
    # condition of the basis.
    early = np.abs(whitening).max(initial=0) ** 2 * noise > 1e-9
    width = r if early else basis.size

    def features(tile: slice) -> Array:
        raise_if_cancelled()
        K = kernel.matrix(points[tile], anchors)
        K -= centre
        return K

    def sums(part: list[slice]) -> Array:
        total = np.zeros((width + class_weights.shape[1], width))
        for tile in part:
            F = features(tile) @ whitening if early else features(tile)
            total[width:] += class_weights[tile].T @ F
            F *= np.sqrt(share[tile, None])
            total[:width] += F.T @ F
        return total

    parts = tiles(share.size, 1024)
    with thread_budget() as n_threads:
        total = sum(map_threads(sums, [parts[k::n_threads] for k in range(n_threads)]))
    scatter, by_class = np.split(total, [width])
    mean = by_class.sum(axis=0)
    scatter -= np.outer(mean, mean)
    by_class -= np.outer(class_weights.sum(axis=0), mean)
    if not early:
        half = _triangular_product(whitening.T, scatter)
        scatter = _triangular_product(whitening.T, half.T)
        del half
        mean, by_class = mean @ whitening, by_class @ whitening
    variances, axes = eigh(scatter)
    del scatter, total
    variances, axes = variances[variances > noise], axes[:, variances > noise]
    axes /= np.sqrt(variances)
    dual, level = _triangular_product(whitening, axes), mean @ axes

    def scores(tile: slice) -> Array:
        return (features(tile) @ dual - level) * np.sqrt(share[tile, None])

    validation = np.concatenate(
        map_threads(scores, tiles(min(share.size, _VALIDATION_ROWS), 512))
    )
    offsets, cross_products = (level + centre @ dual) * variances, (by_class @ axes).T
    return KernelComponents(
        basis, variances, noise, dual * variances, offsets, cross_products, validation
    )


def _orthonormal_basis(
    kernel: Kernel, points: Rows, class_weights: Array, size: int
) -> tuple[Array, Array, Array, float]:
    """Return basis rows, the whitening of their kernel values, their mean and noise."""
    # Classes get rows by the root of their number, so that rare ones are represented.
    codes, priority = class_weights.argmax(axis=1), np.empty(len(class_weights))
    for code, count in enumerate(np.bincount(codes)):
        priority[codes == code] = np.arange(count) / np.sqrt(max(count, 1))
    basis = priority.argsort(kind="stable")[:size]
    K = kernel.matrix(points[basis], points[basis])
    noise, centre = _noise(K), K.mean(axis=0)
    # The intercept absorbs a translation, so vectors start from the first basis row.
    K -= K[0].copy()
    K -= K[:, :1].copy()
    factor, pivots, rank, _ = lapack.dpstrf(
        K.T, tol=1e3 * noise, lower=True, overwrite_a=True
    )
    inverse = np.empty((0, 0))
    if rank:
        inverse = np.tril(lapack.dtrtri(factor[:rank, :rank], lower=True)[0]).T
    kept = np.append(0, pivots[:rank] - 1)
    return basis[kept], np.vstack([-inverse.sum(axis=0), inverse]), centre[kept], noise


def choose_alpha_and_temperature(
    components: KernelComponents, class_weights: Array, most: float
) -> tuple[float, float]:
    """Return the alpha and the temperature that do best on left-out rows.

    Alpha, at most `most` times the largest variance, goes by their squared error. The
    temperature then has the least log loss.
    """
    top = components.variances.max(initial=0.0)
    if top <= components.noise:
        return 0.0, 1.0
    alphas = top * _ALPHAS[: max(int(_ALPHAS.searchsorted(most, "right")), 1)]
    priors, validation = (
        class_weights.sum(axis=0),
        class_weights[: len(components.scores)],
    )
    share, fits = (
        validation.sum(axis=1),
        _left_out_fits(components, class_weights, alphas),
    )
    targets = validation.T / share - priors[:, None]
    errors = np.array([((fit - targets) ** 2 @ share).sum() for fit in fits])
    # Of penalties that the rows cannot tell apart, rounding must not choose.
    best = np.flatnonzero(errors <= errors.min() * (1 + 1e-5))[-1]
    best += _spare_steps(fits[best:] + priors[:, None], validation)
    axes = kernel_fisher_axes(components, priors, alphas[best])
    functions = class_functions(axes, priors)
    scores = functions[:, :-1] @ axes.mixing.T @ fits[best] + functions[:, -1:]
    # As in Platt's method, no label is quite certain; else the best could be infinite.
    doubtful = validation.T + np.outer(priors, share) / share.size
    return float(alphas[best]), _temperature(scores, doubtful)


def kernel_fisher_axes(
    components: KernelComponents, priors: Array, alpha: float
) -> KernelAxes:
    """Return the axes, scaled so that S_w + alpha I is the identity along them."""
    c, inverses = priors.size, components.inverses(alpha)
    cross_products = components.cross_products / np.sqrt(priors)
    weights = cross_products * inverses[:, None]
    explained, rotation = np.linalg.eigh(
        (cross_products.T * components.variances) @ weights
    )
    explained, rotation = explained[:0:-1], rotation[:, :0:-1]
    # Smaller shares of the scatter, between or within classes, are rounding error.
    real = explained > 1e-12
    explained, within = explained * real, np.maximum(1 - explained, 1e-12)
    rotation = rotation * np.where(
        rotation[-1] / priors[-1] ** 0.5 < rotation[0] / priors[0] ** 0.5, -1, 1
    )
    rotation = np.divide(
        rotation, np.sqrt(explained * within), out=np.zeros((c, c - 1)), where=real
    )
    mixing, weights = rotation / np.sqrt(priors)[:, None], weights @ rotation
    coef, intercept = (components.dual @ weights).T, -components.offsets @ weights
    return KernelAxes(coef, intercept, mixing * explained, explained / within, mixing)


def class_functions(axes: KernelAxes, priors: Array) -> Array:
    """Return the (c, c) weights on (axes, 1) of Gaussian classes' log-probabilities."""
    halves = 0.5 * (axes.centres**2).sum(axis=1)
    return np.column_stack([axes.centres, np.log(priors) - halves])


def _spare_steps(fits: Array, class_weights: Array) -> int:
    """Return how far to raise alpha, given the left-out fits from the best one on.

    Squared error also rewards a sharper step at the boundary, which is bought with
    ripples that flip the class just outside the data. If a far stronger ridge
    classifies about as well, go most of the way to it.
    """
    n = len(class_weights)
    right = class_weights[np.arange(n), fits.argmax(axis=1)].sum(axis=1)
    wrong = np.maximum(1 - right / class_weights.sum(), 0.0) * n
    allowed = wrong[0] + 0.5 * np.sqrt(wrong[0]) + 1e-3
    steps = int(np.flatnonzero(wrong <= allowed)[-1])
    return 3 * steps // 4 if steps > 3 else 0


def _temperature(scores: Array, targets: Array) -> float:
    """Return the divisor of (c, n) scores that gives the least log loss."""
    scores = scores - scores.max(axis=0)
    share, own = targets.sum(axis=0), np.vdot(targets, scores)

    def loss(k: int) -> float:
        sharpness = 2 ** (-k / 4)
        # Lower exponents add nothing, and underflow is slow.
        odds = np.exp(np.maximum(scores * sharpness, -50))
        return float(share @ np.log(odds.sum(axis=0)) - own * sharpness)

    low, high = -8, 119  # in quarters of an octave; the loss has a single minimum
    while low < high:
        k = (low + high) // 2
        low, high = (low, k) if loss(k) < loss(k + 1) * (1 + 1e-6) else (k + 1, high)
    return 2 ** (low / 4)


def _left_out_fits(
    components: KernelComponents, class_weights: Array, alphas: Array
) -> Array:
    """Return the (alphas, c, judges) ridge fits at each row, made without that row."""
    scores, cross_products = components.scores, components.cross_products
    kept = np.array([components.variances * components.inverses(a) for a in alphas])
    weights = (kept[:, None] * cross_products.T).reshape(-1, len(cross_products))
    priors = class_weights.sum(axis=0)

    def fits(tile: slice) -> Array:
        U, share = scores[tile], class_weights[tile].sum(axis=1)
        targets = _targets(class_weights[tile], priors).T
        residuals = targets - (weights @ U.T).reshape(len(alphas), -1, len(U))
        free = np.maximum(1 - share - kept @ (U * U).T, 1e-12)
        return (targets - residuals / free[:, None]) / np.sqrt(share)

    return np.concatenate(map_threads(fits, tiles(len(scores), 512)), axis=2)


def _targets(class_weights: Array, priors: Array) -> Array:
    root = np.sqrt(class_weights.sum(axis=1, keepdims=True))
    return class_weights / root - root * priors


def _noise(K: Array) -> float:
    largest = max(K.max(), -K.min())
    if not np.isfinite(largest):
        raise ValueError("The kernel's values overflow; scale the features.")
    return 32 * EPS * float(largest)


def _triangular_product(A: Array, B: Array) -> Array:
    """Return A @ B, skipping the zeros at either end of A's rows."""
    out = np.empty((len(A), B.shape[1]))

    def fill(tile: slice) -> None:
        used = np.flatnonzero(A[tile].any(axis=0))
        span = slice(used[0], used[-1] + 1) if used.size else slice(0)
        np.matmul(A[tile, span], B[span], out=out[tile])

    map_threads(fill, tiles(len(A), 256))
    return out
