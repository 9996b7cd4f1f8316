"""Evaluate a model, saved predictions or a method against a data set's known labels."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mlincomplete.dataset.dataset import Dataset
from mlincomplete.dataset.masking import mask_labels
from mlincomplete.evaluation.cross_validation import Fold, make_folds, predict_folds
from mlincomplete.evaluation.ground_truth import has_known_labels, prepare_ground_truth, warn_if_biased_sample
from mlincomplete.evaluation.metrics import MetricResults, average_metrics, compute_metrics
from mlincomplete.evaluation.row_matching import build_key_dataset, match_rows
from mlincomplete.methods.thresholding import select_top_k_labels
from mlincomplete.model.config import DEFAULT_DECISION, Decision, TrainingConfig
from mlincomplete.model.model import Model
from mlincomplete.model.training import resolve_columns
from mlincomplete.numerics.arrays import UNKNOWN, Array
from mlincomplete.support.errors import DataError, UsageError
from mlincomplete.support.logging import format_count, format_list, log
from mlincomplete.support.parameters import format_parameter
from mlincomplete.support.progress import track_progress
lazy from mlincomplete.formats.predictions.reading import SavedPredictions

DEFAULT_FOLD_COUNT = 10
_INFER_HINT = (
    "the output of `infer` cannot be scored against its own input: "
    "give a file that knows the imputed cells, or cross-validate"
)


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The result of an evaluation. `y_true`, `predicted` and `scores` are (row_count, label_count).

    After cross-validation, `metrics` holds the means over `folds`, and the arrays concatenate the test folds.
    """

    metrics: dict[str, float | None]
    pooled: MetricResults
    data: Dataset
    y_true: Array
    predicted: Array
    scores: Array | None
    weights: Array | None
    folds: tuple[MetricResults, ...] = ()
    seed: int = 0
    fold_digest: str = ""  # equal for cross-validations with the same folds

    def __repr__(self) -> str:
        return f"<Evaluation: {self.headline} {self.metrics[self.headline]}>"

    @property
    def headline(self) -> str:
        return next(name for name in (self.pooled.primary_metric, *self.metrics) if self.metrics[name] is not None)

    @property
    def reasons(self) -> dict[str, str]:
        """The reason why each undefined metric is undefined."""
        reasons = (self.folds[0].undefined_reasons if self.folds else {}) | self.pooled.undefined_reasons
        return {name: reasons[name] for name, value in self.metrics.items() if value is None}

    @property
    def per_label(self) -> dict[str, dict[str, float | None]]:
        metric_values = {name: values.tolist() for name, values in self.pooled.by_label.items()}
        return {
            label: {
                name: None if values[index] != values[index] else values[index]
                for name, values in metric_values.items()
            }
            for index, label in enumerate(self.data.label_names)
        }


def evaluate_model(model: Model, data: Dataset, decision: Decision = DEFAULT_DECISION) -> Evaluation:
    truth = prepare_ground_truth(data, model.label_names)
    prediction = model.predict(data, decision)
    overlap = model.estimate_overlap(truth)
    if overlap.fraction:
        log.warning(
            "%s%.0f%% of the labelled rows in %s have the same features as a training row, so the metrics %s "
            "optimistically biased by train/test overlap; score other rows, or use %s.",
            "About " if overlap.standard_error else "",
            max(100 * overlap.fraction, 1),
            data.source,
            "are" if overlap.fraction > 0.5 else "may be",
            format_parameter("folds"),
        )
    evaluation = evaluate_predictions(data, model.label_names, prediction.chosen, prediction.scores)
    warn_if_biased_sample(truth, None if overlap.fraction else evaluation.scores)
    return evaluation


def evaluate_saved(saved: SavedPredictions, data: Dataset, decision: Decision = DEFAULT_DECISION) -> Evaluation:
    """Score a file of predictions on the cells that it predicts. `decision` applies to a file of scores alone."""
    predicted = _decide_saved_labels(saved, decision)
    scores = saved.scores
    is_imputed = None if saved.imputed is None or saved.imputed.all() else saved.imputed
    prepare_ground_truth(data, saved.label_names)
    _require_row_count(len(predicted), data)
    keys = saved.dataset if saved.dataset is not None else build_key_dataset(saved.extra_columns, data)
    outputs = predicted if scores is None else np.hstack([predicted, scores])
    if (rows := match_rows(keys, outputs, saved.label_names, data)) is not None:
        log.info("The predictions are in another order than %s, and were matched to its rows.", data.source)
        predicted = predicted[rows]
        scores = None if scores is None else scores[rows]
        is_imputed = None if is_imputed is None else is_imputed[rows]
    if is_imputed is not None:
        data = _restrict_to_imputed_cells(data, saved.label_names, is_imputed)
    evaluation = evaluate_predictions(data, saved.label_names, predicted, scores)
    if is_imputed is None:
        _reject_copied_labels(evaluation)
        warn_if_biased_sample(evaluation.data)
    return evaluation


def _decide_saved_labels(saved: SavedPredictions, decision: Decision) -> Array:
    if saved.predicted is not None:
        if decision != DEFAULT_DECISION:
            names = ", ".join(map(format_parameter, ("optimize", "threshold", "top_k")))
            raise UsageError(f"saved predictions have their labels already; give {names} to `predict`")
        return saved.predicted
    assert saved.scores is not None
    if decision.optimize == "f1":
        raise UsageError(
            f"{format_parameter('optimize', 'f1')} needs a model; "
            f"give {format_parameter('threshold')} or {format_parameter('top_k')} for a file of scores"
        )
    if decision.top_k is not None:
        return select_top_k_labels(saved.scores, min(decision.top_k, saved.scores.shape[1]))
    return saved.scores >= (0.5 if decision.threshold is None else decision.threshold)


def _restrict_to_imputed_cells(data: Dataset, label_names: Sequence[str], is_imputed: Array) -> Dataset:
    """Mask the cells that `infer` copied or left unknown. is_imputed: bool (row_count, len(label_names))."""
    flags = replace(data, label_names=tuple(label_names), labels=is_imputed.astype(np.int8))
    is_skipped = (flags.select_labels(data.label_names) == 0) & (data.labels != UNKNOWN)
    restricted = data.with_labels(np.where(is_skipped, UNKNOWN, data.labels))
    if not has_known_labels(restricted.select_labels(label_names), data.weights):
        raise DataError(f"none of the imputed cells is known in {data.source}; {_INFER_HINT}")
    if skipped_count := np.count_nonzero(is_skipped):
        log.warning(
            "Only imputed cells are scored: %s of %s were copied from the input of `infer` or left unknown.",
            format_count(int(skipped_count), "known cell"),
            data.source,
        )
    return restricted


def _reject_copied_labels(evaluation: Evaluation) -> None:
    """Refuse the output of `infer` that has lost its provenance: its scores are the known labels themselves."""
    is_known = evaluation.y_true != UNKNOWN
    scores = evaluation.scores
    if scores is not None and not is_known.all() and (scores == evaluation.y_true)[is_known].all():
        raise DataError(f"the scores are copies of the known labels of {evaluation.data.source}; {_INFER_HINT}")


def _require_row_count(row_count: int, data: Dataset) -> None:
    if row_count != len(data):
        raise DataError(
            f"there are predictions for {format_count(row_count, 'row')}, but {data.source} has {len(data):,}; "
            "run `mlinc predict` on that file"
        )


def evaluate_predictions(
    data: Dataset, label_names: Sequence[str], predicted: Array, scores: Array | None
) -> Evaluation:
    """Score `predicted`, bool (row_count, len(label_names)), and optional `scores`, in the row order of `data`."""
    truth = prepare_ground_truth(data, label_names)
    shared = truth.label_names
    _require_row_count(len(predicted), data)
    for names, other_names, source_name in (
        (data.label_names, label_names, "predictions"),
        (label_names, data.label_names, "truth"),
    ):
        if unmatched := sorted(set(names) - set(other_names)):
            log.warning("Not scored, as absent from the %s: %s.", source_name, format_list(unmatched))
    if shared != tuple(label_names):
        label_indices = {name: index for index, name in enumerate(label_names)}
        columns = [label_indices[name] for name in shared]
        predicted = predicted[:, columns]
        scores = None if scores is None else scores[:, columns]
    data = truth
    pooled = compute_metrics(data.labels, predicted, scores, data.weights)
    return Evaluation(pooled.metrics, pooled, data, data.labels, predicted, scores, data.weights)


def cross_validate(
    data: Dataset,
    config: TrainingConfig,
    decision: Decision = DEFAULT_DECISION,
    fold_count: int = DEFAULT_FOLD_COUNT,
    remove_rate: float = 0.0,
) -> Evaluation:
    """Cross-validate, masking the fraction `remove_rate` of each fold's known training cells."""
    if fold_count < 2 or not 0 <= remove_rate <= 1:
        raise UsageError(
            f"cross-validation needs at least 2 folds and a remove rate from 0 to 1, not "
            f"{format_parameter('folds', fold_count)} and {format_parameter('remove_rate', remove_rate)}"
        )
    prepare_ground_truth(data, data.label_names)
    config = resolve_columns(data, config)
    folds = make_folds(
        data, fold_count, config.seed, lambda labels, rng: mask_labels(labels, remove_rate, rng), config.ignore
    )
    test_rows: list[Array] = []

    def record_test_rows(fold: Fold) -> Fold:
        assert fold.test_rows is not None
        test_rows.append(fold.test_rows)
        return fold

    results = predict_folds(map(record_test_rows, folds), fold_count, config, decision)
    fold_labels, weights, predictions = zip(*track_progress(results, "Folds", fold_count))
    fold_results = tuple(
        compute_metrics(y_true, prediction.chosen, prediction.scores, weight)
        for y_true, weight, prediction in zip(fold_labels, weights, predictions)
        if has_known_labels(y_true, weight)
    )
    arrays = (
        np.concatenate(fold_labels),
        np.concatenate([prediction.chosen for prediction in predictions]),
        np.concatenate([prediction.scores for prediction in predictions]),
        None if data.weights is None else np.concatenate(weights),
    )
    pooled = compute_metrics(*arrays)
    means = average_metrics(fold_results)
    metrics = {name: None if value is None else means[name] for name, value in pooled.metrics.items()}
    row_order = np.concatenate(test_rows)
    warn_if_biased_sample(data, arrays[2][np.argsort(row_order)])
    fold_digest = hashlib.sha256(b"".join(np.append(rows, -1).astype("<i8").tobytes() for rows in test_rows))
    return Evaluation(metrics, pooled, data, *arrays, fold_results, config.seed, fold_digest.hexdigest())
