"""From a model's safetensors files to weights in the layout of `Transformer`."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np

from mtl.encoders.pretrained.families import Family, ModelConfig, Read
from mtl.encoders.pretrained.files import ModelFiles
from mtl.encoders.transformer import DISTANCES, NORM, POSITIONS, WORDS, layer_name
from mtl.files import Arrays

WEIGHTS = "model.safetensors"
INDEX = "model.safetensors.index.json"  # names the shards, where the weights are in several


def read_weights(files: ModelFiles, family: Family, config: ModelConfig) -> Arrays:
    """Return the model's weights in float32, under mtl's names."""
    with _reader(files, family) as read:
        positions = read(f"{family.positions}.weight")[family.first_position(config) :]
        if family.token_types is not None:  # every token has the first type
            positions = positions + read(f"{family.token_types}.weight")[0]
        weights = _norm(read, NORM, family.norm)
        weights |= {WORDS: read(f"{family.words}.weight"), POSITIONS: positions}
        if family.distances is not None:
            weights[DISTANCES] = family.distances(read)
        for number in range(config[family.layers]):
            weights |= _layer(read, family, number)
    return weights


@contextmanager
def _reader(files: ModelFiles, family: Family) -> Iterator[Read]:
    import ml_dtypes  # noqa: F401  # it teaches NumPy bfloat16
    from safetensors import safe_open

    shards = [WEIGHTS]
    if files.find(WEIGHTS) is None and (index := files.json(INDEX, None)):
        shards = sorted(set(index["weight_map"].values()))
    with ExitStack() as stack:
        places = {}
        for shard in shards:
            opened = stack.enter_context(safe_open(files.path(shard), "np"))
            for name in opened.keys():  # noqa: SIM118
                # The oldest models call a norm's weight gamma, and its bias beta.
                plain = name.replace(".gamma", ".weight").replace(".beta", ".bias")
                places[plain.removeprefix(family.scope)] = opened, name

        def read(plain: str) -> np.ndarray:
            opened, name = places[plain]
            return opened.get_tensor(name).astype(np.float32, copy=False)

        yield read


def _layer(read: Read, family: Family, number: int) -> Arrays:
    ours = layer_name(number)
    theirs = family.layer.format(number=number)

    def dense(name: str, *parts: str, kernel_by: float = 1, bias_by: float = 1) -> Arrays:
        kernel = np.hstack([read(f"{theirs}.{part}.weight").T for part in parts]) * kernel_by
        bias = np.hstack([read(f"{theirs}.{part}.bias") for part in parts]) * bias_by
        return {f"{ours}/{name}/kernel": np.ascontiguousarray(kernel), f"{ours}/{name}/bias": bias}

    weights = dense("attention", family.query, family.key, family.value)
    weights |= dense("mix", family.mix)
    weights |= _norm(read, f"{ours}/mix_norm", f"{theirs}.{family.mix_norm}")
    # With y = x / √2, GELU(x) is y (1 + erf y) / √2. Both factors go into the weights.
    factor = 0.5**0.5
    weights |= dense("widen", family.widen, kernel_by=factor, bias_by=factor)
    weights |= dense("narrow", family.narrow, kernel_by=factor)
    return weights | _norm(read, f"{ours}/narrow_norm", f"{theirs}.{family.narrow_norm}")


def _norm(read: Read, ours: str, theirs: str) -> Arrays:
    return {f"{ours}/scale": read(f"{theirs}.weight"), f"{ours}/bias": read(f"{theirs}.bias")}
