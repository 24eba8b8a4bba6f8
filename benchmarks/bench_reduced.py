"""The reduced SVM, beside the exact one and scikit-learn's Nystroem pipelines."""

import time
import warnings

import numpy as np
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import RidgeClassifier, SGDClassifier
from sklearn.pipeline import make_pipeline

from sklearn_lindisc import ReducedSupportVectorMachine, SupportVectorMachine

from .datasets import load
from .harness import duration, peak_memory, race

C = 10


def timed(call):
    start = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        result = call()
    return time.perf_counter() - start, result


def checkerboard(n, seed=0):
    """Four by four squares, with a tenth of the labels flipped."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(0, 4, (n, 2))
    return X, (X.astype(int).sum(axis=1) % 2) ^ (rng.random(n) < 0.1)


def warm_up():
    X, y = checkerboard(30_000)
    for loss in "squared_hinge", "hinge":
        ReducedSupportVectorMachine(gamma=2, loss=loss).fit(X, y).predict(X)
    SupportVectorMachine(gamma=2).fit(X[:5000], y[:5000])


def flights():
    """One run of each. `LinearSVC` after `Nystroem` is left out: it takes too long."""
    warm_up()
    X, y, X_test, y_test = load("flights")

    def lifted(linear):
        return make_pipeline(
            Nystroem(gamma=1 / 8, n_components=1000, random_state=0), linear
        )

    models = {
        "reduced": ReducedSupportVectorMachine(C),
        "reduced, `n_basis=2000`": ReducedSupportVectorMachine(C, n_basis=2000),
        "reduced, hinge": ReducedSupportVectorMachine(C, loss="hinge"),
        "exact": SupportVectorMachine(C),
        "`Nystroem(1000)`, `RidgeClassifier`": lifted(RidgeClassifier(alpha=0.5 / C)),
        "`Nystroem(1000)`, averaged `SGDClassifier`": lifted(
            SGDClassifier(alpha=1 / (C * len(y)), average=True, random_state=0)
        ),
    }
    print(
        f"\n### Kernel SVMs on {len(y):,} flights, C = {C}\n\n| model | fit | ratio | "
        f"predict {len(y_test):,} rows | accuracy |\n|---|---|---|---|---|"
    )
    first = None
    for name, model in models.items():
        seconds = timed(lambda model=model: model.fit(X, y))[0]
        times, labels = race({name: lambda model=model: model.predict(X_test)})
        first = first or seconds
        print(
            f"| {name} | {duration(seconds)} | {seconds / first:.1f}x | "
            f"{duration(times[name])} | {(labels[name] == y_test).mean():.4f} |",
            flush=True,
        )
    model = models["reduced"]
    print(
        f"\nThe default has {model.n_basis_} basis rows, takes {model.n_iter_} passes, "
        f"and allocates {peak_memory(lambda: model.fit(X, y)):.0f} MB."
    )


def many_classes():
    warm_up()
    sizes = 500, 1000, 2000
    print(
        f"\n### The reduced SVM on many classes, C = {C}\n\n| set | exact | "
        + "".join(f"`n_basis={m}` | " for m in sizes)
        + "\n|---|---|---|---|---|"
    )
    for name in "shuttle", "letter", "fashion":
        X, y, X_test, y_test = load(name)
        cells = [f"{name}, {len(y):,} rows"]
        reduced = [ReducedSupportVectorMachine(C, n_basis=m) for m in sizes]
        for model in SupportVectorMachine(C), *reduced:
            seconds = timed(lambda model=model, X=X, y=y: model.fit(X, y))[0]
            cells.append(f"{duration(seconds)} ({model.score(X_test, y_test):.4f})")
        print(f"| {' | '.join(cells)} |", flush=True)


def growth():
    warm_up()
    print(
        "\n### The reduced SVM on a noisy checkerboard, whose best accuracy is 0.9\n\n"
        "| rows | fit | passes | basis | memory | accuracy |\n|---|---|---|---|---|---|"
    )
    for n in 1_000_000, 3_000_000, 10_000_000:
        (X, y), model = checkerboard(n), ReducedSupportVectorMachine(C, gamma=2)
        seconds = timed(lambda model=model, X=X, y=y: model.fit(X, y))[0]
        # A few passes reach the peak, and tracing slows them.
        brief = ReducedSupportVectorMachine(C, gamma=2, max_iter=2)
        memory = timed(lambda X=X, y=y, m=brief: peak_memory(lambda: m.fit(X, y)))[1]
        print(
            f"| {n:,} | {duration(seconds)} | {model.n_iter_} | {model.n_basis_} | "
            f"{memory:.0f} MB | {model.score(*checkerboard(200_000, 1)):.4f} |",
            flush=True,
        )


SUITES = [flights, many_classes, growth]
