"""Training weight vectors pass by pass, with averaging (Freund and Schapire, 1999)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._kernels.loops import dot
from .._utils.arrays import Array
from .._utils.jit import compiled
from .._utils.size_limit import check_size
from .._utils.threads import raise_if_cancelled
from .centred_rows import CentredRows
from .update_loop import UpdateRule, visit_rows

# One compiled call makes about this many products, so that Ctrl-C is seen promptly.
_PRODUCTS_PER_CALL = 2**25
# A row far on its own side is skipped for some passes, since late in training a pass
# moves its score only a little. It skips this many passes for each typical correction
# by which its score clears the margin.
_SKIP, _BATCH_SKIP = 6.0, 1.0


@dataclass(frozen=True)
class CorrectionProblem:
    """Which rows to visit, and what their classes are."""

    rows: CentredRows
    labels: Array  # the class of each row
    owners: Array  # the class of each weight vector; the earlier one wins a tie
    order: Array  # the rows of one pass
    shares: Array  # for each of those visits, a factor on its step


class Learner:
    """Weight vectors under training, shaped (n_vectors, d + 1) with the intercept last.

    The loop keeps each as (v, t, k), which stands for the weights v - k * centre and
    the intercept t on uncentred rows, so that a correction touches only stored entries.

    The average counts each iterate in proportion to its time, which forgets the poor
    start. It lags behind the weights by the sum of the steps, each times its time
    squared, over the present time squared.
    """

    def __init__(
        self,
        problem: CorrectionProblem,
        rule: UpdateRule,
        weights: Array,
        average: Array | None = None,
        n_visits: int = 0,
        store_path: bool = False,
        averaged: bool = True,
        order: Array | slice = slice(None),  # of the given vectors
    ) -> None:
        self.problem, self.rule, self.n_visits = problem, rule, n_visits
        self.n_passes = self.n_updates = 0
        self.clean = False  # whether the last pass corrected nothing
        self._start, self._averaged = n_visits, averaged
        self._centre, self._places = problem.rows.centre, np.arange(len(weights))[order]
        self._weights = np.empty((len(weights), weights.shape[1] + 1))
        self._lag = np.empty(self._weights.shape)
        average = weights if average is None else average
        given = np.ascontiguousarray(weights), np.ascontiguousarray(average)
        kept = self._weights, self._lag
        _to_loop(given, float(n_visits) ** 2, self._centre, self._places, kept)
        # A batch rule adds a pass's corrections here, and takes them on at its end.
        self._pending = self._weights.copy() if rule.batch else self._weights
        self._skips = np.zeros(problem.order.size, np.uint8)  # passes still to skip
        self._totals = np.zeros(
            (0, 4)
        )  # by pass: criterion, errors, corrected, skipped
        # The log is a ring of the latest corrections, for the proof of overlap.
        room = 32 * min(weights.size, problem.order.size * len(weights)) + 1024
        self._log = np.empty(1 << room.bit_length(), np.int64)
        self._n_logged = 0
        self._path = [np.empty((0, *weights.shape))] if store_path else None

    def weights(self) -> Array:
        """Return the present weights."""
        return self._from_loop(self._weights)

    def average(self) -> Array:
        """Return the weights averaged over all visits."""
        return self._from_loop(self._weights, self._share_of_lag())

    def best_guess(self) -> Array:
        """Return the weights to use when training has not come to its end."""
        return self.average() if self._averaged else self.weights()

    def curve(self) -> Array:
        """Return the criterion of each pass, summed over its rows as they came."""
        return self._totals[: self.n_passes, 0]

    def corrections(self) -> Array:
        """Return how many visits of each pass led to a correction."""
        return self._totals[: self.n_passes, 2].astype(np.intp)

    def visits_by(self, n_passes: int) -> float:
        """Estimate how many rows will have been looked at after so many passes."""
        n, done = self.problem.order.size, self.n_passes
        corrected, skipped = self._totals[:done, 2:].T
        n_unskipped = n
        if self.rule.skip_rate or self.rule.margin_is_temporary:
            # The rows still visited are a few times as many as those corrected.
            n_unskipped = min(n, 4 * corrected[done // 2 :].mean())
        return float(done * n - skipped.sum() + (n_passes - done) * n_unskipped)

    def drop_margin(self) -> None:
        """Drop the margin, and start skipping rows that are far on their own side."""
        gain = self.rule.rate * (
            self.problem.rows.norms_squared.mean() + self.rule.constant
        )
        skip_rate = (_BATCH_SKIP if self.rule.batch else _SKIP) / float(gain)
        self.rule = self.rule._replace(
            margin=0.0, margin_is_temporary=False, skip_rate=skip_rate
        )

    def path(self) -> Array | None:
        """Return the weights after each update, if they were stored."""
        return None if self._path is None else np.concatenate(self._path)

    def recent(self, count: int) -> Array:
        """Return the latest corrections, each as row * n_vectors + the rival vector."""
        first = self._n_logged - min(count, self._n_logged, self._log.size)
        return self._log[np.arange(first, self._n_logged) % self._log.size]

    def advance(self, n_passes: int) -> None:
        """Go on until `n_passes` are complete, or one of them corrects nothing."""
        problem, rows, n = self.problem, self.problem.rows, self.problem.order.size
        if n_passes > len(self._totals):
            self._totals = np.concatenate([self._totals, np.zeros((n_passes, 4))])
        storing = self._path is not None
        centre_squared = float(rows.centre @ rows.centre)
        width = rows.X.shape[1] if storing else rows.X.size // rows.X.shape[0]
        stride = _PRODUCTS_PER_CALL // (len(self._weights) * (width + 16)) + 1
        while self.n_passes < n_passes and not self.clean:
            raise_if_cancelled()
            done = self.n_visits - self._start
            count = min(stride, n_passes * n - done)
            path = np.empty((count * storing, *self._weights.shape))
            done, self._n_logged, n_updates, margin = visit_rows(
                (rows.flat, rows.centre_products, rows.norms_squared, centre_squared),
                (problem.labels, problem.owners, problem.order, problem.shares),
                tuple(self.rule),
                (self._weights, self._pending, self._lag),
                (self._skips, self._totals, self._log, path, self._n_logged),
                (self._start, done, done + count),
            )
            self.rule = self.rule._replace(margin=margin)
            self.n_visits, self.n_passes = self._start + done, done // n
            self.n_updates += n_updates
            self.clean = done % n == 0 and not self._totals[self.n_passes - 1, 2:].any()
            if self._path is not None:
                self._path.append(self._from_loop(path[:n_updates]))
                size = 4 * self.n_updates * self._weights.size  # with its later copies
                check_size(size, "path_", "Lower max_iter or set store_path=False.")

    def write_back(self, weights: Array, average: Array) -> None:
        """Store the weights and their average, in the places that they came from."""
        for out, share in (weights, 0.0), (average, self._share_of_lag()):
            _from_loop(self._weights, self._lag, share, self._centre, self._places, out)

    def _share_of_lag(self) -> float:
        return max(self.n_visits, 1.0) ** -2

    def _from_loop(self, kept: Array, share: float = 0.0) -> Array:
        """Return (..., d + 1) weights, less a share of the lag."""
        lines = kept.reshape(-1, kept.shape[-1])
        out = np.empty((len(lines), lines.shape[1] - 1))
        lag = self._lag if share else lines  # a path has more lines than the lag
        _from_loop(lines, lag, share, self._centre, np.arange(len(out)), out)
        return out.reshape(*kept.shape[:-1], out.shape[1])


@compiled(reorder=True)
def _to_loop(
    given: Any, time_squared: float, centre: Array, places: Array, kept: Any
) -> None:
    """Fill the loop's weights and lag, from the weights and their average.

    One pass does it, since the vectors of a wide stream cost more than its batch.
    """
    d = centre.size
    for v, place in enumerate(places):
        weights, average = given[0][place], given[1][place]
        own, lag = kept[0][v], kept[1][v]
        product = lag_product = 0.0
        for j in range(d):
            own[j], lag[j] = weights[j], (weights[j] - average[j]) * time_squared
            product += own[j] * centre[j]
            lag_product += lag[j] * centre[j]
        own[d], own[d + 1] = weights[d] - product, 0.0
        lag[d], lag[d + 1] = (weights[d] - average[d]) * time_squared - lag_product, 0.0


@compiled()  # since reordering could turn a weight of 0 into -0
def _from_loop(
    kept: Array, lag: Array, share: float, centre: Array, places: Array, out: Array
) -> None:
    d = centre.size
    for v, place in enumerate(places):
        own, behind, line = kept[v], lag[v], out[place]
        k = own[d + 1] - share * behind[d + 1]
        for j in range(d):
            line[j] = own[j] - share * behind[j] - k * centre[j]
        line[d] = own[d] - share * behind[d] + dot(centre, line)
