"""Problems past the documented limits are refused before they take the memory."""

import subprocess
import sys

import pytest

SCRIPT = """
import resource
import numpy as np
import pytest
from scipy import sparse
from sklearn_lindisc import *

rng = np.random.default_rng(0)

def words(n, d, k=5):
    stored = rng.random(n * k), rng.integers(d, size=n * k), np.arange(n + 1) * k
    return sparse.csr_array(stored, (n, d))

square = np.broadcast_to(np.float32(1), (40_000, 40_000))
cases = [
    (FisherDiscriminant(), square, 2),
    (FisherDiscriminant(), words(4000, 10**6), 1000),
    (QuadraticDiscriminant(), square, 2),
    (QuadraticDiscriminant(), words(5000, 10**6, 100), 2),
    (QuadraticDiscriminant(), words(5000, 10**5), 50),
    (QuadraticDiscriminant(), rng.random((4000, 1000)), 1000),
    (LeastSquaresDiscriminant(), square, 2),
    (LeastSquaresDiscriminant(), rng.random((90_000, 3)), 30_000),
    (LeastSquaresDiscriminant("auto"), words(20_000, 10**5), 2),
    (GeneralizedDiscriminant(), words(20_000, 10**5), 2),
    (PiecewiseLinearDiscriminant(), words(4000, 10**6), 1000),
    (MinimumErrorDiscriminant("exact"), rng.random((10**5, 20)), 2),
    (MinimumErrorDiscriminant(multi_class="ovo"), words(4000, 10**6), 100),
    (KernelFisherDiscriminant(n_basis=50_000), rng.random((10**5, 2)), 2),
]
# Libraries and thread stacks take address space too, so they are loaded first.
PiecewiseLinearDiscriminant().fit(words(20, 5), np.arange(20) % 2)
with open("/proc/self/statm") as file:
    used = int(file.read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**30, used + 2**30))
for model, X, n_classes in cases:
    with pytest.raises(ValueError, match="limit|at most|<= 10000"):
        model.set_params(n_jobs=1).fit(X, np.arange(X.shape[0]) % n_classes)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's address-space limit")
def test_refusals_need_under_a_gigabyte():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)
