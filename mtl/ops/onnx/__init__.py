"""From a graph of TensorFlow ops to one that onnxruntime runs."""
