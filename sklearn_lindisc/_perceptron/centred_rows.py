"""Standardised rows for the update loop. Sparse ones are centred only implicitly."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._utils.arrays import Array, FlatRows, Rows, flatten_rows, shift
from .._utils.column_statistics import ColumnMoments, column_medians, row_parts
from .._utils.jit import compiled
from .._utils.scaling import Scaling, scale_factors
from .._utils.threads import map_threads


@dataclass(frozen=True)
class CentredRows:
    """The rows `X - centre`. For dense rows, `centre` is zero."""

    X: Rows
    flat: FlatRows
    centre: Array
    centre_products: Array  # X @ centre
    norms_squared: Array  # of the rows of X - centre
    scaling: Scaling  # from the user's rows to X - centre

    @cached_property
    def width(self) -> float:
        """Estimate how many entries of a row differ from their column's median.

        This is what a row costs if stored well. Choices that go by it, and not by what
        is stored, are the same for dense and sparse rows, and at any offset.
        """
        sample = self.X[:33]
        moved = shift(sample, column_medians(sample))
        filled = np.count_nonzero(
            moved if isinstance(moved, np.ndarray) else moved.data
        )
        # One row of the sample is the median itself.
        return max(filled / max(sample.shape[0] - 1, 1), 1.0)


def centre_rows(X: Rows, moments: ColumnMoments | None = None) -> CentredRows:
    """Standardise float64 rows in place by their moments, or take them as they are."""
    d = X.shape[1]
    mean = origin = centre = zeros = np.zeros(d)
    factor = np.ones(d) if moments is None else scale_factors(moments, damp_rare=True)
    if moments is not None:
        mean, origin = moments.mean, moments.origin_for(X)
        if not isinstance(X, np.ndarray):
            X, centre = shift(X, origin, overwrite=True), (mean - origin) * factor
    values, starts, columns = flat = flatten_rows(X)
    products, norms = np.empty((2, X.shape[0]))

    def work(part: slice) -> None:
        rows = values, starts[part.start : part.stop + 1], columns
        _standardise(rows, origin, factor, centre, products[part], norms[part])

    map_threads(work, row_parts(flat, d))
    norms += centre @ centre - 2 * products
    return CentredRows(X, flat, centre, products, norms, Scaling(mean, factor, zeros))


@compiled(reorder=True)
def _standardise(
    rows: FlatRows,
    origin: Array,
    factor: Array,
    centre: Array,
    products: Array,
    norms: Array,
) -> None:
    values, starts, columns = rows
    for i in range(products.size):
        product, norm = 0.0, 0.0
        if columns.size:
            for p in range(starts[i], starts[i + 1]):
                value = values[p] * factor[columns[p]]
                values[p] = value
                product += value * centre[columns[p]]
                norm += value * value
        else:
            row = values[starts[i] : starts[i + 1]]
            for j in range(row.size):
                value = (row[j] - origin[j]) * factor[j]
                row[j] = value
                norm += value * value
        products[i], norms[i] = product, norm
