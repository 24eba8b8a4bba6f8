"""Data and estimator discovery that the test modules share."""

import inspect
import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import strategies as st
from scipy import sparse
from sklearn.base import ClassifierMixin, clone
from sklearn.callback import ScoringMonitor
from sklearn.preprocessing import normalize

import sklearn_lindisc

# Six points on a line, on which every method has a known answer.
LINE = np.array([[0.0], [1], [2], [4], [5], [6]])
SIDES = np.array([0, 0, 0, 1, 1, 1])

seeds = st.integers(0, 2**32 - 1)


def blobs(seed=0, n=60, d=3, n_classes=2, distance=2.0):
    """Return unit Gaussian classes of equal size around random centres."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(n) % n_classes
    centres = rng.standard_normal((n_classes, d)) * distance / np.sqrt(2)
    return centres[y] + rng.standard_normal((n, d)), y


def texts(seed=0, n=120, d=400, n_classes=3):
    """Return unit rows of a few words, some of which are typical of a class."""
    rng = np.random.default_rng(seed)
    y = np.arange(n) % n_classes
    words = rng.integers(d, size=(n, 12))
    words[:, :3] = rng.integers(8, size=(n, 3)) + 5 * y[:, None]
    entries = np.ones(words.size), words.ravel().astype(np.int32)
    X = sparse.csr_array((*entries, np.arange(n + 1, dtype=np.int32) * 12), (n, d))
    X.sum_duplicates()
    return normalize(X), y


def public_estimators():
    """Return every public classifier with default parameters, so none is missed."""
    found = []
    for name in sklearn_lindisc.__all__:
        kind = getattr(sklearn_lindisc, name)
        if inspect.isclass(kind) and issubclass(kind, ClassifierMixin):
            inner = inspect.signature(kind).parameters.get("estimator")
            if inner is not None and inner.default is inner.empty:
                found.append(kind(_inner(name)))
            else:
                found.append(kind())
    return found


def _inner(wrapper):
    if wrapper == "MinimumRisk":  # it needs probabilities
        return sklearn_lindisc.FisherDiscriminant()
    return sklearn_lindisc.SupportVectorMachine()


def every_estimator(having=None):
    """Run a test on each public estimator, or each that has a parameter or method."""
    chosen = [e for e in public_estimators() if having is None or hasattr(e, having)]
    return pytest.mark.parametrize("estimator", chosen, ids=lambda e: type(e).__name__)


def scores(estimator, X, y, at=None, **fit_params):
    """Fit a clone, and return its scores on X or on the rows `at`."""
    model = clone(estimator).fit(X, y, **fit_params)
    return model.decision_function(X if at is None else at)


# Whether scikit-learn routes metadata to callbacks, as it does from 1.10 on.
ROUTES_TO_CALLBACKS = "scoring_val" in inspect.signature(ScoringMonitor).parameters


def accuracy_monitor():
    name = "scoring_train" if ROUTES_TO_CALLBACKS else "scoring"
    return ScoringMonitor(**{name: "accuracy"})


def logged_scores(monitor, on="train"):
    """Return the accuracies that a `ScoringMonitor` has logged."""
    log = monitor.get_logs()
    rows = getattr(log, f"{on}_scores") if ROUTES_TO_CALLBACKS else log.data
    return [row["accuracy"] for row in rows]


def run_python(code, **environment):
    """Run code in a new interpreter, and return what it prints."""
    command, environment = [sys.executable, "-c", code], os.environ | environment
    return subprocess.run(command, check=True, stdout=-1, env=environment).stdout
