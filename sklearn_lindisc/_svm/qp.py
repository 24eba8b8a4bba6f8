"""The boundary to cvxopt, whose interior-point method solves the dual with its bounds.

The unknown is the change x of some multipliers. It minimises x @ K @ x / 2 - r @ x over
low <= v + x <= high, keeping sum(x) = 0; `dual` defines the symbols. Several problems
may share one programme, as the blocks of K. The bounds add only a diagonal to K, which
the custom KKT solver relies on (Vandenberghe, 2010).
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._utils.arrays import Array
from .._utils.threads import raise_if_cancelled
from .hessian import Hessian
from .qp_loops import (
    barrier_diagonal,
    centre_start,
    eliminate_bounds,
    move_to_bounds,
    recover_bounds,
    scale_programme,
    times_bounds,
    times_sums,
)

# From a start close to the solution, the method takes three to eight iterations. Its
# progress is checked after this many.
_CHECKED = 4
# With this many rows in a block, an iteration costs far more than a call. Progress is
# then checked after the first one too, where most jams already show.
_DEAR = 300
# From well inside the bounds, it takes 10 to 60.
_FROM_INSIDE = 100
# That start leaves each multiplier room to move by this share of the largest.
_ROOM = 0.2
# Screening never gets a violation this low, so it marks a round that must finish.
_POLISHING = 1e-6
# Rows that are both on a bound and on the margin converge slowly, so they are allowed
# this many times the tolerance.
_ON_BOUNDS = 10
# Where the solution is not unique, steps along the flat directions would be rounding
# error divided by zero. Damping stops a residual this far below the tolerance from
# carrying a multiplier across its box.
_DAMPING = 0.1
_view = np.frombuffer


class QPSolution(NamedTuple):
    """cvxopt's last iterate. Its status is not to be trusted, so callers verify."""

    v: Array  # exactly on the bounds where they hold
    change: Array  # kept apart, since it may be too small to show in `v`
    n_iter: int


def solve_qp(
    K: Hessian,
    state: Array,
    sizes: Array,
    score_sizes: Array,
    variance: float,
    tol: float,
    *,
    thorough: bool = True,
    max_iter: int = 2**62,
    low_rank: Callable[[], Hessian | None] = lambda: None,
) -> QPSolution:
    """Improve the feasible point `state` until its violation is about `tol`.

    Block k has `sizes[k]` rows, and measures residuals in `score_sizes[k]`. Unless it
    is `thorough`, the method does not wait for rows that are both on a bound and on
    the margin, which converge slowly. If many iterations lie ahead, `low_rank` is asked
    for a matrix close to K whose systems are cheaper to solve.
    """
    programme = _Programme(K, state, sizes, score_sizes, variance, tol, max_iter)
    try:
        result = programme.solve(thorough, low_rank)
    except (ArithmeticError, ValueError):  # its words for numbers beyond float64
        result = None
    v, change = state[1].copy(), np.zeros(state.shape[1])
    # An iterate that was cut short may be worse than the start.
    if result is not None and result["primal objective"] <= tol * v.size:
        change = programme.unit * _view(result["x"])
        slacks, duals = _pair(result["s"]), _pair(result["z"])
        move_to_bounds(state, sizes, programme.stiffness, slacks, duals, tol, v, change)
    return QPSolution(v, change, programme.n_iter)


@functools.cache
def _cvxopt() -> Any:
    """Import cvxopt only for a fit. It is GPL, and a deployed model can do without."""
    import cvxopt.solvers

    return cvxopt


def solve_dense_qp(
    P: Array, sums: Any, limits: Array, A: Array, tol: float, max_iter: int
) -> tuple[Array, Array, int]:
    """Minimise x @ P @ x / 2 - sum(x) over x >= 0, sums @ x <= limits and A @ x = 0.

    Return x, the multipliers of A, and the iterations.
    """
    n = len(P)
    G = sparse.vstack([-sparse.eye_array(n), sums], format="coo")
    precision = {"abstol": 0.0, "reltol": tol / 1e3, "feastol": 1e-9}
    try:
        result = _cvxopt().solvers.qp(
            _cvxopt().matrix(P),
            _cvxopt().matrix(-1.0, (n, 1)),
            _cvxopt().spmatrix(G.data, G.row.tolist(), G.col.tolist(), G.shape),
            _cvxopt().matrix(np.append(np.zeros(n), limits)),
            _cvxopt().matrix(A.ravel("F").tolist(), A.shape, "d"),
            _cvxopt().matrix(0.0, (len(A), 1)),
            options={"show_progress": False, "maxiters": min(max_iter, 100)}
            | precision,
        )
    except (ArithmeticError, ValueError):
        raise ValueError(
            "The dual is beyond float64's precision. Scale the features, or use "
            "solver='auto'."
        ) from None
    return np.ravel(result["x"]), np.array(list(result["y"])), result["iterations"]


class _Programme:
    """The problem for cvxopt, with x in units of its block's largest multiplier."""

    def __init__(
        self,
        K: Hessian,
        state: Array,
        sizes: Array,
        score_sizes: Array,
        variance: float,
        tol: float,
        max_iter: int,
    ) -> None:
        n = state.shape[1]
        self.K, self.sizes, self.tol, self.max_iter = K, sizes, tol, max_iter
        self.linear, self.bounds = (
            _cvxopt().matrix(0.0, (n, 1)),
            _cvxopt().matrix(0.0, (2 * n, 1)),
        )
        self.unit, self.ratio = np.empty((2, n))  # K is multiplied by the ratio
        scaled = self.unit, self.ratio, _view(self.linear), _pair(self.bounds)
        self.violation = min(
            max(scale_programme(state, sizes, score_sizes, *scaled), tol), 1.0
        )
        # How far a row's change moves the residuals, even if the row is the origin.
        self.stiffness = self.ratio * np.maximum(K.diagonal, variance)
        self.n_iter, self.solver = 0, K.solver

    def solve(
        self, thorough: bool, low_rank: Callable[[], Hessian | None]
    ) -> dict[str, Any]:
        """Return cvxopt's result. mu is the mean of slack times multiplier."""
        t, tol, n = self.violation, self.tol, self.unit.size
        # Putting a row on its bound leaves an error of about mu / max(slack, dual), and
        # among m rows that maximum is seldom below 1e-4 / m. With many rows or blocks,
        # an iteration is dear, and it is better to go on afterwards where needed.
        blocks = self.sizes.size
        least = 1e-4 * blocks**0.5 / min(n / blocks, 100)
        allowed = _ON_BOUNDS * tol
        # The residuals fall in step with mu, from t when it is t * t.
        goal = min(
            allowed * least / max(self.stiffness.max(), 1.0), t * min(t / 10, tol)
        )
        result = self._from_close(goal)
        if result is None:
            # Where K is all but singular, the multipliers may have a long way to go.
            # The residuals have not, so only the slacks start large.
            room, self.solver = max(t**0.5, _ROOM), (low_rank() or self.K).solver
            result = self._run(self._start(t * room**2, room), goal, _FROM_INSIDE)
            # Most rows are now settled, and another round without them costs less.
            thorough &= self.sizes.max() < _DEAR or t < _POLISHING
        last = np.inf
        while thorough and self.n_iter < self.max_iter:
            slacks, duals = _pair(result["s"]), _pair(result["z"])
            error = np.minimum(slacks * self.stiffness, duals).max()
            error = max(error, result["dual infeasibility"] / n**0.5)
            if not allowed / 3 < error < last / 2:
                break
            last, goal = error, result["gap"] / (2 * n) * (allowed / 5 / error) ** 2
            result = self._run(result, goal, _FROM_INSIDE // 4)
        return result

    def _from_close(self, goal: float) -> dict[str, Any] | None:
        """Iterate as if the multipliers were as near their optimum as the residuals.

        Return None if that jams against the bounds, which shows as a slow fall of mu.
        """
        mu, n = self.violation**2, self.unit.size
        if mu > 0.01 or self.max_iter < 1:
            return None
        result = self._start(mu, self.violation)
        limit, fall = (1, 3) if self.sizes.max() >= _DEAR else (_CHECKED, 100)
        while mu > goal and self.n_iter < self.max_iter:
            result, before = self._run(result, goal, limit), mu
            mu = result["gap"] / (2 * n)
            if mu > max(before / fall, 1e3 * goal) and self.n_iter < self.max_iter:
                return None
            if mu > before / fall:
                break
            limit, fall = _CHECKED, 100
        return result

    def _start(self, mu: float, room: float) -> dict[str, Any]:
        slacks, duals = _cvxopt().matrix(self.bounds), _cvxopt().matrix(self.bounds)
        centre_start(_view(self.linear), mu, room, _pair(slacks), _pair(duals))
        return {"s": slacks, "z": duals}

    def _run(self, start: dict[str, Any], mu: float, limit: int) -> dict[str, Any]:
        """Iterate from the `start` until mu has fallen to this."""
        K, sizes, ratio = self.K, self.sizes, self.ratio
        n = ratio.size

        def times_hessian(
            x: Array, y: Array, alpha: float, beta: float, _: bool
        ) -> None:
            y *= beta
            if np.count_nonzero(x):  # it is zero at the start
                y += alpha * ratio * K.times(x)

        result = _cvxopt().solvers.coneqp(
            _operator(times_hessian),
            self.linear,
            _operator(times_bounds),
            self.bounds,
            A=_operator(functools.partial(times_sums, sizes)),
            b=_cvxopt().matrix(0.0, (sizes.size, 1)),
            initvals=start,
            kktsolver=self._kktsolver,
            options={
                "show_progress": False,
                "abstol": float(2 * n * mu),
                "reltol": 0.0,
                # The residuals fall in step with the gap, so that alone decides.
                "feastol": 1.0,
                "maxiters": int(min(self.max_iter - self.n_iter, limit)),
            },
        )
        self.n_iter += result["iterations"]
        return result

    def _kktsolver(self, scaling: dict[str, Any]) -> Callable[[Any, Any, Any], None]:
        raise_if_cancelled()
        di, ratio = _pair(scaling["di"]), self.ratio
        solve = self.solver(barrier_diagonal(di, _DAMPING * self.tol, ratio))

        def step(bx: Any, by: Any, bz: Any) -> None:
            x, y, z = _view(bx), _view(by), _view(bz)
            eliminate_bounds(di, z, x)
            scaled, y[:] = solve(x)
            recover_bounds(di, scaled, ratio, x, z)

        return step


def _pair(vector: Any) -> Array:
    """Return the halves that belong to the lower and to the upper bounds."""
    return np.frombuffer(vector).reshape(2, -1)


def _operator(product: Callable[..., None]) -> Callable[..., None]:
    """Wrap `product(x, y, alpha, beta, transposed)` in cvxopt's calling convention.

    It sets y to alpha times the product of a matrix with x, plus beta times y.
    """

    def apply(
        u: Any, v: Any, alpha: float = 1.0, beta: float = 0.0, trans: str = "N"
    ) -> None:
        product(_view(u), _view(v), alpha, beta, trans == "T")

    return apply
