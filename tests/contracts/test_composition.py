"""Every estimator works inside scikit-learn's own meta-estimators."""

import numpy as np
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier, StackingClassifier
from sklearn.feature_selection import RFE
from sklearn.inspection import permutation_importance
from sklearn.model_selection import (
    GridSearchCV,
    TunedThresholdClassifierCV,
    cross_val_score,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import blobs, every_estimator, public_estimators, scores

from sklearn_lindisc import OneVsOne, OneVsRest, SupportVectorMachine

# Only the second feature tells the classes apart.
X, y = blobs(n=80, d=4, distance=0)
X[:, 1] += 4 * y

HOSTS = {
    "pipeline": lambda base: make_pipeline(StandardScaler(), base),
    "calibration": lambda base: CalibratedClassifierCV(base, cv=2),
    "bagging": lambda base: BaggingClassifier(base, 3, random_state=0),
    "boosting": lambda base: AdaBoostClassifier(base, n_estimators=3, random_state=0),
    "stacking": lambda base: StackingClassifier([("base", base)], cv=2),
    "threshold": lambda base: TunedThresholdClassifierCV(base, cv=2),
}


@pytest.fixture(params=[False, True], ids=["no routing", "routing"])
def routing(request):
    with config_context(enable_metadata_routing=request.param):
        yield request.param


@every_estimator()
@pytest.mark.parametrize("host", HOSTS)
def test_inside_a_meta_estimator(estimator, host, routing):
    if routing and host == "boosting":
        pytest.skip("scikit-learn's AdaBoost does not support routing")
    assert HOSTS[host](estimator).fit(X, y).score(X, y) >= 0.9


@every_estimator()
def test_a_pipeline_is_cross_validated(estimator, routing):
    assert cross_val_score(HOSTS["pipeline"](estimator), X, y, cv=2).min() >= 0.8


@every_estimator()
def test_a_search_routes_weights_to_fit_and_score(estimator):
    # Half of the labels are wrong, and have no weight.
    wrong = np.arange(80) % 4 < 2
    with config_context(enable_metadata_routing=True):
        model = clone(estimator).set_score_request(sample_weight=True)
        is_wrapper = isinstance(model, MetaEstimatorMixin)
        (model.estimator if is_wrapper else model).set_fit_request(sample_weight=True)
        search = GridSearchCV(model, {}, cv=2)
        search.fit(X, y ^ wrong, sample_weight=np.where(wrong, 0.0, 1.0))
    assert search.best_score_ >= 0.85


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("backend", ["multiprocessing", "threading", "sequential"])
def test_wrappers_under_joblibs_backends(backend):
    rows, labels = blobs(n_classes=3)
    expected = scores(OneVsOne(GaussianNB()), rows, labels)
    with parallel_config(backend=backend):
        assert_allclose(
            scores(OneVsOne(GaussianNB(), n_jobs=2), rows, labels), expected
        )


@pytest.mark.parametrize("wrapper", [OneVsOne, OneVsRest])
def test_a_subclass_of_the_svm_is_wrapped_as_the_svm_is(wrapper):
    class Empty(SupportVectorMachine):
        pass

    class Narrow(SupportVectorMachine):
        def __init__(self, C=1.0):
            super().__init__(C)

    class Reversed(SupportVectorMachine):
        def decision_function(self, X):
            return -super().decision_function(X)

    rows, labels = blobs(n_classes=3, distance=4)
    expected = scores(wrapper(SupportVectorMachine()), rows, labels)
    for kind in Empty, Narrow:
        assert_allclose(scores(wrapper(kind()), rows, labels), expected)
    assert wrapper(Reversed()).fit(rows, labels).score(rows, labels) < 0.1


@every_estimator("max_iter")
def test_max_iter_may_be_none(estimator):
    unlimited = clone(estimator).set_params(max_iter=None)
    assert_allclose(scores(unlimited, X, y), scores(estimator, X, y))


@every_estimator()
def test_permutation_importance(estimator):
    model = clone(estimator).fit(X, y)
    importance = permutation_importance(model, X, y, n_repeats=2, random_state=0)
    assert importance.importances_mean.argmax() == 1


@pytest.mark.parametrize(
    "estimator",
    [e for e in public_estimators() if hasattr(e, "signed_distance")]
    + [SupportVectorMachine(kernel="linear")],
    ids=repr,
)
def test_feature_elimination(estimator):
    assert RFE(estimator, n_features_to_select=1).fit(X, y).ranking_[1] == 1
