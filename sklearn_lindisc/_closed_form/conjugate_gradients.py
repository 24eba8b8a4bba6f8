"""Closed forms on large sparse rows, by conjugate gradients (Hestenes, Stiefel 1952).

With S the scatter and M the centred class means, every linear discriminant lies in
the span of (S + ridge I)^-1 M.T, whether S is taken within classes or overall. That
span is found here, with one unknown for each feature or, if they are fewer, each row.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from operator import iadd
from typing import TypeGuard

import numpy as np

from .._utils.arrays import Array, Rows, with_values
from .._utils.threads import map_threads, raise_if_cancelled, thread_budget, tiles
from .moments import ClassMeans
from .pivoted_cholesky import factor_rows
from .sparse_moments import SparseMoments
from .subspace import Subspace, subspace_of

MAX_CG_ITER = 5000
# The relative residual at which to stop: scores are then right to about 1e-7.
_TOLERANCE = 1e-9
# Up to this many rows or features, factoring is as fast as iterating.
_SMALL = 256
# Up to this many, it takes a few seconds, and takes over if iterating goes slowly.
_FACTORABLE = 4096
# Beyond this many columns at once, the work on their small matrices outweighs the gain.
_COLUMNS = 32
# With fewer products in a step, threads would spend their time waiting for the GIL.
_THREADED = 2**18


@dataclass(frozen=True)
class ClassSolutions:
    """(S + ridge I)^-1 times each of some `classes`' centred means, in scaled features.

    The means are dependent, so the class `omitted` is left out, as are empty ones.
    """

    columns: Array
    classes: Array
    omitted: int
    converged: bool


def _order(moments: SparseMoments, scale: Array) -> int:
    return min(moments.codes.size, int(np.count_nonzero(scale)))


def is_worth_iterating(moments: ClassMeans, scale: Array) -> TypeGuard[SparseMoments]:
    """Tell whether the rows are sparse, and many enough to try iterating."""
    return isinstance(moments, SparseMoments) and _order(moments, scale) > _SMALL


def is_factorable(moments: SparseMoments, scale: Array) -> bool:
    """Tell whether factoring is bearable."""
    return _order(moments, scale) <= _FACTORABLE


class _CentredOperator:
    """Products with Z, the weighted and scaled rows less their mean: Z.T @ Z = S."""

    def __init__(self, moments: SparseMoments, scale: Array, threaded: bool) -> None:
        X, n = moments.X, moments.codes.size
        if (scale != 1).any():
            X = with_values(X, X.data * scale.take(X.indices))
        with thread_budget() as n_threads:
            count = n_threads if threaded and X.nnz > 2**18 else 1
        self.shares = tiles(n, -(-n // count))
        self.rows = [_row_range(X, share) for share in self.shares]
        self.columns = [rows.T for rows in self.rows]
        self.weights = moments.weights[:, None]
        self.roots = np.sqrt(self.weights)
        self.share = moments.weights / moments.total
        self.mean = moments.counts @ moments.offsets / moments.total * scale

    def transposed_times(self, U: Array) -> Array:
        """Return Z.T @ U."""
        U = U * self.roots
        U -= self.share[:, None] * U.sum(axis=0)
        return self._gathered(lambda k: U[self.shares[k]])

    def row_products_times(self, U: Array) -> Array:
        """Return Z @ Z.T @ U."""
        V = self.transposed_times(U)
        values = np.concatenate(map_threads(lambda rows: rows @ V, self.rows))
        values -= self.share @ values
        values *= self.roots
        return values

    def scatter_times(self, V: Array) -> Array:
        """Return Z.T @ Z @ V."""
        mean_projection = self.mean @ V
        # Deviations sum to zero, so the second product needs no centring.
        return self._gathered(
            lambda k: (
                (self.rows[k] @ V - mean_projection) * self.weights[self.shares[k]]
            )
        )

    def _gathered(self, values_of: Callable[[int], Array]) -> Array:
        blocks = range(len(self.rows))
        return reduce(
            iadd, map_threads(lambda k: self.columns[k] @ values_of(k), blocks)
        )


def _row_range(X: Rows, rows: slice) -> Rows:
    """Return X[rows] without the cost of SciPy's general slicing."""
    starts = X.indptr[rows.start : rows.stop + 1]
    stored = slice(starts[0], starts[-1])
    arrays = X.data[stored], X.indices[stored], starts - starts[0]
    return type(X)(arrays, (starts.size - 1, X.shape[1]))


def solve_for_classes(
    moments: SparseMoments, scale: Array, ridge: float
) -> ClassSolutions:
    """Iterate; where factoring could take over, only for as long as that would take."""
    omitted = int(moments.counts.argmax())
    classes = np.setdiff1d(np.flatnonzero(moments.counts), omitted)
    if not (np.isfinite(ridge) and classes.size):
        return ClassSolutions(
            (moments.centred_means[classes] * scale).T, classes, omitted, True
        )
    max_iter = min(MAX_CG_ITER, 300) if is_factorable(moments, scale) else MAX_CG_ITER
    # Several classes keep the threads busy without splitting each product.
    Z = _CentredOperator(moments, scale, threaded=classes.size == 1)
    dual = _suits_dual(moments, scale, ridge, Z)
    inverse = None if dual else _preconditioner(moments, scale, ridge)
    columns = np.empty((scale.size, classes.size))
    # Without a ridge the lightest rows are fitted too, but hardly show in the residual.
    lightest = 1.0 if ridge else moments.weights.min() / moments.weights.mean()
    stop = max_iter, _TOLERANCE * min(1.0, 100 * lightest)

    def solve(group: slice) -> bool:
        # Z.T times these gives the centred means.
        own = moments.codes[:, None] == classes[group]
        U = Z.roots * (own / moments.counts[classes[group]] - 1 / moments.total)
        if dual:
            U, done = _iterate_together(Z.row_products_times, ridge, U, *stop)
            columns[:, group] = Z.transposed_times(U)
        else:
            B = Z.transposed_times(U)
            columns[:, group], done = _iterate(
                Z.scatter_times, ridge, B, inverse, *stop
            )
        return done

    is_small = moments.X.nnz * classes.size < _THREADED
    with thread_budget(1 if is_small else None) as n_threads:
        n_groups = n_threads * -(-classes.size // (n_threads * _COLUMNS))
        width = -(-classes.size // n_groups) if dual else 1
        # Four columns at once take as long as four single ones.
        done = map_threads(solve, tiles(classes.size, width if width > 4 else 1))
    return ClassSolutions(columns, classes, omitted, all(done))


def solution_subspace(
    moments: SparseMoments, scale: Array, ridge: float
) -> tuple[Subspace, bool]:
    """Return coordinates that hold the solution, and whether iteration converged."""
    solutions = solve_for_classes(moments, scale, ridge)
    if not solutions.converged and is_factorable(moments, scale):
        return subspace_of(moments, scale), True
    lengths = np.sqrt(_dots(solutions.columns, solutions.columns))
    Z = solutions.columns / np.where(lengths > 0, lengths, np.inf)
    axes = Z @ factor_rows(Z, np.full(Z.shape[1], _TOLERANCE)).inverse()
    scaled = axes * scale[:, None]
    root = moments.deviations(scaled)
    noise = np.sqrt(np.square(moments.noise) @ np.square(scaled))
    subspace = Subspace(
        root, [len(root)], moments.centred_means @ scaled, noise, scale, (axes,)
    )
    return subspace, solutions.converged


def _suits_dual(
    moments: SparseMoments, scale: Array, ridge: float, Z: _CentredOperator
) -> bool:
    """Tell whether to solve for a weight on each row, rather than on each feature."""
    n, d = moments.codes.size, np.count_nonzero(scale)
    # A step on the features is dearer, but its preconditioner saves a third of them.
    if n >= d or (moments.counts.size <= 5 and moments.X.nnz > 8 * d):
        return False
    # Under a slight ridge, contradictory rows get huge weights that must cancel.
    squares = sum(rows.data @ rows.data for rows in Z.rows) / n
    return bool(ridge > 1e-4 * squares * moments.total / n)


def _preconditioner(moments: SparseMoments, scale: Array, ridge: float) -> Array | None:
    if not ridge:  # it would change which solution is the shortest
        return None
    diagonal, n = moments.total_squares * scale**2, moments.codes.size
    if n < np.count_nonzero(diagonal):
        # Most eigenvalues then equal the ridge, and rescaling would spread them out. So
        # only features that outweigh a typical row are damped. The 16 largest are
        # capped in that comparison, or one in large units would decide it.
        largest = np.quantile(diagonal, 1 - 16 / (16 + diagonal.size))
        diagonal = np.maximum(diagonal, np.minimum(diagonal, largest).sum() / n)
    return 1 / (diagonal + ridge)[:, None]


def _iterate(
    times: Callable[[Array], Array],
    ridge: float,
    B: Array,
    inverse: Array | None,
    max_iter: int,
    tolerance: float,
) -> tuple[Array, bool]:
    """Solve times(V) + ridge V = B, with `inverse` as the preconditioner."""

    def product(V: Array) -> Array:
        image = times(V)
        image += ridge * V
        return image

    def descent_of(residual: Array) -> Array:
        return residual if inverse is None else residual * inverse

    V, residual, direction = np.zeros(B.shape), B.copy(), descent_of(B).copy()
    squares = _dots(residual, direction)
    enough = tolerance**2 * squares
    for _ in range(max_iter):
        going = squares > enough
        if not going.any():
            # On a badly scaled matrix, the updated residual drifts from the true one.
            residual = B - product(V)
            return V, bool(
                (_dots(residual, descent_of(residual)) <= 1e4 * enough).all()
            )
        raise_if_cancelled()
        image = product(direction)
        step = squares / np.where(going, _dots(direction, image), np.inf)
        V += step * direction
        image *= step
        residual -= image
        descent = descent_of(residual)
        previous, squares = squares, _dots(residual, descent)
        direction *= squares / np.where(going, previous, np.inf)
        direction += descent
    return V, False


def _iterate_together(
    times: Callable[[Array], Array],
    ridge: float,
    B: Array,
    max_iter: int,
    tolerance: float,
) -> tuple[Array, bool]:
    """Do as `_iterate`, with each column searching in the directions of all the others.

    That saves up to half of the steps. The residuals are kept as orthonormal columns
    times a small matrix, so that they may become dependent (Dubrulle, 2001).
    """
    V, enough = np.zeros(B.shape), tolerance**2 * _dots(B, B)
    basis, sizes = _orthonormal(B)
    directions = basis
    for _ in range(max_iter):
        if (_dots(sizes, sizes) <= enough).all():
            residual = B - times(V) - ridge * V
            return V, bool((_dots(residual, residual) <= 1e4 * enough).all())
        raise_if_cancelled()
        image = times(directions)
        image += ridge * directions
        steps = np.linalg.inv(directions.T @ image)
        V += directions @ (steps @ sizes)
        basis, turn = _orthonormal(basis - image @ steps)
        directions, sizes = basis + directions @ turn.T, turn @ sizes
    return V, False


def _orthonormal(A: Array) -> tuple[Array, Array]:
    """Return orthonormal columns, and the matrix that turns them into those of A."""
    squares, axes = np.linalg.eigh(A.T @ A)
    # The inner products are several times faster, but square the condition number.
    if not squares[0] > 1e-8 * squares[-1]:
        return np.linalg.qr(A)
    return A @ (axes / np.sqrt(squares)), (axes * np.sqrt(squares)).T


def _dots(A: Array, B: Array) -> Array:
    return np.einsum("ij,ij->j", A, B)
