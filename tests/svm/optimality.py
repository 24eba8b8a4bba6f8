"""Checks of a fitted SVM that use only its public attributes."""

from fractions import Fraction

import numpy as np
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import pairwise_kernels


def assert_optimal(model, X, y, weights=1.0, tolerance=1e-8):
    """Recompute the duality gap and the KKT conditions from public attributes."""
    v, signs, upper = model.dual_coef_[0], 2.0 * y - 1, model.C * weights
    params = model.get_params() | {"gamma": model.gamma_}
    K = pairwise_kernels(
        X, model.support_vectors_, model.kernel, filter_params=True, **params
    )
    values = K @ v + model.intercept_
    assert_allclose(model.decision_function(X), values, atol=1e-7)
    norm = v @ K[model.support_] @ v
    dual = np.abs(v).sum() - norm / 2
    primal = norm / 2 + np.sum(upper * (1 - signs * values).clip(min=0))
    assert abs(primal - dual) <= tolerance * primal
    assert model.duality_gap_[0] <= tolerance
    assert_allclose(model.dual_objective_, dual, rtol=1e-9)
    alpha = np.zeros(len(y))
    alpha[model.support_] = v * signs[model.support_]
    assert (alpha >= 0).all()
    assert (alpha <= upper * (1 + 1e-12)).all()
    assert abs(v.sum()) <= 1e-11 * alpha.sum()
    assert (signs * values)[alpha > 0].max() <= 1 + 1e-7
    assert (signs * values)[alpha < upper * (1 - 1e-12)].min(initial=1) >= 1 - 1e-7


def true_gap(model, X, y):
    """Return the relative duality gap of a linear or cubic model, by fractions."""
    exact = np.vectorize(Fraction, otypes=[object])
    X, v, signs = exact(X), exact(model.dual_coef_[0]), 2 * y - 1
    if model.kernel == "linear":
        w = exact(model.coef_[0])
        summed = v @ X[model.support_]
        values, primal_norm, dual_norm = X @ w, w @ w, summed @ summed
    else:
        products = Fraction(model.gamma_) * X @ X[model.support_].T
        values = (products + Fraction(model.coef0)) ** 3 @ v
        primal_norm = dual_norm = v @ values[model.support_]
    losses = np.maximum(1 - signs * (values + Fraction(model.intercept_[0])), 0)
    primal = primal_norm / 2 + Fraction(model.C) * losses.sum()
    return float(1 - (np.abs(v).sum() - dual_norm / 2) / primal)
