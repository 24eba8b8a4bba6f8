"""Pictures of fitted classifiers. They need matplotlib, from the extra ``plot``."""

try:
    import matplotlib  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "sklearn_lindisc.plot needs matplotlib: pip install 'sklearn-lindisc[plot]'",
        name="matplotlib",
    ) from error

from ._discriminant import DiscriminantDisplay
from ._projection import ProjectionDisplay
from ._search import SearchDisplay
from ._training import TrainingDisplay

__all__ = [
    "DiscriminantDisplay",
    "ProjectionDisplay",
    "SearchDisplay",
    "TrainingDisplay",
]
