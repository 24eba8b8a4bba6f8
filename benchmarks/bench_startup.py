"""What a new process waits for: the import, and the first fit."""

import os
import statistics
import tempfile

from .harness import in_new_process

SCRIPT = """
import time
import sklearn.svm
from sklearn.datasets import load_digits

X, y = load_digits(return_X_y=True)
start = time.perf_counter()
import sklearn_lindisc
imported = time.perf_counter()
sklearn_lindisc.{}().fit(X, y)
print(imported - start, time.perf_counter() - imported)
"""


def first_fit():
    print("\n### Start-up, fitting digits\n")
    print("| estimator | import | first fit after installing | in later processes |")
    print("|---|---|---|---|")
    for name in ("SupportVectorMachine", "FisherDiscriminant", "LinearMachine"):
        with tempfile.TemporaryDirectory() as cache:
            env = os.environ | {"NUMBA_CACHE_DIR": cache}
            runs = [in_new_process(SCRIPT.format(name), env).split() for _ in range(4)]
        imports, fits = ([float(run[k]) for run in runs] for k in (0, 1))
        seconds = statistics.median(imports), fits[0], statistics.median(fits[1:])
        print(f"| {name} |", *(f"{value:.2f} s |" for value in seconds))


SUITES = [first_fit]
