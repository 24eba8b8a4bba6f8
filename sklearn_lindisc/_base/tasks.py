"""The one loop over a fit's two-class problems or folds: on threads, or via joblib."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed

from .._utils.threads import map_threads, thread_budget
from .callbacks import Progress, Snapshot


def on_cluster() -> bool:
    """Whether the caller is inside `joblib.parallel_config(backend="dask")`."""
    return type(get_active_backend()[0]).__name__ == "DaskDistributedBackend"


def run_tasks(
    function: Callable[..., Any],
    tasks: Sequence[tuple[Any, ...]],
    progress: Progress,
    *,
    threaded: bool,
    name: str = "problem",
    n_steps: int | None = None,
    snapshot: Snapshot | None = None,
    portable: bool = False,
) -> list[Any]:
    """Return `function(*task, subtask)` for each task, reporting each as a subtask.

    The function may report `n_steps` steps, and must release the GIL to gain from
    threads. It is `portable` to a cluster if it pickles and writes to nothing shared.
    """
    if portable and len(tasks) > 1 and on_cluster():
        return run_through_joblib(partial(_within_budget, function), tasks, progress)

    def run(task: tuple[Any, ...]) -> Any:
        with progress.task(name, n_steps, snapshot) as subtask:
            return function(*task, subtask)

    return map_threads(run, tasks, threaded=threaded)


def run_through_joblib(
    function: Callable[..., Any],
    tasks: Iterable[tuple[Any, ...]],
    progress: Progress,
    n_jobs: int | None = None,
) -> list[Any]:
    """Do as `run_tasks` on joblib's workers, which cannot report steps."""
    calls = (delayed(_unreported)(function, *task) for task in tasks)
    results = []
    # The multiprocessing backend can return its results only all together.
    streams = get_active_backend()[0].supports_return_generator
    for result in Parallel(n_jobs, return_as="generator" if streams else "list")(calls):
        results.append(result)
        progress.step("problem")
    return results


def _unreported(function: Callable[..., Any], *task: Any) -> Any:
    return function(*task, Progress())


def _within_budget(function: Callable[..., Any], *task: Any) -> Any:
    with thread_budget():
        return function(*task)
