"""What a classifier does in the plane, measured through whatever surrounds it."""

from typing import Any

import numpy as np
from scipy.spatial import KDTree

from .._utils.arrays import Array, dense
from ..piecewise import PiecewiseLinearDiscriminant
from ..svm import SupportVectorMachine
from ._grid import Grid, affine_fit, as_array, check_plane
from ._models import Layer, class_codes, fitted_classes, layers, parts, splits_of


def geometry_fields(
    estimator: Any, X: Any, resolution: int, shade: bool = False
) -> dict[str, Any]:
    """Return the geometric fields of a `DiscriminantDisplay`."""
    grid, nested = Grid.around(X, resolution), layers(estimator)
    core, classes = nested[-1], np.asarray(estimator.classes_)
    codes = class_codes(classes, estimator.predict(grid.rows))
    scores = _class_scores(estimator, grid, codes)
    return {
        "xx0": grid.xx0,
        "xx1": grid.xx1,
        "classes": classes,
        "response": codes.reshape(grid.xx0.shape),
        "probability": _winning_probability(estimator, grid, codes) if shade else None,
        "boundary": grid.outlines(
            lambda k: codes == k if scores is None else scores[:, k], classes.size
        ),
        "normal": _normal(core, grid) if classes.size == 2 else None,
        "margins": _margins(core, grid),
        "support_vectors": _support_vectors(core, X),
        "pieces": _pieces(core, grid),
        # With two classes only the boundary itself is ambiguous.
        "ambiguous": _mask(nested, "ambiguous", grid) if classes.size > 2 else None,
        "rejected": _mask(nested, "rejected", grid),
    }


def _winning_probability(estimator: Any, grid: Grid, codes: Array) -> Array:
    """Return the probability of the predicted class at each node."""
    chances = probabilities(estimator, grid.rows)
    return chances[np.arange(codes.size), codes].reshape(grid.xx0.shape)


def probabilities(estimator: Any, rows: Any) -> Array:
    if not hasattr(estimator, "predict_proba"):
        raise ValueError(
            "shade=True needs predict_proba. An SVM has it with probability=True."
        )
    return np.asarray(estimator.predict_proba(rows))


def _class_scores(estimator: Any, grid: Grid, codes: Array) -> Array | None:
    """Return scores that place the boundary between the nodes, if any decide."""
    for method in ("decision_function", "predict_proba"):
        if hasattr(estimator, method):
            scores = np.asarray(getattr(estimator, method)(grid.rows))
            if scores.ndim == 1:
                scores = np.column_stack([-scores, scores])
            if np.array_equal(scores.argmax(axis=1), codes):
                return scores
    return None


def _normal(core: Layer, grid: Grid) -> Array | None:
    # Measured and not read from coef_, so that it is in the plotted units.
    if not hasattr(core.model, "decision_function"):
        return None
    fit = affine_fit(grid.points, core.ask("decision_function", grid.rows))
    return None if fit is None else fit[0]


def _mask(nested: list[Layer], method: str, grid: Grid) -> Array | None:
    for layer in nested:
        if hasattr(layer.model, method):
            return layer.ask(method, grid.rows).reshape(grid.xx0.shape)
    return None


def _is_machine(layer: Layer) -> bool:
    return hasattr(layer.model, "support_vectors_")


def _margins(core: Layer, grid: Grid) -> list[Array]:
    """Outline, for each class, where it clears the margin of all its problems."""
    machines, splits = parts(core), splits_of(core.model)
    if isinstance(core.model, SupportVectorMachine) and _is_machine(core):
        machines = [Layer(model, core.before) for model in core.model._sub_models()]
    if len(machines) != len(splits) or not all(map(_is_machine, machines)):
        return []
    codes = np.arange(len(fitted_classes(core.model)))
    least = np.full((codes.size, grid.xx0.size), np.inf)
    for machine, split in zip(machines, splits, strict=True):
        values, signs = machine.ask("decision_function", grid.rows), split.signs(codes)
        if hasattr(model := machine.model, "sigmoid_coef_"):
            values = (values - model.sigmoid_intercept_) / model.sigmoid_coef_
        for code in signs.nonzero()[0]:
            np.minimum(least[code], signs[code] * values, out=least[code])
    return [line for values in least for line in grid.zero_lines(values - 1)]


def _support_vectors(core: Layer, X: Any) -> Array | None:
    found = []
    for machine in filter(_is_machine, parts(core)):
        vectors = dense(machine.model.support_vectors_)
        if not machine.before:
            found.append(vectors)
        elif vectors.size:
            # A transformer may have no inverse, so find the rows that it maps to them.
            rows = as_array(machine.rows(X))
            spans = np.ptp(np.vstack([rows, vectors]), axis=0)
            spans[spans == 0] = 1.0
            gaps = KDTree(vectors / spans).query(rows / spans, p=np.inf)[0]
            found.append(check_plane(X)[gaps < 1e-6])
    return np.unique(np.vstack(found), axis=0) if found else None


def _pieces(core: Layer, grid: Grid) -> list[Array]:
    model = core.model
    if not isinstance(model, PiecewiseLinearDiscriminant):
        return []
    rows = as_array(core.rows(grid.rows))
    return grid.outlines(
        lambda k: rows @ model.coef_[k] + model.intercept_[k], model.intercept_.size
    )
