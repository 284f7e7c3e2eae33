"""A model's weights in a graph. TensorFlow would hold several copies of each large constant."""

import numpy as np

from mtl.backend import tf
from mtl.files import Arrays

_LARGE_BYTES = 4_096


class GraphWeights:
    """Adds arrays to the current graph. A large one is a placeholder, to be filled in later."""

    def __init__(self) -> None:
        self.large: Arrays = {}  # by the placeholder's name

    def add(self, array: np.ndarray, name: str) -> tf.Tensor:
        """Return the tensor that stands for `array`."""
        # TensorFlow would store a single number in another form than `read_sealed` reads.
        if array.nbytes < _LARGE_BYTES and array.size > 1:
            return tf.constant(array, name=name)
        tensor = tf.compat.v1.placeholder(array.dtype, array.shape, name)
        self.large[tensor.op.name] = array
        return tensor
