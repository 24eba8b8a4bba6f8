"""From the parameters `kernel`, `gamma`, `degree` and `coef0` to a kernel."""

from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from sklearn.exceptions import PositiveSpectrumWarning

from .._base.param_validation import check_number, check_option
from .._utils.arrays import EPS, Array, Rows
from .._utils.column_statistics import ColumnMoments
from .._utils.threads import tiles
from .._utils.user_warnings import warn
from .functions import (
    CallableKernel,
    DotKernel,
    Kernel,
    LinearKernel,
    PrecomputedKernel,
)

KERNELS = ("linear", "poly", "rbf", "sigmoid", "precomputed")
# Moving the origin leaves these kernels' models unchanged, so their rows are centred.
SHIFT_INVARIANT = ("linear", "rbf")
# These have a gamma, and see a column only in proportion to its variance.
WITH_GAMMA = ("poly", "rbf", "sigmoid")
# Columns with this share of the variance move a kernel value by about as little, which
# no usual C or ridge makes up for.
_UNSEEN = 1e-4
# As a share of a table's range. Less is noise; more is not a matrix of similarities.
_ASYMMETRY = 0.05
# Negative eigenvalues below this share of the largest cost under a point of accuracy,
# in trials with C up to 1000.
_HARMLESS = 0.01


def check_kernel_params(kernel: Any, gamma: Any, degree: Any, coef0: Any) -> None:
    """Raise if a kernel parameter is invalid."""
    if not callable(kernel):
        check_option("kernel", kernel, KERNELS)
    check_number("gamma", gamma, at_least=0, also=("scale", "auto"))
    check_number("degree", degree, at_least=0, integer=True)
    check_number("coef0", coef0)


def resolve_gamma(gamma: Any, variance: Array) -> float:
    """Return gamma as a number, given the weighted variance of each column."""
    if gamma == "scale":
        return 1 / total if (total := float(variance.sum())) > 0 else 1.0
    return 1 / variance.size if gamma == "auto" else float(gamma)


def make_kernel(kernel: Any, gamma: float, degree: int, coef0: float) -> Kernel:
    """Return the kernel for any choice but "precomputed"."""
    if callable(kernel):
        return CallableKernel(kernel)
    if kernel == "linear":
        return LinearKernel()
    return DotKernel(kernel, gamma, int(degree), float(coef0))


def check_square(X: Rows) -> None:
    """Raise unless X can be a precomputed kernel matrix of the training rows."""
    if X.shape[0] != X.shape[1]:
        raise ValueError(
            f"A precomputed kernel must be a square matrix; got shape {X.shape}."
        )


def symmetrised(table: Array) -> Array:
    """Return (K + K.T) / 2, or K itself if that is the same but for rounding."""
    for rows, columns in combinations_with_replacement(tiles(len(table), 256), 2):
        upper = table[rows, columns]
        if np.abs(upper - table[columns, rows].T).max() > 1e-12 * np.abs(upper).max():
            mean = table + table.T
            mean /= 2
            return mean
    return table


def check_mercer(kernel: Kernel, points: Rows) -> bool:
    """Say whether a kernel is an inner product; warn or raise if it is far from one.

    The test is the spectrum on a sample of the points, centred because an intercept
    absorbs constants. The sigmoid kernel is nearly always a little indefinite, and
    works; where negative curvature rivals positive, the fit would be meaningless.
    """
    if kernel.definite:
        return True
    n = points.shape[0]
    sample = points[np.linspace(0, n - 1, min(n, 96)).astype(np.intp)]
    K = kernel.block(sample, sample)
    # Tables are often computed or stored in float32.
    precision = 1e-14 if isinstance(kernel, DotKernel) else 1e-6
    noise = precision * len(K) * np.abs(K).max()
    # A table is averaged with its transpose, which a function cannot cheaply be.
    allowed = _ASYMMETRY * np.ptp(K) if isinstance(kernel, PrecomputedKernel) else 0.0
    if np.abs(K - K.T).max() > max(noise, allowed):
        raise ValueError("The kernel breaks Mercer's condition: it is not symmetric.")
    K = (K + K.T) / 2
    K -= K.mean(axis=0)
    K -= K.mean(axis=1, keepdims=True)
    lowest, highest = np.linalg.eigvalsh(K)[[0, -1]]
    if -lowest <= max(noise, _HARMLESS * highest):
        return bool(-lowest <= noise)
    message = (
        "The kernel breaks Mercer's condition on these rows: its centred matrix has "
        f"eigenvalues from {lowest:.3g} to {highest:.3g}"
    )
    if -lowest > highest / 2:
        raise ValueError(
            f"{message}. A kernel must measure similarity, not distance. For the "
            "sigmoid kernel, standardise the features and lower gamma, or use 'rbf'."
        )
    warn(f"{message}, so the fit may be a local optimum.", PositiveSpectrumWarning)
    return False


def dominant_column(moments: ColumnMoments) -> int | None:
    """Return the column, if any, beside which the others that vary cannot be seen."""
    # A spread within the rounding of the values themselves is none.
    variance = moments.variance
    variance = variance * (np.sqrt(variance) > 4 * EPS * np.abs(moments.mean))
    top = int(variance.argmax())
    largest, variance[top] = variance[top], 0.0
    rest = variance.sum()
    return top if 0 < rest <= _UNSEEN * (largest + rest) else None
