"""A score threshold at which the predictions for unlabelled rows reach a requested precision."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from mlincomplete.dataset.dataset import Dataset
from mlincomplete.methods.observation.model import ObservationModel
from mlincomplete.methods.registry import DEFAULT_METHOD
from mlincomplete.model.calibration import DRAW_COUNT, MAX_LOGIT, Calibration, HeldOutCells, fit_calibrations
from mlincomplete.model.config import DEFAULT_DECISION, Decision
from mlincomplete.model.imputation_quality import MAX_SAMPLE_CELLS, BlankCells
from mlincomplete.model.model import Model, Prediction
from mlincomplete.numerics.arrays import Array
from mlincomplete.numerics.hashing import mix_bits
from mlincomplete.numerics.logistic import logit, sigmoid
from mlincomplete.support.errors import DataError, UsageError
from mlincomplete.support.logging import format_list, log
from mlincomplete.support.parallel import limit_blas_threads
from mlincomplete.support.parameters import format_parameter

MAX_CALIBRATION_CELLS = 1 << 16
SLOPE_DEVIATION = 0.1  # allowance for the stored model being more or less confident than its held-out scores


@dataclass(frozen=True, eq=False)
class PrecisionRule:
    """threshold: infinite if the precision cannot be reached. is_estimable: bool (labels,)."""

    model: Model
    threshold: float
    is_estimable: Array

    def select_labels(self, scores: Array) -> Array:
        """Return bool (rows, labels), from scores of that shape."""
        predicted: Array = (scores >= self.threshold) & self.is_estimable
        self.model.hierarchy.drop_orphans(predicted)
        return predicted

    def predict_labels(self, data: Dataset) -> Prediction:
        scores = self.model.score(data)
        return Prediction(self.model.label_names, scores, self.select_labels(scores))


@limit_blas_threads()
def fit_precision_rule(
    model: Model, score_blocks: Iterable[Array], precision: float, decision: Decision = DEFAULT_DECISION
) -> PrecisionRule:
    """Return the rule for the rows that `score_blocks` yields, each (rows, labels). Memory use is bounded."""
    observation = _validate_request(model, precision, decision)
    is_estimable = ~observation.is_positive_only
    scores = _sample_scores(score_blocks, len(model.label_names))
    if not len(scores):
        return PrecisionRule(model, np.inf, is_estimable)
    rows, label_indices = np.nonzero(np.broadcast_to(is_estimable, scores.shape))
    logits = np.clip(logit(scores[rows, label_indices].astype(np.float64)), -MAX_LOGIT, MAX_LOGIT)
    calibration = _draw_calibration(logits, label_indices, observation, model.known_cell_count)
    cells = BlankCells(
        rows,
        label_indices,
        logits,
        np.zeros(len(rows)),
        np.zeros(len(rows), bool),
        np.zeros(len(rows)),
        (calibration, calibration),
        tuple(None if is_known else "only positives were recorded" for is_known in is_estimable),
        np.full(len(is_estimable), len(scores)),
    )
    threshold = cells.find_precision_threshold(scores, precision)
    rule = PrecisionRule(model, np.inf if threshold is None else threshold, is_estimable)
    _log_rule(rule, precision, cells, scores)
    return rule


def _validate_request(model: Model, precision: float, decision: Decision) -> ObservationModel:
    name = format_parameter("precision")
    if not 0 < precision < 1:
        raise UsageError(f"{name} must be above 0 and below 1, not {precision!r}")
    if others := [option for option, value in vars(decision).items() if value is not None]:
        raise UsageError(f"{name} and {format_parameter(others[0])} are mutually exclusive; keep one")
    observation = model.method.get_observation_model()
    if observation is None:
        raise DataError(
            f"{name} needs calibrated scores, which this {model.method_name} model lacks; train a new model with "
            f"{format_parameter('method', DEFAULT_METHOD)}, or label some of these rows and use infer"
        )
    if observation.is_positive_only.all():
        raise DataError(
            f"{name} cannot be verified, because the model was trained on positives only; "
            "label some negatives and train again"
        )
    return observation


def _sample_scores(score_blocks: Iterable[Array], label_count: int) -> Array:
    """Return a uniform sample of the rows with at most MAX_SAMPLE_CELLS cells, whatever the block boundaries are."""
    max_row_count = max(MAX_SAMPLE_CELLS // label_count, 1)
    scores = np.empty((0, label_count), np.float32)
    keys = np.empty(0, np.uint64)
    row_count = 0
    for block in score_blocks:
        scores = np.concatenate([scores, block])
        keys = np.concatenate([keys, mix_bits(np.arange(row_count, row_count + len(block), dtype=np.uint64))])
        row_count += len(block)
        if len(keys) > max_row_count:
            kept = np.sort(np.argpartition(keys, max_row_count)[:max_row_count])
            scores = scores[kept]
            keys = keys[kept]
    return scores


def _draw_calibration(
    logits: Array, label_indices: Array, observation: ObservationModel, known_cell_count: int
) -> Calibration:
    """Return draws around the identity, as uncertain as a calibration on `known_cell_count` such cells is.

    Training calibrated the scores on held-out cells, which the model does not store. Their expected values stand in.
    """
    rng = np.random.default_rng(0)
    indices = rng.integers(len(logits), size=min(known_cell_count, MAX_CALIBRATION_CELLS))
    expected = sigmoid(logits[indices] + observation.log_ratios[label_indices[indices]])
    cells = HeldOutCells(label_indices[indices], expected, logits[indices], np.zeros(len(indices), bool))
    calibration = fit_calibrations(cells, observation, True, 0)[0]
    calibration.coefficients[1:, 1] += SLOPE_DEVIATION * rng.standard_normal(DRAW_COUNT - 1)
    return calibration


def _log_rule(rule: PrecisionRule, precision: float, cells: BlankCells, scores: Array) -> None:
    requested = format_parameter("precision", precision)
    if not rule.is_estimable.all():
        names = format_list([rule.model.label_names[index] for index in np.flatnonzero(~rule.is_estimable)])
        log.warning("%s cannot be verified for %s, which are never predicted: no negative was known.", requested, names)
    quality = cells.estimate_quality(rule.select_labels(scores).view(np.int8))
    estimate = quality.summarise(np.flatnonzero(rule.is_estimable))
    if estimate["precision"] is None:
        advice = cells.format_precision_advice(scores, precision)
        log.warning("%s cannot be reached, so no label was predicted; %s.", requested, advice)
        return
    message = "Predicting scores from %.4f, with an expected precision of %.1f%% and recall of %.1f%%."
    log.info(message, rule.threshold, 100 * estimate["precision"], 100 * estimate["recall"])
