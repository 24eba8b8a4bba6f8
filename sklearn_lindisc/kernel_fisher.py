"""Fisher's discriminant in the feature space of a kernel."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from ._base.callbacks import Progress
from ._base.linear import linear_values
from ._base.param_validation import check_number, seed_of
from ._base.probability import ProbabilityMixin
from ._base.training_set import TrainingSet
from ._base.transformer import LazyTransformerMixin
from ._kernel_fisher import kernel_pca
from ._kernel_fisher.axes import class_functions, kernel_fisher_axes
from ._kernel_fisher.kernel_pca import KernelComponents
from ._kernel_fisher.leave_one_out import choose_alpha_and_temperature
from ._kernels.base import KernelData, KernelMachine, kernel_data
from ._kernels.basis import check_basis_size
from ._kernels.expansion import Expansion
from ._kernels.parameters import check_kernel_params
from ._utils.arrays import Array, Rows
from ._utils.column_statistics import ColumnMoments
from ._utils.far_rows import damping, excess_in_one_unit
from ._utils.row_ranking import rank_rows

# By default, this many rows are fitted exactly, in under 0.2 s. With more, the basis
# is a multiple of their root, so that the time grows no faster than an SVM's.
_EXACT, _PER_ROOT, _MOST_AUTOMATIC = 1000, 14, 2000
# The usual automatic ridge is that of an SVM with about this C.
_USUAL_C = 10


class KernelFisherDiscriminant(LazyTransformerMixin, KernelMachine, ProbabilityMixin):
    """Fisher's discriminant in the feature space of a kernel.

    Its axes maximise the between-class scatter over ``S_w + alpha * I``. Along them the
    classes are taken for Gaussians of one covariance, which gives the probabilities.

    Parameters
    ----------
    n_components : int, default=None
        The number of axes that ``transform`` returns, by default n_classes - 1.
        Prediction uses them all.
    kernel : {"rbf", "linear", "poly", "sigmoid", "precomputed"} or callable, \
default="rbf"
        As in ``SupportVectorMachine``.
    gamma : float, "scale" or "auto", default="scale"
        As in ``SupportVectorMachine``.
    degree : int, default=3
        The degree of the polynomial kernel.
    coef0 : float, default=0.0
        The constant in the polynomial and sigmoid kernels.
    alpha : float or "auto", default="auto"
        The ridge on the within-class scatter. ``"auto"`` chooses it by closed-form
        leave-one-out, and calibrates the probabilities on the same left-out rows. With
        the linear, polynomial or sigmoid kernel it also sets aside a few far rows.
    n_basis : int or "auto", default="auto"
        With at most this many distinct rows the fit is exact. With more, the axes are
        built from up to this many of them. Time grows with its cube; the limit is
        10,000. "auto" is exact up to 1,000 rows, and then takes up to 2,000 as needed.
    class_weight : dict or "balanced", default=None
        Multiplies the weight of each class's rows, and so its prior.
    random_state : int, RandomState or None, default=0
        Seeds the choice of the basis.
    n_jobs : int, default=None
        The most threads to use. None means every allowed core.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    basis_ : ndarray of shape (n_basis,)
        The positions in X of the rows that the axes are built from.
    basis_vectors_ : {ndarray, sparse matrix} of shape (n_basis, n_features)
        Those rows. They have no columns for a precomputed kernel.
    dual_coef_ : ndarray of shape (n_classes - 1, n_basis)
        The weight of each basis row's kernel value in each axis. The linear and RBF
        kernels take rows less their mean.
    centres_ : ndarray of shape (n_classes, n_classes - 1)
        The class means along the axes.
    explained_variance_ratio_ : ndarray of shape (n_components,)
        Each axis's share of Fisher's criterion.
    priors_ : ndarray of shape (n_classes,)
        Each class's share of the weight.
    alpha_ : float
        The ridge used.
    gamma_ : float
        The kernel's gamma as a number.
    temperature_ : float
        What the Gaussian scores are divided by: 1 unless ``alpha="auto"``. It changes
        no prediction.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had string column names.

    See Also
    --------
    FisherDiscriminant : The same criterion without a kernel.
    SupportVectorMachine : The exact soft or hard margin, with any kernel.

    References
    ----------
    - S. Mika, G. Rätsch, J. Weston, B. Schölkopf and K.-R. Müller, "Fisher discriminant
      analysis with kernels", 1999.

    Examples
    --------
    >>> from sklearn.datasets import make_circles
    >>> from sklearn_lindisc import KernelFisherDiscriminant
    >>> X, y = make_circles(100, noise=0.05, factor=0.5, random_state=0)
    >>> model = KernelFisherDiscriminant().fit(X, y)
    >>> model.predict([[0, 0], [1, 0]]), model.transform(X).shape
    (array([1, 0]), (100, 1))
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        kernel: str | Callable[..., Any] = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        alpha: float | str = "auto",
        n_basis: int | str = "auto",
        class_weight: dict[Any, float] | str | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.alpha = alpha
        self.n_basis = n_basis
        self.class_weight = class_weight
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _check_params(self) -> None:
        check_number(
            "n_components", self.n_components, at_least=1, integer=True, also=(None,)
        )
        check_kernel_params(self.kernel, self.gamma, self.degree, self.coef0)
        check_number("alpha", self.alpha, at_least=0, also=("auto",))
        check_basis_size(self.n_basis)

    def _n_tasks(self, data: TrainingSet) -> int | None:
        return 1

    def _fit(self, data: TrainingSet, progress: Progress) -> None:
        most = data.classes.size - 1
        if (self.n_components or most) > most:
            raise ValueError(
                f"n_components={self.n_components} is more than n_classes - 1 = {most}."
            )
        rng = np.random.default_rng(seed_of(self.random_state))
        # To the RBF kernel a far row is like no other, and does no harm. With these it
        # would be nearly all of the scatter, by which the ridge is measured.
        if self.alpha == "auto" and self.kernel in ("linear", "poly", "sigmoid"):
            data = _damp_far_rows(data)
        problem = kernel_data(data, self.kernel, self.gamma, self.degree, self.coef0)
        self._warn_if_unscaled(problem)
        sources, points, memberships = _distinct_rows(data, problem, rng)
        total = memberships.sum()
        priors = memberships.sum(axis=0) / total
        memberships /= total
        components = self._decompose(problem, points, memberships)
        progress.step("decomposition")
        if self.alpha == "auto":
            # Leaving out all of a row's copies undervalues a few much repeated rows.
            copies = data.sample_weights.sum()
            alpha, temperature = choose_alpha_and_temperature(
                components, memberships, sources.size**2 / copies
            )
            self.alpha_, self.temperature_ = float(alpha * total), temperature
        else:
            self.alpha_, self.temperature_ = float(self.alpha), 1.0
        axes = kernel_fisher_axes(components, priors, self.alpha_ / total)
        functions = class_functions(axes, priors) / self.temperature_
        self._class_functions = np.diff(functions, axis=0) if most == 1 else functions
        shares = axes.separations / (axes.separations.sum() or 1.0)
        self.explained_variance_ratio_ = shares[: self.n_components]
        self.centres_, self.priors_ = axes.centres, priors
        self.basis_, self.dual_coef_ = sources[components.basis], axes.coef
        self.basis_vectors_ = self._expansion_rows(data.X, self.basis_)
        self._offsets = axes.intercept
        self._keep_kernel(problem)

    def _decompose(
        self, problem: KernelData, points: Rows, memberships: Rows
    ) -> KernelComponents:
        n, cost = memberships.shape[0], np.inf
        if self.n_basis == "auto":
            size = n if n <= _EXACT else min(int(_PER_ROOT * n**0.5), _MOST_AUTOMATIC)
            cost = _USUAL_C * n
        else:
            size = int(self.n_basis)
        if n <= size:
            components = kernel_pca.exact_components(
                problem.kernel, points, memberships
            )
        else:
            components = kernel_pca.nystroem_components(
                problem.kernel, points, memberships, size, cost
            )
        if n > 1 and components.variances.max(initial=0) <= 1e3 * components.noise:
            raise ValueError(
                "The kernel's values differ by no more than rounding. Centre and scale "
                "the features, for example with StandardScaler, or change gamma."
            )
        return components

    def _expand(self) -> Expansion:
        return self._expansion_over(
            self.basis_, self.basis_vectors_, self.dual_coef_, self._offsets
        )

    def _functions(self, X: Rows) -> Array:
        functions = self._class_functions
        return linear_values(self._expansion(X), functions[:, :-1], functions[:, -1])

    @property
    def _n_features_out(self) -> int:
        self._require_fit()
        return self.explained_variance_ratio_.size

    def transform(self, X: ArrayLike) -> Array:
        """Project rows on the axes.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to project.

        Returns
        -------
        projected : ndarray of shape (n_samples, n_components)
            Centred, and scaled to a regularised within-class variance of 1.
        """
        k = self._n_features_out
        return self._apply(lambda rows: self._expansion(rows)[:, :k], X)


def _damp_far_rows(data: TrainingSet) -> TrainingSet:
    moments = ColumnMoments.of(data.X, data.weights)
    excess = excess_in_one_unit(data.X, data.weights, data.codes, moments)
    return (
        data
        if excess is None
        else replace(data, weights=data.weights * damping(excess))
    )


def _distinct_rows(
    data: TrainingSet, problem: KernelData, rng: np.random.Generator
) -> tuple[Array, Rows, Rows]:
    """Shuffle the distinct rows, pooling those that differ only in their class.

    Return a position in X for each, its point, and its weight in each class. The
    weights are a sparse array, since there may be many rows and many classes.
    """
    merged = problem.merged
    sources = np.empty(merged.data.codes.size, np.intp)
    sources[merged.target[::-1]] = merged.source[::-1]
    ranks = rank_rows(data.X)[sources]
    _, first, place = np.unique(ranks, return_index=True, return_inverse=True)
    memberships = sparse.csr_array(
        (merged.data.weights, (place, merged.data.codes)),
        shape=(first.size, data.classes.size),
    )
    order = rng.permutation(first.size)
    return sources[first[order]], problem.points[first[order]], memberships[order]
