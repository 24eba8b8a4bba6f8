"""Exact and fast discriminant classifiers for scikit-learn."""

from .decisions import MinimumRisk, RejectOption
from .exceptions import NotSeparableError
from .fisher import FisherDiscriminant
from .generalized import GeneralizedDiscriminant
from .kernel_fisher import KernelFisherDiscriminant
from .least_squares import LeastSquaresDiscriminant
from .minimum_error import MinimumErrorDiscriminant
from .multiclass import OneVsOne, OneVsRest
from .piecewise import PiecewiseLinearDiscriminant
from .quadratic import QuadraticDiscriminant
from .svm import SupportVectorMachine
from .svm_cv import SupportVectorMachineCV

__version__ = "0.1.0"

__all__ = [
    "FisherDiscriminant",
    "GeneralizedDiscriminant",
    "KernelFisherDiscriminant",
    "LeastSquaresDiscriminant",
    "MinimumErrorDiscriminant",
    "MinimumRisk",
    "NotSeparableError",
    "OneVsOne",
    "OneVsRest",
    "PiecewiseLinearDiscriminant",
    "QuadraticDiscriminant",
    "RejectOption",
    "SupportVectorMachine",
    "SupportVectorMachineCV",
]
