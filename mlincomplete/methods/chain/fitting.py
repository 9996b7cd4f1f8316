"""Fit the classifiers of a chain in descending order of cross-validated accuracy."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from mlincomplete.methods.chain.learner import (
    BinaryClassifier,
    BinaryLearner,
    BinaryTask,
    fit_or_use_constant,
    is_positive,
)
from mlincomplete.methods.chain.ordering import FOLD_COUNT, AccuracyEstimates
from mlincomplete.methods.chain.table import FeatureTable
from mlincomplete.numerics.arrays import POSITIVE, UNKNOWN, Array
from mlincomplete.support.parallel import map_processes
from mlincomplete.support.progress import ProgressCallback, report_progress

FINAL_FIT_SEED = 5  # differs from every fold index, which seeds the fits of cross-validation
MAX_FULL_CHAIN_LABEL_COUNT = 100  # with more labels, only those related to a later label become features


def build_label_feature(scores: Array, label_values: Array) -> Array:
    """Return the feature that a label adds, bool (rows,): the observed value, or else the prediction."""
    return np.where(label_values == UNKNOWN, is_positive(scores), label_values == POSITIVE)


@dataclass(frozen=True, eq=False)
class ChainTrainingData:
    """The inputs of a chain fit. labels: int8 (rows, labels). weights: float64 (rows,)."""

    learner: BinaryLearner
    table: FeatureTable
    labels: Array
    weights: Array
    seed: int

    def fit_labels(self, label_indices: Sequence[int]) -> list[BinaryClassifier]:
        tasks = [
            BinaryTask(self.labels[:, label].copy(), self.weights, (self.seed, label, FINAL_FIT_SEED))
            for label in label_indices
        ]
        return fit_or_use_constant(self.learner, self.table, tasks)

    def evaluate_folds(self, label_folds: Sequence[tuple[int, int]]) -> list[float]:
        """Return the accuracy of each (label, fold), or NaN for an empty fold. A label's folds are fixed by `seed`."""
        tasks = []
        held_out_rows = []
        for label, fold in label_folds:
            targets = self.labels[:, label].copy()
            weights = self.weights.copy()
            shuffled_rows = np.random.default_rng((self.seed, label)).permutation(np.flatnonzero(targets != UNKNOWN))
            rows = shuffled_rows[fold::FOLD_COUNT]
            targets[rows] = UNKNOWN
            weights[rows] *= self.learner.uses_held_out_as_unlabelled
            tasks.append(BinaryTask(targets, weights, (self.seed, label, fold)))
            held_out_rows.append(rows)
        accuracies = []
        for (label, _), rows, classifier in zip(
            label_folds, held_out_rows, fit_or_use_constant(self.learner, self.table, tasks)
        ):
            is_correct = is_positive(classifier.predict_proba(self.table)[rows]) == self.labels[rows, label]
            accuracies.append(float(np.average(is_correct, weights=self.weights[rows])) if len(rows) else math.nan)
        return accuracies


def fit_independent_classifiers(data: ChainTrainingData, jobs: int) -> list[BinaryClassifier]:
    labels = range(data.labels.shape[1])
    data.learner.prepare_cache(data.table)
    with report_progress("Fitting each label", len(labels)) as advance:
        return _BatchExecutor(jobs, data.learner.task_batch_size, advance).map_batches(data.fit_labels, labels)


class FittedChain(NamedTuple):
    """classifiers: in `order`. is_feature: bool (labels,), whether a label adds a column. table: the last one used."""

    order: list[int]
    classifiers: list[BinaryClassifier]
    is_feature: Array
    table: FeatureTable


def fit_chain(data: ChainTrainingData, related: Array, jobs: int) -> FittedChain:
    """After a label is added, only the accuracies of its related labels are re-estimated."""
    label_count = len(related)
    remaining_labels = np.arange(label_count)
    is_feature = np.zeros(label_count, bool)
    order: list[int] = []
    classifiers: list[BinaryClassifier] = []
    with report_progress(
        "Building the chain", label_count + FOLD_COUNT * (label_count + int(related.sum()) // 2)
    ) as advance:
        executor = _BatchExecutor(jobs, data.learner.task_batch_size, advance)
        estimates = AccuracyEstimates(label_count)
        while len(remaining_labels):
            data.learner.prepare_cache(data.table)
            best_label = estimates.find_best_label(remaining_labels, partial(executor.map_batches, data.evaluate_folds))
            order.append(best_label)
            classifiers += data.fit_labels([best_label])
            remaining_labels = remaining_labels[remaining_labels != best_label]
            stale_labels = remaining_labels[related[best_label, remaining_labels]]
            advance(1 + estimates.discard_folds(np.append(stale_labels, best_label)))
            if len(remaining_labels if label_count <= MAX_FULL_CHAIN_LABEL_COUNT else stale_labels):
                is_feature[best_label] = True
                column = build_label_feature(classifiers[-1].predict_proba(data.table), data.labels[:, best_label])
                data = replace(data, table=data.table.append_column(column))
    return FittedChain(order, classifiers, is_feature, data.table)


class _BatchExecutor:
    """Runs batches in this process until the elapsed time justifies starting worker processes.

    Timing determines where a batch runs, never its contents, so results are deterministic.
    """

    MIN_SERIAL_SECONDS = 0.5  # elapsed time before worker processes may start
    CHUNK_SECONDS = 0.25  # target duration of one chunk of batches sent to a worker

    def __init__(self, jobs: int, batch_size: int, advance: ProgressCallback) -> None:
        self._jobs = jobs
        self._batch_size = batch_size
        self._advance = advance
        self._elapsed_seconds = 0.0
        self._completed_count = 0

    def map_batches[Item, Result](
        self, function: Callable[[Sequence[Item]], list[Result]], items: Sequence[Item]
    ) -> list[Result]:
        results: list[Result] = []
        for batch_results in self._iter_results(function, _split_batches(items, self._batch_size)):
            results += batch_results
            self._advance(len(batch_results))
        return results

    def _iter_results[Item, Result](
        self, function: Callable[[Sequence[Item]], list[Result]], batches: Sequence[Sequence[Item]]
    ) -> Iterator[list[Result]]:
        for batch_index, batch in enumerate(batches):
            remaining_count = len(batches) - batch_index
            seconds_per_batch = self._elapsed_seconds / max(self._completed_count, 1)
            if (
                min(self._jobs, remaining_count) > 1
                and self._elapsed_seconds > self.MIN_SERIAL_SECONDS
                and remaining_count * seconds_per_batch > self.CHUNK_SECONDS
            ):
                chunks = _split_batches(
                    batches[batch_index:],
                    min(math.ceil(self.CHUNK_SECONDS / seconds_per_batch), math.ceil(remaining_count / self._jobs)),
                )
                yield from map_processes(partial(_run_batches, function), chunks, self._jobs)
                return
            start = time.perf_counter()
            yield function(batch)
            self._elapsed_seconds = self._elapsed_seconds + time.perf_counter() - start
            self._completed_count = self._completed_count + 1


def _split_batches[Item](items: Sequence[Item], size: int) -> list[Sequence[Item]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def _run_batches[Item, Result](function: Callable[[Item], list[Result]], batches: Sequence[Item]) -> list[Result]:
    return [result for batch in batches for result in function(batch)]
