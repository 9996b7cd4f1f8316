"""Implement the protocols. Folds, masks and late labels depend on the data and the seed, never on the method."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import numpy as np

from mlincomplete.dataset.dataset import Dataset
from mlincomplete.dataset.masking import mask_labels, subsample_row_labels
from mlincomplete.dataset.observation_masks import apply_observation_mask
from mlincomplete.dataset.splits import split_rows
from mlincomplete.evaluation.cross_validation import Fold, FoldPrediction, MaskFunction, make_folds, predict_folds
from mlincomplete.evaluation.metrics import MetricResults, compute_metrics
from mlincomplete.experiments.protocols import MASK_PREFIX
from mlincomplete.methods.registry import get_method_class
from mlincomplete.model.config import Decision, TrainingConfig, apply_decision
from mlincomplete.model.model import Prediction
from mlincomplete.model.training import fit_transductively, resolve_columns, train_model, update_model
from mlincomplete.numerics.arrays import UNKNOWN, Array
from mlincomplete.support.errors import DataError

# Random stream identifiers; `make_folds` uses 1.
SHUFFLE_STREAM = 2
LATE_LABEL_STREAM = 3
TWO_PHASE_PROTOCOLS = ("late-incremental", "late-ignored")


@dataclass(frozen=True)
class Sampling:
    """The parameters that determine a run's splits.

    fold_count: cross-validation folds, or random splits into labelled and unlabelled rows.
    test_rate: the fraction of all rows that the inductive protocol tests on.
    late_label_count: the number of labels that arrive late, capped so that one label remains.
    """

    fold_count: int = 10
    seed: int = 0
    test_rate: float = 0.15
    late_label_count: int = 5

    def to_storage(self) -> dict[str, float]:
        """Return the fields under the keys that are hashed into a run key."""
        return {
            "folds": self.fold_count,
            "seed": self.seed,
            "test_rate": self.test_rate,
            "late_labels": self.late_label_count,
        }


def measure_protocol(
    data: Dataset, protocol: str, rate: float, sampling: Sampling, config: TrainingConfig, decision: Decision
) -> list[MetricResults]:
    """Return the metrics of each fold."""
    config = resolve_columns(data, config)
    folds = make_protocol_folds(data, protocol, rate, sampling, config.ignore)
    if protocol == "late-ignored" and not get_method_class(config.method).supports_update:
        is_early = ~select_late_labels(data, sampling)
        folds = (replace(fold, training=_select_labels(fold.training, is_early)) for fold in folds)
        predictions = predict_folds(folds, sampling.fold_count, config, decision)
    elif protocol in TWO_PHASE_PROTOCOLS:
        predictions = (_predict_in_two_phases(fold, protocol, sampling, config, decision) for fold in folds)
    elif protocol == "transductive":
        predictions = (_predict_transductively(fold, config, decision) for fold in folds)
    else:
        predictions = predict_folds(folds, sampling.fold_count, config, decision)
    return [
        compute_metrics(y_true, *align_prediction(prediction, data.label_names), weights)
        for y_true, weights, prediction in predictions
    ]


def make_protocol_folds(
    data: Dataset, protocol: str, rate: float, sampling: Sampling, excluded_columns: Collection[str] = ()
) -> Iterator[Fold]:
    """Rows that differ only in `excluded_columns` are duplicates, and stay on one side of every split."""
    if protocol in ("inductive", "transductive"):
        return (
            _make_unlabelled_split(data, protocol, rate, sampling, split_index, excluded_columns)
            for split_index in range(sampling.fold_count)
        )
    return make_folds(data, sampling.fold_count, sampling.seed, _get_mask_function(protocol, rate), excluded_columns)


def _get_mask_function(protocol: str, rate: float) -> MaskFunction | None:
    if protocol.startswith(MASK_PREFIX):
        return lambda labels, rng: apply_observation_mask(labels, protocol.removeprefix(MASK_PREFIX), rng)
    mask_functions: dict[str, MaskFunction] = {
        "cells": lambda labels, rng: mask_labels(labels, rate, rng),
        "one-positive": lambda labels, rng: subsample_row_labels(labels, 1, 0, rng),
        "one-positive-one-negative": lambda labels, rng: subsample_row_labels(labels, 1, 1, rng),  # the same positive
    }
    return mask_functions.get(protocol)


def _make_unlabelled_split(
    data: Dataset, protocol: str, rate: float, sampling: Sampling, split_index: int, excluded_columns: Collection[str]
) -> Fold:
    """Unlabel the fraction `rate` of all rows. Both protocols keep the same labelled rows."""
    unlabelled_count = round(rate * len(data))
    test_count = round(sampling.test_rate * len(data)) if protocol == "inductive" else unlabelled_count
    if unlabelled_count == len(data) or not test_count:
        side = "labelled" if test_count else "test"
        raise DataError(f"{data.source}: a rate of {rate:g} leaves no {side} row; change it or add rows")
    rng = np.random.default_rng([sampling.seed, split_index, SHUFFLE_STREAM])
    labelled_rows, unlabelled_rows = split_rows(
        data, (len(data) - unlabelled_count, unlabelled_count), rng, excluded_columns
    )
    test_rows = unlabelled_rows
    if protocol == "inductive":
        sizes = (max(0, len(unlabelled_rows) - test_count), min(test_count, len(unlabelled_rows)))
        parts = split_rows(data.take(unlabelled_rows), sizes, rng, excluded_columns)
        unlabelled_rows, test_rows = (unlabelled_rows[part] for part in parts)
    training = data.take(np.concatenate([labelled_rows, unlabelled_rows]))
    labels = training.labels.copy()
    labels[len(labelled_rows) :] = UNKNOWN
    return Fold(training.with_labels(labels), data.take(test_rows), test_rows)


def select_late_labels(data: Dataset, sampling: Sampling) -> Array:
    """Return bool (label_count,), True for late labels; the same for every fold."""
    label_count = len(data.label_names)
    if label_count < 2:
        raise DataError(f"{data.source} has one label, so none can arrive late; choose another protocol")
    order = np.random.default_rng([sampling.seed, 0, LATE_LABEL_STREAM]).permutation(label_count)
    return order < min(sampling.late_label_count, label_count - 1)


def get_training_phases(training: Dataset, protocol: str, sampling: Sampling) -> list[Dataset]:
    """Return the data to train on and, under a two-phase protocol, the data to update with. No cell is in both."""
    if protocol not in TWO_PHASE_PROTOCOLS:
        return [training]
    is_early = ~select_late_labels(training, sampling)
    early = _select_labels(training, is_early)
    midpoint = len(training) // 2
    if protocol == "late-ignored":
        return [early.take(slice(midpoint)), early.take(slice(midpoint, None))]
    remaining = training.labels.copy()
    remaining[:midpoint, is_early] = UNKNOWN
    return [early.take(slice(midpoint)), training.with_labels(remaining)]


def _predict_transductively(fold: Fold, config: TrainingConfig, decision: Decision) -> FoldPrediction:
    """The test rows are the last training rows. A transductive method such as YATSI scores them while fitting."""
    model, imputation = fit_transductively(fold.training, config)
    scores = model.score(fold.test) if imputation is None else imputation.scores[-len(fold.test) :].astype(np.float32)
    model.hierarchy.rank_parents_first(scores)
    predicted = apply_decision(scores, decision, model.method, model.hierarchy)
    return fold.test.labels, fold.test.weights, Prediction(model.label_names, scores, predicted)


def _predict_in_two_phases(
    fold: Fold, protocol: str, sampling: Sampling, config: TrainingConfig, decision: Decision
) -> FoldPrediction:
    first, second = get_training_phases(fold.training, protocol, sampling)
    model = update_model(train_model(first, config), second, seed=config.seed, jobs=config.jobs)
    return fold.test.labels, fold.test.weights, model.predict(fold.test, decision)


def _select_labels(data: Dataset, is_selected: Array) -> Dataset:
    names = tuple(name for name, selected in zip(data.label_names, is_selected) if selected)
    present = set(names)
    parents = {child: parent for child, parent in data.parents.items() if {child, parent} <= present}
    return replace(data, label_names=names, labels=data.labels[:, is_selected], parents=parents)


def align_prediction(prediction: Prediction, names: tuple[str, ...]) -> tuple[Array, Array]:
    """Return predicted labels and scores, (row_count, len(names)), with zeros for labels that the model lacks."""
    label_indices = {name: index for index, name in enumerate(prediction.label_names)}
    columns = [label_indices.get(name, -1) for name in names]
    predicted, scores = (np.pad(array, ((0, 0), (0, 1))) for array in (prediction.chosen, prediction.scores))
    return predicted.take(columns, axis=1), scores.take(columns, axis=1)
