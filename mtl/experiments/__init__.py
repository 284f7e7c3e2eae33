"""Trials, which turn a config and records into scored models, and comparing them."""
