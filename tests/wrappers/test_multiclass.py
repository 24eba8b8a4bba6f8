from itertools import combinations, permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import blobs, every_estimator, scores, seeds

from sklearn_lindisc import FisherDiscriminant, OneVsOne, OneVsRest
from sklearn_lindisc import SupportVectorMachine as SVM
from sklearn_lindisc._base.pairwise_coupling import couple

both = pytest.mark.parametrize("wrapper", [OneVsRest, OneVsOne])
X, y = blobs(n=120, d=2, n_classes=4, distance=1.5)
GRID = np.random.default_rng(0).uniform(-4, 4, (3000, 2))


@parametrize_with_checks(
    [OneVsRest(FisherDiscriminant()), OneVsOne(FisherDiscriminant(), rule="coupling")]
)
def test_contract_over_another_base(estimator, check):
    check(estimator)


@both
@pytest.mark.parametrize("base", [SVM(), RidgeClassifier(), GaussianNB()])
def test_two_classes_equal_the_base(wrapper, base):
    model = wrapper(base).fit(X, y > 1)
    assert len(model.estimators_) == 1
    assert_array_equal(model.predict(GRID), clone(base).fit(X, y > 1).predict(GRID))


@pytest.mark.parametrize(
    "base", [SVM(gamma=1), SVM(kernel="linear"), RidgeClassifier(), SVC()]
)
def test_scores_and_ambiguity_follow_from_the_sub_models(base):
    rest = OneVsRest(base).fit(X, y)
    values = np.column_stack([scores(base, X, y == k, GRID) for k in range(4)])
    assert_allclose(rest.decision_function(GRID), values, atol=1e-8)
    assert_allclose(
        rest.estimators_[2].decision_function(GRID), values[:, 2], atol=1e-8
    )
    assert_array_equal(rest.ambiguous(GRID), (values > 0).sum(axis=1) != 1)

    pairs, votes = OneVsOne(base).fit(X, y), np.zeros((len(GRID), 4))
    for model, (i, j) in zip(pairs.estimators_, combinations(range(4), 2), strict=True):
        rows = (y == i) | (y == j)
        g = scores(base, X[rows], y[rows], GRID)
        assert_allclose(model.decision_function(GRID), g, atol=1e-8)
        votes[:, j] += g > 0
        votes[:, i] += g < 0
    assert_array_equal(pairs.decision_function(GRID).round(), votes)
    assert_array_equal(pairs.ambiguous(GRID), votes.max(axis=1) < 3)


@every_estimator("multi_class")
@pytest.mark.parametrize(("wrapper", "scheme"), [(OneVsRest, "ovr"), (OneVsOne, "ovo")])
def test_multi_class_equals_the_wrapper(estimator, wrapper, scheme):
    if hasattr(estimator, "Cs"):  # a wrapper would tune each problem apart
        estimator = clone(estimator).set_params(Cs=[1], gammas=[1])
    # Fits that rescale features see other spreads in a pair than in all the rows,
    # so compare on classes that every such fit separates alike.
    centres = np.array([[0, 9], [9, -5], [-9, -5]])
    rows = centres[y % 3] + X / 4
    own = clone(estimator).set_params(multi_class=scheme).fit(rows, y % 3)
    wrapped = wrapper(estimator).fit(rows, y % 3)
    assert_array_equal(own.predict(rows), wrapped.predict(rows))
    assert_array_equal(own.ambiguous(rows), wrapped.ambiguous(rows))


def test_a_three_way_tie_ignores_names():
    X, y = blobs(n=30, d=2, n_classes=3)
    X[y == 0] *= [4, 0.2]
    model = OneVsOne(RidgeClassifier()).fit(X, y)
    ties = GRID[model.ambiguous(GRID)]
    assert len(ties) > 3
    for names in map(np.array, permutations("abc")):
        renamed = OneVsOne(RidgeClassifier()).fit(X, names[y])
        assert_array_equal(renamed.predict(ties), names[model.predict(ties)])


@both
@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("nested", [False, True])
def test_class_weight_is_keyed_by_the_users_labels(wrapper, routing, nested):
    labels, counts = np.array(["1", "0", "x", "y"])[y], np.array([3, 1, 2, 1])[y]
    weights = 1 + np.arange(len(y)) % 2
    with config_context(enable_metadata_routing=routing):
        base = RidgeClassifier(class_weight={"1": 3, "x": 2})
        if routing:
            base.set_fit_request(sample_weight=True)
        if nested:
            base = make_pipeline(FunctionTransformer(), base)
        actual = scores(wrapper(base), X, labels, sample_weight=weights)
    rows = np.arange(len(y)).repeat(counts * weights)
    assert_allclose(
        actual, scores(wrapper(RidgeClassifier()), X[rows], labels[rows], X)
    )


def test_priors_are_keyed_by_the_users_labels():
    model = OneVsOne(GaussianNB(priors=[0.1, 0.2, 0.3, 0.4])).fit(X, y)
    assert_allclose(model.estimators_[2].class_prior_, [0.2, 0.8])
    model = OneVsRest(GaussianNB(priors=[0.1, 0.2, 0.3, 0.4])).fit(X, y)
    assert_allclose(model.estimators_[2].class_prior_, [0.7, 0.3])
    model = OneVsOne(FisherDiscriminant(priors={3: 0.4, 2: 0.3, 1: 0.2, 0: 0.1})).fit(
        X, y
    )
    assert_allclose(model.estimators_[2].priors_, [0.2, 0.8])


def test_a_class_weight_out_of_reach_is_refused():
    base = CalibratedClassifierCV(SVM(class_weight={0: 2}))
    with pytest.raises(ValueError, match="sample_weight instead"):
        OneVsRest(base).fit(X, y)


@both
def test_a_weightless_class_is_absent_for_any_base(wrapper):
    model = wrapper(SVC()).fit(X, y, sample_weight=y != 1)
    expected = scores(wrapper(SVC()), X[y != 1], y[y != 1], X)
    assert_array_equal(model.fitted_classes_, [0, 2, 3])
    assert_allclose(model.decision_function(X)[:, [0, 2, 3]], expected)


@both
@pytest.mark.parametrize("kind", [SVM, SVC])
def test_precomputed_kernels(wrapper, kind):
    assert_array_equal(
        cross_val_score(wrapper(kind(kernel="precomputed")), rbf_kernel(X), y),
        cross_val_score(wrapper(kind(gamma=0.5)), X, y),
    )


@both
def test_nested_parameters_workers_and_frames(wrapper):
    frame = pd.DataFrame(X, columns=["a", "b"])
    search = GridSearchCV(wrapper(SVM()), {"estimator__gamma": [1e4, 1]}).fit(frame, y)
    assert search.best_params_ == {"estimator__gamma": 1}
    tree = DecisionTreeClassifier(random_state=0)
    assert_array_equal(
        scores(wrapper(tree, n_jobs=2), frame, y), scores(wrapper(tree), frame, y)
    )


@both
def test_the_base_may_take_text(wrapper):
    texts = [
        "red apple",
        "red cherry",
        "green pea",
        "green bean",
        "blue sky",
        "blue sea",
    ]
    base = make_pipeline(CountVectorizer(), MultinomialNB())
    model = wrapper(base).fit(texts, list("rrggbb"))
    assert model.predict(["sky", "cherry"]).tolist() == ["b", "r"]


@pytest.mark.parametrize("base", [LogisticRegression(), FisherDiscriminant()])
def test_one_vs_rest_probabilities_far_away(base):
    model = OneVsRest(base).fit(X, y)
    far = np.r_[GRID, GRID * 1e5]
    probabilities = model.predict_proba(far)
    assert_allclose(probabilities.sum(axis=1), 1)
    assert_array_equal(probabilities.argmax(axis=1), model.predict(far))
    assert not hasattr(OneVsRest(SVM()), "predict_proba")


@given(seed=seeds)
def test_coupling_recovers_consistent_probabilities(seed):
    p = np.random.default_rng(seed).dirichlet(np.ones(5), 3)
    i, j = np.triu_indices(5, 1)
    assert_allclose(couple(p[:, j] / (p[:, i] + p[:, j]), 5), p, atol=1e-6)


def test_coupled_probabilities_agree_with_predict():
    base = CalibratedClassifierCV(SVM(), ensemble=False)
    model = OneVsOne(base, rule="coupling").fit(X, y)
    probabilities = model.predict_proba(GRID)
    assert_allclose(probabilities.sum(axis=1), 1)
    assert_array_equal(probabilities.argmax(axis=1), model.predict(GRID))
    with pytest.raises(ValueError, match="CalibratedClassifierCV"):
        OneVsOne(SVM(), rule="coupling").fit(X, y)
