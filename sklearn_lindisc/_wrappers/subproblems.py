"""Posing each two-class problem to a classifier that knows nothing of the others."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.utils import _safe_indexing, get_tags, indexable

from .._base.callbacks import Progress, routing_is_on
from .._base.label_validation import by_label, check_targets, resolve_class_weight
from .._base.multiclass import Split
from .._base.multilabel import check_indicators
from .._base.priors import check_priors
from .._kernels.parameters import check_square
from .._utils.arrays import Array
from .base import final_step


def count_rows(X: Any) -> int:
    return X.shape[0] if hasattr(X, "shape") else len(X)


def by_rows(X: Any) -> Any:
    """Return X in a form whose rows can be selected, converting only if need be."""
    return indexable(X)[0]


def take_columns(K: Any, columns: Array) -> Any:
    return _safe_indexing(np.asarray(K) if isinstance(K, list) else K, columns, axis=1)


class Subproblems:
    """A many-class problem, with the base's settings read in the user's labels."""

    def __init__(self, estimator: Any, X: Any, y: Any, params: dict[str, Any]) -> None:
        self.estimator, self.X, self.params = estimator, by_rows(X), params
        self.pairwise = get_tags(estimator).input_tags.pairwise
        if self.pairwise:
            self.X = self.X if hasattr(self.X, "shape") else np.asarray(self.X)
            check_square(self.X)
        self.n_rows = count_rows(self.X)
        self.weight_name = "sample_weight"
        if not routing_is_on():
            self.weight_name = final_step(estimator) + self.weight_name
        weights = params.get(self.weight_name)
        settings = estimator.get_params()
        self.priors = _named("priors", settings)
        given = {
            name: value
            for name, value in _named("class_weight", settings).items()
            if isinstance(value, Mapping) or value == "balanced"
        }
        self._read_targets(y, weights, given)

    def _read_targets(self, y: Any, weights: Any, given: dict[str, Any]) -> None:
        first = next(iter(given.values()), None)
        self.targets = targets = check_targets(y, self.n_rows, weights, first)
        self.sample_weight = targets.weights / targets.class_weights[targets.codes]
        totals = np.bincount(targets.codes, self.sample_weight)
        self.class_weights = {
            name: targets.class_weights
            if value is first
            else resolve_class_weight(value, targets.classes, totals)
            for name, value in given.items()
        }

    def __sizeof__(self) -> int:
        # Dask sends an argument once, not with every task, only if it looks large.
        return 8 * self.n_rows * getattr(self.X, "shape", (1, 1))[-1]

    def rows(self, split: Split) -> Array:
        """Return the rows that take part in a problem."""
        return np.flatnonzero(split.signs(self.targets.codes) * self.targets.weights)

    def labels(self, split: Split) -> Array:
        """Return 1 for those of the positive class, and 0 for the others."""
        return (self.targets.codes[self.rows(split)] == split.positive).astype(np.intp)

    def fit(self, split: Split, progress: Progress) -> Any:
        """Return a clone of the base, fitted to one problem; None after a stop."""
        if progress.stopped:
            return None
        rows, X, params = self.rows(split), self.X, dict(self.params)
        model = clone(self.estimator)
        if self.weight_name in params:
            params[self.weight_name] = self.sample_weight
        self._translate_priors(model, split)
        self._translate_class_weights(model, split, params)
        if rows.size < self.n_rows:
            X = _safe_indexing(X, rows)
            X = take_columns(X, rows) if self.pairwise else X
            params = {name: self._take(value, rows) for name, value in params.items()}
        return progress.fit_inner(model, X, self.labels(split), **params)

    def _take(self, value: Any, rows: Array) -> Any:
        per_row = np.ndim(value) > 0 and count_rows(value) == self.n_rows
        return _safe_indexing(value, rows) if per_row else value

    def _translate_priors(self, model: Any, split: Split) -> None:
        classes = self.targets.classes
        signs = split.signs(np.arange(classes.size))
        for name, value in self.priors.items():
            priors = check_priors(value, classes, self.targets.labels)
            sides = np.array([signs < 0, signs > 0]) @ priors
            model.set_params(**{name: sides / sides.sum()})

    def _translate_class_weights(
        self, model: Any, split: Split, params: dict[str, Any]
    ) -> None:
        signs = split.signs(np.arange(self.targets.classes.size))
        for name, factors in self.class_weights.items():
            against = factors[signs < 0]
            if against.min() == against.max():
                model.set_params(**{name: {0: against[0], 1: factors[split.positive]}})
            elif name == (prefix := final_step(model)) + "class_weight":
                # "The rest" mixes classes of unequal weight, so rows must carry them.
                model.set_params(**{name: None})
                keyword = self.weight_name
                if prefix and routing_is_on():
                    # Other steps may request the sample weights as given.
                    keyword = "weight_with_class_weight"
                    model.get_params()[prefix[:-2]].set_fit_request(
                        sample_weight=keyword
                    )
                    routing = model.get_metadata_routing()
                    if not routing.consumes("fit", [self.weight_name]):
                        params.pop(self.weight_name, None)
                params[keyword] = self.sample_weight * factors[self.targets.codes]
            elif model.get_params()[name] != "balanced":
                raise ValueError(
                    f"{name} gives unequal weights to classes that one-vs-rest merges, "
                    "and is nested too deep to turn into row weights. Pass "
                    "sample_weight instead, or use OneVsOne."
                )


class LabelSubproblems(Subproblems):
    """The problems of a y with several labels a row, for which 0 and 1 are classes."""

    def _read_targets(self, y: Any, weights: Any, given: dict[str, Any]) -> None:
        self.targets, self.indicators = check_indicators(y, self.n_rows, weights, None)
        self.sample_weight = self.targets.weights
        self.priors, self.class_weights = {}, {}

    def rows(self, split: Split) -> Array:
        return self.targets.weights.nonzero()[0]

    def labels(self, split: Split) -> Array:
        return self.indicators.column(split.positive)[self.rows(split)]

    def fit(self, split: Split, progress: Progress) -> Any:
        if np.ptp(labels := self.labels(split)):
            return super().fit(split, progress)
        # No classifier takes a label that all rows have, or none.
        constant = DummyClassifier(strategy="constant", constant=labels[0])
        return constant.fit([[0], [0]], [0, 1])


def _named(name: str, settings: dict[str, Any]) -> dict[str, Any]:
    """Return the parameters of some name that are set, at any depth."""
    return {
        key: by_label(value)
        for key, value in settings.items()
        if key.rpartition("__")[2] == name and value is not None
    }
