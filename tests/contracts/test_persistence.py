"""Every model survives saving, and keeps no more of the data than it needs."""

import copy
import gc
import pickle
import weakref

import joblib
import numpy as np
import pytest
import skops.io
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone
from support import blobs, every_estimator

import sklearn_lindisc
from sklearn_lindisc.export import trusted_types


def through_skops(model, path):
    skops.io.dump(model, path)
    # Only the package's public classes and arrays may appear in a saved model.
    return skops.io.load(path, trusted=trusted_types())


def through_joblib(model, path):
    joblib.dump(model, path)
    return joblib.load(path, mmap_mode="r")


@every_estimator()
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_a_saved_model_predicts_the_same(estimator, store, tmp_path):
    X, y = blobs(n_classes=3)
    X = store(X)
    model = clone(estimator).fit(X, np.array(["a", "b", "c"])[y])
    for loaded in (
        pickle.loads(pickle.dumps(model)),
        copy.deepcopy(model),
        through_joblib(model, tmp_path / "model.joblib"),
        through_skops(model, tmp_path / "model.skops"),
    ):
        assert vars(loaded).keys() == vars(model).keys()
        assert_array_equal(loaded.decision_function(X), model.decision_function(X))
        assert_array_equal(loaded.predict(X), model.predict(X))


@every_estimator()
def test_the_training_rows_are_let_go(estimator):
    X, y = blobs(n=1500, d=6, distance=8)
    size, alive = X.nbytes, weakref.ref(X)
    model = clone(estimator).fit(X, y)
    del X
    if alive() is not None:
        # If numba had to compile, its own garbage refers to the frames of the call.
        gc.collect()
    assert alive() is None
    # Kernel Fisher's functions are sums over all of its rows.
    if not isinstance(model, sklearn_lindisc.KernelFisherDiscriminant):
        assert len(pickle.dumps(model)) < size
