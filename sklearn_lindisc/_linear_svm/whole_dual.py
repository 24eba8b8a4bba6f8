"""The whole dual of a linear machine with the L2 penalty, solved by cvxopt."""

import numpy as np
from scipy import sparse

from .._svm.qp import solve_dense_qp
from .._utils.arrays import Array, Rows, dense
from .crammer_singer import JointProblem
from .problem import Limits, Problem, Solution

# cvxopt holds several square matrices of this order, and factors one in each iteration.
_MOST_MULTIPLIERS = 5000


def solve_dual(problem: Problem, limits: Limits) -> Solution:
    """Return the model of a two-class problem."""
    signs, costs, n = problem.signs, problem.costs, problem.signs.size
    P = _products(problem.X, np.arange(n), signs[:, None])
    P[np.diag_indices(n)] += problem.squared / (2 * costs)
    sums = sparse.eye_array(0 if problem.squared else n, n)
    A = signs[None][: problem.has_intercept]
    alpha, y, n_iter = solve_dense_qp(P, sums, costs[: sums.shape[0]], A, *limits[:2])
    r, v, low, high = problem.state
    v[:] = (alpha * signs).clip(low, high)
    r[:] = signs - problem.X @ (coef := v @ problem.X)
    return problem.certify(coef, float(y.sum()), n_iter)


def solve_joint_dual(problem: JointProblem, limits: Limits) -> Solution:
    """Return the model of Crammer and Singer. Each other class has a multiplier."""
    codes, (n, size) = problem.codes, problem.V.shape
    rows, rivals = np.nonzero(codes[:, None] != np.arange(size))
    _check_size(rows.size)
    leads = np.eye(size)[codes[rows]] - np.eye(size)[rivals]
    sums = sparse.kron(sparse.eye_array(n), np.ones((1, size - 1)))
    # The last class's sum follows from the others, and its intercept is zero.
    A = leads.T[: (size - 1) * problem.has_intercept]
    P = _products(problem.X, rows, leads)
    alpha, y, n_iter = solve_dense_qp(P, sums, problem.costs, A, *limits[:2])
    alpha = alpha.clip(0)
    alpha /= np.maximum(sums @ alpha / problem.costs, 1)[rows]
    problem.V[:] = sums @ (alpha[:, None] * leads)
    W, b = problem.V.T @ problem.X, np.pad(y, (0, size - y.size))
    return problem.certify(W, b, problem.residuals(W, b), n_iter)


def _products(X: Rows, rows: Array, leads: Array) -> Array:
    _check_size(rows.size)
    return dense(X @ X.T)[np.ix_(rows, rows)] * (leads @ leads.T)


def _check_size(count: int) -> None:
    if count > _MOST_MULTIPLIERS:
        raise ValueError(
            f"solver='qp' takes {_MOST_MULTIPLIERS} multipliers at most, and this "
            f"problem has {count}. Use solver='auto', which finds the same model."
        )
