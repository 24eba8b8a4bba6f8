"""The Widrow-Hoff, or least-mean-squares, rule."""

from typing import Any

import numpy as np

from ._base.classifier import AmbiguityMixin
from ._base.param_validation import check_number
from ._base.streaming import StreamingMixin
from ._perceptron.base import CorrectingRule
from ._perceptron.learner import Learner
from ._perceptron.stopping import PassCallback, train_widrow_hoff
from ._perceptron.training_rows import TrainingRows
from ._perceptron.update_loop import UpdateRule
from ._utils.arrays import Array


class WidrowHoff(CorrectingRule, StreamingMixin, AmbiguityMixin):
    """Row-by-row descent on the squared error.

    With z = (x, 1) for ``classes_[1]`` and -(x, 1) for ``classes_[0]``, each row moves
    the weights by ``a += rate * (1 - a @ z) * z``. The rate is never more than
    ``1 / (z @ z)``, which fits that row exactly, so the rule cannot diverge. It
    approaches the weights of `LeastSquaresDiscriminant`, which need not separate
    separable classes. ``shuffle=False, standardize=False`` runs it as printed.

    Parameters
    ----------
    learning_rate : float or "auto", default="auto"
        The rate of the first pass. "auto" suits it to the lengths of the rows, and
        holds each value of a decreasing rate for at least 100 visits per feature.
    schedule : {"decreasing", "constant"}, default="decreasing"
        "decreasing" divides the rate by k in pass k.
    max_iter : int, default=None
        The most passes. None means 1000, or on a small set a million visits to rows.
    tol : float or None, default=1e-3
        Stop when doubling the passes changes the mean squared error by at most this.
        None makes all `max_iter` passes.
    shuffle : bool, default=True
        Visit the rows in a random order that depends only on their content. If False,
        visit them as given.
    standardize : bool, default=True
        Work on centred, rescaled features, and return the average of the weights along
        the way, which is closer to the optimum than the last. A few rows with far
        values, such as codes for "missing", are set aside.
    store_path : bool, default=False
        Keep the weights after each correction in ``path_``.
    multi_class : {"ovr", "ovo"}, default="ovr"
        One-vs-rest or one-vs-one, for more than two classes.
    class_weight : dict or "balanced", default=None
        A factor on the weights of each class's rows, keyed by label.
    n_jobs : int, default=None
        The most threads to use. None means all that are allowed.
    random_state : int, RandomState or None, default=0
        The seed of the order of the rows.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    coef_ : ndarray of shape (n_problems, n_features)
        The weights of each two-class problem, in the units of X.
    intercept_ : ndarray of shape (n_problems,)
        The intercepts.
    separated_ : bool
        Whether these weights classify every training row correctly, with no tie.
    stop_reason_ : str
        "converged", "max_iter", "callback" or "partial_fit". Like the next two, it
        is a list with an entry per problem if there are more than two classes.
    criterion_curve_ : ndarray of shape (n_passes,)
        For each pass, the sum of ``(1 - a @ z)^2`` over the rows as they came.
    path_ : ndarray of shape (n_corrections, n_features + 1)
        With `store_path`, the weights after each correction in the units of X,
        intercept last.
    n_iter_ : int
        The most passes that a problem took.
    n_updates_ : int
        The number of corrections, over all problems.
    multi_class_ : str
        The scheme with which it was fitted.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had them.

    See Also
    --------
    LeastSquaresDiscriminant : The same minimum, in one step.

    References
    ----------
    - B. Widrow and M. Hoff, "Adaptive switching circuits", 1960.

    Examples
    --------
    >>> from sklearn_lindisc import WidrowHoff
    >>> rule = WidrowHoff().fit([[0], [1], [2], [4], [5], [6]], [0, 0, 0, 1, 1, 1])
    >>> rule.coef_.round(3)  # least squares gives 3/7 = 0.429
    array([[0.42]])
    """

    _CORRECTS_ALL = True
    _UNFINISHED = (
        "reached max_iter before its squared error settled to within tol. Raise "
        "max_iter, or use LeastSquaresDiscriminant, which finds the limit directly."
    )

    def __init__(
        self,
        *,
        learning_rate: float | str = "auto",
        schedule: str = "decreasing",
        max_iter: int | None = None,
        tol: float | None = 1e-3,
        shuffle: bool = True,
        standardize: bool = True,
        store_path: bool = False,
        multi_class: str = "ovr",
        class_weight: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.learning_rate = learning_rate
        self.schedule = schedule
        self.max_iter = max_iter
        self.tol = tol
        self.shuffle = shuffle
        self.standardize = standardize
        self.store_path = store_path
        self.multi_class = multi_class
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _check_rule_params(self) -> None:
        check_number("learning_rate", self.learning_rate, above=0, also=("auto",))

    def _rule(self, rows: TrainingRows, base: UpdateRule) -> UpdateRule:
        rate = self.learning_rate
        if not rows.order.size:  # the whole batch was set aside
            rate = 0.0
        elif rate == "auto":
            # Long rows count for more, so that few of their steps have to be cut short.
            norms_squared = rows.centred.norms_squared[rows.order] + base.constant
            weights = rows.shares * (norms_squared / norms_squared.max())
            rate = weights.sum() / (weights @ norms_squared)
            # Correlated columns need many visits each, so the rate must not fall early.
            n_columns = int(np.count_nonzero(rows.scaling.factor))
            base = base.lasting(100 * n_columns)
        return base._replace(rate=float(rate), squared=True)

    def _run(
        self, learner: Learner, limit: int, on_pass: PassCallback
    ) -> tuple[str, Array]:
        return train_widrow_hoff(
            learner, limit, self.tol, on_pass
        ), learner.best_guess()
