"""The n-gram path: features, the linear models on them, and finding pools."""
