"""The fitted state of a support vector machine, to and from its solutions."""

from typing import Self

import numpy as np
from scipy import sparse

from .._base.calibrated import CalibratedMixin
from .._base.classifier import AmbiguityMixin
from .._base.multiclass import split_sides, winners
from .._base.observations import count_copies, count_observations
from .._base.sparse_coef import has_weights, keep_weights, weights_of
from .._base.training_set import TrainingSet
from .._kernels.base import KernelMachine
from .._kernels.expansion import Expansion
from .._utils.arrays import Array, Rows
from .left_out_scores import LeftOutScores
from .problem import SVMProblem, multipliers_of
from .verification import Solutions

_SIGMOIDS = "sigmoid_coef_", "sigmoid_intercept_"
_LEFT_OUT = "loo_decision_function_", "loo_score_"
_PER_PROBLEM = (
    *("intercept_", "coef_", "margin_", "dual_objective_", "duality_gap_", "n_iter_"),
    *(*_SIGMOIDS, "_resolution"),
)


class SupportVectorModel(KernelMachine, CalibratedMixin, AmbiguityMixin):
    """A machine's fitted attributes, which `SupportVectorMachine` describes."""

    multi_class: str
    nu: float | None
    warm_start: bool
    margin_: Array
    dual_objective_: Array
    duality_gap_: Array
    n_iter_: Array

    def _adopt(
        self, data: TrainingSet, problem: SVMProblem, solutions: Solutions
    ) -> None:
        """Become the fitted model that has these solutions."""
        self._set_classes(data)
        self.n_features_in_ = data.X.shape[1]
        self.multi_class_ = self.multi_class
        for name in (*_SIGMOIDS, *_LEFT_OUT, "coef_", "_sparse_coef"):
            self.__dict__.pop(name, None)
        sides = split_sides(self._scheme, data.classes.size)
        table = problem.tabulate(sides, np.concatenate(solutions.v.tolist()))
        self._keep_support(data, problem, table)
        self._keep_solutions(problem, solutions)

    def _keep_support(
        self, data: TrainingSet, problem: SVMProblem, table: Array
    ) -> None:
        """Share each merged row's multipliers among the caller's rows, by weight."""
        merged = problem.merged
        used = np.take(table.any(axis=0), merged.target).nonzero()[0]
        used = used[data.codes[merged.source[used]].argsort(kind="stable")]
        support, rows = merged.source[used], merged.target[used]
        self.support_ = support
        self.n_support_ = np.bincount(data.codes[support], minlength=data.classes.size)
        self.dual_coef_ = table[:, rows] * (
            data.weights[support] / merged.data.weights[rows]
        )
        self.support_vectors_ = self._expansion_rows(data.X, support)

    def _keep_solutions(self, problem: SVMProblem, solutions: Solutions) -> None:
        self.intercept_, self.dual_objective_ = solutions.intercept, solutions.objective
        with np.errstate(divide="ignore"):
            self.margin_ = 2 / np.sqrt(np.maximum(solutions.norm, 0.0))
        # The gap must hold for dual_coef_ too, which may be less exact than coef_.
        self.duality_gap_ = np.maximum(solutions.gap, np.minimum(solutions.mismatch, 1))
        if not problem.definite:
            # The gap is then also zero at optima that are only local.
            self.duality_gap_[:] = np.nan
        self.n_iter_, self._resolution = solutions.n_iter, problem.resolution(solutions)
        several = self.nu is not None and solutions.C.size > 1
        self.C_ = solutions.C if several else float(solutions.C[0])
        if self.kernel == "linear":
            keep_weights(self, weights := problem.weights([solutions], self._scheme))
            self.intercept_ = self.intercept_ - weights @ problem.origin
        self._keep_kernel(problem)

    def _keep_left_out(
        self, data: TrainingSet, problem: SVMProblem, left_out: LeftOutScores
    ) -> None:
        """Fit the sigmoids, and score each of the caller's rows without itself."""
        merged, X, weights = problem.merged, data.X, data.sample_weights
        copies, examples = count_copies(merged, weights), merged.examples
        observations = count_observations(
            copies, merged.data.codes, lambda: X[examples]
        )
        self.sigmoid_coef_, self.sigmoid_intercept_ = left_out.sigmoids(observations)
        found = left_out.class_scores(self, copies, lambda rows: X[examples[rows]])
        scores = np.empty((weights.size, *found.shape[1:]))
        scores[merged.source] = found[merged.target]
        if (unused := data.weights == 0).any():
            scores[unused] = self._map(
                lambda rows: self._settled_scores(self._functions(rows)), X[unused]
            )
        right = winners(scores) == data.codes
        self.loo_score_ = float(weights @ right / weights.sum())
        self.loo_decision_function_ = self._widen_scores(scores)

    def _starts(self, data: TrainingSet, problem: SVMProblem) -> list[Array] | None:
        """Return each problem's last multipliers, if they are feasible here."""
        merged, n_classes, splits = problem.merged, data.classes.size, self._splits()
        n_lines = n_classes - (splits[0].negative is not None)
        if not (
            self.warm_start
            and hasattr(self, "support_")
            and (len(self.dual_coef_), self.n_support_.size) == (n_lines, n_classes)
            and np.isin(self.support_, merged.source).all()
            and np.array_equal(data.codes[self.support_], self._support_codes())
        ):
            return None
        table = np.zeros((n_lines, problem.ends[-1]))
        rows = merged.target[merged.source.searchsorted(self.support_)]
        np.add.at(table.T, rows, self.dual_coef_.T)
        return [
            multipliers_of(split, table, merged.data.codes)[problem.rows(split)]
            for split in splits
        ]

    def _support_codes(self) -> Array:
        return np.repeat(np.arange(self.n_support_.size), self.n_support_)

    def _expand(self) -> Expansion | None:
        if has_weights(self):
            return None
        pairwise = self._scheme == "ovo" and self.fitted_classes_.size > 2
        terms = self.support_, self.support_vectors_, self.dual_coef_, self.intercept_
        return self._expansion_over(*terms, self.n_support_ if pairwise else None)

    def _margins(self, X: Rows) -> Array:
        return super()._margins(X) if self._expansion is None else self._expansion(X)

    def _constant_terms(self) -> Array:
        return self._calibrate(self.intercept_)

    def _sub_models(self) -> list[Self]:
        """Return each two-class problem as a machine of its own, on labels 0 and 1."""
        models, codes = [], self._support_codes()
        shared = {n: x for n, x in self.__getstate__().items() if n not in _LEFT_OUT}
        stored = weights_of(self)
        by_rows = stored.tocsr() if sparse.issparse(stored) else None
        for k, split in enumerate(self._splits()):
            signs = split.signs(codes)
            coef = multipliers_of(split, self.dual_coef_, codes)
            used = coef.nonzero()[0]
            used = used[signs[used].argsort(kind="stable")]
            model = type(self).__new__(type(self))
            state = dict(shared)
            if np.ndim(state.get("C_", 0)):
                state["C_"] = float(state["C_"][k])
            state |= {name: state[name][[k]] for name in _PER_PROBLEM if name in state}
            state |= {
                "classes_": np.arange(2),
                "_fitted": None,
                "support_": self.support_[used],
                "support_vectors_": self.support_vectors_[used],
                "n_support_": np.bincount(signs[used] > 0, minlength=2),
                "dual_coef_": coef[None, used],
            }
            if by_rows is not None:
                # A single row is kept by rows, so that it needs no start a column.
                row = by_rows[[k]]
                state["_sparse_coef"] = [
                    row.data,
                    row.indices,
                    row.indptr,
                    list(row.shape),
                ]
            model.__setstate__(state)
            models.append(model)
        return models
