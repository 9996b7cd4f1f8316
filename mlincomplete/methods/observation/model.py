"""The fitted observation rates, and the evidence that a blank cell gives under them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mlincomplete.methods.observation.effort import (
    compute_level_posterior,
    compute_row_likelihoods,
    fit_skipped_fraction,
    scale_rates,
)
from mlincomplete.methods.observation.rates import POSITIVE_ONLY_LOG_RATIO, RateEstimate
from mlincomplete.methods.serialization import validate_shape
from mlincomplete.numerics.arrays import NEGATIVE, POSITIVE, UNKNOWN, Array, iter_row_blocks
from mlincomplete.support.logging import format_count
from mlincomplete.support.parameters import format_parameter

PER_LABEL_FIELDS = "positive_rates", "log_ratios", "log_ratio_errors"


@dataclass(frozen=True, eq=False)
class ObservationModel:
    """positive_rates: (labels,), P(observed | positive) in a row that was not skipped.

    log_ratios: (labels,), ln P(observed | positive) - ln P(observed | negative); exactly 0 for masking at random.
    log_ratio_errors: (labels,), their posterior standard deviations.
    effort_levels, effort_weights: (levels,), the distribution of per-row effort. The first level is 0.
    has_quota: bool (), whether rows record a fixed number of positives, however many they have.
    """

    positive_rates: Array = field(metadata={"storage_key": "positive_rates"})
    log_ratios: Array = field(metadata={"storage_key": "log_ratios"})
    log_ratio_errors: Array = field(metadata={"storage_key": "log_ratio_errors"})
    effort_levels: Array = field(default_factory=lambda: np.array([0.0, 1.0]), metadata={"storage_key": "levels"})
    effort_weights: Array = field(default_factory=lambda: np.array([0.0, 1.0]), metadata={"storage_key": "weights"})
    has_quota: Array = field(default_factory=lambda: np.array(False), metadata={"storage_key": "has_quota"})

    @classmethod
    def make_random(cls, labels: Array) -> ObservationModel:
        """Return the model in which observation does not depend on a cell's value. labels: int8 (rows, labels)."""
        rates = np.count_nonzero(labels != UNKNOWN, axis=0) / max(len(labels), 1)
        return cls(rates, np.zeros_like(rates), np.zeros_like(rates))

    @property
    def is_random(self) -> bool:
        return not self.log_ratios.any()

    @property
    def is_positive_only(self) -> Array:
        """bool (labels,): whether negatives are never observed."""
        return self.log_ratios >= POSITIVE_ONLY_LOG_RATIO

    @property
    def rates(self) -> Array:
        """(2, labels): P(observed | positive) and P(observed | negative)."""
        return np.minimum([self.positive_rates, self.positive_rates * np.exp(-self.log_ratios)], 1)

    @property
    def effort_variation(self) -> float:
        """The coefficient of variation of effort among the rows that were not skipped."""
        levels = self.effort_levels[1:]
        weights = self.effort_weights[1:] / max(self.effort_weights[1:].sum(), 1e-9)
        return float(np.sqrt(weights @ (levels / max(weights @ levels, 1e-9) - 1) ** 2))

    def with_estimate(self, estimate: RateEstimate, is_selected: Array) -> ObservationModel:
        """Return a copy with `estimate` for the labels that `is_selected`, bool (labels,), marks."""
        arrays = {name: getattr(self, name).copy() for name in PER_LABEL_FIELDS}
        for name, values in arrays.items():
            values[is_selected] = getattr(estimate, name)
        return replace(self, **arrays)

    def with_skipped_rows(self, fraction: float) -> ObservationModel:
        """Return the model of a table in which this `fraction` of the rows is skipped beside those modelled so far."""
        effort_weights = self.effort_weights * (1 - fraction)
        effort_weights[0] += fraction
        return replace(self, effort_weights=effort_weights)

    def validate_shapes(self, label_count: int) -> None:
        for name in PER_LABEL_FIELDS:
            validate_shape(name, getattr(self, name), (label_count,))
        validate_shape("effort_weights", self.effort_weights, (len(self.effort_levels),))
        validate_shape("has_quota", self.has_quota, ())

    def compute_effort_posterior(self, probabilities: Array, labels: Array) -> Array:
        """Return each row's posterior over the effort levels, (rows, levels)."""
        log_likelihoods = compute_row_likelihoods(probabilities, labels, self.rates, self.effort_levels)
        return compute_level_posterior(log_likelihoods, self.effort_weights)

    def compute_blank_offsets(self, probabilities: Array, labels: Array) -> Array:
        """Return what being blank adds to the log odds of each cell, float32 (rows, labels).

        It is ln((1 - a) / (1 - b)), averaged over the row's posterior effort. No row affects another.
        """
        offsets = np.zeros(labels.shape, np.float32)
        if self.is_random:
            return offsets
        for rows in iter_row_blocks(*labels.shape):
            posterior = self.compute_effort_posterior(probabilities[rows], labels[rows]).astype(np.float32)
            if_positive = if_negative = np.zeros_like(offsets[rows])
            for level, level_posterior in zip(self.effort_levels, posterior.T):
                positive_blank, negative_blank = (1 - scale_rates(self.rates, level)).astype(np.float32)
                # The posterior already counts a blank cell's own state, which is divided out here.
                blank = negative_blank + probabilities[rows] * (positive_blank - negative_blank)
                weights = level_posterior[:, None] / np.where(labels[rows] == UNKNOWN, blank, 1)
                if_positive = if_positive + weights * positive_blank
                if_negative = if_negative + weights * negative_blank
            offsets[rows] = np.log(if_positive / if_negative)
        return offsets

    def adapt_to_table(self, probabilities: Array, labels: Array) -> ObservationModel:
        """Return the model for a table that may differ from the training one.

        The table has its own fraction of skipped rows, and counts as masked at random if that explains it better.
        """
        visited = np.flatnonzero(labels.max(axis=1) != UNKNOWN)
        if self.is_random or not len(visited):
            return self.make_random(labels)
        log_likelihoods = compute_row_likelihoods(probabilities, labels, self.rates, self.effort_levels)
        stored = np.logaddexp.reduce(log_likelihoods[visited, 1:] + np.log(self.effort_weights[1:] + 1e-300), axis=1)
        random_rates = self.make_random(labels[visited]).rates
        random = compute_row_likelihoods(probabilities[visited], labels[visited], random_rates, np.ones(1))
        # Each rate of the alternative was fitted to this table, which the Bayesian information criterion charges.
        has_negatives = bool((labels == NEGATIVE).any())
        if has_negatives and random.sum() - labels.shape[1] * np.log(len(visited) + 1) / 2 > stored.sum():
            return self.make_random(labels)
        return replace(self, effort_weights=fit_skipped_fraction(log_likelihoods, self.effort_weights))

    def describe(self, label_names: Sequence[str]) -> dict[str, Any]:
        """Return the mechanism and each label's rates, as JSON values."""
        positive_rates, negative_rates = self.rates.round(3).tolist()
        return {
            "missing": "random" if self.is_random else "positive" if self.is_positive_only.all() else "biased",
            "skipped_rows": round(float(self.effort_weights[0]), 3),
            "observation_rates": {
                name: {"positive": positive_rate, "negative": negative_rate}
                for name, positive_rate, negative_rate in zip(label_names, positive_rates, negative_rates)
            },
        }

    def format_assumptions(self, labels: Array) -> str:
        """Return what was estimated and assumed about the blanks of `labels`, int8 (rows, labels)."""
        if self.is_random:
            return _format_random_blanks(labels)
        positive_rates, negative_rates = self.rates
        is_biased = (self.log_ratios != 0) & ~self.is_positive_only
        sentences = []
        if is_biased.any():
            sentences.append(
                f"Labels are not missing at random: in {format_count(int(is_biased.sum()), 'label')}, about "
                f"{np.median(positive_rates[is_biased]):.0%} of positives and "
                f"{np.median(negative_rates[is_biased]):.0%} of negatives are recorded."
            )
        if self.is_positive_only.any():
            sentences.append(
                f"Only positives are recorded in {format_count(int(self.is_positive_only.sum()), 'label')}, so the "
                "data cannot identify how many were missed; assuming that "
                f"{np.median(positive_rates[self.is_positive_only]):.0%} are recorded "
                f"(override with {format_parameter('cardinality')} or {format_parameter('missing')})."
            )
        if self.effort_weights[0] > 0:
            sentences.append(f"About {self.effort_weights[0]:.0%} of the rows were never labelled.")
        return " ".join(sentences)


def has_quota(labels: Array, positive_rate: float) -> bool:
    """Return whether rows vary less in their recorded positives than recording each independently allows.

    Binomial thinning at rate a leaves a variance of at least (1 - a) times the mean.
    """
    counts = np.count_nonzero(labels == POSITIVE, axis=1)
    return bool(counts.var() < 0.5 * max(1 - positive_rate, 0.1) * counts.mean())


def _format_random_blanks(labels: Array) -> str:
    observed_counts = np.count_nonzero(labels != UNKNOWN, axis=1)
    labelled_count = np.count_nonzero(observed_counts)
    if observed_counts.sum() == labels.size:
        return "Every label cell is known."
    if observed_counts.sum() == labelled_count * np.count_nonzero(labels.max(axis=0) != UNKNOWN) and (
        labelled_count < len(labels)
    ):
        blank_count = len(labels) - labelled_count
        return f"Whole rows are unlabelled ({blank_count:,} of {len(labels):,}); their features still help."
    incomplete_rows = format_count(int(np.count_nonzero(observed_counts < labels.shape[1])), "row")
    unknown_fraction = 1 - observed_counts.sum() / labels.size
    return f"Taking cells as missing at random: {unknown_fraction:.1%} are unknown, in {incomplete_rows}."
