"""Optimisation problems: arrays in, records out. Nothing here warns."""
