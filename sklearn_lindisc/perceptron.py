"""The perceptrons: fixed increment, batch, and the linear machine."""

from typing import Any

import numpy as np

from ._base.classifier import AmbiguityMixin
from ._base.multiclass import Split
from ._base.streaming import StreamingMixin
from ._base.training_set import TrainingSet
from ._perceptron.base import CorrectingRule
from ._perceptron.learner import CorrectionProblem
from ._perceptron.training_rows import TrainingRows
from ._utils.arrays import Array


class FixedIncrementPerceptron(CorrectingRule, StreamingMixin, AmbiguityMixin):
    """The perceptron: add each misclassified row to the weights.

    With z = (x, 1) for ``classes_[1]`` and -(x, 1) for ``classes_[0]``, visit the rows
    in turn, and when ``a @ z <= margin`` set ``a += learning_rate * z``. Stop after a
    pass with no correction or, with averaged weights, once the classes are proved to
    overlap. ``shuffle=False, standardize=False`` runs the rule exactly as printed.

    Parameters
    ----------
    margin : float or "auto", default="auto"
        Rows that lead by no more than this are corrected. With `standardize`, "auto"
        is about what two corrections gain, which generalises better than 0, and drops
        to 0 after a pass with no error or after 32 to 64 passes. Without, it is 0.
    learning_rate : float, default=1.0
        The size of a correction.
    schedule : {"constant", "decreasing"}, default="constant"
        "decreasing" divides the rate by k in pass k.
    max_iter : int, default=None
        The most passes. None means 1000, or on a small set a million visits to rows.
    tol : float or None, default=0.2
        When doubling the passes lowers the criterion by less than this share, look for
        a proof of overlap. Only a proof ends the fit early; None never looks for one.
    shuffle : bool, default=True
        Visit the rows in a random order that depends only on their content. If False,
        visit them as given.
    standardize : bool, default=True
        Work on centred, rescaled features (sparse rows stay sparse), and use averaged
        weights whenever training ends before the classes are separated. A few rows with
        far values, such as codes for "missing", are set aside.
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
        "separated", "separable" (the rule was slow, so its averaged weights were moved
        toward a plane known to separate), "far_rows" (only rows that were set aside as
        far are wrong), "overlap", "max_iter", "callback" or "partial_fit". Like the
        next three, it is a list with an entry per problem if there are more than two
        classes.
    criterion_curve_ : ndarray of shape (n_passes,)
        For each pass, the sum of ``margin - a @ z`` over the corrected rows.
    correction_curve_ : ndarray of shape (n_passes,)
        The number of those rows. One on the boundary adds nothing to the criterion.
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
    LinearMachine : The rule for all classes at once.
    HoKashyap : Far fewer passes where the gap is narrow.

    References
    ----------
    - F. Rosenblatt, "The perceptron: a probabilistic model for information storage and
      organization in the brain", 1958.
    - Y. Freund and R. Schapire, "Large margin classification using the perceptron
      algorithm", 1999.

    Examples
    --------
    >>> from sklearn_lindisc import FixedIncrementPerceptron
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [1, 1, 0, 0]
    >>> rule = FixedIncrementPerceptron(shuffle=False, standardize=False).fit(X, y)
    >>> rule.coef_, rule.intercept_, rule.n_updates_, rule.separated_
    (array([[-2.,  0.]]), array([1.]), 5, True)
    """

    def __init__(
        self,
        *,
        margin: float | str = "auto",
        learning_rate: float = 1.0,
        schedule: str = "constant",
        max_iter: int | None = None,
        tol: float | None = 0.2,
        shuffle: bool = True,
        standardize: bool = True,
        store_path: bool = False,
        multi_class: str = "ovr",
        class_weight: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.margin = margin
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


class BatchPerceptron(CorrectingRule, AmbiguityMixin):
    """Gradient descent on the perceptron criterion.

    With z = (x, 1) for ``classes_[1]`` and -(x, 1) for ``classes_[0]``, each pass adds
    ``learning_rate`` times the sum of all z with ``a @ z <= margin`` to the weights a.
    It stops when there is none or, with averaged weights, once the classes are proved
    to overlap. ``standardize=False`` runs the rule exactly as printed.

    Parameters
    ----------
    margin : float or "auto", default="auto"
        Rows that lead by no more than this are corrected. With `standardize`, "auto"
        is about the noise in a step, which generalises better than 0, and drops to 0
        after 32 passes. Without, "auto" is 0.
    learning_rate : float, default=1.0
        The size of a correction.
    schedule : {"constant", "decreasing"}, default="constant"
        "decreasing" divides the rate by k in pass k.
    max_iter : int, default=None
        The most passes. None means 1000, or on a small set a million visits to rows.
    tol : float or None, default=0.2
        When doubling the passes lowers the criterion by less than this share, look for
        a proof of overlap. Only a proof ends the fit early; None never looks for one.
    standardize : bool, default=True
        Work on centred, rescaled features (sparse rows stay sparse), add 0.8 of each
        step to the next, and use averaged weights whenever training ends before the
        classes are separated. A few rows with far values, such as codes for "missing",
        are set aside.
    store_path : bool, default=False
        Keep the weights after each correction in ``path_``.
    multi_class : {"ovr", "ovo"}, default="ovr"
        One-vs-rest or one-vs-one, for more than two classes.
    class_weight : dict or "balanced", default=None
        A factor on the weights of each class's rows, keyed by label.
    n_jobs : int, default=None
        The most threads to use. None means all that are allowed.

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
        "separated", "separable" (the rule was slow, so its averaged weights were moved
        toward a plane known to separate), "far_rows" (only rows that were set aside as
        far are wrong), "overlap", "max_iter" or "callback". Like the next three, it is
        a list with an entry per problem if there are more than two classes.
    criterion_curve_ : ndarray of shape (n_passes,)
        For each pass, the sum of ``margin - a @ z`` over the corrected rows.
    correction_curve_ : ndarray of shape (n_passes,)
        The number of those rows. One on the boundary adds nothing to the criterion.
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
    FixedIncrementPerceptron : A correction after each row.

    References
    ----------
    - R. Duda, P. Hart and D. Stork, "Pattern Classification", 2nd edition, 2001,
      section 5.5.

    Examples
    --------
    >>> from sklearn_lindisc import BatchPerceptron
    >>> rule = BatchPerceptron().fit([[5], [6], [7], [8]], [0, 0, 1, 1])
    >>> rule.predict([[6], [7]]), rule.stop_reason_
    (array([0, 1]), 'separated')
    """

    _BATCH = True

    def __init__(
        self,
        *,
        margin: float | str = "auto",
        learning_rate: float = 1.0,
        schedule: str = "constant",
        max_iter: int | None = None,
        tol: float | None = 0.2,
        standardize: bool = True,
        store_path: bool = False,
        multi_class: str = "ovr",
        class_weight: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.margin = margin
        self.learning_rate = learning_rate
        self.schedule = schedule
        self.max_iter = max_iter
        self.tol = tol
        self.standardize = standardize
        self.store_path = store_path
        self.multi_class = multi_class
        self.class_weight = class_weight
        self.n_jobs = n_jobs


class LinearMachine(CorrectingRule, StreamingMixin):
    """A perceptron with one function per class, trained jointly.

    The largest function decides, so no region is ambiguous. When a row x of class i
    leads its best rival j by at most `margin`, set ``a_i += learning_rate * (x, 1)``
    and ``a_j -= learning_rate * (x, 1)``. Stop after a pass with no correction or, with
    averaged weights, once it is proved that no linear machine separates the classes.
    ``shuffle=False, standardize=False`` runs the rule exactly as printed.

    Parameters
    ----------
    margin : float or "auto", default="auto"
        Rows that lead by no more than this are corrected. With `standardize`, "auto"
        is about what a correction gains, which generalises better than 0, and drops to
        0 after a pass with no error or after 32 to 64 passes. Without, "auto" is 0.
    learning_rate : float, default=1.0
        The size of a correction.
    schedule : {"constant", "decreasing"}, default="constant"
        "decreasing" divides the rate by k in pass k.
    max_iter : int, default=None
        The most passes. None means 1000, or on a small set a million visits to rows.
    tol : float or None, default=0.2
        When doubling the passes lowers the criterion by less than this share, look for
        a proof of overlap. Only a proof ends the fit early; None never looks for one.
    shuffle : bool, default=True
        Visit the rows in a random order that depends only on their content. If False,
        visit them as given.
    standardize : bool, default=True
        Work on centred, rescaled features (sparse rows stay sparse), and use averaged
        weights whenever training ends before the classes are separated. A few rows with
        far values, such as codes for "missing", are set aside.
    store_path : bool, default=False
        Keep the weights after each correction in ``path_``.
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
    coef_ : ndarray of shape (n_classes, n_features) or (1, n_features)
        The weights, in the units of X. For two classes, the difference a_1 - a_0.
    intercept_ : ndarray of shape (n_classes,) or (1,)
        The intercepts.
    separated_ : bool
        Whether these weights classify every training row correctly, with no tie.
    stop_reason_ : str
        "separated", "separable" (the rule was slow, so its averaged weights were moved
        toward a plane known to separate two classes), "far_rows" (only rows that were
        set aside as far are wrong), "overlap", "max_iter", "callback" or "partial_fit".
    n_iter_ : int
        The number of passes.
    n_updates_ : int
        The number of corrections.
    criterion_curve_ : ndarray of shape (n_passes,)
        For each pass, the sum of ``margin - lead`` over the corrected rows.
    correction_curve_ : ndarray of shape (n_passes,)
        The number of those rows. One on the boundary adds nothing to the criterion.
    path_ : ndarray of shape (n_updates, n_classes, n_features + 1)
        With `store_path`, the weights after each correction in the units of X,
        intercept last. For two classes, of shape (n_updates, n_features + 1).
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had them.

    See Also
    --------
    FixedIncrementPerceptron : The rule for two classes.

    References
    ----------
    - R. Duda, P. Hart and D. Stork, "Pattern Classification", 2nd edition, 2001,
      section 5.12.

    Examples
    --------
    >>> from sklearn_lindisc import LinearMachine
    >>> X, y = [[0], [1], [4], [5], [8], [9]], ["a", "a", "b", "b", "c", "c"]
    >>> LinearMachine().fit(X, y).predict([[0.5], [4.5], [8.5]]).tolist()
    ['a', 'b', 'c']
    """

    def __init__(
        self,
        *,
        margin: float | str = "auto",
        learning_rate: float = 1.0,
        schedule: str = "constant",
        max_iter: int | None = None,
        tol: float | None = 0.2,
        shuffle: bool = True,
        standardize: bool = True,
        store_path: bool = False,
        class_weight: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.margin = margin
        self.learning_rate = learning_rate
        self.schedule = schedule
        self.max_iter = max_iter
        self.tol = tol
        self.shuffle = shuffle
        self.standardize = standardize
        self.store_path = store_path
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _n_tasks(self, data: TrainingSet) -> int:
        return 1

    def _problem(self, rows: TrainingRows, split: Split) -> CorrectionProblem:
        """Return the one problem, with a vector for each class, whatever `split`."""
        owners = np.arange(self.fitted_classes_.size)
        if self.shuffle:
            # Ties go to the class that comes first in the data, not to a name.
            firsts = np.full(owners.size, rows.codes.size)
            np.minimum.at(firsts, rows.codes, np.arange(rows.codes.size))
            owners = firsts.argsort(kind="stable")
        return CorrectionProblem(
            rows.centred, rows.codes, owners, rows.order, rows.shares
        )

    def _vector_order(self, problem: CorrectionProblem) -> Array:
        return problem.owners

    def _vectors(self, functions: Array) -> Array:
        if len(functions) == 1:
            functions = np.array([[-0.5], [0.5]]) * functions
        return functions[None]

    def _functions_of(self, vectors: Array) -> Array:
        return np.diff(vectors, axis=-2) if self.fitted_classes_.size == 2 else vectors
