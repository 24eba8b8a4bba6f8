"""Weighted least squares on fixed rows, factored once for many targets.

Minimise sum_i c_i (w @ x_i + b - t_i)^2. Where that leaves w open, take the shortest
in rescaled columns. The answer is damped a little, so callers refine it by solving
again for what remains.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import cho_solve
from scipy.sparse.linalg import LinearOperator, lsqr

from .._numerics.arrays import Array, Rows, dense
from .._numerics.scaling import rescale
from .._numerics.threads import checkpoint, spread, tiles

# A larger Gram matrix takes longer to factor than LSQR takes on sparse rows.
MAX_FACTORED = 2500


class Regression:
    """The solver for one set of rows. `damping` is a share of the Gram matrix's trace."""

    def __init__(self, X: Rows, weights: Array, damping: float) -> None:
        self._share = weights / weights.sum()
        self._root = np.sqrt(self._share)
        self._X, self._scaling = rescale(X, weights, damp_rare=True)
        if isinstance(self._X, np.ndarray):
            self._X *= self._root[:, None]
        else:
            self._X.data *= self._root.repeat(np.diff(self._X.indptr))
        self._solve: Callable[[Array], Array] = self._iterate
        if min(X.shape) <= MAX_FACTORED:
            self._wide = X.shape[0] < X.shape[1]
            factors = self._X, self._root, self._scaling.mean
            self._gram = (
                _gram(self._X.T, *factors[:0:-1]) if self._wide else _gram(*factors)
            )
            ridge = damping * max(self._gram.trace(), 1.0)
            damped = self._gram + ridge * np.eye(len(self._gram))
            self._factor = np.linalg.cholesky(damped).T, False
            self._solve = self._substitute

    def fit(self, targets: Array) -> tuple[Array, float]:
        """Return w and b."""
        level = self._share @ targets
        coef = self._solve(self._root * (targets - level))
        coef, intercept = self._scaling.to_user(coef, level - coef @ self._scaling.mean)
        return coef, float(intercept)

    def _times(self, coef: Array) -> Array:
        checkpoint()
        return self._X @ coef - self._root * (self._scaling.mean @ coef)

    def _transposed_times(self, values: Array) -> Array:
        return values @ self._X - self._scaling.mean * (self._root @ values)

    def _substitute(self, values: Array) -> Array:
        # One solve would blow rounding errors up along the null space. Solving twice
        # and multiplying by the matrix again removes them.
        gradient = self._transposed_times(values)
        solved = self._times(gradient) if self._wide else gradient
        for _ in range(2):
            solved = cho_solve(self._factor, solved, check_finite=False)
        return self._transposed_times(solved) if self._wide else self._gram @ solved

    def _iterate(self, values: Array) -> Array:
        operator = LinearOperator(
            self._X.shape, self._times, self._transposed_times, dtype=np.float64
        )
        return lsqr(operator, values, atol=1e-13, btol=1e-10, iter_lim=300)[0]


def _gram(A: Rows, u: Array, v: Array) -> Array:
    """Return B.T @ B for B = A - outer(u, v)."""
    if isinstance(A, np.ndarray):
        # Parts of a few billion products share the threads and let Ctrl-C in.
        parts = tiles(len(A), max(2**28 // A.shape[1] ** 2, 4 * A.shape[1]))
        gram = sum(spread(lambda part: A[part].T @ A[part], parts))
    else:
        gram = dense(A.T @ A)
    cross = np.outer(u @ A - (u @ u) / 2 * v, v)
    return gram - cross - cross.T
