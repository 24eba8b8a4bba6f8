"""The support vector machine."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from ._base.callbacks import Progress
from ._base.display import Display
from ._base.multiclass import SCHEMES, split_sides
from ._base.param_validation import (
    check_flag,
    check_number,
    check_option,
    check_seed,
    check_verbose,
)
from ._base.training_set import TrainingSet
from ._kernels.parameters import check_kernel_params
from ._svm.left_out_scores import LeftOutScores
from ._svm.model import SupportVectorModel
from ._svm.nu import check_nu
from ._svm.problem import SVMProblem
from ._svm.route import max_qp_rows
from ._svm.solving import Request, solve_problems
from ._svm.verification import Solutions, Status
from ._utils.arrays import Array
from ._utils.size_limit import check_size
from ._utils.threads import thread_budget
from ._utils.user_warnings import warn
from .exceptions import NotSeparableError

# From about here, a fit to overlapping classes takes over ten seconds.
_MANY_ROWS = 100_000


class SupportVectorMachine(SupportVectorModel):
    r"""Support vector classifier, solved exactly.

    For each two-class problem, with signs :math:`s_i`, it maximises

    .. math::
        \sum_i \alpha_i - \frac12 \sum_{i,j} \alpha_i \alpha_j s_i s_j K(x_i, x_j)

    over :math:`0 \le \alpha_i \le C \cdot \text{weight}_i` with
    :math:`\sum_i \alpha_i s_i = 0`. Parameters shared with
    :class:`sklearn.svm.SVC` mean the same.

    Parameters
    ----------
    C : float, default=1.0
        The cost of a margin violation. ``np.inf`` is the hard margin, which raises
        :class:`NotSeparableError` if the classes overlap.
    kernel : str or callable, default="rbf"
        "linear", "poly", "rbf", "sigmoid" or "precomputed". A callable takes two sets
        of rows and returns their matrix of kernel values.
    gamma : {"scale", "auto"} or float, default="scale"
        The scale of "poly", "rbf" and "sigmoid". "scale" is 1 / (sum of the weighted
        column variances), less any few far rows that would dominate them, such as those
        with a code for "missing". "auto" is 1 / n_features.
    degree : int, default=3
        The degree of "poly".
    coef0 : float, default=0.0
        The constant term of "poly" and "sigmoid".
    nu : float, default=None
        If given, it replaces `C`, as in :class:`sklearn.svm.NuSVC`: at most this share
        of each problem's weight violates the margin, and at least this share is
        support vectors. Unlike there, class weights count.
    probability : bool, default=False
        Fit a sigmoid to each problem's leave-one-out scores, which gives
        `predict_proba`. Unlike in ``SVC``, `predict` and `decision_function` then go
        through the sigmoids too, so that all three agree.
    class_weight : dict or "balanced", default=None
        A factor on C for each label, which the sigmoids follow too.
    multi_class : {"ovo", "ovr"}, default="ovo"
        How more than two classes are split into two-class problems.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
        Whether `decision_function` has a column for each class or, as in ``SVC``, one
        for each pair, which is positive for the pair's first class.
    solver : {"auto", "qp", "smo"}, default="auto"
        "auto" screens out the multipliers that clearly end on a bound, and gives cvxopt
        the rest. "qp" gives cvxopt the whole dual. Both are exact. "smo" stops after
        screening, at `tol`.
    tol : float, default=1e-3
        The violation of the optimality conditions at which "smo" stops. The exact
        solvers ignore it.
    max_iter : int or None, default=-1
        The most iterations per problem. With -1 or None the solver sets its own.
    cache_size : float, default=512
        Megabytes for kernel values and their factors, shared by all threads.
    warm_start : bool, default=False
        Start a refit on the same rows from the last multipliers. It changes the
        time, not the model.
    n_jobs : int, default=None
        The most threads to use. None means all the cores that this process may use.
    verbose : bool or int, default=False
        Print the progress of the fit, once a second at most.
    random_state, shrinking, break_ties : default=None, True, False
        They let a call of ``SVC`` run as it is, and change nothing. No step is random,
        shrinking never affects the model, and tied votes always go to the confidence.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    support_ : ndarray of shape (n_support,)
        The rows of X that are support vectors, class by class.
    support_vectors_ : {ndarray, sparse array} of shape (n_support, n_features)
        Those rows. For a precomputed kernel it has no columns.
    n_support_ : ndarray of shape (n_classes,)
        How many belong to each class.
    dual_coef_ : ndarray of shape (n_classes - 1, n_support)
        Multipliers times signs. A support vector's column has one entry for each
        other class, in order; the later class of a pair is the positive one. For
        one-vs-rest on more than two classes, there is a row per class instead.
    intercept_ : ndarray of shape (n_problems,)
        Problems go by class, or by pair: (0, 1), (0, 2), ..., (1, 2), ...
    coef_ : ndarray of shape (n_problems, n_features)
        The weights. Only for the linear kernel. Those of many pairs on sparse rows are
        stored sparsely, and made dense when read.
    margin_ : ndarray of shape (n_problems,)
        The width of the margin, 2 / ||w||.
    dual_objective_ : ndarray of shape (n_problems,)
        The maximum reached.
    duality_gap_ : ndarray of shape (n_problems,)
        (primal - dual) / primal, which bounds the distance from the optimum. It allows
        for rounding. For the linear kernel it is also at least the squared relative
        distance of ``dual_coef_ @ support_vectors_`` from `coef_`. NaN if the kernel
        breaks Mercer's condition, since it then bounds nothing.
    n_iter_ : ndarray of shape (n_problems,)
        Screening steps plus cvxopt's iterations.
    C_ : float, or ndarray of shape (n_problems,)
        The C in use. With `nu`, each of several problems has its own.
    sigmoid_coef_, sigmoid_intercept_ : ndarray of shape (n_problems,)
        With `probability`, a problem's log-odds are its function times the first, plus
        the second. The attributes above describe the function itself.
    loo_decision_function_ : ndarray of shape (n_samples,) or (n_samples, n_classes)
        With `probability`, each training row's scores from a fit without that row, put
        through this fit's sigmoids. They are exact where no other multiplier would meet
        or leave a bound, and else estimates. Of a whole weight, one copy is left out.
    loo_score_ : float
        The accuracy of those scores, with the sample weights.
    gamma_ : float
        The value of gamma in use.
    multi_class_ : str
        The scheme with which it was fitted.
    n_features_in_ : int
        The number of features.

    See Also
    --------
    SupportVectorMachineCV : Chooses C and gamma in one fit.
    LinearSupportVectorMachine : Faster on text and on large tables.
    ReducedSupportVectorMachine : A kernel on hundreds of thousands of rows or more.

    References
    ----------
    .. [1] C. Cortes and V. Vapnik, "Support-vector networks", 1995.
    .. [2] O. Chapelle and V. Vapnik, "Model selection for support vector machines",
       1999.
    .. [3] J. Platt, "Probabilistic outputs for support vector machines",
       1999.
    .. [4] B. Schölkopf, A. Smola, R. Williamson and P. Bartlett, "New support vector
       algorithms", 2000.

    Examples
    --------
    >>> from sklearn_lindisc import SupportVectorMachine
    >>> X, y = [[0, 0], [1, 0], [2, 0], [0, 2]], [1, 1, 0, 0]
    >>> svm = SupportVectorMachine(kernel="linear", C=float("inf")).fit(X, y)
    >>> svm.coef_.round(9), svm.intercept_.round(9)
    (array([[-2., -2.]]), array([3.]))
    >>> svm.predict([[0.5, 0.5], [2, 2]])
    array([1, 0])
    """

    # Models that were pickled without these parameters read them from here.
    nu: float | None = None
    decision_function_shape = "ovr"
    verbose: int = False
    random_state: Any = None
    shrinking, break_ties = True, False

    def __init__(
        self,
        C: float = 1.0,
        kernel: str | Callable[..., Any] = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        *,
        nu: float | None = None,
        probability: bool = False,
        class_weight: dict[Any, float] | str | None = None,
        multi_class: str = "ovo",
        decision_function_shape: str = "ovr",
        solver: str = "auto",
        tol: float = 1e-3,
        max_iter: int | None = -1,
        cache_size: float = 512,
        warm_start: bool = False,
        n_jobs: int | None = None,
        verbose: int = False,
        random_state: Any = None,
        shrinking: bool = True,
        break_ties: bool = False,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.nu = nu
        self.probability = probability
        self.class_weight = class_weight
        self.multi_class = multi_class
        self.decision_function_shape = decision_function_shape
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.cache_size = cache_size
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state
        self.shrinking = shrinking
        self.break_ties = break_ties

    def _check_params(self) -> None:
        check_number("C", self.C, above=0, also=(np.inf,))
        check_kernel_params(self.kernel, self.gamma, self.degree, self.coef0)
        check_option("solver", self.solver, ("auto", "qp", "smo"))
        check_number("tol", self.tol, above=0)
        check_number("max_iter", self.max_iter, above=0, integer=True, also=(-1, None))
        check_number("cache_size", self.cache_size, above=0)
        check_number("nu", self.nu, above=0, at_most=1, also=(None,))
        check_verbose(self.verbose)
        check_seed(self.random_state)
        for name in ("probability", "warm_start", "shrinking", "break_ties"):
            check_flag(name, getattr(self, name))
        check_option("decision_function_shape", self.decision_function_shape, SCHEMES)

    @property
    def _limit(self) -> int:
        return self.max_iter or -1

    def _fit(self, data: TrainingSet, progress: Progress) -> None:
        sides = split_sides(self._scheme, data.classes.size)
        display = Display(self.verbose, type(self).__name__, len(sides))
        display.show(f"{data.codes.size} rows of {data.classes.size} classes")
        if data.codes.size > _MANY_ROWS and self.kernel != "linear":
            display.show(
                "the time grows with the square of the rows, unless few are support "
                "vectors; ReducedSupportVectorMachine's grows in proportion"
            )
        problem = SVMProblem.of(data, self.kernel, self.gamma, self.degree, self.coef0)
        self._warn_if_unscaled(problem)
        with thread_budget() as n_threads:
            memory = self.cache_size * 2**20 / min(n_threads, len(sides))
        self._check_feasible(problem, sides, memory)
        request = Request(
            # With nu, this only says roughly where the search will begin.
            [self.C if self.nu is None else 1 / problem.scale.variance],
            memory,
            self.solver,
            self.tol,
            self._limit,
            self.nu,
            probability=self.probability,
            display=display,
        )
        starts = self._starts(data, problem)
        with display.ticking():
            (solutions,) = solve_problems(
                problem, self._scheme, request, progress, starts
            )
        if not progress.stopped:
            self._warn_if_inexact(solutions)
        self._adopt(data, problem, solutions)
        if self.probability:
            self._keep_left_out(data, problem, LeftOutScores(problem, sides, solutions))
        gap = self.duality_gap_.max()
        display.show(f"{self.support_.size} support vectors, duality gap {gap:.1g}")

    def _check_feasible(self, problem: SVMProblem, sides: Array, memory: float) -> None:
        data = problem.merged.data
        if self.decision_function_shape == "ovo" and sides[0, 0] < 0:
            raise ValueError("decision_function_shape='ovo' needs multi_class='ovo'.")
        if self.nu is not None:
            check_nu(
                self.nu, np.bincount(data.codes, data.weights), sides, data.classes
            )
        elif np.inf == self.C and problem.merged.contradictory:
            raise NotSeparableError(
                "The classes overlap: the same row has two labels. Use a finite C."
            )
        sparse_pairs = sides[0, 0] >= 0 and not isinstance(problem.points, np.ndarray)
        if self.kernel == "linear" and not sparse_pairs:
            remedy = "Use fewer features or, for dense rows, multi_class='ovr'."
            size = len(sides) * problem.points.shape[1]
            check_size(size, f"coef_ for {len(sides)} problems", remedy)
        if self.solver == "qp":
            counts = np.sort(np.bincount(data.codes))
            n = int(counts.sum() if sides[0, 0] < 0 else counts[-2:].sum())
            most = max_qp_rows(problem.points.shape[1], self.kernel == "linear", memory)
            if n > most:
                raise ValueError(
                    f"solver='qp' would give cvxopt {n} rows at once, but "
                    f"cache_size={self.cache_size} MB holds only {most}. Use "
                    "solver='auto', which is as exact, or raise cache_size."
                )

    def _warn_if_inexact(self, solutions: Solutions) -> None:
        if self.solver == "smo":
            short = solutions.status != Status.OPTIMAL.value
        else:
            short = ~(solutions.gap <= np.maximum(1e-8, 100 * solutions.noise))
        if short.any():
            gap = solutions.gap[short].max()
            message = f"The solver stopped at a duality gap of {gap:.2g}"
            remedy = "raise max_iter" if self._limit > 0 else "raise cache_size"
        elif (noise := solutions.noise.max()) > 1e-4:
            message = f"Rounding leaves errors of about {noise:.1g} in the scores"
            remedy = "centre them"
        else:
            return
        warn(f"{message}. Scale the features, {remedy} or lower C.", ConvergenceWarning)

    def decision_function(self, X: ArrayLike) -> Array:
        """Score each class.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to score.

        Returns
        -------
        scores : ndarray of shape (n_samples,) or (n_samples, n_classes)
            For two classes, positive means ``classes_[1]``. For more, the largest
            score wins. With `probability`, they are log-odds, or log-probabilities.
            See also `decision_function_shape`.
        """
        self._require_fit()
        if self.decision_function_shape == "ovo" and len(self._splits()) > 1:
            return self._decide(np.negative, X)
        return super().decision_function(X)
