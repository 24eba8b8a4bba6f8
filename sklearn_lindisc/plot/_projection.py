"""The classes on Fisher's axes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import cycle
from typing import Any, Self

import numpy as np
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from .._base.param_validation import check_number, check_option
from .._utils.arrays import Array
from . import _biplot
from . import _style as style
from ._discriminant import DiscriminantDisplay
from ._geometry import geometry_fields
from ._grid import as_array, limits
from ._models import check_classifier, class_codes, fitted_classes, layers
from ._on_axes import OnAxes, changes, projector, reach, rival_cuts, wrapped_like


@dataclass(kw_only=True, eq=False, repr=False)
class ProjectionDisplay:
    """The classes along Fisher's axis with the thresholds, or on the first two axes.

    Create it with :meth:`from_estimator`.

    Parameters
    ----------
    projected : ndarray of shape (n_samples, 1) or (n_samples, 2)
        The rows on the axes, as ``transform`` gives them.
    codes : ndarray of shape (n_samples,)
        The position in `classes` of each row's label.
    classes : ndarray of shape (n_classes,)
        The labels.
    axis_names : list of str
        The name of each axis.
    thresholds : dict, default={}
        On one axis: for each name in the legend, an array of cuts.
    rejected : ndarray of shape (n_intervals, 2), default=None
        On one axis: the intervals to hatch.
    regions : DiscriminantDisplay, default=None
        On two axes: the regions with the points, if these axes alone decide.
    means : ndarray of shape (n_classes, 1) or (n_classes, 2), default=None
        The class means to mark.
    ellipses : dict, default={}
        For a position in `classes`, the points of an outline, or an interval's ends.
    arrows : list of (str, ndarray of shape (2,)), default=()
        The name of a feature, and its correlations with the axes within classes.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes.
    figure_ : matplotlib Figure
        Their figure.
    scatter_ : list of matplotlib PathCollection
        The points of each class. On one axis they lie below the histograms.
    histograms_ : list of matplotlib StepPatch
        On one axis, the counts of each class.
    thresholds_ : dict of list of matplotlib Line2D
        The lines of `thresholds`.
    means_ : matplotlib PathCollection or None
        The class means.
    ellipses_ : list of matplotlib Polygon
        The ellipses.
    arrows_ : list of matplotlib Annotation
        The features' names, each of which points at the tip of its arrow.
    legend_ : matplotlib Legend or None
        The legend.

    Examples
    --------
    >>> from sklearn_lindisc import FisherDiscriminant
    >>> from sklearn_lindisc.plot import ProjectionDisplay
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> model = FisherDiscriminant().fit(X, y)
    >>> ProjectionDisplay.from_estimator(model, X, y).axis_names
    ['Fisher axis 1 (99.1%)', 'Fisher axis 2 (0.9%)']
    """

    projected: Array
    codes: Array
    classes: Array
    axis_names: Sequence[str]
    thresholds: dict[str, Array] = field(default_factory=dict)
    rejected: Array | None = None
    regions: DiscriminantDisplay | None = None
    means: Array | None = None
    ellipses: dict[int, Array] = field(default_factory=dict)
    arrows: Sequence[tuple[str, Array]] = ()

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: ArrayLike,
        y: ArrayLike,
        *,
        compare: Sequence[str] = (),
        arrows: bool | int = False,
        means: bool = False,
        ellipses: str | None = None,
        level: float = 0.95,
        shade: bool = False,
        legend: bool = True,
        ax: Any = None,
    ) -> Self:
        """Project rows on a fitted model's first axis, or first two if it has more.

        Thresholds or regions are drawn if the axes shown decide the class alone.

        Parameters
        ----------
        estimator : classifier
            A fitted ``FisherDiscriminant`` or ``KernelFisherDiscriminant``, also in a
            pipeline, a search, ``RejectOption`` or ``MinimumRisk``.
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Their labels.
        compare : list of str, default=()
            Other values of ``FisherDiscriminant``'s `threshold`, whose cuts are drawn
            too. Each is a refit, so X and y must be the unweighted training data.
        arrows : bool or int, default=False
            Make a biplot, with an arrow for this many features; True means up to ten.
            Those are chosen that correlate most with the two axes, within classes.
        means : bool, default=False
            Whether to mark the class means.
        ellipses : {"means", "rows"}, default=None
            Draw each class's confidence region for its mean, or the region in which a
            new row of it will fall, if the class is Gaussian.
        level : float, default=0.95
            The probability of those regions.
        shade : bool, default=False
            Whether regions on two axes, which need three classes, fade as the predicted
            class gets less probable.
        legend : bool, default=True
            Whether to add a legend.
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        display : ProjectionDisplay
            The drawn display.
        """
        check_classifier(estimator)
        check_number("arrows", arrows, at_least=0, integer=True, also=(False, True))
        check_number("level", level, above=0, at_most=1 - 1e-9)
        nested, classes = layers(estimator), np.asarray(estimator.classes_)
        fisher = projector(nested[-1])
        rows = fisher.rows(X)
        Z = as_array(fisher.model.transform(rows))[:, :2]
        codes = class_codes(classes, y, len(Z))
        shares = fisher.model.explained_variance_ratio_[:2]
        names = [f"Fisher axis {k} ({share:.1%})" for k, share in enumerate(shares, 1)]
        if fitted_classes(nested[-1].model).size == 2:
            names = ["Fisher axis"]
        display = cls(projected=Z, codes=codes, classes=classes, axis_names=names)
        if means:
            display.means = _biplot.class_means(Z, codes, classes.size)
        if ellipses is not None:
            check_option("ellipses", ellipses, ("means", "rows"))
            display.ellipses = _biplot.class_ellipses(Z, codes, ellipses, level)
        if arrows and Z.shape[1] < 2:
            raise ValueError("Arrows need two axes, and so three classes or more.")
        if arrows:
            features, most = fisher.feature_names(X), 10 if arrows is True else arrows
            display.arrows = _biplot.feature_arrows(rows, Z, codes, features, most)
        rule = OnAxes.of(fisher.model, rows, Z) if fisher is nested[-1] else None
        if rule is not None:
            display._add_decisions(wrapped_like(nested, rule, classes), shade)
        for name in [compare] if isinstance(compare, str) else compare:
            display.thresholds[name] = rival_cuts(fisher.model, name, rows, codes, Z)
        return display.plot(ax, legend=legend)

    @property
    def _extent(self) -> Array:
        """The points to keep in view. The ellipse of a tiny class may be far larger."""
        Z = self.projected
        room = np.ptp(Z, axis=0) / 2
        near = Z.min(axis=0) - room, Z.max(axis=0) + room
        return np.vstack([Z, *self.ellipses.values()]).clip(*near)

    def _add_decisions(self, rule: Any, shade: bool) -> None:
        Z = self.projected
        if Z.shape[1] == 2:
            self.regions = DiscriminantDisplay(
                **geometry_fields(rule, self._extent, 400, shade),
                points=Z,
                codes=self.codes,
            )
            self.regions.xlabel, self.regions.ylabel = self.axis_names
            return
        self.thresholds["threshold"] = changes(rule.predict, Z)
        if hasattr(rule, "rejected"):
            low, high = reach(Z)
            ends = np.r_[low, changes(rule.rejected, Z), high]
            inside = rule.rejected((ends[:-1] + ends[1:])[:, None] / 2)
            self.rejected = np.column_stack([ends[:-1], ends[1:]])[inside]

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
        display : ProjectionDisplay
            This display.
        """
        self.histograms_: list[Any] = []
        self.thresholds_: dict[str, list[Any]] = {}
        if self.regions is not None:
            drawn = self.regions.plot(ax, legend=legend)
            self.ax_, self.figure_ = drawn.ax_, drawn.figure_
            self.scatter_, self.legend_ = drawn.scatter_, drawn.legend_
            return self._draw_summaries()
        self.ax_ = style.axes_or_new(ax)
        self.figure_ = self.ax_.figure
        single = self.projected.shape[1] == 1
        points = self._draw_histograms() if single else self.projected
        entries = style.draw_points(self.ax_, points, self.codes, self.classes)
        self.scatter_ = [artist for artist, _ in entries]
        entries += self._draw_decisions()
        style.label_axes(self.ax_, *[*self.axis_names, "rows"][:2])
        self.legend_ = None
        if legend:
            self.legend_ = style.draw_legend(self.ax_, entries, beside=ax is None)
        return self._draw_summaries()

    def _draw_summaries(self) -> Self:
        def placed(points: Array, codes: Any) -> Array:
            if points.shape[1] == 2:
                return points
            heights = np.broadcast_to(-self._strip * (codes + 1), len(points))
            return np.column_stack([points, heights])

        self.ellipses_ = [
            _biplot.draw_ellipse(self.ax_, placed(outline, code), code)
            for code, outline in self.ellipses.items()
        ]
        self.means_ = None
        if self.means is not None:
            every = np.arange(len(self.means))
            self.means_ = _biplot.draw_means(self.ax_, placed(self.means, every))
        self.ax_.update_datalim(placed(self._extent, 0))
        self.ax_.autoscale_view()
        self.arrows_ = _biplot.draw_arrows(self.ax_, self.arrows) if self.arrows else []
        return self

    def _draw_histograms(self) -> Array:
        """Draw the counts, and return where each row goes in the strips below them."""
        z, n = self.projected[:, 0], len(self.classes)
        edges = np.histogram_bin_edges(z, int(np.clip(2 * z.size**0.5, 8, 60)))
        counts = [np.histogram(z[self.codes == code], edges)[0] for code in range(n)]
        self.histograms_ = [
            self.ax_.stairs(
                values,
                edges,
                fill=True,
                facecolor=(style.colour(code), 0.35),
                edgecolor=style.colour(code),
                linewidth=1,
            )
            for code, values in enumerate(counts)
        ]
        top = np.max(counts)
        self._strip = strip = top * min(0.05, 0.4 / n)
        ticks = np.asarray(MaxNLocator(5, integer=True).tick_values(0, top))
        self.ax_.set_yticks(ticks[ticks >= 0])
        self.ax_.set_ylim(-strip * (n + 1), 1.05 * top)
        shown = np.concatenate([self._extent[:, 0], *self.thresholds.values()])
        self.ax_.set_xlim(limits(shown))
        return np.column_stack([z, -strip * (self.codes + 1)])

    def _draw_decisions(self) -> list[style.Entry]:
        entries = []
        dashes = cycle(["-", "--", ":", "-.", (0, (8, 2, 1, 2, 1, 2))])
        for name, cuts in self.thresholds.items():
            look = {"color": "k", "linewidth": 1.2, "linestyle": next(dashes)}
            self.thresholds_[name] = [self.ax_.axvline(cut, **look) for cut in cuts]
            entries += [(line, name) for line in self.thresholds_[name][:1]]
        look = style.hatching("rejected") | {"linewidth": 0, "zorder": 0.5}
        intervals = () if self.rejected is None else self.rejected
        bands = [self.ax_.axvspan(*interval, **look) for interval in intervals]
        return entries + [(band, "rejected") for band in bands[:1]]
