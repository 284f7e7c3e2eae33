"""`mtl serve`: exports behind TensorFlow Serving's REST API."""
