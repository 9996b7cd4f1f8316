"""Conditioning of a row's label probabilities on its known labels. It applies to the scores of any method."""

from dataclasses import dataclass, field

import numpy as np

from mlincomplete.methods.observation.co_observation import analyse_co_observation
from mlincomplete.methods.observation.model import ObservationModel
from mlincomplete.numerics.arrays import POSITIVE, UNKNOWN, Array
from mlincomplete.numerics.logistic import (
    fit_logistic_regression,
    logit,
    predict_logistic,
    select_most_frequent,
    sigmoid,
    sum_other_columns,
)

FOLD_COUNT = 5
L2_PENALTY = 2.0
MAX_SOURCE_LABELS = 1_000
PRIOR_MEAN = np.array([0.5, 0, 0, 0, 0, 0, 0])
PRIOR_PRECISION = np.full(7, 3.0)


@dataclass(frozen=True, eq=False)
class MarginalRegression:
    """A second set of coefficients, fitted on the context that unknown cells have: without the tied sources.

    is_tied, is_incomplete: see CoObservation.
    """

    is_tied: Array = field(metadata={"storage_key": "tied"})
    is_incomplete: Array = field(metadata={"storage_key": "incomplete"})
    coefficients: Array = field(metadata={"storage_key": "coefficients"})

    def select_cells(self, source_states: Array) -> Array:
        """Return bool (rows, labels), the cells of incomplete labels in whose row no tied source is known."""
        return self.is_incomplete & ((source_states != UNKNOWN).astype(np.float32) @ self.is_tied == 0)


@dataclass(frozen=True, eq=False)
class LabelConditioner:
    """The residual of a known cell, its value minus its probability, shifts the log odds of the coupled labels.

    source_labels: indices of the most frequent labels. couplings: (source labels, labels).
    coefficients: of the summed couplings, then of the count features, if those are used.
    is_separated: see CoObservation; None if no pair is. Such sources are counted separately, with coefficients that
        stay at 0 unless some rows have both labels.
    marginal: None if unknown cells have the same context and labels as known ones.
    """

    source_labels: Array = field(metadata={"storage_key": "sources"})
    couplings: Array = field(metadata={"storage_key": "couplings"})
    coefficients: Array = field(metadata={"storage_key": "coefficients"})
    is_separated: Array | None = field(metadata={"storage_key": "separated"})
    marginal: MarginalRegression | None = field(metadata={"storage_key": "marginal"})

    @classmethod
    def fit(
        cls,
        probabilities: Array,
        labels: Array,
        sample_weights: Array,
        is_attraction_only: bool,
        observation: ObservationModel | None = None,
    ) -> tuple[LabelConditioner, Array]:
        """Fit on held-out `probabilities`, and also return out-of-fold conditioned probabilities, (rows, labels).

        is_attraction_only: keep only positive couplings, where a quota per row makes labels appear exclusive.
        observation: makes unknown cells evidence too.
        """
        source_labels = select_most_frequent(np.count_nonzero(labels == POSITIVE, axis=0), 0, MAX_SOURCE_LABELS)
        separated_pairs, is_tied, is_incomplete = analyse_co_observation(labels, source_labels)
        is_separated = separated_pairs if separated_pairs.any() else None
        is_unrequested = _find_unrequested_cells(labels, source_labels, is_separated)
        blank_offsets = _compute_blank_offsets(probabilities, labels, observation, is_unrequested)
        residuals = _compute_residuals(probabilities, labels, blank_offsets)
        curvature = (labels != UNKNOWN) * probabilities * (1 - probabilities)
        if observation and blank_offsets is not None:
            curvature = _compute_information(probabilities, labels, blank_offsets, observation.rates) * ~is_unrequested

        def compute_derivatives(rows: slice) -> Array:
            sources = residuals[rows, source_labels]
            weights = sample_weights[rows, None]
            gradients = (sources * weights).T @ residuals[rows]
            hessians = (sources**2 * weights).T @ curvature[rows]
            return np.array([gradients, hessians])

        def compute_newton_step(derivatives: Array) -> Array:
            couplings = derivatives[0] / (np.maximum(derivatives[1], 0) + L2_PENALTY)
            couplings[np.arange(len(source_labels)), source_labels] = 0
            return np.maximum(couplings, 0) if is_attraction_only else couplings

        has_marginal = is_tied.any() or not is_incomplete.all()
        total_derivatives = compute_derivatives(slice(None))
        logit_adjustments = np.empty((1 + int(has_marginal), *probabilities.shape), probabilities.dtype)
        for fold in (slice(start, None, FOLD_COUNT) for start in range(FOLD_COUNT)):
            fold_couplings = compute_newton_step(total_derivatives - compute_derivatives(fold))
            logit_adjustments[0, fold] = residuals[fold, source_labels] @ fold_couplings
            if has_marginal:
                logit_adjustments[1, fold] = residuals[fold, source_labels] @ (fold_couplings * ~is_tied)
        logits = logit(probabilities)
        context = _RowContext(probabilities, labels, residuals, source_labels, is_separated)

        def fit_regression(
            adjustments: Array, is_excluded: Array | None, targets: Array | slice
        ) -> tuple[Array, Array]:
            """Return the coefficients fitted on the labels `targets`, and the probabilities of all cells."""
            features = [adjustments] + ([] if is_attraction_only else context.compute_count_features(is_excluded))
            coefficients = fit_logistic_regression(
                [feature[:, targets] for feature in features],
                labels[:, targets],
                sample_weights,
                PRIOR_MEAN[: len(features)],
                PRIOR_PRECISION[: len(features)],
                logits[:, targets],
                None if blank_offsets is None else blank_offsets[:, targets],
            )
            return coefficients, predict_logistic(features, coefficients, logits)

        coefficients, conditioned = fit_regression(logit_adjustments[0], None, slice(None))
        marginal = None
        if has_marginal:
            marginal_coefficients, marginal_scores = fit_regression(logit_adjustments[1], is_tied, is_incomplete)
            marginal = MarginalRegression(is_tied, is_incomplete, marginal_coefficients)
            np.copyto(conditioned, marginal_scores, where=marginal.select_cells(labels[:, source_labels]))
        couplings = compute_newton_step(total_derivatives)
        return cls(source_labels, couplings, coefficients, is_separated, marginal), conditioned

    def __call__(self, probabilities: Array, labels: Array, observation: ObservationModel | None = None) -> Array:
        """Return each cell's probability given the other cells of its row, (rows, labels)."""
        is_unrequested = _find_unrequested_cells(labels, self.source_labels, self.is_separated)
        blank_offsets = _compute_blank_offsets(probabilities, labels, observation, is_unrequested)
        residuals = _compute_residuals(probabilities, labels, blank_offsets)
        context = _RowContext(probabilities, labels, residuals, self.source_labels, self.is_separated)

        def predict_cells(coefficients: Array, is_excluded: Array | None) -> Array:
            couplings = self.couplings if is_excluded is None else self.couplings * ~is_excluded
            features = [residuals[:, self.source_labels] @ couplings]
            if len(coefficients) > 1:
                features += context.compute_count_features(is_excluded)
            return predict_logistic(features, coefficients, logit(probabilities))

        conditioned = predict_cells(self.coefficients, None)
        if marginal := self.marginal:
            is_selected = marginal.select_cells(labels[:, self.source_labels])
            np.copyto(conditioned, predict_cells(marginal.coefficients, marginal.is_tied), where=is_selected)
        return conditioned

    def find_cells_with_unusual_context(self, labels: Array) -> Array:
        """Return bool (rows, labels): whether a cell's row is observed unlike those of its label's known cells."""
        is_unusual = _find_unrequested_cells(labels, self.source_labels, self.is_separated)
        if marginal := self.marginal:
            is_unusual = is_unusual | marginal.select_cells(labels[:, self.source_labels]) & marginal.is_tied.any(
                axis=0
            )
        return np.broadcast_to(is_unusual, labels.shape)


@dataclass(frozen=True, eq=False)
class _RowContext:
    """The first three arrays are (rows, labels), and the others as in LabelConditioner."""

    probabilities: Array
    labels: Array
    residuals: Array
    source_labels: Array
    is_separated: Array | None

    def compute_count_features(self, is_excluded: Array | None) -> list[Array]:
        """Return three features of the other known cells in each row, then three of any separated sources.

        They are the residual of the positive count, the residual of having any positive, and, if there is no positive,
        the log of the fraction of probability mass that remains.
        is_excluded: bool (source labels, labels), the pairs that are not counted.
        """
        is_positive = (self.labels == POSITIVE).astype(np.float32)
        expectations = is_positive - self.residuals
        total_mass = self.probabilities.sum(axis=1, keepdims=True) + 0.01

        def compute_features(actual_count: Array, expected_count: Array) -> list[Array]:
            has_no_positive = actual_count == 0
            return [
                actual_count - expected_count,
                np.exp(-expected_count) - has_no_positive,
                has_no_positive * np.log1p(-np.minimum(expected_count / total_mass, 0.9999)),
            ]

        if self.is_separated is None and (is_excluded is None or not is_excluded.any()):
            return compute_features(sum_other_columns(is_positive), sum_other_columns(expectations))
        is_counted = self.source_labels[:, None] != np.arange(self.labels.shape[1])
        if is_excluded is not None:
            is_counted &= ~is_excluded
        masks = [is_counted] if self.is_separated is None else [is_counted & ~self.is_separated, self.is_separated]
        actual, expected = is_positive[:, self.source_labels], expectations[:, self.source_labels]
        return [feature for mask in masks for feature in compute_features(actual @ mask, expected @ mask)]


def _find_unrequested_cells(labels: Array, source_labels: Array, is_separated: Array | None) -> Array:
    """Return bool, broadcastable to `labels`: the cells that are blank whatever their value is.

    Their row is wholly blank, or most of its known sources are separated from their label.
    """
    is_blank_row = labels.max(axis=1, keepdims=True) == UNKNOWN
    if is_separated is None:
        return is_blank_row
    is_known = (labels[:, source_labels] != UNKNOWN).astype(np.float32)
    is_other_group = 2 * (is_known @ is_separated) > is_known.sum(axis=1, keepdims=True)
    return is_blank_row | is_other_group & (labels == UNKNOWN)


def _compute_blank_offsets(
    probabilities: Array, labels: Array, observation: ObservationModel | None, is_unrequested: Array
) -> Array | None:
    if observation is None or observation.is_random:
        return None
    return observation.compute_blank_offsets(probabilities, labels) * ~is_unrequested


def _compute_residuals(probabilities: Array, labels: Array, blank_offsets: Array | None) -> Array:
    """Return each cell's expected value given its state, minus its probability."""
    if blank_offsets is None:
        return (labels != UNKNOWN) * (labels - probabilities)
    return np.where(labels == UNKNOWN, sigmoid(logit(probabilities) + blank_offsets), labels) - probabilities


def _compute_information(probabilities: Array, labels: Array, blank_offsets: Array, rates: Array) -> Array:
    """Return the Fisher information about each cell's log odds: the variance of its residual over the three states."""
    positive = probabilities * rates[0].astype(np.float32)
    negative = (1 - probabilities) * rates[1].astype(np.float32)
    blank_residuals = sigmoid(logit(probabilities) + blank_offsets) - probabilities
    return (
        positive * (1 - probabilities) ** 2
        + negative * probabilities**2
        + (1 - positive - negative) * blank_residuals**2
    )
