"""Fisher, quadratic and least squares against scikit-learn's fastest solvers."""

from functools import partial

import numpy as np
from sklearn import discriminant_analysis
from sklearn.linear_model import RidgeClassifier, RidgeClassifierCV
from sklearn.naive_bayes import GaussianNB

from sklearn_lindisc import (
    FisherDiscriminant,
    LeastSquaresDiscriminant,
    QuadraticDiscriminant,
)

from . import datasets
from .harness import OURS, Case, fitting, peak_memory, predicting, table

LDA = discriminant_analysis.LinearDiscriminantAnalysis
QDA = discriminant_analysis.QuadraticDiscriminantAnalysis
SETS = ("letter", "spam", "fashion", "tall", "wide")


def contenders(name):
    """Yield each method with the peers that can fit the set.

    LDA's svd solver is several times slower than the others on the large sets, and the
    only one that needs no d x d matrix on the wide one. There QDA has no such solver.
    """
    solvers = {"wide": ["svd"], "fashion": ["lsqr"], "tall": ["lsqr"]}
    peers = {s: LDA(solver=s) for s in solvers.get(name, ["lsqr", "eigen", "svd"])}
    yield "Fisher", {OURS: FisherDiscriminant(), **peers}
    if name != "wide":
        # Some classes of these two are singular, and QDA refuses them unregularised.
        shrinkage = 0.01 if name in ("fashion", "spam") else None
        peer = QDA(solver="eigen", shrinkage=shrinkage)
        yield "quadratic", {OURS: QuadraticDiscriminant(), "eigen": peer}
    ours = LeastSquaresDiscriminant(alpha=1.0)
    yield "least squares", {OURS: ours, "ridge": RidgeClassifier()}


def fit_and_predict():
    """The second table uses the models of the first, since peers are slow to fit."""
    predictions = []

    def fits():
        for name in SETS:
            X = datasets.load(name).X_test
            for method, estimators in contenders(name):
                yield fitting(f"{method}, {name}", estimators, datasets.load(name))
                calls = {k: partial(e.predict, X) for k, e in estimators.items()}
                predictions.append(Case(f"{method}, {name}", calls))

    table("Closed forms: fit (test accuracy)", fits())
    table("Closed forms: predict the test rows", predictions)


def other_fits():
    def cases():
        for name in ("satellite", "wide"):
            peer = RidgeClassifierCV(np.logspace(-3, 7, 21))
            estimators = {OURS: LeastSquaresDiscriminant("auto"), "ridge CV": peer}
            yield fitting(f"alpha='auto', {name}", estimators, datasets.load(name))
        ridge = {OURS: LeastSquaresDiscriminant(1.0), "ridge": RidgeClassifier()}
        text = datasets.load("newsgroups-2")
        yield fitting("least squares, newsgroups-2", ridge, text)
        # By default the peer stops at four digits.
        ridge["ridge"] = RidgeClassifier(tol=1e-9)
        yield fitting("the same, to equal precision", ridge, text)
        ridge["ridge"] = RidgeClassifier()
        for name, n in [("newsgroups-2", 240), ("newsgroups", 5000)]:
            data = datasets.load(name)
            data = data._replace(X=data.X[:n], y=data.y[:n])
            yield fitting(f"least squares, {n} rows of {name}", ridge, data)
        X, y = datasets.gaussians(100_000, 100, n_classes=100, distance=5.0)
        data = datasets.split(X.astype(np.float32), y)
        for method, estimators in contenders("tall"):
            yield fitting(f"{method}, 100 classes, float32", estimators, data)

    table("Closed forms: other fits (test accuracy)", cases())


def small_calls():
    data = datasets.load("satellite")

    def stream(estimator):
        for start in range(0, 5000, 100):
            rows = slice(start, start + 100)
            estimator.partial_fit(data.X[rows], data.y[rows], classes=range(6))
        return estimator.predict(data.X_test)

    def cases():
        for method, estimators in contenders("tall"):
            for n_rows in (1, 100):
                name = f"{method}, predict {n_rows}"
                yield predicting(name, estimators, data, n_rows)
        for kind in (FisherDiscriminant, QuadraticDiscriminant):
            # GaussianNB does far less, but is the nearest that can stream.
            calls = {
                OURS: lambda kind=kind: stream(kind()),
                "GaussianNB": lambda: stream(GaussianNB()),
            }
            yield Case(
                f"{kind.__name__}, 50 batches of 100",
                calls,
                lambda labels: f"({(labels == data.y_test).mean():.3f})",
            )

    table("Closed forms: small calls on satellite", cases())


def memory():
    print("\n### Closed forms: extra memory of a fit\n")
    print("| data | X | Fisher | quadratic | least squares |\n|---|---|---|---|---|")
    for name in ("tall", "wide"):
        X, y, *_ = datasets.load(name)
        kinds = (FisherDiscriminant, QuadraticDiscriminant, LeastSquaresDiscriminant)
        peaks = [peak_memory(lambda k=k, X=X, y=y: k().fit(X, y)) for k in kinds]
        sizes = " | ".join(f"{size:.0f} MB" for size in [X.nbytes / 1e6, *peaks])
        print(f"| {name} | {sizes} |")


SUITES = [fit_and_predict, other_fits, small_calls, memory]
