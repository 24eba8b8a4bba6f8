"""Sampling functions over the plane of two features, and tracing their level lines."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self, cast

import numpy as np
from contourpy import contour_generator
from scipy import sparse
from sklearn.utils import check_array

from .._base.param_validation import check_number
from .._utils.arrays import Array, dense


def as_array(rows: Any) -> Array:
    """Return what a transformer gave, sparse or a data frame, as a dense array."""
    return dense(rows) if sparse.issparse(rows) else np.asarray(rows, np.float64)


def check_plane(X: Any, widths: tuple[int, ...] = (2,)) -> Array:
    """Return rows of two numeric features as a dense array."""
    shape = np.shape(X)
    if len(shape) != 2 or shape[1] not in widths:
        allowed = " or ".join(map(str, widths))
        raise ValueError(
            f"A boundary is drawn over exactly {allowed} features, but "
            f"X has shape {shape}. "
            "Fit on two columns, or see all of them through a FisherDiscriminant with "
            "ProjectionDisplay."
        )
    return dense(check_array(X, accept_sparse="csr", dtype=np.float64, input_name="X"))


def axis_names(estimator: Any, X: Any) -> list[str]:
    names = getattr(X, "columns", getattr(estimator, "feature_names_in_", ["x0", "x1"]))
    return [str(name) for name in names]


def limits(values: Array) -> tuple[float, float]:
    """Return a range a little wider than the values, whatever their unit."""
    low, high = float(values.min()), float(values.max())
    pad = 0.1 * (high - low or abs(high) or 1.0)
    return low - pad, high + pad


def ticks(values: Array, resolution: int) -> Array:
    check_number("grid_resolution", resolution, above=1, at_most=3000, integer=True)
    return np.linspace(*limits(values), resolution)


def like(X: Any, points: Array) -> Any:
    """Return points as a data frame with the columns of X, if X is one."""
    if not hasattr(X, "columns"):
        return points
    return type(X)(dict(zip(X.columns, points.T, strict=True)))


@dataclass(frozen=True)
class Grid:
    """The nodes of a mesh, also as `points` and as `rows` in the form the user gave."""

    xx0: Array
    xx1: Array
    points: Array
    rows: Any

    @classmethod
    def around(cls, X: Any, resolution: int) -> Self:
        xx0, xx1 = np.meshgrid(*(ticks(x, resolution) for x in check_plane(X).T))
        points = np.column_stack([xx0.ravel(), xx1.ravel()])
        return cls(xx0, xx1, points, like(X, points))

    def zero_lines(self, values: Array) -> list[Array]:
        """Return the polylines along which values on the nodes change sign."""
        field = np.reshape(values, self.xx0.shape)
        tracer = contour_generator(self.xx0, self.xx1, field, line_type="Separate")
        return cast(list[Array], tracer.lines(0.0))

    def outlines(self, function: Callable[[int], Array], n: int) -> list[Array]:
        """Outline where each of n functions is the highest, holding one at a time."""

        def finite(k: int) -> Array:
            # A class of prior zero scores minus infinity.
            return np.clip(np.asarray(function(k), np.float64), -1e150, 1e150)

        if n == 2:
            return self.zero_lines(finite(1) - finite(0))
        best = second = np.full(self.xx0.size, -1e150)
        winner = np.zeros(self.xx0.size, np.intp)
        for k in range(n):
            values = finite(k)
            winner[values > best] = k
            second = np.maximum(second, np.minimum(best, values))
            best = np.maximum(best, values)
        return [
            line
            for k in np.unique(winner)
            for line in self.zero_lines(finite(k) - np.where(winner == k, second, best))
        ]


def affine_fit(points: Array, values: Array) -> tuple[Array, Array] | None:
    """Return w and b if `values` are ``points @ w + b`` and not constant, else None."""
    centre, spans = points.mean(axis=0), np.ptp(points, axis=0)
    # Any values at all are affine on d + 1 points.
    enough = len(points) > points.shape[1] + 1 and spans.all()
    if not (enough and np.isfinite(values).all() and np.ptp(values, axis=0).any()):
        return None
    scaled, level = (points - centre) / spans, values.mean(axis=0)
    slopes = np.linalg.lstsq(scaled, values - level)[0]
    # Far above rounding, even at large offsets, and far below a pixel.
    if np.abs(scaled @ slopes + level - values).max() > 1e-5 * np.ptp(values):
        return None
    w = (slopes.T / spans).T
    return w, level - centre @ w
