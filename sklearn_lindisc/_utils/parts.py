"""Compiled loops whose iterations idle threads may take, without the GIL.

Handing work to a thread through Python takes 0.15 ms, which is as long as many of a
solver's loops. Here a loop is posted on a *board*, which idle threads watch for a
while, and they join within a microsecond. Nobody waits for a thread that has not come.

numba's own parallel loops are no choice for a library: depending on what is installed,
they abort the process when two threads use them, or after a fork.
"""

import functools
from types import FunctionType
from typing import Any

import numpy as np

from .arrays import Array
from .jit import compiled
from .native import add, addresses, call, give_way, read, replace

# A board has a line for each loop that may be posted. Its cells are:
_TAKEN, _UNCLAIMED, _UNFINISHED, _SIZE, _LEAST, _LOOP, _ARGUMENTS, _FAILED = range(8)
# Lines are as long as two cache lines, which processors fetch together.
_CELLS = 16
# A thread watches for this many rounds, about 2 ms. After a longer wait, the time that
# it takes to wake matters little.
_PATIENCE = 2000
_NAMED_LOOP: Any = None


def new_board(n_threads: int) -> Array:
    """Return a board. With no threads, every loop runs in one part."""
    return np.zeros((n_threads, _CELLS), np.int64)


@compiled()
def in_parts(board: Array, n: int, least: int, loop: Any, arguments: Any) -> None:
    """Call `loop(first, last, *arguments)` for parts of range(n), on any threads.

    A part has at least `least` iterations, unless it is the last. How the range is cut
    depends on timing, so the loop's results must not depend on it.
    """
    if n <= least or not len(board):
        loop(0, n, *arguments)
        return
    entry, stored = addresses(loop, arguments)
    if not _run(board, n, least, entry, stored):
        raise MemoryError


def run_in_parts(board: Array, n: int, loop: Any, *arguments: Any) -> None:
    """Do as `in_parts`, from Python."""
    _launcher(loop)(board, n, arguments)


@functools.cache
def _launcher(loop: Any) -> Any:
    # numba can cache a function that names a loop, but not one that is passed it. So
    # each loop gets a copy of `_launch`, in which the name means that loop.
    names = globals() | {"_NAMED_LOOP": loop}
    return compiled()(FunctionType(_launch.__code__, names, f"launch_{loop.__name__}"))


def _launch(board: Array, n: int, arguments: Any) -> None:
    in_parts(board, n, 1, _NAMED_LOOP, arguments)


@compiled()
def _run(board: Array, n: int, least: int, entry: int, stored: int) -> bool:
    k = take_line(board)
    if k < 0:
        return call(entry, 0, n, stored)
    line = board[k]
    line[_SIZE], line[_UNFINISHED], line[_LEAST] = n, n, max(least, 1)
    line[_LOOP], line[_ARGUMENTS], line[_FAILED] = entry, stored, 0
    add(line, _UNCLAIMED, n)
    while read(line, _UNFINISHED):
        if not _run_part(line, len(board)):
            give_way()
    failed = line[_FAILED]
    free_line(board, k)
    return not failed


def count_shares(size: int, least: int) -> int:
    """Return into how many shares to cut a sum, each with totals of its own.

    That depends on the size alone, so the result does not depend on the threads.
    """
    return min(max(size // least // 2 * 2, 1), 8)


@compiled()
def take_line(board: Array) -> int:
    """Mark the first free line as taken, and return its number, or else -1."""
    for k in range(len(board)):
        if replace(board[k], _TAKEN, 0, 1):
            return k
    return -1


@compiled()
def free_line(board: Array, k: int) -> None:
    """Undo `take_line`."""
    add(board[k], _TAKEN, -1)


@compiled()
def _run_part(line: Array, n_threads: int) -> bool:
    """Claim a part of the loop that is posted on a line, and run it, if any is left."""
    left = read(line, _UNCLAIMED)
    # Parts shrink towards the end, so that the threads finish together.
    size = min(max(left // (2 * n_threads), line[_LEAST]), left)
    if not left or not replace(line, _UNCLAIMED, left, left - size):
        return False
    # The loop cannot end without this part, so the line now stays as it is.
    first = line[_SIZE] - left
    if not call(line[_LOOP], first, first + size, line[_ARGUMENTS]):
        line[_FAILED] = 1
    add(line, _UNFINISHED, -size)
    return True


@compiled()
def watch(board: Array, news: Array, heard: int, most_parts: int) -> bool:
    """Run parts until `news[0]` differs from `heard`; say False if they stop coming."""
    n_parts = idle = 0
    while read(news, 0) == heard and n_parts < most_parts:
        for k in range(len(board)):
            while _run_part(board[k], len(board)):
                n_parts, idle = n_parts + 1, 0
        give_way()
        idle += 1
        if idle > _PATIENCE:
            return False
    return True
