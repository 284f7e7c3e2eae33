"""Choosing each task's weights after the loop, and fitting its final model on them."""
