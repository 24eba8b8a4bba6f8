"""Finding the hyperplane with the fewest training errors."""
