"""Linear closed forms on large sparse rows, by conjugate gradients.

With S the scatter and M the centred class means, every linear discriminant lies in
the span of (S + ridge I)^-1 M.T, whether S is taken within classes or overall. That
span is found here, and the problem is then solved in it as any small one is.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .._numerics.arrays import Array, Rows
from .._numerics.moments import ClassMeans
from .._numerics.sparse_moments import SparseMoments
from .._numerics.threads import checkpoint, cores, spread, tiles
from .frames import Frame

MAX_ITER = 5000
# The relative residual at which to stop: scores are then right to about 1e-7.
_TOLERANCE = 1e-9
# Sparse rows that fill no more values than this, 128 MB, are factored exactly.
_MOST_FILLED = 2**24


def is_large(moments: ClassMeans, scale: Array) -> bool:
    """Tell whether these are sparse rows too large to fill with their zeros."""
    return (
        isinstance(moments, SparseMoments)
        and moments.codes.size * np.count_nonzero(scale) > _MOST_FILLED
    )


@dataclass(frozen=True)
class _Products:
    """Multiplies by the within-class scatter of the scaled features."""

    blocks: list[tuple[Rows, Array, Array]]  # rows and their codes and weights
    means: Array
    scale: Array

    @classmethod
    def of(cls, moments: SparseMoments, scale: Array) -> "_Products":
        X = moments.X
        with cores() as n_threads:
            shares = tiles(X.shape[0], -(-X.shape[0] // n_threads))
        blocks = []
        for share in shares:
            # Slicing a sparse array would copy it.
            starts = X.indptr[share.start : share.stop + 1]
            stored = slice(starts[0], starts[-1])
            parts = X.data[stored], X.indices[stored], starts - starts[0]
            rows = sparse.csr_array(parts, (starts.size - 1, X.shape[1]))
            blocks.append((rows, moments.codes[share], moments.weights[share, None]))
        return cls(blocks, moments.offsets, scale[:, None])

    def __call__(self, V: Array) -> Array:
        V = V * self.scale
        centres = self.means @ V

        # Deviations sum to zero in each class, so the second product needs no centring.
        def part(block: tuple[Rows, Array, Array]) -> Array:
            rows, codes, weights = block
            return rows.T @ ((rows @ V - centres[codes]) * weights)

        product, *others = spread(part, self.blocks)
        for other in others:
            product += other
        product *= self.scale
        return product


def off_diagonal_squares(moments: SparseMoments, scale: Array) -> float:
    """Estimate the summed squares off the diagonal of the scaled within scatter."""
    kept = np.flatnonzero(scale)
    probes = np.zeros((scale.size, 16))
    probes[kept] = np.random.default_rng(0).choice([-1.0, 1.0], (kept.size, 16))
    images = _Products.of(moments, scale)(probes)
    images -= probes * (moments.within_squares * scale**2)[:, None]
    return float(np.vdot(images, images)) / 16


def solution_frame(
    moments: SparseMoments, scale: Array, ridge: float
) -> tuple[Frame, bool]:
    """Return coordinates that hold the solution, and whether iteration converged."""
    gaps = moments.gaps * scale
    # The means are dependent, so one class can be left out.
    others = np.delete(np.arange(len(gaps)), moments.counts.argmax())
    span, converged = gaps[others].T, True
    if np.isfinite(ridge):
        within = _Products.of(moments, scale)
        span, converged = _solve(within, gaps, moments.counts, ridge, span)
    axes, lengths, _ = np.linalg.svd(_unit_columns(span), full_matrices=False)
    axes = axes[:, lengths > _TOLERANCE]
    root = moments.deviations(axes * scale[:, None])
    noise = np.linalg.norm(axes * (moments.noise * scale)[:, None], axis=0)
    return Frame(root, [len(root)], gaps @ axes, noise, scale, (axes,)), converged


def _solve(
    within: _Products, gaps: Array, counts: Array, ridge: float, B: Array
) -> tuple[Array, bool]:
    """Solve (total scatter + ridge I) V = B, for all columns in step."""
    residual = _unit_columns(np.ascontiguousarray(B))
    V, direction = np.zeros_like(residual), residual.copy()
    squares = _dots(residual, residual)
    for _ in range(MAX_ITER):
        checkpoint()
        active = squares > _TOLERANCE**2
        if not active.any():
            return V, True
        image = within(direction)
        image += np.dot(gaps.T, counts[:, None] * (gaps @ direction))
        image += ridge * direction
        step = _ratio(squares, _dots(direction, image), active)
        V += step * direction
        residual -= step * image
        previous, squares = squares, _dots(residual, residual)
        direction *= _ratio(squares, previous, active)
        direction += residual
    return V, False


def _dots(A: Array, B: Array) -> Array:
    return np.einsum("ij,ij->j", A, B)


def _ratio(above: Array, below: Array, where: Array) -> Array:
    return np.divide(above, below, out=np.zeros(above.size), where=where)


def _unit_columns(A: Array) -> Array:
    lengths = np.sqrt(_dots(A, A))
    return A / np.where(lengths > 0, lengths, 1.0)
