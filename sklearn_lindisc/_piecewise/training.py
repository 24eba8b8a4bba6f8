"""Training the pieces of g_i(x) = max_l (w_il @ x + b_il), from a start at prototypes.

Joint training is stochastic gradient descent on the cross-entropy of the g_i. Only a
class's winning piece has a gradient, so a step costs little more than a prediction.
Each row is blurred by noise and must win by a margin, to keep boundaries off the data.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._perceptron.centred_rows import centre_rows
from .._perceptron.learner import CorrectionProblem, Learner
from .._perceptron.stopping import doubling_passes
from .._perceptron.update_loop import UpdateRule
from .._utils.arrays import Array, Rows, flatten_rows, squared_norms
from .._utils.jit import compiled
from .._utils.robust_scaling import with_constant
from .._utils.threads import TILE, map_rows, raise_if_cancelled

# Gets a function that returns the present pieces; true means stop.
PiecesCallback = Callable[[Callable[[], Array]], bool]

# These were chosen by cross-validation on a dozen public sets; none is critical.
_BATCH = 128
_RATE = 2.0  # how far the first step moves the score of a typical row
_RATE_PER_AXIS = 0.25  # and at most this times the rows' effective dimension
_NOISE = 0.5  # in standard deviations within sub-classes
_MARGIN = 1.0
_LEAD = 2.0  # the typical lead of the best class over the next, at the start
_PASSES, _FEWEST_STEPS = 30, 400
# Corrections stop when doubling the passes puts right less than this share of rows.
_WORTHWHILE = 0.005
# Rows that the start's scale is measured on.
_SAMPLE = 1024


@dataclass(frozen=True)
class PieceProblem:
    """Shuffled float32 rows, and the pieces to start from, class by class."""

    X: Rows
    codes: Array
    weights: Array
    pieces: Array  # (n_pieces, d + 1), on (x, 1)
    ends: Array  # class k has the pieces from ends[k] up to ends[k + 1]
    within_std: float  # the standard deviation within sub-classes
    metric: Array | None  # by which the rows have been multiplied

    def before_metric(self, pieces: Array) -> Array:
        """Return the same pieces in float64, for rows that have not been multiplied."""
        pieces = pieces.astype(np.float64)
        if self.metric is not None:
            pieces[:, :-1] = pieces[:, :-1] @ self.metric.T
        return pieces


@dataclass(frozen=True)
class TrainedPieces:
    pieces: Array
    n_iter: int
    reason: str


def train_jointly(
    problem: PieceProblem,
    n_passes: int | None,
    rng: np.random.Generator,
    report: PiecesCallback,
) -> TrainedPieces:
    """Descend for a number of passes, over which the step falls to zero."""
    n, d = problem.X.shape
    norms_squared = squared_norms(problem.X)
    typical = float(np.median(norms_squared)) or 1.0
    # This lets the intercepts learn as fast as the other weights.
    constant = (typical / min(max(d, 1), n)) ** 0.5
    Z, units = with_constant(problem.X, constant), np.append(np.ones(d), constant)
    typical += constant**2
    # In few dimensions the steps of a batch point the same way, and would overshoot.
    first = min(_RATE, _RATE_PER_AXIS * _dimension(Z[:_SAMPLE], rng))
    # Long rows take shorter steps, so that an outlier cannot throw the weights far.
    steps = (first / np.maximum(typical, norms_squared / 4)).astype(np.float32)
    pieces = _scaled_start(problem)
    priors = np.log(np.bincount(problem.codes, problem.weights))
    pieces[:, -1] += (priors / 2).repeat(np.diff(problem.ends))
    is_dense = isinstance(Z, np.ndarray)
    W = (pieces / units).astype(np.float32, order="C" if is_dense else "F")
    if is_dense:
        noise = rng.standard_normal(
            Z[:_BATCH].size + 4096 + 16 * min(n, 4096), np.float32
        )
        noise *= _NOISE * problem.within_std
    n_batches, cumulative = -(-n // _BATCH), problem.weights.cumsum()
    n_passes = n_passes or _usual_passes(n)
    for k in range(n_passes):
        # Drawing rows by weight is steadier than weighting their steps.
        marks = (np.arange(n) + rng.random()) * (cumulative[-1] / n)
        order = rng.permutation(cumulative[:-1].searchsorted(marks))
        for j, draw in enumerate(rng.random(n_batches).tolist()):
            raise_if_cancelled()
            rows = order[n * j // n_batches : n * (j + 1) // n_batches]
            if is_dense:
                batch = Z.take(rows, axis=0)
                at = int(draw * (noise.size - batch.size))
                batch += noise[at : at + batch.size].reshape(batch.shape)
                batch[:, -1] = constant
                scores = W @ batch.T
            else:
                batch = Z[rows]
                scores = np.ascontiguousarray((batch @ W.T).T)
            rate = 1 - (k + j / n_batches) / n_passes
            codes, moves = problem.codes[rows], steps[rows] * np.float32(rate)
            _descend(
                scores, problem.ends, codes, *flatten_rows(batch), moves, _MARGIN, W
            )
        if report(lambda: W * units):
            return TrainedPieces(W * units, k + 1, "callback")
    return TrainedPieces(W * units, n_passes, "schedule")


def _usual_passes(n_rows: int) -> int:
    return max(_PASSES, -(-_FEWEST_STEPS // -(-n_rows // _BATCH)))


def train_briefly(
    problem: PieceProblem, rng: np.random.Generator
) -> Callable[[Rows], Array]:
    """Return the class scores after a third of the usual passes, enough for a trial."""
    n_passes = _usual_passes(problem.codes.size) // 3
    W = problem.before_metric(
        train_jointly(problem, n_passes, rng, lambda _: False).pieces
    )
    return lambda X: class_maxima(X, W[:, :-1], W[:, -1], problem.ends)


def train_by_corrections(
    problem: PieceProblem, max_iter: int, report: PiecesCallback
) -> TrainedPieces:
    """Apply the linear machine's rule to the winning pieces; keep the best average."""
    n, d = problem.X.shape
    rows = centre_rows(problem.X.astype(np.float64))
    owners = np.arange(problem.ends.size - 1).repeat(np.diff(problem.ends))
    visits = CorrectionProblem(
        rows, problem.codes, owners, np.arange(n), problem.weights
    )
    typical = float(np.median(rows.norms_squared)) or 1.0
    constant = typical / min(max(d, 1), n)
    rule = UpdateRule(rate=_RATE / 4 / (typical + constant), constant=constant)
    best = _scaled_start(problem)
    learner = Learner(visits, rule, best)
    # Passes over a small set cost next to nothing, and may be needed.
    goal, fewest = min(max(4, 2**16 // n), 256), _errors(problem, best)
    for stopped in doubling_passes(
        learner, max_iter, lambda: report(learner.average), goal
    ):
        if learner.clean:
            return TrainedPieces(learner.weights(), learner.n_passes, "separated")
        errors, before = _errors(problem, learner.average()), fewest
        if errors < fewest:
            best, fewest = learner.average(), errors
        stalled = before - errors < _WORTHWHILE * n
        if stopped or stalled:
            return TrainedPieces(
                best, learner.n_passes, "callback" if stopped else "stalled"
            )
    return TrainedPieces(best, learner.n_passes, "max_iter")


def class_maxima(X: Rows, coef: Array, intercept: Array, ends: Array) -> Array:
    """Return the (n, n_classes) score of each class's best piece."""
    scores = X @ coef.T
    scores += intercept
    return np.maximum.reduceat(scores, ends[:-1], axis=1)


def _errors(problem: PieceProblem, pieces: Array) -> float:
    def winners(X: Rows) -> Array:
        return class_maxima(X, pieces[:, :-1], pieces[:, -1], problem.ends).argmax(
            axis=1
        )

    height = max(TILE // len(pieces), 64)
    return float(
        problem.weights @ (map_rows(winners, problem.X, height) != problem.codes)
    )


def _dimension(Z: Rows, rng: np.random.Generator) -> float:
    """Estimate the rows' sum of squares, over that along their longest axis."""
    scores = rng.standard_normal(Z.shape[0])
    for _ in range(6):
        axis = scores @ Z
        scores = Z @ (axis / np.linalg.norm(axis))
    return float(squared_norms(Z).sum() / (scores @ scores))


def _scaled_start(problem: PieceProblem) -> Array:
    pieces = problem.pieces.astype(np.float64)
    best = class_maxima(
        problem.X[:_SAMPLE], pieces[:, :-1], pieces[:, -1], problem.ends
    )
    leads = np.diff(np.sort(best, axis=1)[:, -2:])
    # Smaller leads are ties between classes with the same prototypes.
    leads = leads[leads > 1e-6 * np.abs(best).max()]
    return pieces * (_LEAD / np.median(leads) if leads.size else 0.0)


@compiled(reorder=True)
def _descend(
    scores: Array,
    ends: Array,
    codes: Array,
    values: Array,
    starts: Array,
    columns: Array,
    moves: Array,
    margin: float,
    W: Array,
) -> None:
    """Step on one batch, given the (n_pieces, n_rows) scores from before the step."""
    c, n = ends.size - 1, codes.size
    best, winners = np.empty((c, n), np.float32), np.empty((c, n), np.int32)
    top, odds = np.empty(n, np.float32), np.empty(c, np.float32)
    for k in range(c):
        most, winner = best[k], winners[k]
        for i in range(n):
            most[i], winner[i] = -np.inf, ends[k]
        for piece in range(ends[k], ends[k + 1]):
            line, number = scores[piece], np.int32(piece)
            for i in range(n):
                score, known = line[i], most[i]
                winner[i] = number if score > known else winner[i]
                most[i] = score if score > known else known
    for i in range(n):
        best[codes[i], i] -= margin
        top[i] = -np.inf
    for k in range(c):
        for i in range(n):
            top[i] = max(top[i], best[k, i])
    for i in range(n):
        total = np.float32(0)
        for k in range(c):
            behind = best[k, i] - top[i]
            # Classes with odds under 1 in 400 would be most of the work, for no gain.
            odds[k] = np.exp(behind) if behind > -6 else 0
            total += odds[k]
        odds[codes[i]] -= total
        first, last = starts[i], starts[i + 1]
        for k in range(c):
            if odds[k] == 0:
                continue
            move, piece = moves[i] * odds[k] / total, winners[k, i]
            if columns.size:
                for p in range(first, last):
                    W[piece, columns[p]] -= move * values[p]
            else:
                for j in range(last - first):
                    W[piece, j] -= move * values[first + j]
