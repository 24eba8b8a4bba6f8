"""Piecewise-linear discriminant functions."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ._base.callbacks import Progress
from ._base.discriminant import Discriminant
from ._base.param_validation import check_flag, check_number, check_option, seed_of
from ._base.training_set import TrainingSet, merge_rows
from ._piecewise import k_means
from ._piecewise.plane import choose_planes
from ._piecewise.training import (
    PieceProblem,
    class_maxima,
    train_briefly,
    train_by_corrections,
    train_jointly,
)
from ._utils.arrays import Array, Rows, dense
from ._utils.far_rows import damped_weights
from ._utils.robust_scaling import RobustRows, normalise_weights, robust_scale
from ._utils.scaling import Scaling, rescale
from ._utils.size_limit import check_size
from ._utils.threads import TILE
from ._utils.user_warnings import warn

# The automatic number of pieces stops at this many for a class, and weights in all.
_AUTO_PIECES, _AUTO_WEIGHTS = 32, 2**22
# If training follows, k-means needs only a sample of this many rows for each piece.
_SAMPLE = 256


class PiecewiseLinearDiscriminant(Discriminant):
    """A few hyperplanes for each class, of which the highest speaks for it.

    The score of class i is ``max(w @ x + b)`` over its pieces. That comes close to a
    kernel machine's accuracy, and predicts with one small matrix product.

    Parameters
    ----------
    n_pieces : int or "auto", default="auto"
        The most pieces for a class; one with fewer distinct rows gets fewer.
        ``"auto"`` is the square root of its distinct rows, up to 32. Under
        ``"joint"``, it also shrinks the pieces toward one plane a class, as far as
        held-out rows ask.
    method : {"joint", "prototypes", "correction"}, default="joint"
        ``"prototypes"`` predicts the class of the nearest sub-class mean, from k-means
        in each class. The others start from prototypes in a learnt metric.
        ``"correction"`` then applies the linear machine's rule to the winning pieces,
        and ``"joint"`` trains all pieces on a cross-entropy with a margin.
    standardize : bool, default=True
        Whether distances are measured on standardised features. False suits features
        in one unit, such as pixels.
    max_iter : int, default=None
        For ``"joint"``, the passes over which the step falls to zero: by default 30,
        or more on few rows. Otherwise the most passes: by default 1000, or more.
    class_weight : dict or "balanced", default=None
        Multiplies the weight of each class's rows. It does not move prototypes.
    random_state : int, RandomState or None, default=0
        Seeds k-means and the order of the rows.
    n_jobs : int, default=None
        The most threads to use. None means every allowed core.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    n_pieces_ : ndarray of shape (n_classes,)
        The number of pieces of each class.
    coef_ : ndarray of shape (n_all_pieces, n_features)
        The weights of the pieces in the units of X, class by class: the owners are
        ``classes_.repeat(n_pieces_)``. Two classes both have pieces, and their
        ``decision_function`` is the second's score less the first's.
    intercept_ : ndarray of shape (n_all_pieces,)
        The constant of each piece.
    n_iter_ : int
        The passes made.
    stop_reason_ : str
        ``"schedule"`` (joint), ``"converged"`` (prototypes), ``"separated"`` or
        ``"stalled"`` (correction), ``"max_iter"`` or ``"callback"``.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had string column names.

    See Also
    --------
    LinearMachine : One piece for each class.
    SupportVectorMachine : The exact soft or hard margin, with any kernel.

    References
    ----------
    - N. Nilsson, "Learning Machines", 1965.

    Examples
    --------
    >>> from sklearn_lindisc import PiecewiseLinearDiscriminant
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    >>> model = PiecewiseLinearDiscriminant().fit(X, y)
    >>> model.predict(X), model.n_pieces_
    (array([0, 1, 1, 0]), array([2, 2]))
    """

    coef_: Array
    intercept_: Array
    n_pieces_: Array

    def __init__(
        self,
        n_pieces: int | str = "auto",
        *,
        method: str = "joint",
        standardize: bool = True,
        max_iter: int | None = None,
        class_weight: dict[Any, float] | str | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_pieces = n_pieces
        self.method = method
        self.standardize = standardize
        self.max_iter = max_iter
        self.class_weight = class_weight
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _check_params(self) -> None:
        check_number(
            "n_pieces", self.n_pieces, at_least=1, integer=True, also=("auto",)
        )
        check_option("method", self.method, ("joint", "prototypes", "correction"))
        check_flag("standardize", self.standardize)
        check_number("max_iter", self.max_iter, at_least=1, integer=True, also=(None,))

    def _n_tasks(self, data: TrainingSet) -> int | None:
        return None

    def _fit(self, data: TrainingSet, progress: Progress) -> None:
        seed = seed_of(self.random_state)
        rng, data = np.random.default_rng(seed), merge_rows(data, seed=seed).data
        if self.method == "joint":
            damped = damped_weights(data.X, data.weights, data.codes)
            data = replace(data, weights=damped).take(np.flatnonzero(damped))
        # Numbered by first appearance, classes are treated alike under any names.
        ranks = np.unique(data.codes, return_index=True)[1].argsort().argsort()
        codes, weights = ranks[data.codes], normalise_weights(data.weights)
        # Class weights say which errors matter, and nothing about the geometry.
        masses = normalise_weights(data.weights / data.class_weights[data.codes])
        robust = robust_scale(data.X)
        X, scaling = self._rescale(robust, masses)
        limit = self.max_iter or max(1000, 2**23 // codes.size)
        problem, classes = self._place(X, codes, weights, masses, rng, limit)
        ends, share = problem.ends, 0.0

        def trial(rows: Array) -> Callable[[Rows], Array]:
            part = X[rows], codes[rows], weights[rows], masses[rows]
            return train_briefly(
                self._place(*part, rng.spawn(1)[0], limit)[0], rng.spawn(1)[0]
            )

        if self.method == "joint" and self.n_pieces == "auto":
            share, planes = choose_planes(X, codes, weights, trial)

        def fitted(pieces: Array) -> dict[str, Array]:
            pieces = problem.before_metric(pieces)
            if share:
                pieces *= 1 - share
                pieces += share * planes.repeat(np.diff(ends), axis=0)
            pieces = np.concatenate([pieces[ends[k] : ends[k + 1]] for k in ranks])
            mapped = np.column_stack(scaling.to_user(pieces[:, :-1], pieces[:, -1]))
            coef, intercept = robust.to_user(mapped)
            return {
                "coef_": np.asfortranarray(coef),
                "intercept_": intercept,
                "n_pieces_": np.diff(ends)[ranks],
            }

        def report(current: Callable[[], Array]) -> bool:
            return progress.step("pass", lambda: fitted(current()))

        if self.method == "prototypes":
            pieces = problem.pieces
            self.n_iter_ = max(part.n_iter for part in classes)
            converged = all(part.converged for part in classes)
            self.stop_reason_ = "converged" if converged else "max_iter"
        else:
            if self.method == "joint":
                trained = train_jointly(problem, self.max_iter, rng, report)
            else:
                trained = train_by_corrections(problem, limit, report)
            pieces = trained.pieces
            self.n_iter_, self.stop_reason_ = trained.n_iter, trained.reason
        self.__dict__.update(fitted(pieces))
        if self.stop_reason_ == "max_iter":
            warn(
                f"method={self.method!r} was still improving after {limit} passes; "
                "raise max_iter.",
                ConvergenceWarning,
            )

    def _place(
        self,
        X: Rows,
        codes: Array,
        weights: Array,
        masses: Array,
        rng: np.random.Generator,
        limit: int,
    ) -> tuple[PieceProblem, list[k_means.Clusters]]:
        """Put a piece at each prototype."""
        sizes, plain, metric = np.bincount(codes), self.method == "prototypes", None
        members = np.split(codes.argsort(kind="stable"), sizes.cumsum()[:-1])
        classes = [
            k_means.k_means_plus_plus(
                X, masses, rows if plain else rows[: _SAMPLE * count], count, rng
            )
            for rows, count in zip(
                members, self._piece_counts(sizes).tolist(), strict=True
            )
        ]
        if plain:
            classes = [k_means.lloyd(X, masses, part, limit) for part in classes]
        else:
            metric, classes = k_means.learn_metric(X, masses, classes)
            X = X if metric is None else X @ metric
        means = [part.means(X, masses) for part in classes]
        pieces = k_means.nearest_mean_pieces(np.concatenate(means))
        ends = np.cumsum([0, *map(len, means)])
        # Only training needs the spread, which takes another pass over the rows.
        within_std = (
            0.0 if plain else k_means.scatter_per_feature(X, masses, classes) ** 0.5
        )
        return PieceProblem(
            X, codes, weights, pieces, ends, within_std, metric
        ), classes

    def _piece_counts(self, sizes: Array) -> Array:
        width = self.n_features_in_ + 1
        if self.n_pieces == "auto":
            most = np.clip(_AUTO_WEIGHTS // (sizes.size * width), 1, _AUTO_PIECES)
            counts = np.minimum(np.ceil(np.sqrt(sizes)).astype(np.int64), most)
        else:
            counts = np.minimum(sizes, min(int(self.n_pieces), sizes.max()))
        check_size(
            4 * counts.sum() * width,  # training holds four copies of the weights
            f"Training {counts.sum():,} pieces of {width:,} weights",
            "Lower n_pieces, or use fewer features.",
        )
        return counts

    def _rescale(self, robust: RobustRows, weights: Array) -> tuple[Rows, Scaling]:
        """Return the float32 rows on which distances count, and the map to them."""
        # Plain prototypes keep the textbook's unit variances.
        damp = self.method != "prototypes" and robust.X.shape[1] > 0
        X, scaling = rescale(robust.X.astype(np.float64), weights, damp_rare=damp)
        if not self.standardize and X.shape[1]:
            units = 1 / robust.scaling.factor[robust.scaling.factor > 0]
            deviations = units / scaling.factor
            relative = (deviations / deviations.max()).astype(np.float32)
            scaling = replace(scaling, factor=scaling.factor * relative)
            X = scaling.apply(robust.X.astype(np.float64))
        return X.astype(np.float32), scaling

    def _functions(self, X: Rows) -> Array:
        rows = dense(X) if isinstance(X, np.ndarray) else X
        ends = np.append(0, self.n_pieces_.cumsum())
        best = class_maxima(rows, self.coef_, self.intercept_, ends)
        return best[:, 1:] - best[:, :1] if best.shape[1] == 2 else best

    def _tile_rows(self, X: Rows) -> int:
        return max(TILE // (X.size // X.shape[0] + self.intercept_.size), 128)
