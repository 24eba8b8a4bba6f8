import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import f as f_distribution
from sklearn.datasets import load_iris
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from support import blobs, seeds

from sklearn_lindisc import FisherDiscriminant, StepwiseSelector
from sklearn_lindisc.stats import report


def wilks(X, y, columns):
    Z = X[:, sorted(columns)]
    means = np.array([Z[y == k].mean(axis=0) for k in np.unique(y)])
    W, T = Z - means[y], Z - Z.mean(axis=0)
    return np.linalg.det(W.T @ W) / np.linalg.det(T.T @ T)


@given(seed=seeds, direction=st.sampled_from(["both", "forward", "backward"]))
def test_each_step_is_the_best_by_determinants(seed, direction):
    X, y = blobs(seed, n=60, d=7, n_classes=3, distance=0.5)
    X = X @ np.random.default_rng(seed).standard_normal((7, 7))
    selector = StepwiseSelector(direction, min_features=0).fit(X, y)
    every = set(range(7))
    chosen = set(every) if direction == "backward" else set()

    def p_value(j):
        ratio = wilks(X, y, chosen - {j}) / wilks(X, y, chosen | {j})
        df = 57 - len(chosen - {j})
        return f_distribution.sf((ratio - 1) * df / 2, 2, df)

    for step in selector.steps_:
        enters = step["action"] == "enter"
        best = min(every - chosen, key=p_value) if enters else max(chosen, key=p_value)
        assert step["column"] == best
        assert_allclose(step["p_value"], p_value(best), rtol=1e-4)
        chosen ^= {best}
        assert_allclose(step["wilks_lambda"], wilks(X, y, chosen), rtol=1e-6)
    assert set(selector.get_support(indices=True)) == chosen
    assert direction == "backward" or all(p_value(j) > 0.05 for j in every - chosen)
    assert direction == "forward" or all(p_value(j) <= 0.1 for j in chosen)


def test_a_feature_that_others_replace_leaves_again():
    rng, y = np.random.default_rng(0), np.arange(400) % 2
    parts = rng.standard_normal((400, 2)) + y[:, None]
    X = np.column_stack([parts.sum(axis=1) + 0.5 * rng.standard_normal(400), parts])
    steps = StepwiseSelector().fit(X, y).steps_
    assert [(s["action"], s["feature"]) for s in steps[::3]] == [
        ("enter", "x0"),
        ("remove", "x0"),
    ]
    assert StepwiseSelector("forward").fit(X, y).support_.all()


@pytest.mark.parametrize("direction", ["both", "backward"])
def test_dependent_columns_and_repeats_change_nothing(direction):
    X, y = load_iris(return_X_y=True)
    counts, selector = np.arange(150) % 3, StepwiseSelector(direction)
    expected = selector.fit(X.repeat(counts, axis=0), y.repeat(counts)).wilks_lambda_
    selector.fit(np.column_stack([X + 1e6, 2.54 * X[:, 2], np.ones(150)]), y, counts)
    assert_allclose(selector.wilks_lambda_, expected, rtol=1e-6)
    assert not selector.support_[5]


def test_a_feature_that_tells_one_class_perfectly_does_not_end_the_steps():
    X, y = load_iris(return_X_y=True)
    steps = StepwiseSelector().fit(np.column_stack([X, y == 0]), y).steps_
    assert steps[0]["column"] == 4
    assert (steps[0]["F"], steps[0]["wilks_lambda"]) == (np.inf, 0)
    assert len(steps) > 2


def test_the_bounds_overrule_the_tests():
    X, y = load_iris(return_X_y=True)
    for direction in "both", "forward", "backward":
        assert StepwiseSelector(direction, max_features=2).fit(X, y).support_.sum() == 2
    assert (
        StepwiseSelector(p_enter=0, p_remove=0, min_features=3).fit(X, y).support_.sum()
        == 3
    )


def test_many_features_go_forward_in_a_pipeline_but_not_backward():
    X, y = blobs(n=40, d=300, distance=0.0)
    X[:, 17] += 4 * y
    selector = StepwiseSelector(p_enter=1e-5)
    assert_array_equal(selector.fit(X, y).get_support(indices=True), [17])
    assert (
        cross_val_score(make_pipeline(selector, FisherDiscriminant()), X, y).mean()
        > 0.9
    )
    with pytest.raises(ValueError, match="forward"):
        StepwiseSelector("backward").fit(X, y)


def test_a_tiny_difference_that_separates_the_classes_is_kept():
    rng, y = np.random.default_rng(0), np.arange(400) % 2
    start = rng.uniform(0, 1e6, 400)
    X = np.column_stack(
        [start, start + rng.normal(3 * y), rng.normal(size=400), start / 3]
    )
    selector = StepwiseSelector("backward").fit(X, y)
    assert selector.support_.tolist() == [True, True, False, False]
    assert_allclose(selector.wilks_lambda_, report(X[:, :2], y).wilks_lambda, rtol=1e-3)
