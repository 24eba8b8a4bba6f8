"""Timings against the peers. Run `python -m benchmarks --help`."""
