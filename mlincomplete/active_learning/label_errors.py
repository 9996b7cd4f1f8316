"""Rank the observed cells by the probability that they are wrong."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mlincomplete.active_learning.label_noise import NoiseModel, RecordedCells
from mlincomplete.active_learning.suggestion import find_model_label_indices, list_display_columns
from mlincomplete.dataset.dataset import Dataset
from mlincomplete.dataset.duplicates import group_duplicate_rows
from mlincomplete.dataset.identifiers import find_unlearnable_columns
from mlincomplete.formats.csv.annotation_file import RECORDED_COLUMN, Queries
from mlincomplete.methods.registry import DEFAULT_METHOD
from mlincomplete.model.calibration import MAX_LOGIT
from mlincomplete.model.config import TrainingConfig
from mlincomplete.model.imputation_scoring import TableScorer
from mlincomplete.model.model import Model
from mlincomplete.model.training import require_known_labels
from mlincomplete.numerics.arrays import NEGATIVE, POSITIVE, UNKNOWN, Array
from mlincomplete.numerics.logistic import logit
from mlincomplete.support.errors import DataError, UsageError
from mlincomplete.support.logging import format_count, format_list, log, suppress_logging
from mlincomplete.support.parallel import limit_blas_threads
from mlincomplete.support.parameters import format_parameter

FOLD_COUNT = 5  # for a method without held-out scores of its own


class HeldOutScores(NamedTuple):
    """(rows, labels). logits: of an observed cell given the rest of its row. feature_scores: from features alone."""

    logits: Array
    feature_scores: Array


class Contradiction(NamedTuple):
    """Copies of one record that disagree on a label. Rows count from 1."""

    label: str
    positive_rows: list[int]
    negative_rows: list[int]


@dataclass(frozen=True, eq=False)
class LabelErrors:
    """queries: the most suspect cells. summary: the JSON of `find-errors --summary`."""

    queries: Queries
    summary: dict[str, Any]


@limit_blas_threads()
def find_label_errors(
    data: Dataset, learner: Model | TrainingConfig, count: int, show: Sequence[str] = (), seed: int = 0
) -> LabelErrors:
    """Return the `count` observed cells that are most probably wrong. `show` names extra columns to display."""
    if count < 1:
        raise UsageError(f"{format_parameter('count')} must be >= 1, not {count!r}")
    display_columns = list_display_columns(data, show)
    source_rows = np.arange(len(data)) if data.weights is None else np.flatnonzero(data.weights)
    data = data if len(source_rows) == len(data) else data.take(source_rows)
    require_known_labels(data)
    ignored_columns = learner.excluded_columns if isinstance(learner, Model) else learner.ignore
    groups = group_duplicate_rows(data, (*ignored_columns, *find_unlearnable_columns(data)))
    held_out = _score_observed_cells(data, learner, groups, seed)
    rows, cells = collect_recorded_cells(data.labels, held_out)
    has_both_values = (data.labels == POSITIVE).any(axis=0) & (data.labels == NEGATIVE).any(axis=0)
    noise_model = NoiseModel.fit(cells.take_cells(has_both_values[cells.label_indices]), len(data.label_names))
    error_probabilities = noise_model.compute_error_probabilities(cells)

    if len(rows) < count:
        log.warning("%s has only %s to check.", data.source, format_count(len(rows), "observed cell"))
    order = np.argsort(-error_probabilities, kind="stable")[:count]
    selected = cells.take_cells(order)
    contradictions = _find_contradictions(data, groups, source_rows)
    extra_columns: dict[str, list[Any]] = {
        RECORDED_COLUMN: np.where(selected.is_positive, "yes", "no").tolist(),
        "error_probability": error_probabilities[order].tolist(),
    }
    if contradictions:
        extra_columns["contradicted_by"] = [
            _format_opposite_rows(contradictions.get((groups[row], label)), is_positive)
            for row, label, is_positive in zip(rows[order], selected.label_indices, selected.is_positive)
        ]
    probabilities = noise_model.predict_true_values(selected)
    queries = Queries(source_rows[rows[order]], selected.label_indices, probabilities, display_columns, extra_columns)
    summary = _summarise_error_rates(data.label_names, cells.label_indices, error_probabilities, has_both_values)
    return LabelErrors(queries, summary | {"contradictions": [entry._asdict() for entry in contradictions.values()]})


def collect_recorded_cells(labels: Array, held_out: HeldOutScores) -> tuple[Array, RecordedCells]:
    """Return the row indices of the observed cells that have a score, and those cells.

    The covariates are a constant, the log odds, and the count and the residual of the row's other positives.
    """
    is_observed = labels != UNKNOWN
    rows, label_indices = np.nonzero(is_observed & ~np.isnan(held_out.logits))
    is_positive = labels[rows, label_indices] == POSITIVE
    logits = held_out.logits[rows, label_indices].astype(np.float64)
    positive_counts = np.where(is_observed, labels, held_out.feature_scores).sum(axis=1)[rows] - is_positive
    if len(rows):
        positive_counts = (positive_counts - positive_counts.mean()) / max(positive_counts.std(), 0.1)
    residuals = np.where(is_observed, labels - held_out.feature_scores, 0)
    other_residuals = residuals.sum(axis=1)[rows] - residuals[rows, label_indices]
    covariates = np.column_stack([np.ones(len(rows)), logits, positive_counts, other_residuals])
    return rows, RecordedCells(label_indices, is_positive, logits, covariates)


def _score_observed_cells(data: Dataset, learner: Model | TrainingConfig, groups: Array, seed: int) -> HeldOutScores:
    label_indices = find_model_label_indices(data, learner)
    if isinstance(learner, Model) and learner.estimate_overlap(data).fraction > 0:
        raise DataError(
            f"the model was trained on rows of {data.source}, so it has learnt their errors; "
            f"omit {format_parameter('model')}"
        )
    if isinstance(learner, TrainingConfig) and learner.method == DEFAULT_METHOD:
        return _score_with_default_method(TableScorer(data, learner))
    is_observed = data.labels != UNKNOWN
    folds = np.random.default_rng(seed).integers(FOLD_COUNT, size=(groups.max() + 1, is_observed.shape[1]))[groups]
    logits = np.full(is_observed.shape, np.nan, np.float32)
    for fold in range(FOLD_COUNT):
        is_held_out = is_observed & (folds == fold)
        if 0 < is_held_out.sum() < is_observed.sum():
            with suppress_logging():
                scorer = TableScorer(data.with_labels(np.where(is_held_out, np.int8(UNKNOWN), data.labels)), learner)
            logits[is_held_out] = _compute_observed_logits(scorer)[:, label_indices][is_held_out]
    prevalences = np.count_nonzero(data.labels == POSITIVE, axis=0) / np.maximum(is_observed.sum(axis=0), 1)
    return HeldOutScores(logits, np.broadcast_to(prevalences, logits.shape))


def _score_with_default_method(scorer: TableScorer) -> HeldOutScores:
    """Rows beyond the cross-validated buffer are scored by the fitted ensemble, which stores none of them."""
    assert scorer.feature_scores is not None
    return HeldOutScores(_compute_observed_logits(scorer), scorer.feature_scores)


def _compute_observed_logits(scorer: TableScorer) -> Array:
    """Being observed adds the label's log ratio to the log odds of a corrected score."""
    logits = logit(scorer.context_scores)
    if scorer.is_corrected:
        logits = logits + scorer.observation.log_ratios * ~scorer.observation.is_positive_only
    return np.clip(logits, -MAX_LOGIT, MAX_LOGIT)


def _find_contradictions(data: Dataset, groups: Array, source_rows: Array) -> dict[tuple[int, int], Contradiction]:
    """Return the contradictions by group index and label index."""
    duplicate_rows = np.flatnonzero(np.bincount(groups)[groups] > 1)
    duplicate_rows = duplicate_rows[np.argsort(groups[duplicate_rows], kind="stable")]
    contradictions = {}
    for rows in np.split(duplicate_rows, np.flatnonzero(np.diff(groups[duplicate_rows])) + 1):
        is_positive = data.labels[rows] == POSITIVE
        is_negative = data.labels[rows] == NEGATIVE
        row_numbers = source_rows[rows] + 1
        for label in np.flatnonzero(is_positive.any(axis=0) & is_negative.any(axis=0)).tolist():
            contradictions[int(groups[rows[0]]), label] = Contradiction(
                data.label_names[label],
                row_numbers[is_positive[:, label]].tolist(),
                row_numbers[is_negative[:, label]].tolist(),
            )
    return contradictions


def _format_opposite_rows(contradiction: Contradiction | None, is_positive: bool) -> str:
    if contradiction is None:
        return ""
    return f"row {format_list(contradiction.negative_rows if is_positive else contradiction.positive_rows)}"


def _summarise_error_rates(
    label_names: Sequence[str], label_indices: Array, error_probabilities: Array, is_estimable: Array
) -> dict[str, Any]:
    cell_counts = np.bincount(label_indices, minlength=len(label_names))
    error_counts = np.bincount(label_indices, error_probabilities, len(label_names))

    def summarise_labels(indices: Array) -> dict[str, Any]:
        estimated = indices[is_estimable[indices]]
        cell_count = int(cell_counts[estimated].sum())
        error_count = float(error_counts[estimated].sum())
        return {
            "observed": int(cell_counts[indices].sum()),
            "expected_errors": round(error_count, 1) if cell_count else None,
            "error_rate": round(error_count / cell_count, 4) if cell_count else None,
        }

    per_label = {name: summarise_labels(np.array([index])) for index, name in enumerate(label_names)}
    return summarise_labels(np.arange(len(label_names))) | {"per_label": per_label}
