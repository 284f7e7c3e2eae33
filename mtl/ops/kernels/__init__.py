"""The fast convolution for CPUs, compiled by numba."""
