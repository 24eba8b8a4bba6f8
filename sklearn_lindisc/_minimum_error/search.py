"""Searching for the hyperplane with the fewest weighted errors.

With z_i = s_i (x_i, 1), find a that minimises the weight of the rows with a @ z_i <= 0.
The search starts from logistic regression, descends a sigmoid loss that is sharpened in
stages toward the count itself (Nguyen and Sanner, 2013), and ends with `vertex_walk`.
It keeps the best plane met.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import expit, log_expit

from .._separability.nonnegative import shortest_mixture
from .._utils.arrays import Array, Rows, dense, squared_norms
from .._utils.robust_scaling import with_constant
from .._utils.threads import TILE, map_threads, raise_if_cancelled, tiles
from .vertex_walk import step_cost, vertex_walk

# Beyond this width, steps that are quadratic in it cost more than they find.
MAX_NARROW = 256
# In more dimensions, a random direction is never near a good one.
_GUESSABLE = 8
# Products in the walks of all two-class problems at an effort of 1: about a second.
_WALK_WORK = 1.2e10
# Each stage's penalty per row. A smaller one allows longer weights, so a sharper loss.
_PENALTIES = 1e-3 / 3.0 ** np.arange(10)
# The widest margin is sought on at most this many rows, and values.
_SUPPORT, _SUPPORT_VALUES = 2000, 2**24

Loss = Callable[[Array, slice], tuple[Array, Array]]


class ErrorCountProblem:
    """Two classes of robustly scaled rows. Planes are weights on (x, 1)."""

    def __init__(self, X: Rows, signs: Array, weights: Array) -> None:
        Z = with_constant(X).astype(np.float64)
        # Scaling a row does not change its side, so unit rows disarm the outliers.
        self.lengths = np.sqrt(squared_norms(Z))
        if isinstance(Z, np.ndarray):
            Z *= (signs / self.lengths)[:, None]
        else:
            Z.data *= (signs / self.lengths).repeat(np.diff(Z.indptr))
        self.Z, self.signs, self.weights = Z, signs, weights
        self.narrow = isinstance(Z, np.ndarray) and Z.shape[1] <= MAX_NARROW

    def errors(self, plane: Array) -> float:
        """Return the weight of the rows that are not on their own side."""
        return float(self.weights @ (self.Z @ plane <= 0))

    def values(self, plane: Array) -> Array:
        """Return g(x) for each row."""
        return (self.Z @ plane) * self.lengths * self.signs

    @cached_property
    def _whitening(self) -> Array | None:
        if not self.narrow:
            return None
        spectrum, axes = np.linalg.eigh(self.Z.T @ self.Z / len(self.Z))
        # Directions that hold only rounding error must not be magnified into signal.
        return (axes / np.sqrt(spectrum + 1e-9)) @ axes.T

    def from_whitened(self, vector: Array) -> Array:
        """Map from coordinates in which the rows have unit covariance."""
        if self._whitening is None:
            return vector * np.sqrt(self.Z.shape[1])
        return self._whitening @ vector

    @cached_property
    def _parts(self) -> list[tuple[slice, Rows]]:
        n, d = self.Z.shape
        height = n * max(8 * TILE, 8 * d) // self.Z.size + 1
        return [(tile, self.Z[tile]) for tile in tiles(n, height)]

    def descend(self, loss: Loss, penalty: float, start: Array, steps: int) -> Array:
        """Lower the mean loss plus a penalty on the length, in whitened coordinates."""
        n, d = self.Z.shape
        share = self.weights / self.weights.sum()
        if not self.narrow:
            # Wide rows are not whitened, and their weights grow longer with d.
            penalty *= MAX_NARROW / max(d, MAX_NARROW)

        def objective(whitened: Array) -> tuple[float, Array]:
            raise_if_cancelled()
            plane = self.from_whitened(whitened)

            def sums(part: tuple[slice, Rows]) -> Array:
                tile, Z = part
                values, slopes = loss(Z @ plane, tile)
                return np.append((share[tile] * slopes) @ Z, share[tile] @ values)

            total = np.sum(map_threads(sums, self._parts), axis=0)
            gradient = self.from_whitened(total[:-1]) + 2 * penalty * whitened
            return n * (total[-1] + penalty * whitened @ whitened), n * gradient

        options = {"maxiter": steps, "ftol": 1e-6, "maxcor": 10 if self.narrow else 4}
        return minimize(
            objective, start, jac=True, method="L-BFGS-B", options=options
        ).x


def best_of(problem: ErrorCountProblem, *planes: Array) -> Array:
    """Return the first of the planes with the fewest errors."""
    return min(planes, key=problem.errors)


def smooth_search(
    problem: ErrorCountProblem,
    rng: np.random.Generator,
    report: Callable[[Array], bool],
) -> tuple[list[Array], int]:
    """Return two planes to walk from, the better first, and the number of stages.

    `report` gets the best plane after each stage, and returns whether to stop.
    """
    whitened = logistic_start(problem)
    best = problem.from_whitened(whitened)
    stages = 1
    for penalty in _PENALTIES:
        if report(best) or not problem.errors(best):
            return [best, best], stages
        whitened = problem.descend(_sigmoid, penalty, whitened, 30)
        best = best_of(
            problem, best, best_cut(problem, problem.from_whitened(whitened))
        )
        stages += 1
    other = best
    n, d = problem.Z.shape
    if d <= _GUESSABLE:
        # On classes like XOR's, the convex start says nothing about the direction.
        tries = rng.standard_normal((min(32, 2**20 // n + 4), d))
        cuts = [
            best_cut(problem, problem.from_whitened(whitened)) for whitened in tries
        ]
        guess = best_of(problem, *cuts)
        if problem.errors(guess) <= 1.1 * problem.errors(best) + 2:
            other = guess
    return sorted([best, other], key=problem.errors), stages


def logistic_start(problem: ErrorCountProblem) -> Array:
    """Return all but unpenalised logistic regression, in whitened coordinates."""
    lengths = problem.lengths / np.median(problem.lengths)

    def logistic(margins: Array, tile: slice) -> tuple[Array, Array]:
        margins *= lengths[tile]
        return -log_expit(margins), -expit(-margins) * lengths[tile]

    n, d = problem.Z.shape
    return problem.descend(logistic, 1e-4 / n, np.zeros(d), 200)


def _sigmoid(margins: Array, tile: slice) -> tuple[Array, Array]:
    bent = np.tanh(margins / 2)
    return (1 - bent) / 2, (bent * bent - 1) / 4


def best_cut(problem: ErrorCountProblem, plane: Array) -> Array:
    """Return the plane, facing either way, with the intercept of fewest errors."""
    values = problem.values(plane)
    order = values.argsort()
    values = values[order]
    reach = np.abs(plane).sum() + values[-1] - values[0] or 1.0
    edges = np.concatenate([[values[0] - reach], values, [values[-1] + reach]])
    # What the errors gain when the first k rows are called negative.
    gains = np.append(0.0, (problem.weights * problem.signs)[order].cumsum())
    # A cut between rows that rounding may have parted would not survive in other units.
    usable = np.diff(edges) > 1e-6 * (np.abs(plane).sum() + np.abs(edges[1:]))
    usable[[0, -1]] = True
    errors = problem.weights @ (problem.signs < 0) + gains
    both = np.where(usable, [errors, problem.weights.sum() - errors], np.inf)
    flipped, k = np.unravel_index(both.argmin(), both.shape)
    moved = np.append(plane[:-1], plane[-1] - (edges[k] + edges[k + 1]) / 2)
    return -moved if flipped else moved


def walk_search(
    problem: ErrorCountProblem,
    starts: list[Array],
    effort: float,
    n_problems: int,
    rng: np.random.Generator,
    stopped: Callable[[], bool],
) -> tuple[Array, int]:
    """Walk from each start; return the best plane and the number of steps."""
    n, d = problem.Z.shape
    wrong = np.count_nonzero(problem.Z @ starts[0] <= 0)
    # More steps than this seldom pay on few features or few errors.
    enough = d * min(300 * max(d, 8), 800 * wrong)
    n_steps = int(effort * min(enough, _WALK_WORK / n_problems / step_cost(n, d)))
    if not (problem.narrow and n_steps and d > 1):
        return starts[0], 0
    walks = map_threads(
        lambda job: vertex_walk(
            problem.Z, problem.weights, job[0], n_steps, job[1], stopped
        ),
        list(zip(starts, rng.spawn(len(starts)), strict=True)),
    )
    planes, steps = zip(*walks, strict=True)
    return best_of(problem, starts[0], *planes), sum(steps)


def widen_margin(problem: ErrorCountProblem, plane: Array, share: float = 0.5) -> Array:
    """Return the plane of widest margin on the rows that this one gets right.

    The positive class gets `share` of the gap.
    """
    margins = problem.Z @ plane
    right = np.flatnonzero(margins > 0)
    signs, d = problem.signs[right], plane.size
    if not right.size or (signs == signs[0]).all():
        heavier = np.sign(problem.weights @ problem.signs) or 1.0
        return np.append(np.zeros(d - 1), heavier)
    Z, floors = problem.Z[right], 1 / problem.lengths[right]
    # Stretching the constant column leaves the intercept almost unpenalised.
    stretch = np.append(np.ones(d - 1), 1e3)
    wider, working = plane, np.empty(0, np.intp)
    while True:
        raise_if_cancelled()
        room = (Z @ wider) / floors
        room[working] = np.inf
        if working.size and room.min() > 1 - 1e-7:
            plane = best_of(problem, wider, plane)
            break
        wanted = np.count_nonzero(room < 1) + d if working.size else right.size
        batch = min(wanted, 3 * d + 30, right.size - working.size)
        working = np.concatenate([working, room.argpartition(batch - 1)[:batch]])
        if working.size > min(_SUPPORT, _SUPPORT_VALUES // d):
            break
        wider = _shortest(dense(Z[working]) * stretch, floors[working]) * stretch
    values = problem.values(plane)[right]
    cut = (1 - share) * values[signs > 0].min() + share * values[signs < 0].max()
    return best_of(problem, np.append(plane[:-1], plane[-1] - cut), plane)


def _shortest(G: Array, h: Array) -> Array:
    """Return the shortest a with G @ a >= h, by least-distance programming."""
    rows = np.transpose(np.linalg.qr(G.T, mode="r")) if G.shape[1] > len(G) else G
    tight = shortest_mixture(rows, h) > 0
    # The residual would give a too, but loses all its digits on a thin margin.
    return np.linalg.lstsq(G[tight], h[tight])[0]


def as_log_odds(problem: ErrorCountProblem, plane: Array) -> Array:
    """Scale a plane as logistic regression would, so that classes' scores compare."""
    plane = plane / (np.linalg.norm(plane[:-1]) or abs(plane[-1]))
    margins = problem.Z @ plane * problem.lengths
    # A far row on the wrong side counts as one error here too, and no more.
    margins = np.maximum(margins, -3 * np.median(np.abs(margins)))

    def loss(exponent: float) -> float:
        scale = np.exp(exponent)
        return scale**2 / 200 - problem.weights @ log_expit(scale * margins)

    return plane * np.exp(
        minimize_scalar(loss, bounds=(-5, 5), options={"xatol": 0.01}).x
    )
