"""Exact and fast discriminant classifiers for scikit-learn."""

from . import export, stats
from .decisions import MinimumRisk, RejectOption
from .exceptions import NotSeparableError
from .fisher import FisherDiscriminant
from .generalized import GeneralizedDiscriminant
from .ho_kashyap import HoKashyap
from .kernel_fisher import KernelFisherDiscriminant
from .least_squares import LeastSquaresDiscriminant
from .linear_svm import LinearSupportVectorMachine
from .minimum_error import MinimumErrorDiscriminant
from .multiclass import OneVsOne, OneVsRest
from .perceptron import BatchPerceptron, FixedIncrementPerceptron, LinearMachine
from .piecewise import PiecewiseLinearDiscriminant
from .quadratic import QuadraticDiscriminant
from .reduced_svm import ReducedSupportVectorMachine
from .separability import Separability, check_separability
from .stats import StepwiseSelector
from .svm import SupportVectorMachine
from .svm_cv import SupportVectorMachineCV
from .widrow_hoff import WidrowHoff

__version__ = "0.2.0.dev0"

__all__ = [
    "BatchPerceptron",
    "FisherDiscriminant",
    "FixedIncrementPerceptron",
    "GeneralizedDiscriminant",
    "HoKashyap",
    "KernelFisherDiscriminant",
    "LeastSquaresDiscriminant",
    "LinearMachine",
    "LinearSupportVectorMachine",
    "MinimumErrorDiscriminant",
    "MinimumRisk",
    "NotSeparableError",
    "OneVsOne",
    "OneVsRest",
    "PiecewiseLinearDiscriminant",
    "QuadraticDiscriminant",
    "ReducedSupportVectorMachine",
    "RejectOption",
    "Separability",
    "StepwiseSelector",
    "SupportVectorMachine",
    "SupportVectorMachineCV",
    "WidrowHoff",
    "check_separability",
    "export",
    "stats",
]
