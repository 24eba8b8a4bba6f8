"""Whether a hyperplane separates two classes, with a proof either way."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from ._base.feature_validation import check_rows
from ._base.label_validation import check_targets
from ._separability.linear_programme import separate
from ._utils.arrays import Array
from ._utils.threads import thread_budget


@dataclass(frozen=True, eq=False)
class Separability:
    """The answer of `check_separability`. It is true if the classes are separable.

    Attributes
    ----------
    separable : bool
        Whether a hyperplane has the classes strictly on opposite sides.
    classes : ndarray of shape (2,)
        The sorted labels.
    coef : ndarray of shape (n_features,) or None
        If separable, ``X @ coef + intercept`` is positive for the rows of
        ``classes[1]`` and negative for the others.
    intercept : float or None
        The offset of that hyperplane.
    witness : ndarray of shape (n_features,) or None
        If not separable, a point in the convex hulls of both classes.
    mixture : ndarray of shape (n_samples,) or None
        If not separable, a weight for each row. Those of either class sum to 1 and mix
        its rows into `witness`. The rows of nonzero weight overlap by themselves.

    Examples
    --------
    >>> from sklearn_lindisc import check_separability
    >>> check_separability([[0], [1], [2]], [0, 1, 0]).mixture
    array([0.5, 1. , 0.5])
    """

    separable: bool
    classes: Array
    coef: Array | None = None
    intercept: float | None = None
    witness: Array | None = None
    mixture: Array | None = None

    def __bool__(self) -> bool:
        return self.separable


def check_separability(X: ArrayLike, y: ArrayLike) -> Separability:
    """Decide by linear programming whether a hyperplane separates two classes.

    The certificate is verified on X before it is returned. The verdict does not depend
    on the units or offsets of the features. Convex hulls count as touching if, in every
    feature, they come within 1e-10 of the spread of the rows that touch.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The rows.
    y : array-like of shape (n_samples,)
        Their labels, of exactly two classes.

    Returns
    -------
    result : Separability
        The verdict, with a separating hyperplane or a point in both convex hulls.

    See Also
    --------
    HoKashyap : A classifier that reaches the same verdict.

    References
    ----------
    - O. Mangasarian, "Linear and nonlinear separation of patterns by linear
      programming", 1965.

    Examples
    --------
    >>> from sklearn_lindisc import check_separability
    >>> X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> check_separability(X, [0, 0, 0, 1]).separable
    True
    >>> check_separability(X, [0, 1, 1, 0]).witness
    array([0.5, 0.5])
    """
    rows = check_rows(BaseEstimator(), X, reset=True)
    targets = check_targets(y, rows.shape[0])
    if targets.classes.size > 2:
        a, b = targets.classes[:2].tolist()
        raise ValueError(
            "check_separability compares two classes, but y has "
            f"{targets.classes.size}. Choose two, with the rows where "
            f"np.isin(y, [{a!r}, {b!r}]), or one against the rest, with y == {a!r}."
        )
    with thread_budget():
        found = separate(rows, 2.0 * targets.codes - 1)
    if found.separable is None:
        raise ValueError(
            "The classes come so close that float64 can express neither a hyperplane "
            "between them nor a common point. Removing large offsets from X may help."
        )
    if found.mixture is None:
        return Separability(True, targets.classes, found.coef, found.intercept)
    mixed = np.flatnonzero(found.mixture * targets.codes)
    witness = found.mixture[mixed] @ rows[mixed]
    return Separability(False, targets.classes, witness=witness, mixture=found.mixture)
