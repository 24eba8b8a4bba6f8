"""What all estimators share: base classes, validation and multi-class schemes."""
