"""A class of no weight keeps its column, and the model is that of the other rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier
from sklearn.linear_model import LogisticRegression
from support import blobs, every_estimator, public_estimators

from sklearn_lindisc import (
    FisherDiscriminant,
    GeneralizedDiscriminant,
    MinimumRisk,
    OneVsOne,
    OneVsRest,
    QuadraticDiscriminant,
    SupportVectorMachine,
    SupportVectorMachineCV,
)

every_model = pytest.mark.parametrize(
    "estimator",
    [
        *public_estimators(),
        SupportVectorMachine(kernel="linear", multi_class="ovr"),
        GeneralizedDiscriminant(FisherDiscriminant()),
        OneVsRest(LogisticRegression()),
        OneVsOne(QuadraticDiscriminant(), rule="coupling"),
    ],
    ids=repr,
)


@every_model
@pytest.mark.parametrize("n_classes", [3, 4])
def test_the_model_is_that_of_the_other_rows(estimator, n_classes):
    X, y = blobs(n_classes=n_classes)
    X[y == 0] *= 1e6
    model = clone(estimator).fit(X, y, sample_weight=y > 0)
    model = pickle.loads(pickle.dumps(model))
    X, y = X[y > 0], y[y > 0]
    expected = clone(estimator).fit(X, y)
    assert_array_equal(model.classes_, range(n_classes))
    assert_array_equal(model.predict(X), expected.predict(X))
    scores = model.decision_function(X)
    assert np.isfinite(scores).all()
    assert (scores[:, :1] < scores[:, 1:]).all()
    others = scores[:, 2] - scores[:, 1] if n_classes == 3 else scores[:, 1:]
    assert_allclose(others, expected.decision_function(X), rtol=1e-7, atol=1e-7)
    if hasattr(model, "predict_proba"):
        padded = np.pad(expected.predict_proba(X), [(0, 0), (1, 0)])
        assert_allclose(model.predict_proba(X), padded, atol=1e-7)
    for method in "ambiguous", "rejected", "transform":
        if hasattr(model, method):
            assert_allclose(getattr(model, method)(X), getattr(expected, method)(X))
    if hasattr(model, "coef_"):
        assert_array_equal(model.fitted_classes_, expected.classes_)
        assert_allclose(model.coef_, expected.coef_, atol=1e-7)


@every_model
@pytest.mark.parametrize(("n_classes", "kept"), [(2, 0), (2, 1), (3, 1)])
def test_the_only_class_with_weight_is_always_predicted(estimator, n_classes, kept):
    X, y = blobs(n_classes=n_classes)
    model = clone(estimator).fit(X, y).fit(X, y, sample_weight=y == kept)
    model = pickle.loads(pickle.dumps(model))
    assert not hasattr(model, "coef_")
    assert (model.predict(X) == kept).all()
    scores = model.decision_function(X)
    assert ((scores > 0 if n_classes == 2 else scores.argmax(axis=1)) == kept).all()
    if hasattr(model, "predict_proba"):
        assert (model.predict_proba(X) == np.eye(n_classes)[kept]).all()
    for method in "ambiguous", "rejected":
        assert not (hasattr(model, method) and getattr(model, method)(X).any())
    for method in "transform", "signed_distance":
        if hasattr(model, method):
            with pytest.raises(ValueError, match="Only one class"):
                getattr(model, method)(X)
    with pytest.raises(ValueError, match="features"):
        model.predict(X[:, :2])
    assert_array_equal(model.fit(X, y).predict(X), clone(model).fit(X, y).predict(X))


@every_estimator()
@pytest.mark.parametrize("sizes", [(30, 30, 2), (60, 2)])
def test_ensembles_with_a_rare_class(estimator, sizes):
    y = np.arange(len(sizes)).repeat(sizes)
    X = 8 * np.eye(3)[y] + np.random.default_rng(0).standard_normal((62, 3))
    bag = BaggingClassifier(estimator, 8, max_samples=40, random_state=0).fit(X, y)
    assert any(rows.max() < 60 for rows in bag.estimators_samples_)
    scores = bag.decision_function(X)
    assert np.isfinite(scores).all()
    assert_array_equal(
        (scores > 0 if scores.ndim == 1 else scores.argmax(1))[:60], y[:60]
    )
    assert_array_equal(bag.predict(X)[:60], y[:60])
    boosted = AdaBoostClassifier(estimator, n_estimators=2, random_state=0)
    boosted.fit(X, y, sample_weight=np.arange(62) < 60)
    assert_array_equal(boosted.predict(X)[:60], y[:60])


@every_estimator("partial_fit")
def test_batches_continue_with_the_classes_that_had_weight(estimator):
    X, y = blobs(n_classes=3)
    rest = X[y > 0], y[y > 0]
    model = clone(estimator).fit(X, y, sample_weight=y > 0).partial_fit(*rest, range(3))
    expected = clone(estimator).fit(*rest).partial_fit(*rest)
    assert_array_equal(model.predict(X), expected.predict(X))
    assert model.decision_function(X).shape == (60, 3)


@pytest.mark.parametrize("priors", [[0.5, 0.1, 0.4], [0.2, 0.8], {1: 0.2, 2: 0.8}])
def test_priors_may_cover_a_weightless_class(priors):
    X, y = blobs(n_classes=3)
    model = FisherDiscriminant(priors=priors)
    assert_allclose(model.fit(X, y, y > 0).priors_, [0.2, 0.8])
    assert_allclose(OneVsOne(model).fit(X, y, y > 0).estimators_[0].priors_, [0.2, 0.8])


def test_the_search_takes_a_weight_for_a_weightless_class():
    X, y = blobs(n_classes=3)
    search = SupportVectorMachineCV(2, 2, class_weight={0: 5}).fit(X, y, y > 0)
    assert_array_equal(search.best_estimator_.classes_, search.classes_)


def test_no_cost_makes_a_weightless_class_the_prediction():
    X, y = blobs(n_classes=3)
    costs = pd.DataFrame([[0, 1, 1], [0, 0, 1], [0, 1, 0]])
    assert MinimumRisk(FisherDiscriminant(), costs).fit(X, y, y > 0).predict(X).all()
