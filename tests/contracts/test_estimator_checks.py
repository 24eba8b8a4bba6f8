from sklearn.base import clone
from sklearn.utils import estimator_checks
from support import every_estimator, public_estimators

from sklearn_lindisc import StepwiseSelector

WITH_PROBABILITY = [
    estimator.set_params(probability=True)
    for estimator in public_estimators()
    if "probability" in estimator.get_params()
]


@estimator_checks.parametrize_with_checks(
    [*public_estimators(), *WITH_PROBABILITY, StepwiseSelector()]
)
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@every_estimator()
def test_feature_names(estimator):
    name = type(estimator).__name__
    estimator_checks.check_dataframe_column_names_consistency(name, clone(estimator))
