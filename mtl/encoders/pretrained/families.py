"""The families of transformers that mtl reads: how each names its settings and its weights.

All are encoders whose layers attend, add and normalise, and then widen, narrow, add and normalise.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

ModelConfig = Mapping[str, Any]  # a config.json
Read = Callable[[str], np.ndarray]  # gives the weight of this name, without `Family.scope`


@dataclass(frozen=True, kw_only=True)
class Family:
    """The defaults are BERT's. Names of weights lack their ending, `.weight` or `.bias`."""

    title: str  # as messages name it
    scope: str  # stands before each weight's name, if the model was saved with a head

    # The keys of config.json.
    dim: str = "hidden_size"
    layers: str = "num_hidden_layers"
    heads: str = "num_attention_heads"
    inner: str = "intermediate_size"
    # Other keys, each with the one value that mtl computes. A key that is absent has that value.
    required: Mapping[str, Any] = field(
        default_factory=lambda: {
            "hidden_act": "gelu",
            "position_embedding_type": "absolute",
            "is_decoder": False,
        }
    )
    first_position: Callable[[ModelConfig], int] = lambda config: 0

    # The weights before the first layer.
    words: str = "embeddings.word_embeddings"
    positions: str = "embeddings.position_embeddings"
    token_types: str | None = "embeddings.token_type_embeddings"
    norm: str = "embeddings.LayerNorm"

    # The weights of a layer, below its own name.
    layer: str = "encoder.layer.{number}"
    query: str = "attention.self.query"
    key: str = "attention.self.key"
    value: str = "attention.self.value"
    mix: str = "attention.output.dense"
    mix_norm: str = "attention.output.LayerNorm"
    widen: str = "intermediate.dense"
    narrow: str = "output.dense"
    narrow_norm: str = "output.LayerNorm"

    # Makes the table `transformer.DISTANCES`, where attention has a bias by distance.
    distances: Callable[[Read], np.ndarray] | None = None
    # The share of the layers after which the tokens' mean joins a text's vector, or 0 for never.
    middle: float = 0


def _mpnet_distances(read: Read) -> np.ndarray:
    """MPNet has 16 buckets to each side: one for each distance under 8, then ever wider to 128."""
    after = np.arange(-128, 129)
    distance = np.abs(after)
    # In float32, as the model was trained: some distances lie on the edge between two buckets.
    growth = np.log(np.maximum(distance, 8).astype(np.float32) / 8) / math.log(128 / 8)
    far = np.minimum(8 + (growth * 8).astype(int), 15)
    bucket = np.where(distance < 8, distance, far) + np.where(after > 0, 16, 0)
    return read("encoder.relative_attention_bias.weight")[bucket]


BERT = Family(title="BERT", scope="bert.")

# By the `model_type` in config.json.
FAMILIES = {
    "bert": BERT,
    "xlm-roberta": replace(
        BERT,
        title="XLM-R",
        scope="roberta.",
        first_position=lambda config: config["pad_token_id"] + 1,
    ),
    "mpnet": Family(
        title="MPNet",
        scope="mpnet.",
        first_position=lambda config: 2,
        token_types=None,
        query="attention.attn.q",
        key="attention.attn.k",
        value="attention.attn.v",
        mix="attention.attn.o",
        mix_norm="attention.LayerNorm",
        distances=_mpnet_distances,
        # Its last layers are tuned to tell paraphrases, and lose some of what tells classes.
        middle=2 / 3,
    ),
    "distilbert": Family(
        title="DistilBERT",
        scope="distilbert.",
        dim="dim",
        layers="n_layers",
        heads="n_heads",
        inner="hidden_dim",
        required={"activation": "gelu"},
        token_types=None,
        layer="transformer.layer.{number}",
        query="attention.q_lin",
        key="attention.k_lin",
        value="attention.v_lin",
        mix="attention.out_lin",
        mix_norm="sa_layer_norm",
        widen="ffn.lin1",
        narrow="ffn.lin2",
        narrow_norm="output_layer_norm",
    ),
}
