"""Many small principal submatrices of one table, as one block-diagonal matrix."""

from typing import Any

import numpy as np

from .._utils.arrays import Array
from .._utils.jit import compiled
from .hessian import Solve


class BlockDiagonal:
    """Block k is `table` at the next `sizes[k]` of `members`, in rows and columns."""

    def __init__(self, table: Array, members: Array, sizes: Array) -> None:
        self.table, self.members, self.sizes = table, members, sizes

    def times(self, x: Array) -> Array:
        out = np.zeros(x.size)
        _add_products(self.table, self.members, self.sizes, x, out)
        return out

    def solver(self, diagonal: Any) -> Solve:
        """Return the solver of this matrix plus a diagonal.

        The answer is finite but wrong for a block that is not positive definite.
        """
        factors = np.empty(self.sizes @ self.sizes)
        diagonal = diagonal + np.zeros(self.members.size)
        _factor(self.table, self.members, self.sizes, diagonal, factors)

        def solve(b: Array) -> Array:
            x = b.copy()
            _substitute(factors, self.sizes, x)
            return x

        return solve


@compiled(reorder=True)
def _add_products(
    table: Array, members: Array, sizes: Array, x: Array, out: Array
) -> None:
    first = 0
    for size in sizes:
        rows, sums = members[first:], out[first:]
        for i in range(size):
            line, factor = table[rows[i]], x[first + i]
            if factor != 0.0:
                for j in range(size):
                    sums[j] += factor * line[np.uintp(rows[j])]
        first += size


# For blocks this small, the cost of calling LAPACK would be most of the time.
@compiled(reorder=True)
def _factor(
    table: Array, members: Array, sizes: Array, diagonal: Array, factors: Array
) -> None:
    """Write each block's Cholesky factor, row by row, with its diagonal inverted."""
    first = corner = 0
    for size in sizes:
        for i in range(size):
            row, line = factors[corner + i * size :], table[members[first + i]]
            for j in range(i + 1):
                above, rest = factors[corner + j * size :], line[members[first + j]]
                for k in range(j):
                    rest -= row[k] * above[k]
                if j < i:
                    row[j] = rest * above[j]
                else:
                    rest += diagonal[first + i]
                    row[i] = 1 / np.sqrt(rest) if rest > 0 else 1e-30
        first += size
        corner += size * size


@compiled(reorder=True)
def _substitute(factors: Array, sizes: Array, x: Array) -> None:
    first = corner = 0
    for size in sizes:
        part = x[first:]
        for i in range(size):
            row, rest = factors[corner + i * size :], part[i]
            for k in range(i):
                rest -= row[k] * part[k]
            part[i] = rest * row[i]
        for i in range(size - 1, -1, -1):
            row = factors[corner + i * size :]
            part[i] = value = part[i] * row[i]
            for k in range(i):
                part[k] -= row[k] * value
        first += size
        corner += size * size
