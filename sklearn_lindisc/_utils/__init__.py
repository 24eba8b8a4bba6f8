"""Numerical helpers that know nothing of classes or estimators."""
