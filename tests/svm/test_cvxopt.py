"""cvxopt's interior-point method gets the bounded dual, and its answer is the model."""

import warnings

import cvxopt.solvers
import numpy as np
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from support import blobs

from sklearn_lindisc import SupportVectorMachine as SVM
from sklearn_lindisc import SupportVectorMachineCV


def stored(n, n_classes):
    X, y = blobs(n=n, n_classes=n_classes, distance=1)
    return sparse.csr_array(X), y


def words():
    X = sparse.random_array((600, 3000), density=0.01, rng=0, format="csr")
    return X, np.arange(600) % 2


FITS = {
    "small": (SVM(), blobs(n=200, distance=1)),
    "small pairs": (SVM(), blobs(n=400, n_classes=8)),
    "small sparse pairs": (SVM(), stored(200, 4)),
    "one-vs-rest": (SVM(multi_class="ovr"), blobs(n=200, n_classes=3)),
    "working sets": (SVM(), blobs(n=3000, distance=1)),
    "long rows": (SVM(kernel="poly"), blobs(n=300, d=200, distance=0.1)),
    "sparse": (SVM(), stored(200, 2)),
    "linear": (SVM(kernel="linear"), blobs(n=300, d=10, distance=0.5)),
    "newton": (SVM(kernel="linear"), blobs(n=3000, d=10, distance=0.5)),
    "text": (SVM(kernel="linear"), words()),
    "no memory": (SVM(cache_size=1e-3), blobs(n=200, d=10, distance=0.5)),
}
every_fit = pytest.mark.parametrize(("model", "data"), FITS.values(), ids=FITS)


@pytest.fixture
def calls(monkeypatch):
    """Record the unknowns, bounds, sums and iterations of each programme."""
    found, coneqp = [], cvxopt.solvers.coneqp

    def spy(P, q, G, h, **others):
        result = coneqp(P, q, G, h, **others)
        found.append((len(q), len(h), len(others["b"]), result["iterations"]))
        return result

    monkeypatch.setattr(cvxopt.solvers, "coneqp", spy)
    return found


@every_fit
def test_every_problem_reaches_cvxopt_with_its_bounds(calls, model, data):
    model.fit(*data)
    unknowns, bounds, sums, iterations = np.transpose(calls)
    assert (bounds == 2 * unknowns).all()
    assert (iterations >= 1).all()
    assert sums.sum() >= model.intercept_.size
    alpha = np.abs(model.dual_coef_)
    assert unknowns.sum() >= np.count_nonzero((alpha > 0) & (alpha < model.C))
    assert model.duality_gap_.max() < 1e-9


def test_a_problem_with_no_free_multiplier_reaches_cvxopt_too(calls):
    model = SVM(C=1e-6).fit(*blobs())
    assert (np.abs(model.dual_coef_) == 1e-6).all()
    assert calls[0][-1] >= 1


def test_the_search_gives_cvxopt_its_refit(calls):
    X, y = blobs(n=200, distance=1)
    search = SupportVectorMachineCV([1, 10], [0.1, 1]).fit(X, y)
    by_the_search = calls.copy()
    calls.clear()
    SVM(**search.best_params_).fit(X, y)
    assert by_the_search == calls
    assert calls


@every_fit
def test_a_wrong_answer_from_cvxopt_spoils_the_model(monkeypatch, model, data):
    coneqp = cvxopt.solvers.coneqp

    def wrong(*args, **kwargs):
        result = coneqp(*args, **kwargs)
        noise = np.random.default_rng(0).standard_normal(len(result["x"]))
        return result | {"x": result["x"] + cvxopt.matrix(1e-5 * noise)}

    monkeypatch.setattr(cvxopt.solvers, "coneqp", wrong)
    with warnings.catch_warnings(action="ignore"):
        assert model.fit(*data).duality_gap_.max() > 1e-9


def test_screening_alone_is_not_the_model(monkeypatch):
    def refuse(*args, **kwargs):
        raise ValueError("domain error")

    monkeypatch.setattr(cvxopt.solvers, "coneqp", refuse)
    with pytest.warns(ConvergenceWarning, match="duality gap"):
        SVM().fit(*blobs(n=3000, distance=1))


def test_n_iter_counts_what_happened(calls):
    X, y = blobs(n=200)
    assert SVM(solver="qp").fit(X, y).n_iter_ == sum(call[-1] for call in calls)
    calls.clear()
    model = SVM(solver="smo", warm_start=True).fit(X, y)
    assert model.set_params(tol=0.1).fit(X, y).n_iter_ == 0
    assert not calls
    with pytest.warns(ConvergenceWarning, match="raise max_iter"):
        assert SVM(solver="qp", max_iter=3).fit(X, y).n_iter_ == 3
