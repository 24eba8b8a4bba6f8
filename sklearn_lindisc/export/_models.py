"""Each classifier's results, put together from the `_shapes`."""

import copy
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils.validation import check_is_fitted

from .._base.classifier import Classifier
from .._base.sparse_coef import has_weights, weights_of
from .._closed_form.gaussians import Gaussians
from .._utils.arrays import Array, dense
from ..decisions import MinimumRisk, RejectOption
from ..fisher import FisherDiscriminant
from ..generalized import GeneralizedDiscriminant
from ..kernel_fisher import KernelFisherDiscriminant
from ..multiclass import OneVsOne, OneVsRest
from ..piecewise import PiecewiseLinearDiscriminant
from ..quadratic import QuadraticDiscriminant
from ..svm_cv import SupportVectorMachineCV
from . import _shapes as shapes
from ._tensor import Tensor, side_by_side


class Decision(NamedTuple):
    """For two classes, `scores` has one column and `probabilities` two."""

    scores: Tensor
    probabilities: Tensor | None


def steps_of(model: Any) -> list[Any]:
    """List the steps that rows pass through, out of pipelines and searches."""
    if model is None or isinstance(model, str):
        return []
    check_is_fitted(model)
    if isinstance(model, Pipeline):
        return [own for _, step in model.steps for own in steps_of(step)]
    if isinstance(model, FrozenEstimator):
        return steps_of(model.estimator)
    if hasattr(model, "best_estimator_") and not isinstance(model, Classifier):
        return steps_of(model.best_estimator_)
    if isinstance(model, RejectOption | MinimumRisk):
        # These hand the rows on as they are, so the inner steps may come first.
        outer, (*before, last) = copy.copy(model), steps_of(model.estimator_)
        outer.estimator_, outer.n_features_in_ = (
            last,
            getattr(last, "n_features_in_", 0),
        )
        if before:
            outer.__dict__.pop("feature_names_in_", None)
        return [*before, outer]
    return [model]


def _check_not_overridden(model: Any) -> None:
    ours = next(
        k for k in type(model).__mro__ if k.__module__.startswith("sklearn_lindisc.")
    )
    for kind in type(model).__mro__[: type(model).__mro__.index(ours)]:
        if own := {"predict", "decision_function", "predict_proba"} & vars(kind).keys():
            raise TypeError(
                f"{kind.__name__} has its own {min(own)}, which is Python code that "
                "ONNX cannot hold."
            )


def decide(model: Any, x: Tensor, rows: Array | None) -> Decision:
    """Return a model's `decision_function` and `predict_proba`, for all `classes_`."""
    *before, model = steps_of(model)
    for step in before:
        x, rows = transform(step, x, rows), _transformed(step, rows)
    if not isinstance(model, Classifier):
        return _of_another_package(model, x, rows)
    model._require_functions()
    _check_not_overridden(model)
    if isinstance(model, SupportVectorMachineCV):
        return decide(model.best_estimator_, x, rows)
    if isinstance(model, RejectOption):
        return decide(model.estimator_, x, rows)
    if isinstance(model, MinimumRisk):
        return Decision(_savings(model, decide(model.estimator_, x, rows)), None)
    if isinstance(model, GeneralizedDiscriminant):
        columns, origin, scale = model._standardisation()
        z = (x.astype(np.float64).take(columns) - origin) * (1 / scale)
        found = decide(model.estimator_, shapes.monomials(z, model.lift_.powers_), None)
    else:
        found = _combine(model, functions(model, x, rows))
    return found if model._fitted is None else _widened(model, found)


def functions(model: Any, x: Tensor, rows: Array | None) -> Tensor:
    """Return the values of a model's two-class or per-class functions."""
    if isinstance(model, OneVsOne | OneVsRest):
        return _of_parts(model, x, rows)
    if isinstance(model, QuadraticDiscriminant):
        distances = shapes.squared_distances(x, rows, Gaussians(**model._gaussians))
        return _of_classes(distances * -0.5 + model._constants, model)
    if isinstance(model, PiecewiseLinearDiscriminant):
        pieces = model.coef_, model.intercept_, model.n_pieces_
        return _of_classes(shapes.best_pieces(x, rows, *pieces), model)
    if isinstance(model, KernelFisherDiscriminant):
        # The axes are in standard deviations, which the functions multiply many times.
        axes, weights = (
            shapes.expansion(x.astype(np.float64), model._expansion),
            model._class_functions,
        )
        return axes.affine(weights[:, :-1].T, weights[:, -1])
    if has_weights(model) or getattr(model, "_expansion", None) is None:
        coef = weights_of(model) if has_weights(model) else model.coef_
        values = shapes.linear(x, rows, coef, model.intercept_)
    else:
        values = shapes.expansion(x, model._expansion)
    if getattr(model, "_is_calibrated", False):
        return values * model.sigmoid_coef_ + model.sigmoid_intercept_
    return values


def transform(model: Any, x: Tensor, rows: Array | None) -> Tensor:
    """Return the result of a model's `transform`."""
    if isinstance(model, FisherDiscriminant):
        return shapes.linear(x, rows, model.scalings_.T, -model.xbar_ @ model.scalings_)
    if isinstance(model, KernelFisherDiscriminant):
        axes = shapes.expansion(x, model._expansion)
        return axes.take(np.arange(model._n_features_out))
    if hasattr(model, "get_support"):
        return x.take(model.get_support(indices=True))
    if isinstance(model, ColumnTransformer | FeatureUnion):
        raise TypeError(
            f"A {type(model).__name__} cannot be converted inside OneVsOne or "
            "OneVsRest. Put it before the wrapper."
        )
    return Tensor(x.dtype, model, (x,))


def _transformed(step: Any, rows: Array | None) -> Array | None:
    if rows is None or hasattr(step, "feature_names_in_"):
        return None
    found = step.transform(rows)
    return dense(found) if sparse.issparse(found) else np.asarray(found, np.float64)


def _of_classes(values: Tensor, model: Any) -> Tensor:
    two = model.fitted_classes_.size == 2
    return values.take([1]) - values.take([0]) if two else values


def _of_parts(model: Any, x: Tensor, rows: Array | None) -> Tensor:
    if model._joint is not None:
        return functions(model._joint, x, rows)
    if model._stacked is not None:
        if hasattr(model, "predict_proba"):
            decide(model.estimators_[0], x, rows)  # which refuses other probabilities
        return shapes.linear(x, rows, *model._stacked)
    if model._columns is not None:
        parts = zip(model.estimators_, model._columns, strict=True)
        every = np.arange(model.n_features_in_)
        return side_by_side(
            [decide(m, x.take(every[at]), None).scores for m, at in parts]
        )
    return side_by_side([decide(part, x, rows).scores for part in model.estimators_])


def _combine(model: Any, values: Tensor) -> Decision:
    """Turn function values into scores and, if the model has them, probabilities."""
    c, has_probabilities = model.fitted_classes_.size, hasattr(model, "predict_proba")
    calibrated, scores = getattr(model, "_is_calibrated", False), values
    if model._indicator_dtype is not None:
        probabilities = values.apply("Sigmoid")
    elif c == 2:
        probabilities = _softmax(values, c)
    elif model._scheme == "ovo":
        probabilities = (
            shapes.coupling(values, c) if has_probabilities or calibrated else values
        )
        coupled = calibrated or getattr(model, "_coupled", False)
        scores = probabilities.apply("Log") if coupled else shapes.votes(values, c)
    elif calibrated or isinstance(model, OneVsRest):
        logs = shapes.log_sigmoid(values)
        probabilities = _softmax(logs, c)
        scores = logs.apply("LogSoftmax", axis=1) if calibrated else values
    else:
        probabilities = _softmax(values, c)
    return Decision(scores, probabilities if has_probabilities else None)


def per_class(scores: Tensor, n_classes: int) -> Tensor:
    """Return a column for each class. With two, the second is the score itself."""
    return scores * [0.0, 1.0] if n_classes == 2 else scores


def _softmax(scores: Tensor, n_classes: int) -> Tensor:
    return per_class(scores, n_classes).apply("Softmax", axis=1)


def _widened(model: Any, found: Decision) -> Decision:
    """Give a column to each class that had no weight, as `Classifier` does."""
    c = model.fitted_classes_.size
    places = np.full(model.classes_.size, c)
    places[model._fitted] = np.arange(c)
    scores, probabilities = found.scores, found.probabilities
    if c == 2:
        scores = scores * [-0.5, 0.5]
    scores = side_by_side([scores, scores.reduce("Min") - 1.0]).take(places)
    if probabilities is not None:
        zeros = probabilities.take([0]) * 0.0
        probabilities = side_by_side([probabilities, zeros]).take(places)
    return Decision(scores, probabilities)


def _savings(model: Any, base: Decision) -> Tensor:
    assert base.probabilities is not None
    weights = model.costs_.max(axis=1, keepdims=True) - model.costs_
    constants = np.zeros(len(weights))
    if (fitted := getattr(model.estimator_, "_fitted", None)) is not None:
        absent = np.delete(np.arange(len(weights)), fitted)
        weights[:, absent], constants[absent] = 0.0, -1.0
    return _of_classes(base.probabilities.affine(weights, constants), model)


def rejected(model: Any, scores: Tensor) -> Tensor:
    """Return what `RejectOption.rejected` does, given the model's scores."""
    c, limit = model.classes_.size, model.margin + model._ties().width
    lead = scores.apply("Abs")
    if c > 2:
        # The best score leads by the least of its differences from the others.
        others = np.array([np.delete(np.arange(c), k) for k in range(c)])
        lead = (scores - scores.take(others).reduce("Max", 2, False)).reduce("Max")
    return lead.less(float(limit)).reshape()


def _of_another_package(model: Any, x: Tensor, rows: Array | None) -> Decision:
    # scikit-learn's linear classifiers share this one method.
    method = getattr(type(model), "decision_function", None)
    logistic = isinstance(model, LogisticRegression)
    if method is not LogisticRegression.decision_function or (
        hasattr(model, "predict_proba") and not logistic
    ):
        raise TypeError(
            f"{type(model).__name__} cannot be converted inside one of this package's "
            "wrappers: of other classifiers, only linear ones can. skl2onnx may "
            "convert it inside scikit-learn's own wrapper."
        )
    coef = model.coef_ if sparse.issparse(model.coef_) else np.atleast_2d(model.coef_)
    scores = shapes.linear(x, rows, coef, model.intercept_ + np.zeros(coef.shape[0]))
    return Decision(scores, _softmax(scores, model.classes_.size) if logistic else None)
