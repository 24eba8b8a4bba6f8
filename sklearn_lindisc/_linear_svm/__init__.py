"""The solvers of `LinearSupportVectorMachine`."""
