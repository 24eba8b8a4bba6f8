"""Unusual installs: no cache, a damaged one, no compiler, a changed scikit-learn."""

import pickle

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from support import blobs, public_estimators, run_python, scores

from sklearn_lindisc import SupportVectorMachine
from sklearn_lindisc._utils.callee_pipeline import CalleePipeline

# One small loop stands for all, since compiling a whole fit takes seconds.
LOOP = """if True:
    from sklearn_lindisc._utils.gaps import unit_of
    print(unit_of(3.0, 1.0))
"""


def test_import_and_closed_forms_never_load_the_compiler():
    code = """if True:
        import sys
        from sklearn_lindisc import *
        for kind in FisherDiscriminant, QuadraticDiscriminant, LeastSquaresDiscriminant:
            kind().fit([[0], [1], [3], [4]], [0, 0, 1, 1]).predict([[2]])
        print([name for name in ("numba", "dask", "matplotlib") if name in sys.modules])
    """
    assert run_python(code).strip() == b"[]"


def test_a_callee_leaves_no_slow_code_for_its_callers_to_find():
    def double(x):
        return 2 * x

    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    callee = numba.njit(double, pipeline_class=CalleePipeline, **options)
    assert numba.njit(lambda x: callee(x) + 1)(3) == 7
    (result,) = callee.overloads.values()
    assert not result.library.get_pointer_to_function(result.fndesc.llvm_func_name)


def test_an_install_with_nowhere_to_cache():
    code = """if True:
        import numba.core.caching

        def refuse(self):
            raise PermissionError

        # File modes would not stop the root user, so numba's own probe is failed.
        numba.core.caching._CacheLocator.ensure_cache_path = refuse\n"""
    assert run_python(code + LOOP).strip() == b"3.0"


def test_a_full_disk(tmp_path):
    code = """if True:
        import numba.core.caching

        def full(*args):
            raise OSError(28, "No space left on device")

        numba.core.caching.IndexDataCacheFile._open_for_write = full\n"""
    assert run_python(code + LOOP, NUMBA_CACHE_DIR=str(tmp_path)).strip() == b"3.0"


@pytest.mark.parametrize(("pattern", "kept"), [("*.nbi", 0), ("*.nbc", 1000)])
def test_a_truncated_cache_file_is_survived_and_replaced(tmp_path, pattern, kept):
    run_python(LOOP, NUMBA_CACHE_DIR=str(tmp_path))
    (path,) = tmp_path.rglob(pattern)
    path.write_bytes(path.read_bytes()[:kept])
    for _ in range(2):
        assert run_python(LOOP, NUMBA_CACHE_DIR=str(tmp_path)).strip() == b"3.0"
    assert path.stat().st_size > kept


def test_without_the_compiler_every_model_is_the_same(tmp_path):
    X, y = blobs(n=24, n_classes=3, distance=3)
    models = [*public_estimators(), SupportVectorMachine(kernel="poly")]
    for model in models:
        wanted = {"Cs": 1, "gammas": 1, "effort": 0.0}
        model.set_params(**{k: wanted[k] for k in wanted.keys() & model.get_params()})
    jobs = [(model, X) for model in models]
    jobs.append((SupportVectorMachine(), sparse.csr_array(X * (np.eye(24, 3) > 0))))
    jobs.append((SupportVectorMachine(kernel="linear", C=1e6), X))
    (tmp_path / "jobs").write_bytes(pickle.dumps((jobs, y)))
    code = f"""if True:
        import pathlib, pickle, sys
        jobs, y = pickle.loads(pathlib.Path({str(tmp_path / "jobs")!r}).read_bytes())
        found = [model.fit(X, y).decision_function(X) for model, X in jobs]
        sys.stdout.buffer.write(pickle.dumps(found))
    """
    found = pickle.loads(run_python(code, NUMBA_DISABLE_JIT="1"))
    for (model, rows), actual in zip(jobs, found, strict=True):
        assert_allclose(actual, scores(model, rows, y), atol=1e-3, err_msg=repr(model))


def test_a_fit_without_callbacks_survives_the_loss_of_their_api():
    code = """if True:
        import sklearn.callback, sklearn.linear_model, sklearn.model_selection
        import sklearn.pipeline, sklearn.preprocessing
        del sklearn.callback.CallbackSupportMixin, sklearn.callback.with_callbacks
        from sklearn_lindisc import FisherDiscriminant, OneVsOne
        model = OneVsOne(FisherDiscriminant()).fit([[0], [1], [3], [4]], [0, 0, 1, 1])
        print(model.predict([[5]]))
    """
    assert run_python(code).strip() == b"[1]"
