"""One-vs-rest problems on sparse rows, solved sixteen at a time."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import texts

from sklearn_lindisc import LinearSupportVectorMachine as Linear
from sklearn_lindisc._linear_svm import l2, side_by_side, training


@pytest.fixture
def calls(monkeypatch):
    """The head starts of each group, and the problems that went on alone."""
    found = {"groups": [], "alone": []}
    together, alone = training.descend_side_by_side, l2.CoordinateDescent

    def descend(*args):
        found["groups"].append(starts := together(*args))
        return starts

    monkeypatch.setattr(training, "descend_side_by_side", descend)
    monkeypatch.setattr(
        l2, "CoordinateDescent", lambda *a: found["alone"].append(1) or alone(*a)
    )
    return found


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(("n_classes", "sizes"), [(3, [3]), (16, [16]), (17, [8, 9])])
def test_groups_reach_each_problems_own_minimum(calls, n_classes, sizes, fit_intercept):
    X, y = texts(n=200)[0], np.arange(200) % n_classes
    weights = np.random.default_rng(0).uniform(0.2, 3, 200)
    model = Linear(fit_intercept=fit_intercept).fit(X, y, weights)
    assert sorted(map(len, calls["groups"])) == sizes
    assert not calls["alone"]
    for k in 0, n_classes - 1:
        own = Linear(fit_intercept=fit_intercept, solver="qp").fit(X, y == k, weights)
        excess = model.objective_[k] / own.objective_[0] - 1
        assert -1e-8 < excess <= model.duality_gap_[k] <= 1e-6
    serial = Linear(fit_intercept=fit_intercept, n_jobs=1).fit(X, y, weights)
    assert_array_equal(serial.coef_, model.coef_)


def test_a_gap_beyond_float32_is_finished_alone(calls):
    model = Linear(tol=1e-16, max_iter=400).fit(*texts())
    assert len(calls["alone"]) == 3
    assert model.duality_gap_.max() <= 1e-16
    assert calls["groups"][0][0].n_passes < model.n_iter_


@pytest.mark.parametrize(("halving", "n_passes"), [(7, 40), (9, 9)])
def test_a_gap_that_halves_too_slowly_ends_the_sweeps(
    monkeypatch, calls, halving, n_passes
):
    gaps = iter(0.5 ** (np.arange(99) / halving))

    def sweep(*args):
        args[-2][2:] = [[next(gaps)], [1.0]]

    monkeypatch.setattr(side_by_side, "_sweep", sweep)
    with warnings.catch_warnings(action="ignore"):
        Linear(max_iter=40).fit(*texts())
    assert calls["groups"][0][0].n_passes == n_passes


@pytest.mark.parametrize("unit", [1e-45, 1e45])
def test_numbers_beyond_float32_get_no_head_start(calls, unit):
    X, y = texts()
    model = Linear(C=unit**-2).fit(X * unit, y)
    assert calls["groups"] == [None]
    assert_allclose(model.coef_ * unit, Linear().fit(X, y).coef_, atol=5e-3)


@pytest.mark.parametrize(
    "params", [{"multi_class": "ovo"}, {"loss": "hinge"}, {"penalty": "l1"}]
)
def test_other_problems_are_solved_alone(calls, params):
    Linear(**params).fit(*texts())
    assert not calls["groups"]


@pytest.mark.parametrize(("class_weight", "n_groups"), [(None, 1), ("balanced", 0)])
def test_labels_go_together_if_their_costs_are_alike(calls, class_weight, n_groups):
    X, y = texts()
    Linear(class_weight=class_weight).fit(X, y[:, None] >= [1, 2])
    assert len(calls["groups"]) == n_groups


def test_a_warm_start_is_not_thrown_away(calls):
    model = Linear(warm_start=True).fit(*texts()).fit(*texts())
    assert len(calls["groups"]) == 1
    assert model.duality_gap_.max() <= 1e-6
