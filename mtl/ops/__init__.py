"""Graph ops and CPU kernels that know nothing of tasks or models."""
