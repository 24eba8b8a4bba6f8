"""Streams of very wide sparse rows, such as hashed text, in the columns seen so far.

The others have no weight. The state of such a stream lists its "columns", in order, and
all its arrays have an entry for each of those alone.
"""

from typing import Any

import numpy as np
from scipy import sparse

from .._utils.arrays import Array, Rows, in_columns, without_empty_columns
from .._utils.threads import map_threads

# With fewer columns than this, passes over all of them cost less than a call's checks.
_WIDE = 10_000


def first_columns(X: Rows) -> Array | None:
    """Return the columns with which a stream begins, or None if it should keep all."""
    wide = X.shape[1] > _WIDE and sparse.issparse(X)
    return np.zeros(1, np.intp) if wide else None


def join_columns(state: dict[str, Any], X: Rows) -> tuple[dict[str, Any], Rows]:
    """Return a state that also has the columns of X, in new arrays, and X in those."""
    X, old = sparse.csr_array(X, dtype=np.float64), state["columns"]
    used = np.zeros(X.shape[1], bool)
    used[old] = used[X.indices] = True
    columns = used.nonzero()[0]
    was_seen = np.zeros(used.size, bool)
    was_seen[old] = True
    # Where each column was. A new one takes any entry, which is then cleared.
    was_seen = was_seen[columns]
    sources, new = np.append(was_seen.cumsum() - 1, old.size), np.flatnonzero(~was_seen)

    def widen(values: Array) -> Array:
        has_intercept = values.shape[-1] > old.size
        wide = values.take(
            sources[: columns.size + has_intercept], axis=-1, mode="clip"
        )
        wide[..., new] = 0.0
        return wide

    weights, average = map_threads(widen, [state["weights"], state["average"]])
    if seen := state["seen"]:
        moments = seen["moments"].items()
        seen = seen | {
            "moments": {k: widen(x) if np.ndim(x) else x for k, x in moments}
        }
        if "held" in seen:
            rows, *rest = seen["held"]
            entries = rows.data, was_seen.nonzero()[0][rows.indices], rows.indptr
            seen["held"] = [
                sparse.csr_array(entries, (rows.shape[0], columns.size)),
                *rest,
            ]
    wide = {"weights": weights, "average": average, "columns": columns, "seen": seen}
    return state | wide, in_columns(X, columns)


def known_part(X: Rows, columns: Array) -> tuple[Rows, Array, Array]:
    """Return X in its own columns, their places in `columns`, and if they are there."""
    width = X.shape[1]
    X, own = without_empty_columns(X)
    own = np.arange(width) if isinstance(own, slice) else own
    places = columns.searchsorted(own).clip(max=columns.size - 1)
    return X, places, columns[places] == own
