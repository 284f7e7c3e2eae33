"""Cutting long texts into windows, each of which a transformer reads as a text of its own."""

from typing import NamedTuple

from mtl.backend import tf
from mtl.ops.convolution import Packed, pack, text_of_tokens


class Windows(NamedTuple):
    """A batch of texts, and the same pieces as a batch of windows."""

    texts: Packed
    windows: Packed
    # These two are None if each text is one window.
    source: tf.Tensor | None = None  # for each of the windows' tokens: its place in `texts`
    back: tf.Tensor | None = None  # for each of the texts' tokens: its place in `windows`

    def spread(self, vectors: tf.Tensor) -> tf.Tensor:
        """Return a vector for each of the windows' tokens, from one for each of the texts'."""
        return vectors if self.source is None else tf.gather(vectors, self.source)

    def gathered(self, vectors: tf.Tensor) -> tf.Tensor:
        """Return a vector for each of the texts' tokens, from one for each of the windows'."""
        return vectors if self.back is None else tf.gather(vectors, self.back)


def cut_into_windows(texts: Packed, before: int, room: int) -> Windows:
    """Cut each text's own pieces into the fewest equal parts that have at most `room`.

    A text has `before` special pieces at its start and one at its end, and so has each window.
    """
    own = texts.lengths - (before + 1)
    counts = tf.maximum((own + (room - 1)) // room, 1)

    # These have an entry for each window.
    text, first_window = text_of_tokens(counts)
    number = tf.range(tf.size(text)) - tf.gather(first_window, text)
    pieces, count = tf.gather(own, text), tf.gather(counts, text)
    skipped = number * pieces // count
    lengths = (number + 1) * pieces // count - skipped + (before + 1)

    # These have one for each of the windows' tokens.
    window, starts = text_of_tokens(lengths)
    position = tf.range(tf.size(window)) - tf.gather(starts, window)
    in_text = tf.where(position < before, position, position + tf.gather(skipped, window))
    is_last = tf.equal(position + 1, tf.gather(lengths, window))
    in_text = tf.where(is_last, tf.gather(pieces, window) + before, in_text)
    source = tf.gather(tf.gather(texts.starts, text), window) + in_text

    # These have one for each of the texts' tokens. A special piece goes with the nearest own one.
    size = tf.gather(tf.maximum(own, 1), texts.text)
    nearest = tf.minimum(tf.maximum(texts.position - before, 0), size - 1)
    holder = ((nearest + 1) * tf.gather(counts, texts.text) - 1) // size
    holder += tf.gather(first_window, texts.text)
    back = tf.gather(starts - skipped, holder) + texts.position
    return Windows(texts, pack(tf.gather(texts.ids, source), lengths, None), source, back)
