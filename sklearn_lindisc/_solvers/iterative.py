"""Linear closed forms on large sparse rows, by conjugate gradients.

With S the scatter and M the centred class means, every linear discriminant lies in
the span of (S + ridge I)^-1 M.T, whether S is taken within classes or overall. That
span is found here, and the problem is then solved in it as any small one is.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._numerics.arrays import Array, Rows
from .._numerics.sparse_moments import SparseMoments
from .._numerics.threads import checkpoint, cores, spread, tiles
from .._numerics.triangle import factor
from .frames import Frame, frame_of

MAX_ITER = 5000
# The relative residual at which to stop: scores are then right to about 1e-7.
_TOLERANCE = 1e-9
# Up to this many rows or features, factoring is as fast as iterating.
_SMALL = 256
# Up to this many, it takes a few seconds, and takes over if iterating goes slowly.
_FACTORABLE = 4096


def _order(moments: SparseMoments, scale: Array) -> int:
    return min(moments.codes.size, int(np.count_nonzero(scale)))


def is_large(moments: SparseMoments, scale: Array) -> bool:
    """Tell whether iterating is worth trying."""
    return _order(moments, scale) > _SMALL


def is_factorable(moments: SparseMoments, scale: Array) -> bool:
    """Tell whether factoring is bearable."""
    return _order(moments, scale) <= _FACTORABLE


class _Scatter:
    """Multiplies vectors by the scatter of the scaled features, on the allowed threads.

    The scatter is taken about `centres`, one for each class: the class means, or the
    overall mean each time.
    """

    def __init__(self, moments: SparseMoments, scale: Array, centres: Array) -> None:
        X, self.scale, self.centres = moments.X, scale, centres
        with cores() as n_threads:
            count = n_threads if X.nnz > 2**18 else 1
        self.blocks = []
        for share in tiles(X.shape[0], -(-X.shape[0] // count)):
            rows = X if count == 1 else X[share]
            groups = moments.codes[share] if len(centres) > 1 else 0
            self.blocks.append((rows, rows.T, groups, moments.weights[share]))

    def __call__(self, v: Array) -> Array:
        v = v * self.scale
        levels = self.centres @ v

        # Deviations sum to zero, so the second product needs no centring.
        def part(block: tuple[Rows, Rows, Any, Array]) -> Array:
            rows, columns, groups, weights = block
            return columns @ ((rows @ v - levels[groups]) * weights)

        product, *others = spread(part, self.blocks)
        for other in others:
            product += other
        product *= self.scale
        return product


def summed_squares(moments: SparseMoments, scale: Array) -> float:
    """Estimate the sum of the squares of the scaled within-class scatter's entries."""
    kept, diagonal = np.flatnonzero(scale), moments.within_squares * scale**2
    scatter = _Scatter(moments, scale, moments.offsets)
    rng, probe, squares = np.random.default_rng(0), np.zeros(scale.size), []
    for _ in range(16):
        probe[kept] = rng.integers(2, size=kept.size) * 2 - 1
        squares.append(np.square(scatter(probe) - diagonal * probe).sum())
    return float(np.mean(squares) + diagonal @ diagonal)


def solution_frame(
    moments: SparseMoments, scale: Array, ridge: float
) -> tuple[Frame, bool]:
    """Return coordinates that hold the solution, and whether iteration converged."""
    gaps = moments.gaps * scale
    # The means are dependent, so one class can be left out.
    span, converged = np.delete(gaps, moments.counts.argmax(), axis=0), True
    if np.isfinite(ridge):
        factorable = is_factorable(moments, scale)
        max_iter = min(MAX_ITER, 300) if factorable else MAX_ITER
        converged = _solve_all(moments, scale, ridge, span, max_iter)
        if factorable and not converged:
            return frame_of(moments, scale), True
    lengths = np.linalg.norm(span, axis=1)
    Z = (span[lengths > 0] / lengths[lengths > 0, None]).T
    axes = Z @ factor(Z, np.full(Z.shape[1], _TOLERANCE)).inverse()
    root = moments.deviations(axes * scale[:, None])
    noise = np.sqrt(np.square(moments.noise * scale) @ np.square(axes))
    return Frame(root, [len(root)], gaps @ axes, noise, scale, (axes,)), converged


def _solve_all(
    moments: SparseMoments, scale: Array, ridge: float, B: Array, max_iter: int
) -> bool:
    """Replace each row b of B by the solution of (total scatter + ridge I) v = b."""
    # Without a ridge, a preconditioner would change which solution is the shortest.
    diagonal = (
        moments.total_squares * scale**2 + ridge if ridge else np.ones(scale.size)
    )
    if moments.codes.size < np.count_nonzero(scale):
        # Most eigenvalues then equal the ridge, and rescaling would spread them out.
        diagonal = np.maximum(diagonal, np.median(diagonal[scale > 0]))
    inverse = np.divide(1, diagonal, out=np.zeros(scale.size), where=scale > 0)
    mean = moments.counts @ moments.offsets / moments.total
    # Several classes keep the threads busy without splitting each product.
    with cores(1 if len(B) > 2 else None):
        scatter = _Scatter(moments, scale, mean[None])

    def solve(b: Array) -> bool:
        return _solve(lambda v: scatter(v) + ridge * v, inverse, b, max_iter)

    return all(spread(solve, list(B), threaded=len(B) > 2))


def _solve(
    product: Callable[[Array], Array], inverse: Array, v: Array, max_iter: int
) -> bool:
    """Replace v by the solution of product(x) = v; `inverse` is the preconditioner."""
    residual, direction = v.copy(), v * inverse
    v[:] = 0
    squares = residual @ direction
    enough = _TOLERANCE**2 * squares
    for _ in range(max_iter):
        if squares <= enough:
            return True
        checkpoint()
        image = product(direction)
        step = squares / (direction @ image)
        v += step * direction
        image *= step
        residual -= image
        descent = np.multiply(residual, inverse, out=image)
        previous, squares = squares, residual @ descent
        direction *= squares / previous
        direction += descent
    return False
