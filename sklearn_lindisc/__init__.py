"""Exact and fast discriminant classifiers for scikit-learn."""

from .exceptions import NotSeparableError

__version__ = "0.1.0"

__all__ = [
    "NotSeparableError",
]
