"""Finding the model inside pipelines, searches and wrappers."""

from dataclasses import dataclass
from typing import Any

from sklearn.base import is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from .._base.classifier import Classifier
from .._base.label_validation import encode, positions
from .._base.multiclass import Split, make_splits
from .._utils.arrays import Array
from ..decisions import MinimumRisk, RejectOption
from ..multiclass import OneVsOne, OneVsRest


@dataclass(frozen=True)
class Layer:
    """A model, and the transformers that the user's rows pass on their way to it."""

    model: Any
    before: tuple[Any, ...] = ()

    def rows(self, X: Any) -> Any:
        for step in self.before:
            X = step.transform(X)
        return X

    def feature_names(self, X: Any) -> Any:
        """Name the columns that reach the model, from those of the user's rows."""
        names = getattr(X, "columns", None)
        for step in self.before:
            named = hasattr(step, "get_feature_names_out")
            names = step.get_feature_names_out(names) if named else None
        every = range(self.model.n_features_in_)
        return [f"x{j}" for j in every] if names is None else list(names)

    def ask(self, method: str, X: Any) -> Array:
        return getattr(self.model, method)(self.rows(X))


def check_classifier(estimator: Any) -> None:
    check_is_fitted(estimator)
    if not is_classifier(estimator):
        raise TypeError(f"estimator must be a fitted classifier; got {estimator!r}.")


def refuse_compact(model: Any, what: str) -> None:
    if isinstance(model, Classifier):
        model._require_whole(what)


def layers(model: Any, before: tuple[Any, ...] = ()) -> list[Layer]:
    """List a model and those nested in it, from the outside in."""
    here = [Layer(model, before)]
    if isinstance(model, Pipeline):
        *steps, last = (step for _, step in model.steps)
        return layers(last, before + tuple(s for s in steps if hasattr(s, "transform")))
    if isinstance(model, FrozenEstimator):
        return layers(model.estimator, before)
    if isinstance(model, RejectOption | MinimumRisk):
        return here + layers(model.estimator_, before)
    if isinstance(model, OneVsOne | OneVsRest) and len(model.estimators_) == 1:
        return here + layers(model.estimators_[0], before)
    if hasattr(model, "best_estimator_"):
        return here + layers(model.best_estimator_, before)
    return here


def parts(core: Layer) -> list[Layer]:
    """Return the two-class models of a multi-class wrapper, or else the model."""
    if isinstance(core.model, OneVsOne | OneVsRest):
        return [layers(part, core.before)[-1] for part in core.model.estimators_]
    return [core]


def fitted_classes(model: Any) -> Array:
    """Return the classes that a model's attributes describe."""
    return getattr(model, "fitted_classes_", model.classes_)


def splits_of(model: Any) -> list[Split]:
    """List a model's two-class problems, in the order of its attributes."""
    pairs = isinstance(model, OneVsOne) or getattr(model, "multi_class_", "") == "ovo"
    return make_splits("ovo" if pairs else "ovr", len(fitted_classes(model)))


def class_codes(classes: Array, y: Any, n_rows: int | None = None) -> Array:
    """Return the position of each label in `classes`."""
    labels, codes = encode(y)
    if n_rows not in (None, codes.size):
        raise ValueError(f"X has {n_rows} rows, but y has {codes.size} labels.")
    return positions(classes, labels)[codes]
