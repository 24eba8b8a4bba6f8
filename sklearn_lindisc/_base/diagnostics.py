"""What the iterative linear methods report about a finished fit."""

from collections.abc import Sequence
from typing import Any

from sklearn.exceptions import ConvergenceWarning

from .._utils.threads import tiles
from .._utils.user_warnings import warn
from .discriminant import Discriminant
from .multiclass import one_or_all, wins_outright
from .training_set import TrainingSet


def separates(model: Discriminant, data: TrainingSet) -> bool:
    """Say whether the class of every row that has weight wins outright."""
    # Overlap nearly always shows in the first few rows, so those are tried first.
    n = data.codes.size
    parts = tiles(n, 8 * model._tile_rows(data.X))
    for part in [slice(64), *parts] if n > 256 else parts:
        X = data.X if part == slice(0, n) else data.X[part]
        wins = wins_outright(model._scores(model._functions(X)), data.codes[part])
        if not (wins | (data.weights[part] == 0)).all():
            return False
    return True


def record_path(model: Any, paths: Sequence[Any]) -> None:
    """Set `path_` if it was asked for, and remove any from an earlier fit."""
    vars(model).pop("path_", None)
    if model.store_path:
        model.path_ = one_or_all(paths)


def warn_unfinished(model: Discriminant, unfinished: list[bool], what: str) -> None:
    """Warn if any two-class problem is unfinished, and name the first."""
    if not any(unfinished):
        return
    if len(unfinished) > 1:
        first = model._splits()[unfinished.index(True)].describe(model.fitted_classes_)
        what += f" This holds for {sum(unfinished)} problem(s), first {first}."
    warn(f"{type(model).__name__} {what}", ConvergenceWarning)
