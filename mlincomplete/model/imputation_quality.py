"""The accuracy of imputed cells, estimated from held-out observed ones.

Held-out cells calibrate the scores, allowing for how observed cells differ from blank ones. Every blank cell then has a
probability of being positive, and the metrics are expectations over the blank cells themselves.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mlincomplete.methods.observation.co_observation import find_required_sources
from mlincomplete.methods.observation.standalone import find_uncovered_labels
from mlincomplete.model.calibration import (
    DRAW_COUNT,
    MAX_LOGIT,
    Calibration,
    HeldOutCells,
    draw_normal,
    fit_calibrations,
)
from mlincomplete.model.imputation_scoring import TableScorer
from mlincomplete.numerics.arrays import POSITIVE, UNKNOWN, Array
from mlincomplete.numerics.logistic import logit, sigmoid

METRICS = "accuracy", "precision", "recall"
CONFIDENCE = 0.95
BIN_EDGES = np.array([-9, -7, -6, -5, *np.arange(-4, 4.1, 0.5), 5, 6, 8])  # of log odds
MIN_HELD_OUT_CELLS = 10  # for an estimate
MAX_SAMPLE_CELLS = 1 << 20  # of the blank cells, and of the held-out ones
PRECISION_QUANTILE = 0.1  # of the posterior, which must reach a requested precision
MAX_THRESHOLD_COUNT = 200
CONTEXT_DEVIATION = 0.5  # relative error in the effect of a context that no held-out cell has
MAX_CONTEXT_LABELS = 256


@dataclass(frozen=True, eq=False)
class BlankCells:
    """A sample of the blank cells for which an estimate is possible, with arrays of shape (cells,).

    logits: of the score before the offset for being blank. offsets: that offset.
    untested_shifts: the part of `logits` that comes from a context that no held-out cell has.
    calibrations: for cells without and with context. reasons: for each label, why it has no estimate, or None.
    blank_counts: (labels,), each label's blank cells in the sampled rows.
    """

    row_indices: Array
    label_indices: Array
    logits: Array
    offsets: Array
    has_context: Array
    untested_shifts: Array
    calibrations: tuple[Calibration, Calibration]
    reasons: tuple[str | None, ...]
    blank_counts: Array

    @classmethod
    def from_scorer(cls, scorer: TableScorer, is_blank: Array) -> BlankCells:
        """is_blank: bool (rows, labels)."""
        observation = scorer.observation
        # A method without an observation model has learnt the log odds of the observed cells.
        biases = observation.log_ratios * ~observation.is_positive_only * (not scorer.is_corrected)
        held_out = _collect_held_out_cells(scorer, biases) if is_blank.any() else _collect_cells([])
        reasons = _find_inestimable_labels(scorer, held_out)
        rows = _sample_rows(is_blank)
        is_estimable = np.array([reason is None for reason in reasons], bool)
        positions, label_indices = np.nonzero(is_blank[rows] & is_estimable)
        cells = rows[positions], label_indices
        logits = _compute_logits(scorer.context_scores[cells])
        feature_logits = logits if scorer.feature_scores is None else _compute_logits(scorer.feature_scores[cells])
        has_context = _find_cells_with_usual_context(scorer.labels, rows)[positions, label_indices]
        return cls(
            *cells,
            logits - biases[label_indices],
            scorer.blank_offsets[cells],
            has_context,
            (logits - feature_logits) * ~has_context,
            fit_calibrations(held_out, observation, scorer.is_corrected, 0),
            reasons,
            np.count_nonzero(is_blank[rows], axis=0),
        )

    @property
    def label_count(self) -> int:
        return len(self.reasons)

    @property
    def is_estimable(self) -> Array:
        """bool (labels,)."""
        return np.array([reason is None for reason in self.reasons], bool)

    def estimate_quality(self, imputed: Array) -> QualityEstimate:
        """imputed: int8 (rows, labels), -1 where left unknown."""
        groups = 3 * self.label_indices + imputed[self.row_indices, self.label_indices] + 1
        counts = np.bincount(groups, minlength=3 * self.label_count).reshape(-1, 3)
        counts[:, 0] += self.blank_counts * ~self.is_estimable
        draws = self.draw_positive_counts(groups, counts.size)
        return QualityEstimate(counts, draws.reshape(DRAW_COUNT, *counts.shape), self.reasons)

    def find_precision_threshold(self, scores: Array, precision: float) -> float | None:
        """Return the lowest threshold on `scores`, (rows, labels), that very probably gives `precision`, or None."""
        thresholds, lower_bounds = self._compute_precision_bounds(scores, precision)
        passing = np.flatnonzero(lower_bounds >= precision)
        return float(thresholds[passing[-1]]) if len(passing) else None

    def format_precision_advice(self, scores: Array, precision: float) -> str:
        """Return what to do if no threshold on `scores`, (rows, labels), gives `precision`."""
        highest = np.floor(100 * self._compute_precision_bounds(scores, precision)[1].max(initial=0)) / 100
        return f"lower it to about {highest:g}, or label more cells" if highest else "label more cells"

    def _compute_precision_bounds(self, scores: Array, precision: float) -> tuple[Array, Array]:
        """Return descending thresholds that might give `precision`, and a lower bound on the precision of each."""
        cell_scores = scores[self.row_indices, self.label_indices]
        max_count = min(int(self.compute_probabilities().sum() / precision), len(cell_scores))
        if not max_count:
            return np.empty(0), np.empty(0)
        ranks = np.geomspace(1, max_count, MAX_THRESHOLD_COUNT).astype(np.intp) - 1
        thresholds = np.unique(np.sort(cell_scores)[::-1][ranks])[::-1]
        groups = np.searchsorted(-thresholds, -cell_scores)  # the last group is below every threshold
        true_positives = self.draw_positive_counts(groups, len(thresholds) + 1).cumsum(axis=1)[:, :-1]
        positive_counts = np.bincount(groups).cumsum()[: len(thresholds)]
        return thresholds, np.quantile(true_positives, PRECISION_QUANTILE, axis=0) / positive_counts

    def compute_probabilities(self) -> Array:
        """Return the calibrated probability that each cell is positive, (cells,)."""
        logits = (self.logits + self.offsets).astype(np.float64)
        for has_context, calibration in enumerate(self.calibrations):
            cells = self.has_context == has_context
            logits[cells] += calibration.compute_shifts(self.logits[cells], self.label_indices[cells], 1)[0]
        return sigmoid(logits)

    def draw_positive_counts(self, groups: Array, group_count: int) -> Array:
        """Return posterior draws of the true positives in each group, (draws, groups). The first is their expectation.

        groups: int (cells,). Cells of one group, label and score bin share one evaluation of each draw.
        """
        probabilities = self.compute_probabilities()
        bins = np.searchsorted(BIN_EDGES, self.logits)
        keys = ((groups * self.label_count + self.label_indices) * (len(BIN_EDGES) + 1) + bins) * 2 + self.has_context
        _, first, inverse, sizes = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
        means = np.bincount(inverse, probabilities) / sizes
        mean_logits = np.bincount(inverse, self.logits) / sizes
        mean_untested_shifts = np.bincount(inverse, self.untested_shifts) / sizes
        context_errors = CONTEXT_DEVIATION * draw_normal(1, np.random.default_rng(1))
        context_errors[0] = 0
        counts = np.zeros((DRAW_COUNT, group_count))
        for has_context, calibration in enumerate(self.calibrations):
            selected = np.flatnonzero(self.has_context[first] == has_context)
            shifts = calibration.compute_shifts(mean_logits[selected], self.label_indices[first[selected]])
            shifts += context_errors * mean_untested_shifts[selected]
            for draw, draw_shifts in enumerate(shifts - shifts[0]):
                expected = sizes[selected] * sigmoid(logit(means[selected]) + draw_shifts)
                counts[draw] += np.bincount(groups[first[selected]], expected, group_count)
        deviations = np.sqrt(np.bincount(groups, probabilities * (1 - probabilities), group_count))
        counts[1:] += deviations * np.random.default_rng(0).standard_normal((DRAW_COUNT - 1, group_count))
        return counts


@dataclass(frozen=True, eq=False)
class QualityEstimate:
    """counts: (labels, 3), the cells left unknown, imputed as negative and imputed as positive.

    true_positives: (draws, labels, 3), how many of those are truly positive; the first draw is the expectation.
    reasons: for each label, why it has no estimate, or None.
    """

    counts: Array
    true_positives: Array
    reasons: tuple[str | None, ...]

    def summarise(self, label_indices: Array) -> dict[str, Any]:
        """Return the metrics of these labels as JSON values, with None for a figure that cannot be estimated."""
        estimated = [index for index in label_indices if self.reasons[index] is None]
        cell_count = int(self.counts[estimated].sum())
        summary: dict[str, Any] = dict.fromkeys(METRICS)
        summary |= {"intervals": dict.fromkeys(METRICS), "cells": 0, "reason": None}
        if 2 * cell_count < self.counts[label_indices].sum():
            largest = max(set(label_indices) - set(estimated), key=lambda index: self.counts[index].sum())
            return summary | {"reason": self.reasons[largest]}
        _, negative_count, positive_count = self.counts[estimated].sum(axis=0)
        true_positives = self.true_positives[:, estimated].sum(axis=1)
        fractions = {
            "accuracy": (negative_count - true_positives[:, 1] + true_positives[:, 2], negative_count + positive_count),
            "precision": (true_positives[:, 2], positive_count),
            "recall": (true_positives[:, 2], true_positives.sum(axis=1)),
        }
        for name, (numerators, denominators) in fractions.items():
            if np.any(denominators):
                draws = np.clip(numerators / np.maximum(denominators, 1e-9), 0, 1)
                summary[name] = round(float(draws[0]), 4)
                summary["intervals"][name] = [round(bound, 4) for bound in _compute_interval(draws)]
        return summary | {"cells": cell_count}


def _compute_interval(draws: Array) -> tuple[float, float]:
    """Return the union of the central interval of `draws` and its translation to the estimate, `draws[0]`.

    Noise in the log odds moves the draws' median towards 0.5, so near 1 the central interval alone ends too low.
    """
    low, median, high = np.quantile(draws, [(1 - CONFIDENCE) / 2, 0.5, (1 + CONFIDENCE) / 2])
    shift = draws[0] - median
    return float(max(low + min(shift, 0), 0)), float(min(high + max(shift, 0), 1))


def _collect_held_out_cells(scorer: TableScorer, biases: Array) -> HeldOutCells:
    parts = []
    for scores, has_context in scorer.score_held_out_cells():
        is_held_out = (scorer.labels != UNKNOWN) & ~np.isnan(scores)
        rows = _sample_rows(is_held_out)
        positions, label_indices = np.nonzero(is_held_out[rows])
        cells = rows[positions], label_indices
        logits = _compute_logits(scores[cells]) - biases[label_indices]
        parts.append(HeldOutCells(label_indices, scorer.labels[cells] == POSITIVE, logits, has_context[cells]))
    return _collect_cells(parts)


def _collect_cells(parts: list[HeldOutCells]) -> HeldOutCells:
    empty = HeldOutCells(np.empty(0, np.intp), np.empty(0, bool), np.empty(0), np.empty(0, bool))
    return HeldOutCells(*map(np.concatenate, zip(empty, *parts)))


def _find_cells_with_usual_context(labels: Array, row_indices: Array) -> Array:
    """Return bool (len(row_indices), labels): whether a cell has context like that of its label's observed cells.

    It has not if its row is blank, or lacks a label that is all but always observed with this one.
    """
    sources = np.arange(labels.shape[1])[:: -(-labels.shape[1] // MAX_CONTEXT_LABELS)]
    is_required = find_required_sources(labels[:: 1 + labels.size // MAX_SAMPLE_CELLS], sources)
    is_unknown = labels[row_indices] == UNKNOWN
    return (is_unknown[:, sources].astype(np.float32) @ is_required == 0) & ~is_unknown.all(axis=1, keepdims=True)


def _sample_rows(is_selected: Array) -> Array:
    """Return a uniform sample of row indices that has at most about MAX_SAMPLE_CELLS selected cells."""
    sampling_rate = MAX_SAMPLE_CELLS / max(int(is_selected.sum()), 1)
    return np.flatnonzero(np.random.default_rng(0).random(len(is_selected)) < sampling_rate)


def _compute_logits(scores: Array) -> Array:
    return np.clip(logit(np.nan_to_num(scores, nan=0.5).astype(np.float64)), -MAX_LOGIT, MAX_LOGIT)


def _find_inestimable_labels(scorer: TableScorer, held_out: HeldOutCells) -> tuple[str | None, ...]:
    """Return, for each label, why its observed cells say nothing about its blank ones, or None."""
    is_positive_only = scorer.observation.is_positive_only
    lacks_cells = np.count_nonzero(~is_positive_only[held_out.label_indices]) < MIN_HELD_OUT_CELLS
    conditions = {
        "only positives are recorded, so false positives cannot be seen": is_positive_only,
        "there are too few known cells on which the model was not trained": np.full_like(is_positive_only, lacks_cells),
        "no cell is known": scorer.labels.max(axis=0, initial=UNKNOWN) == UNKNOWN,
        "the blank cells are in rows unlike those with known cells": find_uncovered_labels(
            scorer.inputs, scorer.labels
        ),
    }
    return tuple(
        next((reason for reason, applies in conditions.items() if applies[index]), None)
        for index in range(len(is_positive_only))
    )
