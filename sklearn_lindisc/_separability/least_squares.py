"""Weighted least squares on fixed rows, by normal equations, SVD or LSQR.

Minimise sum_i c_i (w @ x_i + b - t_i)^2. Where that leaves w open, take the shortest
in rescaled columns. The answer is damped a little, so callers refine it by solving
again for what remains.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg.lapack import dpotrs
from scipy.sparse.linalg import LinearOperator, lsqr

from .._utils.arrays import Array, Rows, dense
from .._utils.dependent_columns import MAX_DECOMPOSED
from .._utils.scaling import rescale
from .._utils.threads import map_threads, raise_if_cancelled, tiles

# A larger Gram matrix takes longer to factor than LSQR takes on sparse rows.
MAX_FACTORED = 2500
# As a share of the Gram matrix's trace. It keeps rounding errors out of the weights.
_DAMPING = 1e-11


class LeastSquaresSolver:
    """The solver for one set of rows.

    It factors the Gram matrix, which is blind to directions in which the rows vary a
    millionth as much as in others. `precise` sees those too, at ten times the cost.
    """

    def __init__(self, X: Rows, weights: Array, precise: bool = False) -> None:
        self._share = weights / weights.sum()
        self._root = np.sqrt(self._share)
        self._X, self._scaling = rescale(X, weights, damp_rare=True)
        if isinstance(self._X, np.ndarray):
            self._X *= self._root[:, None]
        else:
            self._X.data *= self._root.repeat(np.diff(self._X.indptr))
        # Unbound, since a cycle would keep the copy of X until the next collection.
        self._solve: Callable[..., Array] = type(self)._iterate
        if precise and X.shape[0] * X.shape[1] <= MAX_DECOMPOSED:
            centred = dense(self._X) - np.outer(self._root, self._scaling.mean)
            U, sizes, Vt = np.linalg.svd(centred, full_matrices=False)
            rank = np.count_nonzero(sizes > 1e-13 * sizes[0])
            self._solve = lambda _, values: (
                (values @ U[:, :rank] / sizes[:rank]) @ Vt[:rank]
            )
        elif min(X.shape) <= MAX_FACTORED:
            damping = _DAMPING / 1000 if precise else _DAMPING
            self._wide = X.shape[0] < X.shape[1]
            root, mean = self._root, self._scaling.mean
            self._gram = (
                _centred_gram(self._X.T, mean, root)
                if self._wide
                else _centred_gram(self._X, root, mean)
            )
            diagonal = self._gram.diagonal().copy()
            np.fill_diagonal(self._gram, diagonal + damping * max(diagonal.sum(), 1.0))
            self._factor = np.linalg.cholesky(self._gram).T
            np.fill_diagonal(self._gram, diagonal)
            self._solve = type(self)._substitute

    def fit(self, targets: Array) -> tuple[Array, float]:
        """Return w and b."""
        level = self._share @ targets
        coef = self._solve(self, self._root * (targets - level))
        coef, intercept = self._scaling.to_user(coef, level - coef @ self._scaling.mean)
        return coef, float(intercept)

    def _times(self, coef: Array) -> Array:
        raise_if_cancelled()
        return self._X @ coef - self._root * (self._scaling.mean @ coef)

    def _transposed_times(self, values: Array) -> Array:
        return values @ self._X - self._scaling.mean * (self._root @ values)

    def _substitute(self, values: Array) -> Array:
        # One solve would blow rounding errors up along the null space. Solving twice
        # and multiplying by the matrix again removes them.
        gradient = self._transposed_times(values)
        solved = self._times(gradient) if self._wide else gradient
        for _ in range(2):
            solved = dpotrs(self._factor, solved)[0]
        return self._transposed_times(solved) if self._wide else self._gram @ solved

    def _iterate(self, values: Array) -> Array:
        operator = LinearOperator(
            self._X.shape, self._times, self._transposed_times, dtype=np.float64
        )
        return lsqr(operator, values, atol=1e-12, btol=1e-8, iter_lim=300)[0]


def _centred_gram(A: Rows, u: Array, v: Array) -> Array:
    """Return B.T @ B for B = A - outer(u, v). Dense rows are centred already."""
    if isinstance(A, np.ndarray):
        # Parts of a few billion products share the threads and let Ctrl-C in.
        parts = tiles(len(A), max(2**28 // A.shape[1] ** 2, 4 * A.shape[1]))
        gram, *others = map_threads(lambda part: A[part].T @ A[part], parts)
        return sum(others, gram)
    cross = np.outer(u @ A - (u @ u) / 2 * v, v)
    return dense(A.T @ A) - cross - cross.T
