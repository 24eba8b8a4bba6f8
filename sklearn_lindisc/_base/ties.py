"""Deciding the rows whose scores are tied, up to rounding.

On binary and small-integer features, many rows lie exactly on a boundary. The last bits
of their scores depend on the order of the sums, and so on the storage and the batch.
Such a row is decided instead as the model decides one fixed reference row. Taking the
first class would be as repeatable, but would leave the answer to the classes' names.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._utils.arrays import EPS, Array
from .multiclass import winners

# Scores of order 1, such as margins and log-odds, differ by up to about 1e-13 between
# fits on the same rows in another storage or order.
RESOLUTION = 1e-12
# The rounding error of a sum, as a share of its largest terms.
ROUNDING = 8 * EPS
# The winner of a tie leads by this share of the width: little enough to be tied still,
# and enough to show in a probability.
_LEAD = 1 / 256
# NumPy is slow to find the maxima of short rows, so fewer classes than this are laid
# out class by class. For more, its argmax is several times faster.
_FEW_CLASSES = 32


def reference_row(n_features: int) -> Array:
    """Return a row of irregular values, which is on no boundary unless all rows are."""
    return np.random.default_rng(0).random((1, n_features))


def zero_if_tied(values: Array, width: Array | float) -> Array:
    """Return the values of two-class functions, with zero for those within `width`."""
    tied = np.abs(values) <= width
    return np.where(tied, 0.0, values) if np.count_nonzero(tied) else values


@dataclass
class Ties:
    """How close scores must be to tie, and which class then wins."""

    width: Array | float  # for all scores, or for each column
    # Gives the scores of the reference row, or None. It is called only after a tie.
    reference: Callable[[], Array | None]
    relative: float = ROUNDING  # a further width, as a share of the best score

    def settle(self, scores: Array) -> Array:
        """Return a `decision_function` in which the winner of each tie just leads."""
        if scores.ndim == 1:
            tied = np.abs(scores) <= self.width
            if not np.count_nonzero(tied) or (reference := self.reference()) is None:
                return scores
            side = np.sign(zero_if_tied(reference, self.width))
            return np.where(tied, side * _LEAD * self.width, scores)
        best, near = self._near_best(scores)
        if np.count_nonzero(near) <= best.size:
            return scores
        if (reference := self.reference()) is None:
            return scores
        rows = np.flatnonzero(near.sum(axis=0) > 1)
        scores, best = scores.copy(), best[rows, None]
        width = self.width + self.relative * np.abs(best)
        tied = scores[rows] >= best - width
        preference = np.where(tied, reference, -np.inf)
        wins = preference >= preference.max(axis=1, keepdims=True) - width
        behind = np.nextafter(best - _LEAD * width, -np.inf)
        scores[rows] = np.where(tied, np.where(wins, best, behind), scores[rows])
        return scores

    def winners(self, scores: Array) -> Array:
        """Return the code of each row's class. Settling would take a second pass."""
        if scores.ndim == 2 and scores.shape[1] < _FEW_CLASSES:
            best, near = self._near_best(scores)
            if np.count_nonzero(near) == best.size:
                codes = np.arange(len(near), dtype=np.uint8)[:, None]
                return np.maximum.reduce(near.view(np.uint8) * codes)
        return winners(self.settle(scores))

    def _near_best(self, scores: Array) -> tuple[Array, Array]:
        """Return each row's best score, and the (n_classes, n) that may tie with it."""
        if scores.shape[1] < _FEW_CLASSES:
            columns = np.ascontiguousarray(scores.T)
            best = np.maximum.reduce(columns)
        else:
            columns = scores.T
            best = scores[np.arange(len(scores)), scores.argmax(axis=1)]
        widest = (
            self.width if isinstance(self.width, float) else max(self.width.tolist())
        )
        return best, columns >= best - (widest + self.relative * np.abs(best))
