"""The solvers of the support vector machine's dual."""
