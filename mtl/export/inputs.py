"""From an export's strings to all that its model reads: the text, its fields and the features."""

from collections.abc import Callable, Mapping, Sequence

from mtl.backend import tf
from mtl.core.task import FEATURES
from mtl.model.kept import KeptModel
from mtl.text.feature_graph import encode_features
from mtl.text.graph import encode
from mtl.text.inputs import CHARACTERS, FEATURE_VALUES, WORD_INPUTS, of_field

Tensors = dict[str, tf.Tensor]


def placeholders(kept: KeptModel) -> Tensors:
    """Add the model's inputs to the current graph, and return them by name."""
    shapes: dict[str, list[int | None]] = {name: [None] for name in kept.input.names}
    if kept.features:
        shapes[FEATURES] = [None, len(kept.features)]
    return {
        name: tf.compat.v1.placeholder(tf.string, shape, name) for name, shape in shapes.items()
    }


def tokenized(kept: KeptModel, given: Mapping[str, tf.Tensor]) -> Tensors:
    """Return the inputs of a `Batch`, from the model's `placeholders`."""
    # Stacking, unlike joining, refuses sides of unequal size.
    whole = tf.reshape(tf.stack([given[name] for name in kept.input.names]), [-1])
    fields = dict(enumerate(_fields(whole, kept.fields))) if kept.reads_fields else {}

    def words(texts: tf.Tensor) -> Tensors:
        found = encode(texts, kept.tokenizer, kept.vocabulary, kept.spelled)
        return dict(zip((*WORD_INPUTS, CHARACTERS), found, strict=False))

    inputs = _together(words, whole, fields)
    if kept.encoder is not None and kept.encoder.input_names:
        encoded = {number: fields[number] for number in kept.encoded_fields}
        inputs |= _together(kept.encoder.graph_tokenize, whole, encoded)
    if kept.reads_features:
        # One row of features would otherwise pass for those of every text.
        cells = tf.reshape(given[FEATURES], [tf.size(given["text"]), len(kept.features)])
        inputs[FEATURE_VALUES] = encode_features(cells, kept.features)
    return inputs


def _fields(texts: tf.Tensor, count: int) -> Sequence[tf.Tensor]:
    """Return what `fields_in` does, but for white space at the end of the last."""
    padded = tf.strings.join([texts, "\n" * (count - 1)])
    pieces = tf.raw_ops.StringSplitV2(input=padded, sep="\n", maxsplit=count - 1).values
    return tf.unstack(tf.reshape(pieces, [-1, count]), axis=1)


def _together(
    tokenize: Callable[[tf.Tensor], Tensors], whole: tf.Tensor, fields: Mapping[int, tf.Tensor]
) -> Tensors:
    """Tokenize the texts and their fields in one pass, so the graph has the tokenizer only once.

    `tokenize` gives ids end to end, their texts' lengths, and perhaps CHARACTERS.
    """
    if not fields:
        return tokenize(whole)
    count = 1 + len(fields)
    found = tokenize(tf.concat([whole, *fields.values()], 0))
    ids, lengths, *_ = found
    by_part = tf.split(found[lengths], count)
    sizes = tf.stack([tf.reduce_sum(own) for own in by_part])
    split = {ids: tf.split(found[ids], sizes, num=count), lengths: by_part}
    if CHARACTERS in found:  # each token's begin with a space
        characters = found[CHARACTERS]
        token = tf.cumsum(tf.cast(tf.equal(characters, ord(" ")), tf.int32)) - 1
        part = tf.reduce_sum(tf.cast(token[:, None] >= tf.cumsum(sizes), tf.int32), 1)
        split[CHARACTERS] = tf.dynamic_partition(characters, part, count)
    inputs = {}
    for name, (of_whole, *of_fields) in split.items():
        inputs[name] = of_whole
        inputs |= {of_field(name, k): own for k, own in zip(fields, of_fields, strict=True)}
    return inputs
