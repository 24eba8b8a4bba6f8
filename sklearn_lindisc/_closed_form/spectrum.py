"""The spectrum of the scatter, from which every ridge's fit is known without solving.

It is exact for a small subspace. For many rows of many features it is estimated by
stochastic Lanczos quadrature (Ubaru, Chen and Saad, 2017), alike for any storage.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._utils.arrays import Array
from .._utils.threads import raise_if_cancelled
from .moments import ClassMeans
from .pivoted_cholesky import CholeskyFactor
from .subspace import Subspace

# Each random probe estimates a trace of t to within about sqrt(2 t).
_PROBES = 4
# The steps after which an estimate is made.
_STAGES = 8, 12, 17, 24, 32, 48, 64, 96


@dataclass(frozen=True)
class Spectrum:
    """Eigenvalues of the scaled scatter about the overall mean, with two weightings."""

    values: Array
    counts: Array  # how many eigenvalues each stands for
    # The products of its axes (rows) with orthonormal class targets (columns).
    signal: Array
    within_norm: float  # the sum of the squared entries of the within-class scatter

    def effective_parameters(self, ridges: Any) -> Array:
        """Return the trace of the hat matrix of each ridge."""
        return (self.values / np.add.outer(ridges, self.values)) @ self.counts

    def canonical(self, ridge: float) -> "Spectrum":
        """Turn the targets to this ridge's canonical ones, the best fitted first."""
        scaled = self.signal / np.sqrt(self.values + ridge)[:, None]
        rotation = np.linalg.svd(scaled, full_matrices=False)[2]
        n_targets = max(self.signal.shape[1] - 1, 1)  # the constant is not one
        return replace(self, signal=self.signal @ rotation[:n_targets].T)

    def unexplained(self, ridges: Array) -> Array:
        """Return the share of each target's squares that each ridge's fit leaves."""
        inverses = 1 / np.add.outer(ridges, self.values)
        explained = (inverses * (2 - self.values * inverses)) @ self.signal**2
        return np.maximum(1 - explained, 0.0)


def exact_spectrum(
    subspace: Subspace, total: CholeskyFactor, counts: Array
) -> Spectrum:
    """Decompose the scatter of a subspace, whose factor is `total`."""
    lengths, axes = total.principal_axes(rough=True)
    signal = axes @ (subspace.centred_means.T * np.sqrt(counts))[:, counts > 0]
    gram = subspace.within.T @ subspace.within
    return Spectrum(
        lengths**2, np.ones(lengths.size), signal, float(np.vdot(gram, gram))
    )


def estimated_spectra(moments: ClassMeans, scale: Array) -> Iterator[Spectrum]:
    """Yield ever finer estimates. The coarse ones underrate small ridges."""
    counts, means = moments.counts, moments.centred_means * scale
    targets = _class_targets(moments)
    # Vectors are rows here, since NumPy is slow on arrays of a few columns.
    starts = np.vstack([_random_signs(scale, _PROBES), (targets.T * counts) @ means])
    sizes = np.vecdot(starts, starts)
    sizes[:_PROBES] /= _PROBES
    sizes[_PROBES:] /= (counts @ targets**2).sum()
    is_probe = np.arange(sizes.size) < _PROBES
    norm = within_norm(moments, scale, _PROBES)

    def times(V: Array) -> Array:
        return _scaled(moments.total_times, scale, V)

    for values, shares in _lanczos(times, starts):
        weights = shares * sizes[:, None]
        traces, signal = weights * is_probe[:, None], weights * ~is_probe[:, None]
        pooled = np.sqrt(signal).reshape(-1, 1)
        yield Spectrum(values.clip(0).ravel(), traces.ravel(), pooled, norm)


def within_norm(moments: ClassMeans, scale: Array, n_probes: int = 16) -> float:
    """Estimate the sum of the squares of the scaled within-class scatter's entries."""
    probes, diagonal = (
        _random_signs(scale, n_probes),
        moments.within_squares * scale**2,
    )
    # The diagonal is known exactly, so only the other entries are sampled.
    others = _scaled(moments.within_times, scale, probes) - diagonal * probes
    return float(np.vdot(others, others) / len(probes) + diagonal @ diagonal)


def _scaled(times: Callable[[Array], Array], scale: Array, V: Array) -> Array:
    return np.multiply(times((V * scale).T).T, scale, order="C")


def _random_signs(scale: Array, count: int) -> Array:
    signs, kept = np.zeros((count, scale.size)), np.flatnonzero(scale)
    signs[:, kept] = np.random.default_rng(0).choice([-1.0, 1.0], (kept.size, count)).T
    return signs


def _class_targets(moments: ClassMeans) -> Array:
    """Return the centred class indicators, or a few random mixtures of many."""
    counts, c = moments.counts, moments.counts.size
    targets = np.eye(c, 1 if c == 2 else min(c, _PROBES))
    if c > _PROBES:
        # The signs go to the classes in an order that ignores their names.
        order = np.lexsort((np.square(moments.centred_means).sum(axis=1), counts))
        targets[order[::-1]] = _random_signs(np.ones(c), _PROBES).T
    return targets - counts @ targets / moments.total


def _lanczos(
    times: Callable[[Array], Array], V: Array
) -> Iterator[tuple[Array, Array]]:
    """Yield each row's Gauss nodes and weights, after each of the `_STAGES`."""
    previous, diagonals, links = np.zeros(V.shape), [], []
    for step in range(1, _STAGES[-1] + 1):
        raise_if_cancelled()
        lengths = np.sqrt(np.vecdot(V, V))[:, None]
        V = V / np.where(lengths > 0, lengths, np.inf)
        image = times(V) - lengths * previous
        diagonals.append(np.vecdot(image, V))
        links.append(lengths[:, 0])
        previous, V = V, image - diagonals[-1][:, None] * V
        if step in _STAGES:
            tridiagonal, k = np.zeros((len(V), step, step)), np.arange(step)
            tridiagonal[:, k, k] = np.transpose(diagonals)
            tridiagonal[:, k[1:], k[:-1]] = np.transpose(links[1:])
            values, vectors = np.linalg.eigh(tridiagonal)
            yield values, vectors[:, 0] ** 2
