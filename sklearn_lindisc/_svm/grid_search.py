"""The pieces of a search over C and gamma: shared distances, and the results."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.stats import rankdata

from .._kernels.functions import DistanceKernel, Kernel
from .._utils.arrays import Array, Rows
from .._utils.row_ranking import rank_rows


@dataclass(frozen=True)
class DistanceTable:
    """The distances among all rows, from which every fold and gamma gets its kernel."""

    table: Array
    gamma: float  # at which it was made
    places: Array  # of the caller's rows in it

    @classmethod
    def of(
        cls, X: Rows, codes: Array, gamma: float, memory: float
    ) -> "DistanceTable | None":
        """Return the table for centred rows, if it saves time and fits."""
        n, d = X.shape
        # Short dense rows are multiplied faster than a table is read.
        if 4 * n * n > memory or (isinstance(X, np.ndarray) and d < 48):
            return None
        # In the order that the solver gives its rows, the table is read front to back.
        order = np.lexsort((rank_rows(X), codes))
        return cls(DistanceKernel.tabulate(X[order], gamma), gamma, order.argsort())

    def among(self, rows: Array) -> "DistanceTable":
        """Return the table as a caller who has only some of the rows sees it."""
        return replace(self, places=self.places[rows])

    def kernel(self, gamma: float, rows: Array) -> tuple[Kernel, Array]:
        """Return the RBF kernel, and the points of some of the caller's rows."""
        return DistanceKernel(self.table, gamma / self.gamma), self.places[rows, None]


def results_table(
    cells: list[dict[str, Any]], scores: dict[str, Array], times: Array
) -> dict[str, Any]:
    """Lay out (n_cells, n_folds) measurements as GridSearchCV's `cv_results_`.

    `scores` has them for each metric, and `times` for fitting and for scoring.
    """
    table: dict[str, Any] = {}
    for name, each in zip(("fit_time", "score_time"), times, strict=True):
        table |= {f"mean_{name}": each.mean(axis=1), f"std_{name}": each.std(axis=1)}
    for name in cells[0]:
        values = [cell[name] for cell in cells]
        named = any(isinstance(value, str) for value in values)
        table[f"param_{name}"] = np.ma.masked_array(
            values, False, object if named else None
        )
    table["params"] = cells
    for metric, each in scores.items():
        table |= {f"split{k}_test_{metric}": column for k, column in enumerate(each.T)}
        means = each.mean(axis=1)
        # Rounding keeps the order of a sum from breaking a tie.
        order = np.nan_to_num(-means.round(12), nan=np.inf)
        table |= {
            f"mean_test_{metric}": means,
            f"std_test_{metric}": each.std(axis=1),
            f"rank_test_{metric}": rankdata(order, method="min").astype(np.int32),
        }
    return table
