"""Just-in-time compilation of numerical kernels with numba, and their disk cache."""
