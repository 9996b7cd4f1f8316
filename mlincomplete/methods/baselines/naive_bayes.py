"""Heath and Ventura's inference of a row's unknown labels from its known ones.

For an unknown label G, f(g) = p(G = g) Π p(known cell | G = g), with unsmoothed frequencies. G is imputed when
the two unnormalised products differ by more than theta. Products are kept as logarithms.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from mlincomplete.methods.base import Method, TrainingSet
from mlincomplete.methods.options import THETA_OPTION, declare_option
from mlincomplete.numerics.arrays import (
    NEGATIVE,
    POSITIVE,
    UNKNOWN,
    Array,
    Matrix,
    is_sparse,
    iter_row_blocks,
    multiply_sparse,
    replace_sparse_values,
    to_sparse,
)
from mlincomplete.support.errors import DataError
from mlincomplete.support.parameters import format_parameter
from mlincomplete.support.progress import track_progress

MAX_LABEL_COUNT = 5_000  # the table of factors takes 32 bytes for each pair of labels
LOG_ZERO = -1e30  # finite, so that multiplying it by 0 gives 0
LOG_TOLERANCE = 1e-10  # logarithms that differ by less are treated as equal
BLOCK_CELL_COUNT = 1 << 21


def infer_labels(labels: Array, theta: float, weights: Array | None = None) -> Array:
    """Return a copy of `labels`, int8 (rows, labels), with unknown cells imputed where the margin exceeds `theta`."""
    imputed = labels.copy()
    if (labels == UNKNOWN).any():
        log_factors = _compute_log_factors(labels, weights)
        for rows in iter_row_blocks(len(labels), labels.shape[1], BLOCK_CELL_COUNT):
            scores = _compute_scores(log_factors, labels[rows], theta)
            imputed[rows] = np.where(np.isnan(scores), UNKNOWN, scores > 0.5)
    return imputed


@dataclass(frozen=True)
class NaiveBayesSettings:
    theta: float = declare_option(THETA_OPTION, 0.1)


class NaiveBayes(Method[NaiveBayesSettings]):
    """Heath and Ventura's inference from a row's known labels alone; unsure cells stay unknown."""

    settings_type = NaiveBayesSettings
    uses_known_labels = True

    def fit(self, data: TrainingSet) -> None:
        self.log_factors = _compute_log_factors(data.labels, data.weights)

    def predict_proba(self, inputs: Matrix) -> Array:
        """Return the label priors; `inputs` gives only the row count."""
        negative, positive = np.split(self.log_factors[-1], 2)
        return np.tile(_compute_sigmoid(positive - negative), (inputs.shape[0], 1))

    def predict_proba_given_labels(self, inputs: Matrix, labels: Array) -> Array:
        """f(1) / (f(1) + f(0)), and NaN for a cell that stays unknown."""
        return _compute_scores(self.log_factors, labels, self.settings.theta)

    def to_arrays(self) -> dict[str, Array]:
        return {"factors": self.log_factors}

    def load_arrays(self, arrays: Mapping[str, Array], input_count: int, label_count: int) -> None:
        self.log_factors = arrays["factors"]


def _encode_events(labels: Array) -> Matrix:
    """float64 (rows, 2 labels): whether each label is known negative, then whether it is known positive."""
    events = np.hstack([labels == NEGATIVE, labels == POSITIVE])
    if events.size > 1 << 20 and labels.shape[1] > 200 and np.count_nonzero(events) < 0.04 * events.size:
        return to_sparse(events).astype(np.float64)
    return events.astype(np.float64)


def _compute_log_factors(labels: Array, weights: Array | None) -> Array:
    """(2 labels + 1, 2 labels): log p(the row's event | the column's event), then a row of log priors."""
    label_count = labels.shape[1]
    if label_count > MAX_LABEL_COUNT:
        raise DataError(
            f"naive-Bayes inference takes at most {MAX_LABEL_COUNT:,} labels, and the data has {label_count:,}; "
            f"use another method, without {format_parameter('theta')}"
        )
    table = np.zeros((2 * label_count + 1, 2 * label_count))
    blocks = list(iter_row_blocks(len(labels), labels.shape[1], BLOCK_CELL_COUNT))
    for rows in track_progress(blocks, "Counting label pairs", len(blocks)):
        events = _encode_events(labels[rows])
        row_weights = np.ones((events.shape[0], 1)) if weights is None else weights[rows, None]
        if is_sparse(events):
            weighted = replace_sparse_values(events, events.data * row_weights.repeat(np.diff(events.indptr)))
            table[:-1] += multiply_sparse(to_sparse(events.T.tocsr()), weighted)
        else:
            table[:-1] += events.T @ (events * row_weights)
    table[-1] = table.diagonal()

    conditionals = table[:-1].reshape(2, label_count, 2, label_count)
    priors = table[-1].reshape(2, label_count)
    totals = conditionals.sum(axis=0)
    is_undefined = (totals == 0).any(axis=1, keepdims=True)
    np.divide(conditionals, totals, out=conditionals, where=~is_undefined)
    np.copyto(conditionals, 1, where=is_undefined)
    np.divide(priors, priors.sum(axis=0), out=priors, where=priors > 0)
    with np.errstate(divide="ignore"):
        return np.maximum(np.log(table, out=table), LOG_ZERO, out=table)


def _compute_scores(log_factors: Array, labels: Array, theta: float) -> Array:
    """float64 (rows, labels): a known cell's value, an inferred cell's f(1) / (f(1) + f(0)), and otherwise NaN."""
    is_unknown = labels == UNKNOWN
    negative, positive = np.hsplit(_encode_events(labels) @ log_factors[:-1] + log_factors[-1], 2)
    log_maximum = np.maximum(negative, positive)
    # The margin is at most the larger product, which excludes most cells of a row with many observed labels.
    log_theta = math.log(theta) + LOG_TOLERANCE if theta else LOG_ZERO / 2
    cells = np.nonzero(is_unknown & (log_maximum > log_theta))
    log_odds = positive[cells] - negative[cells]
    log_margin = log_maximum[cells] + np.log(-np.expm1(-np.maximum(np.abs(log_odds), LOG_TOLERANCE)))
    scores = np.where(is_unknown, np.nan, labels)
    scores[cells] = np.where(
        (log_margin > log_theta) & (np.abs(log_odds) > LOG_TOLERANCE), _compute_sigmoid(log_odds), np.nan
    )
    return scores


def _compute_sigmoid(log_odds: Array) -> Array:
    return np.exp(-np.logaddexp(0, -log_odds))
