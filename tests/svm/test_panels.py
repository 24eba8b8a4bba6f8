"""Kernel values from panels, against plain matrix products."""

import subprocess
import sys
from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from support import seeds

from sklearn_lindisc._kernels import functions, products
from sklearn_lindisc._kernels.functions import DotKernel, LinearKernel
from sklearn_lindisc._kernels.links import EXP2, apply_link
from sklearn_lindisc._kernels.panels import _least_panels, suits_panels
from sklearn_lindisc._kernels.terms import list_terms
from sklearn_lindisc._svm.smo import SMO, _KernelCache, _UncachedKernel


def table(rng, n, d, filled):
    """Return rows whose entries are mostly their column's least or greatest."""
    entries = rng.random((n, d)) * (rng.random((n, d)) < filled)
    return entries * rng.choice([-1, 1], d)


@settings(max_examples=40, deadline=None)
@given(
    seed=seeds,
    sizes=st.tuples(*[st.sampled_from([1, 17, 64, 101, 1025])] * 2),
    d=st.sampled_from([1, 7, 130, 400]),
    filled=st.sampled_from([0.0, 0.03, 0.3, 1.0]),
    name=st.sampled_from(["rbf", "poly", "linear"]),
    store=st.sampled_from([np.asarray, sparse.csr_array]),
    dtype=st.sampled_from([np.float64, np.float32]),
)
def test_every_way_to_kernel_values_gives_the_same(
    seed, sizes, d, filled, name, store, dtype
):
    rng = np.random.default_rng(seed)
    rows = table(rng, sum(sizes), d, filled) + (store is np.asarray) * rng.random(d)
    X, Y = np.split(rows, sizes[:1])
    kernel, expected = {
        "rbf": (DotKernel("rbf", 1 / d), np.exp(-cdist(X, Y, "sqeuclidean") / d)),
        "poly": (DotKernel("poly", 1 / d, 3, 0.5), (X @ Y.T / d + 0.5) ** 3),
        "linear": (LinearKernel(), X @ Y.T),
    }[name]
    A, B = (kernel.points(store(part)).astype(dtype) for part in (X, Y))
    coef = rng.standard_normal((sizes[1], 3))
    tol = 100 * np.finfo(dtype).eps * np.abs(expected).max()
    assert_allclose(kernel.block(A, B), expected, atol=tol)
    assert_allclose(kernel.matrix(A, B, np.empty(sizes, dtype)), expected, atol=tol)
    for factor in coef, coef[:, 0]:
        found = kernel.product(A, B, factor)
        assert_allclose(found, expected @ factor, atol=tol * sizes[1] ** 0.5)


@pytest.mark.parametrize(("longest", "n_strips"), [(60_000, 1), (1, 3)])
def test_a_long_product_returns_to_python_between_strips(
    monkeypatch, longest, n_strips
):
    monkeypatch.setattr(products, "_LONGEST", longest)
    monkeypatch.setattr(products, "raise_if_cancelled", asked := Mock())
    A, coef = np.random.default_rng(0).random((700, 5)), np.arange(700.0)
    assert_allclose(products.linked_product(A, A, coef, 2), (A @ A.T) ** 2 @ coef)
    assert_allclose(products.linked_matrix(A, A, 1, np.empty((700, 700))), A @ A.T)
    assert asked.call_count == 2 * n_strips


@pytest.mark.parametrize(("n_sums", "by_panels"), [(10, True), (11, False)])
def test_blas_keeps_products_with_many_columns(monkeypatch, n_sums, by_panels):
    spy = Mock(wraps=products.linked_product)
    monkeypatch.setattr(functions, "linked_product", spy)
    rng, kernel = np.random.default_rng(0), DotKernel("rbf", 0.2)
    A, coef = kernel.points(rng.random((400, 5))), rng.random((400, n_sums))
    assert_allclose(kernel.product(A, A, coef), kernel.block(A, A) @ coef)
    assert spy.called == by_panels


@pytest.mark.parametrize(("dtype", "least"), [(np.float64, -300), (np.float32, -40)])
def test_powers_of_two_are_right_to_the_last_digits(dtype, least):
    x = np.linspace(least + 0.01, 0, 100_003).astype(dtype)
    expected = np.exp2(x.astype(np.longdouble))
    apply_link(x, EXP2)
    assert np.abs(x / expected - 1).max() < 3 * np.finfo(dtype).eps
    ends = np.array([1e-7, 0, least, -1e30, -np.inf], dtype)
    apply_link(ends, EXP2)
    assert_array_equal(ends, [1, 1, 0, 0, 0])


@pytest.mark.parametrize("degree", range(12))
def test_each_degree(degree):
    x = np.linspace(-2, 2, 75)
    expected = x**degree
    apply_link(x, degree)
    assert_allclose(x, expected, rtol=1e-14)


@pytest.mark.parametrize(("usual", "n_terms"), [(7.9, 2), (8.1, 3)])
def test_a_usual_value_is_not_subtracted_from_a_far_smaller_one(usual, n_terms):
    points = np.full((30, 3), usual)
    points[0, 0] = 1.0
    assert list_terms(points, 1).ends[:3].tolist() == [0, n_terms, n_terms + 1]


def test_common_codes_for_missing_cost_the_other_rows_no_digits():
    X = np.random.default_rng(0).standard_normal((200, 4))
    X[100:, 0] = 1e9
    kernel = DotKernel("poly", 1.0, 2)
    K = kernel.block(points := kernel.points(X), points)
    assert_allclose(K[:100, :100], (X[:100] @ X[:100].T) ** 2, atol=1e-12)


@pytest.mark.parametrize(
    ("n", "d", "filled", "suits"),
    [
        *[(90, 5, 1.0, False), (130, 5, 1.0, True)],
        *[(3000, 55, 1.0, True), (3000, 65, 1.0, False)],
        *[(3000, 500, 0.6, True), (3000, 500, 0.75, False)],
    ],
)
def test_blas_keeps_few_rows_and_long_full_ones(n, d, filled, suits):
    points = table(np.random.default_rng(0), n, d, filled)
    assert suits_panels(points, points, 2) == suits


@pytest.mark.parametrize(
    ("n", "d", "filled", "values"),
    [
        *[(3000, 25, 1.0, _UncachedKernel), (3000, 35, 1.0, _KernelCache)],
        *[(3000, 200, 0.05, _UncachedKernel), (3000, 800, 0.01, _KernelCache)],
        *[(1000, 55, 1.0, type(None)), (1000, 65, 1.0, _KernelCache)],
    ],
)
def test_only_dear_kernel_values_are_kept(n, d, filled, values):
    kernel = DotKernel("rbf", 1 / d)
    points = kernel.points(table(np.random.default_rng(0), n, d, filled))
    smo = SMO(kernel, points, 1.0, 1e8, precise=False, reused=False)
    assert type(getattr(smo, "values", None)) is values


def test_lanes_of_the_other_width(tmp_path):
    code = f"""if True:
        import os
        os.environ["NUMBA_CACHE_DIR"] = {str(tmp_path)!r}
        import numpy as np
        from sklearn_lindisc._kernels.functions import DotKernel
        from sklearn_lindisc._utils import simd_lowering
        simd_lowering._BYTES = 384 - simd_lowering._BYTES
        X = np.random.default_rng(0).integers(2, size=(150, 90)) - 0.25
        kernel, coef = DotKernel("rbf", 0.01), np.ones(150)
        points, K = kernel.points(X), np.exp(-0.01 * ((X[:, None] - X) ** 2).sum(2))
        assert np.abs(kernel.product(points, points, coef) - K @ coef).max() < 1e-12
    """
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(("n_listed", "least"), [(10, 34), (362, 2), (363, 1)])
def test_a_thread_takes_more_panels_the_less_each_costs(n_listed, least):
    points = np.random.default_rng(0).standard_normal((n_listed, 2))
    assert _least_panels(list_terms(points, 1), 2) == least
