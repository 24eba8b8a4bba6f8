"""The typical sizes of a kernel, which set the units of the SVM dual."""

from dataclasses import dataclass

import numpy as np

from .._kernels.functions import Kernel
from .._utils.arrays import EPS, Rows


@dataclass(frozen=True)
class KernelScale:
    """Typical sizes of a kernel."""

    magnitude: float  # of K(x, x)
    variance: float  # the same about the points' mean
    peak: float  # the largest K(x, x)

    @classmethod
    def of(cls, kernel: Kernel, points: Rows) -> "KernelScale":
        sample = points[:: -(-points.shape[0] // 31)]
        K = kernel.block(sample, sample)
        own = K.diagonal()
        peak = float(np.abs(kernel.diagonal(points)).max())
        # Medians, since a few outliers of a polynomial kernel dwarf the rest.
        magnitude = abs(float(np.sort(own)[own.size // 2])) or peak or 1.0
        distances = np.sort(np.abs(own + own[:, None] - 2 * K), axis=None)
        distance = distances[(distances.size + own.size) // 2 - 1] or distances[-1]
        return cls(magnitude, max(float(distance) / 2, EPS * magnitude), peak)

    @property
    def ceiling(self) -> float:
        """The largest multiplier that suits float32."""
        return 1e4 / self.magnitude

    def suits_float32(self, bound: float) -> bool:
        """Whether seven digits leave the three or four that screening needs."""
        return (
            self.magnitude * bound > 1e-100
            and bound <= self.ceiling
            # An outlier's multiplier stays small, however large the bound.
            and self.peak * min(bound, 1 / self.variance) <= 1e7
            and self.magnitude <= 1e3 * self.variance
            and 1e-4 < self.variance < 1e6
        )
