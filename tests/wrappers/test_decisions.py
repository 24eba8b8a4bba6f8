import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.naive_bayes import GaussianNB
from support import LINE, SIDES, blobs

from sklearn_lindisc import (
    FisherDiscriminant,
    MinimumRisk,
    RejectOption,
    SupportVectorMachine,
)


@pytest.mark.parametrize("base", [FisherDiscriminant(), GaussianNB()])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_accuracy_on_kept_rows_rises_with_the_margin(base, n_classes):
    X, y = blobs(n=3000, n_classes=n_classes, distance=1.2)
    model = RejectOption(base).fit(X, y)
    assert not model.rejected(X).any()
    accuracies = [
        (model.set_params(margin=margin).predict_or_reject(X) == y).mean()
        for margin in (0, 0.3, 0.6, 0.9)
    ]
    assert (np.diff(accuracies) > 0).all()


def test_the_default_rejects_only_the_boundary():
    model = RejectOption(SupportVectorMachine(kernel="linear")).fit(LINE, SIDES)
    assert model.predict_or_reject([[2.9], [3], [3.1]]).tolist() == [0, None, 1]


@pytest.mark.parametrize("n_classes", [2, 4])
def test_zero_one_costs_equal_the_base(n_classes):
    X, y = blobs(n=500, n_classes=n_classes, distance=1)
    model = MinimumRisk(GaussianNB(), 1 - np.eye(n_classes)).fit(X, y)
    assert_array_equal(model.predict(X), GaussianNB().fit(X, y).predict(X))


def test_lopsided_costs_are_lowered():
    X, y = blobs(n=2000, n_classes=3, distance=1)
    costs = np.array([[0, 1, 1], [20, 0, 5], [1, 1, 0]])
    model = MinimumRisk(FisherDiscriminant(), costs).fit(X, y)
    assert_array_equal(model.predict(X), model.expected_costs(X).argmin(axis=1))
    blind = costs[y, model.estimator_.predict(X)].mean()
    assert costs[y, model.predict(X)].mean() < 0.7 * blind


def test_a_frame_of_costs_is_read_by_label():
    costs = pd.DataFrame([[0, 9], [1, 0]], index=[1, 0], columns=[1, 0])
    assert_allclose(
        MinimumRisk(GaussianNB(), costs).fit(LINE, SIDES).costs_, [[0, 1], [9, 0]]
    )


def test_unusable_settings_are_named():
    with pytest.raises(ValueError, match="each pair of the classes"):
        MinimumRisk(GaussianNB(), np.eye(3)).fit(LINE, SIDES)
    with pytest.raises(TypeError, match="predict_proba"):
        MinimumRisk(SupportVectorMachine()).fit(LINE, SIDES)
