"""What estimators share: base classes, input preparation, multi-class schemes."""
