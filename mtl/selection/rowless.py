"""Fitting the model that answers for an output's labels without rows."""

from typing import NamedTuple

import numpy as np

from mtl.data.folds import Folds
from mtl.model.rowless import Rowless
from mtl.parts.linear import LinearFitter
from mtl.parts.part import Fitter, Trained
from mtl.parts.sentence import SentenceModels


class RowlessFit(NamedTuple):
    """That model without the dev rows and with them, and its logits for the held-out rows."""

    module: Rowless
    with_dev: Rowless
    logits: np.ndarray


def fit_rowless(fitter: Fitter, trained: Trained, folds: Folds | None) -> RowlessFit | None:
    """Return None unless the output has a label with a name and without rows.

    `fitter` is that of the sentence vectors. With `folds`, the training rows are answered too.
    """
    output = trained.output
    assert isinstance(fitter, LinearFitter)
    source = fitter.source(trained, None)
    assert isinstance(source, SentenceModels)
    names = source.names(output.name)
    if names is None:
        return None
    labels = output.stored.rowless & names.named
    if not labels.any():
        return None
    model = names.with_rows(*source.own_rows(output.name, ~source.rows.dev))
    logits = model.margins(source.dev_features(output.task))

    def answer(usable: np.ndarray, asked: np.ndarray) -> np.ndarray:
        usable = np.append(usable, np.ones(len(source.matrix) - len(usable), bool))
        without = names.with_rows(*source.own_rows(output.name, usable))
        return without.margins(source.matrix[np.flatnonzero(asked)])

    if folds is not None:
        logits = np.concatenate([folds.answer(answer), logits])
    refitted = names.with_rows(*source.own_rows(output.name, np.ones(len(source.matrix), bool)))
    return RowlessFit(Rowless.of(model, labels), Rowless.of(refitted, labels), logits)
