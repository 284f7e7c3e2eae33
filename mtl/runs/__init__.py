"""Run folders as they are stored. Nothing here needs TensorFlow."""
