"""The Ho-Kashyap procedure."""

from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from ._base.callbacks import Progress
from ._base.classifier import AmbiguityMixin
from ._base.diagnostics import record_path, separates, warn_unfinished
from ._base.linear import LinearMixin, linear_attributes
from ._base.multiclass import Split, one_or_all
from ._base.param_validation import check_flag, check_number
from ._base.tasks import run_tasks
from ._base.training_set import TrainingSet
from ._separability.ho_kashyap import ho_kashyap_steps
from ._separability.messy_rows import robust_steps
from ._utils.arrays import in_float64
from ._utils.column_statistics import ColumnMoments
from ._utils.far_rows import damping, excess_in_any_units
from ._utils.scaling import rescale
from ._utils.threads import TILE

# Plain steps cost little and often suffice when the classes lie well apart.
_PLAIN_STEPS = 5
_MAX_ITER = 1000


class HoKashyap(LinearMixin, AmbiguityMixin):
    """Least squares with adjustable margins: separates the classes or proves overlap.

    With rows z = (x, 1) for ``classes_[1]`` and -(x, 1) for ``classes_[0]`` in a matrix
    Z, minimise ``||Z a - b||^2`` over the weights a and the margins b. From b = 1,
    repeat ``a = pinv(Z) b``, ``e = Z a - b`` and ``b += learning_rate * (e + |e|)``.
    ``Z a > 0`` shows that the classes are separable, and a nonzero ``e <= 0`` that they
    overlap; the weights then minimise the squared hinge loss.

    Parameters
    ----------
    learning_rate : float, default=0.5
        The rate of the plain steps, above 0 and at most 1.
    accelerate : bool, default=True
        After five plain steps, go on by Newton's method, which decides in a few more,
        and keep the weights from following a few far rows or rounding noise. False runs
        the rule as printed, which can take millions of steps.
    max_iter : int or None, default=1000
        The most steps.
    store_path : bool, default=False
        Keep the weights after each step in ``path_``.
    multi_class : {"ovr", "ovo"}, default="ovr"
        One-vs-rest or one-vs-one, for more than two classes.
    class_weight : dict or "balanced", default=None
        A factor on the weights of each class's rows, keyed by label.
    n_jobs : int, default=None
        The most threads to use. None means all that are allowed.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    coef_ : ndarray of shape (n_problems, n_features)
        The weights of each two-class problem, in the units of X.
    intercept_ : ndarray of shape (n_problems,)
        The intercepts.
    verdict_ : str
        "separable", "overlapping" or "undecided". Like the next three, it is a list
        with an entry per problem if there are more than two classes.
    margin_vector_ : ndarray of shape (n_samples,)
        The final b; NaN for rows that have no weight or no part in the problem.
    criterion_curve_ : ndarray of shape (n_steps,)
        ``||Z a - b||^2`` after each step.
    path_ : ndarray of shape (n_steps, n_features + 1)
        With `store_path`, the weights after each step in the units of X, intercept
        last.
    separated_ : bool
        Whether the weights classify every training row correctly, with no tie.
    n_iter_ : int
        The most steps that a problem took.
    multi_class_ : str
        The scheme with which it was fitted.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had them.

    See Also
    --------
    check_separability : The same verdict, with a certificate.

    References
    ----------
    - Y.-C. Ho and R. Kashyap, "An algorithm for linear inequalities and its
      applications", 1965.

    Examples
    --------
    >>> from sklearn_lindisc import HoKashyap
    >>> X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> HoKashyap().fit(X, [0, 0, 0, 1]).verdict_
    'separable'
    >>> HoKashyap().fit(X, [0, 1, 1, 0]).verdict_
    'overlapping'
    """

    def __init__(
        self,
        *,
        learning_rate: float = 0.5,
        accelerate: bool = True,
        max_iter: int | None = _MAX_ITER,
        store_path: bool = False,
        multi_class: str = "ovr",
        class_weight: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.learning_rate = learning_rate
        self.accelerate = accelerate
        self.max_iter = max_iter
        self.store_path = store_path
        self.multi_class = multi_class
        self.class_weight = class_weight
        self.n_jobs = n_jobs

    @property
    def _limit(self) -> int:
        return self.max_iter or _MAX_ITER

    def _check_params(self) -> None:
        check_number("learning_rate", self.learning_rate, above=0, at_most=1)
        check_flag("accelerate", self.accelerate)
        check_number("max_iter", self.max_iter, at_least=1, integer=True, also=(None,))
        check_flag("store_path", self.store_path)

    def _fit(self, data: TrainingSet, progress: Progress) -> None:
        kept = np.flatnonzero(data.weights)
        used = data if kept.size == data.codes.size else data.take(kept)
        X, weights, excess = in_float64(used.X), used.weights, None
        if self.accelerate:
            moments = ColumnMoments.of(X, weights)
            excess = excess_in_any_units(X, weights, used.codes, moments)
        excess = np.zeros(weights.size) if excess is None else excess
        X, scaling = rescale(X, weights * damping(excess))
        tasks = list(enumerate(self._splits()))
        functions = np.zeros((len(tasks), X.shape[1] + 1))
        snapshot = partial(linear_attributes, functions)

        def solve(index: int, split: Split, task: Progress) -> tuple[Any, ...]:
            rows, signs = split.select(used.codes)
            problem = X if isinstance(rows, slice) else X[rows], signs, weights[rows]
            rate = self.learning_rate
            if self.accelerate:
                steps = robust_steps(
                    *problem, excess[rows], rate=rate, n_plain=_PLAIN_STEPS
                )
            else:
                steps = ho_kashyap_steps(*problem, rate=rate, n_plain=np.inf)
            curve, path = [], []
            for step in islice(steps, self._limit):
                coef, intercept = scaling.to_user(step.coef, step.intercept)
                functions[index, :-1], functions[index, -1] = coef, intercept
                curve.append(step.criterion)
                if self.store_path:
                    path.append(functions[index].copy())
                if task.step("pass", snapshot):
                    break
            margins = np.full(data.codes.size, np.nan)
            margins[kept[rows]] = step.margins
            return step.verdict, margins, np.array(curve), np.array(path)

        results = run_tasks(
            solve,
            tasks,
            progress,
            threaded=X.size > TILE // 4,
            n_steps=self._limit,
            snapshot=snapshot,
        )
        verdicts, margins, curves, paths = zip(*results, strict=True)
        self.__dict__.update(snapshot())
        self.verdict_ = one_or_all(verdicts)
        self.margin_vector_ = one_or_all(margins)
        self.criterion_curve_ = one_or_all(curves)
        self.n_iter_ = max(curve.size for curve in curves)
        self.separated_ = separates(self, data)
        record_path(self, paths)
        if not self.accelerate:
            remedy = "Set accelerate=True"
        elif self.n_iter_ == self._limit:
            remedy = "Raise max_iter"
        else:
            remedy = "Float64 cannot resolve the rest. Drop nearly dependent columns"
        warn_unfinished(
            self,
            [verdict == "undecided" and not progress.stopped for verdict in verdicts],
            f"is undecided after {self.n_iter_} steps (max_iter={self._limit}). "
            f"{remedy}, or ask check_separability whether the classes overlap.",
        )
