"""Deciding when an error-correcting rule has made enough passes.

The decision is taken at passes that double in number, so it costs a bounded share of
the work, and it is the same with and without callbacks.
"""

from collections.abc import Callable, Iterator

import numpy as np

from .._utils.arrays import Array
from .learner import CorrectionProblem, Learner
from .overlap_proof import OverlapProver
from .update_loop import UpdateRule

# Called after every pass; true means stop.
PassCallback = Callable[[], bool] | None

# An average needs about this many visits, or this many passes over a small set.
_ENOUGH_VISITS, _ENOUGH_PASSES = 8000, 32
# A narrow gap can take a rule any number of passes. If a separating plane is known, it
# gets this share of them: enough for a small set to be separated by the rule alone.
_PATIENCE = 1 / 16


def train_perceptron(
    learner: Learner,
    max_iter: int,
    tol: float | None,
    on_pass: PassCallback,
    rescue: bool,
) -> tuple[str, Array]:
    """Train a perceptron; return the reason for stopping, and the weights to keep.

    With `rescue`, a slow rule may use a separating hyperplane, if the search for a
    proof of overlap came across one.
    """
    prover = OverlapProver(learner)
    for stopped in doubling_passes(learner, max_iter, on_pass):
        if learner.clean:
            return "separated", learner.weights()
        if stopped:
            return "callback", learner.best_guess()
        done, curve = learner.n_passes, learner.curve()
        last, late = done == max_iter, done >= _ENOUGH_PASSES
        if tol is not None and (last or late or _stalled(curve, tol)):
            # If the criterion has long been flat, overlap is likely, so the search may
            # cost as much as the passes that it would save. While it still falls, the
            # passes are likely to separate the classes first.
            flat = done >= _ENOUGH_PASSES // 2 and _stalled(curve, tol / 4)
            extra_steps = 2000 if flat else 400 if last else 16 * _stalled(curve, tol)
            if prover.attempt(max_iter if flat else done, extra_steps):
                return "overlap", learner.average()
        if rescue and done >= _PATIENCE * max_iter and prover.has_plane():
            if (weights := prover.separating(learner.average())) is not None:
                return "separable", weights
            rescue = False
        if late and learner.rule.margin_is_temporary:
            # By now the margin has shaped the weights, and would only delay the end.
            learner.drop_margin()
    return "max_iter", learner.best_guess()


def train_widrow_hoff(
    learner: Learner, max_iter: int, tol: float | None, on_pass: PassCallback
) -> str:
    """Train Widrow-Hoff; return "converged", "max_iter" or "callback"."""
    before = np.inf
    for stopped in doubling_passes(learner, max_iter, on_pass):
        if stopped:
            return "callback"
        if tol is not None:
            error = _mean_squared_error(learner.problem, learner.best_guess())
            if min(error, abs(before - error)) <= tol:
                return "converged"
            before = error
    return "max_iter"


def _mean_squared_error(problem: CorrectionProblem, weights: Array) -> float:
    unmoving = Learner(problem, UpdateRule(rate=0.0, squared=True), weights)
    unmoving.advance(1)
    return float(unmoving.curve()[0] / problem.shares.sum())


def doubling_passes(
    learner: Learner, max_iter: int, on_pass: PassCallback, goal: int | None = None
) -> Iterator[bool]:
    """Advance to each point of decision, and yield whether `on_pass` said to stop.

    The first point is after `goal` passes; by default, enough for an average.
    """
    if goal is None:
        visits = 1 if learner.rule.batch else learner.problem.order.size
        goal = min(max(_ENOUGH_VISITS // visits, 2), _ENOUGH_PASSES)
    while learner.n_passes < max_iter:
        goal, stopped = min(goal, max_iter), False
        while learner.n_passes < goal and not (learner.clean or stopped):
            learner.advance(learner.n_passes + 1 if on_pass else goal)
            stopped = on_pass is not None and on_pass()
        yield stopped
        goal *= 2


def _stalled(curve: Array, tol: float) -> bool:
    """Say whether doubling the passes lowered the criterion by less than a share."""
    half = curve.size // 2
    return bool(curve[half:].mean() >= (1 - tol) * curve[half // 2 : half].mean())
