"""Each estimator's default beside its best scikit-learn peer, on messy real data.

Nothing is timed. The tables give points of held-out accuracy over the peer, and our log
loss as a multiple of the peer's.
"""

import itertools
import warnings
from collections import defaultdict

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as LDA
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis as QDA
from sklearn.linear_model import (
    LogisticRegression,
    Perceptron,
    RidgeClassifier,
    RidgeClassifierCV,
    SGDClassifier,
)
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.svm import SVC, LinearSVC

import sklearn_lindisc as lindisc

from .datasets import FURTHER, FURTHER_TUNED, TABLES, TEXTS, Data, load, split, whole

# The defaults were chosen or corrected on these sets, and on none of the others here.
DEVELOPED_ON = {
    "ad_data",
    "Caravan",
    "cells",
    "CreditCard",
    "diamonds",
    "fgl",
    "hpc_data",
    "leaf_id_flavia",
    "mlc_churn",
    "pd_speech",
    "scat",
    "newsgroups",
    "reuters",
    *FURTHER_TUNED,
}
MOST_ROWS = 2000
SHRUNK_LDA = LDA(solver="lsqr", shrinkage="auto")
SHRUNK_QDA = QDA(solver="eigen", shrinkage="auto", tol=0)
PERCEPTRONS = [Perceptron(), SGDClassifier("perceptron", average=True, random_state=0)]
# estimator: (its peers, the most features that it is tried on)
CONTESTS = {
    lindisc.FisherDiscriminant: ([LDA(), SHRUNK_LDA], 2000),
    lindisc.QuadraticDiscriminant: ([SHRUNK_QDA], 2000),
    lindisc.LeastSquaresDiscriminant: ([RidgeClassifierCV()], np.inf),
    lindisc.FixedIncrementPerceptron: (PERCEPTRONS, np.inf),
    lindisc.BatchPerceptron: (PERCEPTRONS, np.inf),
    lindisc.LinearMachine: (PERCEPTRONS, np.inf),
    lindisc.WidrowHoff: ([RidgeClassifier()], np.inf),
    lindisc.HoKashyap: ([LinearSVC()], 1000),
    lindisc.MinimumErrorDiscriminant: ([LogisticRegression()], 60),
    lindisc.PiecewiseLinearDiscriminant: ([SVC()], 2000),
    lindisc.GeneralizedDiscriminant: (
        [make_pipeline(PolynomialFeatures(), RidgeClassifierCV())],
        35,
    ),
    lindisc.KernelFisherDiscriminant: ([SVC()], 2000),
    lindisc.SupportVectorMachine: ([SVC()], np.inf),
    lindisc.SupportVectorMachineCV: (
        [GridSearchCV(SVC(), {"C": [0.1, 1, 10], "gamma": ["scale", 0.005]})],
        60,
    ),
}
KERNELS_AND_RULES = [
    lindisc.SupportVectorMachine,
    lindisc.ReducedSupportVectorMachine,
    lindisc.KernelFisherDiscriminant,
    lindisc.FixedIncrementPerceptron,
    lindisc.BatchPerceptron,
    lindisc.LinearMachine,
]
UNPENALISED = [
    lindisc.FisherDiscriminant,
    lindisc.QuadraticDiscriminant,
    lindisc.LeastSquaresDiscriminant,
    lindisc.HoKashyap,
]


def _beside(X, columns):
    if sparse.issparse(X):
        return sparse.hstack([X, sparse.csr_matrix(columns)], format="csr")
    return np.c_[X, columns].astype(columns.dtype)


def _rows(data, rows):
    return data._replace(X=data.X[rows], y=data.y[rows])


def few_rows(data, rng):
    """About one row a feature, and at least five a class."""
    n = max(data.X.shape[1], 5 * np.unique(data.y).size, 30)
    return _rows(data, slice(min(n, data.y.size // 2)))


def copies(data, rng):
    """The same few rows, with all but the largest class four times over."""
    data = few_rows(data, rng)
    times = np.where(data.y == np.bincount(data.y).argmax(), 1, 4)
    return _rows(data, np.arange(times.size).repeat(times))


def derived_column(data, rng):
    """A mixture of the others: in float32 to train, and to three decimals to test."""
    mixture = rng.random(data.X.shape[1]) / np.sqrt(data.X.shape[1])
    train, test = ((X @ mixture)[:, None] for X in (data.X, data.X_test))
    X, X_test = _beside(data.X, train.astype("f4")), _beside(data.X_test, test.round(3))
    return data._replace(X=X, X_test=X_test)


def missing_code(data, rng):
    """-9999 in three cells of the training rows."""
    X = data.X.tolil() if sparse.issparse(data.X) else data.X.copy()
    X[rng.integers(X.shape[0], size=3), rng.integers(X.shape[1], size=3)] = -9999
    return data._replace(X=X.tocsr() if sparse.issparse(X) else X)


def irrelevant_category(data, rng):
    """Twelve levels, with shares that fall as 0.6**k."""
    shares = 0.6 ** np.arange(12)
    X, X_test = (
        _beside(X, np.eye(12)[rng.choice(12, X.shape[0], p=shares / shares.sum())])
        for X in (data.X, data.X_test)
    )
    return data._replace(X=X, X_test=X_test)


def as_it_is(data, rng):
    return data


CHANGES = [
    as_it_is,
    few_rows,
    copies,
    derived_column,
    missing_code,
    irrelevant_category,
]


def judge(estimator, data):
    """Return the held-out accuracy and log loss; NaN for what a model cannot give."""
    with warnings.catch_warnings(action="ignore"):
        try:
            model = clone(estimator).fit(data.X, data.y)
        except (ValueError, np.linalg.LinAlgError):
            if type(estimator).__module__.startswith(lindisc.__name__):
                raise
            return np.nan, np.nan
        loss = np.nan
        if hasattr(model, "predict_proba"):
            own = model.classes_ == data.y_test[:, None]
            truth = model.predict_proba(data.X_test)[own]
            loss = -np.log(truth.clip(1e-16)).mean()
        return model.score(data.X_test, data.y_test), loss


def compare(estimator, peers, splits):
    """Return our accuracy, the best peer's, and the ratio of the log losses."""
    ours, *theirs = (
        np.mean([judge(each, data) for data in splits], axis=0)
        for each in (estimator, *peers)
    )
    accuracies, losses = np.transpose(theirs)
    return ours[0], np.fmax.reduce(accuracies), ours[1] / np.fmin.reduce(losses)


def report(title, results, n_worst=15):
    """Print the worst losses, and then a summary for each estimator."""
    results = {case: row for case, row in results.items() if np.isfinite(row[1])}
    print(f"\n### {title}\n\n| worst cases | data | ours | peer |\n|---|---|---|---|")
    for case in sorted(results, key=lambda k: results[k][0] - results[k][1])[:n_worst]:
        ours, peer, _ = results[case]
        print(f"| {case[0]} | {', '.join(case[1:])} | {ours:.3f} | {peer:.3f} |")
    groups = defaultdict(list)
    for (name, source, _), row in results.items():
        groups[name, "development" if source in DEVELOPED_ON else "other"].append(row)
    print("\n| estimator | sets | cases | mean | worst | below -3 | log loss | worst |")
    print("|---" * 8 + "|")
    for (name, kind), rows in sorted(groups.items()):
        ours, peer, ratios = np.transpose(rows)
        points = 100 * (ours - peer)
        losses = f"{np.exp(np.log(ratios).mean()):.2f} | {ratios.max():.2f}"
        print(
            f"| {name} | {kind} | {len(rows)} | {points.mean():+.1f} | "
            f"{points.min():+.1f} | {(points < -3).sum()} | "
            f"{losses if np.isfinite(ratios).all() else ' | '} |"
        )


def _splits(name, n_rows, count):
    """Return some splits, each with n_rows to train on and up to 2,000 to test."""
    X, y = whole(name)
    orders = (np.random.default_rng(k).permutation(y.size) for k in range(count))
    return [_capped(split(X[order], y[order]), n_rows) for order in orders]


def _capped(data, n_rows):
    tested = slice(MOST_ROWS)
    return Data(
        data.X[:n_rows], data.y[:n_rows], data.X_test[tested], data.y_test[tested]
    )


def _tested_on_the_rest(data, n_rows):
    X_test = np.vstack([data.X_test, data.X[n_rows:][:MOST_ROWS]])
    y_test = np.append(data.y_test, data.y[n_rows:][:MOST_ROWS])
    return _capped(data._replace(X_test=X_test, y_test=y_test), n_rows)


def messy():
    """Small sets get more splits, so that about 500 rows or more are tested."""
    results = {}
    for name in (*TABLES, *TEXTS):
        count = int(np.clip(500 // load(name).y_test.size, 1, 8))
        plain = _splits(name, MOST_ROWS, count)
        for change in CHANGES:
            splits = [change(data, np.random.default_rng(0)) for data in plain]
            for kind, (peers, widest) in CONTESTS.items():
                if plain[0].X.shape[1] <= widest:
                    case = kind.__name__, name, change.__name__.replace("_", " ")
                    results[case] = compare(kind(), peers, splits)
    report("Defaults on messy data", results, 25)


def scarce():
    """From 0.25 to 10 rows a feature, tested on up to 2,000 of all the other rows.

    The figures are means over ten splits: thirty for a small table, and two if wide.
    """
    results = {}
    fisher = lindisc.FisherDiscriminant
    contests = {
        fisher: [fisher(shrinkage=0), SHRUNK_LDA],
        lindisc.LeastSquaresDiscriminant: [RidgeClassifierCV()],
    }
    for name in TABLES | FURTHER:
        d = load(name).X.shape[1]
        count = 2 if d >= 500 else 30 if load(name).y.size < 500 else 10
        plain = _splits(name, None, count)
        for ratio in (0.25, 0.5, 1, 1.2, 2, 4, 10):
            n = int(ratio * d)
            if (
                not 3 * np.unique(plain[0].y).size + 6
                <= n
                <= min(plain[0].y.size, 4000)
            ):
                continue
            splits = [_tested_on_the_rest(data, n) for data in plain]
            splits = [data for data in splits if np.ptp(data.y)]
            for kind, peers in contests.items():
                case = kind.__name__, name, f"{ratio} rows a feature"
                results[case] = compare(kind(), peers, splits)
    report("Defaults on few rows", results, 8)


def tables():
    """The closed forms on whole tables, as means over up to ten splits."""
    results = {}
    amounts = {"pooling": [0, 0.5, 0.9, 1], "shrinkage": [0.001, 0.03, 0.2, 0.7]}
    search = GridSearchCV(lindisc.QuadraticDiscriminant(), amounts, cv=3)
    shrunk = lindisc.FisherDiscriminant(shrinkage="auto")
    for name in TABLES | FURTHER:
        splits = _splits(
            name, None, int(np.clip(2000 // load(name).y_test.size, 1, 10))
        )
        for label, estimator, peers in [
            ("Fisher, auto, against LDA", shrunk, [SHRUNK_LDA]),
            ("quadratic against QDA", lindisc.QuadraticDiscriminant(), [SHRUNK_QDA]),
            ("quadratic against a search", lindisc.QuadraticDiscriminant(), [search]),
        ]:
            results[label, name, "whole"] = compare(estimator, peers, splits)
    report("Defaults on whole tables", results, 12)


def _with_total(data, places):
    """Add a mixture of the columns: exact, or rounded to train and more so to test."""
    mixture = np.random.default_rng(0).random(data.X.shape[1]) / data.X.shape[1] ** 0.5
    X, X_test = (np.c_[X, X @ mixture] for X in (data.X, data.X_test))
    if places == "float32":
        X = X.astype(np.float32)
    elif places:
        X[:, -1] = X[:, -1].round(places)
    if places:
        X_test[:, -1] = X_test[:, -1].round(3)
    return data._replace(X=X, X_test=X_test)


def damage():
    """Each default on spoilt rows. Here its "peer" is itself, on the clean ones."""
    results = {}
    for name in FURTHER:
        plain = _splits(name, 600, int(np.clip(1500 // load(name).y_test.size, 2, 12)))
        rngs = map(np.random.default_rng, itertools.count())
        exact = [_with_total(data, None) for data in plain]
        changes = {
            "a code": (KERNELS_AND_RULES, plain, list(map(missing_code, plain, rngs)))
        }
        for places in "float32", 4, 7:
            rounded = [_with_total(data, places) for data in plain]
            changes[f"rounded, {places}"] = UNPENALISED, exact, rounded
        for change, (kinds, clean, spoilt) in changes.items():
            for kind in kinds:
                means = [
                    np.mean([judge(kind(), data)[0] for data in splits])
                    for splits in (spoilt, clean)
                ]
                label = f"{kind.__name__}, {change.partition(',')[0]}"
                results[label, name, change] = *means, np.nan
    report("Defaults on spoilt rows, beside themselves on clean ones", results, 8)


SUITES = [messy, scarce, tables, damage]
