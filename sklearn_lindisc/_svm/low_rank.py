"""A factor of a kernel matrix, by pivoted Cholesky (Fine and Scheinberg, 2001)."""

import numpy as np
from scipy.linalg import lapack, solve_triangular

from .._kernels.functions import Kernel
from .._utils.arrays import Array, Rows, squared_norms
from .._utils.threads import raise_if_cancelled

# Candidates for pivots that are tried at once, so that the work is matrix products.
_CANDIDATES = 128


def low_rank_factor(
    kernel: Kernel, points: Rows, tol: float, max_rank: int
) -> Array | None:
    """Return Z with Z @ Z.T within `tol` of K, or None if it needs too many columns."""
    residual = kernel.diagonal(points).copy()
    ZT, rank = np.empty((max_rank, residual.size)), 0
    while (worst := residual.max()) > tol:
        raise_if_cancelled()
        rows = residual.argsort()[-_CANDIDATES:]
        rest = kernel.matrix(points[rows], points) - ZT[:rank, rows].T @ ZT[:rank]
        # A pivot far below the worst residual would magnify rounding errors.
        least = max(tol, 1e-3 * worst)
        L, pivots, count, _ = lapack.dpstrf(rest[:, rows], tol=least, lower=True)
        if not 0 < count <= max_rank - rank:
            return None
        new = solve_triangular(L[:count, :count], rest[pivots[:count] - 1], lower=True)
        ZT[rank : rank + count], rank = new, rank + count
        residual -= squared_norms(new.T)
    return np.ascontiguousarray(ZT[:rank].T)
