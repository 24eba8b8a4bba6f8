"""The dual of a two-class support vector machine: screen, solve, verify.

With signs s and v = s * alpha, maximise s @ v - v @ K @ v / 2 over low <= v <= high,
keeping sum(v) = 0. The residuals are r = s - K @ v. A point is optimal when some
intercept b has r <= b wherever v could rise, and r >= b wherever it could fall; the
amount by which that fails is the *violation*.

Screening finds the multipliers that end on their bounds, cvxopt solves for the
others, and the conditions are verified for every row in float64. Rows that fail join
the next round.
"""

import enum
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._numerics.arrays import EPS, Array, Rows, dense
from .._numerics.curvature import Curvature, Dense, LowRank
from .._numerics.kernels import Kernel, LinearKernel
from .._numerics.threads import checkpoint
from .svm_block import Block, solve_block
from .svm_loops import extremes
from .svm_newton import Hyperplane, screen_by_newton
from .svm_pairs import screen_by_pairs

# The violation at which a solution counts as exact, in units of the margin.
EXACT = 1e-10
# With more rounding error than this in the scores, there is no model to speak of.
_HOPELESS = 1e-2
_MAX_ROUNDS = 200
TUNE = dict(tol=1e-4, small=1e-5, window=30, cap=40, newton=None, log=False)


class Status(enum.Enum):
    OPTIMAL = enum.auto()
    STOPPED = enum.auto()  # ran out of iterations
    OVERLAP = enum.auto()  # a hard margin does not exist
    IMPRECISE = enum.auto()  # rounding error swamps the scores


@dataclass(frozen=True)
class Scale:
    """Typical sizes of a kernel: K(x, x), and the same about the points' mean."""

    level: float
    spread: float

    @classmethod
    def of(cls, kernel: Kernel, points: Rows) -> "Scale":
        sample = points[:: -(-points.shape[0] // 31)]
        K = kernel.block(sample, sample)
        own = K.diagonal()
        # Medians, since a few outliers of a polynomial kernel dwarf the rest.
        distances = np.sort((own + own[:, None] - 2 * K).ravel())
        level = abs(float(np.sort(own)[own.size // 2])) or float(np.abs(K).max()) or 1.0
        spread = distances[(distances.size + own.size) // 2 - 1] or distances[-1]
        return cls(level, max(abs(float(spread)) / 2, EPS * level))


@dataclass(frozen=True)
class DualSolution:
    v: Array
    intercept: float
    coef: Array | None  # for the linear kernel
    norm: float  # of the weight vector, squared
    objective: float
    gap: float  # relative
    noise: float  # rounding error of the scores
    status: Status
    n_iter: int


def largest_block(kernel: Kernel, n_features: int, memory: float) -> int:
    """Return how many rows cvxopt can be given at once, in `memory` bytes."""
    square = int((memory / 16) ** 0.5)  # the block and its factor
    if isinstance(kernel, LinearKernel) and n_features < square // 2:
        # Two copies of the rows, and about sixty vectors of cvxopt's and ours.
        return max(int(memory / (16 * n_features + 480)), square)
    return max(square, 16)


class Dual:
    """One two-class problem, and the multipliers reached so far."""

    def __init__(
        self, kernel: Kernel, points: Rows, signs: Array, scale: Scale, memory: float
    ) -> None:
        self.kernel, self.points, self.signs = kernel, points, signs
        self.scale, self.memory = scale, memory
        n, d = points.shape
        self.state = np.zeros((4, n))
        self.r, self.v, self.low, self.high = self.state
        self.r[:] = signs
        # Screening leaves r rough. `exact_r` is right but for the change `pending`.
        self.exact_r, self.pending = signs.copy(), np.zeros(n)
        self.coef = np.zeros(d) if isinstance(kernel, LinearKernel) else None
        self.plane: Hyperplane | None = None
        self.n_iter = 0

    def start_from(self, v: Array) -> None:
        """Begin at any multipliers that have the right signs and sum to zero."""
        self.v[:] = self.pending[:] = v
        self._refresh()

    def solve(
        self, upper: Array, solver: str = "auto", tol: float = 1e-3, max_iter: int = -1, stop: Callable[[], bool] = bool
    ) -> DualSolution:
        """Maximise with alpha <= upper, starting from the last multipliers.

        "auto" screens first, "qp" does not, and "smo" only screens, down to `tol`.
        `stop` is asked after each round of work whether to give up.
        """
        self.n_iter, self.stop = 0, stop
        self.max_iter = max_iter if max_iter > 0 else 2**62
        self._rescale(upper)
        # A small C shrinks the scores, and what counts as a violation with them.
        reach = self.scale.spread * min(upper @ (self.signs > 0), upper @ (self.signs < 0)) if upper.max() < np.inf else 1.0
        self.unit = min(1.0, reach)
        self.newton = solver != "qp" and self._suits_newton(upper)
        # Bounds far above the multipliers would spoil the scaling of the programme,
        # so they are raised in stages, as long as some multiplier reaches them.
        ceiling = np.inf if self.newton else max(1e5 / self.scale.spread, 2 * np.abs(self.v).max())
        while True:
            bound = np.minimum(upper, ceiling)
            np.minimum(self.signs * bound, 0.0, out=self.low)
            np.maximum(self.signs * bound, 0.0, out=self.high)
            status = self._rounds(solver, tol)
            cramped = ((np.abs(self.v) >= ceiling) & (upper > ceiling)).any()
            if not self.newton and self._noise() > _HOPELESS:
                hard = cramped and upper.max() == np.inf
                status = Status.OVERLAP if hard else Status.IMPRECISE
            if status is not Status.OPTIMAL or not cramped:
                return self._solution(status)
            ceiling *= 100
            self._rescale(np.minimum(upper, ceiling))

    def _rescale(self, upper: Array) -> None:
        """Move to the best multiple of v that the new bounds allow."""
        support = self.v.nonzero()[0]
        if not support.size:
            return
        alpha = np.abs(self.v[support])
        norm = self.v @ (self.signs - self.r)
        room = (upper[support] / alpha).min()
        factor = min(room, alpha.sum() / norm) if norm > 0 else min(room, 1.0)
        alpha *= factor
        bound = upper[support]
        self.v[support] = self.signs[support] * np.where(alpha > bound * (1 - 8 * EPS), bound, alpha)
        for r in (self.r, self.exact_r):
            r[:] = self.signs - factor * (self.signs - r)
        self.pending *= factor
        if self.coef is not None:
            self.coef *= factor

    def _suits_newton(self, upper: Array) -> bool:
        if self.coef is None:
            return False
        if TUNE["newton"] is not None:
            return TUNE["newton"]
        n, d = self.points.shape
        if not isinstance(self.points, np.ndarray) and n > 2000:
            return True
        return d <= 100 or n >= 10 * d

    def _rounds(self, solver: str, tol: float) -> Status:
        n = self.v.size
        limit = largest_block(self.kernel, self.points.shape[1], self.memory)
        exact = max(EXACT * self.unit, 8 * EPS)
        rough = self.unit * (tol if solver == "smo" else TUNE["small"] if n < 2500 else TUNE["tol"])
        screening = solver != "qp"
        for _ in range(_MAX_ROUNDS):
            checkpoint()
            settled = False
            if screening:
                status = self._screen(max(rough, exact / 4))
                settled = status is Status.OPTIMAL
                if status is Status.OVERLAP:
                    return status
            if self.n_iter >= self.max_iter or self.stop():
                self._refresh()
                return Status.STOPPED
            free = ((self.low < self.v) & (self.v < self.high)).nonzero()[0]
            solved = True
            if solver == "smo" and settled:
                self._refresh()
                exact = max(exact, rough)
            elif solver == "qp":
                self._refresh(*self._solve(np.arange(n), exact, screened=False))
            elif free.size < limit:
                rows = self._undecided(free, rough, limit)
                self._refresh(*self._solve(rows, exact, settled))
                # Where pair steps crawl, cvxopt alone is the faster way on.
                screening = settled or self.newton
            else:
                # cvxopt can take the free multipliers only a block at a time, which
                # converges too slowly to begin before screening has done its most.
                solved, screening = rough < exact or not settled, True
                count = -(-free.size // min(limit, 256))
                for first in range(count if solved else 0):
                    self._solve(free[first::count], exact / 4, settled)
                self._refresh()
            top, bottom = extremes(*self.state)
            noise = 0.0 if self.newton else self._noise()
            if TUNE["log"]:
                print("round", n, "free", free.size, "settled", settled, "viol", top - bottom, "noise", noise, "iter", self.n_iter, flush=True)
            if noise > _HOPELESS or (solved and top - bottom <= max(exact, noise)):
                return Status.OPTIMAL
            if top - bottom < 10 * rough and solver != "smo":
                rough *= 1e-4 if free.size >= limit or self.newton else 0.1
        return Status.STOPPED

    def _screen(self, tol: float) -> Status:
        allowed = self.max_iter - self.n_iter
        if self.newton:
            return self._screen_primal(tol, min(allowed, 300))
        level, spread = self.scale.level, self.scale.spread
        precise = (
            level * max(self.high.max(), -self.low.min()) > 1e4
            or level > 1e3 * spread
            or not 1e-4 < spread < 1e6
        )
        screened = screen_by_pairs(
            self.kernel,
            self.points,
            self.state,
            tol=tol,
            max_steps=min(allowed, TUNE["cap"] * (self.v.size + 500)),
            memory=self.memory,
            precise=precise,
            stop=self.stop,
        )
        self.pending += screened.change
        self.n_iter += screened.n_steps
        return Status.OPTIMAL if screened.converged else Status.STOPPED

    def _screen_primal(self, tol: float, max_steps: int) -> Status:
        assert self.coef is not None
        sigma = min((self.high - self.low).mean() / 2, 1e3 / self.scale.spread)
        start = self.plane or Hyperplane(self.coef, 0.0, sigma)
        result = screen_by_newton(
            self.points, self.signs, self.state, start, tol=tol, max_steps=max_steps, stop=self.stop
        )
        self.plane = result.plane
        self.n_iter += result.n_steps
        if result.unbounded:
            return Status.OVERLAP
        # Inexact Newton steps leave the sum a little off. Free multipliers, or else
        # all of the heavier class, give up the excess.
        self._balance()
        self.pending[:] = 0.0
        # Summing the weights from v cancels digits, if C or some feature is large.
        summed = self.points.T @ self.v
        self.coef = result.plane.coef.copy() if self._noise() > EXACT else summed
        self.exact_r = self.signs - self.points @ self.coef
        return Status.OPTIMAL if result.converged else Status.STOPPED

    def _balance(self) -> None:
        v = self.v
        excess = v.sum()
        if abs(excess) <= EPS * np.abs(v).sum():
            return
        heavy = v * excess > 0
        givers = heavy & (self.low < v) & (v < self.high)
        if abs(v @ givers) < 2 * abs(excess):
            givers = heavy
        v[givers] *= 1 - excess / (v @ givers)

    def _undecided(self, free: Array, rough: float, limit: int) -> Array:
        """Return the free rows, and those nearest to leaving their bounds."""
        top, bottom = extremes(*self.state)
        slack = np.where(self.v < self.high, bottom - self.r, self.r - top)
        slack[free] = -np.inf
        window = TUNE["window"] * rough + max(bottom - top, 0.0)
        rows = (slack <= window).nonzero()[0]
        most = min(limit, 2 * free.size + 256)
        if rows.size > most:
            # Risers and fallers take turns, so that the block has room to move.
            order = rows[slack[rows].argsort()]
            rises = self.v[order] < self.high[order]
            turn = np.where(rises, rises.cumsum(), (~rises).cumsum())
            turn[: free.size] = 0
            rows = np.sort(order[turn.argsort()[:most]])
        return rows

    def _solve(self, rows: Array, tol: float, screened: bool) -> tuple[Array, Array]:
        """Let cvxopt optimise some rows. Return them with their new residuals."""
        points = self.points[rows]
        outside = self.pending.copy()
        outside[rows] = 0.0
        r = self.exact_r[rows] - self._pull(points, outside)
        K: Curvature
        if self.coef is not None and rows.size > max(2 * points.shape[1], 256):
            Z = dense(points)
            r -= Z @ (self.pending[rows] @ Z)
            middle = Z.mean(axis=0)
            means = Z @ middle
            K = LowRank(np.column_stack([Z - middle, np.full(rows.size, self.scale.spread**0.5)]))
        else:
            matrix = self.kernel.matrix(points, points)
            r -= matrix @ self.pending[rows]
            noise = EPS * (np.abs(matrix.diagonal()) + self.scale.level)
            # Changes sum to zero, so centring the points and adding a constant alters
            # nothing. It makes the matrix definite wherever the problem is convex.
            means = matrix.sum(axis=0) / rows.size
            half = means - (means.sum() / rows.size + self.scale.spread) / 2
            matrix -= half
            matrix -= half[:, None]
            K = Dense(matrix, noise)
        block = Block(K, r, *self.state[1:, rows])
        solution = solve_block(block, max(tol, 0 if self.newton else self._noise()), screened)
        self.v[rows] = solution.v
        self.pending[rows] += solution.change
        self.n_iter += solution.n_iter
        if TUNE["log"]:
            print("  block", rows.size, solution.n_iter)
        return rows, r - K.times(solution.change) - means @ solution.change

    def _pull(self, points: Rows, change: Array) -> Array | float:
        """Return K @ change at some points."""
        moved = change.nonzero()[0]
        if not moved.size or not points.shape[0]:
            return 0.0
        return self.kernel.product(points, self.points[moved], change[moved])

    def _refresh(self, known: Array | None = None, known_r: Array | None = None) -> None:
        """Make every residual exact, given those already known."""
        if self.coef is not None:
            self.coef += self.points.T @ self.pending
            self.exact_r = self.signs - self.points @ self.coef
        elif known is None:
            self.exact_r -= self._pull(self.points, self.pending)
        else:
            rest = np.ones(self.v.size, bool)
            rest[known] = False
            self.exact_r[rest] -= self._pull(self.points[rest], self.pending)
            self.exact_r[known] = known_r
        self.pending[:] = 0.0
        self.r[:] = self.exact_r

    def _noise(self) -> float:
        return EPS * self.scale.level * float(self.v @ self.v) ** 0.5

    def _solution(self, status: Status) -> DualSolution:
        r, v, low, high = self.state
        top, bottom = extremes(r, v, low, high)
        intercept = (top + bottom) / 2
        alpha = np.abs(v)
        if self.coef is None:
            norm = dual_norm = float(v @ (self.signs - r))
        else:
            summed = self.points.T @ v
            norm, dual_norm = float(self.coef @ self.coef), float(summed @ summed)
        objective = float(alpha.sum()) - dual_norm / 2
        shortfall = self.signs * (r - intercept)
        width = high - low
        # Stretching the scores a little clears the margin of the rows below their
        # bound. Left in it by rounding, they would be charged at C, which may be inf.
        below = alpha < width
        worst = float(shortfall[below].max(initial=0.0))
        if worst < 1e-3:
            stretch = 1 / (1 - worst)
            shortfall, width = 1 - stretch * (1 - shortfall[~below]), width[~below]
        else:
            stretch = 1.0
        charged = shortfall > 0
        primal = stretch**2 * norm / 2 + float(width[charged] @ shortfall[charged])
        gap = max(1 - objective / primal, 0.0) if primal > 0 else np.nan
        coef = None if self.coef is None else self.coef.copy()
        noise = 0.0 if self.newton else self._noise()
        return DualSolution(
            v.copy(), intercept, coef, norm, objective, gap, noise, status, max(self.n_iter, 1)
        )
