"""Errors that callers may want to catch."""


class NotSeparableError(ValueError):
    """A hard margin was asked for, but the classes overlap.

    Examples
    --------
    >>> from sklearn_lindisc import NotSeparableError, SupportVectorMachine
    >>> hard = SupportVectorMachine(kernel="linear", C=float("inf"))
    >>> try:
    ...     hard.fit([[0], [1], [2]], [0, 1, 0])
    ... except NotSeparableError:
    ...     print("overlap")
    overlap
    """
