"""Fisher's direction for each class against the rest, for few and very long rows.

A document has a topic's words or lacks them, so a class varies far more along its own
axis than the others do, and the Gaussian rule favours the wrong classes. Here a class's
score is how far a row lies from the mean of the rest, 0, toward the class's own, 1.
That is the ridge fit of the class's indicator, stretched about the class's share.
Like any such fit, it masks a class that lies between others, so it must earn its place
on left-out rows.
"""

from dataclasses import dataclass

import numpy as np

from .._utils.arrays import Array
from .moments import ClassMeans
from .shrinkage import shrinkage_of


@dataclass(frozen=True)
class AgainstTheRest:
    """The scores z @ weights + shares, for z whitened and measured from the mean."""

    weights: Array
    shares: Array
    explained: Array  # the R squared of each class's indicator

    @classmethod
    def of(cls, moments: ClassMeans, centres: Array, ridge: float) -> "AgainstTheRest":
        """Take the centres in coordinates that whiten the shrunk scatter."""
        shares = moments.counts / moments.total
        sizes = moments.counts * (1 - shrinkage_of(ridge))
        # Under the total scatter, one inverse serves every class against the rest.
        inverse = np.linalg.inv(
            np.eye(shares.size) + sizes[:, None] * (centres @ centres.T)
        )
        directions = centres.T @ inverse
        own = np.vecdot(centres, directions.T)
        # A class whose mean is the overall mean has no direction.
        stretch = (1 - shares) / np.where(own > 1e-12 * own.max(), own, np.inf)
        explained = sizes / np.where(stretch > 0, stretch, np.inf)
        return cls(directions * stretch, shares, explained)

    def changes(self, Z: Array, codes: Array, odds: Array) -> Array:
        """Return how the scores of training rows would change if each were left out.

        `odds` is h / (1 - h), for each row's leverage h (Allen, 1974).
        """
        missed = (codes[:, None] == np.arange(self.shares.size)) - self.shares
        missed /= np.where(self.explained > 0, self.explained, np.inf)
        return (Z @ self.weights - missed) * odds[:, None]
