"""Models pickled by a release load, and predict the same, in every later one.

Run this file as a script to record the current version.
"""

import gzip
import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import blobs, public_estimators

import sklearn_lindisc

FOLDER = Path(__file__).parent / "released"


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.gz")), ids=lambda p: p.name)
def test_released_models_predict_the_same(path):
    X, records = pickle.loads(gzip.decompress(path.read_bytes()))
    for model, labels, scores in records:
        assert_array_equal(model.predict(X), labels)
        assert_allclose(model.decision_function(X), scores, rtol=1e-9, atol=1e-9)
        assert model.get_params()


def record():
    X, y = blobs(n=45, n_classes=3)
    records = []
    for labels in (np.array(["a", "b", "c"])[y], y > 0):
        for model in (
            *public_estimators(),
            sklearn_lindisc.SupportVectorMachine(kernel="linear"),
            sklearn_lindisc.SupportVectorMachine(kernel="poly", multi_class="ovr"),
            sklearn_lindisc.OneVsRest(sklearn_lindisc.FisherDiscriminant()),
        ):
            model.fit(X, labels)
            records.append((model, model.predict(X), model.decision_function(X)))
    with (FOLDER / f"{sklearn_lindisc.__version__}.pickle.gz").open("xb") as file:
        file.write(gzip.compress(pickle.dumps((X, records))))


if __name__ == "__main__":
    record()
