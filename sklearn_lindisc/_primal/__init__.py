"""Training the two large-data SVMs on rows that are read in passes."""
