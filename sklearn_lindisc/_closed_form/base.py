"""The base of the methods that are solved from class moments.

Every way of fitting is the same three steps: `_measure` turns rows into moments,
`Moments.merge` joins them, and `_solve` turns them into fitted attributes.
"""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from .._base.callbacks import Progress, reporting
from .._base.dask_collections import placeholder_row
from .._base.feature_validation import check_finite, check_rows
from .._base.streaming import StreamingMixin
from .._base.training_set import TrainingSet
from .._utils.arrays import Array, Rows
from .._utils.threads import TILE, expect_work, thread_budget
from .._utils.user_warnings import warn
from .dask_moments import measure_partitions
from .moments import MAX_DENSE_FEATURES, ClassMeans, Moments, check_roots
from .sparse_moments import SparseMoments


class LazyAttribute:
    """A fitted attribute that, after `partial_fit`, is computed when first read."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, estimator: Any, owner: type | None = None) -> Any:
        if estimator is None:
            return self
        try:
            solution = estimator._solution()
        except ValueError as reason:
            # This is an AttributeError too, which is what `hasattr` expects.
            raise NotFittedError(str(reason)) from reason
        if self.name not in solution:
            raise AttributeError(
                f"This {type(estimator).__name__} has no attribute {self.name!r}."
            )
        return solution[self.name]


class ClosedForm(StreamingMixin):
    """A subclass gives `_settings` and `_solve`, and declares what that returns.

    The state is `_moments` (plain, or None), the `_backlog` of batches that are too
    small to be worth measuring yet, and the `_fitted_settings`. `fit` sets the solved
    attributes at once; after `partial_fit` they appear in `_deferred` on first use.
    """

    _fit_finds_nan = True
    n_jobs: int | None
    _moments: dict[str, Any] | None
    _deferred: dict[str, Any] | None

    def _needs_each_scatter(self) -> bool:
        """Tell whether the pooled scatter is not enough."""
        return False

    def _settings(self) -> dict[str, Any]:
        """Check the parameters against the classes, and return them as plain values."""
        raise NotImplementedError

    def _solve(self, moments: ClassMeans, **settings: Any) -> dict[str, Any]:
        """Return the fitted attributes, reading no parameter."""
        raise NotImplementedError

    def _check_streamable(self) -> None:
        """Raise if the parameters need more than the moments."""

    def _measure(
        self,
        X: Rows,
        codes: Array,
        weights: Array,
        n_classes: int,
        apart: bool = False,
    ) -> Moments:
        """Return the moments of rows that have not been checked to be finite.

        `apart` asks for each class's scatter even if the method does not need it.
        """
        per_class = apart or self._needs_each_scatter()
        try:
            return Moments.of(X, codes, weights, n_classes, per_class)
        except FloatingPointError:
            check_finite(X)
            raise ValueError(
                "The weighted squares of X overflow; scale the features or weights."
            ) from None

    def _fit_moments(self, moments: ClassMeans) -> None:
        """Set the fitted attributes, once `classes_` and `n_features_in_` are."""
        settings = self._settings()
        self._keep(moments, settings, self._solve(moments, **settings))

    def _keep(
        self, moments: ClassMeans, settings: dict[str, Any], fitted: dict[str, Any]
    ) -> None:
        self._defer(None, [], settings)
        self.__dict__.update(fitted)
        # With more features than rows the moments are as large as X, so are not kept.
        d = self.n_features_in_
        if isinstance(moments, Moments) and (
            d <= MAX_DENSE_FEATURES or d < moments.sizes.sum()
        ):
            self._moments = moments.plain()
        self._deferred = None

    def _fit(self, data: TrainingSet, progress: Progress) -> None:
        self._fit_moments(self._moments_of(data))

    def _fit_partitions(self, X: Any, y: Any, sample_weight: Any) -> None:
        self._check_streamable()
        check_rows(self, placeholder_row(X), reset=True)
        with reporting(self, 0, X, y):
            targets, moments = measure_partitions(self, X, y, sample_weight)
            self._set_classes(targets)
            if self._is_constant:
                self._forget_model()
            else:
                self._fit_moments(moments)

    def _moments_of(self, data: TrainingSet) -> ClassMeans:
        parts = data.X, data.codes, data.weights, data.classes.size
        if _stays_sparse(data.X):
            check_finite(data.X)
            return SparseMoments.of(*parts)
        return self._measure(*parts)

    def _partial_fit(self, data: TrainingSet, progress: Progress, first: bool) -> None:
        self._check_streamable()
        settings = self._settings()
        moments, backlog = (None, []) if first else (self._moments, self._backlog)
        if not first and moments is None and not backlog:
            raise ValueError(
                f"fit kept no moments of its {self.n_features_in_} features, so it "
                "cannot be continued. Use partial_fit from the first batch on."
            )
        if moments and moments["per_class"] != self._needs_each_scatter():
            raise ValueError(
                "threshold cannot change to or from 'bayes' between batches, because "
                "that rule gathers a scatter for each class."
            )
        X, (n, d) = data.X, data.X.shape
        waiting = n + (backlog[-1]["waiting"] if backlog else 0)
        # Measuring a batch takes a factorisation, so rows wait until it is worth it.
        enough = max(2 * d, min(4 * TILE // d, 4096))
        stays = moments is None and _stays_sparse(X)
        if waiting < enough or stays:
            check_finite(X)
            if not stays:
                check_roots(min(waiting, d), d)
            batch = {"X": _plain_copy(X), "codes": data.codes, "weights": data.weights}
            backlog = [*backlog, {**batch, "waiting": waiting, "stays": stays}]
        else:
            latest = self._measure(X, data.codes, data.weights, data.classes.size)
            if not first:
                latest = self._merged(self._needs_each_scatter()).merge(latest)
            moments, backlog = latest.plain(), []
        self._defer(moments, backlog, settings)

    def _defer(
        self, moments: dict[str, Any] | None, backlog: list[Any], settings: Any
    ) -> None:
        for name in list(vars(self)):
            if isinstance(getattr(type(self), name, None), LazyAttribute):
                delattr(self, name)
        self._moments, self._backlog = moments, backlog
        self._fitted_settings = settings | {"format": 2}
        self._each_scatter = self._needs_each_scatter()
        self._deferred = {}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_fitted_settings" in state:  # only format 1 has no number; see `format_1`
            settings = {"format": 1} | state["_fitted_settings"]
            state = state | {"_fitted_settings": settings}
        super().__setstate__(state)

    def _backlog_rows(self) -> tuple[Rows, Array, Array, int]:
        X, codes, weights = (
            [batch[name] for batch in self._backlog]
            for name in ("X", "codes", "weights")
        )
        if any(isinstance(rows, list) for rows in X):
            d = self.n_features_in_
            rows = sparse.vstack([_as_sparse(rows, d) for rows in X], format="csr")
        else:
            rows = np.concatenate(X, dtype=np.float64)
        n_classes = self.fitted_classes_.size
        return rows, np.concatenate(codes), np.concatenate(weights), n_classes

    def _merged(self, per_class: bool) -> Moments:
        """Return the moments of all the rows so far."""
        if not self._backlog:
            if self._moments is None:
                raise AttributeError(
                    f"fit kept no scatter of its {self.n_features_in_} features."
                )
            return Moments(**self._moments)
        recent = Moments.of(*self._backlog_rows(), per_class)
        return Moments(**self._moments).merge(recent) if self._moments else recent

    def _require_weight(self) -> None:
        if not (
            (self._moments and self._moments["counts"].any())
            or any(batch["weights"].any() for batch in self._backlog)
        ):
            raise NotFittedError("Every weight so far is zero, so there is no model.")

    def _solution(self) -> dict[str, Any]:
        """Return the attributes that `partial_fit` put off, solving for them once."""
        self._require_functions()
        if self._deferred is None or self._deferred:
            return self._deferred or {}
        self._require_weight()
        with thread_budget(self.n_jobs):
            expect_work(self.n_features_in_**3)
            moments: ClassMeans
            if self._moments is None and self._backlog[-1]["stays"]:
                moments = SparseMoments.of(*self._backlog_rows())
            else:
                moments = self._merged(self._each_scatter)
            self._deferred.update(self._solve(moments, **self._fitted_settings))
        return self._deferred


def _stays_sparse(X: Rows) -> bool:
    return X.shape[1] > MAX_DENSE_FEATURES and sparse.issparse(X)


def _plain_copy(X: Rows) -> Array | list[Array]:
    if isinstance(X, np.ndarray):
        return X.copy()
    return [X.data.copy(), X.indices.copy(), X.indptr.copy()]


def _as_sparse(plain: Array | list[Array], d: int) -> Rows:
    if isinstance(plain, list):
        return sparse.csr_array(tuple(plain), (plain[2].size - 1, d))
    return sparse.csr_array(plain.astype(np.float64))


def report_convergence(converged: bool, remedy: str) -> None:
    """Warn if the iteration that large sparse rows need has stopped short."""
    if not converged:
        warn(
            "Conjugate gradients stopped short of the solution, because the sparse "
            f"features are nearly dependent or of very different sizes. {remedy}",
            ConvergenceWarning,
        )
