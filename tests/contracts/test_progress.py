import numpy as np
import pytest
from sklearn.base import clone
from sklearn.callback import ProgressBar
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import blobs, every_estimator

from sklearn_lindisc import (
    FisherDiscriminant,
    OneVsOne,
    SupportVectorMachine,
    SupportVectorMachineCV,
)


class Recorder:
    """Lists the tasks that end, and asks to stop once `limit` of them have."""

    def __init__(self, limit=np.inf):
        self.limit, self.open, self.ended = limit, 0, []

    def setup(self, estimator, context):
        self.open += 1

    def on_fit_task_begin(self, estimator, context):
        self.open += 1

    def on_fit_task_end(self, estimator, context):
        self.open -= 1
        self.ended.append(context.task_name)
        return len(self.ended) >= self.limit

    def teardown(self, estimator, context):
        self.open -= 1


@every_estimator()
def test_every_task_that_begins_ends(estimator):
    recorder = Recorder()
    clone(estimator).set_callbacks(recorder).fit(*blobs(n_classes=3))
    assert recorder.open == 0
    assert recorder.ended[-1] == "fit"


@pytest.mark.parametrize(
    "model",
    [
        SupportVectorMachine(),
        SupportVectorMachineCV(2, 2),
        OneVsOne(SupportVectorMachine()),
        OneVsOne(FisherDiscriminant()),
        OneVsOne(GaussianNB()),
    ],
    ids=repr,
)
def test_the_progress_bar_shows_inside_a_pipeline(model, capsys):
    pipeline = make_pipeline(StandardScaler(), clone(model))
    pipeline.set_callbacks(ProgressBar(None)).fit(*blobs(n_classes=3))
    shown = capsys.readouterr().out
    assert type(model).__name__[:8] in shown
    assert "100%" in shown


def test_a_stopped_svm_is_usable_and_says_how_far_it_got():
    X, y = blobs(n=3000, distance=1)
    model = SupportVectorMachine().set_callbacks(Recorder(limit=1)).fit(X, y)
    assert model.duality_gap_ > 1e-3
    assert np.isfinite(model.decision_function(X)).all()


def test_a_stopped_search_refits_the_best_cell_so_far():
    search = SupportVectorMachineCV(2, 3, cv=2).set_callbacks(Recorder(limit=2))
    means = search.fit(*blobs()).cv_results_["mean_test_score"]
    assert np.isnan(means).sum() == 4
    assert search.best_score_ == np.nanmax(means)


@pytest.mark.parametrize("base", [GaussianNB(), FisherDiscriminant()])
def test_a_stopped_wrapper_says_what_is_missing(base):
    X, y = blobs(n_classes=4)
    with pytest.warns(UserWarning, match="4 of 6"):
        model = OneVsOne(base).set_callbacks(Recorder(limit=2)).fit(X, y)
    assert model.predict(X).shape == y.shape
