"""What the error-correcting estimators share: training, streaming and reporting."""

import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array

from .._base.callbacks import Progress
from .._base.classifier import StreamingMixin, all_or_nothing
from .._base.linear import LinearDiscriminant
from .._base.multiclass import Split, make_splits, one_or_all
from .._base.param_validation import check_flag, check_number, check_option, seed_of
from .._base.training_set import TrainingSet
from .._utils.arrays import Array
from .._utils.scaling import Scaling
from .._utils.threads import TILE, map_threads, tiles
from .learner import CorrectionProblem, Learner, UpdateRule
from .stopping import PassCallback
from .training_rows import TrainingRows, prepare_training_rows


class IterativeLinear(LinearDiscriminant):
    """A linear model that solves its problems by passes, and reports how that went."""

    store_path: bool

    def _splits(self) -> list[Split]:
        return make_splits(self._scheme, self.classes_.size)

    def _linear(self, weights: Array) -> dict[str, Array]:
        """Return the attributes for functions in the user's units, intercepts last."""
        return {
            "coef_": np.array(weights[:, :-1], order="F"),
            "intercept_": weights[:, -1].copy(),
        }

    def _set_linear(self, weights: Array) -> None:
        self.coef_, self.intercept_ = self._linear(weights).values()

    def _set_path(self, paths: Sequence[Any]) -> None:
        if self.store_path:
            self.path_ = one_or_all(paths)
        elif hasattr(self, "path_"):
            del self.path_

    def _separates(self, data: TrainingSet) -> bool:
        """Say whether the class of every row that has weight wins outright."""
        # Overlap nearly always shows in the first few rows.
        n = data.codes.size
        parts = tiles(n, 8 * self._tile_rows(data.X))
        for part in [slice(64), *parts] if n > 256 else parts:
            X = data.X if part == slice(0, n) else data.X[part]
            scores, codes = self._scores(self._functions(X)), data.codes[part]
            if scores.ndim == 1:
                wins = scores * (2 * codes - 1) > 0
            else:
                own = np.take_along_axis(scores, codes[:, None], axis=1)
                wins = (scores >= own).sum(axis=1) == 1
            if not (wins | (data.weights[part] == 0)).all():
                return False
        return True

    def _warn_unfinished(self, unfinished: Sequence[bool], what: str) -> None:
        if not any(unfinished):
            return
        where = ""
        if len(unfinished) > 1:
            first = self._splits()[list(unfinished).index(True)].describe(self.classes_)
            where = f" This holds for {sum(unfinished)} problem(s), first {first}."
        message = f"{type(self).__name__} {what}{where}"
        warnings.warn(message, ConvergenceWarning, stacklevel=2)


class CorrectingRule(IterativeLinear):
    """A rule of the shared loop. A subclass gives `_rule`, `_run` and `_UNFINISHED`.

    Inside, weights suit the prepared rows and have shape (problems, vectors, d + 1).
    """

    learning_rate: Any
    schedule: str
    max_iter: int | None
    tol: float | None
    standardize: bool
    _state: dict[str, Any]  # what `partial_fit` goes on from

    _UNFINISHED: str  # what happened at max_iter, and the remedy
    _BATCH = False

    def _rule(self, rows: TrainingRows, base: UpdateRule) -> UpdateRule:
        """Complete `base` with the rate and the kind of correction."""
        raise NotImplementedError

    def _run(
        self, learner: Learner, limit: int, on_pass: PassCallback
    ) -> tuple[str, Array]:
        """Train, and return the reason for stopping and the weights to keep."""
        raise NotImplementedError

    def _check_params(self) -> None:
        check_option("schedule", self.schedule, ("constant", "decreasing"))
        check_number("max_iter", self.max_iter, at_least=1, integer=True, also=(None,))
        check_number("tol", self.tol, at_least=0, also=(None,))
        check_flag("standardize", self.standardize)
        check_flag("store_path", self.store_path)

    def _seed(self) -> int | None:
        """Return the seed of the order of the rows, or None to keep theirs."""
        return 0 if self.standardize else None

    def _problems(self, rows: TrainingRows) -> list[Callable[[], CorrectionProblem]]:
        return [functools.partial(rows.problem, split) for split in self._splits()]

    def _vectors(self, functions: Array) -> Array:
        """Turn (n_functions, d + 1) functions into each problem's weight vectors."""
        return functions[:, None]

    def _own(self, problem: CorrectionProblem) -> Any:
        """Return the index that puts a problem's vectors in the order of its owners."""
        return slice(None)

    def _functions_of(self, vectors: Array) -> Array:
        """Turn one problem's (..., n_vectors, d + 1) vectors into its functions."""
        return vectors

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        coef_init: ArrayLike | None = None,
        intercept_init: ArrayLike | None = None,
    ) -> Self:
        """Fit the model. If that fails or is interrupted, the model stays as it was.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training rows.
        y : array-like of shape (n_samples,)
            Class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            An integer weight equals repeating the row, and zero removing it.
        coef_init : array-like of shape (n_functions, n_features), default=None
            The weights to start from, in the units of X. By default zero.
        intercept_init : array-like of shape (n_functions,), default=None
            The intercepts to start from. By default zero.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        hook = functools.partial(self._fit, start=(coef_init, intercept_init))
        with all_or_nothing(self):
            self._train(hook, X, y, sample_weight)
        return self

    def _fit(
        self, data: TrainingSet, progress: Progress, start: Any = (None, None)
    ) -> None:
        functions = self._start(*start)
        rows = prepare_training_rows(
            data,
            seed=self._seed(),
            standardize=self.standardize,
            repeat=not self._BATCH,
        )
        if functions.any():
            mapped = rows.scaling.from_user(functions[:, :-1], functions[:, -1])
            functions = np.column_stack(mapped)
        vectors = self._vectors(functions)
        rule, problems = self._complete_rule(rows), self._problems(rows)

        def snapshot() -> dict[str, Array]:
            return self._linear(self._in_user_units(vectors, rows.scaling))

        def solve(index: int) -> dict[str, Any]:
            problem = problems[index]()
            n, own = problem.order.size, self._own(problem)
            # Passes over a small set cost next to nothing, and may be needed.
            limit = int(self.max_iter or max(1000, 2**20 // n))
            learner = Learner(
                problem,
                rule._replace(period=rule.period and max(rule.period, n)),
                vectors[index, own],
                store_path=self.store_path,
                averaged=self.standardize,
            )
            with progress.task("problem", limit, snapshot) as task:

                def current() -> dict[str, Array]:
                    vectors[index, own] = learner.best_guess()
                    return snapshot()

                on_pass = (
                    functools.partial(task.step, "pass", current) if task else None
                )
                reason, vectors[index, own] = self._run(learner, limit, on_pass)
            return self._summary(learner, rows) | {"reason": reason}

        # Small problems spend their time in Python, where threads only get in the way.
        results = map_threads(
            solve, range(len(problems)), threaded=data.X.size > TILE // 8
        )
        self._state = {
            "seen": rows.seen,
            "weights": vectors,
            "average": vectors,
            "clocks": [result["clock"] for result in results],
            "period": rows.order.size,
        }
        self.n_updates_ = 0
        self._record(results, vectors, rows.scaling, data)
        unfinished = [result["reason"] == "max_iter" for result in results]
        self._warn_unfinished(unfinished, self._UNFINISHED)

    def _start(self, coef: Any, intercept: Any) -> Array:
        """Return the initial functions in the user's units, intercepts last."""
        functions = np.zeros((len(self._splits()), self.n_features_in_ + 1))
        for name, given, place in [
            ("coef_init", coef, functions[:, :-1]),
            ("intercept_init", intercept, functions[:, -1]),
        ]:
            if given is not None:
                values = np.array(given, ndmin=place.ndim)
                values = check_array(values, ensure_2d=False, input_name=name)
                if values.shape != place.shape:
                    raise ValueError(
                        f"{name} must have shape {place.shape}; got {values.shape}."
                    )
                place[...] = values
        return functions

    def _complete_rule(self, rows: TrainingRows) -> UpdateRule:
        rule = UpdateRule(period=int(self.schedule == "decreasing"), batch=self._BATCH)
        if rows.seen is not None:
            # With more columns than rows, an appended 1 is too small for the intercept
            # to be learnt as fast as the other weights.
            n_rows = rows.seen["moments"]["total"] / rows.unit
            rule = rule._replace(constant=max(1.0, rows.mean_squared_norm() / n_rows))
        return self._rule(rows, rule)

    def _user_functions(self, vectors: Array, scaling: Scaling) -> Array:
        functions = self._functions_of(vectors)
        coef, intercept = scaling.to_user(functions[..., :-1], functions[..., -1])
        return np.concatenate([coef, intercept[..., None]], axis=-1)

    def _in_user_units(self, vectors: Array, scaling: Scaling) -> Array:
        return self._user_functions(vectors, scaling).reshape(-1, vectors.shape[-1])

    def _summary(self, learner: Learner, rows: TrainingRows) -> dict[str, Any]:
        """Keep what the fit reports, so that the learner's buffers can go."""
        path = learner.path()
        if path is not None:
            path[:, self._own(learner.problem)] = path.copy()
            path = self._user_functions(path, rows.scaling)
            path = path[:, 0] if path.shape[1] == 1 else path
        return {
            "curve": learner.curve() * rows.unit,
            "n_updates": learner.n_updates,
            "clock": learner.n_visits,
            "path": path,
        }

    def _record(
        self,
        results: list[dict[str, Any]],
        vectors: Array,
        scaling: Scaling,
        data: TrainingSet,
    ) -> None:
        if not np.isfinite(vectors).all():
            raise ValueError(
                "The weights overflowed; lower learning_rate, or set standardize=True."
            )
        self._set_linear(self._in_user_units(vectors, scaling))
        self.n_iter_ = max(result["curve"].size for result in results)
        self.n_updates_ += sum(result["n_updates"] for result in results)
        self.criterion_curve_ = one_or_all([result["curve"] for result in results])
        self.stop_reason_ = one_or_all([result["reason"] for result in results])
        self.separated_ = self._separates(data)
        self._set_path([result["path"] for result in results])


class RowByRowRule(StreamingMixin, CorrectingRule):
    """A rule that corrects after each row, and so can learn from a stream."""

    shuffle: bool
    random_state: Any

    def _check_params(self) -> None:
        super()._check_params()
        check_flag("shuffle", self.shuffle)
        if not isinstance(self.random_state, np.random.RandomState | None):
            seed_of(self.random_state)

    def _seed(self) -> int | None:
        return seed_of(self.random_state) if self.shuffle else None

    def _partial_fit(self, data: TrainingSet, progress: Progress, first: bool) -> None:
        if first:
            functions = self._start(None, None)
            zeros = self._vectors(functions)
            self._state = {
                "seen": None,
                "weights": zeros,
                "average": zeros,
                "clocks": [0] * len(zeros),
                # A batch of one row is too short a pass for the rate to fall after it.
                "period": max(data.codes.size, 100),
            }
            self._set_linear(functions)
            self.n_updates_ = 0
        if not data.weights.any():
            return
        state = self._state
        if any(state["clocks"]) and (state["seen"] is not None) != self.standardize:
            raise ValueError("standardize cannot change between batches; call fit.")
        # The weights stay those of the standardised rows while the scaling settles.
        # Held in the user's units, they would keep the errors of its first estimates.
        rows = prepare_training_rows(
            data,
            seed=self._seed(),
            standardize=self.standardize,
            streaming=True,
            seen=state["seen"],
        )
        rule, problems = self._complete_rule(rows), self._problems(rows)
        rule = rule._replace(period=rule.period and max(rule.period, state["period"]))
        weights, average = state["weights"].copy(), state["average"].copy()

        def solve(index: int) -> dict[str, Any]:
            problem = problems[index]()
            at = index, self._own(problem)
            n_visits = state["clocks"][index]
            learner = Learner(
                problem, rule, weights[at], average[at], n_visits, self.store_path
            )
            if problem.order.size:
                learner.advance(1)
                weights[at], average[at] = learner.weights(), learner.average()
            progress.step("problem")
            return self._summary(learner, rows) | {"reason": "partial_fit"}

        results = map_threads(solve, range(len(problems)), threaded=data.X.size > TILE)
        self._state = state | {
            "seen": rows.seen,
            "weights": weights,
            "average": average,
            "clocks": [result["clock"] for result in results],
        }
        kept = average if self.standardize else weights
        self._record(results, kept, rows.scaling, data)
