"""Freezing a kept model, and proving that the file gives its answers."""
