"""Fisher, quadratic and least squares, solved from class moments."""
