"""Starting from a finished run: its settings, words, weights and n-gram models."""
