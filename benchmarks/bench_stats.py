"""Leave-one-out and stepwise selection. The first needs R with MASS."""

import subprocess
import tempfile
from pathlib import Path
from timeit import timeit

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SequentialFeatureSelector

from sklearn_lindisc import (
    FisherDiscriminant,
    LeastSquaresDiscriminant,
    QuadraticDiscriminant,
    StepwiseSelector,
    stats,
)

from .datasets import KEEL, gaussians, load
from .harness import OURS, Case, race, ratios_table, table

# For each line that it is sent, R times the call for a twentieth of a second.
MASS = """
rows <- matrix(readBin("{path}", "double", {size}), ncol = {width}, byrow = TRUE)
X <- rows[, -1]; y <- factor(rows[, 1]); requests <- file("stdin", "r")
while (length(readLines(requests, 1))) {{
  seconds <- c()
  while (sum(seconds) < 0.05) {{
    start <- as.numeric(Sys.time()); result <- MASS::{method}(X, y, CV = TRUE)
    seconds <- c(seconds, as.numeric(Sys.time()) - start)
  }}
  cat(median(seconds), mean(result$class == y, na.rm = TRUE), fill = TRUE)
}}
"""


# MASS refuses these, since a covariance is singular or nearly so.
SINGULAR = {("mushroom", "lda")} | {
    (name, "qda") for name in ("spam", "chess", "mushroom", "penbased", "texture")
}


def sets():
    for name in "satellite", "letter", "spam", "flights", "Wages1":
        yield name, *load(name)[:2]
    for n, d, c in (2000, 2, 2), (2000, 4, 3), (2000, 20, 2), (10_000, 100, 5):
        yield f"generated, {c} classes", *gaussians(n, d, c)


def in_turns(model, method, X, y):
    """Return our median seconds and MASS's, and its accuracy, over 15 turns each."""
    with tempfile.TemporaryDirectory() as folder:
        rows, path, turns = np.column_stack([y, X]), Path(folder) / "rows", []
        rows.tofile(path)
        code = MASS.format(
            path=path, size=rows.size, width=rows.shape[1], method=method
        )
        command = ["Rscript", "-e", code]
        with subprocess.Popen(command, stdin=-1, stdout=-1, text=True) as r:
            for _ in range(15):
                print(file=r.stdin, flush=True)
                theirs, seconds = r.stdout.readline().split(), []
                while sum(seconds) < 0.05:
                    seconds.append(
                        timeit(lambda: stats.leave_one_out(model, X, y), number=1)
                    )
                turns.append([np.median(seconds), *map(float, theirs)])
    return np.median(turns, axis=0)


def against_mass(sets=sets, suffix=""):
    models = {
        "lda": FisherDiscriminant(shrinkage=0, unbiased=True),
        "qda": QuadraticDiscriminant(pooling=0, shrinkage=0, unbiased=True),
    }

    def rows():
        for name, X, y in sets():
            for method, model in models.items():
                if (name, method) in SINGULAR:
                    continue
                ours = (stats.leave_one_out(model, X, y).argmax(axis=1) == y).mean()
                *seconds, accuracy = in_turns(model, method, X, y)
                times = dict(zip((OURS, "MASS"), seconds, strict=True))
                notes = {OURS: f"({ours:.4f})", "MASS": f"({accuracy:.4f})"}
                yield f"{method}, {name}, {len(y):,} x {X.shape[1]}", times, notes, ()

    ratios_table("Leave-one-out against MASS's CV=TRUE (accuracy)" + suffix, rows())


def keel_sets():
    for name in KEEL:
        yield name, *load(name)[:2]


def keel():
    large = [(name, X, y) for name, X, y in keel_sets() if len(y) >= 2000]
    against_mass(large.copy, ", on KEEL's sets")


def against_one_fit():
    kinds = FisherDiscriminant, QuadraticDiscriminant, LeastSquaresDiscriminant
    print(
        "\n### Leave-one-out, in multiples of a default fit and a prediction\n\n"
        "| set | Fisher | quadratic | least squares |\n|---|---|---|---|"
    )
    tables = [
        (name, *load(name)[:2]) for name in ("iris", "digits", "mlc_churn", "dna")
    ]
    for name, X, y in *tables, *sets(), *keel_sets():
        cells = []
        for model in (kind() for kind in kinds):
            method = "predict_proba" if hasattr(model, "predict_proba") else "predict"
            times = race(
                {
                    OURS: lambda m=model, X=X, y=y: stats.leave_one_out(m, X, y),
                    "fit": lambda m=model, X=X, y=y, f=method: getattr(m.fit(X, y), f)(
                        X
                    ),
                }
            )[0]
            cells.append(f"{times[OURS] / times['fit']:.1f}")
        print(
            f"| {name}, {len(y):,} x {X.shape[1]} | {' | '.join(cells)} |", flush=True
        )


def stepwise():
    def cases():
        for name in "spam", "sonar", "german", "chess", "mushroom", "movement_libras":
            X, y, X_test, y_test = load(name)
            X, X_test = X[:, :50], X_test[:, :50]

            def accuracy(selector, X=X, y=y, X_test=X_test, y_test=y_test):
                model = LinearDiscriminantAnalysis().fit(selector.transform(X), y)
                return f"({model.score(selector.transform(X_test), y_test):.3f})"

            ours = StepwiseSelector(min_features=10, max_features=10)
            peer = SequentialFeatureSelector(
                LinearDiscriminantAnalysis(solver="lsqr"), n_features_to_select=10
            )
            fits = {OURS: ours, "SequentialFeatureSelector": peer}
            calls = {k: lambda s=s, X=X, y=y: s.fit(X, y) for k, s in fits.items()}
            yield Case(name, calls, accuracy)

    table("Selecting 10 of 50 features (test accuracy of LDA on them)", cases())


SUITES = [against_mass, keel, against_one_fit, stepwise]
