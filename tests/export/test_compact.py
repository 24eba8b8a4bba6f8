"""Small files, which load safely and without the solvers."""

import pickle

import numpy as np
import pytest
import skops.io
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import VotingClassifier
from sklearn.linear_model import Perceptron, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from support import blobs, public_estimators, run_python, texts

import sklearn_lindisc as ld
from sklearn_lindisc import FisherDiscriminant as Fisher
from sklearn_lindisc import SupportVectorMachine as SVM
from sklearn_lindisc.export import compact, trusted_types

LINEAR = SVM(kernel="linear", probability=True)
NESTED = [
    LINEAR,
    ld.OneVsRest(LINEAR),
    ld.OneVsOne(Fisher()),
    ld.OneVsOne(Fisher(), rule="coupling"),
    ld.SupportVectorMachineCV(2, kernel="linear"),
    make_pipeline(StandardScaler(), ld.StepwiseSelector(), Fisher(), LINEAR),
]
METHODS = (
    "predict",
    "decision_function",
    "predict_proba",
    "transform",
    "signed_distance",
)


@pytest.mark.parametrize("estimator", public_estimators() + NESTED, ids=repr)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_compact_copy_gives_the_same_results_through_skops(estimator, n_classes):
    X, y = blobs(n_classes=n_classes)
    model = clone(estimator).fit(X, y.astype(str))
    before = pickle.dumps(model)
    small = skops.io.loads(
        skops.io.dumps(compact(compact(model))), trusted=trusted_types()
    )
    assert pickle.dumps(model) == before
    for method in filter(lambda name: hasattr(model, name), METHODS):
        assert_array_equal(getattr(small, method)(X), getattr(model, method)(X))
    assert_array_equal(small.fit(X, y).predict(X), model.fit(X, y).predict(X))
    assert b"_is_compact" not in pickle.dumps(small)


@pytest.mark.parametrize(
    ("ours", "peer"),
    [
        (SVM(kernel="linear", multi_class="ovr"), LinearSVC()),
        (ld.OneVsRest(SVM(kernel="linear")), LinearSVC()),
        (ld.LinearSupportVectorMachine(), LinearSVC()),
        (Fisher(), LinearDiscriminantAnalysis()),
        (ld.LeastSquaresDiscriminant(), RidgeClassifier()),
        (ld.FixedIncrementPerceptron(), Perceptron()),
        (ld.HoKashyap(), Perceptron()),
    ],
    ids=repr,
)
@pytest.mark.parametrize(("d", "n_classes"), [(10, 2), (60, 5)])
def test_a_linear_model_is_at_most_twice_the_size_of_scikit_learns(
    ours, peer, d, n_classes
):
    X, y = blobs(n=500, d=d, n_classes=n_classes, distance=0.4)
    limit = 2 * len(pickle.dumps(peer.fit(X, y))) + 500 * isinstance(ours, ld.OneVsRest)
    assert len(pickle.dumps(compact(ours.fit(X, y)))) <= limit


@pytest.mark.parametrize("kind", [Fisher, ld.QuadraticDiscriminant, ld.WidrowHoff])
def test_a_stream_is_solved_and_cannot_go_on(kind):
    X, y = texts(d=30_000 if kind is ld.WidrowHoff else 30)
    model = kind().partial_fit(X, y, [0, 1, 2])
    small = compact(model)
    assert_array_equal(small.decision_function(X), model.decision_function(X))
    with pytest.raises(ValueError, match="compact"):
        small.partial_fit(X, y)


def test_what_is_gone_says_so():
    X, y = blobs()
    fisher, svm = compact(Fisher().fit(X, y)), compact(clone(LINEAR).fit(X, y))
    for model, name in (
        (fisher, "covariance_"),
        (fisher, "within_scatter_"),
        (svm, "support_"),
    ):
        with pytest.raises(AttributeError, match=f"compact.*{name}"):
            getattr(model, name)
    with pytest.raises(ValueError, match="compact"):
        fisher.mahalanobis(X)


def test_loading_and_predicting_import_no_solver(tmp_path):
    X, y = blobs(n_classes=3)
    rows, labels = texts()
    kinds = SVM, ld.KernelFisherDiscriminant, ld.SupportVectorMachineCV
    kinds += ld.ReducedSupportVectorMachine, ld.PiecewiseLinearDiscriminant
    light, heavy = [(clone(LINEAR).fit(rows, labels), rows)], []
    for model in public_estimators() + [clone(each) for each in NESTED]:
        inner = getattr(model, "estimator", None) or model
        curved = isinstance(inner, kinds) and getattr(inner, "kernel", "") != "linear"
        (heavy if curved else light).append((model.fit(X, y), np.tile(X, (40, 1))))
    for name, models in ("light", light), ("heavy", heavy):
        (tmp_path / name).write_bytes(pickle.dumps(models))
    code = f"""if True:
        import pathlib, pickle, sys
        for name in "light", "heavy":
            path = pathlib.Path({str(tmp_path)!r}, name)
            for model, X in pickle.loads(path.read_bytes()):
                model.predict(X)
            print([n for n in ("cvxopt", "numba", "skl2onnx") if n in sys.modules])
    """
    assert run_python(code).split() == [b"[]", b"['numba']"]


def test_models_inside_scikit_learns_own_are_made_compact_too():
    X, y = blobs(n=400, d=60)
    for model in VotingClassifier([("a", Fisher())]), CalibratedClassifierCV(Fisher()):
        small = compact(model.fit(X, y))
        assert len(pickle.dumps(small)) < len(pickle.dumps(model)) / 4
        assert_array_equal(small.predict(X), model.predict(X))
