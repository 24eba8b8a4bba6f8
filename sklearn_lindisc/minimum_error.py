"""The hyperplane with the fewest training errors."""

import time
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ._base.callbacks import Progress
from ._base.classifier import AmbiguityMixin
from ._base.linear import LinearMixin, linear_attributes
from ._base.multiclass import Split, one_or_all
from ._base.param_validation import check_number, check_option, seed_of
from ._base.tasks import run_tasks
from ._base.training_set import TrainingSet, merge_rows
from ._minimum_error.search import MAX_NARROW
from ._minimum_error.two_class import TwoClassSearch
from ._utils.arrays import Array
from ._utils.dependent_columns import without_rounded_columns
from ._utils.robust_scaling import robust_scale
from ._utils.size_limit import check_size
from ._utils.threads import TILE
from ._utils.user_warnings import warn

# The mixed-integer programme takes minutes merely to set up beyond this many values.
_EXACT_VALUES = 10**6
# The search cannot tell apart rows that lie this many deviations out in one column. If
# many do, it runs a second time, with that column measured in units of its range.
_REACH = 300.0


class MinimumErrorDiscriminant(LinearMixin, AmbiguityMixin):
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
        second, however many the classes. 0 leaves it out.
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
        ``"optimal"``, ``"time_limit"``, ``"numerical"`` (the programme could not prove
        its result) or ``"callback"``.
    multi_class_ : str
        The scheme with which it was fitted.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had string column names.

    See Also
    --------
    LinearSupportVectorMachine : A convex bound on the same count.

    References
    ----------
    - T. Nguyen and S. Sanner, "Algorithms for direct 0-1 loss optimization in binary
      classification", 2013.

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
        splits = self._splits()
        check_size(
            len(splits) * self.n_features_in_,
            f"The weights of {len(splits)} two-class problems",
        )
        # Larger problems get only the smoothed search, which does not magnify rounding.
        if min(data.X.shape) <= MAX_NARROW:
            data = replace(data, X=without_rounded_columns(data.X, data.codes))
        robust, coarse = robust_scale(data.X), robust_scale(data.X, reach=_REACH)
        differ = (coarse.scaling.factor != robust.scaling.factor).any()
        forms = [robust, coarse] if differ else [robust]
        del coarse
        functions = np.zeros((len(splits), self.n_features_in_ + 1))
        snapshot = partial(linear_attributes, functions)

        def solve(index: int, split: Split, task: Progress) -> tuple[float, int]:
            def report(function: Array) -> bool:
                functions[index] = function
                return task.step("stage", snapshot)

            found, n_iter = [], 0
            for form in forms:
                problem = TwoClassSearch(data, form, split)
                function, steps = problem.run(
                    self.effort, len(splits), seed, report, lambda: task.stopped
                )
                found.append(function)
                n_iter += steps
                if task.stopped or not problem.errors(function):
                    break
            functions[index] = min(found, key=problem.errors)
            return problem.errors(functions[index]), n_iter

        # Each problem holds a copy of the rows, and a large one has threads of its own.
        tasks, small = list(enumerate(splits)), data.X.size < 32 * TILE
        results = run_tasks(solve, tasks, progress, threaded=small, snapshot=snapshot)
        errors, self.n_iter_ = [r[0] for r in results], max(r[1] for r in results)
        unfinished = "callback" if progress.stopped else "effort"
        reasons = [unfinished if count else "separated" for count in errors]
        self.__dict__.pop("lower_bound_", None)
        if self.solver == "exact":
            bounds, end = [0.0] * len(splits), time.monotonic() + self.time_limit
            left = [k for k, reason in enumerate(reasons) if reason == "effort"]
            for done, k in enumerate(left):
                problem = TwoClassSearch(data, robust, splits[k])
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
    found = f"{sum(errors):g} errors and a lower bound of {sum(bounds):g}"
    if "numerical" in reasons:
        warn(
            f"The exact solver ended with {found}, and its tolerances keep it from "
            "proving more. That happens when the weights span over five powers of ten.",
            ConvergenceWarning,
        )
    if "time_limit" in reasons:
        warn(
            f"The exact solver reached time_limit with {found}. Raise time_limit, or "
            "use solver='search' with a higher effort.",
            ConvergenceWarning,
        )
