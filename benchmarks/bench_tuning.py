"""Searching C and gamma, and the SVM's probabilities."""

import statistics
import warnings

import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, ShuffleSplit
from sklearn.preprocessing import scale

from sklearn_lindisc import SupportVectorMachine, SupportVectorMachineCV

from .datasets import BUNDLED, CLEAN, KEEL, TABLES, load, whole
from .harness import OURS, duration, fitting, race, table
from .peers import svm_peers

# On the other sets, GridSearchCV takes from several minutes to hours.
SEARCHED = (
    *("digits", "olive", "pima", "satellite", "sonar", "spam", "vehicle"),
    *("ad_data", "attrition", "cells", "CreditCard", "OJ", "pd_speech", "scat"),
)


def _grid(X):
    gammas = np.geomspace(1 / 16, 16, 5) / X.var(axis=0).sum()
    return {"C": np.geomspace(0.01, 1000, 6), "gamma": gammas}


def search(names=SEARCHED, suffix=""):
    """The default grid of 6 x 5 cells. Quality is the test accuracy."""

    def case(name, which):
        data = load(name)
        models = {OURS: SupportVectorMachineCV()} | {
            key: GridSearchCV(svm_peers(data)[key], _grid(data.X), n_jobs=2)
            for key in which
        }
        return fitting(name, models, data)

    which = "SVC", "intelex"
    race(case("iris", which).calls, 1)  # which starts joblib's workers
    title = "SupportVectorMachineCV against GridSearchCV(n_jobs=2)"
    table(title + suffix, (case(name, which) for name in names))


def choice(names=SEARCHED, suffix="", n_splits=50):
    """The test accuracy of the chosen cell. `cv=5` has the scores of GridSearchCV."""
    print(f"\n### Test accuracy of the chosen cell, over {n_splits} splits{suffix}\n")
    print("| data | ours | GridSearchCV's choice |\n|---|---|---|")
    gains = []
    for name in names:
        X, y = whole(name)
        X, found = scale(X), []
        size = min(len(y) * 2 // 3, 1000)
        splits = ShuffleSplit(n_splits, train_size=size, random_state=2)
        for train, test in splits.split(X):
            with warnings.catch_warnings(action="ignore"):
                ours = SupportVectorMachineCV().fit(X[train], y[train])
                theirs = SupportVectorMachineCV(*_grid(X[train]).values(), cv=5)
                theirs.fit(X[train], y[train])
            found.append([m.score(X[test], y[test]) for m in (ours, theirs)])
        ours, theirs = np.mean(found, axis=0)
        gains += np.subtract(*np.transpose(found)).tolist()
        print(f"| {name} | {ours:.4f} | {theirs:.4f} |", flush=True)
    error = np.std(gains) / len(gains) ** 0.5
    print(f"\nMean difference {np.mean(gains):+.4f}, standard error {error:.4f}.")


def probability(names=(*BUNDLED, *CLEAN, *TABLES), suffix=""):
    """The fit with probabilities, and the test log loss."""
    print(f"\n### The SVM with probabilities: fit (log loss){suffix}\n")
    print("| data | ours | times a plain fit | calibrated SVC | LIBSVM -b 1 |", end="")
    print(" ratio | log loss over SVC's |\n|---|---|---|---|---|---|---|")
    rows = []
    for name in names:
        data = load(name)
        peers = svm_peers(data)
        peers["LIBSVM"].options += " -b 1"
        models = {
            OURS: SupportVectorMachine(probability=True),
            "SVC": CalibratedClassifierCV(peers["SVC"], ensemble=False),
            "LIBSVM": peers["LIBSVM"],
        }
        calls = fitting(name, models | {"plain": SupportVectorMachine()}, data).calls
        with warnings.catch_warnings(action="ignore"):
            own = race({key: calls.pop(key) for key in (OURS, "plain")}, 5, 5)[0]
            times = own | race(calls)[0]
        labels = np.unique(data.y)
        X, y = data.X_test[np.isin(data.y_test, labels)], data.y_test
        losses = {
            key: log_loss(y[np.isin(y, labels)], model.predict_proba(X), labels=labels)
            for key, model in models.items()
        }
        cells = [f"{duration(times[key])} ({losses[key]:.4f})" for key in models]
        cost = times[OURS] / times["plain"]
        ratio = min(times["SVC"], times["LIBSVM"]) / times[OURS]
        loss = losses[OURS] / losses["SVC"]
        rows.append((cost, ratio, loss))
        cells = (
            name,
            cells[0],
            f"{cost:.2f}",
            *cells[1:],
            f"{ratio:.1f}x",
            f"{loss:.2f}",
        )
        print(f"| {' | '.join(cells)} |", flush=True)
    cost, ratio, loss = zip(*rows, strict=True)
    mean = statistics.geometric_mean
    print(
        f"\nGeometric means: {mean(cost):.2f} times a plain fit (worst "
        f"{max(cost):.2f}), {mean(ratio):.1f}x (worst {min(ratio):.1f}x), log loss "
        f"{mean(loss):.2f} (worst {max(loss):.2f})."
    )


def keel_search():
    """The sets that are no larger than the largest in `SEARCHED`."""
    names = [name for name in KEEL if len(whole(name)[1]) <= 6435]
    search(names, ", on KEEL's sets")
    choice(names, ", on KEEL's sets", 10)


def keel_probability():
    probability(KEEL, ", on KEEL's sets")


SUITES = [search, choice, probability, keel_search, keel_probability]
