"""Running independent sub-problems: on threads, or wherever joblib sends them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed

from .._utils.threads import map_threads, thread_budget
from .callbacks import Progress


def on_cluster() -> bool:
    """Whether the caller is inside `joblib.parallel_config(backend="dask")`."""
    return type(get_active_backend()[0]).__name__ == "DaskDistributedBackend"


def through_joblib(
    function: Callable[..., Any], tasks: Iterable[tuple[Any, ...]], n_jobs: int | None
) -> Iterator[Any]:
    """Yield `function(*task, Progress())` for each task, in order."""
    calls = (delayed(_work)(function, *task) for task in tasks)
    return Parallel(n_jobs, return_as="generator")(calls)


def _work(function: Callable[..., Any], *task: Any) -> Any:
    return function(*task, Progress())


def _work_alone(function: Callable[..., Any], *task: Any) -> Any:
    with thread_budget():
        return function(*task)


def run_tasks(
    function: Callable[..., Any],
    tasks: Sequence[tuple[Any, ...]],
    progress: Progress,
    *,
    threaded: bool = True,
) -> list[Any]:
    """Return `function(*task, progress)` for each task, on threads or on the cluster.

    The function must release the GIL to gain from threads, and pickle for a cluster.
    It reports one subtask to `progress`; for a cluster that is done here instead.
    """
    if len(tasks) < 2 or not on_cluster():
        return map_threads(
            lambda task: function(*task, progress), tasks, threaded=threaded
        )
    results = []
    for result in through_joblib(_work_alone, [(function, *t) for t in tasks], None):
        results.append(result)
        progress.step("problem")
    return results
