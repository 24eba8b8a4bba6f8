"""Each switch between routes, on both of its sides; every route ends exact."""

import tracemalloc
from unittest.mock import Mock

import numpy as np
import pytest
from numpy.testing import assert_allclose
from optimality import assert_optimal
from scipy import sparse
from sklearn.preprocessing import scale
from support import blobs

from sklearn_lindisc import SupportVectorMachine as SVM
from sklearn_lindisc._base.multiclass import split_sides
from sklearn_lindisc._kernels import storage
from sklearn_lindisc._kernels.functions import DotKernel
from sklearn_lindisc._svm import (
    batch,
    block_diagonal,
    hessian,
    newton,
    newton_step,
    screening,
    smo,
)
from sklearn_lindisc._svm.batching import choose_batches
from sklearn_lindisc._svm.coordinate_descent import Pace
from sklearn_lindisc._svm.dual import SingleDual
from sklearn_lindisc._svm.route import Form, Screen, choose_algebra, choose_screens
from sklearn_lindisc._utils.cholesky import factor_in_place

SMO, COORDINATES, NEWTON, LOW_RANK = Screen
MEMORY = 2**29


@pytest.mark.parametrize(
    ("shape", "traits", "expected"),
    [
        ((100, 5), "", (SMO, LOW_RANK, SMO)),
        ((100, 5), "stiff", (LOW_RANK, SMO)),
        ((2500, 10), "linear", (SMO, NEWTON)),
        ((2501, 10), "linear", (NEWTON,)),
        ((3000, 299), "linear", (NEWTON,)),
        ((3000, 300), "linear", (SMO, NEWTON)),
        ((3000, 300), "linear sparse", (NEWTON,)),
        ((100, 499), "linear stiff", (NEWTON,)),
        ((100, 500), "linear stiff", (SMO,)),
        ((100, 100), "linear sparse", (SMO, NEWTON)),
        ((100, 101), "linear sparse", (COORDINATES, SMO, NEWTON)),
        ((3000, 1500), "linear sparse", (NEWTON,)),
        ((3000, 1501), "linear sparse", (COORDINATES, NEWTON)),
    ],
)
def test_the_choice_of_screens(shape, traits, expected):
    flags = {name: name in traits for name in ("linear", "sparse", "stiff")}
    assert choose_screens(shape, **flags) == expected


@pytest.mark.parametrize(
    ("shape", "entries", "form", "iterates", "factors"),
    [
        ((1500, 20), None, Form.STORED, False, True),
        ((2500, 20), None, Form.STORED, True, True),
        ((6600, 20), None, Form.STORED, True, True),
        ((6700, 20), None, Form.STORED, True, False),
        ((11_500, 20), None, Form.STORED, True, False),
        ((11_600, 20), None, Form.COMPUTED, True, False),
        ((256, 20), 5120, Form.COMPUTED, False, True),
        ((257, 20), 5140, Form.LOW_RANK, False, False),
        ((1000, 500), 500_000, Form.STORED, False, True),
        ((1001, 500), 500_500, Form.LOW_RANK, False, False),
        ((1000, 10**5), 20_000, Form.COMPUTED, True, True),
    ],
)
def test_the_choice_of_algebra(shape, entries, form, iterates, factors):
    plan = choose_algebra(shape, entries, MEMORY)
    assert (plan.form, plan.patience > 0, plan.may_factor) == (form, iterates, factors)


@pytest.mark.parametrize(
    ("counts", "width", "linked", "n_batched", "tabled"),
    [
        ([1024, 1024], 10, True, 1, False),
        ([1024, 1025], 10, True, 0, False),
        ([2048, 2048, 2049], 10, True, 1, False),
        ([500, 500, 501], 100, True, 1, False),
        ([100, 100, 100], 128, True, 3, False),
        ([100, 100, 100], 129, True, 3, True),
        ([100, 100, 101], 129, True, 1, True),
        ([256, 256, 257], 100, False, 1, True),
        ([50, 50], 10, False, 0, False),
    ],
)
def test_the_choice_of_batches(counts, width, linked, n_batched, tabled):
    sides = split_sides("ovo", len(counts))
    batches = choose_batches(sides, np.array(counts), width, linked, MEMORY)
    assert sum(batch.problems.size for batch in batches) == n_batched
    assert any(batch.tabled for batch in batches) == tabled


@pytest.mark.parametrize(("size", "expected"), [(444, 1), (445, 2)])
def test_a_batch_has_a_limited_number_of_rows(size, expected):
    batches = choose_batches(
        split_sides("ovo", 10), np.full(10, size), 10, True, MEMORY
    )
    assert len(batches) == expected


PARTS = {
    "batch": (batch.BatchDual, "screen"),
    "smo": (screening.Screening, "_by_smo"),
    "working sets": (smo.SMO, "_run_in_working_sets"),
    "stored rows": (smo._KernelCache, "block"),
    "coordinates": (screening.Screening, "_by_coordinates"),
    "newton": (screening.Screening, "_by_newton"),
    "low-rank newton": (screening.Screening, "_by_low_rank_newton"),
    "woodbury": (newton_step, "_by_woodbury"),
    "cholesky": (block_diagonal.BlockDiagonal, "solver"),
    "low rank": (hessian.LowRankHessian, "solver"),
    "gradients": (hessian.IterativeHessian, "solver"),
}


@pytest.fixture
def ran(monkeypatch):
    """Collect the names of the parts that a fit goes through."""
    names = set()

    def watch(name, owner, attribute):
        original = getattr(owner, attribute)

        def watched(*args):
            names.add(name)
            return original(*args)

        monkeypatch.setattr(owner, attribute, watched)

    for name, place in PARTS.items():
        watch(name, *place)
    return names


@pytest.mark.parametrize(
    ("n", "d", "params", "expected"),
    [
        (500, 4, {}, "batch, cholesky"),
        (500, 200, {}, "smo, cholesky"),
        (4000, 4, {}, "smo, working sets, cholesky"),
        (2100, 70, {}, "smo, working sets, stored rows, cholesky"),
        (3000, 70, {"gamma": 0.1}, "smo, working sets, stored rows, gradients"),
        (2600, 10, {"gamma": 3, "C": 2}, "smo, working sets, gradients"),
        (900, 10, {"cache_size": 0.1}, "smo, working sets, gradients"),
        (700, 2, {"C": 1e4}, "batch, smo, low-rank newton, cholesky"),
        (2000, 3, {"C": 2e5}, "low-rank newton, woodbury, cholesky"),
        (200, 20, {"C": 2e5}, "low-rank newton, smo, cholesky"),
        (4000, 10, {"kernel": "linear"}, "newton, cholesky"),
        (4000, 10, {"kernel": "linear", "solver": "qp"}, "low rank"),
    ],
)
def test_each_route_runs_and_is_exact(ran, n, d, params, expected):
    X, y = blobs(n=n, d=d, distance=2 / d**0.5)
    assert_optimal(SVM(**params).fit(X, y), X, y)
    assert ran == set(expected.split(", "))


@pytest.mark.parametrize(
    ("n_classes", "d", "params", "expected"),
    [
        (4, 20, {"C": 1e5}, {"batch"}),
        (4, 20, {"C": np.inf}, {"batch"}),
        (4, 2, {"C": 1e5}, {"batch", "smo"}),
        (2, 20, {"C": 1e5}, {"smo"}),
        (4, 20, {"C": 1e5, "kernel": "linear"}, set()),
    ],
)
def test_pairs_keep_to_a_batch_until_they_reach_a_large_bound(
    ran, n_classes, d, params, expected
):
    X, y = blobs(n=200, d=d, n_classes=n_classes, distance=2.0)
    assert SVM(**params).fit(X, y).duality_gap_.max() < 1e-8
    assert ran & {"batch", "smo"} == expected


@pytest.mark.parametrize(
    ("d", "C", "n_stages"), [(2, 1e8, 1), (2, 1e10, 2), (20, 1e8, 1)]
)
def test_newton_on_a_factor_goes_to_a_large_bound_at_once(monkeypatch, d, C, n_stages):
    stages = []
    bound = SingleDual.bound
    monkeypatch.setattr(
        SingleDual,
        "bound",
        lambda self, upper, ceiling: (
            stages.append(ceiling) or bound(self, upper, ceiling)
        ),
    )
    X, y = blobs(n=1200, d=d, distance=0.5)
    assert SVM(C).fit(X, y).duality_gap_[0] < 1e-3
    assert len(stages) == n_stages
    assert (stages[0] > 1e8) == (d < 20)


@pytest.mark.parametrize(("n", "shared"), [(4999, False), (5000, True)])
def test_threads_share_only_a_large_scatter_of_newtons(monkeypatch, n, shared):
    spy = Mock(wraps=newton_step.sum_over_tiles)
    monkeypatch.setattr(newton_step, "sum_over_tiles", spy)
    X = np.random.default_rng(0).random((n, 100))
    assert_allclose(newton_step._scatter(X), X.T @ X)
    assert spy.called == shared


def test_a_stage_of_newtons_on_which_no_row_changes_sides_takes_one_step(monkeypatch):
    sigmas, step = [], newton.newton_step
    monkeypatch.setattr(
        newton, "newton_step", lambda *args: sigmas.append(args[2].max()) or step(*args)
    )
    X, y = blobs(n=1200, d=2, distance=0.5)
    SVM(1e6).fit(X, y)
    assert sigmas[-1] > sigmas[-2]


@pytest.mark.parametrize(
    ("patient", "violation", "work", "stalled"),
    [
        (False, 0.02, 100, False),
        (False, 0.02, 200, True),
        (True, 0.04, 200, True),
        (True, 0.02, 1900, False),
        (True, 0.02, 2100, True),
    ],
)
def test_when_coordinate_descent_gives_way(patient, violation, work, stalled):
    pace = Pace(patient)
    pace.record(violation, 1, 1)
    pace.record(violation, 1, work)
    assert pace.stalled == stalled


def test_text_takes_coordinate_steps_and_conjugate_gradients(ran):
    X = sparse.random_array((1500, 4000), density=0.004, rng=0, format="csr")
    y = np.arange(1500) % 2
    assert_optimal(SVM(kernel="linear").fit(X, y), X, y)
    assert ran == {"coordinates", "gradients"}


def test_cholesky_takes_over_from_slow_conjugate_gradients(ran):
    X, y = blobs(n=4000, d=12, distance=0)
    assert_optimal(SVM(C=100).fit(X, y), X, y)
    assert {"gradients", "cholesky"} <= ran


def test_a_full_cache_of_rows_is_emptied():
    X, y = blobs(n=3000, d=70, distance=0.2)
    assert_optimal(SVM(gamma=0.1, cache_size=24).fit(X, y), X, y)


@pytest.mark.parametrize(("jitter", "dtype"), [(1.0, np.float32), (1e-3, np.float64)])
def test_only_a_well_conditioned_factor_is_kept_in_float32(monkeypatch, jitter, dtype):
    kept, solver = [], block_diagonal.BlockDiagonal.solver

    def spy(self, extra):
        solve = solver(self, extra)
        kept.append(self.factors.dtype)
        return solve

    monkeypatch.setattr(block_diagonal.BlockDiagonal, "solver", spy)
    X, y = blobs(n=800, d=30, distance=0)
    X[400:] = X[:400] + jitter * X[400:]
    y[400:] = y[:400]
    assert_optimal(SVM(C=10, gamma=0.1).fit(X, y), X, y)
    assert kept[-1] == dtype


@pytest.mark.parametrize(("n", "first"), [(40, 0), (512, 0), (700, 0), (700, 100)])
def test_a_factor_in_panels_is_lapacks(n, first):
    A = np.cov(np.random.default_rng(0).standard_normal((n, 2 * n)))
    expected = np.linalg.cholesky(A)
    A[:, :first] = expected[:, :first]
    assert factor_in_place(A, first)
    assert_allclose(np.tril(A), expected, atol=1e-12)
    assert not factor_in_place(-np.eye(n))


@pytest.mark.parametrize(("levels", "is_sparse"), [(20, False), (100, True)])
def test_standardised_one_hot_rows_become_sparse_points(monkeypatch, levels, is_sparse):
    seen, points = [], DotKernel.points
    monkeypatch.setattr(
        DotKernel, "points", lambda k, X, *a: seen.append(X) or points(k, X, *a)
    )
    codes = np.random.default_rng(0).integers(levels, size=(600, 7))
    X, y = scale(np.eye(levels)[codes].reshape(600, -1)), codes[:, 0] % 2
    assert_optimal(SVM().fit(X, y), X, y)
    assert sparse.issparse(seen[0]) == is_sparse


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
@pytest.mark.parametrize(
    ("levels", "most", "is_sparse"),
    [(20, 2**25, False), (20, 999, True), (100, 2**25, True)],
)
def test_narrow_sparse_rows_become_dense_points(
    monkeypatch, kernel, levels, most, is_sparse
):
    seen, points = [], DotKernel.points
    monkeypatch.setattr(storage, "_MOST_FILLED", most)
    monkeypatch.setattr(
        DotKernel, "points", lambda k, X, *a: seen.append(X) or points(k, X, *a)
    )
    codes = np.random.default_rng(0).integers(levels, size=(300, 7))
    X, y = np.eye(levels)[codes].reshape(300, -1), codes[:, 0] % 2
    model = SVM(kernel=kernel).fit(sparse.csr_array(X), y)
    found = model.decision_function(sparse.csr_array(X))
    assert {sparse.issparse(rows) for rows in seen} == {is_sparse}
    assert sparse.issparse(model.support_vectors_)
    assert_allclose(found, SVM(kernel=kernel).fit(X, y).decision_function(X), atol=1e-7)


def test_a_float32_factor_that_starts_well_is_not_kept_for_ever():
    rng = np.random.default_rng(0)
    X = np.hstack([rng.integers(2, size=(3000, 10)), rng.random((3000, 3))])
    y = rng.integers(2, size=3000)
    assert_optimal(SVM(C=100).fit(X, y), X, y)


@pytest.mark.parametrize(("C", "cache_size"), [(100, 0.1), (1e4, 2)])
def test_a_nearly_singular_programme_beyond_the_cache_is_solved(C, cache_size):
    X, y = blobs(n=1500, distance=1)
    assert_optimal(SVM(C, cache_size=cache_size).fit(X, y), X, y)


def test_working_sets_keep_to_the_cache():
    X, y = blobs(n=3000, d=10, distance=0)
    model = SVM(10, gamma=1, cache_size=8, n_jobs=1).fit(X[:2500], y[:2500])
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 11 * 2**20


@pytest.mark.parametrize(("size", "n_kept"), [(9, 3), (11, 11)])
def test_the_cache_keeps_only_the_moved_rows_of_a_small_working_set(size, n_kept):
    kernel = DotKernel("rbf", 0.1)
    points = kernel.points(blobs(n=100)[0])
    K, cache = kernel.block(points, points), smo._KernelCache(kernel, points, 50, float)
    rows, change, r = np.arange(size), 1.0 * (np.arange(size) < 3), np.zeros(100)
    for _ in range(2):
        assert_allclose(cache.block(rows), K[:size, :size])
        cache.subtract(rows, change, r)
    assert_allclose(r, -2 * K[:3].sum(axis=0))
    assert cache.used == n_kept
