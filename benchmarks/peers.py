"""The CNNs that `speed.py` times mtl against, with mtl's shapes. Each gives a step function."""

from collections.abc import Callable

import numpy as np

from mtl.backend import tf
from mtl.network.architecture import Architecture
from mtl.text.rows import Rows

Step = Callable[[Rows], object]


def padded(rows: Rows, length: int, side: int = 0) -> np.ndarray:
    steps = np.arange(length)
    inside = steps < rows.lengths[:, side, None]
    return rows.ids[np.where(inside, rows.starts[:, side, None] + steps, 0)] * inside


def keras_cnn(shape: Architecture, words: int) -> tf.keras.Model:
    layers = tf.keras.layers
    ids = tf.keras.Input([None], dtype="int32")
    embedded = layers.Embedding(words, shape.encoder.dim)(ids)
    filters = shape.cnns.filters * len(shape.cnns.names)
    pooled = [
        layers.GlobalMaxPooling1D()(
            layers.Conv1D(filters, width, padding="same", activation="relu")(embedded)
        )
        for width in shape.cnns.widths
    ]
    return tf.keras.Model(
        ids,
        layers.Dense(shape.outputs[0].heads.classes)(
            layers.Dropout(0.5)(layers.Concatenate()(pooled))
        ),
    )


def _trainer(model: tf.keras.Model, sides: int) -> Callable[..., object]:
    optimizer = tf.keras.optimizers.Adam()
    optimizer.build(model.trainable_variables)

    @tf.function(
        input_signature=[
            tf.TensorSpec([None], tf.int32),
            *[tf.TensorSpec([None, None], tf.int32)] * sides,
        ]
    )
    def step(labels: tf.Tensor, *ids: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            logits = model(ids[0] if sides == 1 else list(ids), training=True)
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
        optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
        return loss

    return step


def keras_step(shape: Architecture, words: int, cap: int | None) -> Step:
    """Padded to `cap`, or without one to the batch's longest text."""
    step = _trainer(keras_cnn(shape, words), 1)
    return lambda rows: step(rows.labels, padded(rows, cap or int(rows.lengths.max()))).numpy()


class PaddedPairs(tf.keras.Model):
    """mtl's aligned pair network on padded texts, with masks."""

    def __init__(self, shape: Architecture, words: int) -> None:
        super().__init__()
        layers, filters = tf.keras.layers, shape.cnns.filters * len(shape.cnns.names)
        self.embedding = layers.Embedding(words, shape.encoder.dim)
        self.convolutions = [layers.Conv1D(filters, w, padding="same") for w in shape.cnns.widths]
        self.token, self.dropout = layers.Dense(filters), layers.Dropout(0.3)
        self.hidden, self.out = (
            layers.Dense(shape.outputs[0].heads.hidden, "leaky_relu"),
            layers.Dense(shape.outputs[0].heads.classes),
        )

    def call(self, sides: list[tf.Tensor], training: bool = False) -> tf.Tensor:
        ids, other_ids = tf.concat(sides, 0), tf.concat(sides[::-1], 0)
        own = self.embedding(ids)
        other = tf.concat(tf.split(own, 2)[::-1], 0)
        mask, other_mask = (
            tf.cast(x > 0, tf.float32) for x in (ids[:, :, None], other_ids[:, None])
        )
        cosines = tf.matmul(*(tf.nn.l2_normalize(x, 2) for x in (own, other)), transpose_b=True)
        cosines -= 1e3 * (1 - other_mask)
        same = tf.cast(tf.equal(ids[:, :, None], other_ids[:, None]), tf.float32)
        signals = [tf.reduce_max(x, 2, keepdims=True) for x in (same, cosines)]
        x = tf.concat([own, own - tf.nn.softmax(10 * cosines) @ other, *signals], 2) * mask
        maxima = [
            tf.nn.leaky_relu(tf.reduce_max(c(x) - 1e3 * (1 - mask), 1)) for c in self.convolutions
        ]
        mean = tf.reduce_sum(tf.nn.leaky_relu(self.token(x)) * mask, 1) / tf.reduce_sum(mask, 1)
        u, v = tf.split(tf.concat([*maxima, mean], 1), 2)
        features = tf.concat([u, v, tf.abs(u - v), u * v], 1)
        return self.out(self.hidden(self.dropout(features, training=training)))


def keras_pair_step(shape: Architecture, words: int, cap: int | None) -> Step:
    model = PaddedPairs(shape, words)
    model([tf.ones([1, 5], tf.int32)] * 2)
    step = _trainer(model, 2)
    return lambda rows: step(
        rows.labels, *(padded(rows, cap or int(rows.lengths.max()), s) for s in (0, 1))
    ).numpy()


def torch_step(shape: Architecture, words: int) -> Step:
    """Sparse embeddings, padded to the batch's longest text."""
    import torch

    filters = shape.cnns.filters * len(shape.cnns.names)
    embedding = torch.nn.Embedding(words, shape.encoder.dim, sparse=True)
    convolutions = torch.nn.ModuleList(
        torch.nn.Conv1d(shape.encoder.dim, filters, w, padding=w // 2) for w in shape.cnns.widths
    )
    head = torch.nn.Linear(filters * len(shape.cnns.widths), shape.outputs[0].heads.classes)
    optimizers = [
        torch.optim.SparseAdam(embedding.parameters()),
        torch.optim.Adam([*convolutions.parameters(), *head.parameters()]),
    ]

    def step(rows: Rows) -> float:
        x = embedding(torch.from_numpy(padded(rows, int(rows.lengths.max())))).transpose(1, 2)
        features = torch.cat([c(x).max(2).values.relu() for c in convolutions], 1)
        logits = head(torch.nn.functional.dropout(features, 0.5))
        loss = torch.nn.functional.cross_entropy(logits, torch.from_numpy(rows.labels).long())
        loss.backward()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
        return loss.item()

    return step


def products_step(shape: Architecture) -> Step:
    """The limit: projecting the batch's distinct words by every tap, and nothing else."""
    taps = tf.random.normal(
        [shape.encoder.dim, sum(shape.cnns.widths) * shape.cnns.filters * len(shape.cnns.names)]
    )
    vectors = tf.random.normal([20_000, shape.encoder.dim])
    return lambda rows: vectors[: len(np.unique(rows.packed()[0]))] @ taps
