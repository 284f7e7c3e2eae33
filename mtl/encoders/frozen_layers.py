"""Running a transformer's frozen layers on many batches, in this machine's fastest exact way."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Protocol

import numpy as np

from mtl.backend import refuse_after_fork, tf
from mtl.encoders.transformer import Transformer
from mtl.files import Arrays
from mtl.ops import tracing
from mtl.ops.graph_weights import GraphWeights
from mtl.ops.onnx.fusing import GraphToTranslate
from mtl.runtime.session import Session
from mtl.text.inputs import PIECE_INPUTS

VECTORS = "vectors"


class FrozenLayers(Protocol):
    """Computes `Transformer.graph_frozen`."""

    def __call__(self, batches: Iterable[Arrays]) -> Iterator[np.ndarray]:
        """Yield the vectors of each batch, which has the PIECE_INPUTS."""


def frozen_layers(transformer: Transformer) -> FrozenLayers:
    """Return what runs them: TensorFlow on a GPU, and otherwise onnxruntime."""
    refuse_after_fork()
    if tf.config.get_visible_devices("GPU"):
        return OnTensorFlow(transformer.frozen_part())
    return OnOnnxruntime(transformer.frozen_part())


class OnTensorFlow:
    """Runs one batch after the other."""

    def __init__(self, transformer: Transformer) -> None:
        self._transformer = tracing.in_tensors(transformer)

    def __call__(self, batches: Iterable[Arrays]) -> Iterator[np.ndarray]:
        for batch in batches:
            yield tracing.call(Transformer.graph_frozen, self._transformer, batch)[VECTORS]


class OnOnnxruntime:
    """Runs a batch on each core. That is a quarter faster than sharing each batch among them."""

    def __init__(self, transformer: Transformer) -> None:
        from mtl.ops.onnx.translate import translate

        constants = GraphWeights()
        with GraphToTranslate().as_default():
            inputs = {x: tf.compat.v1.placeholder(tf.int32, [None], x) for x in PIECE_INPUTS}
            weights = {name: constants.add(x, name) for name, x in transformer.weights.items()}
            vectors = transformer.with_weights(weights).graph_frozen(inputs)[VECTORS]
            output = tf.identity(vectors, name=VECTORS)
        model, large = translate(list(inputs.values()), [output], constants.large)
        self._session = Session(model.SerializeToString(), large, threads=1)

    def __call__(self, batches: Iterable[Arrays]) -> Iterator[np.ndarray]:
        threads = tracing.thread_count()
        running: deque[Future[Arrays]] = deque()
        with ThreadPoolExecutor(threads, "mtl-encoder") as pool:
            for batch in batches:
                running.append(pool.submit(self._session.run, [VECTORS], batch))
                if len(running) > threads + 1:
                    yield running.popleft().result()[VECTORS]
            for future in running:
                yield future.result()[VECTORS]
