"""Imputation of unknown cells from a row's features and known labels, and its summary."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mlincomplete.dataset.dataset import Dataset
from mlincomplete.dataset.hierarchy import Hierarchy
from mlincomplete.methods.observation.model import ObservationModel
from mlincomplete.model.config import DEFAULT_DECISION, Decision, TrainingConfig, apply_decision
from mlincomplete.model.imputation_quality import CONFIDENCE, METRICS, BlankCells, QualityEstimate
from mlincomplete.model.imputation_scoring import TableScorer
from mlincomplete.model.model import Model
from mlincomplete.numerics.arrays import NEGATIVE, POSITIVE, UNKNOWN, Array
from mlincomplete.support.errors import UsageError
from mlincomplete.support.logging import format_count, format_list, log
from mlincomplete.support.parallel import limit_blas_threads
from mlincomplete.support.parameters import format_parameter


@dataclass(frozen=True, eq=False)
class ImputationResult:
    """labels: int8 (rows, labels), -1 where left unknown. scores: (rows, labels), exactly 0 or 1 at known cells.

    is_imputed: bool (rows, labels), the cells of `labels` that were not observed.
    precision_target: the requested precision, and the score threshold that meets it (None if none does).
    """

    label_names: tuple[str, ...]
    labels: Array
    scores: Array
    is_imputed: Array
    quality: QualityEstimate
    observation: ObservationModel
    precision_target: tuple[float, float | None] | None = None

    def summarise(self) -> dict[str, Any]:
        """Return the counts and the estimated metrics of the imputed cells as JSON values, overall and per label."""
        counts = {
            "positive": np.count_nonzero(self.is_imputed & (self.labels == POSITIVE), axis=0),
            "negative": np.count_nonzero(self.is_imputed & (self.labels == NEGATIVE), axis=0),
            "left_unknown": np.count_nonzero(self.labels == UNKNOWN, axis=0),
        }
        summary = {
            "imputed": {name: int(values.sum()) for name, values in counts.items()},
            "estimate": self.quality.summarise(np.arange(len(self.label_names))),
            "per_label": {
                label: {"imputed": {name: int(values[index]) for name, values in counts.items()}}
                | self.quality.summarise(np.array([index]))
                for index, label in enumerate(self.label_names)
            },
            "confidence": CONFIDENCE,
        }
        if self.precision_target:
            summary["precision_target"] = dict(zip(("requested", "threshold"), self.precision_target))
        return summary | self.observation.describe(self.label_names)


def impute_labels(
    data: Dataset,
    learner: Model | TrainingConfig,
    decision: Decision = DEFAULT_DECISION,
    min_confidence: float = 0.0,
    precision: float | None = None,
) -> ImputationResult:
    """Impute `data` with a trained model, or with a method fitted on it. The default decision thresholds at 0.5.

    precision: impute as many positives as possible at this precision, and only negatives that are as probable.
    """
    _validate_rule(decision, min_confidence, precision)
    scorer = TableScorer(data, learner)
    parents = {**learner.parents, **data.parents} if isinstance(learner, Model) else data.parents
    hierarchy = Hierarchy(scorer.label_names, parents)
    known = scorer.labels.copy()
    hierarchy.add_implied_labels(known)
    is_blank = known == UNKNOWN
    scores = scorer.score_blank_cells()
    has_abstained = np.isnan(scores)
    scores = np.where(is_blank, np.where(has_abstained, 0.5, scores), known).astype(np.float32, copy=False)
    hierarchy.rank_parents_first(scores)
    np.copyto(scores, known, where=~is_blank)
    with limit_blas_threads():
        blank_cells = BlankCells.from_scorer(scorer, is_blank)

    precision_target = None
    if precision is None:
        decision = Decision("hamming") if decision == DEFAULT_DECISION else decision
        is_positive = apply_decision(scores, decision, scorer.method, hierarchy)
        is_doubtful = np.where(is_positive, scores, 1 - scores) < min_confidence
    else:
        threshold = blank_cells.find_precision_threshold(scores, precision)
        precision_target = precision, threshold
        is_positive = (scores >= (np.inf if threshold is None else threshold)) & blank_cells.is_estimable
        is_doubtful = ~is_positive & ((1 - scores < precision) | ~blank_cells.is_estimable)
        _warn_of_unverified_labels(precision, blank_cells, scorer.label_names, is_blank)
        if threshold is None and len(blank_cells.logits):
            log.warning(
                "%s cannot be reached, so no positive was imputed; %s.",
                format_parameter("precision", precision),
                blank_cells.format_precision_advice(scores, precision),
            )
    labels = is_positive.astype(np.int8)
    labels[is_doubtful | has_abstained] = UNKNOWN
    np.copyto(labels, known, where=~is_blank)
    for child, parent in hierarchy.edges:
        is_orphan = is_blank[:, child] & (labels[:, child] == POSITIVE) & (labels[:, parent] != POSITIVE)
        labels[is_orphan, child] = labels[is_orphan, parent]
    is_imputed = (scorer.labels == UNKNOWN) & (labels != UNKNOWN)
    quality = blank_cells.estimate_quality(labels)
    return ImputationResult(
        scorer.label_names, labels, scores, is_imputed, quality, scorer.observation, precision_target
    )


def score_unknown_cells(learner: Model | TrainingConfig, data: Dataset) -> Array:
    """Return (rows, the learner's labels): the probability that each unknown cell is positive."""
    return TableScorer(data, learner).score_blank_cells()


def format_accuracy_report(result: ImputationResult) -> str:
    """Return the estimated accuracy, precision and recall of the imputed cells, or why there is no estimate."""
    if not result.is_imputed.any():
        return "No cell was imputed, so there is no accuracy to estimate."
    quality = result.quality
    estimate = quality.summarise(np.arange(len(result.label_names)))
    if estimate["reason"]:
        return f"No estimate of accuracy is possible: {estimate['reason']}."
    clauses = [
        "{} {:.1%} ({:.1%} to {:.1%})".format(name, estimate[name], *estimate["intervals"][name])
        for name in METRICS
        if estimate[name] is not None
    ]
    report = (
        f"Estimated for the imputed cells, with {CONFIDENCE:.0%} intervals: {', '.join(clauses)}." if clauses else ""
    )
    excluded = [index for index, reason in enumerate(quality.reasons) if reason and quality.counts[index].any()]
    if excluded:
        names = format_list([result.label_names[index] for index in excluded])
        report += f" No estimate is possible for {names}: {quality.reasons[excluded[0]]}."
    return report.strip() or "Only cells that the label hierarchy implies were imputed."


def _validate_rule(decision: Decision, min_confidence: float, precision: float | None) -> None:
    if not 0 <= min_confidence <= 1:
        raise UsageError(f"{format_parameter('min_confidence')} must be from 0 to 1, not {min_confidence!r}")
    if precision is None:
        return
    if not 0 < precision < 1:
        raise UsageError(f"{format_parameter('precision')} must be above 0 and below 1, not {precision!r}")
    others = [name for name, value in vars(decision).items() if value is not None] + ["min_confidence"] * bool(
        min_confidence
    )
    if others:
        raise UsageError(
            f"{format_parameter('precision')} and {format_parameter(others[0])} are mutually exclusive; keep one"
        )


def _warn_of_unverified_labels(
    precision: float, blank_cells: BlankCells, label_names: tuple[str, ...], is_blank: Array
) -> None:
    requested = format_parameter("precision", precision)
    excluded = np.flatnonzero(~blank_cells.is_estimable & is_blank.any(axis=0))
    if len(excluded):
        names = format_list([label_names[index] for index in excluded])
        message = "%s cannot be verified for %s (%s), which stay unknown: %s."
        log.warning(message, requested, format_count(len(excluded), "label"), names, blank_cells.reasons[excluded[0]])
