"""The support vector machine against SVC, intelex and LIBSVM."""

import statistics
import time
from dataclasses import replace
from functools import partial
from itertools import starmap

import numpy as np
from scipy import sparse
from sklearn.svm import LinearSVC

from sklearn_lindisc import SupportVectorMachine
from sklearn_lindisc._kernels.functions import DotKernel
from sklearn_lindisc._utils.threads import thread_budget

from .datasets import KEEL, gaussians, load, split, whole
from .harness import (
    OURS,
    Case,
    fitting,
    peak_memory,
    predicting,
    race,
    ratios_table,
    table,
)
from .peers import svm_peers

TWO_CLASS = ("spam", "letter-2", "fashion10k-2")
MANY_CLASS = ("satellite", "dna", "letter", "shuttle", "fashion10k")
# The tables of that size, and generated classes that lie well apart.
TWO_CLASS_TABLES = (
    "Caravan",
    "credit_data",
    "grants_other",
    "lending_club",
    "mlc_churn",
    "wa_churn",
)
MANY_CLASS_TABLES = (
    "diamonds",
    "hpc_data",
    "leaf_id_flavia",
    *(f"separated-{n_classes}" for n_classes in (7, 10, 18, 30)),
)
SMALL_TABLES = ("ad_data", "CreditCard", "fgl", "OJ", "olive", "pd_speech", "scat")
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


def kernel_settings(clean, tables):
    for name in (*clean, *tables):
        for kernel in ("rbf", "poly") if name in clean else ("rbf",):
            for C in (1, 10, 100):
                yield name, C, kernel


def kernel_two_class():
    settings = kernel_settings(TWO_CLASS, TWO_CLASS_TABLES)
    table("SVM fit, two classes", starmap(fit_case, settings))


def kernel_many_class():
    settings = kernel_settings(MANY_CLASS, MANY_CLASS_TABLES)
    table("SVM fit, many classes", starmap(fit_case, settings))


def keel():
    """KEEL's sets, in the size classes of the other tables."""
    labels = {name: whole(name)[1] for name in KEEL}
    large = {name: y.max() > 1 for name, y in labels.items() if len(y) >= 2000}
    for many, title in enumerate(["two classes", "many classes"]):
        settings = kernel_settings((), [name for name in large if large[name] == many])
        table(f"SVM fit, {title}, on KEEL's sets", starmap(fit_case, settings))
    small = (fit_case(name, 10, "rbf") for name in KEEL if name not in large)
    table("SVM fit, under 2,000 rows, on KEEL's sets", small)


def threads():
    """The kernel fits at C=1 and 100 that take over 30 ms on one thread.

    Cores that share hardware give less than 2x at best, so the gain of a kernel product
    alone is measured between the fits.
    """
    points, kernel, limits = load("letter").X[:6000], DotKernel("rbf", 0.05), []
    points = kernel.points(points)

    def product(n_jobs):
        with thread_budget(n_jobs):
            kernel.product(points, points, np.ones(len(points)))

    def rows():
        clean, tables = TWO_CLASS + MANY_CLASS, TWO_CLASS_TABLES + MANY_CLASS_TABLES
        for name, C, kernel in kernel_settings(clean, tables):
            if C != 10:
                models = {
                    label: SupportVectorMachine(C, kernel, n_jobs=n_jobs)
                    for label, n_jobs in ((OURS, 2), ("one thread", 1))
                }
                times, _ = race(fitting(name, models, load(name)).calls)
                alone, _ = race({k: partial(product, k) for k in (1, 2)}, rounds=1)
                limits.append(alone[1] / alone[2])
                if times["one thread"] > 0.03:
                    yield (
                        f"{name}, {kernel}, C={C}",
                        times,
                        dict.fromkeys(times, ""),
                        (),
                    )

    ratios_table("SVM fit, two threads against one", rows())
    print(f"A kernel product alone gains {statistics.geometric_mean(limits):.2f}x.")


def linear_two_class():
    table("Linear SVM fit, two classes", (fit_case(n, 1, "linear") for n in TWO_CLASS))


def linear_many_class():
    table(
        "Linear SVM fit, many classes", (fit_case(n, 1, "linear") for n in MANY_CLASS)
    )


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
        map(case, TWO_CLASS),
    )


def small():
    table(
        "SVM fit, under 1,000 rows",
        (fit_case(name, 10, "rbf") for name in SMALL + SMALL_TABLES),
    )


def other_case(name, data, params):
    models = {OURS: SupportVectorMachine(**params), **svm_peers(data, **params)}
    return replace(fitting(name, models, data), impatient=True)


def wrong_labels():
    X, y = gaussians(10_000, 20)
    y[::4] ^= 1
    return split(X, y)


def all_free():
    def cases():
        for gamma in (0.5, 10):
            yield f"25% wrong labels, gamma={gamma}", wrong_labels(), {"gamma": gamma}
        yield "satellite, gamma=2", load("satellite"), {"gamma": 2}
        yield "reuters-2", load("reuters-2"), {}
        yield "tweets", load("tweets"), {}
        yield "tweets, C=10", load("tweets"), {"C": 10}

    title = "SVM fit, most rows free support vectors"
    table(title, starmap(other_case, cases()))


def large_C():
    X, y = gaussians(4000, 3, distance=0.0)
    model = SupportVectorMachine(C=1e6)
    seconds = race({OURS: lambda: model.fit(X, y)})[0][OURS]
    print(
        f"\n### Pure noise, 4,000 x 3, RBF, C=1e6\n\n"
        f"Fit {seconds:.1f} s, gap {model.duality_gap_.max():.0e}."
    )


def untuned_cases():
    rare_X, rare_y = gaussians(50_000, 20)
    kept = (rare_y == 0) | (np.arange(50_000) < 50)
    dna_X, dna_y = whole("dna")
    noisy, spam = wrong_labels(), load("spam")
    many = split(*gaussians(6250, 20, 100, distance=6))
    for name, data, params in [
        ("100 classes", many, {}),
        ("100 classes, linear", many, {"kernel": "linear"}),
        ("1:1000 imbalance", split(rare_X[kept], rare_y[kept]), {}),
        ("25% wrong labels", noisy, {}),
        ("25% wrong labels, C=100", noisy, {"C": 100}),
        ("25% wrong labels, C=1e-4", noisy, {"C": 1e-4}),
        ("25% wrong labels, gamma=1e-6", noisy, {"gamma": 1e-6}),
        ("two features, C=1e4", split(*gaussians(5000, 2)), {"C": 1e4}),
        ("spam, unscaled", load("spam", standardise=False), {}),
        ("spam, float32", spam._replace(X=spam.X.astype(np.float32)), {}),
        ("dna, sparse", split(sparse.csr_matrix(dna_X), dna_y), {}),
        ("wide, linear", load("wide"), {"kernel": "linear"}),
    ]:
        yield other_case(name, data, params)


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
    keel,
    threads,
    linear_two_class,
    linear_many_class,
    liblinear,
    small,
    all_free,
    large_C,
    untuned,
    predict,
    one_row,
    full_fashion,
]
