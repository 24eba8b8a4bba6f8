"""The few shapes that a model's functions take, as ONNX tensors.

`rows` are examples of what a tensor will hold, or None. A shape is computed in float32
only if its terms on those are small enough for that to leave four decimals.
"""

import copy

import numpy as np

from .._base.multiclass import split_sides
from .._base.pairwise_coupling import LEAST
from .._closed_form.gaussians import Gaussians
from .._kernels.expansion import Expansion
from .._kernels.functions import CANCELLATION, CallableKernel, DotKernel
from .._utils.arrays import Array, Rows, dense, squared_norms
from .._utils.size_limit import check_size
from ._tensor import Tensor, side_by_side

# Terms of this size, summed in float32, are off by up to about 3e-5.
_LARGEST_TERM = 100.0
# A matrix product fills about this many columns in the time of one.
_COLUMNS_AT_ONCE = 16


def _suited(x: Tensor, size: float) -> Tensor:
    return x if size <= _LARGEST_TERM else x.astype(np.float64)


def _filled(X: Rows) -> Array:
    check_size(
        X.shape[0] * X.shape[1], "ONNX has only dense arrays, and one", "Use compact."
    )
    return dense(X)


def _less(x: Tensor, origin: Array) -> tuple[Tensor, Array]:
    """Subtract what x's precision holds of an origin, exactly; return that too."""
    origin = origin.astype(x.dtype).astype(np.float64)
    return x - origin if origin.any() else x, origin


def linear(x: Tensor, rows: Array | None, coef: Rows, intercept: Array) -> Tensor:
    """Return x @ coef.T + intercept."""
    coef = _filled(coef)
    if rows is None or x.dtype == np.float64:
        return x.astype(np.float64).affine(coef.T, intercept)
    # Centring costs a step, so it is done only if that spares float64.
    for origin in 0 * rows[0], np.median(rows, axis=0).astype(x.dtype).astype(float):
        constants = intercept + coef @ origin
        terms = (rows - origin) ** 2 @ coef.T**2 + np.where(
            np.isinf(constants), 0, constants
        ) ** 2
        if terms.max() <= _LARGEST_TERM**2:
            return _less(x, origin)[0].affine(coef.T, constants)
    return x.astype(np.float64).affine(coef.T, intercept)


def in_one_step(
    columns: Tensor, labels: Array, link: str
) -> tuple[Tensor, Tensor] | None:
    """Return the label and the scores from ONNX's own classifier, if they are linear.

    On one row, each operator costs more than its arithmetic. This one is only float32.
    """
    factors = 1.0
    if columns.op == "Mul" and not isinstance(columns.inputs[1], Tensor):
        columns, factors = columns.inputs
    if (
        columns.op != "Gemm"
        or columns.dtype != np.float32
        or labels.dtype.kind not in "iO"
    ):
        return None
    x, weights, constants = columns.inputs
    attributes = {
        "coefficients": (weights * factors).T.ravel().tolist(),
        "intercepts": (constants * factors).ravel().tolist(),
        "classlabels_"
        + ("strings" if labels.dtype == object else "ints"): labels.tolist(),
        "post_transform": link,
    }
    both = Tensor(None, "LinearClassifier", (x,), attributes)
    return Tensor(labels.dtype, 0, (both,)), Tensor(np.float32, 1, (both,))


def best_pieces(
    x: Tensor, rows: Array | None, coef: Array, intercept: Array, counts: Array
) -> Tensor:
    """Return the greatest of each class's linear functions."""
    # A class of fewer pieces repeats its last.
    ends = counts.cumsum()[:, None]
    pieces = np.minimum(ends - counts[:, None] + np.arange(counts.max()), ends - 1)
    values = linear(x, rows, coef[pieces.ravel()], intercept[pieces.ravel()])
    return values.reshape(*pieces.shape).reduce("Max", 2, keepdims=False)


def squared_distances(x: Tensor, rows: Array | None, gaussians: Gaussians) -> Tensor:
    """Return what `Gaussians.distances` does, with a column for each class."""
    c, r, _ = gaussians.whiteners.shape
    constants, weights = (
        gaussians.whiteners[:, :, 0].ravel(),
        gaussians.whiteners[:, :, 1:],
    )
    weights, mean = weights.reshape(c * r, r).T, gaussians.mean[gaussians.columns]
    size = np.inf
    if rows is not None and gaussians.basis is None:
        terms = (rows[:, gaussians.columns] - mean) ** 2 @ weights**2 + constants**2
        size = terms.reshape(len(rows), c, r).sum(axis=2).max()
    x = _suited(x, size)
    x, origin = _less(
        x
        if r == gaussians.mean.size and gaussians.basis is None
        else x.take(gaussians.columns),
        mean,
    )
    missed = None
    if gaussians.basis is None:
        constants = constants + (origin - mean) @ weights
    else:
        scaled = x * gaussians.scale
        x = scaled.affine(gaussians.basis)
        missed = (scaled.reduce("SumSquare") - x.reduce("SumSquare")).apply("Max", 0.0)
    squares = x.affine(weights, constants).reshape(c, r).reduce("SumSquare", 2, False)
    return squares if missed is None else squares + missed * gaussians.outside


def monomials(x: Tensor, powers: Array) -> Tensor:
    """Return the products of x's columns that have these powers."""
    (_, d), degree = powers.shape, powers.sum(axis=1).max()
    padded = side_by_side([x, x.take([0]) * 0.0 + 1.0])
    # The kth factor of each product is a column of x, or else the column of ones.
    factors = [
        (powers.cumsum(axis=1) <= k).sum(axis=1).clip(max=d) for k in range(degree)
    ]
    product = padded.take(factors[0])
    for columns in factors[1:]:
        product = product * padded.take(columns)
    return product


def expansion(x: Tensor, terms: Expansion) -> Tensor:
    """Return the values of some sums of kernel values."""
    kernel = terms.kernel
    if isinstance(kernel, CallableKernel):
        raise ValueError(
            "A callable kernel is Python code, which ONNX cannot hold. Use a built-in "
            "kernel, or kernel='precomputed' and give the graph the kernel's values."
        )
    if terms.pairs is None or terms.intercept.size <= _COLUMNS_AT_ONCE:
        terms = _in_one_group(terms)
    coef = terms.coef
    if kernel is None:
        K = x.astype(np.float64).take(terms.points)
    elif isinstance(kernel, DotKernel) and kernel.name == "rbf":
        K, factors = _gaussian_kernel(x, terms, kernel.gamma)
        coef = coef * factors[:, None]
    else:
        K = _dot_kernel(x, terms)
    if terms.pairs is None:
        return K.affine(coef, terms.intercept)
    # Each class's vectors give one part of each of its pairs.
    parts = [
        K.apply("Slice", [g.start], [g.stop], [1]).affine(coef[g]) for g in terms.groups
    ]
    sums, (first, second), width = side_by_side(parts), terms.pairs, coef.shape[1]
    halves = sums.take(first * width + second - 1), sums.take(second * width + first)
    return halves[0] + halves[1] + terms.intercept


def _in_one_group(terms: Expansion) -> Expansion:
    """Give each function a column of coefficients, and mix the classes' vectors.

    Terms of both signs then cancel as they are added, which keeps their rounding small.
    """
    coef = terms.coef
    if terms.pairs is not None:
        coef = np.zeros((len(coef), terms.intercept.size))
        for pair, (i, j) in enumerate(zip(*terms.pairs, strict=True)):
            first, second = terms.groups[i], terms.groups[j]
            coef[first, pair] = terms.coef[first, j - 1]
            coef[second, pair] = terms.coef[second, i]
    order = np.random.default_rng(0).permutation(len(coef))
    mixed = copy.copy(terms)
    mixed.points, mixed.coef = terms.points[order], coef[order]
    mixed.groups, mixed.pairs = [slice(0, len(coef))], None
    return mixed


def _gaussian_kernel(x: Tensor, terms: Expansion, gamma: float) -> tuple[Tensor, Array]:
    """Return the kernel's values, but for a factor for each vector, and those factors.

    Most of exp(-gamma |v|^2) goes with the coefficients, which saves an operator.
    """
    assert terms.origin is not None
    scale = np.sqrt(2 * gamma / np.log(2))  # that of the points
    V = _filled(terms.points)[:, :-2] / (scale or 1.0)
    exponents = gamma * squared_norms(V)
    far = np.flatnonzero(exponents > CANCELLATION)
    # Squared lengths are about 1 / gamma, which must be well inside float32's range.
    in_range = not far.size and 1e-25 < gamma < 1e25
    x = _suited(x, _gaussian_size(terms, exponents) if in_range else np.inf)
    # Rows that were standardised need no step to centre them.
    x, origin = _less(x, terms.origin * (gamma * terms.origin @ terms.origin > 0.01))
    V += terms.origin - origin
    exponents = gamma * squared_norms(V)
    # Half of the range of exponents is left for the values and the coefficients.
    moved = np.minimum(exponents, np.log(np.finfo(x.dtype).max) / 2)
    moved[far] = 0
    squares, beta = x.reduce("SumSquare"), -float(gamma)
    if x.dtype == np.float64:  # an attribute is always float32
        squares, beta = squares * beta, 1.0
    values = x.apply("Gemm", 2 * gamma * V.T, squares, beta=beta)
    if (moved < exponents).any():
        values = values - (exponents - moved)
    if far.size:  # only differences keep their digits
        steps = x.reshape(1, V.shape[1]) - V[far]
        exact = steps.reduce("SumSquare", 2, False) * -gamma
        places = np.arange(len(V))
        places[far] = len(V) + np.arange(far.size)
        values = side_by_side([values, exact]).take(places)
    return values.apply("Exp"), np.exp(-moved)


def _gaussian_size(terms: Expansion, exponents: Array) -> float:
    """Return the size of a number whose rounding is as large as that of the sums."""
    assert terms.kernel is not None
    # Rounding matters most on rows like the vectors, and differs most among far ones.
    ranks = np.unique(np.geomspace(1, len(exponents) + 1, 100)[:-1].astype(int))
    probes = terms.points[exponents.argsort()[-ranks[ranks <= len(exponents)]]]
    K, largest = terms.kernel.block(probes, terms.points), 0.0
    # An exponent's rounding is that of its largest term, and each addition's is that of
    # the sum so far. The two weights are what ONNX Runtime's errors showed.
    of_terms = (K * (1 + 2 * exponents)) ** 2 @ terms.coef**2
    for row, variance in zip(K, of_terms, strict=True):
        sums = [np.cumsum(row[g, None] * terms.coef[g], axis=0) for g in terms.groups]
        of_sums = np.max([(part**2).sum(axis=0) for part in sums], axis=0)
        largest = max(largest, (variance / 2 + of_sums / 36).max())
    return largest**0.5


def _dot_kernel(x: Tensor, terms: Expansion) -> Tensor:
    kernel, V = terms.kernel, _filled(terms.points)
    if not isinstance(kernel, DotKernel):
        return (x.astype(np.float64) - terms.origin).affine(V.T)
    V, degree = V[:, :-2], kernel.degree if kernel.name == "poly" else 1
    largest = max(squared_norms(V).max(initial=0) + abs(kernel.coef0), 1.0)
    # Rounding errors add up as the root of their squares.
    size = np.linalg.norm(terms.coef, axis=0).max()
    x = _suited(x, size * degree * largest**degree)
    values = x.affine(V.T * kernel.gamma**0.5, np.full(len(V), kernel.coef0))
    return (
        values.apply("Pow", float(degree))
        if kernel.name == "poly"
        else values.apply("Tanh")
    )


def votes(values: Tensor, n_classes: int) -> Tensor:
    """Return what `class_scores` does for one-vs-one."""
    first, second = split_sides("ovo", n_classes).T
    check_size(
        first.size * n_classes, "The votes of so many classes", "Use one-vs-rest."
    )
    incidence = np.eye(n_classes)[second] - np.eye(n_classes)[first]
    won = values.apply("Sign").affine(
        incidence / 2, np.full(n_classes, (n_classes - 1) / 2)
    )
    confidence = values.affine(incidence)
    return won + confidence / ((confidence.apply("Abs") + 1.0) * 4.0)


def coupling(log_odds: Tensor, c: int) -> Tensor:
    """Return what `couple` does. ONNX has no solver, so this is Gauss and Jordan's."""
    later = log_odds.astype(np.float64).apply("Sigmoid").apply("Clip", LEAST, 1 - LEAST)
    (first, second), n_pairs = split_sides("ovo", c).T, c * (c - 1) // 2
    places = np.full((c, c), 2 * n_pairs)
    places[second, first], places[first, second] = np.arange(2 * n_pairs).reshape(2, -1)
    entries = side_by_side([later, later * -1.0 + 1.0, later.take([0]) * 0.0])
    r, identity = entries.take(places), np.eye(c)
    form = r.reduce("SumSquare", 1) * identity - r * entries.take(places.T) + 1.0
    # The last column is the right-hand side.
    A = form.affine(np.eye(c, c + 1)) + np.eye(c + 1)[-1]
    for k in range(c):
        row = A.take([k], 1)
        A = A - (A.take([k], 2) - identity[:, [k]]) * (row / row.take([k], 2))
    p = A.take(c, 2).apply("Max", 1e-300)
    return p / p.reduce("Sum")


def log_sigmoid(values: Tensor) -> Tensor:
    tail = (values.apply("Abs").apply("Neg").apply("Exp") + 1.0).apply("Log")
    return values.apply("Min", 0.0) - tail
