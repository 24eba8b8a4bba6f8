import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.svm import NuSVC
from support import LINE, SIDES, blobs, scores, seeds

from sklearn_lindisc import SupportVectorMachine
from sklearn_lindisc._svm import solver


@pytest.mark.parametrize("nu", [0.31, 0.5, 0.77, 0.94])
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
def test_the_model_is_that_of_nu_svc(nu, n_classes, kernel):
    X, y = blobs(3, n=160, d=5, n_classes=n_classes)
    shared = {"nu": nu, "kernel": kernel, "gamma": 0.2, "coef0": 1}
    shared["decision_function_shape"] = "ovo"
    assert_allclose(
        scores(SupportVectorMachine(**shared), X, y),
        scores(NuSVC(**shared, tol=1e-9), X, y),
        rtol=1e-4,
        atol=1e-4,
    )


@settings(max_examples=25)
@given(seeds, st.floats(0.05, 0.6), st.sampled_from([np.asarray, sparse.csr_array]))
def test_nu_lies_between_the_shares_of_violators_and_support_vectors(seed, nu, store):
    X, y = blobs(seed, n=80, d=4, distance=1)
    weights = np.random.default_rng(seed).uniform(0.8, 1.2, 80)
    model = SupportVectorMachine(nu=nu).fit(store(X), y, sample_weight=weights)
    violates = model.decision_function(X) * (2 * y - 1) < 1 - 1e-6
    assert weights @ violates / weights.sum() <= nu + 1e-6
    assert weights[model.support_].sum() / weights.sum() >= nu - 1e-6
    assert np.abs(model.dual_coef_).sum() == pytest.approx(
        nu * model.C_ * weights.sum()
    )


def test_the_reported_C_gives_the_same_model():
    X, y = blobs(n=3000, distance=1)
    model = SupportVectorMachine(nu=0.7).fit(X, y)
    assert model.duality_gap_ < 1e-9
    assert_allclose(
        scores(SupportVectorMachine(C=model.C_), X, y),
        model.decision_function(X),
        atol=1e-7,
    )


def test_each_of_several_problems_has_its_own_C():
    X, y = blobs(n=90, n_classes=3)
    Cs = SupportVectorMachine(nu=0.4, gamma=0.3).fit(X, y).C_
    last = SupportVectorMachine(nu=0.4, gamma=0.3).fit(X[y > 0], y[y > 0]).C_
    assert Cs.shape == (3,)
    assert Cs[2] == pytest.approx(last)


def test_a_nu_that_a_range_of_C_would_give():
    """The margin may lie anywhere from the second row of a class to the third."""
    model = SupportVectorMachine(nu=2 / 3, kernel="linear").fit(LINE, SIDES)
    assert_allclose(model.decision_function([[0.5], [5.5]]), [-1, 1])


def test_too_large_a_nu_is_told_the_largest():
    X, y = blobs()[0], np.arange(60) < 10
    with pytest.raises(ValueError, match=r"largest possible is 0\.3333"):
        SupportVectorMachine(nu=0.34).fit(X, y)
    for nu in 0.3333, 1 / 3:
        assert SupportVectorMachine(nu=nu).fit(X, y).n_support_[1] == 10
    SupportVectorMachine(nu=0.9, class_weight="balanced").fit(X, y)


def test_a_nu_whose_C_outgrows_float64_is_too_small(monkeypatch):
    monkeypatch.setattr(solver, "_HOPELESS", 1e-12)
    with pytest.raises(ValueError, match=r"nu=0\.01 is too small"):
        SupportVectorMachine(nu=0.01).fit(*blobs(n=300, d=2, distance=1))


def test_too_small_a_nu_is_told_the_least():
    X, y = np.zeros((8, 1)), np.arange(8) % 2
    X[6:, 0] = -1, 1
    with pytest.raises(ValueError, match=r"least possible is about 0\.75"):
        SupportVectorMachine(nu=0.5, kernel="linear").fit(X, y)
    SupportVectorMachine(nu=0.8, kernel="linear").fit(X, y)


@pytest.mark.parametrize("nu", [0.3, 0.4])
def test_classes_that_no_boundary_helps(nu):
    X, y = np.arange(10.0)[:, None], np.isin(np.arange(10), [4, 5])
    with pytest.raises(ValueError, match="No nu suits"):
        SupportVectorMachine(nu=nu, kernel="linear").fit(X, y)
