import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm
from sklearn.datasets import load_digits, load_iris, load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from support import LINE, SIDES, blobs, scores, seeds

from sklearn_lindisc.fisher import FisherDiscriminant

IRIS = load_iris(return_X_y=True)


def unequal(seed=0):
    """Return two classes of different sizes and spreads."""
    X, y = blobs(seed, n=120, n_classes=3)
    return X * np.where(y == 0, 0.5, 1.5)[:, None], (y > 0).astype(int)


def test_the_figures_of_1936():
    model = FisherDiscriminant().fit(IRIS[0][:100], IRIS[1][:100])
    published = [-0.0311511, -0.1839075, 0.2221044, 0.3147370]
    assert_allclose(model.direction_, published, atol=1e-6)
    assert model.criterion_ == pytest.approx(1.05341, abs=1e-5)


def test_the_first_axis_of_mass():
    model = FisherDiscriminant(unbiased=True).fit(*IRIS)
    published = [0.8293776, 1.5344731, -2.2012117, -2.8104603]
    assert_allclose(-model.scalings_[:, 0], published, atol=1e-7)
    assert model.explained_variance_ratio_[0] == pytest.approx(0.9912, abs=1e-4)


def test_the_line():
    model = FisherDiscriminant().fit(LINE, SIDES)
    assert_allclose([model.coef_[0, 0], model.intercept_[0]], [6, -18])
    assert_allclose(model.predict_log_proba([[10], [1000]])[:, 0], [-42, -5982])


@pytest.mark.parametrize("data", [IRIS, load_wine(return_X_y=True), unequal()])
@pytest.mark.parametrize("skewed", [False, True])
def test_agreement_with_scikit_learn(data, skewed):
    X, y = data
    ranks = np.unique(y) + 1
    priors = ranks / ranks.sum() if skewed else None
    ours = FisherDiscriminant(priors=priors).fit(X, y)
    theirs = LinearDiscriminantAnalysis(priors=priors).fit(X, y)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-10)
    assert_allclose(abs(ours.transform(X)), abs(theirs.transform(X)), atol=1e-8)
    for name in ("coef_", "intercept_", "means_", "explained_variance_ratio_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-8)


@given(seed=seeds)
def test_no_direction_has_a_larger_criterion(seed):
    model = FisherDiscriminant().fit(*unequal(seed))

    def criterion(w):
        return w @ model.between_scatter_ @ w / (w @ model.within_scatter_ @ w)

    assert criterion(model.direction_) == pytest.approx(model.criterion_)
    steps = np.random.default_rng(seed).standard_normal((20, 3))
    for step in steps * np.geomspace(1e-5, 1, 20)[:, None]:
        assert criterion(model.direction_ + step) < model.criterion_


def test_the_scatters_add_up_to_the_total():
    X, y = IRIS
    model = FisherDiscriminant().fit(X, y)
    total = len(X) * np.cov(X.T, bias=True)
    assert_allclose(model.within_scatter_ + model.between_scatter_, total)
    whitened = model.scalings_.T @ model.within_scatter_ @ model.scalings_
    assert_allclose(whitened, len(X) * np.eye(2), atol=1e-10)


@pytest.mark.parametrize("unbiased", [False, True])
@pytest.mark.parametrize("rule", ["midpoint", "mean", "prior"])
def test_threshold_formulas(rule, unbiased):
    X, y = unequal()
    model = FisherDiscriminant(threshold=rule, unbiased=unbiased).fit(X, y)
    projected = X @ model.direction_
    middle = (projected[y == 0].mean() + projected[y == 1].mean()) / 2
    prior = middle - np.log(2) / (len(y) - 2 * unbiased)
    expected = {"midpoint": middle, "mean": projected.mean(), "prior": prior}
    assert model.threshold_ == pytest.approx(expected[rule])
    assert_array_equal(model.predict(X), projected > model.threshold_)


@given(seed=seeds)
@pytest.mark.parametrize("priors", [(1, 1), (1, 30), (30, 1), (1e6, 1)])
def test_no_cut_has_less_error_than_bayes(seed, priors):
    X, y = unequal(seed)
    model = FisherDiscriminant(threshold="bayes", priors=priors).fit(X, y)
    projected = X @ model.direction_
    low, high = ((projected[y == k].mean(), projected[y == k].std()) for k in (0, 1))

    def error(cut):
        return model.priors_ @ [norm.sf(cut, *low), norm.cdf(cut, *high)]

    cuts = projected.mean() + np.linspace(-20, 20, 2001) * projected.std()
    assert error(model.threshold_) <= error(cuts).min() * (1 + 1e-9)


@pytest.mark.parametrize("X", [SIDES[:, None], np.ones((6, 1)), np.eye(6, 9)])
def test_bayes_on_degenerate_rows(X):
    assert np.isfinite(scores(FisherDiscriminant(threshold="bayes"), X, SIDES)).all()


@pytest.mark.parametrize("rule", ["mean", "bayes"])
def test_two_class_rules_point_to_the_wrapper(rule):
    with pytest.raises(ValueError, match="OneVsOne"):
        FisherDiscriminant(threshold=rule).fit(*IRIS)


def test_bayes_streams_but_cannot_start_midway():
    X, y = blobs(n=9000)
    model = FisherDiscriminant(threshold="bayes")
    whole = model.fit(X, y).threshold_
    model.fit(X[:50], y[:50]).partial_fit(X[50:], y[50:])
    assert model.threshold_ == pytest.approx(whole)
    model = FisherDiscriminant().fit(X, y).set_params(threshold="bayes")
    with pytest.raises(ValueError, match="between batches"):
        model.partial_fit(X, y)


def test_midpoint_is_equal_priors():
    X, y = load_wine(return_X_y=True)
    assert_allclose(
        FisherDiscriminant(threshold="midpoint").fit(X, y).predict_proba(X),
        FisherDiscriminant(priors=[1, 1, 1]).fit(X, y).predict_proba(X),
    )


def test_priors_by_label_and_a_zero_prior():
    X, y = IRIS[0], np.array(["c", "a", "b"])[IRIS[1]]
    model = FisherDiscriminant(priors={"c": 0, "a": 3, "b": 1, "d": 9}).fit(X, y)
    assert_allclose(model.priors_, [0.75, 0.25, 0])
    assert set(model.predict(X)) == {"a", "b"}
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)


@pytest.mark.parametrize(
    "priors", [[1, 1], [1, 1, -1], [0, 0, 0], [1, 1, np.nan], {0: 1}]
)
def test_bad_priors(priors):
    with pytest.raises(ValueError, match="priors"):
        FisherDiscriminant(priors=priors).fit(*IRIS)


@pytest.mark.parametrize("d", [5, 70])
@pytest.mark.parametrize("shrinkage", [0.3, 1.0, "auto"])
def test_shrinkage_is_toward_the_diagonal_in_any_units(d, shrinkage):
    X, y = blobs(n=30, d=d)
    X += X[:, :1]
    model = FisherDiscriminant(shrinkage=shrinkage).fit(X, y)
    S, amount = model.within_scatter_, model.shrinkage_
    assert 0 < amount < 1 if shrinkage == "auto" else amount == shrinkage
    target = S.diagonal()
    if shrinkage == "auto":
        rarity = np.ptp(X, axis=0) ** 2 / X.var(axis=0) + 200
        target = target * rarity * np.mean(1 / rarity)
    blended = (1 - amount) * S + amount * np.diag(target)
    assert_allclose(blended @ model.direction_, model.means_[1] - model.means_[0])
    rescaled = X * np.geomspace(1e-9, 1e9, d)
    assert_allclose(scores(model, rescaled, y), model.decision_function(X))


@pytest.mark.parametrize("n_factors", [0, 5])
def test_wide_rows_are_as_accurate_as_shrunk_lda(n_factors):
    X, y = blobs(n=1060, d=200, n_classes=3, distance=0.35)
    rng = np.random.default_rng(0)
    X += rng.standard_normal((1060, n_factors)) @ rng.standard_normal((n_factors, 200))
    ours = FisherDiscriminant().fit(X[:60], y[:60])
    theirs = LinearDiscriminantAnalysis("lsqr", "auto").fit(X[:60], y[:60])
    assert ours.shrinkage_ > 0
    assert ours.score(X[60:], y[60:]) > theirs.score(X[60:], y[60:]) - 0.02


def test_few_digits_are_as_accurate_as_shrunk_lda():
    X, y = load_digits(return_X_y=True)
    X = np.c_[X, X**2, np.sqrt(X)]
    ours, theirs = (
        np.mean([e.fit(X[k::15], y[k::15]).score(X, y) for k in range(3)])
        for e in (FisherDiscriminant(), LinearDiscriminantAnalysis("lsqr", "auto"))
    )
    assert ours > theirs - 0.02


def test_a_column_that_marks_one_class_leaves_the_others_their_rule():
    X, y = IRIS
    model = FisherDiscriminant().fit(np.c_[X, y == 0], y)
    assert model.shrinkage_ == 0
    assert_allclose(
        model.boundary(1, 2)[0][:4],
        FisherDiscriminant().fit(X, y).boundary(1, 2)[0],
        rtol=1e-7,
    )


def test_transform_names_its_columns():
    X, y = load_iris(return_X_y=True, as_frame=True)
    model = FisherDiscriminant(1).set_output(transform="pandas")
    frame = model.fit_transform(X, y)
    assert list(frame.columns) == ["fisherdiscriminant0"]
    assert_allclose(frame, FisherDiscriminant().fit_transform(X, y)[:, :1])
    assert_array_equal(model.predict(X), FisherDiscriminant().fit(X, y).predict(X))
    with pytest.raises(ValueError, match="n_components=3"):
        FisherDiscriminant(3).fit(X, y)


def test_an_axis_that_separates_nothing_is_zero():
    X = np.random.default_rng(0).standard_normal((20, 3))
    X = np.vstack([X, X + 1, X + 2])
    model = FisherDiscriminant().fit(X, np.arange(60) // 20)
    assert_allclose(model.explained_variance_ratio_, [1, 0])
    assert not model.scalings_[:, 1].any()


def test_a_refit_leaves_no_two_class_attribute():
    model = FisherDiscriminant().fit(LINE, SIDES).fit(*IRIS)
    assert not hasattr(model, "direction_")
