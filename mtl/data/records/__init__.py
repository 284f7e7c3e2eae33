"""TFRecords: writing them once, and reading them as batches."""
