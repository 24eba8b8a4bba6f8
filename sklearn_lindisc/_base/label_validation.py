"""Turning the caller's labels and weights into codes and weights."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import assert_all_finite, check_array, column_or_1d

from .._utils.arrays import Array

# Data sets with more classes than this, of faces, species or products, have several
# rows for each. Fewer identifiers than this are fitted in seconds.
_MOST_LONE_CLASSES = 5000


@dataclass(frozen=True)
class Targets:
    """The class and weight of each row."""

    labels: Array  # the caller's labels, sorted
    classes: Array  # those that are present
    codes: Array  # positions in `classes`; 0 for a weightless row of an absent class
    weights: Array  # sample weight times class weight
    class_weights: Array  # one per class

    @property
    def sample_weights(self) -> Array:
        """The weights without the factor of their class."""
        return self.weights / self.class_weights[self.codes]


def check_targets(
    y: Any,
    n_rows: int,
    sample_weight: Any = None,
    class_weight: Any = None,
    classes: Any = None,
    *,
    stands_for: int | None = None,
) -> Targets:
    """Encode labels and combine the weights.

    There must be two labels. A class whose rows all weigh nothing is absent, so only
    one may be present. If `classes` lists them in advance, as for a batch of a stream,
    all count as present. `stands_for` is the real number of rows, if each row here
    sums up many.
    """
    found, codes = encode(y)
    if codes.size != n_rows:
        raise ValueError(
            "Found input variables with inconsistent numbers of samples: "
            f"X has {n_rows} rows and y has {codes.size}."
        )
    weights = check_sample_weight(sample_weight, n_rows)
    streaming = classes is not None
    if streaming:
        classes = encode(classes)[0]
        codes = positions(classes, found)[codes]
        if isinstance(class_weight, str):
            raise ValueError(
                f"class_weight={class_weight!r} needs all rows at once; for batches, "
                "pass a dict of weights."
            )
    else:
        classes = found
        refuse_identifiers(classes.size, n_rows if stands_for is None else stands_for)
    totals = np.bincount(codes, weights, classes.size)
    factors = resolve_class_weight(class_weight, classes, totals)
    if class_weight is not None:
        weights = weights * factors[codes]
    labels, present = classes, totals * factors > 0
    if not streaming and not present.all():
        if not present.any():
            raise ValueError("Every weight is zero, so there is nothing to fit.")
        codes = np.where(present, present.cumsum() - 1, 0)[codes]
        classes, factors = classes[present], factors[present]
    if labels.size < 2:
        raise ValueError(
            "A classifier needs two classes or more, but there is only one class: "
            f"{labels.tolist()}."
        )
    return Targets(labels, classes, codes, weights, factors)


def refuse_identifiers(n_classes: int, n_rows: int) -> None:
    """Raise if the labels are so many, and so seldom repeated, that they name rows."""
    if n_classes > max(_MOST_LONE_CLASSES, n_rows / 2):
        raise ValueError(
            f"y looks like identifiers, not classes: it has {n_classes} different "
            f"values in {n_rows} rows. Check that y is the right column."
        )


def has_several_columns(y: Any) -> bool:
    """Whether y is a matrix, dense or sparse, and not one column of labels."""
    if not hasattr(y, "shape"):
        y = np.asarray(y[:1] if isinstance(y, list | tuple) else y)
    return len(y.shape) == 2 and y.shape[1] > 1


def encode(y: Any) -> tuple[Array, Array]:
    """Return the sorted distinct labels, and each label's position among them."""
    if y is None:
        raise ValueError(
            "This classifier requires y to be passed, but the target y is None."
        )
    if np.ma.is_masked(y):
        raise ValueError("y has masked values; drop their rows.")
    if has_several_columns(y):
        raise ValueError(
            "y should be a 1d array of one class a row. For several labels a row, use "
            "OneVsRest(estimator), or fit LinearSupportVectorMachine or "
            "LeastSquaresDiscriminant on rows in memory."
        )
    # NumPy would turn a list that mixes kinds into floats or strings.
    labels = np.asarray(y, dtype=object if isinstance(y, list | tuple) else None)
    if labels.ndim != 1:
        column_or_1d(np.empty(labels.shape, bool), warn=True)
        labels = labels.reshape(-1)
    if labels.dtype == object:
        return _encode_objects(labels.tolist())
    if (
        labels.dtype.kind in "iu"
        and labels.size
        and 0 <= labels.min() <= labels.max() < 2**16
    ):
        # The usual labels are counted several times faster than they are sorted.
        codes = labels.astype(np.intp)
        present = np.bincount(codes) > 0
        classes = present.nonzero()[0].astype(labels.dtype)
        return classes, codes if present.all() else (present.cumsum() - 1).take(codes)
    classes = _whole(np.unique(labels))
    return classes, classes.searchsorted(labels)


def _encode_objects(labels: list[Any]) -> tuple[Array, Array]:
    distinct = set(labels)
    if all(isinstance(label, str) for label in distinct):
        ordered = sorted(distinct)
        classes = np.array(ordered, dtype=object)
    elif all(isinstance(label, Real | np.bool_) for label in distinct):
        ordered = sorted(distinct)
        classes = _whole(np.array(ordered))
        if classes.dtype.kind == "f" and all(isinstance(x, Integral) for x in ordered):
            classes = np.array(ordered, dtype=object)  # no integer dtype holds them
    else:
        kinds = ", ".join(sorted({type(label).__name__ for label in distinct}))
        raise ValueError(
            "Unknown label type: y must be all strings or all whole numbers, with no "
            f"missing values; it holds {kinds}."
        )
    code = {label: position for position, label in enumerate(ordered)}
    return classes, np.fromiter(map(code.__getitem__, labels), np.intp, len(labels))


def _whole(classes: Array) -> Array:
    if classes.dtype.kind == "c":
        raise ValueError("Complex data not supported: y must hold class labels.")
    if classes.dtype.kind == "f":
        assert_all_finite(classes, input_name="y")
        if (classes % 1).any():
            raise ValueError(
                "Unknown label type: continuous. y must hold class labels, not "
                "measurements."
            )
    return classes


def positions(classes: Array, labels: Any) -> Array:
    """Return the position in `classes` of each of a few labels."""
    code = {label: position for position, label in enumerate(classes.tolist())}
    labels = labels.tolist() if isinstance(labels, np.ndarray) else labels
    if unknown := [label for label in labels if label not in code]:
        raise ValueError(f"The labels {unknown} are not in the classes {list(code)}.")
    return np.array([code[label] for label in labels], np.intp)


def check_sample_weight(sample_weight: Any, n_rows: int) -> Array:
    """Return one finite, non-negative float64 weight per row, in a new array."""
    if sample_weight is None:
        return np.ones(n_rows)
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_rows, sample_weight)
    # check_array would take a tenth of a small fit, and plain numbers do not need it.
    plain = type(sample_weight) is np.ndarray and sample_weight.dtype == np.float64
    if plain and np.isfinite(sample_weight).all():
        weights = sample_weight.copy()
    else:
        options = {"ensure_2d": False, "dtype": np.float64, "copy": True}
        weights = check_array(sample_weight, input_name="sample_weight", **options)
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight must have shape ({n_rows},); got {weights.shape}."
        )
    if weights.min() < 0 or weights.max() > 1e150:
        raise ValueError("sample_weight must not be negative, or beyond 1e150.")
    return weights


def by_label(setting: Any) -> Any:
    """Return a pandas series as a dict from its index, and anything else as it is."""
    if not (hasattr(setting, "index") and getattr(setting, "ndim", None) == 1):
        return setting
    mapping = dict(setting.items())
    if len(mapping) < len(setting):
        raise ValueError(
            "A series of priors or class weights is read by its labels, so each may "
            f"occur only once; got {setting.index.tolist()}."
        )
    return mapping


def resolve_class_weight(class_weight: Any, classes: Array, totals: Array) -> Array:
    """Return a factor for each class, given the summed sample weight of each."""
    if class_weight is None:
        return np.ones(classes.size)
    if isinstance(class_weight, str) and class_weight == "balanced":
        present = totals > 0
        mean = totals.sum() / max(present.sum(), 1)
        return np.divide(mean, totals, out=np.ones(classes.size), where=present)
    class_weight = by_label(class_weight)
    if not isinstance(class_weight, Mapping):
        raise ValueError(
            "class_weight must be None, 'balanced', a dict or a series; got "
            f"{class_weight!r}."
        )
    labels = classes.tolist()
    # A fold may lack a class, so an unknown key is taken for a typing error only if
    # some class has no key.
    stray = [key for key in class_weight if key not in set(labels)]
    if stray and any(label not in class_weight for label in labels):
        raise ValueError(f"class_weight has keys {stray} that are not in {labels}.")
    factors = [class_weight.get(label, 1.0) for label in labels]
    if not all(isinstance(x, Real) and 0 <= float(x) < np.inf for x in factors):
        raise ValueError("class_weight must hold finite numbers that are not negative.")
    return np.array(factors, np.float64)
