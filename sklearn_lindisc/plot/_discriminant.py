"""The regions of a classifier in the plane of two features."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch, Patch
from numpy.typing import ArrayLike

from .._utils.arrays import Array
from . import _style as style
from ._geometry import geometry_fields
from ._grid import axis_names, check_plane
from ._line import line_fields
from ._models import check_classifier, class_codes

# Beyond this ratio of the features' ranges, equal units would leave a thin strip.
_MOST_OBLONG = 3.0


@dataclass(kw_only=True, eq=False, repr=False)
class DiscriminantDisplay:
    """The regions of a classifier on one or two features, and their geometry.

    Create it with :meth:`from_estimator`. Lines are lists of (n, 2) arrays of vertices.

    Parameters
    ----------
    xx0, xx1 : ndarray of shape (grid_resolution, grid_resolution)
        The grid, as from ``numpy.meshgrid``.
    classes : ndarray of shape (n_classes,)
        The labels.
    response : ndarray of shape (grid_resolution, grid_resolution)
        The position in `classes` of the prediction at each node.
    probability : ndarray of shape (grid_resolution, grid_resolution), default=None
        That of the prediction, by which the regions are shaded.
    curves : ndarray of shape (grid_resolution, n_curves), default=None
        For one feature, the scores or probabilities along it. The grid then has only
        two rows, at the bottom and the top of the picture.
    boundary, margins, pieces : list of ndarray, default=()
        The lines between classes, an SVM's margins, and the borders of linear pieces.
    normal : ndarray of shape (2,), default=None
        The weights w of a hyperplane, in the units of the axes.
    support_vectors : ndarray of shape (n_support, 2), default=None
        The points to ring.
    ambiguous, rejected : ndarray of bool, default=None
        The nodes to hatch.
    points : ndarray of shape (n_samples, 2), default=None
        The rows to scatter.
    codes : ndarray of shape (n_samples,), default=None
        The position in `classes` of each row's label.
    xlabel, ylabel : str, default="x0" and "x1"
        The names of the features.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes.
    figure_ : matplotlib Figure
        Their figure.
    surface_ : matplotlib QuadMesh
        The coloured regions.
    scatter_ : list of matplotlib PathCollection
        The points of each class, if there are any.
    curves_ : list of matplotlib Line2D
        The curves, for one feature.
    boundary_, margins_, pieces_, normal_, support_vectors_, ambiguous_, rejected_, \
legend_ : matplotlib Artist or None
        Each part, or None if it is not drawn.

    Examples
    --------
    >>> from sklearn_lindisc import SupportVectorMachine
    >>> from sklearn_lindisc.plot import DiscriminantDisplay
    >>> X, y = [[0, 0], [1, 0], [2, 0], [0, 2]], [1, 1, 0, 0]
    >>> svm = SupportVectorMachine(kernel="linear", C=float("inf")).fit(X, y)
    >>> DiscriminantDisplay.from_estimator(svm, X, y).normal.round(6)
    array([-2., -2.])
    """

    xx0: Array
    xx1: Array
    classes: Array
    response: Array
    probability: Array | None = None
    curves: Array | None = None
    boundary: Sequence[Array] = ()
    margins: Sequence[Array] = ()
    pieces: Sequence[Array] = ()
    normal: Array | None = None
    support_vectors: Array | None = None
    ambiguous: Array | None = None
    rejected: Array | None = None
    points: Array | None = None
    codes: Array | None = None
    xlabel: str = "x0"
    ylabel: str = "x1"

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: ArrayLike,
        y: ArrayLike | None = None,
        *,
        shade: bool = False,
        grid_resolution: int = 400,
        legend: bool = True,
        ax: Any = None,
    ) -> Self:
        """Draw a fitted classifier over the range of some rows.

        Parameters
        ----------
        estimator : classifier
            Any fitted classifier, also in a pipeline or a search.
        X : {array-like, sparse matrix} of shape (n_samples, 2) or (n_samples, 1)
            The rows. A data frame's columns name the axes. For one feature, the second
            axis shows the discriminant functions.
        y : array-like of shape (n_samples,), default=None
            Their labels. Without them the rows only set the range.
        shade : bool, default=False
            Whether regions fade as the predicted class gets less probable. For one
            feature, the curves are then the probabilities.
        grid_resolution : int, default=400
            The number of nodes along each axis.
        legend : bool, default=True
            Whether to add a legend.
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        display : DiscriminantDisplay
            The drawn display.
        """
        check_classifier(estimator)
        points = check_plane(X, (1, 2))
        if points.shape[1] == 1:
            fields = line_fields(estimator, X, points[:, 0], y, grid_resolution, shade)
            return cls(**fields, xlabel=axis_names(estimator, X)[0]).plot(
                ax, legend=legend
            )
        fields = geometry_fields(estimator, X, grid_resolution, shade)
        if y is not None:
            codes = class_codes(fields["classes"], y, len(points))
            fields |= {"points": points, "codes": codes}
        xlabel, ylabel = axis_names(estimator, X)
        return cls(**fields, xlabel=xlabel, ylabel=ylabel).plot(ax, legend=legend)

    def plot(self, ax: Any = None, *, legend: bool = True) -> Self:
        """Draw the display.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.
        legend : bool, default=True
            Whether to add a legend.

        Returns
        -------
        display : DiscriminantDisplay
            This display.
        """
        self.ax_ = style.axes_or_new(ax)
        self.figure_ = self.ax_.figure
        self._entries: list[style.Entry] = []
        self._draw_regions()
        self._draw_classes()
        self.curves_ = self._draw_curves()
        self.boundary_ = self._lines(self.boundary, None, "k", 1.3, zorder=2.5)
        self.margins_ = self._lines(self.margins, "margin", "0.2", 0.9, linestyles="--")
        self.pieces_ = self._lines(self.pieces, "piece border", "0.55", 0.6)
        self.support_vectors_ = self._draw_support_vectors()
        self.normal_ = self._draw_normal()
        self.ambiguous_ = self._hatch(self.ambiguous, "ambiguous")
        self.rejected_ = self._hatch(self.rejected, "rejected")
        self.ax_.set_xlim(self.xx0.min(), self.xx0.max())
        self.ax_.set_ylim(self.xx1.min(), self.xx1.max())
        self.legend_ = None
        if legend:
            self.legend_ = style.draw_legend(self.ax_, self._entries, beside=ax is None)
        return self

    def _draw_regions(self) -> None:
        n = len(self.classes)
        tints = [style.tint(code) for code in range(n)]
        style.label_axes(self.ax_, self.xlabel, self.ylabel)
        colours: Any = {"cmap": ListedColormap(tints), "vmin": -0.5, "vmax": n - 0.5}
        values = self.response
        if self.probability is not None:
            # White is as unsure as a prediction can be.
            sureness = ((self.probability - 1 / n) / (1 - 1 / n)).clip(0, 1)[..., None]
            depths = 1 - np.array(tints)[self.response]
            colours, values = {}, 1 - style.SHADE_DEPTH * sureness * depths
        # Filled contours would show slivers of class 1 between classes 0 and 2.
        self.surface_ = self.ax_.pcolormesh(
            self.xx0,
            self.xx1,
            values,
            **colours,
            rasterized=True,
            zorder=-1,
        )

    def _draw_classes(self) -> None:
        self.scatter_ = []
        if self.points is None or self.codes is None:
            for code, label in enumerate(self.classes):
                swatch = Patch(facecolor=style.tint(code), edgecolor=style.colour(code))
                self._entries.append((swatch, str(label)))
        else:
            entries = style.draw_points(self.ax_, self.points, self.codes, self.classes)
            self.scatter_ = [artist for artist, _ in entries]
            self._entries += entries

    def _draw_curves(self) -> list[Any]:
        if self.curves is None:
            return []
        if self.ylabel == "probability":
            self.ax_.set_yticks(np.linspace(0, 1, 6))
        if self.curves.shape[1] > 1:
            return [
                self.ax_.plot(self.xx0[0], curve, color=style.colour(code))[0]
                for code, curve in enumerate(self.curves.T)
            ]
        self.ax_.axhline(0, color="0.55", linewidth=0.6)
        return self.ax_.plot(self.xx0[0], self.curves, color="0.15")

    def _lines(
        self,
        lines: Sequence[Array],
        name: str | None,
        colour: str,
        width: float,
        **more: Any,
    ) -> Any:
        if not len(lines):
            return None
        drawn = style.draw_lines(
            self.ax_, lines, colors=colour, linewidths=width, **more
        )
        if name:
            self._entries.append((drawn, name))
        return drawn

    def _draw_support_vectors(self) -> Any:
        if self.support_vectors is None or not len(self.support_vectors):
            return None
        n = len(self.support_vectors if self.points is None else self.points)
        area = style.point_area(n)
        rings = self.ax_.scatter(
            *self.support_vectors.T,
            s=4 * area,
            facecolors="none",
            edgecolors="k",
            linewidths=0.2 + area / 40,
            zorder=3,
        )
        self._entries.append((rings, "support vector"))
        return rings

    def _draw_normal(self) -> Any:
        if self.normal is None or not len(self.boundary):
            return None
        spans = np.array([np.ptp(self.xx0), np.ptp(self.xx1)])
        # w looks perpendicular only in equal units. Where those do not fit, the arrow
        # is w for the features as the axes scale them, and the legend says so.
        equal = spans.max() <= _MOST_OBLONG * spans.min()
        units = np.full(2, spans.min()) if equal else spans
        self.ax_.set_aspect(units[0] / units[1], adjustable="box")
        seen = self.normal * units
        step = 0.2 * units * seen / np.hypot(*seen)
        vertices = np.vstack(self.boundary)
        along = (vertices / units) @ [-seen[1], seen[0]]
        foot = (vertices[along.argmin()] + vertices[along.argmax()]) / 2
        arrow = FancyArrowPatch(
            tuple(foot),
            tuple(foot + step),
            arrowstyle="-|>",
            mutation_scale=14,
            shrinkA=0,
            shrinkB=0,
            color="k",
            linewidth=1.5,
            zorder=4,
        )
        key = Line2D([], [], color="k", marker=">", markersize=5)
        self._entries.append((key, "normal w" if equal else "normal (axes rescaled)"))
        return self.ax_.add_patch(arrow)

    def _hatch(self, mask: Array | None, kind: str) -> Any:
        if mask is None or not mask.any():
            return None
        look = style.hatching(kind)
        area = self.ax_.contourf(
            self.xx0,
            self.xx1,
            1.0 * mask,
            [0.5, 1.5],
            colors=[look["facecolor"]],
            hatches=[look["hatch"]],
        )
        area.set(edgecolor=look["edgecolor"], linewidth=0)
        self._entries.append((Patch(**look, linewidth=0), kind))
        return area
