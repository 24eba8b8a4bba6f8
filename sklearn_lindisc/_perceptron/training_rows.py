"""Which rows an error-correcting rule visits, in what order, and how often."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._base.multiclass import Split
from .._base.training_set import TrainingSet, merge_rows
from .._utils.arrays import Array, in_float64
from .._utils.column_statistics import ColumnMoments
from .._utils.scaling import Scaling
from .centred_rows import CentredRows, centre_rows
from .learner import CorrectionProblem


@dataclass(frozen=True)
class TrainingRows:
    """One prepared copy of the rows, which all the two-class problems share."""

    centred: CentredRows
    codes: Array
    order: Array  # the rows of one pass; a heavy row comes several times
    shares: Array  # the weight of each of those visits, as a multiple of `unit`
    unit: float  # the weight that counts as one row
    seen: dict[str, Any] | None  # what the next batch needs to go on with the scaling

    @property
    def scaling(self) -> Scaling:
        return self.centred.scaling

    def problem(self, split: Split) -> CorrectionProblem:
        """Return the visits that learn the function of a two-class problem."""
        order, shares = self.order, self.shares
        if split.negative is not None:
            taking_part = split.signs(self.codes)[order] != 0
            order, shares = order[taking_part], shares[taking_part]
        return CorrectionProblem(
            self.centred, self.codes, np.array([split.positive]), order, shares
        )

    def mean_squared_norm(self) -> float:
        """Return the weighted mean of the rows' squared lengths."""
        return float(
            self.shares @ self.centred.norms_squared[self.order] / self.shares.sum()
        )


def prepare_training_rows(
    data: TrainingSet,
    seed: int | None,
    standardize: bool,
    repeat: bool = True,
    streaming: bool = False,
    seen: dict[str, Any] | None = None,
) -> TrainingRows:
    """Drop weightless rows, and shuffle by `seed` or, if it is None, keep the order."""
    if seed is None or data.codes.size == 1:
        data = data.take(np.flatnonzero(data.weights))
    else:
        data = merge_rows(data, seed=seed).data
    X, weights, moments, unit = in_float64(data.X), data.weights, None, 1.0
    if standardize:
        earlier = seen and ColumnMoments(**seen["moments"])
        moments = ColumnMoments.of(X, weights, earlier or None)
        n_rows = weights.size + (seen["n_rows"] if seen else 0)
        seen = {"moments": vars(moments), "n_rows": n_rows}
        # Only the ratios of the weights should matter, since boosting makes them tiny.
        unit = moments.total / n_rows
        if not streaming and np.ptp(weights):
            unit = max(float(np.median(weights)), unit / 4)
        if seed is None:
            unit = min(unit, 1.0)  # unmerged repeats count as one row each
    weights = weights / unit
    order, shares = (
        _visits(weights, seed) if repeat else (np.arange(len(weights)), weights)
    )
    codes = data.codes.astype(np.int64)
    return TrainingRows(centre_rows(X, moments), codes, order, shares, unit, seen)


def _visits(weights: Array, seed: int | None) -> tuple[Array, Array]:
    """Visit a row of weight w about w times, since one long step would overshoot."""
    n = weights.size
    # The allowance keeps rounding in the weights from adding a visit.
    slack = 1 - 1e-9
    if weights.max() * slack <= 1:
        return np.arange(n), weights
    longest = max(1.0, weights.sum() / (4 * n + 1e5))  # huge weights take long steps
    counts = np.ceil(weights * (slack / longest)).astype(np.int64)
    order = np.arange(n).repeat(counts)
    if seed is not None:
        # The visits to each row are spaced evenly through the pass.
        turn = np.arange(order.size) - (counts.cumsum() - counts)[order]
        order = order[np.argsort((turn + order / n) / counts[order], kind="stable")]
    return order, (weights / counts)[order]
