"""A batch of rows as a model's parts read it, and running a function of it over many rows."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from mtl.backend import tf
from mtl.core.once import Once
from mtl.encoders.encoder import Encoded, Inputs
from mtl.encoders.feeders import Feeder
from mtl.network.architecture import Trunk
from mtl.network.layers import Features, cnn_features
from mtl.ops import tracing
from mtl.ops.convolution import Convolution
from mtl.text.inputs import all_inputs, of_field
from mtl.text.rows import Rows

CHUNK_TOKENS = 8_000


class Batch:
    """Rows in a graph. The encoder and the CNNs run once, when a part first asks for them."""

    def __init__(self, trunk: Trunk, convolve: Convolution, inputs: Inputs) -> None:
        self.trunk = trunk
        self.inputs = inputs
        self._convolve = convolve
        self.once = Once()  # parts that ask under the same key share the ops

    def of_field(self, field: int | None) -> "Batch":
        """Return the same rows with only this field as their text. None stands for the whole."""
        if field is None:
            return self
        start = of_field("", field)
        own = {k.removeprefix(start): x for k, x in self.inputs.items() if k.startswith(start)}
        return self.once(start, lambda: Batch(self.trunk, self._convolve, own))

    @cached_property
    def encoded(self) -> Encoded:
        """The encoder's vectors for each token, and for each text."""
        encoder, inputs = self.trunk.encoder, self.inputs
        assert encoder is not None
        if "vectors" not in inputs:  # no feeder has run the frozen layers
            inputs = {**inputs, **encoder.graph_frozen(inputs)}
        return encoder.encode(inputs)

    @cached_property
    def features(self) -> Features:
        """What the heads read."""
        assert self.trunk.cnns is not None
        return cnn_features(self.trunk.cnns, self.encoded, self._convolve)


def over_rows(
    function: Callable[..., Any], trunk: Trunk, feeder: Feeder, rows: Rows, *modules: Any
) -> Any:
    """Return `function(batch, *modules)` for any number of rows, on this machine's fastest path.

    The function gives tensors with an entry for each row, which may be nested. It must be defined
    once, at the top of a module, since its trace is kept.
    """
    from mtl.ops.kernels.fused import choose_convolution

    window: int | None = 1  # without an encoder, nothing is padded
    if trunk.encoder is not None:
        window = trunk.encoder.window
        trunk = trunk._replace(encoder=trunk.encoder.without_frozen())
    model = tracing.in_tensors((function, trunk, choose_convolution(), modules))
    chunks = rows.chunks(CHUNK_TOKENS, window)
    results = [tracing.call(_on_batch, model, all_inputs(chunk, feeder.inputs)) for chunk in chunks]
    return tf.nest.map_structure(lambda *pieces: np.concatenate(pieces), *results)


def _on_batch(model: tuple[Any, ...], inputs: Inputs) -> Any:
    function, trunk, convolve, modules = model
    return function(Batch(trunk, convolve, inputs), *modules)
