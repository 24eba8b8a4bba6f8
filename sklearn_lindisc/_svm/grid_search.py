"""The pieces of a search over C and gamma: shared distances, and the results."""

from dataclasses import dataclass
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

    def kernel(self, gamma: float, rows: Array) -> tuple[Kernel, Array]:
        """Return the RBF kernel, and the points of some of the caller's rows."""
        return DistanceKernel(self.table, gamma / self.gamma), self.places[rows, None]


def results_table(
    cells: list[dict[str, Any]], scores: Array, fit_times: Array, score_times: Array
) -> dict[str, Any]:
    """Lay out (n_cells, n_folds) measurements as GridSearchCV's `cv_results_`."""
    table: dict[str, Any] = {}
    for name, times in (("fit_time", fit_times), ("score_time", score_times)):
        table |= {f"mean_{name}": times.mean(axis=1), f"std_{name}": times.std(axis=1)}
    for name in cells[0]:
        values = [cell[name] for cell in cells]
        named = any(isinstance(value, str) for value in values)
        table[f"param_{name}"] = np.ma.masked_array(
            values, False, object if named else None
        )
    table["params"] = cells
    table |= {f"split{k}_test_score": column for k, column in enumerate(scores.T)}
    means = scores.mean(axis=1)
    # Rounding keeps the order of a sum from breaking a tie.
    order = np.nan_to_num(-means.round(12), nan=np.inf)
    return table | {
        "mean_test_score": means,
        "std_test_score": scores.std(axis=1),
        "rank_test_score": rankdata(order, method="min").astype(np.int32),
    }
