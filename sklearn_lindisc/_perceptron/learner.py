"""The loop that all the error-correcting rules share.

It visits rows in a fixed order, over and over. With one weight vector a, the lead of
a row is a @ z for z = +-(x, 1). With several, each owned by a class, it is the best
score of the row's class less the best of any other. A perceptron corrects a lead of
at most the margin by a step along z; Widrow-Hoff moves every lead toward 1.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._utils.arrays import Array
from .._utils.column_statistics import CentredRows
from .._utils.jit import compiled
from .._utils.threads import raise_if_cancelled

# Products in one compiled call: some hundredths of a second, so Ctrl-C is prompt.
_PRODUCTS_PER_CALL = 2**25
MAX_PATH_BYTES = 2**30
_ONE = np.uint64(1)  # a plain 1 would make an unsigned index signed
# Passes of rest for a lead of what one correction gains. Late in training, the leads
# drift by a small part of that in a pass.
_SKIP, _BATCH_SKIP, _MAX_SKIP = 6.0, 1.0, 100.0


class UpdateRule(NamedTuple):
    """How rows are corrected."""

    rate: float = 1.0
    margin: float = 0.0
    period: int = 0  # if positive, the k-th run of so many visits has rate / k
    squared: bool = False  # Widrow-Hoff
    batch: bool = False  # corrections take effect at the end of the pass
    margin_is_temporary: bool = False  # the margin may drop to zero when it has served
    skip_rate: float = 0.0  # a row sits out this many passes for each unit of its lead
    constant: float = 1.0  # the square of the entry that is appended to each row
    momentum: float = 0.0  # the share of a batch step that is repeated in the next
    tie: float = 0.0  # scores this close count as equal, so rounding decides nothing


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
    ) -> None:
        self.problem, self.rule, self.n_visits = problem, rule, n_visits
        self.n_passes = self.n_updates = 0
        self.clean = False  # whether the last pass corrected nothing
        self._start, self._averaged = n_visits, averaged
        self._weights = self._to_loop(weights)
        self._pending = self._weights.copy() if rule.batch else self._weights
        self._lag = np.zeros(self._weights.shape)
        if average is not None:
            self._lag = (self._weights - self._to_loop(average)) * float(n_visits) ** 2
        self._skips = np.zeros(problem.order.size, np.uint8)  # passes to sit out
        self._totals = np.zeros(
            (0, 4)
        )  # by pass: criterion, errors, corrected, skipped
        # Room for several times the corrections that a proof of overlap needs.
        room = 32 * min(weights.size, problem.order.size * len(weights)) + 1024
        self._log = np.empty(1 << room.bit_length(), np.int64)
        self._n_logged = 0
        self._path = [np.empty((0, *weights.shape))] if store_path else None

    def weights(self) -> Array:
        """Return the present weights."""
        return self._from_loop(self._weights)

    def average(self) -> Array:
        """Return the weights averaged over all visits."""
        return self._from_loop(self._weights - self._lag / max(self.n_visits, 1.0) ** 2)

    def best_guess(self) -> Array:
        """Return the weights to use when training has not come to its end."""
        return self.average() if self._averaged else self.weights()

    def curve(self) -> Array:
        """Return the criterion of each pass, summed over its rows as they came."""
        return self._totals[: self.n_passes, 0]

    def visits_by(self, n_passes: int) -> float:
        """Estimate how many rows will have been looked at after so many passes."""
        n, done = self.problem.order.size, self.n_passes
        corrected, skipped = self._totals[:done, 2:].T
        n_unskipped = n
        if self.rule.skip_rate or self.rule.margin_is_temporary:
            # Those that do not rest are a few times those that are corrected.
            n_unskipped = min(n, 4 * corrected[done // 2 :].mean())
        return float(done * n - skipped.sum() + (n_passes - done) * n_unskipped)

    def drop_margin(self) -> None:
        """Drop the margin, and let rows that lead by far sit out some passes."""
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
        width = rows.X.shape[1] if storing else rows.X.size // rows.X.shape[0]
        stride = _PRODUCTS_PER_CALL // (len(self._weights) * (width + 16)) + 1
        while self.n_passes < n_passes and not self.clean:
            raise_if_cancelled()
            done = self.n_visits - self._start
            count = min(stride, n_passes * n - done)
            path = np.empty((count * storing, *self._weights.shape))
            done, self._n_logged, n_updates, margin = _visit_rows(
                *rows.flat,
                rows.centre_products,
                rows.norms_squared,
                float(rows.centre @ rows.centre),
                problem.labels,
                problem.owners,
                problem.order,
                problem.shares,
                tuple(self.rule),
                self._weights,
                self._pending,
                self._lag,
                self._skips,
                self._totals,
                self._log,
                path,
                self._n_logged,
                self._start,
                done,
                done + count,
            )
            self.rule = self.rule._replace(margin=margin)
            self.n_visits, self.n_passes = self._start + done, done // n
            self.n_updates += n_updates
            self.clean = done % n == 0 and not self._totals[self.n_passes - 1, 2:].any()
            if self._path is not None:
                self._path.append(self._from_loop(path[:n_updates]))
                if self.n_updates * self._weights.nbytes > MAX_PATH_BYTES:
                    raise ValueError(
                        f"The path has outgrown {MAX_PATH_BYTES >> 30} GB; lower "
                        "max_iter or set store_path=False."
                    )

    def _to_loop(self, weights: Array) -> Array:
        kept = np.zeros((len(weights), weights.shape[1] + 1))
        kept[:, :-1] = weights
        kept[:, -2] -= weights[:, :-1] @ self.problem.rows.centre
        return kept

    def _from_loop(self, kept: Array) -> Array:
        weights, centre = kept[..., :-1].copy(), self.problem.rows.centre
        if not isinstance(self.problem.rows.X, np.ndarray):
            weights[..., :-1] -= kept[..., -1:] * centre
            weights[..., -1] += weights[..., :-1] @ centre
        return weights


@compiled(reorder=True)
def _visit_rows(
    values: Array,
    starts: Array,
    columns: Array,
    centre_products: Array,
    norms_squared: Array,
    centre_squared_norm: float,
    labels: Array,
    owners: Array,
    order: Array,
    shares: Array,
    rule: tuple[Any, ...],
    W: Array,
    pending: Array,
    lag: Array,
    skips: Array,
    totals: Array,
    log: Array,
    path: Array,
    n_logged: int,
    start: int,
    done: int,
    end: int,
) -> tuple[int, int, int, float]:
    """Make the visits from `done` to `end`, or to the end of a clean pass."""
    (
        rate,
        margin,
        period,
        squared,
        batch,
        margin_is_temporary,
        skip_rate,
        constant,
        momentum,
        tie,
    ) = rule
    n, n_vectors, d = order.size, W.shape[0], W.shape[1] - 2

    # These are closures because numba inlines them. A call that passes arrays would
    # take longer than the product of a short row.
    def product(i: int, v: int) -> float:
        total, first = W[v, d] - W[v, d + 1] * centre_products[i], starts[i]
        if columns.size:
            # Unrolled by hand: the compiler would use gathers, which are slower.
            p, last, odd = first, starts[i + 1], 0.0
            while p + _ONE < last:
                total += values[p] * W[v, columns[p]]
                odd += values[p + _ONE] * W[v, columns[p + _ONE]]
                p += _ONE + _ONE
            total += odd + values[p] * W[v, columns[p]] if p < last else odd
        else:
            for j in range(starts[i + 1] - first):
                total += values[first + j] * W[v, j]
        return total

    def add(i: int, v: int, step: float, lagged: float) -> None:
        first = starts[i]
        if columns.size:
            for p in range(first, starts[i + 1]):
                column, value = columns[p], values[p]
                pending[v, column] += step * value
                lag[v, column] += lagged * value
        else:
            for j in range(starts[i + 1] - first):
                value = values[first + j]
                pending[v, j] += step * value
                lag[v, j] += lagged * value
        shift = constant - centre_products[i] + centre_squared_norm
        pending[v, d] += step * shift
        lag[v, d] += lagged * shift
        pending[v, d + 1] += step
        lag[v, d + 1] += lagged

    def record(update: int) -> None:
        for v in range(n_vectors if path.size else 0):
            for j in range(d + 2):
                path[update, v, j] = W[v, j]

    n_updates = 0
    while done < end:
        k, begin = divmod(done, n)
        stop = min(n, begin + end - done)
        criterion, errors, corrections, skipped = totals[k]
        for place in range(begin, stop):
            if skips[place]:
                skips[place] -= 1
                skipped += 1
                continue
            i = order[place]
            own, rival, sign = 0, 0, 1.0
            if n_vectors == 1:
                sign = 2.0 * (labels[i] == owners[0]) - 1.0
                signed_score = sign * product(i, 0)
            else:
                own_score = rival_score = -np.inf
                for v in range(n_vectors):
                    score = product(i, v)
                    if owners[v] == labels[i]:
                        if score > own_score + tie:
                            own, own_score = v, score
                    elif score > rival_score + tie:
                        rival, rival_score = v, score
                signed_score = own_score - rival_score
            if signed_score > margin + tie and not squared:
                if skip_rate:
                    skips[place] = min((signed_score + tie) * skip_rate, _MAX_SKIP)
                continue
            time = start + k * n + (0 if batch else place)
            step = shares[place] * (rate / (time // period + 1) if period else rate)
            if squared:
                # A longer step would overshoot this row's target, and could diverge.
                step = min(step, 1 / (norms_squared[i] + constant)) * (1 - signed_score)
                criterion += shares[place] * (1 - signed_score) ** 2
            else:
                criterion += shares[place] * max(margin - signed_score, 0.0)
                log[n_logged & (log.size - 1)] = i * n_vectors + rival
                n_logged += 1
            errors += signed_score <= tie
            corrections += 1
            for side in range(min(n_vectors, 2)):
                v, move = (rival, -step) if side else (own, sign * step)
                add(i, v, move, 0.0 if batch else move * float(time) ** 2)
            if not batch:
                record(n_updates)
                n_updates += 1
        totals[k, 0], totals[k, 1] = criterion, errors
        totals[k, 2], totals[k, 3] = corrections, skipped
        done += stop - begin
        if stop < n or not (corrections or skipped):
            break
        if not corrections:  # only a pass over all the rows can end the training
            for place in range(n):
                skips[place] = 0
            continue
        # One batch step can separate by luck, with scores far below other problems'.
        if margin_is_temporary and not errors and not batch:
            margin = 0.0
        if batch:
            for v in range(n_vectors):
                for j in range(d + 2):
                    move = pending[v, j] - W[v, j]
                    lag[v, j] += move * float(start + k * n) ** 2
                    W[v, j] = pending[v, j]
                    pending[v, j] += momentum * move
            record(n_updates)
            n_updates += 1
    return done, n_logged, n_updates, margin
