"""The tables of a linear discriminant analysis."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist
from scipy.special import fdtrc
from sklearn.base import BaseEstimator

from .._base.feature_validation import check_rows
from .._base.priors import check_priors, log_of, resolve_priors
from .._base.training_set import TrainingSet
from .._utils.arrays import Array
from .._utils.threads import expect_work, thread_budget
from ..fisher import FisherDiscriminant
from . import _tests
from ._analysis import Analysis, feature_names, measure
from ._leave_one_out import leave_one_out
from ._table import Table

_TITLES = {
    "classes": "Classes",
    "set_aside": "Columns set aside",
    "means": "Class means",
    "features": "Each feature alone: test of equal means",
    "multivariate": "All features together: tests of equal means",
    "box_m": "Box's test of equal covariances",
    "axes": "Discriminant axes",
    "axis_tests": "Tests of each axis and those after it",
    "raw_coefficients": "Raw coefficients",
    "standardised_coefficients": "Standardised coefficients",
    "structure_coefficients": "Structure coefficients: correlations within classes",
    "centroids": "Centroids: class means on the axes",
    "classification_functions": "Classification functions: the largest wins",
    "distances": "Squared Mahalanobis distances between classes",
    "confusion": "Training rows: true class by predicted class",
    "leave_one_out_confusion": "Left-out rows: true class by predicted class",
}
_F_TEST = ["F", "df1", "df2", "p-value"]
_CHI_SQUARE_TEST = ["chi-square", "df", "p-value"]


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """The result of :func:`report`. ``print`` it, or show it in a notebook.

    Every attribute but the first three is a :class:`Table`. One that does not exist for
    the data is empty, and its ``notes`` say why. The three arrays are then empty too.

    Attributes
    ----------
    eigenvalues, canonical_correlations : ndarray of shape (n_axes,)
        Each axis's ratio of between- to within-class scatter, and the root of the share
        of its scatter that lies between the classes.
    wilks_lambda : ndarray of shape (n_axes,)
        That of each axis and those after it.
    classes : Table
        The count and the prior of each class.
    set_aside : Table
        The columns that are constant, or that depend on those before them.
    means, features : Table
        Each feature's class means, and its one-way analysis of variance.
    multivariate : Table
        Wilks' lambda with Rao's F, Pillai's trace, and the Hotelling-Lawley trace.
    box_m : Table
        Box's M, with its chi-square test.
    axes, axis_tests : Table
        Eigenvalues, shares and canonical correlations; and Bartlett's tests.
    raw_coefficients, standardised_coefficients, structure_coefficients : Table
        The axes, at unit variance within classes: per unit of each feature, per
        standard deviation within classes, and as correlations within classes.
    centroids, distances : Table
        The class means on the axes, and the squared Mahalanobis distances between them.
    classification_functions : Table
        A linear function for each class, with the log of its prior in the constant.
    confusion, leave_one_out_confusion : Table
        The weight of each true class that is given to each class.
    tables : dict
        All the tables, by the names above.
    """

    eigenvalues: Array
    canonical_correlations: Array
    wilks_lambda: Array
    classes: Table
    set_aside: Table
    means: Table
    features: Table
    multivariate: Table
    box_m: Table
    axes: Table
    axis_tests: Table
    raw_coefficients: Table
    standardised_coefficients: Table
    structure_coefficients: Table
    centroids: Table
    classification_functions: Table
    distances: Table
    confusion: Table
    leave_one_out_confusion: Table

    @property
    def tables(self) -> dict[str, Table]:
        return {field.name: getattr(self, field.name) for field in fields(self)[3:]}

    def _shown(self) -> list[Table]:
        """Leave out an empty table if it has nothing new to say."""
        shown: list[Table] = []
        for table in self.tables.values():
            if table.values.size or not any(table.notes == own.notes for own in shown):
                shown.append(table)
        return shown

    def __repr__(self) -> str:
        return "\n\n".join(map(repr, self._shown()))

    def _repr_html_(self) -> str:
        return "".join(table._repr_html_() for table in self._shown())


def report(
    X: ArrayLike,
    y: ArrayLike,
    sample_weight: ArrayLike | None = None,
    *,
    priors: ArrayLike | dict[Any, float] | None = None,
) -> Report:
    """Give the tables of a linear discriminant analysis.

    The model is the textbook one, ``FisherDiscriminant(shrinkage=0, unbiased=True)``.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The rows. A data frame's columns name the features.
    y : array-like of shape (n_samples,)
        Their classes.
    sample_weight : array-like of shape (n_samples,), default=None
        Frequencies: a weight of 2 is two observations, in the tests too. Weights that
        average below 1 are scaled up to 1.
    priors : array-like of shape (n_classes,) or dict, default=None
        The class probabilities; None means their frequencies. They enter the
        classification functions and the confusion matrices, and no axis or test.

    Returns
    -------
    report : Report
        The tables.

    See Also
    --------
    leave_one_out : Each row's posteriors without that row.
    StepwiseSelector : Choosing features by Wilks' lambda.

    References
    ----------
    - A. Rencher and W. Christensen, "Methods of Multivariate Analysis", 3rd edition,
      2012, chapters 6 to 9.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_lindisc import stats
    >>> result = stats.report(*load_iris(return_X_y=True, as_frame=True))
    >>> result.eigenvalues.round(4), result.multivariate["Wilks' lambda", "df2"]
    (array([32.1919,  0.2854]), 288.0)
    """
    holder = BaseEstimator()
    data = TrainingSet.of(check_rows(holder, X, reset=True), y, sample_weight)
    if data.classes.size < 2:
        raise ValueError("Only one class has weight, so there is nothing to compare.")
    names = list(map(str, getattr(X, "columns", feature_names(holder))))
    labels = data.classes.tolist()
    with thread_budget():
        expect_work(data.X.size * data.X.shape[1])
        analysis = Analysis(measure(data, per_class=True))
        given = check_priors(priors, data.classes, data.labels)
        shares = resolve_priors(given, analysis.moments.counts)
        parts = _of_features(analysis, names, labels, shares)
        if (obstacle := analysis.obstacle(names)) is None:
            parts |= _of_axes(
                analysis, [names[j] for j in analysis.kept], labels, shares
            )
            parts |= _of_predictions(analysis, data, shares)
    absent: Any = [], [], np.empty((0, 0)), [obstacle]
    tables = {
        name: Table(title, *parts.get(name, absent)) for name, title in _TITLES.items()
    }
    arrays = np.empty((3, 0))
    if not obstacle:
        arrays = np.column_stack([tables["axes"], tables["axis_tests"]]).T[[0, 3, 4]]
    return Report(arrays[0], arrays[1], arrays[2], **tables)


def _of_features(
    analysis: Analysis, names: list[str], labels: list[Any], priors: Array
) -> dict[str, Any]:
    """Return the rows, columns, values and notes of the tables that always exist."""
    moments, n, c = analysis.given, analysis.n, analysis.c
    is_aside = analysis.constant.copy()
    if not analysis.is_wide:
        is_aside = ~np.isin(np.arange(len(names)), analysis.kept)
    reasons = np.where(analysis.constant, "constant", "depends on those before it")
    aside = [names[j] for j in np.flatnonzero(is_aside)]
    lambdas, F = analysis.feature_lambdas()
    df = np.where(np.isnan(F)[:, None], np.nan, [c - 1, n - c])
    tests = np.column_stack([lambdas, F, df, fdtrc(*df.T, F)])
    wide = "Among so few rows, dependent columns cannot be told from the others."
    untested = ["A feature that does not vary within the classes has no F test."]
    return {
        "classes": (
            labels,
            ["count", "prior"],
            np.column_stack([moments.counts, priors]),
        ),
        "set_aside": (
            aside,
            ["reason"],
            reasons[is_aside, None],
            [wide] if analysis.is_wide else ["None."] * (not aside),
        ),
        "means": (names, labels, moments.means.T),
        "features": (
            names,
            ["Wilks' lambda", *_F_TEST],
            tests,
            untested * bool(np.isnan(F).any()),
        ),
    }


def _of_axes(
    analysis: Analysis, names: list[str], labels: list[Any], priors: Array
) -> dict[str, Any]:
    """Do the same for the tables that need the inverse of the pooled covariance."""
    (eigenvalues, weights), moments = analysis.axes, analysis.moments
    sizes, kept = (analysis.n, analysis.c, analysis.p), analysis.kept
    axes = [f"axis {k + 1}" for k in range(eigenvalues.size)]
    shares = eigenvalues / (eigenvalues.sum() or np.nan)
    correlations = np.sqrt(eigenvalues / (1 + eigenvalues))
    deviations = np.sqrt(analysis.covariance.diagonal())[:, None]
    whitened = moments.means[:, kept] @ analysis.whitening
    constants = log_of(priors) - (whitened**2).sum(axis=1) / 2
    null = "An axis of eigenvalue 0 has no coefficients: the means agree on it."
    multivariate = _tests.equal_means(eigenvalues, *sizes)
    return {
        "multivariate": (
            ["Wilks' lambda", "Pillai's trace", "Hotelling-Lawley trace"],
            ["value", *_F_TEST],
            multivariate,
            ["A trace has no F test on so few rows."]
            * bool(np.isnan(multivariate).any()),
        ),
        "box_m": _box_m(analysis, labels),
        "axes": (
            axes,
            ["eigenvalue", "share", "cumulative share", "canonical correlation"],
            np.column_stack([eigenvalues, shares, shares.cumsum(), correlations]),
            [null] * (not eigenvalues.all()),
        ),
        "axis_tests": (
            axes,
            ["Wilks' lambda", *_CHI_SQUARE_TEST],
            _tests.axes_onward(eigenvalues, *sizes),
        ),
        "raw_coefficients": (
            [*names, "(constant)"],
            axes,
            np.vstack([weights, -moments.mean[kept] @ weights]),
        ),
        "standardised_coefficients": (names, axes, weights * deviations),
        "structure_coefficients": (
            names,
            axes,
            analysis.covariance @ weights / deviations,
        ),
        "centroids": (labels, axes, moments.centred_means[:, kept] @ weights),
        "classification_functions": (
            [*names, "(constant)"],
            labels,
            np.vstack([analysis.whitening @ whitened.T, constants]),
        ),
        "distances": (
            labels,
            labels,
            cdist(analysis.centres, analysis.centres, "sqeuclidean"),
        ),
    }


def _box_m(analysis: Analysis, labels: list[Any]) -> tuple[Any, ...]:
    determinants, p = analysis.log_determinants(), analysis.p
    if singular := [labels[k] for k in np.flatnonzero(np.isnan(determinants))]:
        reason = (
            f"There is no test, because the covariance of the classes {singular} is "
            f"singular. Each needs a count above {p}, and no constant feature."
        )
        return [], [], np.empty((0, 0)), [reason]
    test = _tests.equal_covariances(determinants, analysis.moments.counts, p)
    return ["Box's M"], ["value", *_CHI_SQUARE_TEST], test


def _of_predictions(
    analysis: Analysis, data: TrainingSet, priors: Array
) -> dict[str, Any]:
    labels, c = data.classes.tolist(), analysis.c
    X = data.X if analysis.p == data.X.shape[1] else data.X[:, analysis.kept]
    rows = X, data.codes, data.weights * (analysis.n / data.weights.sum())
    model = FisherDiscriminant(priors=priors, shrinkage=0, unbiased=True).fit(*rows)

    def confusion(predicted: Array) -> tuple[Any, ...]:
        counts = np.bincount(data.codes * c + predicted, rows[2], c * c).reshape(c, c)
        error = 1 - counts.trace() / counts.sum()
        return labels, labels, counts, [f"Error rate {max(error, 0):.4g}."]

    return {
        "confusion": confusion(model.predict(X)),
        "leave_one_out_confusion": confusion(
            leave_one_out(model, *rows).argmax(axis=1)
        ),
    }
