import pytest

from sklearn_lindisc._kernels import storage


@pytest.fixture(autouse=True)
def sparse_rows_stay_sparse(monkeypatch):
    """Let small, narrow examples reach the routes of wide sparse rows."""
    monkeypatch.setattr(storage, "_MOST_FILLED", 0)
