"""A task's whole model: an encoder, and a list of outputs."""
