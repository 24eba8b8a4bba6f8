"""LIBSVM itself reads the files, and gives the models' own results."""

import numpy as np
import pytest
from libsvm.svmutil import svm_load_model, svm_predict
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline
from support import blobs

import sklearn_lindisc as ld
from sklearn_lindisc import SupportVectorMachine as SVM
from sklearn_lindisc.export import compact, to_libsvm


@pytest.fixture
def through_libsvm(tmp_path):
    def predict(model, rows, options=""):
        to_libsvm(model, tmp_path / "model")
        loaded = svm_load_model(str(tmp_path / "model"))
        rows = rows.tolist() if isinstance(rows, np.ndarray) else rows
        labels, _, values = svm_predict([], rows, loaded, f"-q {options}")
        return np.array(labels), np.array(values)

    return predict


@pytest.mark.parametrize(
    "estimator",
    [
        SVM(),
        SVM(kernel="linear"),
        SVM(kernel="poly", coef0=1, degree=2),
        SVM(kernel="sigmoid", gamma=0.002, coef0=-0.1),
        SVM(multi_class="ovr", probability=True),
        ld.SupportVectorMachineCV(2, 2),
        ld.LinearSupportVectorMachine(),
        ld.ReducedSupportVectorMachine(n_basis=20),
        ld.ReducedSupportVectorMachine(n_basis=20, multi_class="ovo"),
    ],
    ids=repr,
)
@pytest.mark.parametrize(
    "labels", [[-1, 1], [-5, 0, 3, 2**31 - 1]], ids=["two", "four"]
)
def test_labels_and_scores(estimator, labels, through_libsvm):
    X, y = blobs(n=200, n_classes=len(labels), distance=1.2)
    model = clone(estimator).fit(X[:100], np.array(labels)[y[:100]])
    found, values = through_libsvm(model, X)
    paired = model.multi_class == "ovo" and len(labels) > 2
    decided = ~model.ambiguous(X) if paired else slice(None)
    assert_array_equal(found[decided], model.predict(X)[decided])
    functions = model._decide(lambda values: values, X)
    if len(labels) > 2:
        first, second = np.triu_indices(4, 1)
        functions = -functions if paired else functions[:, first] - functions[:, second]
    assert_allclose(values, functions, atol=1e-9)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_probabilities(n_classes, through_libsvm):
    X, y = blobs(n=90, n_classes=n_classes, distance=1.0)
    model = SVM(probability=True).fit(X, y)
    found = through_libsvm(model, X, "-b 1")[1]
    if n_classes == 2:
        assert_allclose(found[:, ::-1], model.predict_proba(X), atol=1e-9)
    else:  # LIBSVM ends its coupling early
        assert_allclose(found, model.predict_proba(X), atol=0.005)


def test_offsets_sparse_rows_and_precomputed_kernels(through_libsvm):
    X, y = blobs()
    for model in (
        SVM().fit(X + 1.7e9, y),
        compact(SVM(kernel="linear").fit(X + 1.7e9, y)),
    ):
        found = through_libsvm(model, X + 1.7e9)[1][:, 0]
        assert_allclose(found, model.decision_function(X + 1.7e9), atol=1e-5)
    few = X * (X > 0.5)
    model = SVM().fit(sparse.csr_array(few), y == 1)
    assert_allclose(through_libsvm(model, few)[1][:, 0], model.decision_function(few))
    model = SVM(kernel="precomputed").fit(K := rbf_kernel(X), y)
    found = through_libsvm(model, np.column_stack([np.ones(60), K]))[1][:, 0]
    assert_allclose(found, model.decision_function(K))


def test_what_the_format_cannot_hold_is_refused_before_writing(tmp_path):
    X, y = blobs()
    for model, error, remedy in [
        (SVM().fit(X, y.astype(str)), ValueError, "LabelEncoder"),
        (SVM().fit(X, y * 2**31), ValueError, "LabelEncoder"),
        (SVM(kernel=rbf_kernel).fit(X, y), ValueError, "precomputed"),
        (make_pipeline(SVM()).fit(X, y), TypeError, "last step"),
    ]:
        with pytest.raises(error, match=remedy):
            to_libsvm(model, tmp_path / "model")
    assert not list(tmp_path.iterdir())
