"""Which rows an error-correcting rule visits, in what order, and how often."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._base.multiclass import Split, wins_outright
from .._base.training_set import TrainingSet, merge_rows
from .._utils.arrays import Array, in_float64
from .._utils.column_statistics import ColumnMoments
from .._utils.scaling import Scaling
from .centred_rows import CentredRows, centre_rows
from .learner import CorrectionProblem
from .running_scale import measure_batch


@dataclass(frozen=True)
class TrainingRows:
    """One prepared copy of the rows, which all the two-class problems share."""

    centred: CentredRows
    codes: Array
    order: Array  # the rows of one pass; a heavy row comes several times
    shares: Array  # the weight of each of those visits, as a multiple of `unit`
    unit: float  # the weight that counts as one row
    seen: dict[str, Any] | None  # what the next batch needs to go on with the scaling
    aside: TrainingSet | None  # rows too far out to train on, in the user's units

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
        total = self.shares @ self.centred.norms_squared[self.order]
        return float(total / (self.shares.sum() or 1.0))

    def misses_far_rows(self, functions: Array, split: Split) -> bool:
        """Say whether a problem's functions of the user's rows miss one set aside."""
        if self.aside is None:
            return False
        scores = self.aside.X @ functions[:, :-1].T + functions[:, -1]
        codes = self.aside.codes
        if len(functions) == 1:
            signs = split.signs(codes)
            return bool((signs * scores[:, 0] <= 0)[signs != 0].any())
        return not wins_outright(scores, codes).all()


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
    data, moments, unit, aside = replace(data, X=in_float64(data.X)), None, 1.0, None
    if standardize:
        factors, seen = measure_batch(data, seen, streaming)
        moments = ColumnMoments(**seen["moments"])
        data = replace(data, weights=data.weights * factors)
        if not factors.all():
            aside = data.take(np.flatnonzero(factors == 0))
            data = data.take(np.flatnonzero(factors))
        # Only the ratios of the weights should matter, since boosting makes them tiny.
        unit = moments.total / seen["n_rows"]
        if not streaming and np.ptp(data.weights):
            unit = max(float(np.median(data.weights)), unit / 4)
        if seed is None:
            unit = min(unit, 1.0)  # unmerged repeats count as one row each
    weights = data.weights / unit
    order, shares = (
        _visits(weights, seed) if repeat else (np.arange(len(weights)), weights)
    )
    codes = data.codes.astype(np.int64)
    centred = centre_rows(data.X, moments)
    return TrainingRows(centred, codes, order, shares, unit, seen, aside)


def _visits(weights: Array, seed: int | None) -> tuple[Array, Array]:
    """Visit a row of weight w about w times, since one long step would overshoot."""
    n = weights.size
    # The allowance keeps rounding in the weights from adding a visit.
    slack = 1 - 1e-9
    if weights.max(initial=0) * slack <= 1:
        return np.arange(n), weights
    longest = max(1.0, weights.sum() / (4 * n + 1e5))  # huge weights take long steps
    counts = np.ceil(weights * (slack / longest)).astype(np.int64)
    order = np.arange(n).repeat(counts)
    if seed is not None:
        # The visits to each row are spaced evenly through the pass.
        turn = np.arange(order.size) - (counts.cumsum() - counts)[order]
        order = order[np.argsort((turn + order / n) / counts[order], kind="stable")]
    return order, (weights / counts)[order]
