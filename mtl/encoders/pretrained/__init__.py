"""Fetching a pretrained transformer, and reading its files."""
