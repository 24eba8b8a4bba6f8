"""The kernel among the rows that cvxopt gets, in forms that suit its linear algebra."""

import functools
from collections.abc import Callable
from typing import Protocol

import numpy as np

from .._utils.arrays import EPS, Array, squared_norms
from .._utils.cholesky import cholesky_solver
from .._utils.threads import raise_if_cancelled
from .scale import KernelScale

Solve = Callable[[Array], tuple[Array, Array]]

# cvxopt gains two digits an iteration, so a step need not be much more exact than that.
_ACCURACY = 3e-3


class Hessian(Protocol):
    """A positive semidefinite matrix K, with a block for each problem."""

    diagonal: Array

    def times(self, x: Array) -> Array:
        """Return K @ x."""

    def solver(self, extra: Array) -> Solve:
        """Return the map from b, which it may overwrite, to x and y.

        They solve (K + diag(extra)) @ x + y = b. In each block, y is one number and x
        sums to zero.
        """


class LowRankHessian:
    """The matrix Z @ Z.T for a tall Z, solved in the space of Z's columns."""

    def __init__(self, Z: Array) -> None:
        self.Z, self.diagonal = Z, squared_norms(Z)

    def times(self, x: Array) -> Array:
        return self.Z @ (x @ self.Z)

    def solver(self, extra: Array) -> Solve:
        # Woodbury's formula divides rounding errors by the diagonal, so that has a
        # floor. cvxopt's iterations remove its effect.
        inverse = 1 / (extra + 1e3 * EPS * extra.size**0.5 * self.diagonal)
        # Eliminating y centres the rows.
        shares = inverse / inverse.sum()
        mean, root = shares @ self.Z, np.sqrt(inverse)
        Z = (self.Z - mean) * root[:, None]
        inner = Z.T @ Z
        solve_inner = cholesky_solver(inner, 1.0, EPS * inner.diagonal())

        def solve(b: Array) -> tuple[Array, Array]:
            level = shares @ b
            scaled = (b - level) * root
            w = solve_inner(scaled @ Z)
            x = (scaled - Z @ w) * root
            return x - shares * x.sum(), np.array([level - mean @ w])

        return solve


class IterativeHessian:
    """A matrix that is solved by projected conjugate gradients (Gould et al., 2001).

    Once an iteration of cvxopt's has taken `patience` products, the matrix that
    `direct` makes takes over.
    """

    def __init__(
        self,
        times: Callable[[Array], Array],
        diagonal: Array,
        scale: KernelScale,
        patience: int,
        direct: Callable[[], Hessian],
    ) -> None:
        self.product, self.diagonal, self.patience = times, diagonal, patience
        # The part that all kernel values share means nothing to a sum of zero.
        self.centred = np.maximum(diagonal - scale.magnitude, 0) + scale.variance
        self.make_direct = direct
        self.direct: Hessian | None = None

    def times(self, x: Array) -> Array:
        raise_if_cancelled()
        return self.product(x)

    def solver(self, extra: Array) -> Solve:
        # The two solves of an iteration are alike, so the second starts from the first.
        x, image = np.zeros((2, extra.size))
        self.left = self.patience

        @functools.cache
        def direct_solver() -> Solve:
            assert self.direct is not None
            return self.direct.solver(extra)

        def solve(b: Array) -> tuple[Array, Array]:
            if self.direct is None:
                y, converged = self._iterate(extra, b, x, image)
                if converged:
                    return x.copy(), np.array([y])
                self.direct = self.make_direct()
            return direct_solver()(b)

        return solve

    def _iterate(
        self, extra: Array, b: Array, x: Array, image: Array
    ) -> tuple[float, bool]:
        """Improve x and its `image` in place. Return y, and whether they suffice."""
        inverse = 1 / (self.centred + extra)
        shares = inverse / inverse.sum()
        goal = _ACCURACY * np.linalg.norm((b - shares @ b) * inverse)
        direction, last = np.zeros(b.size), np.inf
        while True:
            residual = b - image
            residual -= (y := shares @ residual)
            step = residual * inverse
            if (converged := np.linalg.norm(step) <= goal) or not self.left:
                break
            self.left -= 1
            size = step @ residual
            direction, last = step + size / last * direction, size
            direction -= shares * direction.sum()
            product = self.times(direction) + extra * direction
            if not (curvature := direction @ product) > 0:
                break
            x += size / curvature * direction
            image += size / curvature * product
        return y, bool(converged)
