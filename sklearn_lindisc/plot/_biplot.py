"""Feature arrows, class means and ellipses, on Fisher's axes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.patches import Polygon
from scipy.special import fdtri

from .._closed_form.scatter import class_sums
from .._utils.arrays import Array
from . import _style as style
from ._grid import as_array


def class_means(Z: Array, codes: Array, n_classes: int) -> Array:
    """Return the mean of each class's rows, or NaN if it has none."""
    counts = np.bincount(codes, minlength=n_classes)
    sums = class_sums(Z, codes, np.ones(codes.size), n_classes)
    return sums / np.where(counts, counts, np.nan)[:, None]


def feature_arrows(
    rows: Any, Z: Array, codes: Array, names: Sequence[Any], most: int
) -> list[tuple[str, Array]]:
    """Return the features that correlate most with the axes, within classes."""
    X, c = as_array(rows), codes.max() + 1
    # From one of their own values, constant columns have no spread at all.
    X, Z = (A - class_means(A, codes, c)[codes] for A in (X - X[0], Z))
    lengths = np.outer(np.linalg.norm(X, axis=0), np.linalg.norm(Z, axis=0))
    correlations = X.T @ Z / np.where(lengths > 0, lengths, np.inf)
    sizes = np.linalg.norm(correlations, axis=1)
    longest = np.sort((-sizes).argsort(kind="stable")[:most])
    return [(str(names[j]), correlations[j]) for j in longest if sizes[j]]


def class_ellipses(Z: Array, codes: Array, kind: str, level: float) -> dict[int, Array]:
    """Return outlines, by Hotelling's T-squared, for the classes that have enough rows.

    One holds a new row of its class, or else the true mean, with the chance `level`. On
    one axis, an outline is the two ends of an interval.
    """
    outlines, p = {}, Z.shape[1]
    angles = np.linspace(0, 2 * np.pi, 120)
    circle = (
        np.column_stack([np.cos(angles), np.sin(angles)]) if p == 2 else [[-1], [1]]
    )
    for code in np.flatnonzero(np.bincount(codes) > p):
        n = len(own := Z[codes == code])
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(own.T)))
        squared = (
            p * (n - 1) / (n - p) * fdtri(p, n - p, level) * (1 / n + (kind == "rows"))
        )
        outlines[int(code)] = (
            own.mean(axis=0) + circle * np.sqrt(squared * variances.clip(0)) @ axes.T
        )
    return outlines


def draw_means(ax: Any, means: Array) -> Any:
    look = {"s": 130, "marker": "X", "edgecolors": "k", "linewidths": 1.2, "zorder": 5}
    return ax.scatter(*means.T, c=[style.colour(k) for k in range(len(means))], **look)


def draw_ellipse(ax: Any, outline: Array, code: int) -> Any:
    """Draw an outline or, from two points, a bar."""
    look: dict[str, Any] = {
        "edgecolor": style.colour(code),
        "linewidth": 1.6,
        "zorder": 3.5,
    }
    if len(outline) == 2:
        look |= {"edgecolor": "k", "zorder": 4}
    return ax.add_artist(Polygon(outline, fill=False, **look))


def draw_arrows(ax: Any, arrows: Sequence[tuple[str, Array]]) -> list[Any]:
    """Draw the arrows from the origin, as long as the axes' present limits allow."""
    tips = np.array([tip for _, tip in arrows])
    low, high = np.transpose([ax.get_xlim(), ax.get_ylim()])
    room = np.abs(np.where(tips > 0, high, low)).clip(min=0.2 * (high - low))
    tips = tips * 0.8 / (np.abs(tips) / room).max()
    drawn, taken = [], np.empty((0, 2))
    for k in tips[:, 1].argsort():
        tip, (x, y) = tips[k], (tips[k] - low) / (high - low)
        look = {"arrowstyle": "-|>", "color": "0.15", "shrinkA": 0, "shrinkB": 0}
        ax.annotate("", tip, (0, 0), arrowprops=look, zorder=6, annotation_clip=False)
        # A name moves up until it is clear of those below it.
        y += 0.03 * np.sign(tip[1])
        y = max(y, taken[np.abs(taken[:, 0] - x) < 0.25, 1].max(initial=-1) + 0.045)
        taken = np.vstack([taken, [x, y]])
        name = ax.annotate(
            style.as_typed(arrows[k][0]),
            tip,
            (x, y),
            textcoords="axes fraction",
            ha="left" if tip[0] > 0 else "right",
            va="center",
            arrowprops={"arrowstyle": "-", "color": "0.4", "linewidth": 0.4},
            fontsize="small",
            bbox={"facecolor": "w", "alpha": 0.7, "linewidth": 0, "pad": 1},
            zorder=6,
        )
        # A long name slides back until it lies within the axes.
        box = name.get_window_extent().transformed(ax.transAxes.inverted())
        name.set_x(x + max(0.01 - box.x0, 0) - max(box.x1 - 0.99, 0))
        drawn.append(name)
    return drawn
