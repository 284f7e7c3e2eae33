"""Linear models on any features, and the weights that mix several models."""
