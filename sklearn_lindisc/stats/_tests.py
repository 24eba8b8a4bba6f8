"""The tests of a discriminant analysis: n rows, c classes and p features.

Each returns lines of statistics, degrees of freedom and a p-value.
"""

import numpy as np
from scipy.special import chdtrc, fdtrc

from .._utils.arrays import Array


def axes_onward(eigenvalues: Array, n: float, c: int, p: int) -> Array:
    """Bartlett's (1938) test that the means agree along each axis and those after."""
    logs, k = np.log1p(eigenvalues)[::-1].cumsum()[::-1], np.arange(eigenvalues.size)
    chi_square, df = (n - 1 - (p + c) / 2) * logs, (p - k) * (c - 1 - k)
    return np.column_stack([np.exp(-logs), chi_square, df, chdtrc(df, chi_square)])


def equal_means(eigenvalues: Array, n: float, c: int, p: int) -> Array:
    """Wilks' lambda with Rao's F, Pillai's trace, and the Hotelling-Lawley trace."""
    q, s, error = c - 1, eigenvalues.size, n - c
    log = np.log1p(eigenvalues).sum()
    t = np.sqrt((p * p * q * q - 4) / (p * p + q * q - 5)) if p * p + q * q > 5 else 1.0
    rao = (error - (p - q + 1) / 2) * t - (p * q - 2) / 2
    pillai, rest = (
        (eigenvalues / (1 + eigenvalues)).sum(),
        (1 / (1 + eigenvalues)).sum(),
    )
    # Each has the statistic, the ratio of explained to unexplained, and two df.
    lines = np.array(
        [
            [np.exp(-log), np.expm1(log / t), p * q, rao],
            [pillai, pillai / rest, p * q, s * (error - p + s)],
            [eigenvalues.sum(), eigenvalues.sum() / s, p * q, s * (error - p - 1) + 2],
        ]
    )
    lines[lines[:, 3] <= 0, 1:] = np.nan
    lines[:, 1] *= lines[:, 3] / lines[:, 2]
    return np.column_stack([lines, fdtrc(lines[:, 2], lines[:, 3], lines[:, 1])])


def equal_covariances(log_determinants: Array, counts: Array, p: int) -> Array:
    """Box's (1949) M, given each class's log-determinant and then the pooled one."""
    c, divisors = counts.size, counts - 1
    M = max(divisors @ (log_determinants[-1] - log_determinants[:-1]), 0.0)
    spread = (1 / divisors).sum() - 1 / divisors.sum()
    chi_square = M * (1 - spread * (2 * p * p + 3 * p - 1) / (6 * (p + 1) * (c - 1)))
    df = p * (p + 1) * (c - 1) / 2
    return np.array([[M, chi_square, df, chdtrc(df, chi_square)]])
