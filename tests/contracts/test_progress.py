import numpy as np
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.callback import FitCallback, ProgressBar, ScoringMonitor
from sklearn.exceptions import ConvergenceWarning
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import (
    ROUTES_TO_CALLBACKS,
    accuracy_monitor,
    blobs,
    every_estimator,
    logged_scores,
)

from sklearn_lindisc import (
    FisherDiscriminant,
    HoKashyap,
    OneVsOne,
    SupportVectorMachine,
    SupportVectorMachineCV,
)


class Recorder(FitCallback):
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


@every_estimator()
def test_a_monitor_scores_with_the_weights_of_the_fit(estimator):
    X, y = blobs(n=80, distance=5)
    wrong, monitor = np.arange(80) % 4 < 2, accuracy_monitor()
    clone(estimator).set_callbacks(monitor).fit(X, y ^ wrong, 1.0 - wrong)
    assert logged_scores(monitor)[0] > 0.9


@pytest.mark.skipif(not ROUTES_TO_CALLBACKS, reason="needs scikit-learn 1.10")
@every_estimator()
def test_validation_rows_are_routed_to_a_monitor(estimator):
    X, y = blobs(distance=5)
    with config_context(enable_metadata_routing=True):
        monitor = ScoringMonitor(scoring_val="accuracy")
        clone(estimator).set_callbacks(monitor).fit(X, y, X_val=X, y_val=1 - y)
    assert logged_scores(monitor, "val")[0] < 0.1


def test_metadata_that_nobody_wants_is_refused():
    with pytest.raises(TypeError, match="unexpected keyword argument 'weights'"):
        FisherDiscriminant().fit(*blobs(), weights=1)


@pytest.mark.parametrize(
    "model",
    [
        SupportVectorMachine(max_iter=2),
        make_pipeline(StandardScaler(), SupportVectorMachine(max_iter=2)),
        OneVsOne(HoKashyap(max_iter=1)),
    ],
    ids=["alone", "pipeline", "threads"],
)
def test_warnings_point_at_the_callers_line(model):
    with pytest.warns(ConvergenceWarning) as caught:
        model.fit(*blobs(n=6000, n_classes=5, distance=6))
    assert {warning.filename for warning in caught} == {__file__}
