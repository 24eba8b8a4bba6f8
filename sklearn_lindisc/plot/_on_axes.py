"""A Fisher model's decisions, as a function of its axes alone."""

import copy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.optimize import bisect
from sklearn.base import clone

from .._base.multiclass import winners
from .._base.probability import softmax
from .._utils.arrays import Array
from ..decisions import MinimumRisk, RejectOption
from ..fisher import FisherDiscriminant
from ._grid import affine_fit
from ._models import Layer


@dataclass(frozen=True)
class OnAxes:
    """A Fisher model as a classifier of projected rows."""

    classes_: Array
    w: Array
    b: Array

    @classmethod
    def of(cls, model: Any, rows: Any, Z: Array) -> Self | None:
        """Return None if the model's scores depend on more than the axes in Z."""
        scores = model.decision_function(rows)
        fit = affine_fit(Z, scores)
        return None if fit is None else cls(model.classes_, *fit)

    def decision_function(self, Z: Array) -> Array:
        return Z @ self.w + self.b

    def predict(self, Z: Array) -> Array:
        return self.classes_[winners(self.decision_function(Z))]

    def predict_proba(self, Z: Array) -> Array:
        return softmax(self.decision_function(Z).reshape(len(Z), -1))


def projector(core: Layer) -> Layer:
    """Return the last step that projects on discriminant axes."""
    steps = [Layer(step, core.before[:k]) for k, step in enumerate(core.before)]
    for layer in [core, *reversed(steps)]:
        needed = ("classes_", "transform", "explained_variance_ratio_")
        if all(hasattr(layer.model, name) for name in needed):
            return layer
    raise TypeError(
        "ProjectionDisplay needs a FisherDiscriminant or KernelFisherDiscriminant, "
        f"and {type(core.model).__name__} has no discriminant axes."
    )


def wrapped_like(nested: list[Layer], inner: OnAxes, classes: Array) -> Any:
    """Put copies of the user's decision rules around the model on the axes."""
    # Inside a two-class OneVsOne or OneVsRest, the labels are 0 and 1.
    rule: Any = OnAxes(classes, inner.w, inner.b)
    for layer in reversed(nested):
        if isinstance(layer.model, RejectOption | MinimumRisk):
            wrapper = copy.copy(layer.model)
            wrapper.estimator_, wrapper.classes_ = rule, classes
            rule = wrapper
    return rule


def reach(Z: Array) -> tuple[float, float]:
    # A cut further than this from the rows would squeeze them out of the picture.
    return Z.min() - np.ptp(Z), Z.max() + np.ptp(Z)


def changes(decide: Any, Z: Array) -> Array:
    """Return the places on or near the rows' one axis where a decision changes."""
    return crossings(decide, np.linspace(*reach(Z), 10_000))


def crossings(decide: Any, z: Array) -> Array:
    """Return where a decision changes between some rising values of one column."""
    decided = decide(z[:, None])

    def side(at: float, left: Any) -> float:
        return 1.0 if decide(np.array([[at]]))[0] == left else -1.0

    steps = (decided[1:] != decided[:-1]).nonzero()[0]
    return np.array(
        [bisect(side, z[k], z[k + 1], (decided[k],), 1e-12 * np.ptp(z)) for k in steps]
    )


def rival_cuts(model: Any, threshold: str, rows: Any, codes: Array, Z: Array) -> Array:
    if not isinstance(model, FisherDiscriminant) or model.classes_.size != 2:
        raise ValueError("compare needs a FisherDiscriminant on two classes.")
    rival = (
        clone(model).set_params(threshold=threshold).fit(rows, model.classes_[codes])
    )
    rule = OnAxes.of(rival, rows, Z)
    if rule is None:
        raise ValueError(
            "compare refits the model, and these rows give another axis. Pass the X "
            "and y that it was fitted on."
        )
    return changes(rule.predict, Z)
