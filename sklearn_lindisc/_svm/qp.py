"""The boundary to cvxopt: quadratic programmes with sum constraints and a box.

cvxopt's interior-point method (Vandenberghe, 2010) gets a custom KKT solver. The box
adds only a diagonal to the Hessian, so an iteration costs one factorisation.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from cvxopt import matrix, solvers

from .._utils.arrays import Array
from .._utils.threads import raise_if_cancelled
from .hessian import Solve


class Box(NamedTuple):
    """Bounds on x, with what it takes to scale the programme for cvxopt."""

    low: Array
    high: Array
    gradient: float  # the size of those differences in the gradient that matter
    gap: float  # the duality gap at which to stop


class QPSolution(NamedTuple):
    """cvxopt's last iterate. Its status is not to be trusted, so callers verify."""

    x: Array
    multipliers: Array  # of the sums
    slacks: Array  # shape (2, n): of the lower and of the upper bounds
    bound_multipliers: Array  # their multipliers, in units of `Box.gradient`
    n_iter: int


def _view(vector: Any) -> Array:
    return np.asarray(vector).ravel()


def _operator(forward: Solve, backward: Solve | None = None) -> Callable[..., None]:
    """Wrap a linear map, and its transpose, in cvxopt's calling convention."""

    def apply(
        u: Any, v: Any, alpha: float = 1.0, beta: float = 0.0, trans: str = "N"
    ) -> None:
        term = (backward if backward and trans == "T" else forward)(_view(u))
        target = _view(v)
        target[:] = alpha * term + beta * target if beta else alpha * term

    return apply


def solve_qp(
    times: Callable[[Array], Array],
    factor: Callable[[Any], Solve],
    linear: Array,
    totals: Array,
    sizes: Array,
    box: Box | None = None,
) -> QPSolution:
    """Minimise x @ P @ x / 2 + linear @ x, with given sums, and x inside `box`.

    P is block-diagonal, with blocks of `sizes`, and x sums to `totals` over them.
    `times(x)` is P @ x, and `factor(d)` returns the solver of P + diag(d).
    """
    n, starts = linear.size, sizes.cumsum() - sizes
    # cvxopt's starting point and tolerances assume that x and the gradient are near 1.
    unit = float((box.high - box.low).mean()) if box else 1.0
    gradient = box.gradient if box else 1.0
    ratio = unit / gradient

    def sums(x: Array) -> Array:
        return np.add.reduceat(x, starts)

    def kktsolver(scaling: dict[str, Any]) -> Callable[[Any, Any, Any], None]:
        raise_if_cancelled()
        if box:
            di = _view(scaling["di"]).reshape(2, -1)
            weight = di * di
        solve = factor((weight[0] + weight[1]) / ratio if box else 0.0)
        along = solve(np.ones(n))
        schur = sums(along)

        def step(bx: Any, by: Any, bz: Any) -> None:
            x, y = _view(bx), _view(by)
            if box:
                z = _view(bz).reshape(2, -1)
                x += weight[1] * z[1] - weight[0] * z[0]
            free = solve(x)
            y[:] = (sums(free) - ratio * y) / schur
            x[:] = (free - y.repeat(sizes) * along) / ratio
            if box:
                z[0], z[1] = di[0] * (-x - z[0]), di[1] * (x - z[1])

        return step

    result = solvers.coneqp(
        _operator(lambda x: ratio * times(x)),
        matrix(linear / gradient),
        _operator(lambda x: np.concatenate([-x, x]), lambda z: z[n:] - z[:n]),
        matrix(np.concatenate([-box.low, box.high]) / unit) if box else None,
        A=_operator(sums, lambda y: y.repeat(sizes)),
        b=matrix(totals / unit),
        kktsolver=kktsolver,
        options={
            "show_progress": False,
            "abstol": float(box.gap / (unit * gradient)) if box else 1.0,
            "reltol": 0.0,
            "feastol": 1e-6,
            "maxiters": 60,
        },
    )
    x, y, s, z = (_view(result[name]) for name in "xysz")
    n_iter = max(result["iterations"], 1)
    return QPSolution(
        unit * x, gradient * y, unit * s.reshape(2, -1), z.reshape(2, -1), n_iter
    )
