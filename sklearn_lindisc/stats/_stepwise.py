"""Stepwise selection of features by Wilks' lambda."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import fdtrc
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._base.classifier import all_or_nothing
from .._base.feature_validation import check_rows
from .._base.param_validation import check_number, check_option
from .._base.training_set import TrainingSet
from .._closed_form.rounding import without_rounding
from .._closed_form.subspace import inverse_lengths
from .._utils.threads import expect_work, thread_budget
from ._analysis import feature_names, measure
from ._sweeps import PartialLambdas


class StepwiseSelector(SelectorMixin, BaseEstimator):
    """Select features one at a time, by how far each lowers Wilks' lambda.

    A step tests whether the class means of one feature differ, given the features that
    are selected already. All steps work from one pass over the rows.

    Parameters
    ----------
    direction : {"both", "forward", "backward"}, default="both"
        "forward" starts with no features and adds them. "both" also removes any that
        later ones make needless. "backward" starts with all and removes them.
    p_enter : float, default=0.05
        A feature enters if the p-value of its partial F test is at most this.
    p_remove : float, default=0.1
        A feature leaves if that p-value is above this. With "both" it must be at least
        `p_enter`.
    min_features, max_features : int, default=1 and None
        Bounds on the number selected, which overrule the tests.

    Attributes
    ----------
    support_ : ndarray of bool of shape (n_features,)
        Which features are selected.
    steps_ : list of dict
        For each step, its "action" ("enter" or "remove"), the "feature" by name and its
        "column", the "F" with "df1", "df2" and "p_value", and the "wilks_lambda" after
        it. ``pandas.DataFrame(steps_)`` is the usual table.
    wilks_lambda_ : float
        That of the selected features.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had string column names.

    See Also
    --------
    sklearn_lindisc.stats.report : The tables of an analysis.

    Notes
    -----
    The p-values ignore that each step takes the best of many, so they are a stopping
    rule and no evidence. To judge the choice, cross-validate the whole pipeline.

    References
    ----------
    - R. Jennrich, "Stepwise discriminant analysis", in Statistical Methods for Digital
      Computers, 1977.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_lindisc import StepwiseSelector
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> [step["feature"] for step in StepwiseSelector(p_enter=0.001).fit(X, y).steps_]
    ['petal length (cm)', 'sepal width (cm)', 'petal width (cm)']
    """

    n_features_in_: int

    def __init__(
        self,
        direction: str = "both",
        *,
        p_enter: float = 0.05,
        p_remove: float = 0.1,
        min_features: int = 1,
        max_features: int | None = None,
    ) -> None:
        self.direction = direction
        self.p_enter = p_enter
        self.p_remove = p_remove
        self.min_features = min_features
        self.max_features = max_features

    def _check_params(self) -> None:
        check_option("direction", self.direction, ("both", "forward", "backward"))
        check_number("p_enter", self.p_enter, at_least=0, at_most=1)
        # Otherwise a feature could enter and leave for ever.
        least = self.p_enter if self.direction == "both" else 0
        check_number("p_remove", self.p_remove, at_least=least, at_most=1)
        check_number("min_features", self.min_features, at_least=0, integer=True)
        least = max(self.min_features, 1)
        check_number(
            "max_features",
            self.max_features,
            at_least=least,
            integer=True,
            also=(None,),
        )

    def fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Select the features.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training rows.
        y : array-like of shape (n_samples,)
            Class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Frequencies, as in :func:`sklearn_lindisc.stats.report`.

        Returns
        -------
        self : object
            The fitted selector.
        """
        self._check_params()
        with all_or_nothing(self), thread_budget():
            data = TrainingSet.of(check_rows(self, X, reset=True), y, sample_weight)
            if data.classes.size < 2:
                raise ValueError("Only one class has weight, so no feature can matter.")
            expect_work(data.X.size * min(data.X.shape))
            moments = without_rounding(measure(data, per_class=False))
            scale = inverse_lengths(moments, moments.total_squares)
            self._select(PartialLambdas(moments, scale))
        return self

    def _select(self, lambdas: PartialLambdas) -> None:
        self.steps_: list[dict[str, Any]] = []
        most, names = self.max_features or self.n_features_in_, feature_names(self)
        if self.direction == "backward":
            lambdas.enter_all()

        def step(action: str, forced: bool) -> bool:
            if (best := lambdas.best(action)) is None:
                return False
            column, F, df1, df2 = best
            p = float(fdtrc(df1, df2, F))
            if not (
                forced
                or (p <= self.p_enter if action == "enter" else p > self.p_remove)
            ):
                return False
            lambdas.switch(column)
            record = {"action": action, "feature": names[column], "column": column}
            test = {"F": F, "df1": df1, "df2": df2, "p_value": p}
            self.steps_.append(record | test | {"wilks_lambda": lambdas.wilks_lambda})
            return True

        seen = set()
        # Rounding at a threshold could otherwise make the steps go round.
        while (chosen := frozenset(lambdas.selected)) not in seen:
            seen.add(chosen)
            k, removes = len(chosen), self.direction != "forward"
            if removes and k > self.min_features and step("remove", k > most):
                continue
            if self.direction != "backward" and k < most:
                step("enter", k < self.min_features)
        self.support_ = np.isin(np.arange(self.n_features_in_), lambdas.selected)
        self.wilks_lambda_ = lambdas.wilks_lambda

    def _get_support_mask(self) -> Any:
        check_is_fitted(self)
        return self.support_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
