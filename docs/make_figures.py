"""Regenerate the manual's pictures: python docs/make_figures.py [name ...]"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.patches import Polygon
from PIL import Image
from scipy.spatial import ConvexHull
from sklearn.datasets import load_iris, load_wine, make_circles, make_moons
from sklearn.pipeline import make_pipeline

import sklearn_lindisc as ld
from sklearn_lindisc.plot import (
    DiscriminantDisplay,
    ProjectionDisplay,
    SearchDisplay,
    TrainingDisplay,
)

IMAGES = Path(__file__).parent / "images"


def clouds(*specs, seed=0):
    """Return Gaussian classes, each given as (size, mean, deviations, degrees)."""
    rng, parts = np.random.default_rng(seed), []
    for size, mean, deviations, degrees in specs:
        cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
        noise = rng.normal(size=(size, 2)) * deviations
        parts.append(noise @ [[cos, sin], [-sin, cos]] + mean)
    labels = np.repeat(list("ABCDE")[: len(parts)], [len(part) for part in parts])
    return np.vstack(parts), labels


def moons(n=120, noise=0.17):
    X, y = make_moons(n, noise=noise, random_state=3)
    return X * [1, 1.4], np.array(["A", "B"])[y]


def three_classes():
    return clouds(*[(30, m, (0.75, 0.75), 0) for m in [(-2, -1), (2, -1), (0, 2.2)]])


def panels(n, width=4.0, height=3.4):
    return plt.subplots(1, n, figsize=(n * width, height), layout="constrained")[1]


def show(ax, title, model, X, y, legend=False):
    display = DiscriminantDisplay.from_estimator(
        model.fit(X, y), X, y, ax=ax, legend=legend, grid_resolution=800
    )
    ax.set(title=title, xlabel="", ylabel="", xticks=[], yticks=[], aspect="equal")
    return display


def compare(models, X, y):
    """Draw models side by side, with the last one's legend beneath."""
    axes = panels(len(models), 8 / len(models), 3.6 if len(models) == 2 else 2.7)
    for ax, (title, model) in zip(axes, models.items(), strict=True):
        display = show(ax, title, model, X, y, legend=ax is axes[-1])
    legend_beneath(display)


def legend_beneath(display):
    legend = display.legend_
    texts = [text.get_text() for text in legend.get_texts()]
    display.figure_.legend(
        legend.legend_handles, texts, loc="outside lower center", ncols=6, frameon=False
    )
    legend.remove()


def overview():
    models = {
        "Fisher": ld.FisherDiscriminant(),
        "Minimum error": ld.MinimumErrorDiscriminant(),
        "Polynomial, degree 3": ld.GeneralizedDiscriminant(degree=3),
        "Piecewise linear": ld.PiecewiseLinearDiscriminant(3),
        "Support vector machine": ld.SupportVectorMachine(C=10),
        "Kernel Fisher with reject option": ld.RejectOption(
            ld.KernelFisherDiscriminant(), margin=1.5
        ),
    }
    X, y = moons()
    axes = plt.subplots(2, 3, figsize=(10, 5), layout="constrained")[1]
    for ax, (title, model) in zip(axes.flat, models.items(), strict=True):
        show(ax, title, model, X * [1.15, 0.9], y)


def svm():
    axes = panels(2, height=3.6)
    X, y = clouds((25, (-1.5, -1.3), (1, 0.5), -40), (25, (1.5, 1.3), (1, 0.5), -40))
    hard = ld.SupportVectorMachine(np.inf, "linear")
    display = show(axes[0], "Linear, hard margin", hard, X, y, legend=True)
    X, y = moons()
    show(axes[1], "RBF, C = 10", ld.SupportVectorMachine(C=10), X * [1.28, 1], y)
    legend_beneath(display)


def multiclass():
    base = ld.LeastSquaresDiscriminant()
    X, y = clouds(
        (30, (-2.6, -0.6), (1.0, 0.35), 75),
        (30, (2.6, -1.2), (1.0, 0.35), 15),
        (30, (0.6, 2.0), (1.0, 0.35), 135),
    )
    compare({"OneVsRest": ld.OneVsRest(base), "OneVsOne": ld.OneVsOne(base)}, X, y)


def decisions():
    fisher, costs = ld.FisherDiscriminant(), [[0, 1, 1], [1, 0, 1], [50, 50, 0]]
    models = {
        "MinimumRisk: missing C costs 50": ld.MinimumRisk(fisher, costs),
        "RejectOption, margin = 3": ld.RejectOption(fisher, margin=3),
    }
    compare(models, *three_classes())


def search():
    model = ld.SupportVectorMachineCV().fit(*moons(300, 0.22))
    SearchDisplay.from_estimator(model, ax=panels(1, 6, 3.6))


def fisher():
    axes, iris = panels(2, 4.4), load_iris()
    X, y = clouds((200, (0, 0), (1.6, 0.9), 40), (60, (1.6, -1.6), (1.6, 0.5), 40))
    model = ld.FisherDiscriminant().fit(X, y)
    ProjectionDisplay.from_estimator(
        model, X, y, compare=["midpoint", "mean"], ax=axes[0]
    )
    X, y = iris.data, iris.target_names[iris.target]
    ProjectionDisplay.from_estimator(model.fit(X, y), X, y, ax=axes[1])
    axes[0].set_title("Two classes: one axis")
    axes[1].set_title("Iris: four features on two axes")


def quadratic():
    X, y = clouds(
        (50, (0, 0), (0.45, 0.45), 0),
        (60, (1.2, 0.6), (1.9, 1.3), 20),
        (40, (-2, -1.5), (1.3, 0.3), -35),
    )
    models = {
        "One covariance (Fisher)": ld.FisherDiscriminant(),
        "A covariance for each class": ld.QuadraticDiscriminant(),
    }
    compare(models, X, y)


def least_squares():
    axes, model = panels(2, height=3.6), ld.LeastSquaresDiscriminant()
    X, y = clouds((40, (-1.3, -0.6), (1.1, 0.7), -50), (40, (1.3, 0.6), (1, 0.7), -50))
    show(axes[0], "Two classes", model, X, y, legend=True)
    show(axes[1], "Three classes, one factorisation", model, *three_classes(), True)


def error_correcting():
    X, y = clouds((20, (1, 2.4), (1, 0.4), 30), (20, (2.4, 0.9), (1, 0.4), 30), seed=2)
    rule = ld.FixedIncrementPerceptron(standardize=False, store_path=True)
    TrainingDisplay.from_estimator(rule.fit(X, y), X, y, ax=panels(2, 4.4))


def separability():
    for ax, gap in zip(panels(2, height=3.2), (2.0, 0.8), strict=True):
        X, y = clouds((15, (-gap, 0), (1, 0.9), 0), (15, (gap, 0.5), (1, 0.9), 0))
        verdict = ld.check_separability(X, y)
        for label, colour, marker in [("A", "#0072B2", "o"), ("B", "#E69F00", "s")]:
            rows = X[y == label]
            hull = rows[ConvexHull(rows).vertices]
            ax.add_patch(Polygon(hull, facecolor=(colour, 0.2), edgecolor=colour))
            ax.scatter(*rows.T, 24, colour, marker=marker, label=label, ec="k", lw=0.4)
        if verdict.separable:
            w, centre = verdict.coef, X.mean(axis=0)
            foot = centre - (centre @ w + verdict.intercept) * w / (w @ w)
            ax.axline(foot, slope=-w[0] / w[1], color="k", label="hyperplane")
        else:
            ax.scatter(*verdict.witness, 170, "k", marker="*", label="witness")
        title = "Separable" if verdict else "Not separable: a point in both hulls"
        ax.set(title=title, xticks=[], yticks=[])
        ax.margins(0.12)
        ax.legend(fontsize="small")


def minimum_error():
    X, y = clouds(
        (40, (-1.3, 0), (0.55, 1.1), 0),
        (40, (1.3, 0), (0.55, 1.1), 0),
        (9, (5, 3), (0.35, 0.35), 0),
    )
    y[y == "C"] = "A"
    models = {
        "Least squares": ld.LeastSquaresDiscriminant(),
        "Minimum error": ld.MinimumErrorDiscriminant(),
    }
    errors = {k: (m.fit(X, y).predict(X) != y).sum() for k, m in models.items()}
    compare({f"{k}: {errors[k]} errors": m for k, m in models.items()}, X, y)


def piecewise():
    models = {
        f'method="{method}"': ld.PiecewiseLinearDiscriminant(3, method=method)
        for method in ("prototypes", "joint")
    }
    compare(models, *moons(200))


def generalized():
    models = {f"degree = {d}": ld.GeneralizedDiscriminant(degree=d) for d in (1, 3, 5)}
    compare(models, *moons(200))


def kernel_fisher():
    axes, model = panels(2), ld.KernelFisherDiscriminant()
    X, y = make_circles(200, noise=0.11, factor=0.45, random_state=0)
    y = np.array(["A", "B"])[y]
    show(axes[0], "In the plane", model, X, y)
    ProjectionDisplay.from_estimator(model, X, y, ax=axes[1])
    axes[1].set_title("Along the axis")


def analysis():
    X, y = load_wine(return_X_y=True, as_frame=True)
    y = "cultivar " + (y + 1).astype(str)
    model = make_pipeline(ld.StepwiseSelector(), ld.FisherDiscriminant(unbiased=True))
    options = {"arrows": 6, "means": True, "ellipses": "rows", "shade": True}
    ProjectionDisplay.from_estimator(model.fit(X, y), X, y, **options)


def one_feature():
    X, y = load_iris(return_X_y=True, as_frame=True)
    X, y = X[["petal length (cm)"]], load_iris().target_names[y]
    for ax, shade in zip(panels(2), (False, True), strict=True):
        model = (ld.QuadraticDiscriminant if shade else ld.FisherDiscriminant)().fit(
            X, y
        )
        DiscriminantDisplay.from_estimator(
            model, X, y, shade=shade, legend=not shade, ax=ax
        )
        ax.set_title("Quadratic, with shade=True" if shade else "Fisher")


FIGURES = {
    draw.__name__.replace("_", "-"): draw
    for draw in (
        *(overview, svm, multiclass, decisions, search, fisher, quadratic),
        *(least_squares, error_correcting, separability, minimum_error),
        *(piecewise, generalized, kernel_fisher, analysis, one_feature),
    )
}


def save(name):
    path = IMAGES / f"{name}.png"
    plt.savefig(path, dpi=110, bbox_inches="tight")
    plt.close()
    # A palette makes the file a third of the size.
    with Image.open(path) as image:
        small = image.convert("RGB").quantize(255, Image.Quantize.MAXCOVERAGE)
    small.save(path, optimize=True)


if __name__ == "__main__":
    plt.switch_backend("agg")
    plt.rcParams.update({"font.size": 9.5, "axes.titlesize": 10.5})
    IMAGES.mkdir(exist_ok=True)
    for name in sys.argv[1:] or FIGURES:
        FIGURES[name]()
        save(name)
