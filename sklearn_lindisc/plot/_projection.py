"""The classes on Fisher's axes."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import cycle
from typing import Any, Self

import numpy as np
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike
from scipy.optimize import bisect
from sklearn.base import clone

from .._base.multiclass import winners
from .._base.probability import softmax
from .._utils.arrays import Array
from ..decisions import MinimumRisk, RejectOption
from ..fisher import FisherDiscriminant
from . import _style as style
from ._discriminant import DiscriminantDisplay
from ._geometry import geometry_fields
from ._grid import affine_fit, as_array, limits
from ._models import Layer, check_classifier, class_codes, fitted_classes, layers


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

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: ArrayLike,
        y: ArrayLike,
        *,
        compare: Sequence[str] = (),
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
        nested, classes = layers(estimator), np.asarray(estimator.classes_)
        fisher = _projector(nested[-1])
        rows = fisher.rows(X)
        Z = as_array(fisher.model.transform(rows))[:, :2]
        codes = class_codes(classes, y, len(Z))
        shares = fisher.model.explained_variance_ratio_[:2]
        names = [f"Fisher axis {k} ({share:.1%})" for k, share in enumerate(shares, 1)]
        if fitted_classes(nested[-1].model).size == 2:
            names = ["Fisher axis"]
        display = cls(projected=Z, codes=codes, classes=classes, axis_names=names)
        rule = _OnAxes.of(fisher.model, rows, Z) if fisher is nested[-1] else None
        if rule is not None:
            display._add_decisions(_wrapped_like(nested, rule, classes))
        for name in [compare] if isinstance(compare, str) else compare:
            display.thresholds[name] = _rival_cuts(fisher.model, name, rows, codes, Z)
        return display.plot(ax, legend=legend)

    def _add_decisions(self, rule: Any) -> None:
        Z = self.projected
        if Z.shape[1] == 2:
            self.regions = DiscriminantDisplay(
                **geometry_fields(rule, Z, 400), points=Z, codes=self.codes
            )
            self.regions.xlabel, self.regions.ylabel = self.axis_names
            return
        self.thresholds["threshold"] = _changes(rule.predict, Z)
        if hasattr(rule, "rejected"):
            low, high = _reach(Z)
            ends = np.r_[low, _changes(rule.rejected, Z), high]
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
            return self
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
        strip = top * min(0.05, 0.4 / n)
        ticks = np.asarray(MaxNLocator(5, integer=True).tick_values(0, top))
        self.ax_.set_yticks(ticks[ticks >= 0])
        self.ax_.set_ylim(-strip * (n + 1), 1.05 * top)
        self.ax_.set_xlim(limits(np.concatenate([z, *self.thresholds.values()])))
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


@dataclass(frozen=True)
class _OnAxes:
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


def _projector(core: Layer) -> Layer:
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


def _wrapped_like(nested: list[Layer], inner: _OnAxes, classes: Array) -> Any:
    """Put copies of the user's decision rules around the model on the axes."""
    # Inside a two-class OneVsOne or OneVsRest, the labels are 0 and 1.
    rule: Any = _OnAxes(classes, inner.w, inner.b)
    for layer in reversed(nested):
        if isinstance(layer.model, RejectOption | MinimumRisk):
            wrapper = copy.copy(layer.model)
            wrapper.estimator_, wrapper.classes_ = rule, classes
            rule = wrapper
    return rule


def _reach(Z: Array) -> tuple[float, float]:
    # A cut further than this from the rows would squeeze them out of the picture.
    return Z.min() - np.ptp(Z), Z.max() + np.ptp(Z)


def _changes(decide: Any, Z: Array) -> Array:
    """Return the places on or near the rows' one axis where a decision changes."""
    z = np.linspace(*_reach(Z), 10_000)
    decided = decide(z[:, None])

    def side(at: float, left: Any) -> float:
        return 1.0 if decide(np.array([[at]]))[0] == left else -1.0

    steps = (decided[1:] != decided[:-1]).nonzero()[0]
    return np.array([bisect(side, z[k], z[k + 1], (decided[k],)) for k in steps])


def _rival_cuts(model: Any, threshold: str, rows: Any, codes: Array, Z: Array) -> Array:
    if not isinstance(model, FisherDiscriminant) or model.classes_.size != 2:
        raise ValueError("compare needs a FisherDiscriminant on two classes.")
    rival = (
        clone(model).set_params(threshold=threshold).fit(rows, model.classes_[codes])
    )
    rule = _OnAxes.of(rival, rows, Z)
    if rule is None:
        raise ValueError(
            "compare refits the model, and these rows give another axis. Pass the X "
            "and y that it was fitted on."
        )
    return _changes(rule.predict, Z)
