"""The scores of a search over C and gamma."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.patches import Rectangle
from sklearn.utils.validation import check_is_fitted

from .._base.param_validation import check_option
from .._utils.arrays import Array
from . import _style as style
from ._models import layers, refuse_compact

# Beyond this many values along an axis, there is no room for a text at each.
_MOST_TEXTS = 10


@dataclass(kw_only=True, eq=False, repr=False)
class SearchDisplay:
    """The cross-validated scores over C and gamma, with the chosen cell marked.

    It is a heat map, or a curve if the search has only one of the two. Create it with
    :meth:`from_estimator`.

    Parameters
    ----------
    Cs, gammas : list
        The values searched. None stands for a candidate without that parameter.
    scores : ndarray of shape (len(gammas), len(Cs))
        The mean scores; NaN where a cell failed or was not tried.
    deviations : ndarray of shape (len(gammas), len(Cs)), default=None
        Their standard deviations over the folds, which a curve shows.
    best : tuple of int, default=None
        The row and column of the chosen cell.
    score_name : str, default="score"
        The label of the scores.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes.
    figure_ : matplotlib Figure
        Their figure.
    im_ : matplotlib AxesImage or None
        The heat map.
    line_ : matplotlib Line2D or None
        The curve.
    best_ : matplotlib Artist or None
        The mark on the chosen cell.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_lindisc import SupportVectorMachineCV
    >>> from sklearn_lindisc.plot import SearchDisplay
    >>> search = SupportVectorMachineCV(Cs=[0.01, 1, 100], gammas=[0.1, 100], cv=5)
    >>> SearchDisplay.from_estimator(search.fit(*load_iris(return_X_y=True))).best
    (0, 1)
    """

    Cs: Sequence[Any]
    gammas: Sequence[Any]
    scores: Array
    deviations: Array | None = None
    best: tuple[int, int] | None = None
    score_name: str = "score"

    @classmethod
    def from_estimator(
        cls, estimator: Any, *, metric: str | None = None, ax: Any = None
    ) -> Self:
        """Draw the results of a fitted search.

        If it varies other parameters too, each cell shows its best score.

        Parameters
        ----------
        estimator : estimator
            A fitted ``SupportVectorMachineCV``, or a ``GridSearchCV`` over ``C`` or
            ``gamma`` under any prefix. Either may be the end of a pipeline.
        metric : str, default=None
            For a search with several scorers, the one to show. None means its `refit`.
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        display : SearchDisplay
            The drawn display.
        """
        check_is_fitted(estimator)
        search = _find_search(estimator)
        results = search.cv_results_
        metric = _check_metric(search, metric)
        Cs, columns = _levels(results["params"], "C")
        gammas, rows = _levels(results["params"], "gamma")
        means = np.asarray(results[f"mean_test_{metric}"])
        scores, deviations = np.full((2, len(gammas), len(Cs)), np.nan)
        # From worst to best, so that each cell ends with its best candidate.
        order = np.argsort(-means, kind="stable")[::-1]
        for k in order:
            scores[rows[k], columns[k]] = means[k]
            deviations[rows[k], columns[k]] = results[f"std_test_{metric}"][k]
        chosen = getattr(search, "best_index_", order[-1])
        named = metric == "score" and isinstance(search.scoring, str)
        name = f"mean test {search.scoring if named else metric}"
        if len(set(zip(rows, columns, strict=True))) < means.size:
            name += " (best over other parameters)"
        return cls(
            Cs=Cs,
            gammas=gammas,
            scores=scores,
            deviations=deviations,
            best=None if np.isnan(means[chosen]) else (rows[chosen], columns[chosen]),
            score_name=name,
        ).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw the display.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        display : SearchDisplay
            This display.
        """
        self.ax_ = style.axes_or_new(ax)
        self.figure_ = self.ax_.figure
        self.im_ = self.line_ = self.best_ = None
        if list(self.gammas) == [None]:
            self._draw_curve("C", self.Cs)
        elif list(self.Cs) == [None]:
            self._draw_curve("gamma", self.gammas)
        else:
            self._draw_map()
        return self

    def _draw_curve(self, name: str, values: Sequence[Any]) -> None:
        ax, scores = self.ax_, self.scores.ravel()
        self.line_ = ax.errorbar(
            np.arange(scores.size),
            scores,
            None if self.deviations is None else self.deviations.ravel(),
            color=style.colour(0),
            marker="o",
            capsize=3,
            elinewidth=0.8,
        ).lines[0]
        for k in np.isnan(scores).nonzero()[0].tolist():
            ax.text(k, 0.03, "n/a", ha="center", transform=ax.get_xaxis_transform())
        if self.best is not None:
            k = max(self.best)  # the other index is zero
            self.best_ = ax.scatter(
                k, scores[k], s=200, facecolors="none", edgecolors="k", zorder=3
            )
            style.draw_legend(ax, [(self.best_, "chosen")], beside=False)
        ax.set_xlim(-0.5, scores.size - 0.5)
        _set_ticks(ax.xaxis, values)
        style.label_axes(ax, name, self.score_name)

    def _draw_map(self) -> None:
        ax, shades = self.ax_, plt.get_cmap("cividis").with_extremes(bad="white")
        self.im_ = image = ax.imshow(
            self.scores, shades, origin="lower", aspect="auto", interpolation="nearest"
        )
        ax.figure.colorbar(image, ax=ax, label=style.as_typed(self.score_name))
        if max(self.scores.shape) <= _MOST_TEXTS:
            for (row, column), score in np.ndenumerate(self.scores):
                known = np.isfinite(score)
                ax.text(
                    column,
                    row,
                    f"{score:#.3g}" if known else "n/a",
                    color="w" if known and image.norm(score) < 0.5 else "k",
                    ha="center",
                    va="center",
                    fontsize="small",
                )
        if self.best is not None:
            corner = self.best[1] - 0.5, self.best[0] - 0.5
            frame = Rectangle(corner, 1, 1, fill=False, edgecolor="k", linewidth=2.5)
            self.best_ = ax.add_patch(frame)
            frame.set_clip_on(False)
        _set_ticks(ax.xaxis, self.Cs)
        _set_ticks(ax.yaxis, self.gammas)
        style.label_axes(ax, "C", "gamma")


def _keys(candidate: dict[str, Any], name: str) -> list[str]:
    return [key for key in candidate if key.rpartition("__")[2] == name]


def _find_search(estimator: Any) -> Any:
    for layer in layers(estimator):
        refuse_compact(layer.model, "results of a search")
        candidates = getattr(layer.model, "cv_results_", {}).get("params", [])
        if any(_keys(each, "C") or _keys(each, "gamma") for each in candidates):
            return layer.model
    raise TypeError(
        "SearchDisplay needs a SupportVectorMachineCV, or a GridSearchCV over C or "
        f"gamma; this {type(estimator).__name__} holds no such search."
    )


def _check_metric(search: Any, metric: str | None) -> str:
    prefix = "mean_test_"
    known = [k.removeprefix(prefix) for k in search.cv_results_ if k.startswith(prefix)]
    if metric is None:
        metric = known[0] if len(known) == 1 else search.refit
    check_option("metric", metric, known)
    return metric


def _levels(candidates: list[dict[str, Any]], name: str) -> tuple[list[Any], list[int]]:
    """Return a parameter's values in order, and each candidate's place among them."""
    values = []
    for candidate in candidates:
        keys = _keys(candidate, name)
        if len(keys) > 1:
            raise ValueError(f"The search has more than one {name} to draw: {keys}.")
        values.append(candidate[keys[0]] if keys else None)
    numbers = {value for value in values if isinstance(value, Real)}
    levels = sorted(numbers) + sorted(set(values) - numbers, key=str)
    place = {value: k for k, value in enumerate(levels)}
    return levels, [place[value] for value in values]


def _set_ticks(axis: Any, values: Sequence[Any]) -> None:
    texts = ["none" if value is None else str(value) for value in values]
    # The fewest digits that tell the values apart; "g" twice avoids 1e+03.
    for digits in range(3, 18):
        texts = [
            f"{float(f'{float(value):.{digits}g}'):.{max(digits, 6)}g}"
            if isinstance(value, Real)
            else text
            for value, text in zip(values, texts, strict=True)
        ]
        if len(set(texts)) == len(texts):
            break
    shown = range(0, len(values), 1 + (len(values) - 1) // _MOST_TEXTS)
    axis.set_ticks(list(shown), [style.as_typed(texts[k]) for k in shown])
