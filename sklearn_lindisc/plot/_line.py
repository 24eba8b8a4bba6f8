"""What a classifier does along a single feature."""

from typing import Any

import numpy as np

from .._utils.arrays import Array
from ._geometry import probabilities
from ._grid import like, limits, ticks
from ._models import class_codes, layers
from ._on_axes import crossings


def line_fields(
    estimator: Any, X: Any, x: Array, y: Any, resolution: int, shade: bool
) -> dict[str, Any]:
    """Return the fields of a `DiscriminantDisplay` whose second axis is the score."""
    nodes, classes = ticks(x, resolution), np.asarray(estimator.classes_)
    rows, name = like(X, nodes[:, None]), "discriminant function"
    if shade or not hasattr(estimator, "decision_function"):
        curves, name = probabilities(estimator, rows), "probability"
    else:
        curves = np.asarray(estimator.decision_function(rows)).reshape(nodes.size, -1)
    # The rows lie in a strip for each class, below the curves.
    low, high = limits(np.append(curves[np.isfinite(curves)], 0.0))
    strip = (high - low) * min(0.05, 0.4 / classes.size)
    ends = low - strip * (classes.size + 1) * (y is not None), high
    xx0, xx1 = np.meshgrid(nodes, ends)
    cuts = crossings(lambda at: estimator.predict(like(X, at)), nodes)
    fields = {
        "xx0": xx0,
        "xx1": xx1,
        "classes": classes,
        "response": np.tile(class_codes(classes, estimator.predict(rows)), (2, 1)),
        "curves": curves,
        "boundary": [np.column_stack([[cut, cut], ends]) for cut in cuts],
        "ylabel": name,
    }
    for layer in layers(estimator):
        if hasattr(layer.model, "rejected"):
            fields["rejected"] = np.tile(layer.ask("rejected", rows), (2, 1))
    if y is not None:
        codes = class_codes(classes, y, x.size)
        fields |= {
            "codes": codes,
            "points": np.column_stack([x, low - strip * (codes + 1)]),
        }
    return fields
