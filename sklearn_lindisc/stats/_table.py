"""A titled table, as aligned text, as HTML and as a data frame."""

import textwrap
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np

from .._utils.arrays import Array

# Text tables that are wider than this continue below.
_WIDTH = 100
# Smaller numbers are printed with an exponent.
_LEAST_PLAIN = 1e-3


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """One table of a :class:`Report`.

    ``print`` aligns it, and a notebook draws it. ``table[row, column]`` is one entry,
    and ``numpy.asarray(table)`` is all of them.

    Parameters
    ----------
    title : str
        What it shows.
    rows, columns : list
        The labels of its rows and columns.
    values : ndarray of shape (n_rows, n_columns)
        The entries. One that does not exist for the data is NaN, and is not printed.
    notes : list of str, default=()
        What a reader should know, such as why an entry does not exist.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_lindisc import stats
    >>> table = stats.report(*load_iris(return_X_y=True)).confusion
    >>> print(table)
    Training rows: true class by predicted class
        0   1   2
    0  50   0   0
    1   0  48   2
    2   0   1  49
    Error rate 0.02.
    >>> table[1, 2]
    2.0
    """

    title: str
    rows: Sequence[Any]
    columns: Sequence[Any]
    values: Array
    notes: Sequence[str] = ()

    def to_frame(self) -> Any:
        """Return the table as a pandas data frame, with the notes in its ``attrs``."""
        import pandas as pd

        frame = pd.DataFrame(self.values.copy(), list(self.rows), list(self.columns))
        frame.attrs = {"title": self.title, "notes": list(self.notes)}
        return frame

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.values, dtype, copy=copy)

    def __getitem__(self, labels: tuple[Any, Any]) -> Any:
        if not (isinstance(labels, tuple) and len(labels) == 2):
            raise TypeError("Give a row and a column, or use to_frame() or values.")
        row, column = labels
        if row not in self.rows or column not in self.columns:
            raise KeyError(labels)
        return self.values.item(self.rows.index(row), self.columns.index(column))

    def _cells(self) -> list[list[str]]:
        """Return each column as text, from its heading down; the labels come first."""
        if not self.values.size:
            return []
        return [["", *map(_visible, self.rows)]] + [
            [_visible(name), *_formatted(values, name == "p-value")]
            for name, values in zip(self.columns, self.values.T, strict=True)
        ]

    def __repr__(self) -> str:
        lines = [self.title]
        if cells := self._cells():
            labels = _padded(cells[0], left=True)
            blocks: list[list[list[str]]] = [[]]
            for column in (_padded(column, left=False) for column in cells[1:]):
                width = sum(_width(own[0]) + 2 for own in (labels, *blocks[-1], column))
                if width > _WIDTH and blocks[-1]:
                    blocks.append([])
                blocks[-1].append(column)
            for block in blocks:
                lines += [
                    "  ".join(row).rstrip() for row in zip(labels, *block, strict=True)
                ]
        lines += [textwrap.fill(_visible(note), _WIDTH) for note in self.notes]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        rows = [
            "".join(
                f"<th>{escape(cell)}</th>"
                if not (i and j)
                else f"<td>{escape(cell)}</td>"
                for j, cell in enumerate(row)
            )
            for i, row in enumerate(zip(*self._cells(), strict=True))
        ]
        body = "".join(f"<tr>{row}</tr>" for row in rows)
        notes = "".join(f"<p>{escape(note)}</p>" for note in self.notes)
        # These classes keep a notebook from reading dollar signs as a formula.
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"<h4>{escape(self.title)}</h4><table>{body}</table>{notes}</div>"
        )


def _formatted(values: Array, is_probability: bool) -> list[str]:
    """Return a column's entries with their points aligned, and four digits or more."""
    if values.dtype.kind != "f":
        return [_visible(value) for value in values]
    sizes, decimals = np.abs(values[np.isfinite(values)]), 0
    if (sizes % 1).any():
        least = sizes[sizes >= _LEAST_PLAIN].min(initial=np.inf)
        decimals = int(np.clip(3 - np.floor(np.log10(least)), 2, 6))

    def text(value: float) -> str:
        if np.isnan(value):
            return ""
        if is_probability:
            return "<1e-300" if value < 1e-300 else f"{value:.3g}"
        plain = _LEAST_PLAIN <= abs(value) < 1e15 or not value
        return f"{value:z.{decimals}f}" if plain else f"{value:.3e}"

    return [text(value) for value in values]


def _visible(label: Any) -> str:
    """Spell out characters, such as a new line, that would break the layout."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(label))


def _width(text: str) -> int:
    wide = sum(unicodedata.east_asian_width(c) in "WF" for c in text)
    return len(text) + wide - sum(bool(unicodedata.combining(c)) for c in text)


def _padded(cells: list[str], left: bool) -> list[str]:
    width = max(map(_width, cells))
    spaces = [" " * (width - _width(cell)) for cell in cells]
    return [c + s if left else s + c for c, s in zip(cells, spaces, strict=True)]
