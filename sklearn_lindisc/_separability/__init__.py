"""Deciding whether a hyperplane separates two classes."""
