"""A row's features in core TensorFlow ops, for exports. `mtl.text.features` has the rule."""

from collections.abc import Sequence

import numpy as np

from mtl.backend import tf
from mtl.core.numbers import FORMS, LONGEST, MINUS, OTHER_MARK, SPACING, UNITS
from mtl.text.features import AROUND, WHOLE, Feature


def encode_features(cells: tf.Tensor, features: Sequence[Feature]) -> tf.Tensor:
    """Return what `feature_values` does, for strings of the shape [rows, features]."""
    blocks = []
    for feature, column in zip(features, tf.unstack(cells, axis=1), strict=True):
        if feature.categories:
            blocks.append(_categories(column, feature))
        if feature.knots:
            blocks.append(_ramps(column, feature))
    return tf.concat(blocks, 1)


def _categories(cells: tf.Tensor, feature: Feature) -> tf.Tensor:
    keys = tf.strings.regex_replace(tf.strings.regex_replace(cells, AROUND, ""), WHOLE, r"\1")
    spelled = tf.equal(tf.constant(list(feature.places))[:, None], tf.strings.lower(keys))
    places = list(feature.places.values())
    count = len(feature.categories)
    return tf.transpose(tf.math.unsorted_segment_sum(tf.cast(spelled, tf.float32), places, count))


def _ramps(cells: tf.Tensor, feature: Feature) -> tf.Tensor:
    texts = tf.strings.regex_replace(cells, f"{UNITS}|{SPACING}", "")
    texts = tf.strings.regex_replace(texts, MINUS, "-")
    short = tf.strings.length(texts) <= LONGEST
    plain = tf.fill(tf.shape(texts), repr(feature.usual))
    for decimal in (OTHER_MARK[feature.decimal], feature.decimal):  # the column's own mark wins
        digits = tf.strings.regex_replace(texts, f"[{OTHER_MARK[decimal]}]", "")
        digits = tf.strings.regex_replace(digits, ",", ".")
        plain = tf.where(short & tf.strings.regex_full_match(texts, FORMS[decimal]), digits, plain)
    numbers = tf.strings.to_number(plain, tf.float64)
    knots = np.array(feature.knots)
    ramps = (numbers[:, None] - knots[:-1]) / np.diff(knots)
    return tf.cast(tf.minimum(tf.maximum(ramps, 0), 1), tf.float32)
