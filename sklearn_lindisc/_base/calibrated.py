"""Probabilities for a machine whose two-class functions each pass through a sigmoid."""

from collections.abc import Callable
from types import MethodType
from typing import Any

import numpy as np
from scipy.special import expit, log_expit
from sklearn.exceptions import NotFittedError

from .._utils.arrays import Array, Rows, dense
from .linear import LinearMixin, linear_values
from .pairwise_coupling import couple
from .probability import ProbabilityMixin, log_softmax
from .sparse_coef import DenseWhenRead, weights_of, with_positions
from .ties import RESOLUTION


class _IfAskedFor:
    """A method that exists only with `probability=True`, and otherwise says so."""

    def __init__(self, method: Callable[..., Array]) -> None:
        self.method = method

    def __get__(self, model: Any, owner: type | None = None) -> Any:
        if model is None:
            return self.method
        if not model.probability:
            raise AttributeError(
                f"{type(model).__name__} has {self.method.__name__} only with "
                "probability=True. Set that, and fit."
            )
        return MethodType(self.method, model)


class OptionalProbabilityMixin(ProbabilityMixin):
    """For a model whose scores are log-probabilities if it has `probability=True`."""

    probability = False  # as in models that were pickled without the parameter
    predict_proba: Any = _IfAskedFor(ProbabilityMixin.predict_proba)
    predict_log_proba: Any = _IfAskedFor(ProbabilityMixin.predict_log_proba)

    @property
    def _is_calibrated(self) -> bool:
        raise NotImplementedError

    def _log_odds(self, values: Array) -> Array:
        if not (self._is_constant or self._is_calibrated):
            raise NotFittedError(
                "The model was fitted without probability=True; fit it again."
            )
        return super()._log_odds(values)


class CalibratedMixin(OptionalProbabilityMixin, LinearMixin):
    """A machine whose functions are log-odds, once it has sigmoids.

    Everything that decides then goes through those, so that all methods agree.
    """

    coef_: Any = DenseWhenRead()
    sigmoid_coef_: Array
    sigmoid_intercept_: Array

    @property
    def _is_calibrated(self) -> bool:
        return "sigmoid_coef_" in vars(self)

    @property
    def _functions_carry_nan(self) -> bool:  # type: ignore[override]
        return "coef_" in vars(self)  # sparse weights would skip some columns

    def __getstate__(self) -> dict[str, Any]:
        return with_positions(super().__getstate__(), None)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(with_positions(state, np.int32))

    def _margins(self, X: Rows) -> Array:
        """Return the (n, n_problems) values of the machine's own functions."""
        return linear_values(X, weights_of(self), self.intercept_)

    def _calibrate(self, values: Array, problems: Array | slice = slice(None)) -> Array:
        if not self._is_calibrated:
            return values
        return values * self.sigmoid_coef_[problems] + self.sigmoid_intercept_[problems]

    def _functions(self, X: Rows) -> Array:
        return self._calibrate(self._margins(X))

    def _hyperplanes(self, which: Array | slice) -> tuple[Array, Array]:
        coef, intercept = dense(weights_of(self)[which]), self.intercept_[which]
        if not self._is_calibrated:
            return coef, intercept
        return coef * self.sigmoid_coef_[which, None], self._calibrate(intercept, which)

    def _tie_width(self) -> Array | float:
        width = super()._tie_width()
        if not self._is_calibrated:
            return width
        return width * self.sigmoid_coef_ + RESOLUTION

    def _scores(self, values: Array) -> Array:
        n_classes = self.fitted_classes_.size
        if n_classes <= 2 or not self._is_calibrated:
            return super()._scores(values)
        if self._scheme == "ovo":
            return np.log(couple(expit(values), n_classes))
        return log_softmax(log_expit(values))
