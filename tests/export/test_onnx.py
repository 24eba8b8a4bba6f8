"""ONNX Runtime gives every model's own results."""

import sys

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import skl2onnx
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import VotingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from support import blobs, every_estimator, public_estimators

import sklearn_lindisc as ld
from sklearn_lindisc import FisherDiscriminant as Fisher
from sklearn_lindisc import SupportVectorMachine as SVM
from sklearn_lindisc.export import compact, register_converters, to_onnx

METHODS = {
    "label": "predict",
    "scores": "decision_function",
    "probabilities": "predict_proba",
    "transform": "transform",
    "rejected": "rejected",
}
VARIANTS = [
    SVM(kernel="linear"),
    SVM(kernel="poly", coef0=1, degree=2),
    SVM(kernel="sigmoid", gamma=0.002),
    SVM(C=1e4, gamma=0.01),
    SVM(probability=True),
    SVM(probability=True, multi_class="ovr"),
    SVM(decision_function_shape="ovo"),
    ld.LinearSupportVectorMachine(probability=True, multi_class="ovo"),
    ld.ReducedSupportVectorMachine(kernel="linear", probability=True),
    ld.KernelFisherDiscriminant(1, kernel="linear"),
    ld.GeneralizedDiscriminant(Fisher(), degree=3),
    ld.OneVsOne(Fisher(), rule="coupling"),
    ld.OneVsOne(SVM(probability=True), rule="coupling"),
    ld.OneVsRest(SVM(probability=True)),
    ld.OneVsRest(ld.QuadraticDiscriminant()),
    ld.OneVsRest(LogisticRegression()),
    ld.OneVsOne(make_pipeline(StandardScaler(), RidgeClassifier())),
    ld.RejectOption(Fisher(), margin=1.0),
    make_pipeline(StandardScaler(), ld.StepwiseSelector(), Fisher(), SVM()),
    make_pipeline(Fisher(1), Fisher()),
    ld.RejectOption(
        GridSearchCV(make_pipeline(make_pipeline(Fisher()), Fisher()), {}), 1.0
    ),
]
precisions = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def run(graph, feed):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph.SerializeToString(), options)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, feed), strict=True))


def check(model, X, examples=None, **options):
    graph = to_onnx(model, X if examples is None else examples, **options)
    onnx.checker.check_model(graph, full_check=True)
    found, tol = run(graph, {"X": X}), 1e-4 if X.dtype == np.float32 else 1e-9
    assert list(found) == [name for name in METHODS if hasattr(model, METHODS[name])]
    for name, values in found.items():
        expected = getattr(model, METHODS[name])(X.astype(np.float64))
        assert values.shape == expected.shape
        if name in ("label", "rejected"):
            assert values.tolist() == expected.tolist()
        else:
            assert values.dtype == X.dtype
            assert_allclose(values, expected, atol=tol, rtol=tol / 100, err_msg=name)
    return graph


@pytest.mark.parametrize("estimator", public_estimators() + VARIANTS, ids=repr)
@pytest.mark.parametrize(
    "labels", [[-1, 7], ["a", "é", "c d", ""]], ids=["two", "four"]
)
def test_every_classifier(estimator, labels):
    X, y = blobs(n=160, d=4, n_classes=len(labels), distance=1.2)
    model = clone(estimator).fit(X[:100], np.array(labels)[y[:100]])
    for dtype in np.float32, np.float64:
        check(model, X.astype(dtype))


@every_estimator()
def test_an_offset_does_not_ruin_float32(estimator):
    X, y = blobs(n_classes=3, distance=1.0)
    X = (X + np.array([1e5, -3e4, 0])).astype(np.float32)
    model = clone(estimator).fit(X, y)
    check(model, X)
    check(model, X, examples=0 * X[:1])


@pytest.mark.parametrize(
    ("model", "offset", "is_single"),
    [
        (Fisher(), 0, True),
        (Fisher(), 1e5, True),
        (SVM(), 1e5, True),
        (SVM(1e5), 0, False),
    ],
)
def test_float64_is_used_only_where_float32_would_not_do(model, offset, is_single):
    X, y = blobs(distance=0.5)
    X = (X + offset).astype(np.float32)
    graph = check(model.fit(X, y), X)
    assert ("Cast" not in [node.op_type for node in graph.graph.node]) == is_single


@pytest.mark.parametrize(("C", "is_single"), [(1, True), (10, False)])
def test_the_sum_over_many_vectors_keeps_its_precision(C, is_single):
    X, y = blobs(n=2000, d=8, distance=0.1)
    graph = check(SVM(C).fit(X, y), X.astype(np.float32))
    assert ("Cast" not in [node.op_type for node in graph.graph.node]) == is_single


@precisions
@pytest.mark.parametrize("n_classes", [6, 7])
def test_few_pairs_share_one_product(n_classes, dtype):
    X, y = blobs(n=140, n_classes=n_classes, distance=1.5)
    graph = check(SVM().fit(X, y), X.astype(dtype))
    assert ("Slice" in [node.op_type for node in graph.graph.node]) == (n_classes > 6)


@precisions
@pytest.mark.parametrize("exponent", [40, 50, 340, 370, 1000])
def test_the_factor_of_an_outlying_vector_does_not_overflow(exponent, dtype):
    X, y = blobs(n=400, distance=0.5)
    X[0] = X.mean(axis=0) + np.sqrt(exponent) * np.eye(X.shape[1])[0]
    X = X.astype(dtype)
    model = SVM(0.3, gamma=1.0).fit(X, y)
    assert 0 in model.support_
    check(model, np.vstack([X, X[:1] * 1.02, X[:1] * 1e4]))


@pytest.mark.parametrize("unit", [1e-25, 1e-10, 1e10, 1e20])
def test_the_units_of_float32_rows_change_nothing(unit):
    X, y = blobs(distance=0.5)
    X = (X * unit).astype(np.float32)
    check(SVM().fit(X, y), X)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "estimator",
    [
        Fisher(),
        ld.QuadraticDiscriminant(),
        SVM(probability=True),
        ld.OneVsRest(Fisher()),
    ],
    ids=repr,
)
def test_labels_and_probabilities_alone(estimator, n_classes):
    X, y = blobs(n_classes=n_classes, distance=1.0)
    X = X.astype(np.float32)
    model = clone(estimator).fit(X, y)
    found = run(to_onnx(model, X, outputs=["label", "probabilities"]), {"X": X})
    assert found["label"].tolist() == model.predict(X).tolist()
    assert_allclose(found["probabilities"], model.predict_proba(X), atol=1e-4)


@precisions
def test_unusual_models(dtype):
    X, y = blobs(n=90, n_classes=3, distance=1.0)
    X = X.astype(dtype)
    for model in (
        Fisher(),
        SVM(),
        ld.MinimumRisk(Fisher(), np.triu(np.ones((3, 3))).T * 2),
    ):
        check(model.fit(X, y, 1.0 * (y != 1)), X)
    check(Fisher().fit(X, y == 1), X, target_opset=13)
    check(compact(SVM(kernel="linear").fit(X, y * 2.0)), X)
    check(ld.PiecewiseLinearDiscriminant().fit(X[:20], y[:20]), X, target_opset=21)
    check(ld.LinearSupportVectorMachine(probability=True).fit(X, X > 0), X)
    K = rbf_kernel(X).astype(dtype)
    check(SVM(kernel="precomputed").fit(K, y), K)
    check(ld.OneVsOne(ld.KernelFisherDiscriminant(kernel="precomputed")).fit(K, y), K)
    coded = np.where(np.arange(90)[:, None] % 30 == [0, -1, -1], 999_999_999, X).astype(
        dtype
    )
    check(SVM().fit(coded, y), coded)
    wide, labels = blobs(n=30, d=50, distance=0.3)
    check(ld.QuadraticDiscriminant().fit(wide[:20], labels[:20]), wide.astype(dtype))
    few = X * (X > 0)
    check(SVM().fit(sparse.csr_array(few), y), few, examples=sparse.coo_array(few))
    graph = to_onnx(Fisher(priors=[0, 1, 1]).fit(X, y), X)
    assert not run(graph, {"X": X})["probabilities"][:, 0].any()


def test_a_frame_goes_through_a_column_transformer_and_a_search():
    X, y = blobs(n_classes=3)
    frame = pd.DataFrame(X, columns=list("abc")).assign(kind=np.where(y, "p", "q"))
    columns = make_column_transformer(
        (StandardScaler(), list("abc")), (OneHotEncoder(), ["kind"])
    )
    search = GridSearchCV(
        make_pipeline(columns, SVM()), {"supportvectormachine__C": [1, 9]}
    )
    graph = to_onnx(search.fit(frame, y), frame, outputs=["scores"])
    found = run(graph, {name: frame[[name]].to_numpy() for name in frame})
    assert list(found) == ["scores"]
    assert_allclose(found["scores"], search.decision_function(frame), atol=1e-6)
    model = Fisher().fit(frame[list("abc")], y)
    assert_array_equal(
        run(to_onnx(model, frame[list("abc")]), {"X": X})["label"],
        model.predict(frame[list("abc")]),
    )


def test_skl2onnx_finds_the_converters_in_its_registry():
    X, y = blobs(n_classes=3)
    X, parts = X.astype(np.float32), [("a", Fisher()), ("b", SVM(probability=True))]
    model = VotingClassifier(parts, voting="soft", flatten_transform=False).fit(X, y)
    register_converters()
    found = run(skl2onnx.to_onnx(model, X, options={"zipmap": False}), {"X": X})
    assert_allclose(found["probabilities"], model.predict_proba(X), atol=1e-5)


def test_scikit_learns_own_classifiers_can_follow_or_wrap_ours():
    X, y = blobs(distance=0.7)
    X = X.astype(np.float32)
    model = make_pipeline(Fisher(), LogisticRegression()).fit(X, y)
    assert_array_equal(
        run(to_onnx(model, X), {"X": X})["output_label"], model.predict(X)
    )
    model = CalibratedClassifierCV(ld.LinearSupportVectorMachine()).fit(X, y)
    found = run(skl2onnx.to_onnx(model, X, options={"zipmap": False}), {"X": X})
    assert_allclose(found["probabilities"], model.predict_proba(X), atol=1e-5)


def test_what_cannot_be_converted_says_why():
    class Cautious(Fisher):
        def predict(self, X):
            return self.decision_function(X) > 1

    X, y = blobs()
    frame = pd.DataFrame(X, columns=list("abc"))
    with pytest.raises(ValueError, match="order"):
        to_onnx(Fisher().fit(frame, y), frame[list("cba")])
    for model, error, cause in [
        (SVM(kernel=rbf_kernel).fit(X, y), ValueError, "callable kernel"),
        (ld.OneVsRest(GaussianNB()).fit(X, y), TypeError, "only linear"),
        (Fisher().fit(X, [2**70 + k for k in y.tolist()]), ValueError, "LabelEncoder"),
        (Fisher().fit(X[:, :2], y), ValueError, "2 features"),
        (Cautious().fit(X, y), TypeError, "its own predict"),
        (Fisher(), NotFittedError, "fit"),
    ]:
        with pytest.raises(error, match=cause):
            to_onnx(model, X)
    with pytest.raises(ValueError, match="outputs"):
        to_onnx(SVM().fit(X, y), X, outputs=["probabilities"])


def test_without_a_working_skl2onnx_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "skl2onnx", None)
    with pytest.raises(ImportError, match=r"sklearn-lindisc\[onnx\]"):
        ld.export.to_onnx(Fisher().fit([[0], [1], [3], [4]], [0, 0, 1, 1]), [[0.0]])
