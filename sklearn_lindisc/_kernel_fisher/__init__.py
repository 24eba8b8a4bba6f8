"""Fisher's discriminant in the feature space of a kernel."""
