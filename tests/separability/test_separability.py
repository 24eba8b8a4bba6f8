"""The linear programme and Ho-Kashyap, against their certificates and each other."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.exceptions import ConvergenceWarning
from support import LINE, SIDES, blobs, seeds

from sklearn_lindisc import NotSeparableError
from sklearn_lindisc._separability import least_squares
from sklearn_lindisc._utils.dependent_columns import without_rounded_columns
from sklearn_lindisc.ho_kashyap import HoKashyap
from sklearn_lindisc.separability import check_separability
from sklearn_lindisc.svm import SupportVectorMachine

KINDS = {
    "gaussian": lambda rng, n, d: rng.standard_normal((n, d)),
    "lattice": lambda rng, n, d: rng.integers(3, size=(n, d)).astype(float),
    "rare": lambda rng, n, d: rng.lognormal(0, 2, (n, d)) * (rng.random((n, d)) < 0.3),
    "collinear": lambda rng, n, d: np.vander(rng.random(n), min(d, 8) + 1),
}


def borderline(seed, kind):
    """Label at random about as many rows as a hyperplane can be expected to split."""
    rng = np.random.default_rng(seed)
    d = rng.integers(1, 12)
    n = rng.integers(d + 2, 3 * d + 4)
    return KINDS[kind](rng, n, d), rng.permutation(n) % 2


def certified(X, y):
    """Return the verdict, having checked its certificate."""
    result, y = check_separability(X, y), np.asarray(y)
    X = X.toarray() if sparse.issparse(X) else np.asarray(X)
    if result.separable:
        assert result.witness is None
        assert ((X @ result.coef + result.intercept) * (2 * y - 1)).min() > 0
    else:
        assert result.coef is None
        assert result.mixture.min() >= 0
        for side in (y == 0, y == 1):
            assert_allclose(result.mixture[side].sum(), 1)
            gap = np.abs(result.mixture[side] @ X[side] - result.witness)
            assert (gap <= 1e-9 * np.abs(X).max(axis=0)).all()
    return bool(result)


@settings(max_examples=60)
@example(seed=0, kind="collinear")
@example(seed=18, kind="collinear")
@given(seed=seeds, kind=st.sampled_from(list(KINDS)))
def test_the_programme_and_ho_kashyap_agree(seed, kind):
    X, y = borderline(seed, kind)
    separable = certified(X, y)
    assert certified(sparse.csr_array(X), y) == separable
    for rows in (X, sparse.csr_array(X)):
        rule = HoKashyap().fit(rows, y)
        assert rule.verdict_ == ("separable" if separable else "overlapping")
        assert rule.separated_ == separable


@given(seed=seeds, kind=st.sampled_from(["gaussian", "lattice"]))
def test_the_hard_margin_agrees_too(seed, kind):
    X, y = borderline(seed, kind)
    hard = SupportVectorMachine(kernel="linear", C=np.inf)
    if check_separability(X, y):
        assert hard.fit(X, y).score(X, y) == 1
    else:
        with pytest.raises(NotSeparableError):
            hard.fit(X, y)


@given(seed=seeds)
def test_the_verdict_is_blind_to_units(seed):
    X, y = borderline(seed, "lattice")
    rng = np.random.default_rng(seed)
    moved = (X + 1.7e9 * rng.integers(2, size=X.shape[1])) * 2.0 ** rng.integers(
        -60, 60, X.shape[1]
    )
    assert certified(moved, y) == certified(X, y)


@pytest.mark.parametrize(
    ("x", "separable"),
    [
        ([0, 1, 1, 2, 3], False),
        ([0, 1, 1 + 1e-13, 2, 3], True),
        ([0, 1 + 1e-13, 1, 2, 3], False),
        ([0, 1, 2, 3, 1e14], True),
        ([0, 2, 1, 3, 1e14], False),
        ([7, 7, 7, 7, 7], False),
    ],
)
def test_narrow_gaps_and_outliers(x, separable):
    assert certified(np.c_[x], [0, 0, 1, 1, 1]) == separable


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("gap", [1e-8, 1e-12])
@pytest.mark.parametrize("n_close", [60, 200])
def test_oblique_gaps_below_the_tolerance_of_the_programme(n_close, gap, store):
    rng = np.random.default_rng(0)
    y, X = np.arange(200) % 2, rng.standard_normal((200, 4))
    heights = np.where(np.arange(200) < n_close, gap, 0.5) * rng.uniform(1, 2, 200)
    X[:, 3] = X[:, :3].sum(axis=1) + (2 * y - 1) * heights
    assert certified(store(X), y)
    y[:20] = 1 - y[:20]
    assert not certified(store(X), y)


@pytest.mark.parametrize(("n", "separable"), [(350, True), (700, False)])
def test_many_columns(n, separable):
    assert certified(*blobs(n=n, d=220, distance=0)) == separable


def test_columns_whose_squares_underflow():
    assert certified(1e-170 * LINE, SIDES)
    assert not certified(1e-170 * LINE, [0, 1, 0, 1, 1, 1])


def test_one_wrong_label_among_many_rows():
    X = np.random.default_rng(0).standard_normal((20_000, 10))
    y = (X.sum(axis=1) > 0).astype(int)
    assert certified(X, y)
    y[0] = 1 - y[0]
    assert not certified(X, y)
    assert np.count_nonzero(check_separability(X, y).mixture) <= 12


@pytest.mark.parametrize(
    ("X", "y", "cause"),
    [
        (*load_iris(return_X_y=True), "Choose two"),
        (LINE, np.zeros(6), "one class"),
        (np.where(LINE == 1, np.nan, LINE), SIDES, "NaN"),
        (LINE, SIDES[:5], "inconsistent"),
    ],
)
def test_bad_input_is_named(X, y, cause):
    with pytest.raises(ValueError, match=cause):
        check_separability(X, y)


def test_ho_kashyap_as_printed_crawls_where_the_default_decides():
    X, y = load_breast_cancer(return_X_y=True)
    rule = HoKashyap(accelerate=False, learning_rate=0.8, max_iter=30, store_path=True)
    with pytest.warns(ConvergenceWarning, match="accelerate=True"):
        rule.fit(X, y)
    Z = np.c_[X, np.ones(len(y))] * (2 * y - 1)[:, None]
    inverse, b, e = np.linalg.pinv(Z), np.ones(len(y)), 0
    for a, criterion in zip(rule.path_, rule.criterion_curve_, strict=True):
        b = b + 0.8 * (e + np.abs(e))
        e = Z @ (inverse @ b) - b
        assert_allclose(Z @ a, e + b, atol=1e-5)
        assert_allclose(criterion, e @ e, rtol=1e-5)
    assert_allclose(rule.margin_vector_, b, atol=1e-5)
    assert (rule.verdict_, rule.n_iter_) == ("undecided", 30)
    quick = HoKashyap().fit(X, y)
    assert (quick.verdict_, quick.n_iter_ < 30) == ("separable", True)


@given(seed=seeds)
def test_the_errors_of_ho_kashyap_prove_overlap(seed):
    X, y = blobs(seed, distance=0.3)
    y[:2], X[1] = (0, 1), X[0]
    rule = HoKashyap().fit(X, y)
    Z = np.c_[X, np.ones(len(y))] * (2 * y - 1)[:, None]
    e = Z @ np.append(rule.coef_, rule.intercept_) - rule.margin_vector_
    assert rule.verdict_ == "overlapping"
    assert rule.margin_vector_.min() >= 1
    assert e.min() < -0.99
    assert e.max() < 1e-9
    assert_allclose(e @ Z, 0, atol=1e-7)
    assert np.diff(rule.criterion_curve_, prepend=len(y)).max() < 1e-9


def test_margins_line_up_with_the_callers_rows():
    X, y = load_iris(return_X_y=True)
    weights = np.arange(150) % 7
    rule = HoKashyap(multi_class="ovo").fit(X, y, sample_weight=weights)
    assert rule.verdict_[:2] == ["separable", "separable"]
    assert_array_equal(np.isnan(rule.margin_vector_[1]), (y == 1) | (weights == 0))


@pytest.mark.parametrize("n", [15, 200])
def test_rows_too_many_to_factor_give_the_same_model(n, monkeypatch):
    X, y = blobs(n=n, d=20, distance=0.5)
    X = sparse.csr_array(X * (X > 0.5))
    factored = HoKashyap().fit(X, y)
    monkeypatch.setattr(least_squares, "MAX_FACTORED", 0)
    iterated = HoKashyap().fit(X, y)
    assert iterated.verdict_ == factored.verdict_
    assert_allclose(iterated.coef_, factored.coef_, atol=1e-6)


@pytest.mark.parametrize("seed", range(8))
def test_the_rounding_of_a_long_tail_is_not_taken_for_signal(seed):
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=1000)
    X = np.column_stack([y * rng.lognormal(0, 1.5, 1000), rng.standard_normal(1000)])
    derived = (X @ [0.7, 0.01]).astype(np.float32)
    kept = without_rounded_columns(np.column_stack([X, derived]), y).any(axis=0)
    assert kept.sum() == 2
