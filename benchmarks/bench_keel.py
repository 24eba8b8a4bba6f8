"""The other methods' defaults on KEEL's sets, in one table."""

import statistics
import warnings

import numpy as np
from sklearn.linear_model import Perceptron, RidgeClassifier
from sklearn.svm import LinearSVC

import sklearn_lindisc as lindisc

from .bench_closed import LDA, QDA
from .bench_svm import contenders
from .datasets import KEEL, load
from .harness import OURS, fitting, predicting, race


def _jobs(data):
    """Yield the name of each job, its contenders, and what they do."""
    perceptrons = {"one job": Perceptron(), "two jobs": Perceptron(n_jobs=2)}
    for name, ours, peers in [
        ("Fisher", lindisc.FisherDiscriminant(), {"svd": LDA(), "lsqr": LDA("lsqr")}),
        # Many classes are singular, and QDA refuses them unregularised.
        (
            "quadratic",
            lindisc.QuadraticDiscriminant(),
            {"QDA": QDA(solver="eigen", shrinkage=0.01)},
        ),
        ("least squares", lindisc.LeastSquaresDiscriminant(), {"": RidgeClassifier()}),
        ("perceptron", lindisc.FixedIncrementPerceptron(), perceptrons),
        ("linear SVM", lindisc.LinearSupportVectorMachine(), {"": LinearSVC()}),
    ]:
        yield name, {OURS: ours, **peers}, fitting
    models = {OURS: lindisc.FisherDiscriminant(), "svd": LDA()}
    yield "Fisher, predict", models, predicting
    yield "RBF SVM, predict", contenders(data, 10, "rbf"), predicting


def _measure(data):
    """Return, by job, the ratio, our test accuracy and the fastest peer's."""
    found = {}
    for name, models, job in _jobs(data):
        times, _ = race(job(name, models, data).calls, rounds=2)
        peer = min(times.keys() - {OURS}, key=times.get)
        right = [models[k].predict(data.X_test) == data.y_test for k in (OURS, peer)]
        found[name] = times[peer] / times[OURS], *np.mean(right, axis=1)
    return found


def defaults():
    with warnings.catch_warnings(action="ignore"):
        found = [_measure(load(name)) for name in KEEL]
    ratios, ours, theirs = np.array([list(each.values()) for each in found]).T
    print("\n### Defaults against the fastest peer, on KEEL's sets\n")
    print(f"| set | {' | '.join(found[0])} |\n" + "|---" * (len(ratios) + 1) + "|")
    rows = dict(zip(KEEL, ratios.T, strict=True))
    rows["geometric mean"] = map(statistics.geometric_mean, ratios)
    for name, row in rows.items():
        print(f"| {name} | " + " | ".join(f"{x:.2f}x" for x in row) + " |")
    for name, scores in ("our mean accuracy", ours), ("the peer's", theirs):
        print(f"| {name} | " + " | ".join(f"{x:.3f}" for x in scores.mean(1)) + " |")


SUITES = [defaults]
