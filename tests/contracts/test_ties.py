"""Rows on a boundary get one answer, whatever the storage, the batch or the names."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.pipeline import make_pipeline
from support import LINE, SIDES, blobs, public_estimators

from sklearn_lindisc import (
    FisherDiscriminant,
    FixedIncrementPerceptron,
    GeneralizedDiscriminant,
    LeastSquaresDiscriminant,
    MinimumRisk,
    OneVsOne,
    OneVsRest,
    QuadraticDiscriminant,
    RejectOption,
    SupportVectorMachine,
    SupportVectorMachineCV,
)

LINEAR = SupportVectorMachine(kernel="linear")
MODELS = [
    *public_estimators(),
    LINEAR,
    SupportVectorMachine(100, "linear", multi_class="ovr"),
    SupportVectorMachine(1e-9, "linear"),
    SupportVectorMachine(100, "poly", coef0=1),
    SupportVectorMachineCV([1], kernel="linear"),
    GeneralizedDiscriminant(FisherDiscriminant()),
    OneVsOne(LINEAR),
    OneVsOne(make_pipeline(LINEAR)),
    OneVsOne(FisherDiscriminant()),
    OneVsOne(QuadraticDiscriminant(), rule="coupling"),
    OneVsRest(FisherDiscriminant()),
    OneVsRest(QuadraticDiscriminant()),
    RejectOption(LINEAR, margin=1),
]
every_model = pytest.mark.parametrize("estimator", MODELS, ids=repr)


def noisy_bits(n_classes, seed=1):
    rng = np.random.default_rng(seed)
    X = rng.integers(2, size=(200, 4)).astype(float)
    level = X[:, :3].sum(axis=1) + rng.standard_normal(200)
    return X, np.digitize(level, [1.5] if n_classes == 2 else [1, 2]), X[:50]


def mirror_images(n_classes):
    """Return classes that are one set of rows with its columns rotated, and a grid."""
    rows = np.random.default_rng(0).integers(3, size=(20, n_classes)).astype(float)
    rows[:, 0] += 1
    X = np.vstack([np.roll(rows, k, axis=1) for k in range(n_classes)])
    grid = np.indices((4,) * n_classes).reshape(n_classes, -1).T.astype(float)
    return X, np.arange(n_classes).repeat(20), grid


def years(n_classes):
    X, y, grid = mirror_images(n_classes)
    return X + [2020, 0, 0][:n_classes], y, grid + [2020, 0, 0][:n_classes]


def parity(n_classes):
    """Return rows on which every linear function is zero, but for rounding."""
    X = np.indices((n_classes,) * 3).reshape(3, -1).T
    return 0.1 * X, X.sum(axis=1) % n_classes, 0.1 * X


def answers(model, X):
    """Return the labels and masks, having checked the scores against the labels."""
    labels, scores = model.predict(X), model.decision_function(X)
    codes = 1 * (scores > 0) if scores.ndim == 1 else scores.argmax(axis=1)
    assert_array_equal(model.classes_[codes], labels)
    if hasattr(model, "predict_proba"):
        assert_array_equal(model.predict_proba(X).argmax(axis=1), codes)
    masks = [
        getattr(model, m)(X) for m in ("ambiguous", "rejected") if hasattr(model, m)
    ]
    return np.column_stack([labels, *masks])


def assert_one_answer(model, X):
    expected = answers(model, X)
    assert_array_equal(answers(model, sparse.csr_array(X)), expected)
    assert_array_equal(np.vstack([answers(model, row[None]) for row in X]), expected)
    return expected


@every_model
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("draw", [noisy_bits, mirror_images, years, parity])
def test_storage_and_batch_change_no_answer(estimator, draw, n_classes):
    if draw is years and "poly" in repr(estimator):
        return  # that kernel cannot be far from the origin
    X, y, queries = draw(n_classes)
    expected = assert_one_answer(clone(estimator).fit(X, y), queries)
    # How the rules that learn row by row get to their weights is another matter.
    if not hasattr(estimator, "store_path"):
        refitted = clone(estimator).fit(sparse.csr_array(X), y)
        assert_array_equal(answers(refitted, queries), expected)


@pytest.mark.parametrize("wrapper", [OneVsOne, OneVsRest])
@pytest.mark.parametrize(
    "base", [RidgeClassifier(), LogisticRegression(), make_pipeline(RidgeClassifier())]
)
def test_wrappers_settle_the_ties_of_other_packages(wrapper, base):
    X, y, grid = mirror_images(3)
    assert_one_answer(wrapper(base).fit(X, y), grid)


@every_model
@pytest.mark.parametrize("n_classes", [2, 3])
def test_names_decide_no_tie(estimator, n_classes):
    X, y, grid = mirror_images(n_classes)
    # Rows in two classes are left out, since some methods visit those in class order.
    alone = ((X[:, None] == X).all(axis=2) <= (y[:, None] == y)).all(axis=1)
    X, y = X[alone], y[alone]
    names = np.arange(n_classes)[::-1]
    first, second = clone(estimator).fit(X, y), clone(estimator).fit(X, names[y])
    assert_array_equal(second.predict(grid), names[first.predict(grid)])


@pytest.mark.parametrize(
    "base", [LINEAR, FisherDiscriminant(), LeastSquaresDiscriminant()]
)
def test_only_rounding_is_a_tie(base):
    model = RejectOption(base).fit(LINE, SIDES)
    rows = 3 + np.array([[-1e-11], [-1e-14], [0], [1e-14], [1e-11]])
    assert_array_equal(model.rejected(rows), [0, 1, 1, 1, 0])
    assert_array_equal(model.predict(rows), [0, 0, 0, 0, 1])
    assert np.abs(model.decision_function(rows)[1:4]).max() < 1e-13


@pytest.mark.parametrize(
    ("estimator", "unit"),
    [
        (SupportVectorMachine(1e-15, "linear"), 1),
        (LINEAR, 1e-9),
        (LeastSquaresDiscriminant(1.0), 1e-13),
        (FixedIncrementPerceptron(learning_rate=1e-20), 1),
    ],
)
def test_scores_that_are_all_tiny_are_not_ties(estimator, unit):
    X, y = blobs(distance=8)
    assert clone(estimator).fit(X * unit, y).score(X * unit, y) >= 0.95


def test_equal_risks():
    X, y, grid = mirror_images(3)
    costs = 3 * (1 - np.eye(3))
    model = MinimumRisk(FisherDiscriminant(), costs).fit(X, y)
    assert_array_equal(model.predict(grid), model.estimator_.predict(grid))


@pytest.mark.parametrize("n_classes", [31, 32])
def test_a_tie_among_many_classes(n_classes):
    X = np.arange(3 * n_classes)[:, None] / 10
    model = FisherDiscriminant().fit(X, np.arange(len(X)) // 3)
    # Each midpoint goes to the class on the side of the reference row, near the start.
    midpoints = (X[2:-1:3] + X[3::3])[4:] / 2
    assert_array_equal(
        assert_one_answer(model, midpoints)[:, 0], range(4, n_classes - 1)
    )
