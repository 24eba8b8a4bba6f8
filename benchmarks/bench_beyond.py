"""The minimum-error, piecewise, generalized and kernel Fisher discriminants."""

import time
import warnings

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.datasets import make_classification
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression, RidgeClassifier, RidgeClassifierCV
from sklearn.model_selection import RepeatedStratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler, scale
from sklearn.svm import SVC, LinearSVC

from sklearn_lindisc.generalized import GeneralizedDiscriminant
from sklearn_lindisc.kernel_fisher import KernelFisherDiscriminant
from sklearn_lindisc.minimum_error import MinimumErrorDiscriminant
from sklearn_lindisc.piecewise import PiecewiseLinearDiscriminant

from .datasets import KEEL, gaussians, load, split, whole
from .harness import OURS, duration, fitting, peak_memory, predicting, race, table
from .peers import svm_peers


def _annealed_errors(X, y, n_starts=20):
    """Return the fewest errors met as a sigmoid loss sharpens, from many starts."""
    Z = np.c_[X, np.ones(len(X))] * (2.0 * y - 1)[:, None]
    logistic = LogisticRegression(C=1e4, max_iter=5000).fit(X, y)
    first = np.append(logistic.coef_, logistic.intercept_)
    rng, fewest = np.random.default_rng(0), len(X)

    def loss(plane, sharpness):
        length = np.linalg.norm(plane)
        margins = Z @ plane / length
        wrong = expit(-sharpness * margins)
        slopes = -sharpness * wrong * (1 - wrong) / length
        return wrong.sum(), slopes @ Z - slopes @ margins * plane / length

    for spread in np.linspace(0, 1, n_starts):
        plane = first / np.linalg.norm(first)
        plane += spread * rng.standard_normal(plane.size) / plane.size**0.5
        for sharpness in 2.0 ** np.arange(1, 11):
            plane = minimize(loss, plane, (sharpness,), "L-BFGS-B", jac=True).x
            fewest = min(fewest, np.count_nonzero(Z @ plane <= 0))
    return fewest


def minimum_error():
    """No peer minimises the count, so the comparison is of errors and not of time."""
    print("\n### Minimum error: training errors on the whole set\n")
    print("| data | ours | time | logistic | hinge | annealed sigmoid, 20 starts |")
    print("|---" * 6 + "|")
    names = ["pima", "spam", "ionosphere", "vehicle-2", "letter-2"]
    names += ["australian", "banana", "bupa", "german", "magic", "phoneme", "ring"]
    for name in names:
        X, y = whole(name)
        X = scale(X)
        times, models = race(
            {OURS: lambda X=X, y=y: MinimumErrorDiscriminant().fit(X, y)}, 2
        )
        peers = [
            LogisticRegression(C=1e4, max_iter=5000),
            LinearSVC(loss="hinge", max_iter=20_000),
        ]
        with warnings.catch_warnings(action="ignore"):
            models = [models[OURS], *(peer.fit(X, y) for peer in peers)]
        ours, *others = (str((model.predict(X) != y).sum()) for model in models)
        others.append(str(_annealed_errors(X, y)))
        print("|", " | ".join([name, ours, duration(times[OURS]), *others]), "|")
    X, y = make_classification(2000, n_informative=10, n_classes=10, random_state=0)
    times, _ = race({OURS: lambda: MinimumErrorDiscriminant().fit(X, y)}, 2)
    print(f"\nTen generated classes, 2,000 x 20, take {duration(times[OURS])}.")


def piecewise_accuracy():
    """Five folds. A small set is shuffled and split again, up to ten times."""
    models = {
        "piecewise": PiecewiseLinearDiscriminant(),
        "n_pieces=1": PiecewiseLinearDiscriminant(n_pieces=1),
        "logistic": LogisticRegression(max_iter=1000),
        "RBF SVC": SVC(),
    }
    print("\n### Piecewise linear: cross-validated accuracy on KEEL's sets\n")
    print(f"| set | {' | '.join(models)} |\n" + "|---" * (len(models) + 1) + "|")
    rows = {}
    for name in KEEL:
        X, y = whole(name)
        n_repeats = min(1 + 2000 // len(y), 10)
        folds = RepeatedStratifiedKFold(n_repeats=n_repeats, random_state=0)
        pipelines = (make_pipeline(StandardScaler(), m) for m in models.values())
        rows[name] = [cross_val_score(p, X, y, cv=folds).mean() for p in pipelines]
    rows["mean"] = np.mean(list(rows.values()), axis=0)
    for name, row in rows.items():
        print(f"| {name} | " + " | ".join(f"{x:.3f}" for x in row) + " |")


def _against_svms(data):
    return {OURS: PiecewiseLinearDiscriminant(), **svm_peers(data, C=10.0)}


def piecewise():
    names = ("letter", "satellite", "shuttle", "spam")
    table(
        "Piecewise linear against RBF SVMs (C = 10): fit",
        (fitting(name, _against_svms(load(name)), load(name)) for name in names),
    )


def pieces_predict():
    def cases():
        for name, n_rows in [("letter", 4000), ("letter", 1), ("satellite", 1287)]:
            models = _against_svms(load(name))
            del models["LIBSVM"]  # its Python interface predicts a row at a time
            yield predicting(f"{name}, {n_rows} rows", models, load(name), n_rows)

    table("Piecewise linear against RBF SVMs (C = 10): predict", cases())


def generalized():
    def models(degree):
        lift = PolynomialFeatures(degree, include_bias=False)
        return {
            OURS: GeneralizedDiscriminant(degree=degree),
            "pipeline": make_pipeline(StandardScaler(), lift, RidgeClassifier(1e-6)),
        }

    def cases():
        for name, degree in [
            ("pima", 2),
            ("letter", 2),
            ("letter", 3),
            ("shuttle", 2),
            ("satellite", 2),
        ]:
            yield fitting(f"fit {name}, degree {degree}", models(degree), load(name))
        for n_rows in (1, 100, 4000):
            yield predicting(
                f"predict letter, {n_rows} rows", models(2), load("letter"), n_rows
            )

    table("Generalized, against StandardScaler, PolynomialFeatures and ridge", cases())


def _kernel_models(data, n_basis):
    def basis():
        return Nystroem(n_components=min(n_basis, len(data.y)), random_state=0)

    return {
        OURS: KernelFisherDiscriminant(n_basis=n_basis),
        "Nystroem + RidgeClassifierCV": make_pipeline(
            basis(), RidgeClassifierCV(np.geomspace(1e-4, 1e3, 22))
        ),
        "Nystroem + LDA": make_pipeline(
            basis(), LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.01)
        ),
    }


def kernel_fisher():
    def cases():
        for name, n_basis in [
            ("vehicle", 3000),
            ("digits", 3000),
            ("letter", 1000),
            ("satellite", 3000),
        ]:
            models = _kernel_models(load(name), n_basis)
            if len(load(name).y) > n_basis:  # there it is several times slower than LDA
                del models["Nystroem + RidgeClassifierCV"]
            yield fitting(f"fit {name}, n_basis {n_basis}", models, load(name))
        data = load("digits")
        for n_rows in (1, 360):
            yield predicting(
                f"predict digits, {n_rows} rows",
                _kernel_models(data, 3000),
                data,
                n_rows,
            )

    table("Kernel Fisher, against pipelines on a basis of the same size", cases())


def kernel_fisher_defaults():
    names = (
        *("spam", "satellite", "letter", "shuttle", "credit_data", "hpc_data"),
        *("mlc_churn", "grants_other", "Caravan", "wa_churn", "lending_club"),
        *("fashion10k", "diamonds"),
    )

    def cases():
        for name in names:
            models = {OURS: KernelFisherDiscriminant(), "SVC": SVC()}
            yield fitting(name, models, load(name))

    table("Kernel Fisher's default fit, against SVC (test accuracy)", cases())


def large_kernel_fisher():
    data, model = (
        split(*gaussians(125_000, 20, n_classes=4)),
        KernelFisherDiscriminant(),
    )
    start = time.perf_counter()
    megabytes = peak_memory(lambda: model.fit(data.X, data.y))
    print(
        f"\nKernel Fisher on 100,000 x 20: {duration(time.perf_counter() - start)}, "
        f"{megabytes:.0f} MB, accuracy {model.score(data.X_test, data.y_test):.3f}."
    )


SUITES = [
    minimum_error,
    piecewise,
    piecewise_accuracy,
    pieces_predict,
    generalized,
    kernel_fisher,
    kernel_fisher_defaults,
    large_kernel_fisher,
]
