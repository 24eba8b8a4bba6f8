import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_multilabel_classification
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import cross_val_score
from sklearn.naive_bayes import MultinomialNB
from sklearn.utils import get_tags
from support import every_estimator, scores

from sklearn_lindisc import (
    LeastSquaresDiscriminant,
    LinearSupportVectorMachine,
    OneVsRest,
    RejectOption,
    SupportVectorMachine,
)

X, Y = make_multilabel_classification(120, 8, n_classes=4, random_state=0)
MODELS = [
    LinearSupportVectorMachine(class_weight="balanced"),
    LinearSupportVectorMachine("l1", tol=1e-10),
    LeastSquaresDiscriminant(),
    LeastSquaresDiscriminant("auto", class_weight={1: 3}),
    OneVsRest(SupportVectorMachine(class_weight="balanced")),
    OneVsRest(LogisticRegression(max_iter=500)),
]
every_model = pytest.mark.parametrize("model", MODELS, ids=repr)


@every_model
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array, pd.DataFrame, list])
@pytest.mark.parametrize("n_labels", [2, 4])
def test_each_label_gets_the_two_class_model(model, store, n_labels):
    weights = np.arange(120) % 3
    fitted = clone(model).fit(X, store(Y[:, :n_labels]), sample_weight=weights)
    each = np.transpose([scores(model, X, y, sample_weight=weights) for y in Y.T])
    assert_allclose(fitted.decision_function(X), each[:, :n_labels], atol=1e-4)
    assert_array_equal(fitted.predict(X), each[:, :n_labels] > 0)


@every_model
def test_a_label_that_all_rows_have_or_none(model):
    labels = np.c_[Y[:, 0], np.ones(120), np.zeros(120)].astype(bool)
    predicted = clone(model).fit(X, labels).predict(X)
    assert predicted.dtype == bool
    assert_array_equal(predicted[:, 1:], labels[:, 1:])


@every_model
def test_a_refit_goes_back_to_one_class_a_row(model):
    refitted = clone(model).fit(X, Y).fit(X, Y[:, 0])
    assert_array_equal(refitted.decision_function(X), scores(model, X, Y[:, 0]))


@every_model
def test_scorers(model):
    for scoring in "f1_micro", "roc_auc":
        assert cross_val_score(model, X, Y, scoring=scoring, cv=2).mean() > 0.6


@pytest.mark.parametrize(
    "model", [LinearSupportVectorMachine(probability=True), OneVsRest(MultinomialNB())]
)
def test_each_label_has_its_own_probability(model):
    labels = np.c_[Y, np.zeros(120, int)]
    p = model.fit(X, labels).predict_proba(X)
    assert_array_equal(p > 0.5, model.predict(X))
    assert_allclose(p.mean(axis=0), labels.mean(axis=0), atol=0.1)


def test_least_squares_is_the_ridge_classifier():
    assert_allclose(
        scores(LeastSquaresDiscriminant(1.0), X, Y), scores(RidgeClassifier(), X, Y)
    )


@every_estimator()
def test_the_others_say_what_to_use(estimator):
    if get_tags(estimator).classifier_tags.multi_label:
        with pytest.raises(ValueError, match="only 0 and 1"):
            clone(estimator).fit(X, 2 * Y)
    else:
        with pytest.raises(ValueError, match="OneVsRest"):
            clone(estimator).fit(X, sparse.csr_array(Y))


def test_nullable_columns():
    model, frame = LinearSupportVectorMachine(), pd.DataFrame(Y).astype("boolean")
    assert_array_equal(scores(model, X, frame), scores(model, X, Y))


def test_what_has_no_meaning_is_refused():
    with pytest.raises(ValueError, match="multi_class='ovr'"):
        LinearSupportVectorMachine(multi_class="ovo").fit(X, Y)
    with pytest.raises(ValueError, match="cannot be continued"):
        LeastSquaresDiscriminant().fit(X, Y).partial_fit(X, Y[:, 0])
    with pytest.raises(ValueError, match="OneVsRest"):
        RejectOption(LinearSupportVectorMachine()).fit(X, Y)
    model = LinearSupportVectorMachine().fit(X, Y)
    with pytest.raises(ValueError, match="ambiguous"):
        model.ambiguous(X)
    with pytest.raises(ValueError, match="its own boundary"):
        model.boundary(0, 1)
