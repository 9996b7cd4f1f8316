"""Fitting a learner to labels that may not be missing at random, and correcting its output to P(y | x).

The learner is first fitted to the observed cells, which tells how observation depends on a cell's value. Where
positives are favoured, blanks hold most of the evidence about negatives, so it is fitted again with blanks as
negatives. The three-state likelihood then maps the two outputs to the true log odds.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from mlincomplete.methods.observation.effort import compute_skip_posterior, fit_effort
from mlincomplete.methods.observation.model import ObservationModel, has_quota
from mlincomplete.methods.observation.rates import (
    POSITIVE_ONLY_LOG_RATIO,
    RateEstimate,
    estimate_positive_rates,
    estimate_rates,
    find_positive_only_labels,
)
from mlincomplete.methods.observation.screening import estimate_value_dependence, has_skipped_rows
from mlincomplete.numerics.arrays import NEGATIVE, POSITIVE, UNKNOWN, Array, Matrix
from mlincomplete.numerics.logistic import logit, sigmoid
from mlincomplete.support.errors import UsageError
from mlincomplete.support.logging import format_count
from mlincomplete.support.parameters import format_parameter

MIN_REFIT_LOG_RATIO = 0.6  # below it, the fit with blanks as negatives adds too little to pay for its time
FULL_WEIGHT_LOG_RATIO = 3.0  # from it, that fit alone is used
MAX_BLANK_SAMPLE_ROWS = 2_000
MIN_SKIPPED_FRACTION = 0.1  # to fit again without the skipped rows
MIN_NOISE_CEILING = 0.6  # the lowest level at which P(y | x) itself plausibly saturates
MISS_EXPONENT = 0.8  # the fraction, on a log scale, of top-ranked misses that are attributed to unrecorded positives


class Predictor(Protocol):
    def predict_proba(self, inputs: Matrix) -> Array: ...


@dataclass(frozen=True, eq=False)
class LearnerFit[L: Predictor]:
    """held_out: (len(row_indices), labels), probabilities in which no cell was used for itself. row_indices is sorted.

    If the rows are a subset, it is a uniform sample of the labelled rows.
    """

    learner: L
    row_indices: Array
    held_out: Array

    def get_held_out(self, inputs: Matrix, row_indices: Array) -> Array:
        """Return (len(row_indices), labels), predicting the rows that have no held-out probabilities."""
        positions = np.minimum(np.searchsorted(self.row_indices, row_indices), len(self.row_indices) - 1)
        probabilities = self.held_out[positions]
        if (is_absent := self.row_indices[positions] != row_indices).any():
            probabilities[is_absent] = self.learner.predict_proba(inputs[row_indices[is_absent]])
        return probabilities


@dataclass(frozen=True, eq=False)
class Correction:
    """The true log odds are `intercepts`, (labels,), plus the learners' log odds times `slopes`, (learners, labels)."""

    intercepts: Array = field(metadata={"storage_key": "intercepts"})
    slopes: Array = field(metadata={"storage_key": "slopes"})

    def apply(self, outputs: Sequence[Array]) -> Array:
        """Return P(y | x) from each learner's probabilities, all (rows, labels)."""
        if len(outputs) == 1 and not self.intercepts.any() and (self.slopes == 1).all():
            return outputs[0]
        terms = (slopes * logit(output) for slopes, output in zip(self.slopes, outputs, strict=True))
        return sigmoid(sum(terms, self.intercepts)).astype(np.float32)


@dataclass(frozen=True, eq=False)
class ObservedFit[L: Predictor]:
    """One or two learners with their correction. held_out: (len(row_indices), labels), held-out P(y | x)."""

    learners: tuple[L, ...]
    correction: Correction
    observation: ObservationModel
    row_indices: Array
    held_out: Array

    def predict_proba(self, inputs: Matrix) -> Array:
        return self.correction.apply([learner.predict_proba(inputs) for learner in self.learners])


type FitLearner[L: Predictor] = Callable[[Array, bool], LearnerFit[L]]


def fit_observed[L: Predictor](
    fit_learner: FitLearner[L],
    inputs: Matrix,
    labels: Array,
    weights: Array,
    missing: str | None = None,
    cardinality: float | None = None,
) -> ObservedFit[L]:
    """Fit the observation model around `fit_learner(labels, has_assumed_negatives)`.

    labels: int8 (rows, labels). weights: (rows,), with a mean of about 1.
    missing: "random" or "positive" fixes the mechanism. cardinality: fixes the mean number of true labels per row.
    """
    label_count = labels.shape[1]
    if cardinality is not None and cardinality > label_count:
        raise UsageError(
            f"{format_parameter('cardinality', cardinality)} is more than the {format_count(label_count, 'label')}"
        )
    is_positive_only = (
        find_positive_only_labels(labels) if missing is None else np.full(label_count, missing == "positive")
    )
    observation = ObservationModel.make_random(labels)
    masked = None
    depends_on_features = False
    if not is_positive_only.all():
        masked = fit_learner(labels, False)
        if missing is None:
            estimate, is_estimated = _estimate_from_masked_fit(masked, inputs, labels, weights, ~is_positive_only)
            if estimate:
                observation = observation.with_estimate(estimate, is_estimated)
                depends_on_features = estimate.depends_on_features
    observation = replace(
        observation, log_ratios=np.where(is_positive_only, POSITIVE_ONLY_LOG_RATIO, observation.log_ratios)
    )
    # With blanks as negatives, a learner would take the features' effect on the rates for one on the labels.
    min_refit_log_ratio = POSITIVE_ONLY_LOG_RATIO if depends_on_features else MIN_REFIT_LOG_RATIO
    if masked and observation.log_ratios.max() < min_refit_log_ratio:
        result = _correct_masked_fit(masked, inputs, labels, weights, observation)
    else:
        result = _refit_with_assumed_negatives(fit_learner, masked, inputs, labels, weights, observation, cardinality)
        if cardinality is None and result.observation.has_quota and not is_positive_only.all():
            # Under a quota the rates vary by row, so of two estimates of the cardinality the lower is used.
            quota_cardinality = _estimate_quota_cardinality(result.held_out, labels[result.row_indices])
            cardinality = quota_cardinality if quota_cardinality < result.held_out.sum(axis=1).mean() else None
    return result if cardinality is None else _match_cardinality(result, cardinality)


def _sample_rows(row_indices: Array, labels: Array, weights: Array) -> tuple[Array, Array]:
    """Add wholly blank rows to a sample of the labelled rows. Return the rows, and weights that represent the table."""
    is_labelled = labels.max(axis=1) != UNKNOWN
    labelled_indices = row_indices[is_labelled[row_indices]]
    blank_indices = row_indices[~is_labelled[row_indices]]
    sampling_rate = len(labelled_indices) / np.count_nonzero(is_labelled)
    blank_count = np.count_nonzero(~is_labelled)
    if len(blank_indices) < (size := min(int(sampling_rate * blank_count), MAX_BLANK_SAMPLE_ROWS)):
        blank_indices = np.random.default_rng(0).choice(np.flatnonzero(~is_labelled), size, replace=False)
    rows = np.union1d(labelled_indices, blank_indices)
    blank_weight = sampling_rate * blank_count / max(len(blank_indices), 1)
    return rows, weights[rows] * np.where(is_labelled[rows], 1, blank_weight)


def _estimate_from_masked_fit[L: Predictor](
    masked: LearnerFit[L], inputs: Matrix, labels: Array, weights: Array, is_estimated: Array
) -> tuple[RateEstimate | None, Array]:
    """Return the rates, or None for masking at random, and the labels that they cover, bool (labels,)."""
    rows, sample_weights = _sample_rows(masked.row_indices, labels, weights)
    is_estimated = is_estimated & (labels[rows].max(axis=0) != UNKNOWN)
    sample = labels[rows][:, is_estimated]
    if (sample[sample.max(axis=1, initial=UNKNOWN) != UNKNOWN] != UNKNOWN).all():
        return None, is_estimated  # every row is complete or wholly blank
    held_out = masked.get_held_out(inputs, rows)[:, is_estimated]
    return estimate_value_dependence(inputs[rows], held_out, sample, sample_weights), is_estimated


def _correct_masked_fit[L: Predictor](
    masked: LearnerFit[L], inputs: Matrix, labels: Array, weights: Array, observation: ObservationModel
) -> ObservedFit[L]:
    """Observed cells have the true log odds plus ln(a / b)."""
    correction = Correction(-observation.log_ratios, np.ones((1, labels.shape[1])))
    if not observation.is_random:
        rows, sample_weights = _sample_rows(masked.row_indices, labels, weights)
        skipped_fraction = 0.0
        if has_skipped_rows(labels[rows] != UNKNOWN):  # the rates were estimated without them
            is_visited = labels.max(axis=1) != UNKNOWN
            sample_weights = sample_weights[is_visited[rows]]
            rows = rows[is_visited[rows]]
            skipped_fraction = 1 - is_visited.mean()
        probabilities = correction.apply([masked.get_held_out(inputs, rows)])
        observation = _add_effort(observation, probabilities, labels[rows], sample_weights)
        observation = observation.with_skipped_rows(skipped_fraction)
    return ObservedFit(
        (masked.learner,), correction, observation, masked.row_indices, correction.apply([masked.held_out])
    )


def _refit_with_assumed_negatives[L: Predictor](
    fit_learner: FitLearner[L],
    masked: LearnerFit[L] | None,
    inputs: Matrix,
    labels: Array,
    weights: Array,
    initial: ObservationModel,
    cardinality: float | None,
) -> ObservedFit[L]:
    """If many rows turn out to have been skipped, fit once more with those rows unlabelled."""
    mixing = np.clip(initial.log_ratios / FULL_WEIGHT_LOG_RATIO, 0, 1)
    masked = None if (mixing == 1).all() else masked

    def fit_visited_rows(is_visited: Array) -> ObservedFit[L]:
        targets = np.where(is_visited[:, None], np.maximum(labels, NEGATIVE), np.int8(UNKNOWN))
        recorded = fit_learner(targets, True)
        rows = recorded.row_indices
        fits = [masked, recorded] if masked else [recorded]
        outputs = [fit.get_held_out(inputs, rows) for fit in fits]
        sample = np.flatnonzero(is_visited[rows])
        correction, observation = _fit_correction(
            [output[sample] for output in outputs],
            labels[rows[sample]],
            weights[rows[sample]],
            initial,
            mixing,
            cardinality,
            not is_visited.all(),
        )
        return ObservedFit(tuple(fit.learner for fit in fits), correction, observation, rows, correction.apply(outputs))

    result = fit_visited_rows(np.ones(len(labels), bool))
    is_blank = labels.max(axis=1) == UNKNOWN
    posterior = _estimate_skip_probabilities(result, labels[result.row_indices], weights[result.row_indices])
    if posterior.mean() < MIN_SKIPPED_FRACTION:
        return result
    skip_probabilities = is_blank * posterior[is_blank[result.row_indices]].mean()
    skip_probabilities[result.row_indices] = posterior
    is_visited = np.random.default_rng(0).random(len(labels)) >= skip_probabilities
    result = fit_visited_rows(is_visited)
    return replace(result, observation=result.observation.with_skipped_rows(1 - is_visited.mean()))


def _estimate_skip_probabilities[L: Predictor](fit: ObservedFit[L], labels: Array, weights: Array) -> Array:
    """Return the posterior probability that each of the fit's rows was skipped, (rows,)."""
    labelled_fraction = np.mean(labels.max(axis=1) != UNKNOWN)
    if labelled_fraction > 1 - MIN_SKIPPED_FRACTION:
        return np.zeros(len(labels))
    # Where b = 0 the prior keeps a high, which would leave no room for effort to vary. Only p a matters here.
    rates = fit.observation.positive_rates
    lower_rates = np.where(fit.observation.is_positive_only, np.minimum(rates, labelled_fraction), rates)
    probabilities = np.minimum(fit.held_out * (rates / np.maximum(lower_rates, 1e-9)), 0.99).astype(np.float32)
    observation = _add_effort(replace(fit.observation, positive_rates=lower_rates), probabilities, labels, weights)
    if observation.effort_weights[0] < MIN_SKIPPED_FRACTION:
        return np.zeros(len(labels))
    positive_rates, negative_rates = fit.observation.rates
    return compute_skip_posterior(negative_rates + fit.held_out * (positive_rates - negative_rates), labels)


def _fit_correction(
    outputs: list[Array],
    labels: Array,
    weights: Array,
    initial: ObservationModel,
    mixing: Array,
    cardinality: float | None,
    excludes_skipped_rows: bool,
) -> tuple[Correction, ObservationModel]:
    """outputs: held-out probabilities of the masked fit, if it is used, and of the fit with assumed negatives."""
    # The log odds of p a change more slowly than those of p.
    recorded_slopes = mixing * np.where(initial.is_positive_only, 1, 1.5 - 0.5 * initial.positive_rates)
    slopes = np.array([1 - mixing, recorded_slopes])[-len(outputs) :]
    scores = (slopes[:, None] * logit(np.array(outputs))).sum(axis=0)
    intercepts = np.zeros(labels.shape[1])
    observation = initial
    estimates = []
    if (is_biased := (initial.log_ratios != 0) & ~initial.is_positive_only).any():
        estimates.append((is_biased, estimate_rates(scores[:, is_biased], labels[:, is_biased], weights)))
    if (is_selected := initial.is_positive_only).any():
        pooled_rate = _get_pooled_rate(outputs[-1], labels, cardinality) if is_selected.all() else None
        estimate = estimate_positive_rates(scores[:, is_selected], labels[:, is_selected], weights, pooled_rate)
        if excludes_skipped_rows and pooled_rate is None and np.median(estimate.positive_rates) > MIN_NOISE_CEILING:
            # Whoever skips whole rows probably completes the others, and label noise explains such a level as well.
            estimate = estimate_positive_rates(scores[:, is_selected], labels[:, is_selected], weights, 1.0)
        estimates.append((is_selected, estimate))
    for is_selected, estimate in estimates:
        intercepts[is_selected] = estimate.intercepts
        slopes[:, is_selected] *= estimate.slopes
        observation = observation.with_estimate(estimate, is_selected)
    correction = Correction(intercepts, slopes)
    return correction, _add_effort(observation, correction.apply(outputs), labels, weights)


def _get_pooled_rate(probabilities: Array, labels: Array, cardinality: float | None) -> float | None:
    """Return the fraction of positives that are recorded, if `cardinality` or a quota per row determines it."""
    recorded_count = np.count_nonzero(labels == POSITIVE) / len(labels)
    if cardinality is not None:
        return recorded_count / cardinality
    rate = recorded_count / _estimate_quota_cardinality(probabilities, labels)
    return rate if has_quota(labels, rate) else None


def _estimate_quota_cardinality(probabilities: Array, labels: Array) -> float:
    """If one of a row's c labels is recorded, even a perfect top prediction is the recorded one once in c times."""
    is_positive = labels == POSITIVE
    recorded_count = max(int(is_positive.sum()), 1) / len(labels)
    hit_count = np.count_nonzero(is_positive[np.arange(len(labels)), probabilities.argmax(axis=1)])
    cardinality = recorded_count * ((len(labels) + 2) / (hit_count + 2)) ** MISS_EXPONENT
    return float(min(cardinality, max(labels.shape[1] / 2, recorded_count)))


def _add_effort(observation: ObservationModel, probabilities: Array, labels: Array, weights: Array) -> ObservationModel:
    levels, level_weights = fit_effort(probabilities, labels, weights, observation.rates)
    rate = np.count_nonzero(labels == POSITIVE) / float(probabilities.sum())
    return replace(
        observation, effort_levels=levels, effort_weights=level_weights, has_quota=np.array(has_quota(labels, rate))
    )


def _match_cardinality[L: Predictor](fit: ObservedFit[L], cardinality: float) -> ObservedFit[L]:
    """Shift all log odds by the constant that gives rows `cardinality` labels on average."""
    logits = logit(fit.held_out[:: 1 + fit.held_out.size // 200_000])
    low = -15.0
    high = 15.0
    for _ in range(20):
        shift = (low + high) / 2
        if sigmoid(logits + shift).sum() < cardinality * len(logits):
            low = shift
        else:
            high = shift
    held_out = sigmoid(logit(fit.held_out) + shift)
    observation = replace(
        fit.observation,
        positive_rates=np.minimum(fit.observation.positive_rates * fit.held_out.sum(axis=0) / held_out.sum(axis=0), 1),
        log_ratios=fit.observation.log_ratios - shift * ~fit.observation.is_positive_only,
    )
    correction = replace(fit.correction, intercepts=fit.correction.intercepts + shift)
    return replace(fit, correction=correction, observation=observation, held_out=held_out)
