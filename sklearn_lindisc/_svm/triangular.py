"""Solving with a Cholesky factor in place, for a vector that may have more digits.

Each takes the rows in strips. Threads share the part of a strip that lies left of the
diagonal, which is most of the work.
"""

from .._utils.arrays import Array
from .._utils.jit import compiled
from .._utils.parts import in_parts

_STRIP = 128
# Threads take a strip's columns in runs of this many.
_RUN = 128


@compiled()
def solve_lower(board: Array, L: Array, x: Array) -> None:
    """Replace x by the solution of L @ y = x."""
    for top in range(0, len(L), _STRIP):
        stop = min(top + _STRIP, len(L))
        if top:
            in_parts(board, stop - top, 8192 // top + 1, _subtract_dots, (L, top, x))
        substitute(L, top, stop, top, x)


@compiled(reorder=True)
def substitute(L: Array, top: int, stop: int, left: int, x: Array) -> None:
    """Solve the rows from `top` up to `stop`, counting the columns from `left` on."""
    known = x[left:]
    for i in range(top, stop):
        line, rest = L[i, left:], x[i]
        for k in range(i - left):
            rest -= line[k] * known[k]
        x[i] = rest / L[i, i]


@compiled(reorder=True)
def _subtract_dots(first: int, last: int, L: Array, top: int, x: Array) -> None:
    for i in range(top + first, top + last):
        total = 0.0
        for k in range(top):
            total += L[i, k] * x[k]
        x[i] -= total


@compiled(reorder=True)
def solve_upper(board: Array, L: Array, x: Array) -> None:
    """Replace x by the solution of L.T @ y = x."""
    for top in range((len(L) - 1) // _STRIP * _STRIP, -1, -_STRIP):
        stop, rest = min(top + _STRIP, len(L)), x[top:]
        for i in range(stop - 1, top - 1, -1):
            line = L[i, top:]
            x[i] = value = x[i] / L[i, i]
            for k in range(i - top):
                rest[k] -= line[k] * value
        if top:
            in_parts(board, top // _RUN, 2, _subtract_lines, (L, top, stop, x))


@compiled(reorder=True)
def _subtract_lines(
    first: int, last: int, L: Array, top: int, stop: int, x: Array
) -> None:
    rest = x[first * _RUN : last * _RUN]
    for i in range(top, stop):
        line, value = L[i, first * _RUN :], x[i]
        for k in range(rest.size):
            rest[k] -= line[k] * value
