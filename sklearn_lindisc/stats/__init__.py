"""Discriminant analysis as it is reported: tests, coefficients and left-out errors."""

from ._leave_one_out import leave_one_out
from ._report import Report, report
from ._stepwise import StepwiseSelector
from ._table import Table

__all__ = ["Report", "StepwiseSelector", "Table", "leave_one_out", "report"]
