"""The types for what varies between tasks, and scores. Importing them starts no TensorFlow."""
