"""What the displays look like: colours, markers, text and legends."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.colors import to_rgb

from .._utils.arrays import Array

# Okabe and Ito's palette. Seven colours and ten shapes give seventy distinct pairs.
_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442")
_MARKERS = "os^DvPX<*>"
# A shaded region that is certain is this many times as deep as a plain one.
SHADE_DEPTH = 2.2
HATCHES = {"ambiguous": "////", "rejected": r"\\\\"}

Entry = tuple[Any, str]  # an artist, and its text in the legend


def colour(code: int) -> str:
    return _COLOURS[code % len(_COLOURS)]


def marker(code: int) -> str:
    return _MARKERS[code % len(_MARKERS)]


def tint(code: int) -> tuple[float, float, float]:
    red, green, blue = (0.8 + 0.2 * channel for channel in to_rgb(colour(code)))
    return red, green, blue


def as_typed(text: Any) -> str:
    """Keep matplotlib from reading the user's text as a formula."""
    parsed = plt.rcParams["text.parse_math"]
    return str(text).replace("$", r"\$") if parsed else str(text)


def axes_or_new(ax: Any) -> Any:
    return plt.subplots(layout="constrained")[1] if ax is None else ax


def label_axes(ax: Any, xlabel: str, ylabel: str) -> None:
    """Name the axes, unless their owner already has."""
    if not ax.get_xlabel():
        ax.set_xlabel(as_typed(xlabel))
    if not ax.get_ylabel():
        ax.set_ylabel(as_typed(ylabel))


def hatching(kind: str) -> dict[str, Any]:
    return {"facecolor": (1, 1, 1, 0.5), "edgecolor": "0.55", "hatch": HATCHES[kind]}


def draw_lines(ax: Any, lines: Sequence[Array], **style: Any) -> Any:
    return ax.add_collection(LineCollection(lines, **style), autolim=False)


def point_area(n_points: int) -> float:
    return float(np.clip(4000 / max(n_points, 1), 9, 28))


def draw_points(ax: Any, points: Array, codes: Array, classes: Array) -> list[Entry]:
    """Scatter each class in its own colour and shape."""
    area = point_area(len(points))
    return [
        (
            ax.scatter(
                *points[codes == code].T,
                s=area,
                color=colour(code),
                marker=marker(code),
                edgecolors="0.1",
                linewidths=area / 60,
                zorder=3,
            ),
            str(label),
        )
        for code, label in enumerate(classes)
    ]


def draw_legend(ax: Any, entries: Sequence[Entry], *, beside: bool) -> Any:
    """Add a legend, `beside` the axes only if the figure is ours to lay out."""
    place = {"loc": "upper left", "bbox_to_anchor": (1.01, 1), "frameon": False}
    legend = ax.legend(
        [artist for artist, _ in entries],
        # matplotlib drops labels that start with an underscore, so they are set later.
        ["label"] * len(entries),
        ncols=1 + (len(entries) - 1) // 20,
        fontsize="small",
        **(place if beside else {"loc": "best"}),
    )
    for text, (_, label) in zip(legend.get_texts(), entries, strict=True):
        text.set_text(as_typed(label))
    for handle in legend.legend_handles:
        # Crowded points are drawn too small to tell their shapes apart in a key.
        if isinstance(handle, PathCollection):
            handle.set_sizes(np.maximum(handle.get_sizes(), 30))
    if beside:
        width, height = ax.figure.get_size_inches()
        extra = legend.get_window_extent().width / ax.figure.dpi
        ax.figure.set_size_inches(width + max(extra - 1, 0), height)
    return legend
