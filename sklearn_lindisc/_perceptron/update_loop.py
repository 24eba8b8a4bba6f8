"""The compiled loop of the perceptron (Rosenblatt, 1958) and of Widrow and Hoff (1960).

It visits rows in a fixed order, over and over. With one weight vector a, a row's
*signed score* is a @ z for z = +-(x, 1). With several, each owned by a class, it is the
best score of the row's class less the best of any other. A perceptron steps along z if
that is at most the margin; Widrow-Hoff moves every signed score toward 1.
"""

from typing import Any, NamedTuple

import numpy as np

from .._utils.arrays import Array, FlatRows
from .._utils.jit import compiled

_ONE = np.uint64(1)  # a plain 1 would make an unsigned index signed
_MAX_SKIP = 100.0  # passes; the counts are held in single bytes


class UpdateRule(NamedTuple):
    """How rows are corrected."""

    rate: float = 1.0
    margin: float = 0.0
    period: int = 0  # if positive, the k-th run of so many visits has rate / k
    squared: bool = False  # Widrow-Hoff
    batch: bool = False  # corrections take effect at the end of the pass
    margin_is_temporary: bool = False  # it drops to zero after a pass with no error
    skip_rate: float = 0.0  # a row is skipped this many passes per unit of signed score
    constant: float = 1.0  # the square of the entry that is appended to each row
    momentum: float = 0.0  # the share of a batch step that is repeated in the next
    tie: float = 0.0  # scores this close count as equal, so rounding decides nothing

    def lasting(self, n_visits: int) -> "UpdateRule":
        """Hold each value of a decreasing rate for at least so many visits."""
        return self._replace(period=self.period and max(self.period, n_visits))


@compiled(reorder=True)
def visit_rows(
    rows: tuple[FlatRows, Array, Array, float],
    visits: tuple[Array, Array, Array, Array],
    rule: tuple[Any, ...],
    vectors: tuple[Array, Array, Array],
    history: tuple[Array, Array, Array, Array, int],
    span: tuple[int, int, int],
) -> tuple[int, int, int, float]:
    """Make the visits from `done` to `end`, or to the end of a pass with no correction.

    `Learner.advance` assembles the arguments, and `Learner` describes the arrays.
    """
    (values, starts, columns), centre_products, norms_squared, centre_squared = rows
    labels, owners, order, shares = visits
    rate, margin, period, squared, batch = rule[:5]
    margin_is_temporary, skip_rate, constant, momentum, tie = rule[5:]
    W, pending, lag = vectors
    skips, totals, log, path, n_logged = history
    start, done, end = span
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
        shift = constant - centre_products[i] + centre_squared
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
