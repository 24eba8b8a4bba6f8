"""Models pickled by a release load, and predict the same, in every later one.

Run this file as a script to record the current version.
"""

import gzip
import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from support import blobs, public_estimators

import sklearn_lindisc as lindisc

FOLDER = Path(__file__).parent / "released"

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.InconsistentVersionWarning"
)


def read(path):
    return pickle.loads(gzip.decompress(path.read_bytes()))


# Each case holds its model as bytes, so that every test loads a fresh one.
CASES = {
    f"{path.name.split('-')[0]}: {name}": case
    for path in sorted(FOLDER.glob("*-storage.pickle.gz"))
    for name, case in read(path).items()
}
STREAMS = {name: case for name, case in CASES.items() if "continued" in case}
every_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


def assert_same(actual, expected, tolerance=1e-9):
    assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(
    "path", sorted(FOLDER.glob("*[0-9].pickle.gz")), ids=lambda p: p.name
)
def test_models_of_dense_rows_predict_the_same(path):
    X, records = read(path)
    for model, labels, scores in records:
        assert_array_equal(model.predict(X), labels)
        assert_same(model.decision_function(X), scores)
        assert model.get_params()


@every_case
def test_streamed_sparse_and_wide_models_predict_the_same(case):
    model = pickle.loads(case["model"])
    for method, expected in case["results"].items():
        assert_same(getattr(model, method)(case["batch"][0]), expected, 1e-7)


@every_case
def test_models_show_their_parameters(case):
    model = pickle.loads(case["model"])
    shown = {name: repr(value) for name, value in model.get_params().items()}
    for name, value in case["params"].items():
        assert shown[name] == value
    assert type(model).__name__ in repr(model)
    assert type(model).__name__ in model._repr_html_()


@every_case
def test_models_refit_as_new_ones_do(case):
    model, (X, y) = pickle.loads(case["model"]), case["batch"]
    expected = clone(model).fit(X, y).decision_function(X)
    assert_same(model.fit(X, y).decision_function(X), expected)


@pytest.mark.parametrize("name", STREAMS)
def test_streams_continue(name):
    case = STREAMS[name]
    model, (X, y) = pickle.loads(case["model"]), case["batch"]
    actual, expected = model.partial_fit(X, y).decision_function(X), case["continued"]
    if getattr(model, "shrinkage", 0) in (None, "auto"):
        # Automatic amounts may change between releases, but no row may be lost.
        assert np.isfinite(actual).all()
        model = pickle.loads(case["model"]).set_params(shrinkage=0.3)
        actual = model.partial_fit(X, y).decision_function(X)
        rows = SHAPES[name.removesuffix(", streamed").rpartition(", ")[2]]
        expected = clone(model).fit(*rows).decision_function(X)
    assert_same(actual, expected, 1e-6)


def dense_records():
    X, y = blobs(n=45, n_classes=3)
    records = []
    for labels in (np.array(["a", "b", "c"])[y], y > 0):
        for model in (
            *public_estimators(),
            lindisc.SupportVectorMachine(kernel="linear"),
            lindisc.SupportVectorMachine(kernel="poly", multi_class="ovr"),
            lindisc.OneVsRest(lindisc.FisherDiscriminant()),
        ):
            model.fit(X, labels)
            records.append((model, model.predict(X), model.decision_function(X)))
    return X, records


def counts(n, d, empty_columns=None):
    """Return small whole numbers, which compress well, in three classes."""
    X, y = blobs(n=n, d=d, n_classes=3)
    X = np.maximum(np.round(2 * X), 0)
    if empty_columns is not None:
        X = sparse.hstack([X, sparse.csr_array((n, empty_columns))], format="csr")
    return X, y


SHAPES = {
    "sparse": counts(75, 6, 0),
    "few rows a feature": counts(55, 12),
    "wide": counts(33, 24),
    "wide and sparse": counts(33, 24, 0),
    "tall": counts(4400, 3),
    "long and sparse": counts(33, 24, 2100),
}


def describe(model, batch):
    case = {"model": pickle.dumps(model), "batch": batch}
    case["params"] = {
        name: repr(value)
        for name, value in model.get_params().items()
        if not hasattr(value, "fit")
    }
    methods = ("predict", "decision_function", "predict_proba", "transform")
    case["results"] = {
        name: getattr(model, name)(batch[0]) for name in methods if hasattr(model, name)
    }
    if hasattr(model, "partial_fit"):
        case["continued"] = model.partial_fit(*batch).decision_function(batch[0])
    return case


def storage_cases():
    others = [
        lindisc.SupportVectorMachine(kernel="linear"),
        lindisc.OneVsOne(lindisc.FisherDiscriminant()),
        lindisc.FisherDiscriminant(shrinkage="auto"),
        lindisc.QuadraticDiscriminant(pooling=0.5, shrinkage=0.1),
        lindisc.LeastSquaresDiscriminant(1.0),
    ]
    cases = {}
    for shape, (X, y) in SHAPES.items():
        X, y, batch = X[:-15], y[:-15], (X[-15:], y[-15:])
        for estimator in (*public_estimators(), *others):
            name = f"{estimator!r}, {shape}"
            if hasattr(estimator, "partial_fit"):
                # A closed form is pickled before its first use, so still unsolved.
                # Of the tall rows, the first batch is measured and the second waits.
                stream = clone(estimator).partial_fit(X[:-9], y[:-9], range(3))
                stream.partial_fit(X[-9:], y[-9:])
                cases[f"{name}, streamed"] = describe(stream, batch)
            if shape not in ("tall", "long and sparse"):
                cases[name] = describe(clone(estimator).fit(X, y), batch)
    return cases


if __name__ == "__main__":
    for suffix, record in (("", dense_records), ("-storage", storage_cases)):
        path = FOLDER / f"{lindisc.__version__}{suffix}.pickle.gz"
        if not path.exists():
            path.write_bytes(gzip.compress(pickle.dumps(record())))
