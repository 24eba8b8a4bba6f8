"""From the parameters `kernel`, `gamma`, `degree` and `coef0` to a kernel."""

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import PositiveSpectrumWarning

from .._base.param_validation import check_number, check_option
from .._utils.arrays import Array, Rows
from .functions import CallableKernel, DotKernel, Kernel, LinearKernel

KERNELS = ("linear", "poly", "rbf", "sigmoid", "precomputed")
# Moving the origin leaves these kernels' models unchanged, so their rows are centred.
SHIFT_INVARIANT = ("linear", "rbf")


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


def check_mercer(kernel: Kernel, points: Rows) -> None:
    """Raise if a kernel is far from an inner product, and warn if it is not quite one.

    The test is the spectrum on a sample of the points, centred because an intercept
    absorbs constants. The sigmoid kernel is nearly always a little indefinite, and
    works; where negative curvature rivals positive, the fit would be meaningless.
    """
    if kernel.definite:
        return
    n = points.shape[0]
    sample = points[np.linspace(0, n - 1, min(n, 96)).astype(np.intp)]
    K = kernel.block(sample, sample)
    # Tables are often computed or stored in float32.
    noise = 1e-6 * len(K) * np.abs(K).max()
    if np.abs(K - K.T).max() > noise:
        raise ValueError("The kernel breaks Mercer's condition: it is not symmetric.")
    K -= K.mean(axis=0)
    K -= K.mean(axis=1, keepdims=True)
    lowest, highest = np.linalg.eigvalsh(K)[[0, -1]]
    if -lowest <= noise:
        return
    message = (
        "The kernel breaks Mercer's condition on these rows: its centred matrix has "
        f"eigenvalues from {lowest:.3g} to {highest:.3g}"
    )
    if -lowest > highest / 2:
        raise ValueError(
            f"{message}. A kernel must measure similarity, not distance. For the "
            "sigmoid kernel, standardise the features and lower gamma, or use 'rbf'."
        )
    warnings.warn(
        f"{message}, so the fit may be a local optimum.",
        PositiveSpectrumWarning,
        stacklevel=2,
    )
