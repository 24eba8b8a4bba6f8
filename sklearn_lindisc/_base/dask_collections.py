"""The boundary to Dask: mapping and reducing over the partitions of some rows.

Dask is optional, so it is imported only once the caller has passed a collection.
"""

import pickle
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from numbers import Real
from typing import Any, TypeVar
from uuid import uuid4

import numpy as np
from sklearn import config_context, get_config

from .._utils.arrays import Array
from .label_validation import encode

Result = TypeVar("Result")

# One task joins this many results. More would take memory, and fewer deepen the tree.
_FAN_IN = 8


class _Misaligned(ValueError):
    """Partitions that were paired by position hold different numbers of rows."""


def is_dask(X: Any) -> bool:
    """Whether X is a Dask collection. One inside another type is refused."""
    kind = type(X)
    if kind.__module__.startswith("dask."):
        return True
    if hasattr(kind, "__dask_graph__") and X.__dask_graph__() is not None:
        raise TypeError(
            f"This {kind.__name__} holds a Dask collection, which converting would "
            "load whole. Pass the Dask array itself, such as an xarray's .data."
        )
    return False


def refuse_dask(X: Any, who: str, *, streams: bool = False) -> None:
    """Raise if X is a Dask collection, which converting would load whole."""
    if is_dask(X):
        batches = ", give partial_fit one computed partition at a time" * streams
        raise TypeError(
            f"{who} needs its rows in memory, and X is a Dask collection. Pass "
            f"X.compute() or a computed sample{batches}, or use the fit of "
            "FisherDiscriminant, QuadraticDiscriminant, LeastSquaresDiscriminant, "
            "LinearSupportVectorMachine or ReducedSupportVectorMachine, "
            "which reads partitions where they are."
        )


def placeholder_row(X: Any) -> Any:
    """Return a row of ones with the width and the column names of a collection."""
    if _is_frame(X) and X.ndim == 2:
        import pandas as pd

        return pd.DataFrame(np.ones((1, len(X.columns))), columns=X.columns)
    return np.ones((1,) if _is_frame(X) else (1, *_whole_rows(X).shape[1:]))


def _is_frame(X: Any) -> bool:
    return hasattr(type(X), "map_partitions") and hasattr(type(X), "index")


def _whole_rows(X: Any) -> Any:
    """Return a Dask array with every row in one block."""
    if not hasattr(type(X), "rechunk") or not X.ndim:
        raise TypeError(f"Expected a Dask array or data frame of rows; got {X!r}.")
    if np.isnan(X.shape[1:]).any():
        raise ValueError(
            "The number of columns of a Dask array must be known; call its "
            "compute_chunk_sizes() first."
        )
    return X.rechunk(dict.fromkeys(range(1, X.ndim), -1))


def _frozen(function: Callable[..., Any]) -> Any:
    """Return a task that holds a function, and its model, as they are at this call."""
    import cloudpickle
    import dask

    # The copy is made here. A task that unpickled it would import this package in one
    # thread of a worker while another does too, which Python can refuse as a deadlock.
    copy = pickle.loads(cloudpickle.dumps(partial(_call_with, get_config(), function)))
    return dask.delayed(copy, name=f"model-{uuid4().hex}", traverse=False)


def _call_with(config: Any, function: Callable[..., Any], *parts: Any) -> Any:
    with config_context(**config):
        return function(*parts)


def map_lazily(function: Callable[[Any], Any], X: Any, empty: Any = None) -> Any:
    """Return the collection `function(X)`, for a row-wise function, computing nothing.

    A frame gives a series or a frame with its index: Dask cannot always join an array
    back to it. `empty` is the result for no rows. Without it, the function is tried on
    a placeholder row, which also refuses a wrong width at once.
    """
    if empty is None:
        empty = function(placeholder_row(X))[:0]
    names = None
    if hasattr(empty, "iloc"):
        names, empty = list(empty.columns), empty.to_numpy()
    elif not isinstance(empty, np.ndarray):
        raise ValueError(
            "A Dask collection cannot hold polars output; use "
            "set_output(transform='pandas') or 'default'."
        )
    frozen = _frozen(function)
    if _is_frame(X):
        task = partial(_map_to_frame, empty=empty, names=names)
        meta = task(X._meta, None)
        return X.map_partitions(task, frozen, meta=meta, enforce_metadata=False)
    from dask.array import blockwise

    X, axes = _whole_rows(X), tuple(range(0, -empty.ndim, -1))
    result = blockwise(
        *(
            partial(_map_block, empty=empty),
            axes,
            X,
            tuple(range(X.ndim)),
            frozen,
            None,
        ),
        new_axes=dict(zip(axes[1:], empty.shape[1:], strict=True)),
        meta=empty,
    )
    return result if names is None else result.to_dask_dataframe(names)


def _map_block(rows: Any, frozen: Any, empty: Array) -> Array:
    while isinstance(rows, list):  # Dask nests the block in a list for each axis
        (rows,) = rows
    return np.asanyarray(frozen(rows), empty.dtype) if _n_rows(rows) else empty


def _map_to_frame(rows: Any, frozen: Any, empty: Array, names: Any) -> Any:
    import pandas as pd

    values = _map_block(rows, frozen, empty)
    if values.ndim == 2:
        return pd.DataFrame(values, rows.index, names)
    # Parquet needs a definite type, and so does a partition that has no rows.
    plain = np.ma.getdata(values)
    # Other objects than text are integers too large for any such type.
    if values.dtype.kind in "OU" and all(isinstance(x, str) for x in plain[:1]):
        labels = pd.Series(plain, rows.index, pd.StringDtype(na_value=np.nan))
    else:
        labels = pd.Series(plain if plain is values else pd.array(plain), rows.index)
    return labels if plain is values else labels.mask(np.ma.getmaskarray(values))


class Partitions:
    """X, y and the weights, for passes over their partitions.

    Rows are matched by position. If the partitions differ and their sizes are unknown,
    they are counted first, once.
    """

    def __init__(self, X: Any, y: Any, sample_weight: Any) -> None:
        self.columns = [_Parts(X), _Parts(y if is_dask(y) else np.take(*encode(y)))]
        self.constants = [sample_weight]
        if not isinstance(sample_weight, Real | None):
            lazy, self.constants = is_dask(sample_weight), []
            weights = sample_weight if lazy else np.atleast_1d(sample_weight)
            self.columns.append(_Parts(weights))
        self.parts = [column.parts for column in self.columns]
        if not all(self.columns[0].may_pair_with(other) for other in self.columns[1:]):
            self._align()

    def reduce(
        self,
        measure: Callable[[Any, Any, Any], Result],
        join: Callable[[Sequence[Result]], Result],
    ) -> Result:
        """Compute `measure(X, y, sample_weight)` on each, and join those in a tree."""
        constants = self.constants
        frozen = _frozen(lambda *parts: measure(*parts, *constants))
        try:
            return _reduce(frozen, join, *self.parts)
        except _Misaligned:
            self._align()
        return _reduce(frozen, join, *self.parts)

    def _align(self) -> None:
        _count(self.columns)
        rows, *others = self.columns
        for name, other in zip(("y", "sample_weight"), others, strict=False):
            if sum(other.sizes) != sum(rows.sizes):
                raise ValueError(
                    "Found input variables with inconsistent numbers of samples: "
                    f"X has {sum(rows.sizes)} rows and {name} has {sum(other.sizes)}."
                )
        self.parts = [rows.parts, *(other.cut(rows.sizes) for other in others)]


class _Parts:
    """The partitions of a collection, or the one of an array, and their sizes."""

    def __init__(self, data: Any) -> None:
        self.lazy = is_dask(data)
        self.sizes: list[Any]  # NaN where unknown
        # Optimised one by one, X and y would each compute a source that they share,
        # and could come out of it in different partitions or orders.
        if not self.lazy:
            self.parts, self.sizes = [data], [len(data)]
        elif _is_frame(data):
            self.parts = data.to_delayed(optimize_graph=False)
            self.sizes = [np.nan] * len(self.parts)
        else:
            data = _whole_rows(data)
            self.parts = data.to_delayed(optimize_graph=False).ravel().tolist()
            self.sizes = list(data.chunks[0])

    def may_pair_with(self, other: "_Parts") -> bool:
        """Whether nothing known says that the partitions differ."""
        return (
            other.lazy
            and len(self.sizes) == len(other.sizes)
            and not np.nan_to_num(np.subtract(self.sizes, other.sizes)).any()
        )

    def cut(self, sizes: list[int]) -> list[Any]:
        """Return the same rows in partitions of these sizes."""
        import dask

        starts, parts = np.cumsum([0, *self.sizes]), []
        for a, b in pairwise(np.cumsum([0, *sizes]).tolist()):
            if not self.lazy:
                parts.append(self.parts[0][a:b])
                continue
            used = range(starts.searchsorted(a, "right") - 1, starts.searchsorted(b))
            spans = [(max(a - starts[k], 0), b - starts[k]) for k in used]
            parts.append(dask.delayed(_splice)(spans, *(self.parts[k] for k in used)))
        return parts


def _splice(spans: list[tuple[int, int]], *parts: Any) -> Array:
    pieces = [np.asarray(part)[a:b] for part, (a, b) in zip(parts, spans, strict=True)]
    return np.concatenate([piece for piece in pieces if len(piece)] or [np.empty(0)])


def _n_rows(part: Any) -> int:
    return part.shape[0]


def _count(collections: list[_Parts]) -> None:
    """Compute the sizes that are unknown."""
    import dask

    unknown = [each for each in collections if np.isnan(each.sizes).any()]
    sizes = [[dask.delayed(_n_rows)(part) for part in each.parts] for each in unknown]
    for each, found in zip(unknown, dask.compute(*sizes), strict=True):
        each.sizes = found


def _reduce(frozen: Any, join: Callable[..., Any], *columns: list[Any]) -> Any:
    import dask

    level = [
        dask.delayed(_measure_part)(frozen, *parts)
        for parts in zip(*columns, strict=True)
    ]
    while len(level) > 1:
        level = [
            dask.delayed(_join_parts)(join, *level[k : k + _FAN_IN])
            for k in range(0, len(level), _FAN_IN)
        ]
    if (result := level[0].compute()) is None:
        raise ValueError("X has no rows: all its partitions are empty.")
    return result


def _measure_part(frozen: Any, *parts: Any) -> Any:
    if len(set(map(_n_rows, parts))) > 1:
        raise _Misaligned("The partitions of X, y and sample_weight differ in size.")
    return frozen(*parts) if _n_rows(parts[0]) else None


def _join_parts(join: Callable[..., Any], *results: Any) -> Any:
    found = [result for result in results if result is not None]
    return join(found) if found else None
