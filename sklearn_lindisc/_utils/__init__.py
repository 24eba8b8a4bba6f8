"""Numerical helpers that know nothing of estimators."""
