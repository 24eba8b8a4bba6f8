"""Shrinking the pieces toward one plane a class."""

from unittest.mock import Mock

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import softmax
from sklearn.datasets import make_circles
from sklearn.linear_model import LogisticRegression
from support import blobs

from sklearn_lindisc import PiecewiseLinearDiscriminant as Piecewise
from sklearn_lindisc._piecewise import plane


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_the_planes_are_those_of_logistic_regression(store):
    X, y = blobs(n=200, n_classes=3, distance=1)
    weights = np.random.default_rng(0).uniform(0.5, 2, 200)
    W = plane.logistic_planes(store(X), y, weights, np.zeros((3, X.shape[1] + 1)))
    expected = LogisticRegression(tol=1e-9).fit(X, y, weights).predict_proba(X)
    assert_allclose(softmax(X @ W[:, :-1].T + W[:, -1], axis=1), expected, atol=0.01)


def test_on_a_noisy_plane_the_default_is_about_as_good_as_one():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5400, 8))
    y = X[:, 0] + X[:, 1] + rng.normal(size=5400) > 0
    auto, pieces, flat = (
        model.fit(X[:400], y[:400]).score(X[400:], y[400:])
        for model in (Piecewise(), Piecewise(15), LogisticRegression())
    )
    assert auto > flat - 0.01
    assert auto > pieces + 0.02


def test_a_curved_boundary_keeps_its_pieces():
    X, y = make_circles(800, noise=0.05, factor=0.5, random_state=0)
    assert Piecewise().fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.99


@pytest.mark.parametrize(
    ("sizes", "trained"),
    [
        ([50, 4], []),
        ([50, 5], [44] * 5),
        ([50, 5, 1], [45] * 5),
        ([2000, 2000], [3200] * 2),
        ([5000, 5000], [4000]),
        ([20000, 20000], [8000]),
    ],
)
def test_the_trials_hold_out_no_more_than_they_need(sizes, trained):
    rng = np.random.default_rng(0)
    y = rng.permutation(np.arange(len(sizes)).repeat(sizes))
    trial = Mock(return_value=lambda X: np.zeros((len(X), len(sizes))))
    plane.choose_planes(rng.normal(size=(y.size, 2)), y, np.ones(y.size), trial)
    assert [call.args[0].size for call in trial.call_args_list] == trained


@pytest.mark.parametrize(
    ("n_weights", "steps"), [(279_000, 60), (280_000, 59), (798_000, 21), (10**6, 20)]
)
def test_many_weights_get_fewer_steps(monkeypatch, n_weights, steps):
    monkeypatch.setattr(plane, "minimize", minimize := Mock())
    X, start = sparse.eye_array(2, n_weights // 2 - 1), np.zeros((2, n_weights // 2))
    plane.logistic_planes(X, np.arange(2), np.ones(2), start)
    assert minimize.call_args.kwargs["options"]["maxiter"] == steps
