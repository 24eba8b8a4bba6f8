"""Numerical building blocks, and the boundaries to cvxopt, numba and threads."""
