"""What the two SVMs that minimise the primal objective have in common."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._base.calibrated import CalibratedMixin
from .._base.callbacks import Progress, reporting
from .._base.classifier import AmbiguityMixin
from .._base.dask_collections import placeholder_row
from .._base.diagnostics import warn_unfinished
from .._base.display import Display
from .._base.feature_validation import check_rows
from .._base.label_validation import Targets
from .._base.multiclass import split_sides
from .._base.param_validation import (
    check_flag,
    check_number,
    check_option,
    check_verbose,
)
from .._base.sparse_coef import keep_weights, stack_weights
from .._base.tasks import run_tasks
from .._base.ties import RESOLUTION
from .._base.training_set import TrainingSet
from .._linear_svm.problem import Solution
from .._linear_svm.training import Fitted, Settings, Trainer
from .._utils.arrays import Array
from .._utils.simd import LINE
from .._utils.size_limit import check_size
from .._utils.threads import map_threads, tiles
from .held_out import held_out_sigmoids
from .passes import Passes
from .sample import Sample
from .sources import Partitioned, Source
from .spans import LinearValues, Span

# With fewer entries than this, threads would mostly queue for the GIL.
_THREADED = 20_000
# The least sample. It holds the rows of a usual basis, and takes milliseconds to fit.
SAMPLE = 10_000
# A fit to a sample is only a start, and is itself this far from the fit to all rows.
_START_GAP = 0.03


class PrimalMachine(CalibratedMixin, AmbiguityMixin):
    """A linear machine, fitted in memory or in passes. A subclass gives `_settings`."""

    C: float
    loss: str
    tol: float
    max_iter: int | None
    verbose: int

    def _check_params(self) -> None:
        check_option("loss", self.loss, ("squared_hinge", "hinge"))
        check_number("C", self.C, above=0)
        check_number("tol", self.tol, above=0)
        check_number("max_iter", self.max_iter, above=0, integer=True, also=(None,))
        check_flag("probability", self.probability)
        check_verbose(self.verbose)

    def _settings(self) -> Settings:
        most = self.max_iter or 2**62
        return Settings(self.C, self.loss, self.tol, most, self.probability)

    def _start(self, problem: int | slice) -> Any:
        """Return the (coef, intercept) from which to solve some problems, or None."""
        return None

    def _display(self) -> Display:
        return Display(self.verbose, type(self).__name__, len(self._splits()))

    def _fit(self, data: TrainingSet, progress: Progress) -> None:
        if self._scheme != "ovo":  # whose weights may be sparse
            self._check_width()
        display, trainer = self._display(), Trainer(data, self._settings())
        found = self._solve(trainer, progress, display)
        solutions, columns, sigmoids = zip(*found, strict=True)
        self._keep_weights(solutions, columns)
        self._keep(solutions, sigmoids, progress, display)

    def _check_width(self) -> None:
        size = len(self._splits()) * self.n_features_in_
        check_size(size, "coef_", "Use fewer features.")

    def _solve(
        self, trainer: Trainer, progress: Progress, display: Display
    ) -> list[Fitted]:
        """Solve every problem on rows in memory."""

        splits, threaded = self._splits(), trainer.design.X.size > _THREADED
        together = trainer.suits_side_by_side(splits) and self._start(0) is None

        def solve_group(group: slice) -> list[Fitted]:
            starts = trainer.head_starts(splits[group]) if together else None

            def solve(k: int, task: Progress) -> Fitted:
                start = starts[k - group.start] if starts else self._start(k)
                fitted = trainer.fit_split(splits[k], start, task)
                display.finish(1)
                return fitted

            tasks = [(k,) for k in range(group.start, group.stop)]
            return run_tasks(solve, tasks, progress, threaded=threaded)

        if trainer.settings.joint:
            with progress.task("problem", None) as task:
                found = [trainer.fit_jointly(self._start(slice(None)), task)]
        else:
            groups = tiles(len(splits), LINE if together else len(splits))
            parts = map_threads(solve_group, groups, threaded=threaded)
            found = [fitted for part in parts for fitted in part]
        # A tiny C makes all the scores tiny, and they must not count as ties.
        squares = max((own.solution.coef**2).sum(axis=-1).max() for own in found)
        self._resolution = RESOLUTION * min(float(trainer.length * squares**0.5), 1.0)
        return found

    def _fit_partitions(self, X: Any, y: Any, sample_weight: Any) -> None:
        check_rows(self, placeholder_row(X), reset=True)
        with reporting(self, None, X, y) as progress:
            self._fit_source(Partitioned(self, X, y, sample_weight), progress)

    def _sample_size(self) -> int:
        return SAMPLE

    def _fit_source(self, source: Source, progress: Progress) -> None:
        """Fit to a sample and then, if there are more rows, to all of them."""
        targets, sample = source.draw(self._sample_size())
        self._set_classes(targets)
        if self._is_constant:
            return self._forget_model()
        display = self._display()
        settings = first = self._settings()
        if not sample.complete:
            first = replace(first, loss="squared_hinge", tol=_START_GAP)
            first = replace(first, probability=False)
        cost = settings.C * float(sample.totals @ targets.class_weights)
        span, solutions, sigmoids = self._fit_sample(
            _training_set(sample, targets),
            None if sample.complete else source,
            first,
            cost,
            progress,
            display,
        )
        if not sample.complete:
            sides = split_sides(self._scheme, targets.classes.size)
            passes = Passes(source, span, sample, sides, settings, progress, display)
            solutions = passes.solve(solutions)
            if self.probability:
                sigmoids = [held_out_sigmoids(passes, solutions, targets.class_weights)]
        solutions = self._keep_span(span, solutions)
        self._keep(solutions, sigmoids, progress, display)

    def _fit_sample(
        self,
        data: TrainingSet,
        rest: Source | None,
        settings: Settings,
        cost: float,
        progress: Progress,
        display: Display,
    ) -> tuple[Span, list[Solution], Any]:
        """Return the span, the solutions in it, and any sigmoids.

        `cost` is C times the weight of all the rows for which the sample stands, and
        `rest` has those rows, unless the sample is all of them.
        """
        d = self.n_features_in_
        self._check_width()
        trainer, origin, solutions = Trainer(data, settings), np.zeros(d), []
        origin[trainer.columns] = trainer.origin
        found = self._solve(trainer, progress, display)
        for solution, columns, _ in found:
            coef = np.zeros(d)
            coef[columns] = solution.coef
            intercept = solution.intercept + coef @ origin
            solutions.append(solution._replace(coef=coef, intercept=intercept))
        return Span(LinearValues(origin)), solutions, [own.sigmoids for own in found]

    def _keep_span(self, span: Span, solutions: list[Solution]) -> list[Solution]:
        """Keep the weights, and return the solutions with the user's intercepts."""
        self._keep_weights(solutions, [slice(None)] * len(solutions))
        return [
            each._replace(intercept=each.intercept - each.coef @ span.values.origin)
            for each in solutions
        ]

    def _keep_weights(self, solutions: Any, columns: Any) -> None:
        coef = [each.coef for each in solutions]
        if coef[0].ndim > 1:  # the one problem of Crammer and Singer
            coef, columns = list(coef[0]), columns * len(coef[0])
        paired = self._scheme == "ovo"
        keep_weights(self, stack_weights(coef, columns, self.n_features_in_, paired))

    def _keep(
        self, solutions: Any, sigmoids: Any, progress: Progress, display: Display
    ) -> None:
        """Keep all but the weights, and report how exact the fit is."""
        settings = self._settings()
        _, intercept, objective, gap, n_iter = zip(*solutions, strict=True)
        self.intercept_: Array = np.hstack(intercept, dtype=np.float64)
        self.objective_ = np.array(objective) * (self.C / settings.C)
        self.duality_gap_, self.n_iter_ = np.array(gap), int(max(n_iter))
        for name in "sigmoid_coef_", "sigmoid_intercept_":
            self.__dict__.pop(name, None)
        if self.probability:
            self.sigmoid_coef_, self.sigmoid_intercept_ = np.hstack(sigmoids)
        display.show(f"duality gap {self.duality_gap_.max():.1g}")
        spent = self.n_iter_ >= settings.max_iter
        remedy = "Raise max_iter" if spent else "Scale the features, lower C"
        warn_unfinished(
            self,
            ((self.duality_gap_ > self.tol) & (not progress.stopped)).tolist(),
            f"stopped at a duality gap of {self.duality_gap_.max():.2g}. {remedy} or "
            "raise tol.",
        )


def _training_set(sample: Sample, targets: Targets) -> TrainingSet:
    """Return a sample whose classes have their true shares of its weight."""
    weights, codes = sample.weights, sample.codes
    if not sample.complete:
        # A heavy row that happens to be drawn must not stand for the others.
        weights = weights.clip(max=np.quantile(weights, 0.99, method="lower"))
        shares = sample.totals / sample.totals.sum()
        weights = (
            weights * (shares * weights.sum() / np.bincount(codes, weights))[codes]
        )
    factors = targets.class_weights
    parts = targets.labels, targets.classes, codes, weights * factors[codes], factors
    return TrainingSet(*parts, sample.X)
