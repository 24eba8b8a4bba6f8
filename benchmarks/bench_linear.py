"""The linear models on text and tables. Quality is test accuracy, then macro-F1."""

import pickle

import numpy as np
from sklearn.base import clone
from sklearn.linear_model import Perceptron, RidgeClassifier
from sklearn.metrics import accuracy_score, f1_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import LinearSVC

from sklearn_lindisc import (
    FisherDiscriminant,
    FixedIncrementPerceptron,
    LeastSquaresDiscriminant,
    LinearMachine,
    LinearSupportVectorMachine,
    SupportVectorMachine,
    WidrowHoff,
)

from .datasets import TABLES, load
from .harness import OURS, Case, table
from .peers import LibLinear

MANY = ("reuters", "wordnet", "newsgroups", "reuters-bigrams", "newsgroups-bigrams")
TWO = ("tweets", "reuters-2", "wordnet-2", "newsgroups-2", "tweets-bigrams")
CORPORA = ("tweets", "reuters", "wordnet", "newsgroups")


def _quality(data):
    def describe(model):
        predicted = model.predict(data.X_test)
        f1 = f1_score(data.y_test, predicted, average="macro", zero_division=0)
        return f"({accuracy_score(data.y_test, predicted):.3f}, {f1:.3f})"

    return describe


def _case(name, ours, peers, aside=(), impatient=False):
    data = load(name)
    models = {OURS: ours, **peers}
    calls = {key: lambda m=m: m.fit(data.X, data.y) for key, m in models.items()}
    return Case(name, calls, _quality(data), aside, impatient)


def many_classes():
    def cases():
        ours = LinearSupportVectorMachine()
        for name in MANY:
            yield _case(
                name, ours, {"LinearSVC": LinearSVC(), "LIBLINEAR": LibLinear()}
            )
        for name in "reuters-labels", "newsgroups-labels":
            peers = {
                f"LinearSVC, n_jobs={n}": OneVsRestClassifier(LinearSVC(), n_jobs=n)
                for n in (1, 2)
            }
            yield _case(name, ours, peers | {"LIBLINEAR": LibLinear()})

    table("LinearSupportVectorMachine on text, many classes or labels", cases())


def two_classes():
    peers = {"LinearSVC": LinearSVC(), "LIBLINEAR": LibLinear()}
    ours = LinearSupportVectorMachine()
    cases = (_case(name, ours, peers, aside=("LIBLINEAR",)) for name in TWO)
    table("LinearSupportVectorMachine on text, two classes, against LinearSVC", cases)


def dense():
    ours, peers = LinearSupportVectorMachine(), {"LinearSVC": LinearSVC()}
    slow = "grants_other", "fashion"
    names = (*TABLES, "flights", "fashion")
    cases = (_case(name, ours, peers, impatient=name in slow) for name in names)
    table("LinearSupportVectorMachine on dense rows", cases)


def variants():
    for title, params, names in [
        ("L1", {"penalty": "l1"}, ("tweets", "mlc_churn", "cells", "attrition")),
        ("Crammer-Singer", {"multi_class": "crammer_singer"}, ("olive", "scat")),
    ]:
        ours = LinearSupportVectorMachine(**params)
        peers = {"LinearSVC": LinearSVC(**params)}
        names = (*names, "hpc_data", "vehicle", "reuters", "newsgroups")
        cases = (_case(name, ours, peers) for name in names)
        table(f"LinearSupportVectorMachine, {title}", cases)


def exact():
    ours = SupportVectorMachine(kernel="linear", multi_class="ovr")
    peers = {"LinearSVC": LinearSVC(loss="hinge")}
    cases = (_case(name, ours, peers) for name in CORPORA)
    table('The exact SVM on text, one-vs-rest, against LinearSVC(loss="hinge")', cases)
    data = load("reuters")
    saved = pickle.dumps(SupportVectorMachine(kernel="linear").fit(data.X, data.y))
    print(f"\nIts 1,326 pairs on Reuters pickle to {len(saved) / 1e6:.1f} MB.")


def closed_forms():
    for ours in LeastSquaresDiscriminant(), FisherDiscriminant():
        cases = (_case(name, ours, {"ridge": RidgeClassifier()}) for name in CORPORA)
        table(f"Default {type(ours).__name__} on text", cases)


def streaming():
    def cases():
        for name, size in ("newsgroups", 1000), ("reuters", 200), ("tweets", 1000):
            data = load(f"{name}-hashed")
            starts, classes = range(0, len(data.y), size), np.unique(data.y)
            batches = [(data.X[k : k + size], data.y[k : k + size]) for k in starts]

            def stream(model, batches=batches, classes=classes):
                model = clone(model)
                for batch in batches:
                    model.partial_fit(*batch, classes=classes)
                return model

            for rule in FixedIncrementPerceptron(), LinearMachine(), WidrowHoff():
                models = {OURS: rule, "Perceptron": Perceptron()}
                calls = {key: lambda m=m, s=stream: s(m) for key, m in models.items()}
                title = f"{type(rule).__name__}, {name} in batches of {size}"
                yield Case(title, calls, _quality(data))

    table("partial_fit on text hashed to 2^20 columns", cases())


SUITES = [many_classes, two_classes, dense, variants, exact, closed_forms, streaming]
