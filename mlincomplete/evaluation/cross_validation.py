"""Seeded cross-validation. Folds and masks depend only on the data and the seed, never on the method."""

import time
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice

import numpy as np

from mlincomplete.dataset.dataset import Dataset
from mlincomplete.dataset.splits import split_folds
from mlincomplete.methods.registry import get_method_class
from mlincomplete.model.config import Decision, TrainingConfig
from mlincomplete.model.model import Prediction
from mlincomplete.model.training import train_folds
from mlincomplete.numerics.arrays import UNKNOWN, Array
from mlincomplete.support.errors import DataError
from mlincomplete.support.logging import suppress_logging
from mlincomplete.support.parallel import map_processes

MAX_BATCH_CELLS = 1 << 26  # feature and label cells, summed over the folds of one batch
MIN_PARALLEL_SECONDS = 2.0  # estimated remaining time below which no worker process is started
type MaskFunction = Callable[[Array, np.random.Generator], Array]  # masks int8 (row_count, label_count) labels
type FoldPrediction = tuple[Array, Array | None, Prediction]  # test labels, test weights, prediction


@dataclass(frozen=True, eq=False)
class Fold:
    training: Dataset
    test: Dataset
    test_rows: Array | None = None  # the indices of the test rows in the whole data set


def make_folds(
    data: Dataset,
    fold_count: int,
    seed: int,
    mask_function: MaskFunction | None = None,
    excluded_columns: Collection[str] = (),
) -> Iterator[Fold]:
    """Yield stratified folds. `mask_function` is applied to the training labels only.

    Rows that differ only in `excluded_columns`, the columns that are not learnt from, stay in one fold.
    """
    for fold_index, (training_rows, test_rows) in enumerate(
        split_folds(data, fold_count, np.random.default_rng(seed), excluded_columns)
    ):
        training = data.take(training_rows)
        if mask_function is not None:
            training = training.with_labels(
                mask_function(training.labels, np.random.default_rng([seed, fold_index, 1]))
            )
        if (training.labels == UNKNOWN).all():
            raise DataError(
                f"{data.source}: fold {fold_index + 1} has no known label to learn from; "
                "mask fewer cells, or label more rows"
            )
        yield Fold(training, data.take(test_rows), test_rows)


def predict_folds(
    folds: Iterable[Fold], fold_count: int, config: TrainingConfig, decision: Decision
) -> Iterator[FoldPrediction]:
    """Train on each fold and yield its test labels, test weights and prediction."""
    pending = iter(folds)
    first_batch = [next(pending)]
    cell_count = first_batch[0].training.features.size + first_batch[0].training.labels.size
    batch_size = (
        max(1, MAX_BATCH_CELLS // cell_count) if get_method_class(config.method).supports_batched_folds() else 1
    )
    first_batch += islice(pending, batch_size - 1)

    start_time = time.perf_counter()
    yield from _predict_batch(config, decision, first_batch)  # only the first batch logs
    first_batch.clear()
    remaining_batch_count = -(-fold_count // batch_size) - 1
    is_slow = (time.perf_counter() - start_time) * remaining_batch_count > MIN_PARALLEL_SECONDS
    # Worker processes would not share the cache of sentence embeddings.
    jobs = min(config.jobs, remaining_batch_count) if is_slow and config.embeddings is None else 1
    predict_batch = partial(_predict_without_logging, config if jobs == 1 else replace(config, jobs=1), decision)
    yield from chain.from_iterable(
        map_processes(predict_batch, iter(lambda: list(islice(pending, batch_size)), []), jobs)
    )


def _predict_batch(config: TrainingConfig, decision: Decision, batch: list[Fold]) -> list[FoldPrediction]:
    models = train_folds([fold.training for fold in batch], config)
    with suppress_logging():
        return [
            (fold.test.labels, fold.test.weights, model.predict(fold.test, decision))
            for fold, model in zip(batch, models)
        ]


def _predict_without_logging(config: TrainingConfig, decision: Decision, batch: list[Fold]) -> list[FoldPrediction]:
    with suppress_logging():
        return _predict_batch(config, decision, batch)
