import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import blobs

from sklearn_lindisc import SupportVectorMachine, SupportVectorMachineCV

CS, GAMMAS = [10.0, 0.1, 1.0], [0.01, "scale"]


@pytest.mark.parametrize(
    ("shape", "search", "params"),
    [
        ({}, {}, {}),
        ({"n": 1400, "d": 50, "distance": 0.3}, {"scoring": "roc_auc"}, {}),
        ({"n_classes": 4}, {"scoring": "f1_macro"}, {"class_weight": "balanced"}),
        ({"n_classes": 3}, {"cv": KFold(4)}, {"multi_class": "ovr", "kernel": "poly"}),
    ],
)
def test_cells_equal_grid_search(shape, search, params):
    X, y = blobs(**{"n": 150, "distance": 1} | shape)
    search = {"cv": 5} | search
    ours = SupportVectorMachineCV(CS, GAMMAS, **search, **params).fit(X, y)
    grid = {"C": CS, "gamma": GAMMAS}
    theirs = GridSearchCV(SupportVectorMachine(**params), grid, **search).fit(X, y)
    assert list(ours.cv_results_) == list(theirs.cv_results_)
    for key, column in theirs.cv_results_.items():
        # Ranks are left out: GridSearchCV lets rounding break ties.
        if key.endswith("test_score") and key != "rank_test_score":
            assert_allclose(ours.cv_results_[key], column, atol=1e-4)
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    assert ours.best_params_ == theirs.best_params_
    assert_allclose(ours.decision_function(X), theirs.decision_function(X))


@pytest.mark.parametrize("kernel", ["linear", "precomputed"])
def test_kernels_without_gamma_with_groups_and_weights(kernel):
    X, y = blobs(n=150, n_classes=3, distance=1)
    X = rbf_kernel(X) if kernel == "precomputed" else sparse.csr_array(X)
    extras = {"groups": np.arange(150) % 7, "sample_weight": 1.0 + np.arange(150) % 4}
    ours = SupportVectorMachineCV(CS, cv=GroupKFold(3), kernel=kernel)
    theirs = GridSearchCV(
        SupportVectorMachine(kernel=kernel), {"C": CS}, cv=GroupKFold(3)
    )
    assert_allclose(
        ours.fit(X, y, **extras).cv_results_["mean_test_score"],
        theirs.fit(X, y, **extras).cv_results_["mean_test_score"],
    )


def test_the_default_grid_is_centred_on_scale():
    X, y = blobs(n=200)
    model = SupportVectorMachineCV().fit(X * 1e3, y)
    gammas = np.unique(model.cv_results_["param_gamma"].data)
    assert gammas[2] == pytest.approx(SupportVectorMachine().fit(X * 1e3, y).gamma_)
    assert model.best_estimator_.duality_gap_ < 1e-8


def test_groups_are_routed():
    X, y = blobs()
    with config_context(enable_metadata_routing=True):
        search = SupportVectorMachineCV(cv=GroupKFold(3)).set_fit_request(groups=True)
        make_pipeline(StandardScaler(), search).fit(X, y, groups=np.arange(60) % 3)
    assert search.n_splits_ == 3


def test_a_failed_cell_scores_nan():
    X, y = blobs(distance=0.2)
    with pytest.warns(FitFailedWarning, match="hard margin"):
        model = SupportVectorMachineCV([np.inf, 1], kernel="linear").fit(X, y)
    assert_array_equal(np.isnan(model.cv_results_["mean_test_score"]), [True, False])
    assert model.C_ == 1
    with pytest.raises(ValueError, match="hard margin"):
        SupportVectorMachineCV([np.inf], kernel="linear").fit(X, y)
