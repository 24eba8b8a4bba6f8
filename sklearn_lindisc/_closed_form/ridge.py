"""Ridge regression with an intercept, for targets that depend only on the class."""

from dataclasses import dataclass

from .._utils.arrays import Array
from . import conjugate_gradients
from .automatic_ridge import Regularisation
from .moments import ClassMeans
from .sparse_moments import SparseMoments
from .subspace import Subspace, inverse_lengths, subspace_of


@dataclass(frozen=True)
class RidgeSolution:
    coef: Array  # (n_functions, d)
    intercept: Array
    converged: bool


def solve_ridge(
    moments: ClassMeans, targets: Array, amounts: Regularisation
) -> RidgeSolution:
    """Minimise the weighted squares of targets[class] - coef x - b, plus the penalty.

    Of equally good solutions without one, take the shortest, measured by the diagonal.
    """
    ridge, subspace = amounts.ridge, amounts.subspace
    if subspace is None and isinstance(moments, SparseMoments):
        # A plain ridge needs no scaling, whose checks on a large vocabulary can take
        # longer than the iterations.
        is_plain = ridge and (amounts.target == 1).all()
        scale = amounts.target if is_plain else inverse_lengths(moments, amounts.target)
        if ridge or conjugate_gradients.is_worth_iterating(moments, scale):
            found = conjugate_gradients.solve_for_classes(moments, scale, ridge)
            if found.converged or not conjugate_gradients.is_factorable(moments, scale):
                steps = targets[found.classes] - targets[found.omitted]
                coef = found.columns @ (moments.counts[found.classes, None] * steps)
                coef *= scale[:, None]
                return _with_intercept(coef.T, moments, targets, found.converged)
    if subspace is None:
        subspace = subspace_of(moments, inverse_lengths(moments, amounts.target))
    return _solve_in(subspace, moments, targets, ridge)


def _with_intercept(
    coef: Array, moments: ClassMeans, targets: Array, converged: bool
) -> RidgeSolution:
    mean_target = moments.counts @ targets / moments.total
    return RidgeSolution(coef, mean_target - coef @ moments.mean, converged)


def _solve_in(
    subspace: Subspace, moments: ClassMeans, targets: Array, alpha: float
) -> RidgeSolution:
    mean_target = moments.counts @ targets / moments.total
    weights = subspace.centred_means.T @ (
        moments.counts[:, None] * (targets - mean_target)
    )
    coef = subspace.to_features(subspace.total(moments.counts, alpha).solve(weights)).T
    return _with_intercept(coef, moments, targets, True)
