"""The error-correcting rules: the perceptrons and Widrow-Hoff."""
