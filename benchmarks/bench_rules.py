"""The error-correcting rules against scikit-learn's Perceptron."""

import warnings

import numpy as np
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, Perceptron, SGDClassifier
from sklearn.svm import LinearSVC

from sklearn_lindisc.ho_kashyap import HoKashyap
from sklearn_lindisc.perceptron import (
    BatchPerceptron,
    FixedIncrementPerceptron,
    LinearMachine,
)
from sklearn_lindisc.separability import check_separability
from sklearn_lindisc.widrow_hoff import WidrowHoff

from . import datasets
from .harness import OURS, Case, duration, fitting, predicting, race, table

SETS = (
    *datasets.BUNDLED,
    *datasets.CLEAN,
    "fashion10k",
    "wide",
    "newsgroups-2",
    "tall",
)


def _at_its_best(peer):
    """Return a peer with one job and with two, since either can be the faster."""
    name = type(peer).__name__
    if "n_jobs" not in peer.get_params():
        return {name: peer}
    return {name: peer, "2 jobs": clone(peer).set_params(n_jobs=2)}


def _passes(model):
    curves = getattr(model, "criterion_curve_", None)
    if isinstance(curves, list):
        return f"{min(map(len, curves))}-{model.n_iter_}"
    return model.n_iter_


def _fitting(name, estimators, data):
    """Return the case of fitting, with the test accuracy and the number of passes."""
    case = fitting(name, estimators, data)
    accuracy = case.quality
    case.quality = lambda model: f"{accuracy(model)[:-1]}, {_passes(model)} passes)"
    return case


def same_passes():
    """Twenty passes each, on sets where no problem is separated sooner."""

    def cases():
        both = {
            OURS: FixedIncrementPerceptron(max_iter=20, tol=None),
            **_at_its_best(Perceptron(max_iter=20, tol=None)),
        }
        for name in ("pima", "spam", "satellite", "letter", "shuttle", "fashion10k-2"):
            yield _fitting(name, both, datasets.load(name))
        tall = datasets.split(*datasets.gaussians(500_000, 50))
        yield _fitting("400,000 x 50", both, tall)
        single = tall._replace(X=tall.X.astype(np.float32))
        yield _fitting("400,000 x 50, float32", both, single)
        for name in "wordnet-2", "wordnet":
            yield _fitting(name, both, datasets.load(name))

    table("FixedIncrementPerceptron.fit, 20 passes", cases())


def defaults():
    """Default against default. Ours goes on until it separates or proves overlap."""
    both = {OURS: FixedIncrementPerceptron(), **_at_its_best(Perceptron())}
    untimed = [BatchPerceptron(), LinearMachine(), LogisticRegression()]
    models = [both[OURS], *untimed[:2], both["Perceptron"], untimed[2]]
    rows = {}

    def cases():
        for name in SETS:
            data = datasets.load(name)
            yield _fitting(name, both, data)
            with warnings.catch_warnings(action="ignore"):
                for model in untimed:
                    model.fit(data.X, data.y)
            rows[name] = [model.score(data.X_test, data.y_test) for model in models]

    table("FixedIncrementPerceptron.fit, defaults", cases())
    scores = np.array(list(rows.values()))
    rows["mean"] = scores.mean(axis=0)
    rows["share within two points of the last"] = np.mean(
        scores >= scores[:, -1:] - 0.02, axis=0
    )
    names = " | ".join(type(model).__name__ for model in models)
    print(f"\n### Test accuracy by default\n\n| set | {names} |")
    print("|---" * (len(models) + 1) + "|")
    for name, row in rows.items():
        print(f"| {name} | " + " | ".join(f"{x:.3f}" for x in row) + " |")


def others():
    """The other rules, each against its nearest counterpart."""
    squared = SGDClassifier("squared_error", learning_rate="invscaling", eta0=1e-3)
    for ours, peer in [
        (BatchPerceptron(), Perceptron()),
        (LinearMachine(), Perceptron()),
        (WidrowHoff(), squared),
        (HoKashyap(), LinearSVC()),
    ]:
        both = {OURS: ours, **_at_its_best(peer)}
        names = ("pima", "spam", "satellite", "letter", "newsgroups-2")
        cases = (fitting(name, both, datasets.load(name)) for name in names)
        table(f"{type(ours).__name__}.fit, defaults", cases)


def streaming():
    """partial_fit and predict on small and large batches."""

    def cases():
        for name in ("spam", "letter", "newsgroups-2"):
            data = datasets.load(name)
            classes = np.unique(data.y)
            for n in (1, 100, 3000):
                both = {OURS: FixedIncrementPerceptron(), "Perceptron": Perceptron()}
                calls, batch = {}, (data.X[:n], data.y[:n])
                for key, model in both.items():
                    model.partial_fit(data.X, data.y, classes)
                    calls[key] = lambda m=model, b=batch: m.partial_fit(*b)
                yield Case(f"partial_fit, {n} rows of {name}", calls)
                if n != 100:
                    title = f"predict, {min(n, data.y_test.size)} rows of {name}"
                    yield predicting(title, both, data, n)

    table("FixedIncrementPerceptron, streaming and prediction", cases())


def separability():
    """check_separability has no peer."""
    X, overlapping = datasets.gaussians(100_000, 50)
    separable = X @ np.arange(50) > 1
    problems = {
        "100,000 x 50, overlapping": (X, overlapping),
        "100,000 x 50, no gap": (X, separable),
        "100,000 x 50, one wrong label": (X, separable ^ (np.arange(len(X)) == 0)),
        **{
            name: datasets.whole(name)
            for name in ("sonar", "musk", "spam", "newsgroups-2")
        },
    }
    print("\n### check_separability\n\n| case | time | separable |\n|---|---|---|")
    for name, problem in problems.items():
        times, results = race({OURS: lambda p=problem: check_separability(*p)}, 2)
        print(f"| {name} | {duration(times[OURS])} | {results[OURS].separable} |")


SUITES = [same_passes, defaults, others, streaming, separability]
