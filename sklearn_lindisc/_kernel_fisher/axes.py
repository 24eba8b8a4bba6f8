"""Fisher's axes in a kernel's feature space (Mika et al., 1999), by ridge regression.

With p the rows' shares of the weight, the axes that maximise S_b / (S_w + alpha I) are
mixtures of the ridge fits to the centred class indicators Y. Scatters and alpha are per
unit of weight here.
"""

from dataclasses import dataclass

import numpy as np

from .._utils.arrays import Array
from .kernel_pca import KernelComponents


@dataclass(frozen=True)
class KernelAxes:
    """Functions sum(coef * K(basis, x)) + intercept, and the classes along them."""

    coef: Array  # (c - 1, basis)
    intercept: Array
    centres: Array  # (c, c - 1)
    separations: Array  # (c - 1,): Fisher's criterion
    mixing: Array  # (c, c - 1): from the ridge fits to the axes


def kernel_fisher_axes(
    components: KernelComponents, priors: Array, alpha: float
) -> KernelAxes:
    """Return the axes, scaled so that S_w + alpha I is the identity along them."""
    c, inverses = priors.size, components.inverses(alpha)
    cross_products = components.cross_products / np.sqrt(priors)
    weights = cross_products * inverses[:, None]
    explained, rotation = np.linalg.eigh(
        (cross_products.T * components.variances) @ weights
    )
    explained, rotation = explained[:0:-1], rotation[:, :0:-1]
    # Smaller shares of the scatter, between or within classes, are rounding error.
    real = explained > 1e-12
    explained, within = explained * real, np.maximum(1 - explained, 1e-12)
    rotation = rotation * np.where(
        rotation[-1] / priors[-1] ** 0.5 < rotation[0] / priors[0] ** 0.5, -1, 1
    )
    rotation = np.divide(
        rotation, np.sqrt(explained * within), out=np.zeros((c, c - 1)), where=real
    )
    mixing, weights = rotation / np.sqrt(priors)[:, None], weights @ rotation
    coef, intercept = (components.dual @ weights).T, -components.offsets @ weights
    return KernelAxes(coef, intercept, mixing * explained, explained / within, mixing)


def class_functions(axes: KernelAxes, priors: Array) -> Array:
    """Return the (c, c) weights on (axes, 1) of Gaussian classes' log-probabilities."""
    halves = 0.5 * (axes.centres**2).sum(axis=1)
    return np.column_stack([axes.centres, np.log(priors) - halves])
