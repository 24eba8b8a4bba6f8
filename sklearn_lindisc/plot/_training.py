"""How an error-correcting rule got to its weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from .._base.param_validation import check_number
from .._utils.arrays import Array
from . import _style as style
from ._grid import Grid, as_array, axis_names, check_plane, limits
from ._models import (
    Layer,
    check_classifier,
    class_codes,
    fitted_classes,
    layers,
    parts,
    refuse_compact,
    splits_of,
)


@dataclass(kw_only=True, eq=False, repr=False)
class TrainingDisplay:
    """The criterion by pass, and the boundary moving along ``path_``.

    Create it with :meth:`from_estimator`. Lines are lists of (n, 2) arrays of vertices.

    Parameters
    ----------
    curves : list of ndarray
        The criterion by pass, for each two-class problem.
    names : list of str, default=()
        The names of the problems, if there are several.
    corrections : ndarray, default=None
        The rows that were corrected in each pass, if there is one perceptron.
    path : dict, default=None
        The boundary's lines after some updates, keyed by their number from 1. None
        draws the criterion alone.
    boundary : list of ndarray, default=()
        The lines of the fitted weights, which may be an average along the path.
    path_name : str, default=""
        The problem that `path` belongs to.
    points : ndarray of shape (n_samples, 2), default=None
        The rows, which set the range of the path's picture.
    codes : ndarray of shape (n_samples,), default=None
        The position in `classes` of each row's label.
    classes : ndarray of shape (n_classes,), default=None
        The labels.
    xlabel, ylabel : str, default="x0" and "x1"
        The names of the features.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes of the criterion.
    corrections_ax_ : matplotlib Axes or None
        The twin of `ax_` on which the corrections are shaded.
    path_ax_ : matplotlib Axes or None
        The axes of the path.
    figure_ : matplotlib Figure
        Their figure.
    lines_ : list of matplotlib Line2D
        The curves.
    path_ : list of matplotlib LineCollection
        The boundary after each update in `path`.
    boundary_ : matplotlib LineCollection or None
        The fitted boundary.

    Examples
    --------
    >>> from sklearn_lindisc import FixedIncrementPerceptron
    >>> from sklearn_lindisc.plot import TrainingDisplay
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [1, 1, 0, 0]
    >>> rule = FixedIncrementPerceptron(shuffle=False, standardize=False)
    >>> rule = rule.set_params(store_path=True).fit(X, y)
    >>> list(TrainingDisplay.from_estimator(rule, X, y).path)
    [1, 2, 3, 4, 5]
    """

    curves: Sequence[Array]
    names: Sequence[str] = ()
    corrections: Array | None = None
    path: dict[int, list[Array]] | None = None
    boundary: Sequence[Array] = ()
    path_name: str = ""
    points: Array | None = None
    codes: Array | None = None
    classes: Array | None = None
    xlabel: str = "x0"
    ylabel: str = "x1"

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: ArrayLike | None = None,
        y: ArrayLike | None = None,
        *,
        problem: int = 0,
        max_lines: int = 10,
        legend: bool = True,
        ax: Any = None,
    ) -> Self:
        """Draw the training of a fitted rule.

        Parameters
        ----------
        estimator : classifier
            A fitted perceptron, ``LinearMachine``, ``WidrowHoff`` or ``HoKashyap``,
            also in a pipeline, a search or one of this package's wrappers.
        X : {array-like, sparse matrix} of shape (n_samples, 2), default=None
            If given, the path is drawn over these rows. That needs ``store_path=True``.
        y : array-like of shape (n_samples,), default=None
            Their labels. Without them the rows only set the range.
        problem : int, default=0
            Which two-class problem's path to draw, in the order of the curves.
        max_lines : int, default=10
            The most boundaries to draw from the path. Early updates get more of them.
            A linear machine has one for each class, so fewer of its updates are shown.
        legend : bool, default=True
            Whether to add legends.
        ax : matplotlib Axes, or a pair of them if X is given, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        display : TrainingDisplay
            The drawn display.
        """
        check_classifier(estimator)
        core, classes = layers(estimator)[-1], np.asarray(estimator.classes_)
        runs = [run for part in parts(core) for run in _runs(part)]
        check_number(
            "problem", problem, at_least=0, at_most=len(runs) - 1, integer=True
        )
        check_number("max_lines", max_lines, at_least=2, integer=True)
        fitted = fitted_classes(core.model)
        names = [
            f"{fitted[p]} vs {'rest' if n is None else fitted[n]}"
            for n, p in (splits_of(core.model) if len(runs) > 1 else [])
        ]
        display = cls(curves=[run.curve for run in runs], names=names, classes=classes)
        if len(runs) == 1:
            display.corrections = getattr(core.model, "correction_curve_", None)
        if X is not None:
            display.points = check_plane(X)
            if y is not None:
                display.codes = class_codes(classes, y, len(display.points))
            # Nothing else here would notice columns that the model was not fitted on.
            estimator.predict(X)
            display.path, display.boundary = _trace(runs[problem], X, max_lines)
            display.path_name = names[problem] if names else ""
            display.xlabel, display.ylabel = axis_names(estimator, X)
        return display.plot(ax, legend=legend)

    def plot(self, ax: Any = None, *, legend: bool = True) -> Self:
        """Draw the display.

        Parameters
        ----------
        ax : matplotlib Axes, or a pair of them if there is a path, default=None
            Where to draw. None makes a new figure.
        legend : bool, default=True
            Whether to add legends.

        Returns
        -------
        display : TrainingDisplay
            This display.
        """
        n, ours = 1 if self.path is None else 2, ax is None
        if ours:
            ax = plt.subplots(1, n, figsize=(2 + 4 * n, 4.2), layout="constrained")[1]
        if len(axes := np.ravel(ax)) != n:
            wanted = "one Axes" if n == 1 else "two Axes, for criterion and path"
            raise ValueError(f"ax must be {wanted}; got {len(axes)}.")
        self.ax_, self.path_ax_ = axes[0], axes[1] if n == 2 else None
        self.figure_ = self.ax_.figure
        self._draw_curves()
        self._draw_corrections()
        if legend and self.names:
            entries = list(zip(self.lines_, self.names, strict=True))
            style.draw_legend(self.ax_, entries, beside=ours and len(entries) > 6)
        self.path_: list[Any] = []
        self.boundary_ = None
        if self.path is not None:
            entries = self._draw_path(axes[1], self.path)
            if legend:
                style.draw_legend(axes[1], entries, beside=False)
        return self

    def _draw_curves(self) -> None:
        self.lines_ = [
            self.ax_.plot(
                np.arange(1, len(curve) + 1),
                curve,
                color=style.colour(k),
                marker=style.marker(k),
                markersize=4,
                markevery=1 + len(curve) // 30,
                linewidth=1.2,
            )[0]
            for k, curve in enumerate(self.curves)
        ]
        values = np.concatenate(self.curves)
        if values.size and 0 < 100 * values.min() < values.max():
            self.ax_.set_yscale("log")
        self.ax_.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        style.label_axes(self.ax_, "pass", "criterion")

    def _draw_corrections(self) -> None:
        # The criterion alone can read zero while rows on the boundary are corrected.
        self.corrections_ax_ = None
        if self.corrections is not None:
            self.corrections_ax_ = ax = self.ax_.twinx()
            edges = np.arange(len(self.corrections) + 1) + 0.5
            ax.stairs(self.corrections, edges, fill=True, color="0.5", alpha=0.2)
            ax.yaxis.set_major_locator(MaxNLocator(6, integer=True))
            ax.set_ylabel("rows corrected (shaded)")

    def _draw_path(self, ax: Any, path: dict[int, list[Array]]) -> list[style.Entry]:
        # The ends of the map are left out: too pale to see, too like the fitted line.
        shades = plt.get_cmap("viridis")(np.linspace(0.9, 0.15, len(path)))
        self.path_ = [
            style.draw_lines(ax, lines, colors=[shade], linewidths=1.1)
            for lines, shade in zip(path.values(), shades, strict=True)
        ]
        if path:
            scale = Normalize(-0.5, len(path) - 0.5)
            key = ScalarMappable(scale, ListedColormap(shades))
            bar = ax.figure.colorbar(key, ax=ax, label="after update")
            shown = range(len(path) - 1, -1, -1 - len(path) // 16)
            numbers = list(path)
            bar.set_ticks(list(shown), labels=[str(numbers[k]) for k in shown])
        self.boundary_ = style.draw_lines(
            ax, self.boundary, colors="k", linewidths=2, linestyles="--"
        )
        entries = []
        if self.points is not None:
            if self.codes is not None and self.classes is not None:
                entries = style.draw_points(ax, self.points, self.codes, self.classes)
            ax.set(xlim=limits(self.points[:, 0]), ylim=limits(self.points[:, 1]))
        if self.path_name:
            ax.set_title(style.as_typed(self.path_name), fontsize="medium")
        style.label_axes(ax, self.xlabel, self.ylabel)
        return [*entries, (self.boundary_, "fitted")]


@dataclass(frozen=True)
class _Run:
    """The training of one problem. Weights have the intercept last."""

    layer: Layer
    curve: Array
    path: Array | None
    fitted: Array


def _runs(layer: Layer) -> list[_Run]:
    model = layer.model
    refuse_compact(model, "record of its training")
    if not hasattr(model, "criterion_curve_"):
        raise TypeError(
            f"{type(model).__name__} has no criterion_curve_. TrainingDisplay is for "
            "the perceptrons, LinearMachine, WidrowHoff and HoKashyap."
        )
    curves, paths = model.criterion_curve_, getattr(model, "path_", None)
    fitted = np.column_stack([model.coef_, model.intercept_])
    if not isinstance(curves, list):
        return [_Run(layer, curves, paths, fitted)]
    return [
        _Run(layer, curve, None if paths is None else paths[k], fitted[k])
        for k, curve in enumerate(curves)
    ]


def _trace(
    run: _Run, X: Any, max_lines: int
) -> tuple[dict[int, list[Array]], list[Array]]:
    """Return the boundary after some of the updates, and the fitted one."""
    if run.path is None:
        raise ValueError(
            "The model has no path_. Fit it with store_path=True, or leave out X to "
            "draw the criterion alone."
        )
    grid = Grid.around(X, 200)
    rows = as_array(run.layer.rows(grid.rows))

    def lines(weights: Array) -> list[Array]:
        weights = np.atleast_2d(weights)
        values = rows @ weights[:, :-1].T + weights[:, -1]
        if len(weights) == 1:
            return grid.zero_lines(values)
        return grid.outlines(lambda k: values[:, k], len(weights))

    n, n_lines = len(run.path), run.path.shape[1] if run.path.ndim == 3 else 1
    max_lines = max(max_lines // n_lines, 2)
    numbers = np.arange(1, n + 1)
    if n > max_lines:
        # Spaced on a log scale, as the early moves are the large ones, yet distinct.
        spaced = np.geomspace(1, n - max_lines + 1, max_lines).round().astype(int)
        numbers = spaced + np.arange(max_lines)
    return {k: lines(run.path[k - 1]) for k in numbers.tolist()}, lines(run.fitted)
