"""Inputs on which classifiers tend to go wrong, run over every public estimator."""

import tracemalloc
from contextlib import nullcontext

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline
from support import (
    LINE,
    SIDES,
    blobs,
    every_estimator,
    public_estimators,
    scores,
    seeds,
)

from sklearn_lindisc import (
    OneVsOne,
    OneVsRest,
    QuadraticDiscriminant,
    SupportVectorMachine,
)
from sklearn_lindisc._base.label_validation import check_targets


def assert_same(actual, expected, tolerance=1e-7):
    assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


@every_estimator()
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda x: x + 1.7e9, id="timestamps"),
        pytest.param(lambda x: x * 0.01, id="small units"),
        pytest.param(lambda x: x * 1e4, id="large units"),
        pytest.param(lambda x: np.c_[x, np.full(6, 0.1)], id="constant 0.1"),
        pytest.param(lambda x: np.c_[np.full(6, 2024), x], id="constant 2024"),
    ],
)
def test_units_offsets_and_constants_change_nothing(estimator, change, store):
    if "penalty" in estimator.get_params():  # which is in the units of X, as C is
        unit = np.ptp(change(LINE), axis=0).max() / np.ptp(LINE)
        moved = clone(estimator).set_params(C=unit**-2)
        moved = scores(moved, store(change(LINE)), SIDES)
        return assert_same(moved, scores(estimator, LINE, SIDES), 1e-5)
    moved = scores(estimator, store(change(LINE)), SIDES)
    assert_same(moved, scores(estimator, LINE, SIDES), 1e-5)


@every_estimator()
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_units_too_small_to_square_are_right_or_refused(estimator, store):
    try:
        actual = scores(estimator, store(LINE * 1e-170), SIDES)
    except ValueError as refusal:
        actual = str(refusal)
    if isinstance(actual, str):
        assert "scale" in actual.lower()
    else:
        assert_array_equal(actual > 0, SIDES)


@every_estimator()
def test_float32_rows_are_summed_in_float64(estimator):
    X, y = np.tile(LINE + 1e7, (10, 1)), np.tile(SIDES, 10)
    assert_same(scores(estimator, X.astype(np.float32), y), scores(estimator, X, y))


@every_estimator()
@pytest.mark.parametrize(
    ("X", "y"),
    [
        pytest.param(np.c_[SIDES, [0, 1, 2, 1, 2, 3]], SIDES, id="label in a column"),
        pytest.param(SIDES[:, None], SIDES, id="label as the only column"),
        pytest.param([[5], [6], [7], [8]], [0, 0, 1, 1], id="far from the origin"),
    ],
)
def test_plainly_separable_rows_are_separated(estimator, X, y):
    assert clone(estimator).fit(X, y).score(X, y) == 1


@every_estimator()
def test_more_features_than_rows_and_a_class_of_one_row(estimator):
    X, y = blobs(n=13, d=40)
    y[0] = 2
    assert np.isfinite(scores(estimator, X, y)).all()
    assert clone(estimator).fit(X, y).score(X[1:], y[1:]) == 1


@every_estimator()
def test_identical_rows_give_a_finite_model(estimator):
    assert np.isfinite(scores(estimator, np.ones((6, 2)), SIDES)).all()


@every_estimator()
@settings(max_examples=3)
@given(seed=seeds)
def test_weights_equal_repeats_in_any_order(estimator, seed):
    X, y = blobs(seed, n_classes=3)
    rng = np.random.default_rng(seed)
    counts = rng.integers(4, size=len(y))
    rows = rng.permutation(np.repeat(np.arange(len(y)), counts))
    assert_same(
        scores(estimator, X, y, sample_weight=counts),
        scores(estimator, X[rows], y[rows], at=X),
    )


@every_estimator("class_weight")
def test_balanced_classes_count_sample_weights(estimator):
    X, y = blobs()
    counts = 1 + 3 * y + np.arange(len(y)) % 2
    balanced = clone(estimator).set_params(class_weight="balanced")
    assert_same(
        scores(balanced, X, y, sample_weight=counts),
        scores(balanced, X.repeat(counts, axis=0), y.repeat(counts), at=X),
    )


@every_estimator()
def test_renaming_the_classes_changes_no_prediction(estimator):
    X, y = blobs(n_classes=3)
    names = np.array(["c", "a", "b"])
    queries = 2 * np.random.default_rng(0).standard_normal((300, 3))
    assert_array_equal(
        clone(estimator).fit(X, names[y]).predict(queries),
        names[clone(estimator).fit(X, y).predict(queries)],
    )


@every_estimator()
@pytest.mark.parametrize(
    "y",
    [
        pytest.param(np.array(["no", "yes"])[SIDES], id="strings"),
        pytest.param(SIDES == 1, id="bool"),
        pytest.param(pd.Series(SIDES + 7, dtype="category"), id="categorical"),
        pytest.param(pd.Series(SIDES + 2**60, dtype="Int64"), id="nullable"),
        pytest.param(pd.Series(SIDES == 1, dtype="boolean"), id="nullable bool"),
        pytest.param(pd.Series(list("aaabbb"), dtype="string"), id="nullable text"),
        pytest.param(pl.Series(list("aaabbb")), id="polars"),
        pytest.param([2**70] * 3 + [2**70 + 1] * 3, id="huge"),
        pytest.param([-1] * 3 + [2**63 + 1] * 3, id="wider than any dtype"),
    ],
)
def test_labels_come_back_as_they_were(estimator, y):
    predicted = clone(estimator).fit(LINE, y).predict(LINE).tolist()
    expected = y if isinstance(y, list) else np.asarray(y).tolist()
    assert predicted == expected
    assert type(predicted[0]) is type(expected[0])


@every_estimator("predict_proba")
def test_probabilities_far_from_the_data(estimator):
    X, y = blobs(n_classes=3)
    model = clone(estimator).fit(X, y)
    probabilities = model.predict_proba(X * 1e4)
    assert_allclose(probabilities.sum(axis=1), 1)
    assert_array_equal(probabilities.argmax(axis=1), model.predict(X * 1e4))


def untidy_csr(X):
    """Store each value as two halves, in reverse column order, with int64 indices."""
    n, d = X.shape
    matrix = sparse.csr_matrix((n, d))
    matrix.data = np.tile(X[:, ::-1] / 2, 2).ravel()
    matrix.indices = np.tile(np.arange(d, dtype=np.int64)[::-1], 2 * n)
    matrix.indptr = np.arange(n + 1, dtype=np.int64) * 2 * d
    return sparse.csr_matrix(matrix)


def whole_numbers():
    X, y = blobs(n_classes=3, d=4)
    return np.maximum(np.round(4 * X), 0), y


@every_estimator()
@pytest.mark.parametrize(
    "store",
    [
        np.asfortranarray,
        sparse.csc_matrix,
        sparse.coo_array,
        untidy_csr,
        pd.DataFrame,
        pl.DataFrame,
        pytest.param(lambda X: X.repeat(2, axis=1)[:, ::2], id="strided"),
        pytest.param(lambda X: X.astype(np.uint8), id="uint8"),
        pytest.param(lambda X: X.astype(">f4"), id="big-endian"),
        pytest.param(lambda X: X.tolist(), id="list"),
        pytest.param(lambda X: pd.DataFrame(X).astype("Int64"), id="nullable"),
    ],
)
def test_storage_changes_nothing(estimator, store):
    X, y = whole_numbers()
    assert_same(scores(estimator, store(X), y), scores(estimator, X, y))


@every_estimator()
def test_a_read_only_memory_map(estimator, tmp_path):
    X, y = whole_numbers()
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    assert_same(scores(estimator, mapped, y), scores(estimator, X, y))


@every_estimator()
def test_sparse_input_is_untouched(estimator):
    X, y = whole_numbers()
    given_matrix, pristine = untidy_csr(X), untidy_csr(X)
    scores(estimator, given_matrix, y)
    for part in ("data", "indices", "indptr"):
        assert_array_equal(getattr(given_matrix, part), getattr(pristine, part))


@every_estimator()
def test_the_model_and_the_arrays_are_independent(estimator):
    X, y = blobs()
    arrays = X.copy(), y.copy(), np.ones(len(y))
    model = clone(estimator).fit(arrays[0], arrays[1], sample_weight=arrays[2])
    before = model.decision_function(X)
    for array, original in zip(arrays, (X, y, 1), strict=True):
        assert_array_equal(array, original)
        array[...] = 0
    assert_array_equal(model.decision_function(X), before)


@every_estimator()
@pytest.mark.parametrize(
    ("X", "y", "weights", "cause"),
    [
        (np.where(LINE == 1, np.nan, LINE), SIDES, None, "NaN"),
        (np.where(LINE == 1, np.inf, LINE), SIDES, None, "infinity"),
        (LINE * 1e200, SIDES, None, "scale"),
        (np.ma.masked_equal(LINE, 1), SIDES, None, "masked"),
        (pd.DataFrame({"town": list("abcdef")}), SIDES, None, "string"),
        (LINE, np.zeros(6), None, "one class"),
        (LINE, np.ma.masked_equal(SIDES, 0), None, "masked"),
        (LINE, SIDES[:5], None, "inconsistent"),
        (LINE, [0, 0, None, 1, 1, 1], None, "missing"),
        (LINE, [0, 0, 0, "a", "a", "a"], None, "all strings"),
        (LINE, SIDES, [1, 1, 1, 1, 1, -1], "negative"),
        (LINE, SIDES, [1, 1, 1, 1, 1, np.nan], "NaN"),
    ],
)
def test_bad_input_is_named_and_leaves_no_model(estimator, X, y, weights, cause):
    model = clone(estimator)
    with pytest.raises((ValueError, TypeError), match=cause):
        model.fit(X, y, sample_weight=weights)
    with pytest.raises(NotFittedError):
        model.predict(LINE)


@every_estimator()
def test_a_refused_refit_keeps_the_model(estimator):
    model = clone(estimator).fit(LINE, SIDES)
    with pytest.raises(ValueError, match="one class"):
        model.fit(np.ones((4, 3)), np.zeros(4))
    assert_array_equal(model.predict(LINE), SIDES)


@every_estimator()
def test_bad_rows_are_refused_at_prediction(estimator):
    model = clone(estimator).fit(np.c_[LINE, np.ones(6)], SIDES)
    for rows, cause in [
        ([[1, np.nan]], "NaN"),
        ([[1, -np.inf]], "infinity"),
        ([[1, 2, 3]], "3 features"),
    ]:
        with pytest.raises(ValueError, match=cause):
            model.predict(np.array(rows))


@every_estimator()
def test_every_bad_parameter_is_named(estimator):
    for name in estimator.get_params(deep=False):
        model = clone(estimator).set_params(**{name: "nonsense"})
        with pytest.raises((ValueError, TypeError), match=name):
            model.fit(LINE, SIDES)


@every_estimator()
def test_identifiers_are_refused(estimator):
    X = np.random.default_rng(0).standard_normal((20_000, 10))
    with pytest.raises(ValueError, match="y looks like identifiers"):
        clone(estimator).fit(X, np.arange(20_000))


@pytest.mark.parametrize(
    ("n_classes", "n_rows", "refused"),
    [(5000, 5000, False), (5001, 10_001, True), (5001, 10_002, False)],
)
def test_many_real_classes_are_not_identifiers(n_classes, n_rows, refused):
    refusal = pytest.raises(ValueError, match="identifiers")
    with refusal if refused else nullcontext():
        check_targets(np.arange(n_rows) % n_classes, n_rows)


@pytest.mark.parametrize(
    ("estimator", "name"),
    [
        pytest.param(e, name, id=f"{type(e).__name__}-{name}")
        for e in [
            *public_estimators(),
            OneVsRest(QuadraticDiscriminant()),
            OneVsOne(make_pipeline(LinearDiscriminantAnalysis())),
            OneVsRest(RidgeClassifier()),
        ]
        for name in e.get_params()
        if name.endswith(("priors", "class_weight"))
    ],
)
def test_a_series_is_read_by_its_labels(estimator, name):
    X, y = blobs(n_classes=3, distance=1)
    given = {2: 0.7, 0: 0.2, 1: 0.1}
    series, mapping = (
        clone(estimator).set_params(**{name: value})
        for value in (pd.Series(given), given)
    )
    assert_same(scores(series, X, y), scores(mapping, X, y))
    if hasattr(estimator, "partial_fit"):
        for model in series, mapping:
            model.partial_fit(X, y, range(3))
        assert_same(series.decision_function(X), mapping.decision_function(X))
    for index in [0, 1, 1], ["a", "b", "c"]:
        series.set_params(**{name: pd.Series([0.7, 0.2, 0.1], index)})
        with pytest.raises(ValueError, match=r"priors|class_weight"):
            series.fit(X, y)


@every_estimator("partial_fit")
@pytest.mark.parametrize("weight", [0.0, 1.0])
@pytest.mark.parametrize("labels", [[0], [0, 0], [0, 1], [0, 1, 2]])
def test_hasattr_never_raises_after_a_poor_first_batch(estimator, labels, weight):
    X, weights = np.ones((len(labels), 2)), np.full(len(labels), weight)
    model = clone(estimator).partial_fit(X, labels, [0, 1, 2], weights)
    assert "classes_" in [
        name for name in dir(type(model)) + list(vars(model)) if hasattr(model, name)
    ]


def test_a_sparse_frame_stays_sparse():
    X = sparse.random_array((4000, 1000), density=0.002, rng=0, format="csr")
    columns = {
        f"x{j}": pd.arrays.SparseArray(X[:, [j]].toarray().ravel(), fill_value=0.0)
        for j in range(1000)
    }
    frame = pd.DataFrame(columns)
    model = SupportVectorMachine(kernel="linear").fit(frame, np.arange(4000) % 2)
    tracemalloc.start()
    model.predict(frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4000 * 1000 * 8 / 4


@every_estimator()
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_columns_of_text_are_named(estimator, frame):
    X = frame({"age": [1, 2, 3, 4], "sex": [*"fmfm"], "town": [*"abcd"]})
    with pytest.raises(ValueError, match=r"\['sex', 'town'\].*OneHotEncoder"):
        clone(estimator).fit(X, [0, 0, 1, 1])
