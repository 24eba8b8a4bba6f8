"""All classes in one problem (Crammer and Singer, 2001), to a certified gap.

A row's loss is the most by which its own score fails to lead another by 1. It has a
multiplier for each class. They sum to zero, its own is at most its cost, and the others
are at most zero. The weights are V.T @ X, and with intercepts each class's multipliers
sum to zero too. A residual is 1 for the own class or else 0, less the score.
"""

from typing import Any

import numpy as np

from .._kernels.functions import LinearKernel
from .._svm.coordinate_descent import PENALTY, Pace
from .._svm.newton import first_sigma
from .._svm.newton_step import MOST_FACTORED, solve_roughly
from .._svm.scale import KernelScale
from .._utils.arrays import EPS, Array, dense, with_values
from .._utils.cholesky import cholesky_solver
from .._utils.threads import TILE, raise_if_cancelled, sum_over_tiles
from .crammer_singer_loops import (
    add_flows,
    descend,
    gap_terms,
    list_candidates,
    project_rows,
)
from .problem import Design, Limits, Solution, Watch, relative


class JointProblem:
    """The rows, their classes and costs, and the multipliers V as they stand."""

    def __init__(
        self, design: Design, codes: Array, costs: Array, size: int, intercept: bool
    ) -> None:
        self.design, self.X, self.codes, self.costs = design, design.X, codes, costs
        self.has_intercept, self.V = intercept, np.zeros((codes.size, size))

    def origin(self) -> Solution:
        size = self.V.shape[1]
        return Solution(np.zeros((size, self.X.shape[1])), np.zeros(size))

    def residuals(self, W: Array, b: Array) -> Array:
        R = self.X @ np.negative(W.T, order="C")
        R -= b
        R[np.arange(len(R)), self.codes] += 1
        return R

    def certify(self, W: Array, b: Array, R: Array, n_iter: int) -> Solution:
        """Return a model, whose residuals are R, with its gap."""
        summed = np.zeros(W.shape)
        terms = self.codes, self.costs, self.V, R, self._balancing_factors()
        loss, gap = gap_terms(self.design.flat, terms, summed)
        summed -= W
        objective, gap = loss + np.vdot(W, W) / 2, gap + np.vdot(summed, summed) / 2
        return Solution(W, b, objective, relative(gap, objective), n_iter)

    def _balancing_factors(self) -> Array:
        """Return factors, by own and other class, that make each class's sum zero."""
        size = self.V.shape[1]
        if not self.has_intercept:
            return np.ones((size, size))
        add_flows(self.V, self.codes, flows := np.zeros((size, size)))
        # Like currents in a network, the corrections follow differences of potential.
        both = flows + flows.T
        laplacian = np.diag(both.sum(axis=1) * (1 + 1e-13) + 1e-300) - both
        potentials = np.linalg.solve(laplacian, (flows - flows.T).sum(axis=1))
        factors = np.where(flows > 0, 1 - potentials[:, None] + potentials, 1.0)
        return factors / factors.max() * (factors.min() >= 0)


def solve_jointly(
    problem: JointProblem, start: Solution | None, limits: Limits, by_coordinates: bool
) -> Solution:
    """Minimise until `limits` end it, or the progress ends."""
    start = start or problem.origin()
    if by_coordinates or start.coef.size > MOST_FACTORED:
        start, ended = _by_coordinates(problem, start, limits)
        if ended:
            return start
    return _by_augmented_lagrangian(problem, start, limits)


def _by_coordinates(
    problem: JointProblem, start: Solution, limits: Limits
) -> tuple[Solution, bool]:
    """Step a row at a time. The start only says which classes to try first."""
    R, design, pace, wanted = problem.residuals(*start[:2]), problem.design, Pace(), 0.0
    W, b, V = np.zeros(start.coef.shape), start.intercept.copy(), problem.V
    penalty = PENALTY * problem.has_intercept * (design.lengths.mean() or 1.0)
    terms = problem.codes, problem.costs, V
    _, candidates = list_candidates(terms, R)
    while True:
        raise_if_cancelled()
        aims = pace.aim(wanted), pace.violation, pace.n_passes, limits.max_iter
        n_passes, work = descend(
            design.flat, design.lengths, terms, candidates, W, b, penalty, aims
        )
        R = problem.residuals(W, b)
        violation, candidates = list_candidates(terms, R)
        imbalance = 10 * penalty * np.abs(V.sum(axis=0)).max()
        pace.record(max(violation, imbalance), n_passes, work)
        solution = problem.certify(W, b, R, pace.n_passes)
        if (ended := limits.ends(solution)) or pace.stalled:
            return solution, ended
        wanted = pace.violation * limits.tol / solution.gap / 2


def _by_augmented_lagrangian(
    problem: JointProblem, start: Solution, limits: Limits
) -> Solution:
    """Do as `screen_by_newton`, with a projection of each row in place of its clip."""
    X, costs, W, b, n_iter = problem.X, problem.costs, *start[:2], start.n_iter
    sigma, watch = (
        first_sigma(costs, KernelScale.of(LinearKernel(), X)),
        Watch(limits, 30),
    )
    V, free = np.empty(problem.V.shape), np.empty(problem.V.shape, bool)
    R = problem.residuals(W, b)

    def project(T: Array) -> Array:
        project_rows(T, problem.codes, costs, V, free)
        return V

    while True:
        project(T := problem.V + sigma * R)
        first, settled = n_iter, False
        for _ in range(min(50, limits.max_iter - n_iter)):
            raise_if_cancelled()
            dW, db = _direction(problem, free, (V.T @ X - W, V.sum(axis=0)), sigma)
            U = X @ dW.T + db
            slopes = np.vdot(W, dW), np.vdot(dW, dW), np.vdot(V, U)
            length = _line_search(project, T, sigma * U, U, *slopes)
            W, b, n_iter = W + length * dW, b + length * db, n_iter + 1
            T -= length * sigma * U
            moved = max(length, 1.0) * np.ptp(U, axis=1).max()
            error = np.abs(V - problem.V).max() / sigma
            if settled := moved <= max(0.1 * error, 1e-14) or not length:
                break
        R = problem.residuals(W, b)
        if settled:
            problem.V[:] = V
        if watch.ends(problem.certify(W, b, R, n_iter)):
            return watch.best
        # A larger sigma takes fewer stages, but more steps in each.
        growth = min(5, 40 / (n_iter - first)) if settled else 0.3
        sigma = min(sigma * growth, 1e6 * costs.mean())


def _line_search(
    project: Any, T: Array, change: Array, U: Array, *slopes: Any
) -> float:
    """Return about the root of slope + curvature * x - <project(T - x * change), U>.

    The function rises, and its last term at zero is given. The last projection is that
    at the result.
    """
    slope, curvature, first = slopes
    low, high, x = (0.0, slope - first), (np.inf, np.inf), 1.0
    enough = 0.1 * abs(low[1])
    if not low[1] < 0:  # rounding has spoilt the direction
        return 0.0
    for count in range(40):
        value = slope + curvature * x - np.vdot(project(T - x * change), U)
        if abs(value) <= enough or count == 39:
            break
        low, high = ((x, value), high) if value < 0 else (low, (x, value))
        share = np.clip(low[1] / (low[1] - high[1]), 0.1, 0.9)
        x = min(low[0] + share * (high[0] - low[0]), 4 * x)
    return x


def _direction(
    problem: JointProblem, free: Array, pulls: tuple[Array, Array], sigma: float
) -> tuple[Array, Array]:
    """Return Newton's step. A row's free multipliers move against their mean score."""
    rows = np.flatnonzero(free.sum(axis=1) > 1)
    X, free, (size, d) = problem.X[rows], free[rows].astype(float), pulls[0].shape
    counts, ones = free.sum(axis=1, keepdims=True), float(problem.has_intercept)
    # The intercepts come last. They have no penalty, only enough to fix their level.
    ridge = np.tile(np.append(np.full(d, 1 / sigma), 1e-4), size)
    rhs = np.column_stack([pulls[0], pulls[1] * ones]).ravel() / sigma

    def hessian_of(tile: slice) -> tuple[Array]:
        Z = np.column_stack([dense(X[tile]), np.full(len(free[tile]), ones)])
        Y = (free[tile, :, None] * Z[:, None]).reshape(len(Z), rhs.size)
        own = (Y.T @ Z).reshape(size, d + 1, d + 1)
        Y /= np.sqrt(counts[tile])
        H, each = -(Y.T @ Y), np.arange(size)
        H.reshape(size, d + 1, size, d + 1)[each, :, each] += own
        return (H,)

    def times(x: Array) -> Array:
        step = x.reshape(size, d + 1)
        S = (X @ step[:, :d].T + ones * step[:, d]) * free
        S -= free * (S.sum(axis=1, keepdims=True) / counts)
        return np.column_stack([S.T @ X, ones * S.sum(axis=0)]).ravel() + ridge * x

    if size * d <= MOST_FACTORED:
        (H,) = sum_over_tiles(
            hessian_of, rows.size, 8 * TILE // rhs.size, threaded=False
        )
        step = cholesky_solver(H, ridge, 64 * EPS * H.diagonal())(rhs)
    else:
        squares = X**2 if isinstance(X, np.ndarray) else with_values(X, X.data**2)
        shares = free * (1 - 1 / counts)
        diagonal = np.column_stack([shares.T @ squares, shares.sum(axis=0)]).ravel()
        step = solve_roughly(times, diagonal + ridge, rhs)
    step = step.reshape(size, d + 1)
    return step[:, :d], step[:, d]
