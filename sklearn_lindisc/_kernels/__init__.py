"""Kernel functions, and prediction from a kernel expansion."""
