"""The two primal SVMs fit a Dask collection in passes, to the in-memory model."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from support import blobs, texts

from sklearn_lindisc import LinearSupportVectorMachine as Linear
from sklearn_lindisc import ReducedSupportVectorMachine as Reduced
from sklearn_lindisc._primal import passes

X, Y = blobs(n=3000, d=4, n_classes=3, distance=1.5)
# Sorted by class, so that most partitions lack one.
X, Y = X[Y.argsort()], np.array(["a", "b", "c"])[np.sort(Y)]
WEIGHTS = np.arange(3000) % 3
ROWS = (900, 0, 1, 1299, 800)


@pytest.fixture(autouse=True)
def _small_samples(monkeypatch):
    for kind in Linear, Reduced:
        monkeypatch.setattr(kind, "_sample_size", lambda self: 300)
    monkeypatch.setattr(passes, "_NEAR", 600)
    with dask.config.set(scheduler="synchronous"):
        yield


def chunked(values, rows=ROWS):
    return da.from_array(values, (rows, *values.shape[1:]), asarray=False)


def assert_same_minimum(model, expected, at):
    assert_array_equal(model.classes_, expected.classes_)
    assert_allclose(model.objective_, expected.objective_, rtol=1e-6)
    assert_allclose(
        model.decision_function(at), expected.decision_function(at), atol=0.02
    )


@pytest.mark.parametrize("estimator", [Linear(), Reduced(n_basis=25)], ids=repr)
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"loss": "hinge"},
        {"multi_class": "ovo", "class_weight": "balanced"},
        {"class_weight": {"a": 0, "b": 3}},
    ],
    ids=str,
)
def test_partitions_give_the_in_memory_model(estimator, params):
    model = clone(estimator).set_params(**params)
    expected = clone(model).fit(X + 1e6, Y, WEIGHTS)
    model.fit(chunked(X + 1e6), chunked(Y, 700), WEIGHTS)
    assert_same_minimum(model, expected, X + 1e6)
    assert model.n_iter_ < 25


def test_a_frame_gives_probabilities_and_keeps_its_names():
    frame = pd.DataFrame(X, columns=list("pqrs"))
    table = dd.from_pandas(frame.assign(label=Y), npartitions=4)
    for model in Linear(probability=True), Reduced(n_basis=25, probability=True):
        expected = clone(model).fit(frame, Y).predict_proba(frame)
        model.fit(table[list("pqrs")], table["label"])
        assert model.feature_names_in_.tolist() == list("pqrs")
        assert np.abs(model.predict_proba(frame) - expected).mean() < 0.015


@pytest.mark.parametrize("width", [400, 4000])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_sparse_partitions_give_the_in_memory_model(width, fit_intercept):
    rows, y = texts(n=3000, d=width, n_classes=2)
    model, rows = Linear(C=0.1, fit_intercept=fit_intercept), sparse.csr_matrix(rows)
    expected = clone(model).fit(rows, y)
    assert_same_minimum(model.fit(chunked(rows, 1000), y), expected, rows)


def test_the_rows_are_read_once_for_the_sample_and_once_a_pass():
    reads = []
    rows = chunked(X, 1500).map_blocks(lambda x: reads.append(1) or x, meta=X[:0])
    assert Linear().fit(rows, Y).n_iter_ == len(reads) / 2 - 1 < 8


@pytest.mark.parametrize(
    "params", [{"penalty": "l1"}, {"multi_class": "crammer_singer"}, {"solver": "qp"}]
)
def test_what_needs_the_rows_in_memory_says_so(params):
    with pytest.raises(ValueError, match=r"X\.compute\(\)"):
        Linear(**params).fit(chunked(X), Y)


def test_a_missing_value_is_refused_and_the_model_stays():
    model = Reduced(n_basis=10).fit(X, Y)
    expected = model.decision_function(X)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(chunked(np.where(X[2000, 1] == X, np.nan, X)), Y)
    assert_array_equal(model.decision_function(X), expected)
