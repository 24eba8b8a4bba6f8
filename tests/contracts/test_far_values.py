"""Codes for "missing", columns that dwarf the rest, and rounding taken for signal."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_digits, load_iris
from support import blobs, scores

from sklearn_lindisc import (
    BatchPerceptron,
    FixedIncrementPerceptron,
    GeneralizedDiscriminant,
    HoKashyap,
    KernelFisherDiscriminant,
    LinearMachine,
    MinimumErrorDiscriminant,
    PiecewiseLinearDiscriminant,
    ReducedSupportVectorMachine,
    SupportVectorMachine,
    SupportVectorMachineCV,
    WidrowHoff,
    check_separability,
)
from sklearn_lindisc._utils import gaps
from sklearn_lindisc._utils.column_statistics import weighted_quantile
from sklearn_lindisc._utils.dependent_columns import without_rounded_columns
from sklearn_lindisc._utils.far_rows import damped_weights

STREAMS = [FixedIncrementPerceptron(), LinearMachine(), WidrowHoff()]
PERCEPTRONS = [FixedIncrementPerceptron(), LinearMachine(), BatchPerceptron()]
KERNELS = [
    ReducedSupportVectorMachine(),
    SupportVectorMachine(),
    KernelFisherDiscriminant(),
]
GUARDED = [
    *KERNELS,
    *PERCEPTRONS,
    WidrowHoff(),
    HoKashyap(),
    PiecewiseLinearDiscriminant(),
    KernelFisherDiscriminant(kernel="linear"),
    KernelFisherDiscriminant(kernel="poly", coef0=1),
]
both_stores = pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
both_codes = pytest.mark.parametrize("code", [-9999, 999_999_999])
every_place = pytest.mark.parametrize("place", ["cell", "row", "column", "columns"])


def each(estimators):
    return pytest.mark.parametrize("estimator", estimators, ids=repr)


def gaussians(n=400, seed=0, distance=2.6):
    """Return two unit Gaussians in 8 features. At 2.6 the best accuracy is 0.90."""
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=n)
    return rng.standard_normal((n, 8)) + y[:, None] * distance / 8**0.5, y


NEW_ROWS = gaussians(3000, seed=1)


def with_codes(X, place, code=-9999):
    X, rng = X.copy(), np.random.default_rng(0)
    if place in ("cell", "row"):
        X[0, 0 if place == "cell" else slice(None)] = code
    for column in range({"column": 1, "columns": 5}.get(place, 0)):
        X[rng.choice(len(X), len(X) // 50, replace=False), column] = code
    return X


def accuracy(estimator, X, y, new_rows=NEW_ROWS):
    return clone(estimator).fit(X, y).score(*new_rows)


def stream(estimator, X, y, size):
    rule = clone(estimator)
    for start in range(0, len(y), size):
        rule.partial_fit(X[start : start + size], y[start : start + size], [0, 1])
    return rule


def plain_gamma(X):
    return 1 / X.var(axis=0).sum()


@each([*GUARDED, MinimumErrorDiscriminant()])
@every_place
@both_codes
def test_codes_cost_under_two_points(estimator, place, code):
    X, y = gaussians()
    spoilt = accuracy(estimator, with_codes(X, place, code), y)
    assert spoilt > accuracy(estimator, X, y) - 0.02


@each(GUARDED)
@pytest.mark.parametrize("code", [-25, -9999], ids=["damped", "set aside"])
def test_storage_order_and_repeats_change_nothing(estimator, code):
    X, y = gaussians(200)
    X, counts = with_codes(np.maximum(X, 0), "columns", code), np.arange(200) % 3
    rows = np.random.default_rng(0).permutation(np.arange(200).repeat(counts))
    at = NEW_ROWS[0][:50]
    assert_allclose(
        scores(estimator, sparse.csr_array(X), y, at, sample_weight=counts),
        scores(estimator, X[rows], y[rows], at),
        atol=1e-4,
    )


@each(STREAMS)
@both_stores
@pytest.mark.parametrize("size", [1, 100])
@pytest.mark.parametrize("place", ["row", "columns"])
def test_a_stream_survives_codes_even_in_its_first_row(estimator, store, size, place):
    X, y = gaussians()
    rule = stream(estimator, store(with_codes(X, place, 999_999_999)), y, size)
    clean = stream(estimator, X, y, size).score(*NEW_ROWS)
    assert pickle.loads(pickle.dumps(rule)).score(*NEW_ROWS) > clean - 0.02


@each(STREAMS)
def test_a_batch_of_one_far_row_changes_nothing(estimator):
    rule = clone(estimator).fit(*gaussians())
    before = rule.coef_
    assert_allclose(rule.partial_fit(np.full((1, 8), -9999), [1]).coef_, before)
    assert not rule.separated_


@each(STREAMS)
def test_a_stream_follows_a_lasting_move(estimator):
    (X, y), (new_X, new_y) = gaussians(1500), NEW_ROWS
    move = np.append(1e4, np.zeros(7))
    X[200:] += move
    assert stream(estimator, X, y, 5).score(new_X + move, new_y) > 0.86


@each([SupportVectorMachine(), WidrowHoff(), LinearMachine()])
def test_there_is_no_distance_at_which_codes_ruin_the_fit(estimator):
    X, y = gaussians()
    least = accuracy(estimator, X, y) - 0.025
    for code in np.geomspace(3, 3000, 13):
        assert accuracy(estimator, with_codes(X, "column", -code), y) > least


def test_the_weight_of_a_row_falls_gradually_with_its_distance():
    X, y = gaussians()
    factors = np.array(
        [
            damped_weights(with_codes(X, "cell", code), np.ones(400), y)[0]
            for code in np.geomspace(10, 200, 100)
        ]
    )
    assert (factors[0], factors[-1]) == (1, 0)
    assert (np.diff(factors) <= 0).all()
    assert np.diff(factors).min() > -0.15


@pytest.mark.parametrize(("n_far", "are_few"), [(90, True), (110, False)])
def test_at_most_a_quarter_of_the_rows_are_far(n_far, are_few):
    X, y = gaussians()
    clean, X[:n_far, 0] = plain_gamma(X), -9999
    X[:n_far, 1] = -9999 * (np.arange(n_far) % 2)
    with warnings.catch_warnings(action="ignore"):
        gamma = SupportVectorMachine().fit(X, y).gamma_
    assert gamma == pytest.approx(clean if are_few else plain_gamma(X), rel=0.1)


@pytest.mark.parametrize(("n_codes", "factor"), [(3, 1), (4, 0)])
def test_a_scarce_row_is_not_given_up_for_a_few_of_many_columns(n_codes, factor):
    X = np.random.default_rng(0).standard_normal((40, 120))
    X[0, :n_codes] = -9999
    assert damped_weights(X, np.ones(40), np.arange(40) % 2)[0] == factor


@pytest.mark.parametrize(("n_far", "factor"), [(8, 0), (20, 1)])
def test_many_distinct_far_values_are_a_cluster_to_be_learnt(n_far, factor):
    X, y = gaussians()
    X[:n_far, 0] += 1000
    assert_array_equal(damped_weights(X, np.ones(400), y)[:n_far], factor)


def clean_tables():
    rng = np.random.default_rng(0)
    y = np.arange(600) % 2
    levels = np.minimum(rng.geometric(0.4, 600), 12)
    words = rng.random((600, 300)) < 0.3 / np.arange(1, 301)
    return {
        "cancer": load_breast_cancer(return_X_y=True),
        "digits": tuple(part[:600] for part in load_digits(return_X_y=True)),
        "rare levels": (np.eye(13)[levels], y),
        "one rare level": (np.c_[np.arange(600) < 5] * 1.0, y),
        "words": (words * rng.lognormal(0, 0.5, words.shape), y),
        "skewed": (rng.lognormal(0, 1.5, (600, 3)), y),
    }


@both_stores
@pytest.mark.parametrize(("X", "y"), clean_tables().values(), ids=clean_tables())
def test_clean_tables_have_no_far_rows(X, y, store):
    gamma = SupportVectorMachine().fit(store(X), y).gamma_
    assert gamma == pytest.approx(plain_gamma(X), rel=1e-12)
    assert_array_equal(damped_weights(store(X), np.ones(len(y)), y), 1)


@both_stores
def test_codes_are_found_among_rare_levels(store):
    X, y = clean_tables()["rare levels"]
    spoilt = with_codes(X, "row")
    assert_array_equal(
        damped_weights(store(spoilt), np.ones(600), y), spoilt[:, 0] >= 0
    )
    # The first column is constant but for the code.
    gamma = SupportVectorMachine().fit(store(with_codes(X, "cell")), y).gamma_
    assert gamma == pytest.approx(plain_gamma(X[1:]))


@each(GUARDED)
@pytest.mark.filterwarnings("ignore:Feature 0 holds")
def test_a_rare_class_that_lies_far_out_is_learnt(estimator):
    X, y = gaussians(distance=0)[0], np.arange(400) < 8
    X[y, 0] = np.linspace(900, 1100, 8)
    assert clone(estimator).fit(X, y).score(X, y) == 1


@pytest.mark.filterwarnings("ignore:Feature 0 holds")
@pytest.mark.parametrize(("size", "is_chance"), [(4, True), (5, False)])
def test_a_tiny_class_of_codes_does_not_set_gamma(size, is_chance):
    X, y = gaussians()
    X[:size, 0], y[:size] = -9999, 2
    expected = plain_gamma(X[size:] if is_chance else X)
    assert SupportVectorMachine().fit(X, y).gamma_ == pytest.approx(expected)


@each(PERCEPTRONS)
def test_the_reason_for_stopping_is_true_of_all_the_rows(estimator):
    X, y = gaussians(distance=10)
    for label, reason in [(0, "separated"), (1, "far_rows")]:
        y[0] = label
        rule = clone(estimator).fit(with_codes(X, "row"), y)
        assert (rule.stop_reason_, rule.separated_) == (reason, reason == "separated")


def test_a_linear_machine_checks_far_rows_against_every_class():
    X = np.r_[np.arange(60) // 20 * 5 + np.linspace(0, 1, 60), 1e6][:, None]
    for label, reason in [(2, "separated"), (1, "far_rows")]:
        y = np.r_[np.arange(60) // 20, label]
        assert LinearMachine().fit(X, y).stop_reason_ == reason


@every_place
@pytest.mark.parametrize(
    ("distance", "code"), [(2.6, -9999), (2.6, 1e9), (7, -9999), (20, -9999), (20, 1e9)]
)
def test_ho_kashyaps_verdict_is_true_of_all_the_rows(place, code, distance):
    X, y = gaussians(distance=distance)
    X = with_codes(X, place, code)
    separable, rule = bool(check_separability(X, y)), HoKashyap().fit(X, y)
    assert rule.verdict_ == ("separable" if separable else "overlapping")
    assert rule.separated_ == separable


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_printed_rules_take_far_rows_as_they_are():
    X, y = gaussians()
    X, y[0] = with_codes(X, "row"), 1
    rule = FixedIncrementPerceptron(shuffle=False, standardize=False, max_iter=1)
    assert_array_equal(rule.set_params(store_path=True).fit(X, y).path_[0, :-1], X[0])
    plain = HoKashyap(accelerate=False, max_iter=1).fit(X, y)
    expected = np.linalg.lstsq(np.c_[X, np.ones(400)], 2.0 * y - 1)[0]
    assert_allclose(plain.coef_[0], expected[:-1], atol=1e-3)


@each(KERNELS)
def test_a_column_that_dwarfs_the_rest_is_named(estimator):
    X, y = gaussians(100)
    X[:, 2] *= (X.var(axis=0).sum() / X[:, 2].var() * 1.3e4) ** 0.5
    with pytest.warns(UserWarning, match="Feature 2 holds .* Scale"):
        clone(estimator).fit(sparse.csr_array(with_codes(X, "cell", 1e9)), y)
    with pytest.warns(UserWarning, match="Feature 'c' holds"):
        clone(estimator).fit(pd.DataFrame(X, columns=list("abcdefgh")), y)


@each(KERNELS)
@pytest.mark.filterwarnings("error")
def test_no_column_is_named_without_cause(estimator):
    X, y = gaussians(100)
    rounded = np.where(y, 0.3, 0.1 + 0.2)
    for rows in (
        X * np.r_[200, np.ones(7)],
        X[:, :1],
        np.c_[X[:, 0], np.full(100, 2024), rounded],
        with_codes(X, "column", 999_999_999),
    ):
        clone(estimator).fit(rows, y)
    clone(estimator).set_params(kernel="linear").fit(X * np.r_[1e3, np.ones(7)], y)


@pytest.mark.parametrize("place", ["cell", "columns"])
def test_the_search_centres_its_grid_without_the_codes(place):
    (X, y), search = gaussians(), SupportVectorMachineCV(Cs=2, gammas=3)
    spoilt = accuracy(search, with_codes(X, place, 999_999_999), y)
    assert spoilt > accuracy(search, X, y) - 0.02


def test_the_search_names_a_dwarfing_column_once():
    X, y = gaussians(100)
    frame = pd.DataFrame(X * np.r_[1e3, np.ones(7)], columns=list("abcdefgh"))
    with pytest.warns(UserWarning, match="Feature 'a' holds") as caught:
        SupportVectorMachineCV(Cs=2, gammas=2).fit(frame, y)
    assert len(caught) == 1


ROUNDINGS = {"float32": np.float32} | {
    f"{places} places": lambda X, places=places: X.round(places) for places in (4, 6, 8)
}


def channels(n):
    """Return 64 channels mixed from 20 sources: n rows, and 2,000 new ones."""
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=n + 2000)
    sources = rng.standard_normal((n + 2000, 20)) + y[:, None] * 2.6 / 20**0.5
    X = sources @ rng.standard_normal((20, 64))
    return X[:n], y[:n], (X[n:].round(3), y[n:])


@each(
    [
        *PERCEPTRONS,
        HoKashyap(),
        MinimumErrorDiscriminant(effort=0),  # the walks vary by a point with the seed
        PiecewiseLinearDiscriminant(),
        KernelFisherDiscriminant(),
    ]
)
@pytest.mark.parametrize("rounding", ROUNDINGS.values(), ids=ROUNDINGS)
@pytest.mark.filterwarnings("ignore:.*reached max_iter")
def test_rounded_dependent_columns_cost_under_a_point(estimator, rounding):
    X, y = load_iris(return_X_y=True)
    X = np.c_[X, X.sum(axis=1) / 3]
    for rows, labels, new_rows in [(X, y, (X.round(3), y)), channels(400)]:
        rounded = accuracy(estimator, rounding(rows), labels, new_rows)
        assert rounded > accuracy(estimator, rows, labels, new_rows) - 0.01


@each([HoKashyap(), MinimumErrorDiscriminant()])
def test_rounding_is_found_below_another_near_dependence(estimator):
    X, y = gaussians(2000, distance=2)
    X = np.c_[X, X[:, 0] + 2e-3 * np.random.default_rng(1).standard_normal(2000)]
    total = X.sum(axis=1) / 3
    rows = np.c_[X, total.round(4)][:150]
    exact = accuracy(estimator, X[:150], y[:150], (X, y))
    assert (
        accuracy(estimator, rows, y[:150], (np.c_[X, total.round(3)], y)) > exact - 0.02
    )


def test_a_rounded_column_is_not_lifted():
    X, y = gaussians()
    rows = np.c_[X, X.sum(axis=1) / 3].astype(np.float32)
    model = GeneralizedDiscriminant().fit(rows, y)
    assert np.count_nonzero(model.scale_) == X.shape[1]
    assert_array_equal(model.predict(rows), clone(model).fit(X, y).predict(X))


@each([HoKashyap(), MinimumErrorDiscriminant()])
def test_a_tiny_difference_that_separates_is_still_used(estimator):
    X, y = gaussians(2000, distance=0)
    duration = 1e-5 * (y + np.random.default_rng(1).uniform(0, 0.8, y.size))
    X = np.c_[X, X[:, 0] + duration, X[:, 1:].sum(axis=1).round(8)]
    assert accuracy(estimator, X[:150], y[:150], (X[150:], y[150:])) > 0.95


@both_stores
@pytest.mark.parametrize(
    ("noise", "n_dropped"), [(0, 0), (1e-9, 1), (5e-4, 1), (5e-3, 0)]
)
def test_only_a_thin_direction_counts_as_rounding(store, noise, n_dropped):
    X, y = gaussians()
    X = np.c_[X, X[:, 0] + noise * np.random.default_rng(1).standard_normal(400)]
    sizes = abs(without_rounded_columns(store(X), y)).sum(axis=0)
    assert (sizes == 0).sum() == n_dropped


def test_ho_kashyap_decides_beside_a_nearly_dependent_column():
    X, y = gaussians(600)
    noise = np.random.default_rng(1).standard_normal(600)
    X = np.c_[X, 2.54 * X[:, 0] + 1e-7 * noise]
    assert HoKashyap().fit(X, y).verdict_ == "overlapping"


def test_ho_kashyap_reports_a_separation_by_rounding_but_does_not_use_it():
    X, y, _ = channels(200)
    X = X.round(4)
    rule = HoKashyap().fit(X, y)
    assert check_separability(X, y)
    assert (rule.verdict_, rule.separated_) == ("separable", False)


@pytest.mark.parametrize("shape", [(1,), (40,), (41, 5)])
@pytest.mark.parametrize("share", [0.5, 0.75])
def test_a_weighted_quantile_is_that_of_the_repeated_values(shape, share):
    rng = np.random.default_rng(0)
    for _ in range(20):
        values, times = rng.integers(9, size=shape), rng.integers(4, size=shape[0])
        times[0] += 1
        expected = np.quantile(values.repeat(times, 0), share, 0, method="inverted_cdf")
        assert np.array_equal(weighted_quantile(values, 1.0 * times, share), expected)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("most", [1, 2**22])
def test_a_code_is_found_in_each_of_many_columns(monkeypatch, store, most):
    monkeypatch.setattr(gaps, "_LISTED_ENTRIES", most)
    X, y = blobs(n=2000, d=50)
    X[range(50), range(50)] = -9999
    assert_array_equal(damped_weights(store(X), np.ones(2000), y), np.arange(2000) > 49)
