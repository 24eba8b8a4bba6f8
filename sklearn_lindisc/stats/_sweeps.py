"""Wilks' lambda of a changing set of features, by the sweep operator (Beaton, 1964).

It is the ratio of the determinants of the within-class and the total scatter. Adding a
feature multiplies each by what the others leave of that feature's squares.
"""

from typing import Any

import numpy as np

from .._closed_form.moments import ClassMeans, Moments
from .._utils.arrays import Array
from .._utils.threads import raise_if_cancelled

# A feature of whose variance the others leave less than this share depends on them.
_TOLERANCE = 1e-13
# This ridge lets the steps go on after a feature that is constant within the classes.
_RIDGE = 1e-15
# Smaller residuals have lost too many digits by subtraction, and are formed anew.
_WEAK = 1e-7


class _Regressions:
    """The regressions of all the columns of a root on the selected ones."""

    def __init__(self, root: Array) -> None:
        self.root, self.selected = root, np.empty(0, np.intp)
        self.residuals = np.einsum("ij,ij->j", root, root) + _RIDGE
        # A line for each selected column: the coefficients and, in the selected columns
        # themselves, minus the inverse of their scatter.
        self.lines = np.empty((0, root.shape[1]))
        self.log_determinant = 0.0

    def switch(self, j: int) -> None:
        """Add a column to the selected ones, or take it from them."""
        if (leaves := self.selected == j).any():
            line, self.lines = self.lines[leaves][0], self.lines[~leaves]
            self.selected, pivot = self.selected[~leaves], line[j]
        else:
            products, pivot = self.root[:, j] @ self.root, self.residuals[j]
            line = products - products[self.selected] @ self.lines
            line[self.selected] = self.lines[:, j]
        column = self.lines[:, j].copy()
        self.lines -= np.outer(column, line / pivot)
        self.lines[:, j] = column / abs(pivot)
        self.residuals = np.maximum(self.residuals - line**2 / pivot, _RIDGE)
        self.residuals[self.selected] = self.residuals[j] = _RIDGE
        self.log_determinant += np.log(abs(pivot))
        if leaves.any():
            self.residuals[j] = -1 / pivot
        else:
            line[j] = -1.0
            self.lines = np.vstack([self.lines, line / pivot])
            self.selected = np.append(self.selected, j)
        weak = np.setdiff1d(np.flatnonzero(self.residuals < _WEAK), self.selected)
        rest = self.root[:, weak] - self.root[:, self.selected] @ self.lines[:, weak]
        self.residuals[weak] = np.einsum("ij,ij->j", rest, rest) + _RIDGE

    def own_residuals(self) -> Array:
        """Return what the other selected columns leave of each."""
        return -1 / self.lines[np.arange(self.selected.size), self.selected]


class PartialLambdas:
    """The selected features, and the test of each one's entry or removal."""

    def __init__(self, moments: ClassMeans, scale: Array) -> None:
        assert isinstance(moments, Moments)
        self.n, self.c = moments.total, moments.counts.size
        self.most = min(self.n, moments.n_distinct) - self.c
        self.within = _Regressions(moments.roots[0] * scale)
        self.total = _Regressions(
            np.vstack([moments.roots[0], moments.between_root]) * scale
        )

    @property
    def selected(self) -> list[int]:
        return self.total.selected.tolist()

    @property
    def wilks_lambda(self) -> float:
        if (self.within.own_residuals() < _TOLERANCE).any():
            return 0.0
        return float(np.exp(self.within.log_determinant - self.total.log_determinant))

    def switch(self, column: int) -> None:
        raise_if_cancelled()
        self.within.switch(column)
        self.total.switch(column)

    def enter_all(self) -> None:
        """Select every feature that does not depend on those before it."""
        for column in range(self.total.residuals.size):
            if self.total.residuals[column] > _TOLERANCE:
                if len(self.selected) >= self.most:
                    raise ValueError(
                        "Backward selection starts with all the features, and the rows "
                        f"can support only {max(self.most, 0):g}. Use 'forward'."
                    )
                self.switch(column)

    def best(self, action: str) -> tuple[int, float, Any, Any] | None:
        """Return the best column to "enter" or "remove", with its F and two df."""
        columns, k = self.total.selected, len(self.selected)
        if action == "remove":
            ratios, k = self.total.own_residuals() / self.within.own_residuals(), k - 1
        else:
            columns = np.flatnonzero(
                (self.total.residuals > _TOLERANCE) & (k < self.most)
            )
            ratios = self.total.residuals[columns] / self.within.residuals[columns]
        if not columns.size:
            return None
        # Of columns that tie up to rounding, the first enters and the last leaves.
        if action == "remove":
            at = np.where(ratios <= ratios.min() * (1 + 1e-9), columns, -1).argmax()
        else:
            at = (ratios >= ratios.max() * (1 - 1e-9)).argmax()
        df1, df2 = self.c - 1, self.n - self.c - k
        F = float(max(ratios[at] - 1, 0) * df2 / df1)
        perfect = (
            action == "enter" and self.within.residuals[columns[at]] < _TOLERANCE / 10
        )
        return int(columns[at]), np.inf if perfect else F, df1, df2
