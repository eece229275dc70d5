"""The algorithm, on numpy and numba alone."""
