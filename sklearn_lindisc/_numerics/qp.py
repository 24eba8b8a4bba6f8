"""The boundary to cvxopt: quadratic programmes with one sum constraint and a box.

cvxopt is told the structure. The box adds only a diagonal to the Hessian, and the
equality is one Schur step, so each of its iterations costs one factorisation.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from cvxopt import matrix, solvers

from .arrays import Array
from .curvature import Solve
from .threads import checkpoint


@dataclass(frozen=True)
class QPSolution:
    """cvxopt's last iterate. Its status is not to be trusted, so callers verify."""

    x: Array
    multiplier: float  # of the sum constraint
    slacks: Array  # shape (2, n): of the lower and of the upper bounds
    bound_multipliers: Array  # likewise
    n_iter: int


def _view(vector: Any) -> Array:
    return np.asarray(vector).reshape(-1)


def solve_qp(
    times: Callable[[Array], Array],
    factor: Callable[[Any], Solve],
    linear: Array,
    total: float,
    box: tuple[Array, Array] | None = None,
    gap: float = 0.0,
) -> QPSolution:
    """Minimise x @ P @ x / 2 + linear @ x, with sum(x) = total and x inside `box`.

    `times(x)` is P @ x, and `factor(d)` returns the solver of P + diag(d). With a box,
    x and `linear` should be of order one, and iteration ends at the absolute `gap`.
    """
    n = linear.size

    def accumulate(v: Any, term: Any, alpha: float, beta: float) -> None:
        target = _view(v)
        target[:] = alpha * term + beta * target if beta else alpha * term

    def P(u: Any, v: Any, alpha: float = 1.0, beta: float = 0.0) -> None:
        accumulate(v, times(_view(u)), alpha, beta)

    def G(
        u: Any, v: Any, alpha: float = 1.0, beta: float = 0.0, trans: str = "N"
    ) -> None:
        x = _view(u)
        term = np.concatenate([-x, x]) if trans == "N" else x[n:] - x[:n]
        accumulate(v, term, alpha, beta)

    def kktsolver(scaling: dict[str, Any]) -> Callable[[Any, Any, Any], None]:
        checkpoint()
        di = _view(scaling["di"]).reshape(2, -1)
        weight = di * di
        solve = factor(weight[0] + weight[1] if box else 0.0)
        along = solve(np.ones(n))

        def step(bx: Any, by: Any, bz: Any) -> None:
            x = _view(bx)
            if box:
                z = _view(bz).reshape(2, -1)
                x += weight[1] * z[1] - weight[0] * z[0]
            free = solve(x)
            by[0] = shift = float((free.sum() - by[0]) / along.sum())
            x[:] = free - shift * along
            if box:
                z[0], z[1] = di[0] * (-x - z[0]), di[1] * (x - z[1])

        return step

    result = solvers.coneqp(
        P,
        matrix(linear),
        G if box else None,
        matrix(np.concatenate([-box[0], box[1]])) if box else None,
        A=matrix(1.0, (1, n)),
        b=matrix(float(total)),
        kktsolver=kktsolver,
        options={
            "show_progress": False,
            "abstol": float(gap),
            "reltol": 0.0 if box else 1.0,
            "feastol": 1e-6,
            "maxiters": 60,
        },
    )
    return QPSolution(
        _view(result["x"]),
        result["y"][0],
        _view(result["s"]).reshape(2, -1),
        _view(result["z"]).reshape(2, -1),
        max(result["iterations"], 1),
    )
