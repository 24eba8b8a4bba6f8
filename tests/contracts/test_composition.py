"""Every estimator works inside scikit-learn's own meta-estimators."""

import pytest
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier, StackingClassifier
from sklearn.feature_selection import RFE
from sklearn.inspection import permutation_importance
from sklearn.model_selection import TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import blobs, every_estimator, public_estimators

from sklearn_lindisc import SupportVectorMachine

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


@every_estimator()
@pytest.mark.parametrize("host", HOSTS)
def test_inside_a_meta_estimator(estimator, host):
    assert HOSTS[host](estimator).fit(X, y).score(X, y) >= 0.9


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
