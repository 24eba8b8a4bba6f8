"""A factor of a kernel matrix, by pivoted Cholesky (Fine and Scheinberg, 2001)."""

import numpy as np
from scipy.linalg import lapack, solve_triangular

from .._kernels.functions import Kernel
from .._utils.arrays import Array, Rows, squared_norms
from .._utils.threads import raise_if_cancelled

# Candidates for pivots that are tried at once, so that the work is matrix products.
_CANDIDATES = 128


def low_rank_factor(
    kernel: Kernel, points: Rows, tols: Array, max_rank: int
) -> Array | None:
    """Return Z with Z @ Z.T close to K, or None if that takes too many columns.

    Each row has its own tolerance, since far rows have larger rounding errors.
    """
    unit = tols**-0.5
    residual = kernel.diagonal(points) / tols
    ZT, rank = np.empty((max_rank, residual.size)), 0
    first = residual.mean()
    while (worst := residual.max()) > 1:
        raise_if_cancelled()
        # After a slow start, each column takes about the same share of what is left. So
        # a quarter of the columns show whether the rest would have a chance.
        used = rank / max(max_rank, 1)
        if used > 0.25 and residual.mean() > max(first, 1.0) ** (1 - 0.6 * used):
            return None
        rows = residual.argsort()[-_CANDIDATES:]
        rest = kernel.matrix(points[rows], points) * unit * unit[rows, None]
        rest -= ZT[:rank, rows].T @ ZT[:rank]
        # A pivot far below the worst residual would magnify rounding errors.
        least = max(1.0, 1e-3 * worst)
        L, pivots, count, _ = lapack.dpstrf(rest[:, rows], tol=least, lower=True)
        if not 0 < count <= max_rank - rank:
            return None
        new = solve_triangular(L[:count, :count], rest[pivots[:count] - 1], lower=True)
        ZT[rank : rank + count], rank = new, rank + count
        residual -= squared_norms(new.T)
    return np.divide(ZT[:rank].T, unit[:, None], order="C")
