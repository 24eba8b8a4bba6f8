"""Choosing how to solve an SVM dual, from its shape alone. Nothing here computes."""

import enum
from typing import NamedTuple

# Below this many rows, calls cost more than arithmetic.
SMALL = 2500
# Past this value of C times the kernel's variance, pair steps crawl, and bounds so far
# above the multipliers would spoil the scaling of the programme.
STIFF = 1e5
# Past this value of C times the largest kernel value, sums over the multipliers have
# lost too many digits to give the weights.
LOSSY = 1e10
# The most products that conjugate gradients may take for one iteration of cvxopt's.
_MOST_PRODUCTS = 400


class Screen(enum.Enum):
    """A cheap method that finds which multipliers end on a bound."""

    SMO = enum.auto()
    COORDINATE_DESCENT = enum.auto()
    NEWTON = enum.auto()  # on the primal of the linear kernel
    LOW_RANK_NEWTON = enum.auto()  # the same, on a factor of another kernel's matrix


def choose_screens(
    shape: tuple[int, int], *, linear: bool, sparse: bool, stiff: bool
) -> tuple[Screen, ...]:
    """Return the screens to try. Each takes over for good if the one before stalls."""
    n, d = shape
    if not linear:
        # The factor exists only for smooth kernels in few dimensions.
        last = Screen.LOW_RANK_NEWTON, Screen.SMO
        return last if stiff else (Screen.SMO, *last)
    # Nearly orthogonal rows, such as text, suit steps along single coordinates.
    first = (Screen.COORDINATE_DESCENT,) if sparse and d > min(n, 1500) else ()
    # A Newton step costs d**2 a row, unless sparse rows make it a few products.
    affordable = d < max(n, 500)
    if (n > SMALL and (sparse or n > 10 * d)) or (affordable and stiff):
        return *first, Screen.NEWTON
    return (*first, Screen.SMO, Screen.NEWTON) if affordable else (*first, Screen.SMO)


class Form(enum.Enum):
    """How the kernel among the rows in doubt is multiplied by a vector."""

    LOW_RANK = enum.auto()  # through a few features, in whose space it is also solved
    STORED = enum.auto()
    COMPUTED = enum.auto()  # from the points, each time


class Algebra(NamedTuple):
    """How the linear systems of cvxopt's iterations are solved."""

    form: Form
    patience: int  # the products that conjugate gradients get; none means Cholesky
    may_factor: bool  # whether Cholesky takes over after that


def choose_algebra(
    shape: tuple[int, int], entries: int | None, memory: float
) -> Algebra:
    """Choose for points of some shape; `entries` is their size, if linear."""
    m, d = shape
    if entries is not None and max(2 * d, 256) < m <= _most_low_rank_rows(d, memory):
        return Algebra(Form.LOW_RANK, 0, False)
    # Times are in nanoseconds, on one core. Only their ratios matter.
    form, product, block = Form.STORED, m * m / 5, 0.0
    if entries is not None and 2 * entries < product:
        form, product, block = Form.COMPUTED, 2 * entries, 5.0 * m * m
    elif 4 * m * m > memory:
        form = Form.COMPUTED
    if m > _most_factored_rows(memory):
        return Algebra(form, _MOST_PRODUCTS, False)
    # Conjugate gradients are tried for as long as they could still be the faster. A
    # programme takes about six iterations, and none takes much under ten products.
    cholesky = m**3 / 200 + 3 * m * m + block
    patience = min(int(cholesky / (product + 3e4) / 6), _MOST_PRODUCTS)
    return Algebra(form, patience if patience >= 10 else 0, True)


def max_qp_rows(d: int, linear: bool, memory: float) -> int:
    """Return for how many rows a direct method fits in `memory` bytes."""
    return max(_most_factored_rows(memory), linear * _most_low_rank_rows(d, memory))


def _most_factored_rows(memory: float) -> int:
    return max(int((memory / 12) ** 0.5), 16)  # the triangle, and its square factor


def _most_low_rank_rows(d: int, memory: float) -> int:
    # Three copies of the rows, and about sixty vectors of cvxopt's and ours.
    rows = int(memory / (24 * d + 480))
    return rows if rows > 2 * d else 0
