"""The kernel support vector machine for data too large for the exact one."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ._base.callbacks import Progress
from ._base.display import Display
from ._base.param_validation import check_seed, seed_of
from ._base.sparse_coef import has_weights
from ._base.training_set import TrainingSet
from ._kernels.base import KernelMachine, kernel_data
from ._kernels.basis import check_basis_size, choose_basis, with_anchor
from ._kernels.expansion import Expansion
from ._kernels.parameters import WITH_GAMMA, check_kernel_params, resolve_gamma
from ._linear_svm.problem import Solution
from ._linear_svm.training import Settings, Trainer
from ._primal.machine import SAMPLE, PrimalMachine
from ._primal.sources import InMemory, Source
from ._primal.spans import KernelValues, Span
from ._primal.spread import column_variances
from ._utils.arrays import Array, Rows

# The largest automatic basis. Twice as many rows take four times the memory and time.
_MOST_AUTOMATIC = 2000
# Under the linear kernel, fewer dense values than this are copied, which is faster.
_MOST_COPIED = 2**22
# The sample has this many rows for each in the basis, while its features fit 256 MiB.
_ROWS_EACH, _MOST_FEATURES = 5, 2**25


class ReducedSupportVectorMachine(KernelMachine, PrimalMachine):
    r"""Kernel support vector classifier on a basis of rows, for large data.

    For each two-class problem, with signs :math:`s_i`, it minimises the primal
    objective

    .. math::
        \frac12 \lVert w \rVert^2 + C \sum_i \text{weight}_i \,
        \max(0, 1 - s_i (w \cdot \phi(x_i) + b))^2

    over all the rows, with :math:`w` confined to the span of `n_basis` of them. That
    confinement is its one approximation. Time grows in proportion to the rows. X may be
    a memory map or a Dask collection.

    Parameters
    ----------
    C : float, default=1.0
        The cost of a margin violation.
    kernel : {"rbf", "poly", "sigmoid", "linear"} or callable, default="rbf"
        As in :class:`SupportVectorMachine`. "linear" needs no basis, and gives the
        model of :class:`LinearSupportVectorMachine`.
    gamma : {"scale", "auto"} or float, default="scale"
        As in :class:`SupportVectorMachine`.
    n_basis : int or "auto", default="auto"
        The most rows in the basis, up to 10,000. "auto" adds rows until what they leave
        out can hardly matter at this C, or there are 2,000.
    degree : int, default=3
        The degree of "poly".
    coef0 : float, default=0.0
        The constant term of "poly" and "sigmoid".
    loss : {"squared_hinge", "hinge"}, default="squared_hinge"
        Whether a margin violation is squared. "hinge" is the exact SVM's loss, and
        takes several times as long.
    multi_class : {"ovr", "ovo"}, default="ovr"
        How more than two classes are split into two-class problems.
    class_weight : dict or "balanced", default=None
        A factor on the weight of each class's rows.
    probability : bool, default=False
        Fit a sigmoid to each function's scores on held-out rows, which gives
        `predict_proba`. `predict` and `decision_function` then go through it too.
    tol : float, default=1e-6
        The relative duality gap at which to stop.
    max_iter : int or None, default=None
        The most passes for a problem. None means until `tol` is met, or the progress
        ends.
    random_state : int, RandomState or None, default=0
        Seeds the choice of the basis.
    n_jobs : int, default=None
        The most threads to use. None means all the cores that this process may use.
    verbose : bool or int, default=False
        Print the progress of the fit, once a second at most.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    basis_vectors_ : {ndarray, sparse array} of shape (n_kept, n_features)
        The rows of the basis. Not for the linear kernel.
    n_basis_ : int
        How many there are, ``n_kept``. Fewer than `n_basis` may span all the rows.
    dual_coef_ : ndarray of shape (n_problems, n_kept)
        The weight of each basis row's kernel value, by class or by pair. Each line sums
        to zero, as the exact SVM's do.
    coef_ : ndarray of shape (n_problems, n_features)
        The weights. Only for the linear kernel.
    intercept_ : ndarray of shape (n_problems,)
        The constant terms.
    objective_ : ndarray of shape (n_problems,)
        The primal objective reached.
    duality_gap_ : ndarray of shape (n_problems,)
        (primal - dual) / primal, which bounds the distance from the best model on this
        basis. It says nothing of the distance from the exact SVM.
    n_iter_ : int
        The most passes over the rows that a problem took.
    sigmoid_coef_, sigmoid_intercept_ : ndarray of shape (n_problems,)
        With `probability`, a function's log-odds are its value times the first, plus
        the second.
    gamma_ : float
        The value of gamma in use. Not for the linear kernel.
    multi_class_ : str
        The scheme with which it was fitted.
    n_features_in_ : int
        The number of features.

    See Also
    --------
    SupportVectorMachine : The exact model, which is faster on some thousands of rows.
    LinearSupportVectorMachine : The same objective without a kernel.

    References
    ----------
    - Y.-J. Lee and O. Mangasarian, "RSVM: reduced support vector machines", 2001.
    - S. Keerthi, O. Chapelle and D. DeCoste, "Building support vector machines with
      reduced classifier complexity", 2006.
    - Y. Chen, E. Epperly, J. Tropp and R. Webber, "Randomly pivoted Cholesky", 2025.

    Examples
    --------
    >>> from sklearn.datasets import make_circles
    >>> from sklearn_lindisc import ReducedSupportVectorMachine
    >>> X, y = make_circles(50_000, noise=0.1, factor=0.5, random_state=0)
    >>> model = ReducedSupportVectorMachine(n_basis=30).fit(X, y)
    >>> model.predict([[0, 0], [1, 0]]), model.basis_vectors_.shape
    (array([1, 0]), (30, 2))
    """

    def __init__(
        self,
        C: float = 1.0,
        kernel: str | Callable[..., Any] = "rbf",
        gamma: float | str = "scale",
        n_basis: int | str = "auto",
        *,
        degree: int = 3,
        coef0: float = 0.0,
        loss: str = "squared_hinge",
        multi_class: str = "ovr",
        class_weight: dict[Any, float] | str | None = None,
        probability: bool = False,
        tol: float = 1e-6,
        max_iter: int | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: int = False,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.n_basis = n_basis
        self.degree = degree
        self.coef0 = coef0
        self.loss = loss
        self.multi_class = multi_class
        self.class_weight = class_weight
        self.probability = probability
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _check_params(self) -> None:
        super()._check_params()
        check_kernel_params(self.kernel, self.gamma, self.degree, self.coef0)
        if self.kernel == "precomputed":
            raise ValueError(
                "A precomputed kernel has a value for every pair of rows, which this "
                "method exists to avoid. Pass a callable, or use SupportVectorMachine."
            )
        check_basis_size(self.n_basis)
        check_seed(self.random_state)

    @property
    def _most_basis(self) -> int:
        return _MOST_AUTOMATIC if self.n_basis == "auto" else int(self.n_basis)

    def _sample_size(self) -> int:
        m = self._most_basis * (self.kernel != "linear")
        return max(SAMPLE, min(_ROWS_EACH * m, _MOST_FEATURES // (m + 1)))

    def _n_tasks(self, data: TrainingSet) -> int | None:
        return None

    def _fit(self, data: TrainingSet, progress: Progress) -> None:
        is_large = isinstance(data.X, np.ndarray) and data.X.size > _MOST_COPIED
        if self.kernel == "linear" and not is_large:
            self._forget_model()
            super()._fit(data, progress)
        else:
            self._fit_source(InMemory(data), progress)

    def _fit_sample(
        self,
        data: TrainingSet,
        rest: Source | None,
        settings: Settings,
        cost: float,
        progress: Progress,
        display: Display,
    ) -> tuple[Span, list[Solution], Any]:
        self._forget_model()
        if self.kernel == "linear":
            return super()._fit_sample(data, rest, settings, cost, progress, display)
        gamma = self.gamma
        if gamma == "scale" and rest is not None and self.kernel in WITH_GAMMA:
            gamma = resolve_gamma(gamma, column_variances(rest, data))
        parameters = self.kernel, gamma, self.degree, self.coef0
        prepared = kernel_data(data, *parameters, seed_of(self.random_state))
        self._warn_if_unscaled(prepared)
        self._set_kernel(prepared)
        kernel, points = prepared.kernel, prepared.points
        data = replace(prepared.merged.data, X=data.X[prepared.merged.examples])
        limit = cost if self.n_basis == "auto" else np.inf
        basis = choose_basis(
            kernel, points, data.codes, data.weights, self._most_basis, limit
        )
        self.basis_vectors_, self.n_basis_ = data.X[basis.rows], basis.rows.size
        display.show(f"{self.n_basis_} rows in the basis")
        values = KernelValues(kernel, prepared.origin, points[basis.rows])
        span = Span.of_kernel(values, basis.factor, cost)
        found = self._solve(Trainer(data, settings, basis.features), progress, display)
        solutions = []
        for solution, _, _ in found:
            coef = span.coefficients(solution.coef)
            intercept = solution.intercept - coef @ basis.origin
            solutions.append(solution._replace(coef=coef, intercept=intercept))
        return span, solutions, [own.sigmoids for own in found]

    def _keep_span(self, span: Span, solutions: list[Solution]) -> list[Solution]:
        if self.kernel == "linear":
            return super()._keep_span(span, solutions)
        self.dual_coef_ = with_anchor(np.array([each.coef for each in solutions]))
        self.intercept_ = np.array([each.intercept for each in solutions])
        self._expansion = self._expand()
        return solutions

    def _expand(self) -> Expansion:
        vectors, every = self.basis_vectors_, np.arange(self.n_basis_)
        return self._expansion_over(every, vectors, self.dual_coef_, self.intercept_)

    def _margins(self, X: Rows) -> Array:
        return super()._margins(X) if has_weights(self) else self._expansion(X)

    def _constant_terms(self) -> Array:
        return self._calibrate(self.intercept_)
