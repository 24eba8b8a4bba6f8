"""Searching C and gamma, and coupled probabilities."""

import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV

from sklearn_lindisc import OneVsOne, SupportVectorMachine, SupportVectorMachineCV

from .datasets import load
from .harness import OURS, Case, fitting, race, ratios_table, table
from .peers import LibSVM, svm_peers

CS = np.geomspace(0.1, 100, 7)


def search():
    """7 Cs x 5 gammas x 5 folds. The peers run once, for both of our routes."""
    one_fit, plain = [], []
    for name in ("spam", "satellite", "digits"):
        data = load(name)
        gammas = np.geomspace(1 / 16, 16, 5) / data.X.var(axis=0).sum()
        bases = svm_peers(data) | {"plain": SupportVectorMachine()}
        del bases["LIBSVM"]
        models = {
            key: GridSearchCV(base, {"C": CS, "gamma": gammas}, cv=5, n_jobs=2)
            for key, base in bases.items()
        }
        models["one fit"] = SupportVectorMachineCV(CS, gammas, cv=5)
        times, fitted = race(fitting(name, models, data).calls)
        for rows, ours in ((one_fit, "one fit"), (plain, "plain")):
            keys = {OURS: ours, "SVC": "SVC", "intelex": "intelex"}
            rows.append(
                (
                    name,
                    {key: times[k] for key, k in keys.items()},
                    {key: f"({fitted[k].best_score_:.4f})" for key, k in keys.items()},
                    (),
                )
            )
    ratios_table("SupportVectorMachineCV against GridSearchCV(n_jobs=2)", one_fit)
    ratios_table("GridSearchCV(n_jobs=2) over each SVM", plain)


def coupling():
    """Quality is the test log loss."""

    def case(name):
        data = load(name)
        calibrated = CalibratedClassifierCV(SupportVectorMachine(C=10), ensemble=False)
        models = {
            OURS: OneVsOne(calibrated, rule="coupling", n_jobs=2),
            "LIBSVM -b 1": LibSVM(10, "rbf", 1 / data.X.var(axis=0).sum(), "-b 1"),
        }
        return Case(
            name,
            fitting(name, models, data).calls,
            lambda m: f"({log_loss(data.y_test, m.predict_proba(data.X_test)):.4f})",
        )

    table("Coupled probabilities: fit (log loss)", map(case, ("satellite", "letter")))


SUITES = [search, coupling]
