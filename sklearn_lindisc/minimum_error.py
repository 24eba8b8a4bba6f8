"""The hyperplane with the fewest training errors."""

import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ._base.callbacks import Progress
from ._base.classifier import AmbiguityMixin
from ._base.linear import LinearDiscriminant
from ._base.multiclass import Split, make_splits, one_or_all
from ._base.param_validation import check_number, check_option, seed_of
from ._base.training_set import TrainingSet, merge_rows
from ._closed_form.moments import check_size
from ._minimum_error.mixed_integer import solve_mixed_integer
from ._minimum_error.search import (
    MAX_NARROW_FEATURES,
    ErrorCountProblem,
    as_log_odds,
    smooth_search,
    walk_search,
    widen_margin,
)
from ._separability.linear_programme import separate
from ._utils.arrays import Array
from ._utils.robust_scaling import RobustRows, normalise_weights, robust_scale
from ._utils.threads import TILE, map_threads

# The mixed-integer programme takes minutes merely to set up beyond this many values.
_EXACT_VALUES = 10**6
# Rows this many deviations out in one column all look alike to the search. Where many
# are, it runs again with that column in units of its range.
_REACH = 300.0


class MinimumErrorDiscriminant(AmbiguityMixin, LinearDiscriminant):
    """The hyperplane that misclassifies the least weight of training rows.

    A wrong row counts once however far away it lies, so outliers and wrong labels do
    not drag the boundary. The hyperplane returned has the widest margin on the rows
    that it gets right.

    Parameters
    ----------
    solver : {"search", "exact"}, default="search"
        ``"search"`` starts from logistic regression and never ends with more errors.
        ``"exact"`` goes on from there with a mixed-integer programme, which finishes
        only on small problems: about a hundred rows, or few errors.
    effort : float, default=1.0
        Multiplies the length of the search's last stage, which takes up to about a
        second for each two-class problem. 0 leaves it out.
    time_limit : float, default=10.0
        The seconds that the mixed-integer programmes may take, all together.
    class_weight : dict or "balanced", default=None
        Multiplies the cost of an error on each class. The margin is shared in the same
        proportion.
    multi_class : {"ovr", "ovo"}, default="ovr"
        How more than two classes are split into two-class problems.
    random_state : int, RandomState or None, default=0
        Seeds the search.
    n_jobs : int, default=None
        The most threads to use. None means every allowed core.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    coef_ : ndarray of shape (n_problems, n_features)
        The weights of each two-class problem's function.
    intercept_ : ndarray of shape (n_problems,)
        The constant of each function.
    n_errors_ : float, or list of float for several problems
        The weight of the training rows that the function gets wrong.
    lower_bound_ : float, or list of float for several problems
        Only from the exact solver. No hyperplane has fewer errors, among those that
        clear their correct rows by 1e-4, with weights in [-1, 1], on scaled rows of
        unit length. It equals `n_errors_` when the programme has finished.
    n_iter_ : int
        The most stages and steps that the search took on any problem.
    stop_reason_ : str, or list of str for several problems
        ``"separated"`` (no errors), ``"effort"`` (the search ran its length),
        ``"optimal"``, ``"time_limit"`` or ``"callback"``.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had string column names.

    Examples
    --------
    >>> from sklearn_lindisc import MinimumErrorDiscriminant
    >>> X, y = [[0], [1], [2], [4], [5], [6], [1000]], [0, 0, 0, 1, 1, 1, 0]
    >>> model = MinimumErrorDiscriminant(solver="exact").fit(X, y)
    >>> model.n_errors_, model.lower_bound_
    (1.0, 1.0)
    >>> (-model.intercept_ / model.coef_[0]).round(3)
    array([3.])
    """

    def __init__(
        self,
        solver: str = "search",
        *,
        effort: float = 1.0,
        time_limit: float = 10.0,
        class_weight: dict[Any, float] | str | None = None,
        multi_class: str = "ovr",
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.solver = solver
        self.effort = effort
        self.time_limit = time_limit
        self.class_weight = class_weight
        self.multi_class = multi_class
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _check_params(self) -> None:
        check_option("solver", self.solver, ("search", "exact"))
        check_number("effort", self.effort, at_least=0)
        check_number("time_limit", self.time_limit, above=0, also=(np.inf,))

    def _fit(self, data: TrainingSet, progress: Progress) -> None:
        seed = seed_of(self.random_state)
        data = merge_rows(data, seed=seed).data
        if self.solver == "exact" and data.X.size > _EXACT_VALUES:
            raise ValueError(
                f"solver='exact' takes at most {_EXACT_VALUES:,} values, and X has "
                f"{data.X.size:,}. Use solver='search'."
            )
        splits = make_splits(self.multi_class, data.classes.size)
        check_size(
            len(splits) * self.n_features_in_,
            f"The weights of {len(splits)} two-class problems",
        )
        robust, coarse = robust_scale(data.X), robust_scale(data.X, reach=_REACH)
        differ = (coarse.scaling.factor != robust.scaling.factor).any()
        forms = [robust, coarse] if differ else [robust]
        del coarse
        functions = np.zeros((len(splits), self.n_features_in_ + 1))

        def snapshot() -> dict[str, Array]:
            coef = np.array(functions[:, :-1], order="F")
            return {"coef_": coef, "intercept_": functions[:, -1].copy()}

        def solve(index: int) -> tuple[float, int]:
            found, n_iter = [], 0
            with progress.task("problem", None, snapshot) as task:

                def report(function: Array) -> bool:
                    functions[index] = function
                    return task.step("stage", snapshot)

                for form in forms:
                    problem = _TwoClassProblem(data, form, splits[index])
                    function, steps = problem.search(
                        self.effort, seed, report, lambda: task.stopped
                    )
                    found.append(function)
                    n_iter += steps
                    if task.stopped or not problem.errors(function):
                        break
                functions[index] = min(found, key=problem.errors)
            return problem.errors(functions[index]), n_iter

        # Each problem holds a copy of the rows, and a large one has threads of its own.
        small = data.X.size < 32 * TILE
        results = map_threads(solve, range(len(splits)), threaded=small)
        errors, self.n_iter_ = [r[0] for r in results], max(r[1] for r in results)
        unfinished = "callback" if progress.stopped else "effort"
        reasons = [unfinished if count else "separated" for count in errors]
        self.__dict__.pop("lower_bound_", None)
        if self.solver == "exact":
            bounds, end = [0.0] * len(splits), time.monotonic() + self.time_limit
            left = [k for k, reason in enumerate(reasons) if reason == "effort"]
            for done, k in enumerate(left):
                problem = _TwoClassProblem(data, robust, splits[k])
                seconds = max(end - time.monotonic(), 0.0) / (len(left) - done)
                functions[k], bounds[k], reasons[k] = problem.prove(
                    functions[k], seconds
                )
                errors[k] = problem.errors(functions[k])
            self.lower_bound_ = one_or_all(bounds)
            _warn_if_unproved(reasons, errors, bounds)
        self.__dict__.update(snapshot())
        self.n_errors_, self.stop_reason_ = one_or_all(errors), one_or_all(reasons)


def _warn_if_unproved(
    reasons: list[str], errors: list[float], bounds: list[float]
) -> None:
    if "time_limit" in reasons:
        warnings.warn(
            f"The exact solver reached time_limit with {sum(errors):g} errors and a "
            f"lower bound of {sum(bounds):g}. Raise time_limit, or use solver='search' "
            "with a higher effort.",
            ConvergenceWarning,
            stacklevel=2,
        )


class _TwoClassProblem:
    """A two-class problem in both forms: planes are settled, functions the user's."""

    def __init__(self, data: TrainingSet, robust: RobustRows, split: Split) -> None:
        signs = split.signs(data.codes)
        rows = slice(None) if signs.all() else np.flatnonzero(signs)
        self.X = data.X[rows]
        self.signs, self.weights = signs[rows], data.weights[rows]
        # With the first row always positive, renaming the classes changes nothing.
        self.robust, self.facing = robust, self.signs[0]
        # The count leaves the cut free within the gap; the dearer class gets more.
        costs, first = data.class_weights[data.codes[rows]], self.signs == self.facing
        own, other = costs[first].mean(), costs[~first].mean()
        self.share = float(np.clip(own / (own + other), 0.05, 0.95))
        self.problem = ErrorCountProblem(
            robust.X[rows], self.signs * self.facing, normalise_weights(self.weights)
        )

    def to_user(self, plane: Array) -> Array:
        return np.append(*self.robust.to_user(self.facing * plane[None]))

    def errors(self, function: Array) -> float:
        positive = self.X @ function[:-1] + function[-1] > 0
        return float(self.weights[positive != (self.signs > 0)].sum())

    def finish(self, plane: Array) -> Array:
        wide = widen_margin(self.problem, plane, self.share)
        return self.to_user(as_log_odds(self.problem, wide))

    def search(
        self,
        effort: float,
        seed: int,
        report: Callable[[Array], bool],
        stopped: Callable[[], bool],
    ) -> tuple[Array, int]:
        """Return the best function found, and the stages and steps taken."""
        rng = np.random.default_rng(seed)
        starts, stages = smooth_search(
            self.problem, rng, lambda plane: report(self.to_user(plane))
        )
        plane, steps = walk_search(self.problem, starts, effort, rng, stopped)
        function = self.finish(plane)
        return function if stopped() else self.separating(function), stages + steps

    def separating(self, function: Array) -> Array:
        """Return a function with no errors if there is one, and else the given one."""
        if not self.errors(function) or min(self.problem.Z.shape) > MAX_NARROW_FEATURES:
            return function
        verdict = separate(self.X, self.signs)
        if not verdict.separable:
            return function
        assert verdict.coef is not None
        scaling, intercept = self.robust.scaling, np.array(verdict.intercept)
        coef, moved = scaling.from_user(verdict.coef, intercept)
        wide = self.finish(self.facing * np.append(coef[scaling.factor > 0], moved))
        # The gap may be too narrow for the settled rows to show.
        return min(wide, np.append(verdict.coef, intercept), key=self.errors)

    def prove(self, function: Array, seconds: float) -> tuple[Array, float, str]:
        """Return the best function, the bound on the errors, and why it stopped."""
        bound = solve_mixed_integer(
            self.problem.Z, self.weights, self.errors(function), seconds
        )
        if bound.plane is not None:
            function = min(function, self.finish(bound.plane), key=self.errors)
        lower = min(bound.lower, self.errors(function))
        return function, lower, "optimal" if bound.finished else "time_limit"
