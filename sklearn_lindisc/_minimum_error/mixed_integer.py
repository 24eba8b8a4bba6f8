"""The fewest weighted errors, as a big-M mixed-integer programme for HiGHS.

For unit rows z_i, minimise sum(weight_i * e_i) over a in [-1, 1]^d and e in {0, 1}^n,
keeping a @ z_i + M_i e_i >= MARGIN, where M_i is large enough to excuse row i.

`milp` takes no starting point, and reports no bound until it has a solution. So one
more binary variable excuses every row at once, at the cost of the errors already known.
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
# For the same reason, it cannot see a row this many times lighter than the errors.
_WEIGHT_RANGE = 1e5


@dataclass(frozen=True)
class ErrorBound:
    """What the programme has shown about planes that keep `MARGIN`."""

    plane: Array | None  # one with fewer errors than were given, if found
    lower: float  # none has fewer errors
    reason: str  # "optimal", "time_limit" or "numerical"


def solve_mixed_integer(
    Z: Rows, weights: Array, errors: float, seconds: float
) -> ErrorBound:
    """Look for a plane with fewer than `errors`, or prove that there is none."""
    if not errors:
        return ErrorBound(None, 0.0, "optimal")
    n, d = Z.shape
    # A better plane gets right each row that alone outweighs the known errors.
    optional = weights < errors
    unit = weights[optional].min(initial=errors)
    visible = bool(errors <= _WEIGHT_RANGE * unit)
    unit = unit if visible else errors / _WEIGHT_RANGE
    costs = np.concatenate([np.zeros(d), weights * optional, [errors]]) / unit
    whole = visible and bool(np.allclose(costs, np.round(costs), 0, 1e-9))
    Z = sparse.csr_array(Z)
    reach = MARGIN + abs(Z).sum(axis=1)
    binary = np.arange(d + n + 1) >= d
    solve = functools.partial(
        milp,
        c=np.round(costs, 9),
        integrality=binary,
        bounds=Bounds(binary - 1.0, np.concatenate([np.ones(d), optional, [1.0]])),
        constraints=LinearConstraint(
            sparse.hstack([Z, sparse.diags_array(reach), reach[:, None]]), lb=MARGIN
        ),
        options={"time_limit": seconds, "mip_rel_gap": 0.0},
    )
    result = interruptibly(solve)
    # The programme always has a solution, so any other status is a failure.
    if result.status not in (0, 1):
        return ErrorBound(None, 0.0, "numerical")
    plane = None if result.x is None or result.x[-1] > 0.5 else result.x[:d]
    lower = max(result.mip_dual_bound or 0.0, 0.0)
    if whole:
        lower = np.ceil(lower - 1e-6)
    elif not visible:
        lower = max(lower - 1.0, 0.0)
    reason = "time_limit" if result.status else "optimal" if visible else "numerical"
    return ErrorBound(plane, min(float(lower * unit), errors), reason)
