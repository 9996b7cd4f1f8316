"""The interfaces shared by the chain, its wrappers and its base learners."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from mlincomplete.methods.chain.table import FeatureTable
from mlincomplete.numerics.arrays import NEGATIVE, POSITIVE, UNKNOWN, Array


def is_positive(scores: Array) -> Array:
    """Threshold `scores` at 0.5 in float32, the reported precision. Exactly 0.5 is negative."""
    return scores.astype(np.float32, copy=False) > 0.5


@dataclass(frozen=True, eq=False)
class BinaryTask:
    """One binary classification problem on the rows of a `FeatureTable`.

    targets: int8 (rows,): 1, 0, or -1 for an unlabelled row.
    weights: float64 (rows,); 0 excludes a row.
    """

    targets: Array
    weights: Array
    seed: tuple[int, ...] = (0,)

    @property
    def labelled_weights(self) -> Array:
        return self.weights * (self.targets != UNKNOWN)

    @property
    def unlabelled_weights(self) -> Array:
        return self.weights * (self.targets == UNKNOWN)

    @property
    def positive_fraction(self) -> float:
        """The positive fraction of the labelled weight; 0 if no row is labelled."""
        positive, negative = (self.weights[self.targets == state].sum() for state in (POSITIVE, NEGATIVE))
        return float(positive / (positive + negative)) if positive else 0.0

    @property
    def has_both_classes(self) -> bool:
        return all(self.weights[self.targets == state].any() for state in (POSITIVE, NEGATIVE))


class BinaryClassifier(Protocol):
    def predict_proba(self, table: FeatureTable) -> Array:
        """Return the probability of the positive class, (rows,)."""

    def to_arrays(self) -> dict[str, Array]:
        """Return one-dimensional arrays by storage key. All classifiers of a learner use the same keys."""


class BinaryLearner(ABC):
    """Fits classifiers. A base learner ignores unlabelled rows; a wrapper is a learner that uses them."""

    task_batch_size = 1  # the preferred number of tasks in one call of `fit`
    uses_held_out_as_unlabelled = False  # in cross-validation; otherwise held-out rows get weight 0

    def prepare_cache(self, table: FeatureTable) -> None:  # noqa: B027
        """Fill the cache of `table` before it is sent to worker processes."""

    @abstractmethod
    def fit(
        self, table: FeatureTable, tasks: Sequence[BinaryTask], warm_starts: Sequence[BinaryClassifier] = ()
    ) -> Sequence[BinaryClassifier]:
        """Fit a classifier for each task. Every task has both classes. `warm_starts` is empty or has one per task."""

    @abstractmethod
    def load_classifier(self, arrays: Mapping[str, Array]) -> BinaryClassifier:
        """The inverse of `BinaryClassifier.to_arrays`."""


@dataclass(frozen=True)
class ConstantClassifier:
    """The classifier of a label with fewer than two observed classes."""

    probability: float

    def predict_proba(self, table: FeatureTable) -> Array:
        return np.full(table.values.shape[0], self.probability)

    def to_arrays(self) -> dict[str, Array]:
        return {}


def fit_or_use_constant(
    learner: BinaryLearner, table: FeatureTable, tasks: Sequence[BinaryTask]
) -> list[BinaryClassifier]:
    """Call `learner.fit`, except that a task without both classes gets a `ConstantClassifier`."""
    two_class_tasks = [task for task in tasks if task.has_both_classes]
    classifiers = dict(zip(two_class_tasks, learner.fit(table, two_class_tasks))) if two_class_tasks else {}
    return [classifiers.get(task) or ConstantClassifier(task.positive_fraction) for task in tasks]
