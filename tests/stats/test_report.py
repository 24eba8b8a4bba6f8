"""The tables, against R 4 with MASS 7.3-58 and against their definitions."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.stats import f_oneway
from sklearn.datasets import load_breast_cancer, load_iris, load_wine
from support import blobs, seeds

from sklearn_lindisc import FisherDiscriminant
from sklearn_lindisc.stats import report

X, y = load_iris(return_X_y=True, as_frame=True)


def assert_same_tables(found, expected, skip=(), tol=1e-8):
    for name in found.tables.keys() - {"set_aside", *skip}:
        assert_allclose(
            found.tables[name], expected.tables[name], tol, tol, err_msg=name
        )


def test_iris_has_the_published_values():
    found = report(X, y)
    assert_allclose(found.eigenvalues, [32.191929, 0.285391], atol=5e-7)
    assert_allclose(found.canonical_correlations, [0.984821, 0.471197], atol=5e-7)
    assert_allclose(found.wilks_lambda[0], 0.02343863, atol=5e-9)
    assert_allclose(found.multivariate.values[0, 1:4], [199.14534, 8, 288], atol=5e-6)
    assert_allclose(found.box_m.values[0, :3], [146.66325, 140.94305, 20], atol=5e-6)
    for table, axis in [
        (found.raw_coefficients, [0.8293776, 1.5344731, -2.2012117, -2.8104603]),
        (found.standardised_coefficients, [0.426955, 0.521242, -0.947257, -0.575161]),
        (found.structure_coefficients, [-0.222596, 0.119012, -0.706065, -0.633178]),
    ]:
        assert_allclose(-table.values[:4, 0], axis, atol=5e-7)


# From lda, summary.manova, and lda(CV=TRUE) with equal priors.
MASS = {
    load_wine: (
        [9.081739435, 4.128469046],
        [-0.4033997805, 0.1652545961, -0.3690752564],
        [
            [0.01934090504, 77.61986786, 26, 326],
            [1.705820802, 73.15128214, 26, 328],
            [13.21020848, 82.30976053, 26, 324],
        ],
        [[59, 0, 0], [1, 69, 1], [0, 0, 48]],
    ),
    load_breast_cancer: (
        [3.431144171],
        [1.0755836, -0.0224502246, -0.1172519819],
        [
            [value, 61.53185213, 30, 538]
            for value in (0.2256753474, 0.7743246526, 3.431144171)
        ],
        [[192, 20], [2, 355]],
    ),
}


@pytest.mark.parametrize("load", MASS)
def test_unequal_classes_agree_with_r(load):
    eigenvalues, axis, tests, confusion = MASS[load]
    found = report(*load(return_X_y=True), priors=np.ones(len(confusion)))
    assert_allclose(found.eigenvalues, eigenvalues, rtol=1e-9)
    ours = found.raw_coefficients.values[:3, 0]
    assert_allclose(ours * np.sign(ours @ axis), axis, rtol=1e-7)
    assert_allclose(found.multivariate.values[:, :4], tests, rtol=1e-9)
    assert_array_equal(found.leave_one_out_confusion, confusion)


@given(seed=seeds)
def test_the_tables_describe_fishers_model(seed):
    X, y = blobs(seed, n=50, d=4, n_classes=3)
    found, model = (
        report(X, y),
        FisherDiscriminant(shrinkage=0, unbiased=True).fit(X, y),
    )
    augmented = np.column_stack([X, np.ones(50)])
    assert_allclose(augmented @ found.raw_coefficients, model.transform(X), atol=1e-8)
    assert_allclose(found.centroids, model.transform(model.means_), atol=1e-8)
    assert_allclose(found.distances, model.mahalanobis(model.means_), atol=1e-8)
    scores = augmented @ found.classification_functions
    assert_allclose(np.diff(scores), np.diff(model.decision_function(X)), atol=1e-8)
    test = f_oneway(*(X[y == k] for k in range(3)))
    assert_allclose(found.features.values[:, [1, 4]].T, test, rtol=1e-8)
    total = np.linalg.det(np.cov(X.T) * 49)
    assert_allclose(found.wilks_lambda[0], np.linalg.det(model.within_scatter_) / total)


def test_weights_are_frequencies_and_storage_does_not_matter():
    counts = np.arange(150) % 4
    rows = np.arange(150).repeat(counts)
    expected = report(X.iloc[rows], y.iloc[rows])
    assert_same_tables(report(sparse.csr_array(X), y, counts), expected)
    assert_same_tables(report(X, y, np.full(150, 1 / 150)), report(X, y))
    moved = report(X * [1e-6, 1, 1e8, 1] + [0, 1e7, 0, 0], y)
    in_units = "means", "raw_coefficients", "classification_functions"
    assert_same_tables(moved, report(X, y), in_units, 1e-6)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_constant_and_dependent_columns_are_set_aside_by_name(dtype):
    more = X.assign(mean=X.sum(axis=1) / 3, year=2024, copy=X.iloc[:, 0])
    found = report(more.astype(dtype), y)
    assert found.set_aside.rows == ["mean", "year", "copy"]
    assert found.set_aside["year", "reason"] == "constant"
    assert_same_tables(found, report(X, y), ("means", "features"), 1e-4)


@pytest.mark.parametrize(
    ("rows", "reason"),
    [
        (X.assign(label=y), "'label' is constant within every class"),
        (
            X.assign(shifted=y + X.iloc[:, 0]),
            "combination of 'sepal length (cm)', 'shifted'",
        ),
        (blobs(n=150, d=200)[0], "can support 147 features"),
        (blobs(n=150, d=5000)[0], "can support 147 features"),
        (X * 0, "No feature varies"),
    ],
)
def test_a_test_that_does_not_exist_gives_the_reason_and_no_number(rows, reason):
    found = report(rows, y)
    for table in found.multivariate, found.box_m, found.axis_tests:
        assert not table.values.size
        assert reason in table.notes[0]
    assert found.features.values.shape == (rows.shape[1], 5)
    assert not found.eigenvalues.size
    assert "nan" not in str(found).lower().split()


def test_a_small_class_loses_only_boxs_test():
    found = report(X[:101], y[:101])
    assert "classes [2] is singular" in found.box_m.notes[0]
    assert np.isfinite(found.multivariate).all()
    assert "count above 4" in report(X, y, np.where(y, 3, 0.025)).box_m.notes[0]
    assert found.leave_one_out_confusion[2, 2] == 0 < found.confusion[2, 2]


def test_text_is_aligned_and_html_is_escaped():
    names = ["<script>x</script>", "a\nb", "長さ", "$x$ & y"]
    found = report(X.set_axis(names, axis=1), y.map({0: "<b>", 1: "b", 2: "c"}))
    page = found._repr_html_()
    assert "<script>" not in page
    assert "<b>" not in page
    assert "&lt;script&gt;" in page
    _, *lines = str(found.means).splitlines()
    assert {len(line.replace("長さ", "four")) for line in lines} == {len(lines[0])}
    for table in found.tables.values():
        frame = table.to_frame()
        assert isinstance(frame, pd.DataFrame)
        assert frame.index.tolist() == table.rows
    assert found.means.to_frame().loc["a\nb", "<b>"] == pytest.approx(3.428)


def test_a_wide_table_continues_below():
    text = str(report(*blobs(n=400, n_classes=40)).distances)
    assert max(map(len, text.splitlines())) <= 100
    assert text.count("\n39 ") > 1
