"""The fewest weighted errors, as a big-M mixed-integer programme for HiGHS.

For unit rows z_i, minimise sum(weight_i * e_i) over a in [-1, 1]^d and e in {0, 1}^n,
keeping a @ z_i + M_i e_i >= MARGIN, where M_i is large enough to excuse row i.
"""

import functools
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

from .._utils.arrays import Array, Rows
from .._utils.interruptible import interruptibly

# HiGHS takes e_i = 1e-6 for zero, which would excuse a row from a much smaller margin.
MARGIN = 1e-4


@dataclass(frozen=True)
class ErrorBound:
    """What the programme has shown about planes that keep `MARGIN`."""

    plane: Array | None  # one with fewer errors than were given, if found
    lower: float  # none has fewer errors
    finished: bool


def solve_mixed_integer(
    Z: Rows, weights: Array, errors: float, seconds: float
) -> ErrorBound:
    """Look for a plane with fewer than `errors`, or prove that there is none."""
    if not errors:
        return ErrorBound(None, 0.0, True)
    n, d = Z.shape
    unit = weights.min()
    whole = bool(np.allclose(weights / unit, np.round(weights / unit), 0, 1e-9))
    if not whole or weights.max() > 1e4 * unit:
        unit, whole = weights.mean(), False
    costs = np.append(np.zeros(d), np.round(weights / unit, 9))
    # milp takes no starting point, so the known count enters as a constraint.
    ceiling = errors / unit - (0.5 if whole else 1e-5)
    Z = sparse.csr_array(Z)
    excuses = sparse.diags_array(MARGIN + abs(Z).sum(axis=1))
    binary = np.arange(d + n) >= d
    solve = functools.partial(
        milp,
        c=costs,
        integrality=binary,
        bounds=Bounds(binary - 1.0, 1.0),
        constraints=[
            LinearConstraint(sparse.hstack([Z, excuses]), lb=MARGIN),
            LinearConstraint(costs[None], ub=ceiling),
        ],
        options={"time_limit": seconds, "mip_rel_gap": 0.0},
    )
    result = interruptibly(solve)
    plane = None if result.x is None else result.x[:d]
    if result.status == 2:  # infeasible
        return ErrorBound(None, errors, True)
    lower = max(result.mip_dual_bound or 0.0, 0.0)
    if whole:
        lower = np.ceil(lower - 1e-6)
    return ErrorBound(plane, min(abs(float(lower * unit)), errors), result.status == 0)
