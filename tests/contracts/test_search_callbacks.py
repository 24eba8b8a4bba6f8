"""Callbacks on the minimum-error search and on piecewise training."""

import pytest
from sklearn.callback import FitCallback
from support import accuracy_monitor, blobs, logged_scores

from sklearn_lindisc.minimum_error import MinimumErrorDiscriminant
from sklearn_lindisc.piecewise import PiecewiseLinearDiscriminant

every_search = pytest.mark.parametrize(
    "make",
    [
        lambda: MinimumErrorDiscriminant(effort=0.1),
        lambda: PiecewiseLinearDiscriminant(max_iter=5),
    ],
    ids=["minimum error", "piecewise"],
)


class StopAtOnce(FitCallback):
    def setup(self, estimator, context):
        pass

    teardown = on_fit_task_begin = setup

    def on_fit_task_end(self, estimator, context):
        return True


@every_search
def test_a_callback_stops_the_fit_and_leaves_a_model(make):
    X, y = blobs(n=200)
    model = make().set_callbacks(StopAtOnce()).fit(X, y)
    assert (model.stop_reason_, model.n_iter_) == ("callback", 1)
    assert model.score(X, y) > 0.6


@every_search
def test_watching_changes_nothing(make):
    X, y = blobs(n=200)
    monitor = accuracy_monitor()
    watched = make().set_callbacks(monitor).fit(X, y)
    assert (watched.coef_ == make().fit(X, y).coef_).all()
    assert len(logged_scores(monitor)) >= 5
