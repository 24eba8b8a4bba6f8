"""Saving a model without what only training needs, and loading it safely."""

import copy
from typing import Any

from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .._base.classifier import Classifier
from .._base.sparse_coef import has_weights
from .._closed_form.base import ClosedForm

# The record of a fit, and the state from which it could go on.
_TRAINING = (
    *("_moments", "_backlog", "_between_root", "_removal", "alphas_", "loo_errors_"),
    *("_state", "path_", "criterion_curve_", "margin_vector_", "cv_results_"),
    "correction_curve_",
    *("loo_decision_function_", "margin_", "dual_objective_", "objective_", "n_iter_"),
)
# A linear kernel's weights replace these.
_EXPANSION = (
    "support_",
    "support_vectors_",
    "n_support_",
    "dual_coef_",
    "_origin",
    "_kernel",
)


def compact(model: Any) -> Any:
    """Return a copy of a fitted model that only predicts, and so saves to a small file.

    It has no scatter matrices, no record of the training, and under the linear kernel
    no support vectors. Its results are the model's own, to the last bit. What needs the
    rest, such as ``partial_fit``, raises an error that says so.

    Parameters
    ----------
    model : estimator
        A fitted classifier of this package, or any estimator that holds some.

    Returns
    -------
    small : estimator
        A copy of the same type. The model is not changed.

    See Also
    --------
    trusted_types : What skops and MLflow must trust to load it.

    Examples
    --------
    >>> import pickle
    >>> from sklearn.datasets import load_digits
    >>> from sklearn_lindisc import LeastSquaresDiscriminant, export
    >>> model = LeastSquaresDiscriminant().fit(*load_digits(return_X_y=True))
    >>> len(pickle.dumps(export.compact(model))) < len(pickle.dumps(model)) / 5
    True
    """
    check_is_fitted(model)
    _strip_all(small := copy.deepcopy(model), {})
    return small


def _strip_all(value: Any, seen: dict[int, Any]) -> None:
    """Strip the fitted classifiers in a value, at any depth."""
    if id(value) in seen:
        return
    seen[id(value)] = value
    if isinstance(value, Classifier) and value.__sklearn_is_fitted__():
        _strip(value, value.__dict__)
    if type(value).__module__.startswith("sklearn") or isinstance(value, BaseEstimator):
        value = value if isinstance(value, dict) else getattr(value, "__dict__", ())
    if isinstance(value, list | tuple | dict):
        for part in list(value.values() if isinstance(value, dict) else value):
            _strip_all(part, seen)


def _strip(model: Any, state: dict[str, Any]) -> None:
    dropped = [*_TRAINING, *_EXPANSION * has_weights(model)]
    if isinstance(model, ClosedForm) and not model._is_constant:
        state |= model._solution() | {"_deferred": None}
    if "columns" in (stream := state.get("_state", ())) and not has_weights(model):
        # A wide stream's weights are held only here.
        weights = stream["weights" if stream["seen"] is None else "average"]
        kept = {name: stream[name] for name in ("columns", "factor")}
        state["_state"] = kept | {"seen": None, "weights": weights}
        dropped.remove("_state")
    if state.get("_joint") is not None or state.get("_stacked") is not None:
        # A wrapper then asks its parts only for two classes, or for probabilities.
        asks = state["_joint"] is None and hasattr(model, "predict_proba")
        dropped += ["estimators_"] * (model.fitted_classes_.size > 2 and not asks)
    for name in dropped:
        state.pop(name, None)
    state["_is_compact"] = True


def trusted_types() -> list[str]:
    """List the types in this package's saved models that skops does not know.

    They are the public estimators and SciPy's sparse rows. Loading one runs only its
    ``__setstate__``, which rearranges arrays. A function of yours, such as a kernel, is
    not on the list.

    Returns
    -------
    names : list of str
        For ``trusted`` in ``skops.io.load``, or ``skops_trusted_types`` in MLflow.

    Examples
    --------
    >>> from sklearn_lindisc import export
    >>> "sklearn_lindisc.svm.SupportVectorMachine" in export.trusted_types()
    True
    """
    kinds = *public_estimators(), sparse.csr_array
    return [f"{kind.__module__}.{kind.__name__}" for kind in kinds]


def public_estimators() -> list[type]:
    import sklearn_lindisc

    named = (getattr(sklearn_lindisc, name) for name in sklearn_lindisc.__all__)
    return [k for k in named if isinstance(k, type) and issubclass(k, BaseEstimator)]
