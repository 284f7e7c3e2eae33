"""The convolution for CPUs, compiled with numba."""
