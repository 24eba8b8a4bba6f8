"""Placing and training the pieces of a piecewise-linear discriminant."""
