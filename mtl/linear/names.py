"""Linear models on sentence vectors that know the labels' names, and perhaps an unlabeled pool."""

from functools import cached_property
from statistics import NormalDist

import numpy as np
from scipy.special import softmax

from mtl.core.task import TaskSpec
from mtl.linear.models import Linear

NAME_ROWS = 1.5  # in a label's prototype, its name counts as so many rows
ROWLESS_FACTOR = 1.3  # a text lies nearer to its label's rows than to its label's name
LEAST_AGREEMENT = 1.5  # standard errors by which the rows must lean towards their labels' names
LEAST_SPREAD = 0.02
LABELS_IN_A_ROW = 1.5  # assumed, where a row may have several and none is labelled

# Self-training:
NEIGHBOURS, NEIGHBOURS_SHARE = 10, 0.5  # a row's soft label is mixed with its nearest rows'
EVENNESS = 0.5  # 1 would give each label an equal share of the pool, and 0 lets one take all
SHRINKAGE = 0.8
ROWS_TO_MATCH_THE_POOL = 5  # with so many rows a label, they weigh as much as the pool
_CHUNK_ROWS = 1_000


def units(vectors: np.ndarray) -> np.ndarray:
    """Return the vectors at unit length. One of zeros stays so."""
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-6))


class UnlabeledPool:
    """The sentence vectors of a task's unlabeled rows."""

    def __init__(self, vectors: np.ndarray) -> None:
        self.vectors = vectors
        self.centre = vectors.mean(0)
        self.centred = vectors - self.centre

    @cached_property
    def neighbours(self) -> np.ndarray:
        """For each row, the numbers of the nearest rows. It is one of them itself."""
        directions = units(self.centred)
        found = []
        for start in range(0, len(directions), _CHUNK_ROWS):
            distances = -directions[start : start + _CHUNK_ROWS] @ directions.T
            found.append(np.argpartition(distances, NEIGHBOURS, 1)[:, :NEIGHBOURS].copy())
        return np.concatenate(found)


class Names:
    """One output's labels, as the vectors of their names. A label without words has zeros.

    Each method takes the vectors and the targets of the labelled rows, which may be none.
    """

    def __init__(
        self, spec: TaskSpec, vectors: np.ndarray, pool: UnlabeledPool | None, rounds: int
    ) -> None:
        """`rounds` of self-training are for a `pool` that is large enough."""
        self._spec = spec
        self._pool = pool
        self._rounds = rounds
        self.named = np.asarray(vectors.any(1))
        # What all names have in common says only that they are short.
        common = vectors[self.named].mean(0) if self.named.any() else 0
        self._directions = units(vectors - common) * self.named[:, None]

    def alone(self, vectors: np.ndarray, targets: np.ndarray) -> Linear:
        """Return the model of the names alone, whose margins have a spread of 1.

        They are zeros if the rows do not bear the names out, as with misleading ones.
        """
        sample = self._sample(vectors)
        kernel = self._directions.T / max(_spread(sample, self._directions.T), LEAST_SPREAD)
        present = self._present(targets)
        margins = (vectors - sample.mean(0)) @ kernel
        of_own = (margins * (present - present.mean(0))).sum(1) / present.sum(1).clip(1) ** 0.5
        if of_own.sum() < LEAST_AGREEMENT * len(of_own) ** 0.5:
            kernel = 0 * kernel
        return self._model(kernel, -sample.mean(0) @ kernel, targets)

    def with_rows(self, vectors: np.ndarray, targets: np.ndarray) -> Linear:
        """Return the model of all that is known: the names, the rows, and the pool if it is used.

        Its margins are logits, about as sure as such models have proved right to be.
        """
        present = self._present(targets)
        sample = self._sample(vectors)
        if self._pool is not None and self._rounds:
            kernel, bias = self._self_trained(self._pool, vectors, present)
        else:
            # A few rows' own mean would leave nothing of them.
            centre = sample.sum(0) / (len(sample) + 1)
            kernel = self._prototypes(vectors - centre, present).T
            bias = -centre @ kernel
        classes = self._spec.classes
        spread = 0.6 + 0.3 * np.log(classes)
        factor = spread / max(_spread(sample, kernel), LEAST_SPREAD)
        # Where each label is decided by itself, this lets about the right number of them pass.
        in_a_row = present.sum(1).mean() if len(present) else LABELS_IN_A_ROW
        bar = spread * NormalDist().inv_cdf(1 - float(np.clip(in_a_row / classes, 1e-3, 0.5)))
        return self._model(factor * kernel, factor * bias - bar, targets)

    def _sample(self, vectors: np.ndarray) -> np.ndarray:
        """Return the vectors that show best how the task's texts are spread."""
        if self._pool is None or len(self._pool.vectors) < len(vectors):
            return vectors
        return self._pool.vectors

    def _present(self, targets: np.ndarray) -> np.ndarray:
        return self._spec.objective.as_probabilities(targets, self._spec.classes)

    def _model(self, kernel: np.ndarray, bias: np.ndarray, targets: np.ndarray) -> Linear:
        kernel, bias = kernel.astype(np.float32), bias.astype(np.float32)
        opposed = self._spec.objective.second_of_two(targets, self._spec.classes) is not None
        return Linear.of(kernel, bias) if opposed else Linear(kernel, bias)

    def _prototypes(self, centred: np.ndarray, present: np.ndarray) -> np.ndarray:
        """Return a direction for each label: that of its rows and its name together."""
        prototypes = units(present.T @ units(centred) + NAME_ROWS * self._directions)
        prototypes[~present.any(0)] *= ROWLESS_FACTOR
        return prototypes

    def _self_trained(
        self, pool: UnlabeledPool, vectors: np.ndarray, present: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Fit a linear discriminant on the pool's soft labels, and these anew by it, in rounds."""
        classes = self._spec.classes
        labelled = vectors - pool.centre
        margins = pool.centred @ self._prototypes(labelled, present).T
        soft = softmax(margins / max(margins.std(), 1e-6) * (1 + np.log(classes) / 4), 1)
        # Beside a label without rows, the others' rows must not outweigh its share of the pool.
        share = np.clip(present.sum(0).min() / ROWS_TO_MATCH_THE_POOL, 0.2, 1)
        weight = share * len(soft) / max(len(present), 1)
        every = np.vstack([pool.centred, self._directions / 2, labelled])
        fixed = np.vstack([np.diag(self.named), weight * present]).astype(np.float32)
        for _ in range(self._rounds):
            around = sum(soft[nearest] for nearest in pool.neighbours.T) / NEIGHBOURS
            soft = (NEIGHBOURS_SHARE * around + (1 - NEIGHBOURS_SHARE) * soft) ** 2
            soft /= soft.sum(1, keepdims=True)
            soft /= soft.sum(0).clip(1) ** EVENNESS
            soft /= soft.sum(1, keepdims=True)
            kernel, bias = _discriminant(every, np.vstack([soft, fixed]).astype(np.float32))
            soft = softmax(pool.centred @ kernel + bias, 1)
        return kernel, bias - pool.centre @ kernel


def _spread(vectors: np.ndarray, kernel: np.ndarray) -> float:
    """Return how far the margins of a row lie apart, on average."""
    if not len(vectors):
        return 0.0
    margins = (vectors - vectors.mean(0)) @ kernel
    return float(np.std(margins - margins.mean(1, keepdims=True)))


def _discriminant(vectors: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the kernel and the bias for rows that each count towards several classes."""
    sizes, weights = shares.sum(0), shares.sum(1)
    means = shares.T @ vectors / sizes.clip(1e-6)[:, None]
    total = (vectors * weights[:, None]).T @ vectors
    covariance = (total - (means * sizes[:, None]).T @ means) / weights.sum()
    sphere = max(np.diag(covariance).mean(), 1e-6) * np.eye(len(covariance), dtype=np.float32)
    kernel = np.linalg.solve((1 - SHRINKAGE) * covariance + SHRINKAGE * sphere, means.T)
    return kernel, -(means * kernel.T).sum(1) / 2
