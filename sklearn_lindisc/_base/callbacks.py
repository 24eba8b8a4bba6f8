"""The boundary to scikit-learn's experimental callback API.

That API may change in any release, so a fit without callbacks uses none of it.
"""

import functools
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from sklearn import get_config
from sklearn.utils.metadata_routing import MetadataRouter, process_routing

from .._utils.locking import locked
from .._utils.threads import give_blas_the_cores

try:
    from sklearn.callback import CallbackSupportMixin
except ImportError:
    CallbackSupportMixin = type("CallbackSupportMixin", (), {})

_HOOKS = "on_fit_task_begin", "on_fit_task_end"

# Builds the fitted attributes as they stand, for callbacks that score a model.
Snapshot = Callable[[], dict[str, Any]]


class Progress:
    """One task of a fit. Any thread may report to it; it is false if nobody listens."""

    def __init__(
        self,
        estimator: Any = None,
        context: Any = None,
        data: dict[str, Any] | None = None,
        parent: "Progress | None" = None,
    ) -> None:
        self._estimator, self._context, self._data = estimator, context, data or {}
        self._metadata: dict[str, Any] = getattr(estimator, "_callback_metadata", {})
        self._lock: Any = parent._lock if parent else threading.RLock()
        self._stop: list[bool] = parent._stop if parent else [False]

    def __bool__(self) -> bool:
        return self._context is not None

    @property
    def stopped(self) -> bool:
        """Whether a callback has asked this fit to stop."""
        return self._stop[0]

    @contextmanager
    def task(
        self, name: str, total: int | None = 0, snapshot: Snapshot | None = None
    ) -> Iterator["Progress"]:
        """Report a subtask that has up to `total` subtasks of its own."""
        if not self:
            yield self
            return
        context = locked(
            self._lock,
            lambda: self._context.subcontext(task_name=name, max_subtasks=total),
        )
        child = Progress(self._estimator, context, self._data, self)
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
        self._call("on_fit_task_begin")

    def _end(self, snapshot: Snapshot | None) -> None:
        if self._call("on_fit_task_end", reconstruction_attributes=snapshot):
            self._stop[0] = True

    def _call(self, hook: str, **more: Any) -> Any:
        method = getattr(self._context, f"call_{hook}")
        more |= {"estimator": self._estimator, "metadata": self._metadata.get(hook)}
        return locked(self._lock, lambda: method(**more, **self._data))


def has_callbacks(estimator: Any) -> bool:
    # There is no public way to ask.
    return bool(getattr(estimator, "_skl_callbacks", None))


def routing_is_on() -> bool:
    return bool(get_config()["enable_metadata_routing"])


def with_callbacks(method: Callable[..., None]) -> Callable[..., None]:
    """Tear down an estimator's callbacks, if it has any, when the method ends."""

    @functools.wraps(method)
    def call(estimator: Any, *args: Any) -> None:
        if not has_callbacks(estimator):
            return method(estimator, *args)
        from sklearn import callback

        return callback.with_callbacks(method)(estimator, *args)

    return call


@contextmanager
def callback_metadata(
    estimator: Any, method: str, sample_weight: Any, params: dict[str, Any]
) -> Iterator[None]:
    """Keep a call's weights, and the `params` routed to callbacks, for `reporting`."""
    weights = {} if sample_weight is None else {"sample_weight": sample_weight}
    listening, routed = has_callbacks(estimator), {}
    # Metadata is routed to callbacks from scikit-learn 1.10 on.
    if (
        listening
        and routing_is_on()
        and isinstance(estimator.get_metadata_routing(), MetadataRouter)
    ):
        routed = process_routing(estimator, method, **weights, **params)
    if params and not routed:
        raise TypeError(
            f"{type(estimator).__name__}.{method}() got an unexpected keyword argument "
            f"{next(iter(params))!r}. Only a callback can receive one, by metadata "
            "routing, from scikit-learn 1.10 on."
        )
    if listening:
        estimator._callback_metadata = routed.get(
            "callback", dict.fromkeys(_HOOKS, weights)
        )
    try:
        yield
    finally:
        vars(estimator).pop("_callback_metadata", None)


@contextmanager
def reporting(estimator: Any, total: int | None, X: Any, y: Any) -> Iterator[Progress]:
    """Report a whole fit of `total` tasks, in a method that has `@with_callbacks`."""
    if not has_callbacks(estimator):
        yield Progress()
        return
    context = estimator._init_callback_context(max_subtasks=total)
    progress = Progress(estimator, context, {"X": X, "y": y})
    progress._begin()
    yield progress
    progress._end(dict)


def own_router(estimator: Any, inherited: Any) -> MetadataRouter:
    """Return a router with an estimator's own requests, and any of its callbacks'."""
    if isinstance(inherited, MetadataRouter):
        return inherited
    return MetadataRouter(owner=estimator).add_self_request(estimator)
