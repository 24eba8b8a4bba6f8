"""The support vector machine against SVC, intelex and LIBSVM."""

import time
from dataclasses import replace

import numpy as np
from scipy import sparse
from sklearn.svm import LinearSVC

from sklearn_lindisc import SupportVectorMachine

from .datasets import TEXTS, gaussians, load, split, text, whole
from .harness import OURS, Case, fitting, peak_memory, predicting, table
from .peers import svm_peers

TWO_CLASS = ("spam", "letter-2", "fashion10k-2")
MANY_CLASS = ("satellite", "dna", "letter", "shuttle", "fashion10k")
SMALL = (
    "iris",
    "wine",
    "sonar",
    "ionosphere",
    "musk",
    "breast_cancer",
    "pima",
    "vehicle",
)


def contenders(data, C, kernel):
    models = {OURS: SupportVectorMachine(C, kernel), **svm_peers(data, C, kernel)}
    if kernel == "linear":
        # Its default loss is the squared hinge, but it is what most users would pick.
        models["LinearSVC"] = LinearSVC(C=C)
    return models


def fit_case(name, C, kernel):
    """Quality is the test accuracy and, for us, the worst relative duality gap."""
    data = load(name)
    case = fitting(f"{name}, {kernel}, C={C}", contenders(data, C, kernel), data)
    accuracy = case.quality

    def quality(model):
        gap = getattr(model, "duality_gap_", None)
        return accuracy(model) + ("" if gap is None else f" gap {gap.max():.0e}")

    case.quality, case.impatient = quality, len(data.y) > 1000
    return case


def kernel_cases(names):
    for name in names:
        for kernel in ("rbf", "poly"):
            for C in (1, 10, 100):
                yield fit_case(name, C, kernel)


def kernel_two_class():
    table("SVM fit, two classes", kernel_cases(TWO_CLASS))


def kernel_many_class():
    table("SVM fit, many classes", kernel_cases(MANY_CLASS))


def linear_two_class():
    table("Linear SVM fit, two classes", (fit_case(n, 1, "linear") for n in TWO_CLASS))


def linear_many_class():
    table(
        "Linear SVM fit, many classes", (fit_case(n, 1, "linear") for n in MANY_CLASS)
    )


def linear_sparse():
    names = (*TEXTS, "text")
    table("Linear SVM fit, text", (fit_case(name, 1, "linear") for name in names))


def liblinear():
    """Quality is how far the primal objective lies above the optimum."""

    def case(name):
        data = load(name)
        exact = SupportVectorMachine(kernel="linear")
        optimum = exact.fit(data.X, data.y).dual_objective_[0]

        def excess(model):
            losses = 1 - (2 * data.y - 1) * model.decision_function(data.X)
            primal = np.square(model.coef_).sum() / 2 + losses.clip(min=0).sum()
            return f"({primal / optimum - 1:+.0e})"

        models = {
            OURS: exact,
            "LinearSVC converged": LinearSVC(loss="hinge", max_iter=10**6),
        }
        calls = fitting(name, models, data).calls
        return Case(name, calls, excess, impatient=True)

    table(
        'Linear SVM fit against LinearSVC(loss="hinge")',
        map(case, (*TWO_CLASS, "text")),
    )


def small():
    table("SVM fit, under 1,000 rows", (fit_case(name, 10, "rbf") for name in SMALL))


def untuned_cases():
    noisy_X, noisy_y = gaussians(10_000, 20)
    noisy_y[::4] ^= 1
    rare_X, rare_y = gaussians(50_000, 20)
    kept = (rare_y == 0) | (np.arange(50_000) < 50)
    dna_X, dna_y = whole("dna")
    noisy, spam = split(noisy_X, noisy_y), load("spam")
    many = split(*gaussians(6250, 20, 100, distance=6))
    for name, data, params in [
        ("100 classes", many, {}),
        ("100 classes, linear", many, {"kernel": "linear"}),
        ("1:1000 imbalance", split(rare_X[kept], rare_y[kept]), {}),
        ("25% wrong labels", noisy, {}),
        ("25% wrong labels, C=100", noisy, {"C": 100}),
        ("25% wrong labels, C=1e-4", noisy, {"C": 1e-4}),
        ("25% wrong labels, gamma=10", noisy, {"gamma": 10}),
        ("25% wrong labels, gamma=1e-6", noisy, {"gamma": 1e-6}),
        ("two features, C=1e4", split(*gaussians(5000, 2)), {"C": 1e4}),
        ("spam, unscaled", load("spam", standardise=False), {}),
        ("spam, float32", spam._replace(X=spam.X.astype(np.float32)), {}),
        ("dna, sparse", split(sparse.csr_matrix(dna_X), dna_y), {}),
        ("text 4,000 x 30,000", split(*text(5000, 30_000)), {}),
        ("wide, linear", load("wide"), {"kernel": "linear"}),
    ]:
        models = {OURS: SupportVectorMachine(**params), **svm_peers(data, **params)}
        yield replace(fitting(name, models, data), impatient=True)


def untuned():
    table("SVM fit, other shapes and settings", untuned_cases())


def predict_case(name, n_rows):
    data = load(name)
    return predicting(name, contenders(data, 10, "rbf"), data, n_rows)


def predict():
    names = TWO_CLASS + MANY_CLASS
    table("SVM predict, up to 5,000 rows", (predict_case(name, 5000) for name in names))


def one_row():
    names = ("iris", "pima", "spam", "satellite", "dna", "letter")
    table("SVM predict, one row", (predict_case(name, 1) for name in names))


def full_fashion():
    data = load("fashion")
    model = SupportVectorMachine(C=10)
    start = time.perf_counter()
    megabytes = peak_memory(lambda: model.fit(data.X, data.y))
    print(
        f"\n### Fashion-MNIST, 60,000 rows, RBF, C=10\n\n"
        f"Fit {time.perf_counter() - start:.0f} s with {megabytes:.0f} MB beyond the "
        f"data, test accuracy {model.score(data.X_test, data.y_test):.4f}, "
        f"gap {model.duality_gap_.max():.0e}."
    )


SUITES = [
    kernel_two_class,
    kernel_many_class,
    linear_two_class,
    linear_many_class,
    linear_sparse,
    liblinear,
    small,
    untuned,
    predict,
    one_row,
    full_fashion,
]
