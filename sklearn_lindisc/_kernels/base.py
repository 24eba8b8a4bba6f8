"""What the kernel methods share: their training points, and the kernel expansion."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.utils import Tags

from .._base.discriminant import Discriminant
from .._base.training_set import MergedRows, TrainingSet, merge_rows
from .._utils.arrays import Array, Rows, dense, in_float64
from .._utils.scaling import bulk_moments
from .._utils.threads import expect_work
from .._utils.user_warnings import warn
from .expansion import Expansion
from .functions import Kernel, PrecomputedKernel
from .parameters import (
    SHIFT_INVARIANT,
    WITH_GAMMA,
    check_mercer,
    check_square,
    dominant_column,
    make_kernel,
    resolve_gamma,
    symmetrised,
)
from .storage import dense_if_faster, sparse_if_faster


@dataclass(frozen=True)
class KernelData:
    """Distinct rows, in the order of `merge_rows`, as the points of a kernel."""

    merged: MergedRows  # its X is None, since `points` replaces it
    kernel: Kernel
    points: Rows
    gamma: float
    origin: Array | None
    definite: bool  # whether the kernel met Mercer's condition
    dominant: int | None  # a column whose variance hides the others from the kernel


def kernel_data(
    data: TrainingSet,
    kernel: Any,
    gamma: Any,
    degree: int,
    coef0: float,
    seed: int | None = None,
) -> KernelData:
    """Resolve the kernel's parameters on the training rows, and check the kernel."""
    origin, value, dominant = None, np.nan, None
    expect_work(data.codes.size * data.X.size)
    if kernel == "precomputed":
        check_square(data.X)
        if not isinstance(data.X, np.ndarray):
            raise TypeError("A precomputed kernel must be dense, not sparse.")
        table = data.X if data.X.dtype == np.float32 else dense(data.X)
        function: Kernel = PrecomputedKernel(table)
        merged = merge_rows(replace(data, X=np.arange(len(table))[:, None]))
        points = merged.data.X
    else:
        merged = merge_rows(data, seed=seed)
        X = merged.data.X
        X = dense_if_faster(X) if kernel in WITH_GAMMA else X
        shifted = sparse_if_faster(X) if kernel == "rbf" else None
        X, origin = shifted or (X, None)
        # As in SVC, class weights do not affect gamma.
        weights = merged.data.sample_weights
        moments = bulk_moments(X, weights, merged.data.codes)
        if moments.variance.max() < 1e-280 and moments.deviations.any():
            raise ValueError("X varies too little to be squared; scale the features.")
        value = resolve_gamma(gamma, moments.variance)
        function = make_kernel(kernel, value, degree, coef0)
        dominant = dominant_column(moments) if kernel in WITH_GAMMA else None
        if kernel in SHIFT_INVARIANT and not shifted:
            origin = moments.origin_for(X)
        points = function.points(X, None if shifted else origin)
    definite = check_mercer(function, points)
    if kernel == "precomputed":
        function = PrecomputedKernel(symmetrised(table))
    merged = replace(merged, data=replace(merged.data, X=None))
    return KernelData(merged, function, points, value, origin, definite, dominant)


class KernelMachine(Discriminant):
    """A model that sums kernel values over some of its training rows.

    A subclass gives `_expand`, and ends its fit with `_keep_kernel`. The expansion is
    derived from the fitted state and never pickled, so its layout is free to change.
    """

    kernel: Any
    degree: int
    coef0: float
    # Set by an estimator that fits this one on rows from which it has taken the names.
    _outer_feature_names: Array | None = None
    _expansion: Any = None
    _kernel: tuple[Any, ...] = ("linear",)  # until a fit has resolved one

    def _expand(self) -> Expansion | None:
        """Return the result of `_expansion_over`, or None if prediction needs none."""
        raise NotImplementedError

    def _expansion_rows(self, X: Rows, rows: Array) -> Rows:
        """Return a copy of the training rows that the expansion needs."""
        if self.kernel == "precomputed":
            return np.empty((rows.size, 0))
        return in_float64(X[rows])

    def _warn_if_unscaled(self, prepared: KernelData) -> None:
        if (column := prepared.dominant) is None:
            return
        names = getattr(self, "feature_names_in_", self._outer_feature_names)
        name = column if names is None else repr(str(names[column]))
        warn(
            f"Feature {name} holds all but a ten-thousandth of the variance, so the "
            "kernel hardly sees the others. Scale the features, for example with "
            "StandardScaler.",
            UserWarning,
        )

    def _set_kernel(self, prepared: KernelData) -> None:
        self.gamma_, self._origin = prepared.gamma, prepared.origin
        self._kernel = (self.kernel, prepared.gamma, self.degree, self.coef0)

    def _keep_kernel(self, prepared: KernelData) -> None:
        self._set_kernel(prepared)
        self._expansion = self._expand()

    def _expansion_over(
        self,
        rows: Array,
        vectors: Rows,
        coef: Array,
        intercept: Array,
        counts: Array | None = None,
    ) -> Expansion:
        if self._kernel[0] == "precomputed":
            return Expansion(None, rows, None, coef, intercept, counts)
        kernel = make_kernel(*self._kernel)
        return Expansion(kernel, vectors, self._origin, coef, intercept, counts)

    def _reference_values(self) -> Array | None:
        if isinstance(self._kernel[0], str) and self._kernel[0] != "precomputed":
            return super()._reference_values()
        # No made-up row is sure to suit the user's own kernel.
        return self._constant_terms()[None]

    def _constant_terms(self) -> Array:
        """Return the functions' values on a row that is like no other."""
        return getattr(self, "intercept_", np.zeros(len(self._splits())))

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in super().__getstate__().items() if k != "_expansion"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_kernel" in state:
            self._expansion = self._expand()

    def _tile_rows(self, X: Rows) -> int:
        rows = super()._tile_rows(X)
        if self._expansion is None:
            return rows
        # Enough rows for BLAS, and to repay a call for each class, which holds the GIL.
        n_vectors = max(len(self._expansion.coef), 1)
        return min(max(rows, 256), max(2**21 // n_vectors, 320))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = not tags.input_tags.pairwise
        return tags
