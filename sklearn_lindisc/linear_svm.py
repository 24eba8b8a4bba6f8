"""The linear support vector machine for text and other large data."""

from dataclasses import replace
from typing import Any

from ._base.callbacks import Progress
from ._base.multiclass import SCHEMES
from ._base.multilabel import MultiLabelMixin
from ._base.param_validation import check_flag, check_number, check_option, check_seed
from ._base.sparse_coef import weights_of
from ._base.training_set import TrainingSet
from ._linear_svm.training import Settings
from ._primal.machine import PrimalMachine
from ._utils.arrays import dense


class LinearSupportVectorMachine(MultiLabelMixin, PrimalMachine):
    r"""Linear support vector classifier, solved to a certified gap.

    For each two-class problem, with signs :math:`s_i`, it minimises the primal
    objective

    .. math::
        \frac12 \lVert w \rVert^2 + C \sum_i \text{weight}_i \,
        \max(0, 1 - s_i (w \cdot x_i + b))^2

    or its variants. This is the model of :class:`sklearn.svm.LinearSVC`, except that
    the intercept is not penalised. y may also be a matrix of 0 and 1, dense or sparse,
    with a column for each label. X may be a Dask collection, under the L2 penalty.

    Parameters
    ----------
    penalty : {"l2", "l1"}, default="l2"
        "l1" is the sum of the weights' sizes, which makes many of them exactly zero.
        It needs the squared hinge.
    loss : {"squared_hinge", "hinge"}, default="squared_hinge"
        Whether a margin violation is squared. "crammer_singer" never squares it.
    C : float, default=1.0
        The cost of a margin violation.
    multi_class : {"ovr", "ovo", "crammer_singer"}, default="ovr"
        How more than two classes are split into two-class problems or, for
        "crammer_singer", trained together so that each row's own class leads by 1.
    fit_intercept : bool, default=True
        Whether the functions have a constant term.
    class_weight : dict or "balanced", default=None
        A factor on the weight of each class's rows, in every problem. With several
        labels a row, the classes are 0 and 1, for each label in turn.
    probability : bool, default=False
        Fit a sigmoid to each function's scores on five folds, which gives
        `predict_proba`. `predict` and `decision_function` then go through it too.
    solver : {"auto", "qp"}, default="auto"
        "auto" is coordinate descent for wide sparse rows, and Newton's method for
        others and wherever that stalls. "qp" gives cvxopt the dual of the L2 penalty.
    tol : float, default=1e-6
        The relative duality gap at which to stop.
    max_iter : int or None, default=None
        The most passes and Newton steps for a problem. None means until `tol` is met,
        or the progress ends.
    warm_start : bool, default=False
        Start from the last fit's weights, if they have the right shape.
    n_jobs : int, default=None
        The most threads to use. None means all the cores that this process may use.
    verbose : bool or int, default=False
        Print the progress of the fit, once a second at most.
    dual, intercept_scaling, random_state : default="auto", 1, None
        They let a call of ``LinearSVC`` run as it is, and change nothing.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels or, for a matrix y, the numbers of its columns.
    coef_ : ndarray of shape (n_functions, n_features)
        The weights: one row for two classes, and else one for each class, label or
        pair. Those of many pairs are stored sparsely, and made dense when read.
    intercept_ : ndarray of shape (n_functions,)
        The constant terms.
    objective_ : ndarray of shape (n_problems,)
        The primal objective reached. "crammer_singer" is one problem.
    duality_gap_ : ndarray of shape (n_problems,)
        (primal - dual) / primal, which bounds the distance from the minimum.
    n_iter_ : int
        The most passes and Newton steps that a problem took.
    sigmoid_coef_, sigmoid_intercept_ : ndarray of shape (n_functions,)
        With `probability`, a function's log-odds are its value times the first, plus
        the second.
    multi_class_ : str
        The scheme with which it was fitted.
    n_features_in_ : int
        The number of features.

    See Also
    --------
    SupportVectorMachine : The exact solution of the dual, with its support vectors.

    References
    ----------
    - C.-J. Hsieh, K.-W. Chang, C.-J. Lin, S. Keerthi and S. Sundararajan, "A dual
      coordinate descent method for large-scale linear SVM", 2008.
    - S. Keerthi and D. DeCoste, "A modified finite Newton method for fast solution of
      large scale linear SVMs", 2005.
    - K. Crammer and Y. Singer, "On the algorithmic implementation of multiclass
      kernel-based vector machines", 2001.

    Examples
    --------
    >>> from sklearn.feature_extraction.text import TfidfVectorizer
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn_lindisc import LinearSupportVectorMachine
    >>> texts = ["cheap pills", "cheap watches", "lunch at noon", "lunch tomorrow"]
    >>> model = make_pipeline(TfidfVectorizer(), LinearSupportVectorMachine())
    >>> model.fit(texts, [1, 1, 0, 0]).predict(["cheap loans", "late lunch"])
    array([1, 0])
    """

    _SCHEMES = (*SCHEMES, "crammer_singer")

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        class_weight: dict[Any, float] | str | None = None,
        probability: bool = False,
        solver: str = "auto",
        tol: float = 1e-6,
        max_iter: int | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
        verbose: int = False,
        dual: bool | str = "auto",
        intercept_scaling: float = 1,
        random_state: Any = None,
    ) -> None:
        self.penalty = penalty
        self.loss = loss
        self.C = C
        self.multi_class = multi_class
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.probability = probability
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.dual = dual
        self.intercept_scaling = intercept_scaling
        self.random_state = random_state

    def _check_params(self) -> None:
        super()._check_params()
        check_option("penalty", self.penalty, ("l2", "l1"))
        check_option("solver", self.solver, ("auto", "qp"))
        check_number("intercept_scaling", self.intercept_scaling, above=0)
        check_seed(self.random_state)
        for name in ("fit_intercept", "warm_start"):
            check_flag(name, getattr(self, name))
        if not (isinstance(self.dual, str) and self.dual == "auto"):
            check_flag("dual", self.dual)
        others = self.loss, self.multi_class, self.solver
        if self.penalty == "l1" and {"hinge", "crammer_singer", "qp"} & set(others):
            raise ValueError(
                "penalty='l1' needs loss='squared_hinge', solver='auto', and "
                "multi_class 'ovr' or 'ovo'."
            )

    @property
    def _scheme(self) -> str:
        # The functions of Crammer and Singer decide as those of one-vs-rest do.
        return "ovo" if self.multi_class_ == "ovo" else "ovr"

    def _fit(self, data: TrainingSet, progress: Progress) -> None:
        if self._indicator_dtype is not None and self.multi_class != "ovr":
            raise ValueError("Several labels a row need multi_class='ovr'.")
        super()._fit(data, progress)

    def _fit_partitions(self, X: Any, y: Any, sample_weight: Any) -> None:
        settings = {self.penalty, self.multi_class, self.solver}
        for setting in sorted(settings & {"l1", "crammer_singer", "qp"}):
            raise ValueError(
                f"{setting!r} needs the rows in memory, and X is a Dask collection. "
                "Pass X.compute() or a computed sample, or use the default."
            )
        super()._fit_partitions(X, y, sample_weight)

    def _settings(self) -> Settings:
        names = "penalty", "fit_intercept", "solver"
        settings = replace(super()._settings(), **{n: getattr(self, n) for n in names})
        if self.multi_class != "crammer_singer":
            return settings
        if self.fitted_classes_.size > 2:
            return replace(settings, joint=True)
        # The two functions are opposite, so their difference has twice the penalty.
        return replace(settings, C=2 * self.C, loss="hinge")

    def _start(self, problem: int | slice) -> Any:
        weights = weights_of(self) if self.warm_start else None
        if weights is None or weights.shape != (
            len(self._splits()),
            self.n_features_in_,
        ):
            return None
        if isinstance(problem, slice):
            return dense(weights), self.intercept_
        return dense(weights[[problem]])[0], self.intercept_[problem]
