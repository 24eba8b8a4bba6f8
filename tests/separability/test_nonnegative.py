"""Non-negative least squares, against SciPy's."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import nnls
from support import seeds

from sklearn_lindisc._separability.convex_hulls import nearest_points
from sklearn_lindisc._separability.nonnegative import shortest_mixture


@given(seeds, st.integers(1, 40), st.integers(1, 12), st.booleans())
def test_it_comes_as_near_as_scipy(seed, n, d, degenerate):
    rng = np.random.default_rng(seed)
    Z, last = rng.normal(size=(n, d)), rng.normal(1, 0.5, n)
    if degenerate:  # repeated and empty rows, ties, and dependent columns
        Z, last = np.rint(np.c_[Z, Z[:, :1]]), np.rint(last)
    rows, target = np.c_[Z, last], np.append(np.zeros(Z.shape[1]), 1.0)
    weights = shortest_mixture(Z, last)
    residual = target - weights @ rows
    assert weights.min() >= 0
    assert (rows @ residual).max() < 1e-10
    assert np.abs(rows @ residual * weights).max() < 1e-10
    theirs = target - nnls(rows.T, target)[0] @ rows
    assert np.linalg.norm(residual) <= np.linalg.norm(theirs) + 1e-10


@pytest.mark.parametrize(
    ("gap", "verdict"), [(1e-6, "separable"), (-1e-6, "overlapping")]
)
def test_a_gap_of_a_millionth_is_resolved(gap, verdict):
    rng = np.random.default_rng(0)
    X, signs = rng.normal(size=(60, 4)), np.resize([1.0, -1.0], 60)
    X[:, 0] = signs * np.where(np.arange(60) < 30, gap, np.abs(X[:, 0]))
    X = X @ np.linalg.qr(rng.normal(size=(4, 4)))[0]
    assert nearest_points(X, signs)[0] == verdict
