"""Standardised rows for the update loop. Sparse ones are centred only implicitly."""

from dataclasses import dataclass

import numpy as np

from .._utils.arrays import Array, FlatRows, Rows, flatten_rows, shift
from .._utils.column_statistics import ColumnMoments, row_parts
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
