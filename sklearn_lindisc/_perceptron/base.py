"""The base class of the perceptrons and Widrow-Hoff: training, streaming, reporting."""

import functools
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array

from .._base.callbacks import Progress, callback_metadata
from .._base.classifier import all_or_nothing
from .._base.diagnostics import record_path, separates, warn_unfinished
from .._base.linear import LinearMixin, linear_attributes, linear_values
from .._base.multiclass import Split, one_or_all
from .._base.param_validation import check_flag, check_number, check_option, seed_of
from .._base.tasks import run_tasks
from .._base.ties import RESOLUTION
from .._base.training_set import TrainingSet
from .._utils.arrays import Array, Rows
from .._utils.scaling import Scaling
from .._utils.threads import TILE
from .learner import CorrectionProblem, Learner
from .seen_columns import first_columns, join_columns, known_part
from .stopping import PassCallback, train_perceptron
from .training_rows import TrainingRows, prepare_training_rows
from .update_loop import UpdateRule


class _WideWhenRead:
    """The `coef_` of a stream that keeps only the columns that it has seen."""

    def __get__(self, model: Any, owner: type | None = None) -> Any:
        if model is None:
            return self
        if "columns" not in getattr(model, "_state", ()):
            raise AttributeError(
                f"This {type(model).__name__} has no attribute 'coef_'."
            )
        coef = np.zeros((model.intercept_.size, model.n_features_in_), order="F")
        coef[:, model._state["columns"]] = model._seen_weights(slice(None))
        return coef


class CorrectingRule(LinearMixin):
    """A linear model trained by `Learner`, with the perceptron's rule by default.

    Inside, the weight *vectors* act on the standardised rows, and have the shape
    (n_problems, n_vectors, n_features + 1). Only `LinearMachine` has several vectors.
    """

    coef_: Any = _WideWhenRead()
    margin: float | str
    learning_rate: Any
    schedule: str
    max_iter: int | None
    tol: float | None
    standardize: bool
    store_path: bool
    shuffle: bool
    random_state: Any
    _state: dict[str, Any]  # what `partial_fit` goes on from; pickles hold its keys

    _BATCH = _CORRECTS_ALL = False
    _UNFINISHED = (
        "reached max_iter before it met the margin on every row or proved that the "
        "classes overlap. check_separability tells whether they do; if not, raise "
        "max_iter, or use HoKashyap, which needs far fewer passes."
    )

    def _check_params(self) -> None:
        self._check_rule_params()
        check_option("schedule", self.schedule, ("constant", "decreasing"))
        check_number("max_iter", self.max_iter, at_least=1, integer=True, also=(None,))
        check_number("tol", self.tol, at_least=0, also=(None,))
        check_flag("standardize", self.standardize)
        check_flag("store_path", self.store_path)
        if not self._BATCH:
            check_flag("shuffle", self.shuffle)
            if not isinstance(self.random_state, np.random.RandomState | None):
                seed_of(self.random_state)

    def _check_rule_params(self) -> None:
        check_number("learning_rate", self.learning_rate, above=0)
        check_number("margin", self.margin, at_least=0, also=("auto",))

    def _rule(self, rows: TrainingRows, base: UpdateRule) -> UpdateRule:
        """Complete `base` with the rate and the kind of correction."""
        automatic, rate = self.margin == "auto", float(self.learning_rate)
        rule = base._replace(rate=rate, margin=0.0 if automatic else float(self.margin))
        if not self.standardize:
            return rule
        # This is how much a correction raises the score of a typical row.
        gain = rate * (rows.mean_squared_norm() + rule.constant)
        # Without momentum, batch steps zigzag across correlated columns.
        rule = rule._replace(tie=1e-9 * gain, momentum=0.8 if self._BATCH else 0.0)
        if not automatic:
            return rule
        # A batch step sums many rows, and its noise grows as the root of their number.
        n_corrections = float(np.sqrt(rows.shares.sum())) / 2 if self._BATCH else 2.0
        return rule._replace(margin=gain * n_corrections, margin_is_temporary=True)

    def _run(
        self, learner: Learner, limit: int, on_pass: PassCallback
    ) -> tuple[str, Array]:
        """Train, and return the reason for stopping and the weights to keep."""
        rescue = learner.rule.margin_is_temporary and self.max_iter is None
        return train_perceptron(learner, limit, self.tol, on_pass, rescue)

    def _problem(self, rows: TrainingRows, split: Split) -> CorrectionProblem:
        return rows.problem(split)

    def _vectors(self, functions: Array) -> Array:
        """Turn (n_functions, d + 1) functions into each problem's weight vectors."""
        return functions[:, None]

    def _vector_order(self, problem: CorrectionProblem) -> Any:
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
        **params: Any,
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
        **params : dict
            Metadata that a callback requests, such as ``X_val``, with routing on.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        hook = functools.partial(self._fit, start=(coef_init, intercept_init))
        with (
            all_or_nothing(self),
            callback_metadata(self, "fit", sample_weight, params),
        ):
            self._train(hook, X, y, sample_weight)
        return self

    def _fit(
        self, data: TrainingSet, progress: Progress, start: Any = (None, None)
    ) -> None:
        functions = self._start(*start)
        rows, rule = self._prepare(data, repeat=not self._BATCH)
        if functions.any():
            mapped = rows.scaling.from_user(functions[:, :-1], functions[:, -1])
            functions = np.column_stack(mapped)
        vectors = self._vectors(functions)

        def snapshot() -> dict[str, Array]:
            return self._attributes(vectors, rows.scaling)

        def solve(index: int, split: Split, task: Progress) -> dict[str, Any]:
            problem = self._problem(rows, split)
            n, at = problem.order.size, (index, self._vector_order(problem))
            # Passes over a small set cost next to nothing, and may be needed.
            limit = int(self.max_iter or max(1000, 2**20 // n))
            learner = Learner(
                problem,
                rule.lasting(n),
                vectors[at],
                store_path=self.store_path,
                averaged=self.standardize,
            )

            def current() -> dict[str, Array]:
                vectors[at] = learner.best_guess()
                return snapshot()

            on_pass = functools.partial(task.step, "pass", current) if task else None
            reason, vectors[at] = self._run(learner, limit, on_pass)
            if reason in ("separated", "separable") and rows.misses_far_rows(
                self._in_user_units(vectors[index], rows.scaling), split
            ):
                reason = "far_rows"
            return self._summary(learner, rows, reason)

        tasks = list(enumerate(self._splits()[: len(vectors)]))
        # Small problems spend their time in Python, where threads only get in the way.
        results = run_tasks(
            solve,
            tasks,
            progress,
            threaded=data.X.size > TILE // 8,
            n_steps=self.max_iter,
            snapshot=snapshot,
        )
        self._state = {
            "weights": vectors,
            "average": vectors,
            "period": rows.order.size,
        }
        self.n_updates_ = 0
        self._record(results, vectors, rows, data)
        unfinished = [result["reason"] == "max_iter" for result in results]
        warn_unfinished(self, unfinished, self._UNFINISHED)

    def _partial_fit(self, data: TrainingSet, progress: Progress, first: bool) -> None:
        if first:
            columns = None if self.store_path else first_columns(data.X)
            width = self.n_features_in_ if columns is None else columns.size
            functions = np.zeros((len(self._splits()), width + 1))
            zeros = self._vectors(functions)
            self._state = {
                "seen": None,
                "weights": zeros,
                "average": zeros,
                "clocks": [0] * len(zeros),
                # A batch of one row is too short a pass for the rate to fall after it.
                "period": max(data.codes.size, 100),
            }
            self.__dict__.update(linear_attributes(functions), n_updates_=0)
            if columns is not None:
                self._state |= {"columns": columns, "factor": np.zeros(1)}
                del self.coef_
        if not data.weights.any():
            return
        state = self._state
        if any(state["clocks"]) and (state["seen"] is not None) != self.standardize:
            raise ValueError("standardize cannot change between batches; call fit.")
        # Between batches the weights stay in standardised units. Held in the user's
        # units, they would keep the errors of the first estimates of the scaling.
        batch = data
        if "columns" in state:
            if self.store_path:
                raise ValueError("store_path must be set from the first batch on.")
            state, X = join_columns(state, data.X)
            batch = replace(data, X=X)
            weights, average = state["weights"], state["average"]
        else:
            weights, average = state["weights"].copy(), state["average"].copy()
        rows, rule = self._prepare(batch, streaming=True, seen=state["seen"])
        rule = rule.lasting(state["period"])

        def solve(index: int, split: Split, task: Progress) -> dict[str, Any]:
            problem, n_visits = self._problem(rows, split), state["clocks"][index]
            own, order = (weights[index], average[index]), self._vector_order(problem)
            learner = Learner(
                problem, rule, *own, n_visits, self.store_path, order=order
            )
            if problem.order.size:
                learner.advance(1)
                learner.write_back(*own)
            return self._summary(learner, rows, "partial_fit")

        tasks = list(enumerate(self._splits()[: len(weights)]))
        threaded = data.X.size + weights[0].size > TILE
        results = run_tasks(solve, tasks, progress, threaded=threaded, n_steps=0)
        self._state = state | {"weights": weights, "average": average}
        self._record(results, average if self.standardize else weights, rows, data)

    def _seen_weights(self, places: Array | slice) -> Array:
        """Return `coef_` in some of the columns that a wide stream has seen."""
        state = self._state
        vectors = state["weights" if state["seen"] is None else "average"]
        coef = self._functions_of(vectors[..., :-1][..., places])
        return coef.reshape(-1, coef.shape[-1]) * state["factor"][places]

    def _functions(self, X: Rows) -> Array:
        if "coef_" in vars(self):
            return super()._functions(X)
        X, places, known = known_part(X, self._state["columns"])
        coef = np.multiply(self._seen_weights(places), known, order="F")
        return linear_values(X, coef, self.intercept_)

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

    def _prepare(
        self, data: TrainingSet, **options: Any
    ) -> tuple[TrainingRows, UpdateRule]:
        if self._BATCH:  # the order is irrelevant, but equal rows are still merged
            seed = 0 if self.standardize else None
        else:
            seed = seed_of(self.random_state) if self.shuffle else None
        rows = prepare_training_rows(data, seed, self.standardize, **options)
        rule = UpdateRule(period=int(self.schedule == "decreasing"), batch=self._BATCH)
        if rows.seen is not None:
            # With more columns than rows, an appended 1 is too small for the intercept
            # to be learnt as fast as the other weights.
            n_rows = rows.seen["moments"]["total"] / rows.unit
            rule = rule._replace(constant=max(1.0, rows.mean_squared_norm() / n_rows))
        return rows, self._rule(rows, rule)

    def _in_user_units(self, vectors: Array, scaling: Scaling) -> Array:
        functions = self._functions_of(vectors)
        coef, intercept = scaling.to_user(functions[..., :-1], functions[..., -1])
        return np.concatenate([coef, intercept[..., None]], axis=-1)

    def _attributes(self, vectors: Array, scaling: Scaling) -> dict[str, Array]:
        functions = self._in_user_units(vectors, scaling)
        return linear_attributes(functions.reshape(-1, vectors.shape[-1]))

    def _summary(self, learner: Learner, rows: TrainingRows, reason: str) -> Any:
        """Keep what the fit reports, so that the learner's buffers can be freed."""
        path = learner.path()
        if path is not None:
            path[:, self._vector_order(learner.problem)] = path.copy()
            path = self._in_user_units(path, rows.scaling)
            path = path[:, 0] if path.shape[1] == 1 else path
        counts = {"n_updates": learner.n_updates, "n_visits": learner.n_visits}
        return counts | {
            "curve": learner.curve() * rows.unit,
            "corrections": learner.corrections(),
            "path": path,
            "reason": reason,
        }

    def _record(
        self, results: list[Any], vectors: Array, rows: TrainingRows, data: TrainingSet
    ) -> None:
        if not np.isfinite(largest := max(vectors.max(), -vectors.min())):
            raise ValueError(
                "The weights overflowed; lower learning_rate, or set standardize=True."
            )
        self._state.update(seen=rows.seen, clocks=[r["n_visits"] for r in results])
        if "columns" in self._state:
            scaling, functions = rows.scaling, self._functions_of(vectors)
            shift = functions[..., :-1] @ (scaling.factor * scaling.origin)
            self._state["factor"] = scaling.factor
            self.__dict__.pop("coef_", None)  # in case the caller has assigned one
            self.intercept_ = (functions[..., -1] - shift).ravel()
        else:
            self.__dict__.update(self._attributes(vectors, rows.scaling))
        # The scores are as large as the steps have made the weights.
        self._resolution = RESOLUTION * float(largest)
        self.n_iter_ = max(result["curve"].size for result in results)
        self.n_updates_ += sum(result["n_updates"] for result in results)
        self.criterion_curve_ = one_or_all([result["curve"] for result in results])
        if not self._CORRECTS_ALL:
            self.correction_curve_ = one_or_all([r["corrections"] for r in results])
        self.stop_reason_ = one_or_all([result["reason"] for result in results])
        self.separated_ = separates(self, data)
        record_path(self, [result["path"] for result in results])
