"""What the estimators that wrap another classifier share."""
