"""The support vector machine."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ._base.callbacks import Progress
from ._base.classifier import AmbiguityMixin
from ._base.linear import LinearMixin, linear_values
from ._base.multiclass import Split, split_sides
from ._base.param_validation import check_flag, check_number, check_option
from ._base.tasks import on_cluster, run_tasks
from ._base.training_set import TrainingSet
from ._kernels.base import KernelMachine
from ._kernels.expansion import Expansion
from ._kernels.parameters import check_kernel_params
from ._svm.batching import solve_in_batches
from ._svm.problem import SVMProblem, multipliers_of, solve_split
from ._svm.route import max_qp_rows
from ._svm.verification import Solutions, Status
from ._utils.arrays import Array, Rows
from ._utils.size_limit import check_size
from ._utils.threads import thread_budget
from ._utils.user_warnings import warn
from .exceptions import NotSeparableError

_PER_PROBLEM = ("intercept_", "margin_", "dual_objective_", "duality_gap_", "n_iter_")


class SupportVectorMachine(KernelMachine, LinearMixin, AmbiguityMixin):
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
    class_weight : dict or "balanced", default=None
        A factor on C for each label.
    multi_class : {"ovo", "ovr"}, default="ovo"
        How more than two classes are split into two-class problems.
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
        The weights. Only for the linear kernel.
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
    gamma_ : float
        The value of gamma in use.
    n_features_in_ : int
        The number of features.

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

    margin_: Array
    dual_objective_: Array
    duality_gap_: Array
    n_iter_: Array

    def __init__(
        self,
        C: float = 1.0,
        kernel: str | Callable[..., Any] = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        *,
        class_weight: dict[Any, float] | str | None = None,
        multi_class: str = "ovo",
        solver: str = "auto",
        tol: float = 1e-3,
        max_iter: int | None = -1,
        cache_size: float = 512,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.class_weight = class_weight
        self.multi_class = multi_class
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.cache_size = cache_size
        self.warm_start = warm_start
        self.n_jobs = n_jobs

    def _check_params(self) -> None:
        check_number("C", self.C, above=0, also=(np.inf,))
        check_kernel_params(self.kernel, self.gamma, self.degree, self.coef0)
        check_option("solver", self.solver, ("auto", "qp", "smo"))
        check_number("tol", self.tol, above=0)
        check_number("max_iter", self.max_iter, above=0, integer=True, also=(-1, None))
        check_number("cache_size", self.cache_size, above=0)
        check_flag("warm_start", self.warm_start)

    @property
    def _limit(self) -> int:
        return self.max_iter or -1

    def _fit(self, data: TrainingSet, progress: Progress) -> None:
        problem = SVMProblem.of(data, self.kernel, self.gamma, self.degree, self.coef0)
        self._warn_if_unscaled(problem)
        if np.inf == self.C and problem.merged.contradictory:
            raise NotSeparableError(
                "The classes overlap: the same row has two labels. Use a finite C."
            )
        solutions = self._solve(data, problem, progress)
        if not progress.stopped:
            self._warn_if_inexact(solutions)
        self._adopt(data, problem, solutions)

    def _solve(
        self, data: TrainingSet, problem: SVMProblem, progress: Progress
    ) -> Solutions:
        """Solve the small problems in batches, and then the others one by one."""
        splits = self._splits()
        with thread_budget() as n_threads:
            memory = self.cache_size * 2**20 / min(n_threads, len(splits))
        self._check_size(problem, splits, memory)
        starts, batches = self._starts(data, problem, splits), []
        # Batches take no start or limit, and do not report on each problem.
        plain = self.solver == "auto" and self._limit == -1 and starts[0] is None
        if plain and not progress and not on_cluster():
            sides = split_sides(self._scheme, data.classes.size)
            batches = solve_in_batches(problem, sides, self.C, memory, n_threads)
        # For each problem, the place of its latest solution among all that are found.
        places, n_found = np.full(len(splits), -1), 0
        solved, n_iter = np.zeros(len(splits), bool), np.zeros(len(splits), np.intp)
        for chosen, found in batches:
            places[chosen], n_found = (
                n_found + np.arange(chosen.size),
                n_found + chosen.size,
            )
            solved[chosen], n_iter[chosen] = (
                found.status == Status.OPTIMAL.value,
                found.n_iter,
            )
            for k in (~solved[chosen]).nonzero()[0]:
                starts[chosen[k]] = found.v[k]
        parts = [found for _, found in batches]
        left = (~solved).nonzero()[0]
        if len(parts) == 1 and not left.size:
            return parts[0]
        options: dict[str, Any] = {
            "method": self.solver,
            "tol": self.tol,
            "max_iter": self._limit,
        }
        parts += run_tasks(
            functools.partial(solve_split, C=self.C, memory=memory, **options),
            [(problem, splits[k], starts[k]) for k in left],
            progress,
            threaded=problem.suits_threads(splits),
            portable=True,
        )
        places[left] = n_found + np.arange(left.size)
        solutions = Solutions.join(parts).take(places)
        solutions.n_iter[left] += n_iter[left]
        return solutions

    def _adopt(
        self, data: TrainingSet, problem: SVMProblem, solutions: Solutions
    ) -> None:
        """Become the fitted model that has these solutions."""
        self._set_classes(data)
        self.n_features_in_ = data.X.shape[1]
        self.multi_class_ = self.multi_class
        sides = split_sides(self._scheme, data.classes.size)
        table = problem.tabulate(sides, solutions.v)
        self._keep_support(data, problem, table)
        self._keep_solutions(problem, solutions)

    def _check_size(
        self, problem: SVMProblem, splits: list[Split], memory: float
    ) -> None:
        if self.kernel == "linear":
            remedy = "Use multi_class='ovr', or fewer features."
            size = len(splits) * problem.points.shape[1]
            check_size(size, f"coef_ for {len(splits)} problems", remedy)
        if self.solver == "qp":
            counts = np.sort(np.bincount(problem.merged.data.codes))
            n = int(counts.sum() if splits[0].negative is None else counts[-2:].sum())
            most = max_qp_rows(problem.points.shape[1], self.kernel == "linear", memory)
            if n > most:
                raise ValueError(
                    f"solver='qp' would give cvxopt {n} rows at once, but "
                    f"cache_size={self.cache_size} MB holds only {most}. Use "
                    "solver='auto', which is as exact, or raise cache_size."
                )

    def _starts(
        self, data: TrainingSet, problem: SVMProblem, splits: list[Split]
    ) -> list[Any]:
        """Return each problem's last multipliers, if they are feasible here."""
        merged, n_classes = problem.merged, data.classes.size
        n_lines = n_classes - (splits[0].negative is not None)
        if not (
            self.warm_start
            and hasattr(self, "support_")
            and (len(self.dual_coef_), self.n_support_.size) == (n_lines, n_classes)
            and np.isin(self.support_, merged.source).all()
            and np.array_equal(data.codes[self.support_], self._support_codes())
        ):
            return [None] * len(splits)
        table = np.zeros((n_lines, problem.ends[-1]))
        rows = merged.target[merged.source.searchsorted(self.support_)]
        np.add.at(table.T, rows, self.dual_coef_.T)
        return [
            multipliers_of(split, table, merged.data.codes)[problem.rows(split)]
            for split in splits
        ]

    def _support_codes(self) -> Array:
        return np.repeat(np.arange(self.n_support_.size), self.n_support_)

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

    def _keep_support(
        self, data: TrainingSet, problem: SVMProblem, table: Array
    ) -> None:
        """Share each merged row's multipliers among the caller's rows, by weight."""
        merged = problem.merged
        used = np.take(table.any(axis=0), merged.target).nonzero()[0]
        used = used[data.codes[merged.source[used]].argsort(kind="stable")]
        support, rows = merged.source[used], merged.target[used]
        self.support_ = support
        self.n_support_ = np.bincount(data.codes[support], minlength=data.classes.size)
        self.dual_coef_ = table[:, rows] * (
            data.weights[support] / merged.data.weights[rows]
        )
        self.support_vectors_ = self._expansion_rows(data.X, support)

    def _keep_solutions(self, problem: SVMProblem, solutions: Solutions) -> None:
        self.intercept_, self.dual_objective_ = solutions.intercept, solutions.objective
        with np.errstate(divide="ignore"):
            self.margin_ = 2 / np.sqrt(np.maximum(solutions.norm, 0.0))
        # The gap must hold for dual_coef_ too, which may be less exact than coef_.
        self.duality_gap_ = np.maximum(solutions.gap, np.minimum(solutions.mismatch, 1))
        if not problem.definite:
            # The gap is then also zero at optima that are only local.
            self.duality_gap_[:] = np.nan
        self.n_iter_, self._resolution = solutions.n_iter, problem.resolution(solutions)
        self.__dict__.pop("coef_", None)
        if self.kernel == "linear":
            self.coef_ = np.array(solutions.coef.tolist(), order="F")
            self.intercept_ = self.intercept_ - self.coef_ @ problem.origin
        self._keep_kernel(problem)

    def _expand(self) -> Expansion | None:
        if hasattr(self, "coef_"):
            return None
        pairwise = self._scheme == "ovo" and self.fitted_classes_.size > 2
        terms = self.support_, self.support_vectors_, self.dual_coef_, self.intercept_
        return self._expansion_over(*terms, self.n_support_ if pairwise else None)

    @property
    def _functions_carry_nan(self) -> bool:  # type: ignore[override]
        return hasattr(self, "coef_")

    def _functions(self, X: Rows) -> Array:
        if self._expansion is None:
            return linear_values(X, self.coef_, self.intercept_)
        return self._expansion(X)

    def _sub_models(self) -> list["SupportVectorMachine"]:
        """Return each two-class problem as a machine of its own, on labels 0 and 1."""
        models, codes = [], self._support_codes()
        for k, split in enumerate(self._splits()):
            signs = split.signs(codes)
            coef = multipliers_of(split, self.dual_coef_, codes)
            used = coef.nonzero()[0]
            used = used[signs[used].argsort(kind="stable")]
            model = type(self).__new__(type(self))
            state = self.__getstate__()
            state |= {
                name: state[name][[k]]
                for name in (*_PER_PROBLEM, "coef_", "_resolution")
                if name in state
            }
            state |= {
                "classes_": np.arange(2),
                "_fitted": None,
                "support_": self.support_[used],
                "support_vectors_": self.support_vectors_[used],
                "n_support_": np.bincount(signs[used] > 0, minlength=2),
                "dual_coef_": coef[None, used],
            }
            model.__setstate__(state)
            models.append(model)
        return models
