"""The boundary to scikit-learn's experimental callback API."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from sklearn.callback import CallbackSupportMixin, with_callbacks

from .._utils.threads import give_blas_the_cores

__all__ = ["CallbackSupportMixin", "Progress", "reporting", "with_callbacks"]

# Builds the fitted attributes as they stand, for callbacks that score a model.
Snapshot = Callable[[], dict[str, Any]]


class Progress:
    """One task of a fit. Any thread may report to it; it is false if nobody listens."""

    def __init__(
        self,
        estimator: Any = None,
        context: Any = None,
        data: dict[str, Any] | None = None,
        root: "Progress | None" = None,
    ) -> None:
        self._estimator, self._context, self._data = estimator, context, data or {}
        self._root: Progress = root or self
        self._lock: threading.Lock = root._lock if root else threading.Lock()
        self._stop = False

    def __bool__(self) -> bool:
        return self._context is not None

    @property
    def stopped(self) -> bool:
        """Whether a callback has asked this fit to stop."""
        return self._root._stop

    @contextmanager
    def task(
        self, name: str, total: int | None = 0, snapshot: Snapshot | None = None
    ) -> Iterator["Progress"]:
        """Report a subtask that has up to `total` subtasks of its own."""
        if not self:
            yield self
            return
        with self._lock:
            context = self._context.subcontext(task_name=name, max_subtasks=total)
        child = Progress(self._estimator, context, self._data, self._root)
        child._begin()
        yield child
        child._end(snapshot)

    def step(self, name: str, snapshot: Snapshot | None = None) -> bool:
        """Report a finished subtask, and return whether to stop."""
        if self:
            with self.task(name, 0, snapshot):
                pass
        return self.stopped

    def fit_inner(self, estimator: Any, X: Any, y: Any, **params: Any) -> Any:
        """Fit a sub-estimator, whose own tasks are reported inside this one."""
        listening = self and hasattr(estimator, "set_callbacks")
        inside = self._context.propagate_callback_context if listening else nullcontext
        give_blas_the_cores()
        with inside(estimator):
            estimator.fit(X, y, **params)
        return estimator

    def _begin(self) -> None:
        with self._lock:
            self._context.call_on_fit_task_begin(
                estimator=self._estimator, **self._data
            )

    def _end(self, snapshot: Snapshot | None) -> None:
        with self._lock:
            self._root._stop |= self._context.call_on_fit_task_end(
                estimator=self._estimator,
                reconstruction_attributes=snapshot,
                **self._data,
            )


@contextmanager
def reporting(estimator: Any, total: int | None, X: Any, y: Any) -> Iterator[Progress]:
    """Report a whole fit of `total` tasks, in a method that has `@with_callbacks`."""
    # There is no public way to ask whether an estimator has callbacks.
    if not getattr(estimator, "_skl_callbacks", None):
        yield Progress()
        return
    context = estimator._init_callback_context(max_subtasks=total)
    progress = Progress(estimator, context, {"X": X, "y": y})
    progress._begin()
    yield progress
    progress._end(dict)
