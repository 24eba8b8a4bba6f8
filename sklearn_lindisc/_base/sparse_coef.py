"""Weights that are stored sparsely, as the pairs of many classes need on text."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from .._utils.arrays import Array, Rows
from .._utils.size_limit import check_size

# Sparse weights predict several times more slowly, so they are used only where dense
# ones would take more than this many entries, and three times the space.
_MOST_DENSE = 2**22


class DenseWhenRead:
    """The `coef_` of a model that holds `_sparse_coef` in its place."""

    def __get__(self, model: Any, owner: type | None = None) -> Any:
        if model is None:
            return self
        if "_sparse_coef" not in vars(model):
            raise AttributeError(
                f"This {type(model).__name__} has no attribute 'coef_'."
            )
        weights = weights_of(model)
        check_size(np.prod(weights.shape), "coef_", "Read one pair's from `boundary`.")
        return weights.toarray(order="F")


def has_weights(model: Any) -> bool:
    """Whether a model has `coef_`, found without making that."""
    return "coef_" in vars(model) or "_sparse_coef" in vars(model)


def weights_of(model: Any) -> Any:
    """Return a model's weights as they are stored, or None if it has none."""
    state = vars(model)
    if "coef_" in state or "_sparse_coef" not in state:
        return state.get("coef_")
    *parts, shape = state["_sparse_coef"]
    kind = sparse.csr_array if shape[0] == 1 else sparse.csc_array
    return kind(tuple(parts), tuple(shape))


def keep_weights(model: Any, weights: Rows) -> None:
    """Store the result of `stack_weights`, in plain arrays."""
    for name in "coef_", "_sparse_coef":
        vars(model).pop(name, None)
    if isinstance(weights, np.ndarray):
        model.coef_ = weights
    else:
        positions = (
            part.astype(np.int32) for part in (weights.indices, weights.indptr)
        )
        model._sparse_coef = [weights.data, *positions, list(weights.shape)]


def with_positions(state: dict[str, Any], dtype: type | None) -> dict[str, Any]:
    """Return a state whose sparse weights have positions of a type, or the shortest."""
    if "_sparse_coef" not in state:
        return state
    values, positions, *rest = state["_sparse_coef"]
    positions = positions.astype(dtype or np.min_scalar_type(positions.max(initial=0)))
    return state | {"_sparse_coef": [values, positions, *rest]}


def stack_weights(
    values: Sequence[Array], columns: Sequence[Array | slice], width: int, paired: bool
) -> Rows:
    """Return a row for each function, which has its `values` in its `columns`."""
    shape = len(values), width
    size = shape[0] * width
    if (
        paired
        and shape[0] > 1
        and size > _MOST_DENSE
        and size > 4.5 * sum(map(np.count_nonzero, values))
    ):
        used, every = [own.nonzero()[0] for own in values], np.arange(width)
        rows = (
            np.concatenate([own[at] for own, at in zip(values, used, strict=True)]),
            np.concatenate(
                [every[own][at] for own, at in zip(columns, used, strict=True)]
            ),
            np.cumsum([0, *map(len, used)]),
        )
        return sparse.csr_array(rows, shape).tocsc()
    check_size(
        size, f"coef_ for {shape[0]} problems", "Use fewer features, or classes."
    )
    if all(len(own) == width for own in values):
        return np.array(values, order="F")
    weights = np.zeros(shape, order="F")
    if all(own is columns[0] for own in columns):
        weights[:, columns[0]] = values
    else:
        for line, own, at in zip(weights, values, columns, strict=True):
            line[at] = own
    return weights
