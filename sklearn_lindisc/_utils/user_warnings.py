"""Warnings that point at the user's own line, however deep they arise."""

import sys
import warnings
from types import FrameType

from .threads import calling_thread

# The packages through which a user's call reaches the code that warns.
_PLUMBING = {
    "sklearn_lindisc",
    "sklearn",
    "joblib",
    "contextlib",
    "functools",
    "threading",
}


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the nearest caller outside this package and scikit-learn."""
    own = sys._getframe(1)
    # A thread of this package has no such caller, but the thread that it serves has.
    frame = _caller(own) or _caller(_entry(calling_thread())) or own
    names = frame.f_globals
    warnings.warn_explicit(
        message,
        category,
        frame.f_code.co_filename,
        frame.f_lineno,
        names.get("__name__", "<string>"),
        names.setdefault("__warningregistry__", {}),
    )


def _entry(thread: int) -> FrameType | None:
    """Return the frame by which a thread entered this package, whatever it runs now."""
    frame, entry = sys._current_frames().get(thread), None
    while frame:
        entry = frame if _package(frame) == "sklearn_lindisc" else entry
        frame = frame.f_back
    return entry


def _package(frame: FrameType) -> str:
    return frame.f_globals.get("__name__", "").partition(".")[0]


def _caller(frame: FrameType | None) -> FrameType | None:
    while frame and _package(frame) in _PLUMBING:
        frame = frame.f_back
    return frame
