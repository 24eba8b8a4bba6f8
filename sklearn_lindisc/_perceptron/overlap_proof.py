"""Proving from a rule's recent corrections that no weights can satisfy it.

On overlapping classes the weights stay bounded (Block and Levin, 1970), so corrections
nearly cancel. The rows that were corrected last, a few times as many as the features,
then nearly always overlap among themselves. That is quickly shown, on any size of set.
"""

from itertools import islice

import numpy as np
from scipy import sparse

from .._separability.convex_hulls import nearest_points
from .._separability.ho_kashyap import ho_kashyap_steps
from .._separability.least_squares import MAX_FACTORED
from .._utils.arrays import Array, Rows, dense
from .._utils.column_statistics import column_extremes
from .._utils.dependent_columns import SUSPICIOUS_WEIGHT, without_rounded_columns
from .._utils.row_ranking import rank_rows
from .._utils.scaling import rescale
from .learner import Learner

# The fewest rows that are worth adding to a search.
_FEW = 100
# Up to so many rows or columns, `nearest_points` is faster than Ho-Kashyap.
_DIRECT = 128
_MAX_STEPS, _USUAL_STEPS = 60, 4
# Costs are counted in multiplications. This is Python's overhead on a solver's step.
_OVERHEAD = 5e5


class OverlapProver:
    """Looks for a proof from time to time, and keeps account of what that costs."""

    def __init__(self, learner: Learner) -> None:
        self._learner, self._problem = learner, learner.problem
        self._X = learner.problem.rows.X
        self._spent = self._allowed = 0.0
        self._n_attempts = 0
        self._separable: set[int] = set()  # pairs of classes shown to be so
        self._plane = np.empty(0)  # the hyperplane of the last such pair

    def attempt(self, n_passes: int, extra_steps: int) -> bool:
        """Say whether overlap is proved.

        All attempts together may cost half of `n_passes`, and some small steps more.
        """
        problem, X, k = self._problem, self._X, self._problem.owners.size
        width = problem.rows.width
        work = self._learner.visits_by(n_passes) * k * (width + 32)
        self._allowed = work / 2 + extra_steps * _OVERHEAD
        self._n_attempts += 1
        if self._spent > self._allowed or self.has_plane():
            return False
        size = 3 * X.shape[1] + 20
        recent = self._learner.recent(4 * size * k * self._n_attempts)
        entries, counts = np.unique(recent, return_counts=True)
        # The rows that were corrected most often are the likeliest to be in conflict.
        rows, rivals = np.divmod(entries[np.argsort(-counts, kind="stable")], k)
        own = problem.labels[rows]
        self._spent += 10 * rows.size * width
        if _contradictory(X[rows], own == problem.owners[0] if k == 1 else own):
            return True
        if k == 1:
            return self._search(0, problem.order, problem.owners[0], rows[:size])
        # One overlapping pair is proof enough, so try the pair most often confused.
        rivals = problem.owners[rivals]
        pairs = np.minimum(own, rivals) * k + np.maximum(own, rivals)
        confusions = np.bincount(pairs, minlength=k * k)
        confusions[list(self._separable)] = 0
        if confusions.any():
            pair = int(confusions.argmax())
            pool = problem.order[
                np.isin(problem.labels[problem.order], divmod(pair, k))
            ]
            if self._search(pair, pool, pair // k, rows[pairs == pair][:size]):
                return True
        chosen = slice(size * k * self._n_attempts)
        if k == 2 or not self._affords(rows[chosen].size, k):
            return False
        Z, signs = _kesler(
            self._compact(X[rows[chosen]])[0], own[chosen], rivals[chosen]
        )
        return self._decide(Z, signs, k)[0] == "overlapping"

    def has_plane(self) -> bool:
        """Say whether there are two classes, and a plane is known to part them."""
        return self._problem.owners.size <= 2 and bool(self._separable)

    def separating(self, weights: Array) -> Array | None:
        """Move weights just far enough toward the known plane, unless that is noise."""
        problem = self._problem
        positive = problem.owners.min()
        signs, plane = np.where(problem.labels == positive, 1.0, -1.0), self._plane
        # A plane that separates only by fitting rounding noise would fail on new rows.
        spread = (self._X @ plane[:-1])[problem.order].std()
        if np.linalg.norm(plane[:-1]) > SUSPICIOUS_WEIGHT * spread:
            rows = np.unique(problem.order)
            X = self._X[rows]
            reduced = without_rounded_columns(X, signs[rows] > 0)
            if reduced is not X:
                self._allowed = np.inf
                verdict, plane = self._decide(reduced, signs[rows])
                if verdict != "separable":
                    return None
        sides = np.where(problem.owners == positive, 1.0, -1.0)
        target = np.outer(sides, plane)
        target[:, -1] += target[:, :-1] @ problem.rows.centre
        planes = np.array([sides @ weights, sides @ target])
        scores = self._X @ planes[:, :-1].T
        scores += planes[:, -1] - planes[:, :-1] @ problem.rows.centre
        signed_scores, gains = (signs * scores.T)[:, problem.order]
        length = 1.1 * max((-signed_scores / gains).max(), 0.0)
        # The scores keep their size, to stay comparable with those of other problems.
        shrink = np.abs(signed_scores).sum() / (signed_scores + length * gains).sum()
        return shrink * (weights + length * target)

    def _search(self, pair: int, pool: Array, positive: int, rows: Array) -> bool:
        """Decide a two-class problem on some of its rows, adding others as needed."""
        signs = np.where(self._problem.labels == positive, 1.0, -1.0)
        if np.ptp(signs[rows]) == 0:  # one class weighs too little to be corrected
            rows = np.append(rows, pool[signs[pool] != signs[rows[0]]][:_FEW])
        while self._affords(rows.size):
            verdict, plane = self._decide(self._X[rows], signs[rows])
            if verdict != "separable":
                return verdict == "overlapping"
            signed_scores = (signs * (self._X @ plane[:-1] + plane[-1]))[pool]
            self._spent += self._X.shape[0] * self._problem.rows.width
            if signed_scores.min() > 0:
                self._separable.add(pair)
                self._plane = plane
                return False
            count = min(rows.size // 2 + _FEW, pool.size)
            # Rows that tie all join, so that rounding does not choose among them.
            last = np.partition(signed_scores, count - 1)[count - 1]
            slack = 1e-6 * np.abs(signed_scores.min())
            rows = np.union1d(rows, pool[signed_scores <= last + slack])
        return False

    def _step_cost(self, n_rows: int, n_vectors: int) -> float:
        stored = n_rows * n_vectors * self._problem.rows.width
        small, large = sorted([n_rows, n_vectors * self._X.shape[1]])
        if small > MAX_FACTORED:
            return 1200 * stored  # LSQR
        # BLAS multiplies about ten times as fast as the loop.
        return _OVERHEAD + 20 * stored + small * small * min(large, 3 * small) / 10

    def _affords(self, n_rows: int, n_vectors: int = 1) -> bool:
        cost = _USUAL_STEPS * self._step_cost(n_rows, n_vectors)
        return self._spent + cost <= self._allowed

    def _decide(self, X: Rows, signs: Array, n_vectors: int = 1) -> tuple[str, Array]:
        """Return the verdict on some rows, and the last hyperplane tried."""
        plane, ones = np.zeros(X.shape[1] + 1), np.ones(signs.size)
        X, columns, is_full = self._compact(X, n_vectors)
        small, large = sorted(X.shape)
        if small <= _DIRECT and is_full:
            self._spent += _OVERHEAD + small * small * large
            verdict, plane[np.append(columns, -1)] = nearest_points(X, signs)
            if verdict != "undecided":
                return verdict, plane
        X, scaling = rescale(X, ones)
        for step in islice(ho_kashyap_steps(X, signs, ones), _MAX_STEPS):
            plane[columns], plane[-1] = scaling.to_user(step.coef, step.intercept)
            self._spent += self._step_cost(signs.size, n_vectors)
            if self._spent > 1.5 * self._allowed:
                break
        return step.verdict, plane

    def _compact(self, X: Rows, n_vectors: int = 1) -> tuple[Rows, Array, bool]:
        """Drop constant columns, and make the rows dense if they are full enough."""
        low, high = column_extremes(X, np.ones(X.shape[0]))
        columns = np.union1d(np.flatnonzero(low < high), [0])
        X = X if columns.size == X.shape[1] else X[:, columns]
        filled = X.shape[0] * n_vectors * self._problem.rows.width
        is_full = X.shape[0] * columns.size <= 30 * filled + 2**14
        return dense(X) if is_full else X, columns, is_full


def _contradictory(X: Rows, labels: Array) -> bool:
    """Say whether some row occurs with two labels."""
    ranks = rank_rows(X)
    last = np.empty_like(labels)
    last[ranks] = labels
    return bool((last[ranks] != labels).any())


def _kesler(X: Rows, own: Array, rival: Array) -> tuple[Rows, Array]:
    """Reduce many classes to two, by Kesler's construction.

    A row beats its rival if a @ z > 0, where a stacks all the weight vectors, and z
    holds (x, 1) at the row's own class and -(x, 1) at the rival. If the origin is a
    mixture of the z, some row must lose.
    """
    ones = np.ones(own.size)
    X = sparse.csr_array(rescale(X, ones)[0])
    augmented = sparse.hstack([X, ones[:, None]], format="coo")
    (i, j), width = augmented.coords, augmented.shape[1]
    columns = np.append(own[i] * width + j, rival[i] * width + j)
    Z = sparse.csr_array(
        (np.append(augmented.data, -augmented.data), (np.append(i, i), columns)),
        shape=(own.size + 1, columns.max() + 1),
    )
    return Z, np.append(ones, -1.0)
