"""The meta-learner: one logistic regression, shared by all labels, from base predictions to probabilities."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from mlincomplete.nn.activations import ONE
from mlincomplete.numerics.arrays import POSITIVE, Array
from mlincomplete.numerics.logistic import (
    compute_soft_logit,
    fit_logistic_regression,
    logit,
    select_most_frequent,
    sigmoid,
    sum_other_columns,
)

# For each meta-feature: the prior mean if all rows are buffered, the prior mean if none is, and the prior precision.
# The order is that of the stored coefficients, and the keys are `info --model` output.
COEFFICIENT_PRIORS = {
    "wide kernel": (0.3, 0, 10),
    "close kernel": (0.35, 0, 10),
    "smoothed kernel": (0.7, 0, 10),
    "rank kernel": (0.4, 0, 10),
    "cues": (0.25, 0, 10),
    "network": (0.2, 1, 10),
    "label rate": (0.95, 1, 20),
    "related labels": (0.6, 0, 40),
    "other labels": (-0.4, 0, 5),
    "constant": (0, 0, 2),
    "linear": (0.15, 0, 10),
}
LEARNER_NAMES = (*COEFFICIENT_PRIORS, "trees")
RESIDUAL_FEATURES = ("wide kernel", "close kernel", "smoothed kernel", "rank kernel", "related labels", "other labels")
AVERAGED_FEATURES = ("cues", "network", "linear")  # log odds of their own, less the reference log odds
SOFT_LOGIT_WIDTH = 0.3  # width of the soft logit's linear region near 0 and 1, in standard deviations of the label
MIN_CORRELATED_POSITIVES = 5  # with fewer, a label's held-out cells would leak through its correlations
MAX_CORRELATED_LABELS = 20


@dataclass(frozen=True, eq=False)
class BaselinePredictions:
    """An earlier model's log odds, (rows, labels), and each label's fraction of known cells that it has not seen."""

    logits: Array
    new_fractions: Array

    def take_rows(self, rows: Array | slice) -> BaselinePredictions:
        return BaselinePredictions(self.logits[rows], self.new_fractions)


@dataclass(frozen=True, eq=False)
class BasePredictions:
    """The outputs of the base learners, each broadcastable to (rows, labels).

    kernel_scores: (models, rows, labels), the kernel ridge predictions minus `reference_probabilities`.
    """

    label_priors: Array
    kernel_scores: Array
    stump_scores: Array
    network_scores: Array | None
    linear_logits: Array | None
    baseline: BaselinePredictions | None

    @cached_property
    def reference_probabilities(self) -> Array:
        """The baseline's probabilities for the labels that it covers, else the label priors."""
        if self.baseline is None:
            return self.label_priors
        return np.where(self.baseline.new_fractions < 1, sigmoid(self.baseline.logits), self.label_priors)

    @cached_property
    def kernel_logits(self) -> Array:
        """`kernel_scores` as differences in log odds."""
        return compute_residual_logits(self.kernel_scores, self.reference_probabilities, self.label_priors)


@dataclass(frozen=True, eq=False)
class LabelCorrelations:
    """A linear regression of each frequent label's score on the scores of the other frequent labels."""

    label_indices: Array = field(metadata={"storage_key": "labels"})
    means: Array = field(metadata={"storage_key": "means"})
    weights: Array = field(metadata={"storage_key": "weights"})

    @classmethod
    def fit(
        cls,
        scores: Array,
        labels: Array,
        priors: Array,
        shrinkage: float = 0.5,
        max_label_count: int = MAX_CORRELATED_LABELS,
    ) -> LabelCorrelations:
        positive_counts = np.count_nonzero(labels == POSITIVE, axis=0)
        label_indices = select_most_frequent(positive_counts, MIN_CORRELATED_POSITIVES, max_label_count)
        means = scores[:, label_indices].mean(axis=0)
        deviations = np.sqrt(priors * (1 - priors))[label_indices]
        centred = (scores[:, label_indices] - means) * deviations
        scatter = centred.T @ centred
        identity = np.eye(len(label_indices))
        precision = np.linalg.inv(
            scatter + identity * (shrinkage * scatter.trace() / max(len(label_indices), 1) + 1e-6)
        )
        weights = (identity - precision / precision.diagonal()) * deviations[:, None] / deviations
        return cls(label_indices, means, weights.astype(np.float32))

    def __call__(self, scores: Array) -> Array:
        predicted = np.zeros_like(scores)
        predicted[:, self.label_indices] = (scores[:, self.label_indices] - self.means) @ self.weights
        return predicted


@dataclass(frozen=True, eq=False)
class MetaLearner:
    """offset: the log odds of the mean prior. coefficients: ordered as COEFFICIENT_PRIORS, 0 for an absent learner."""

    correlations: LabelCorrelations = field(metadata={"storage_key": "relations"})
    offset: Array = field(metadata={"storage_key": "centre"})
    coefficients: Array = field(metadata={"storage_key": "coefficients"})

    @classmethod
    def fit(
        cls, held_out: BasePredictions, labels: Array, sample_weights: Array, buffered_fraction: float
    ) -> tuple[MetaLearner, Array]:
        """Return the meta-learner and log odds for these rows, which hold `buffered_fraction` of known cells."""
        priors = held_out.label_priors
        correlations = LabelCorrelations.fit(held_out.kernel_logits.mean(axis=0), labels, priors.mean(axis=0))
        offset = np.asarray(logit(priors.mean()))
        learner = cls(correlations, offset, np.zeros(len(COEFFICIENT_PRIORS), np.float32))
        indices, features, offsets = learner._build_features(held_out)
        buffered_mean, evicted_mean, prior_precision = np.array(list(COEFFICIENT_PRIORS.values()))[indices].T
        prior_mean = buffered_fraction * buffered_mean + (1 - buffered_fraction) * evicted_mean
        coefficients = fit_logistic_regression(features, labels, sample_weights, prior_mean, prior_precision, offsets)
        coefficients[0] *= held_out.kernel_scores[0].any()  # the wide kernel may be skipped
        learner.coefficients[indices] = coefficients
        return learner, sum_weighted_features(features, coefficients, offsets)

    def predict_logits(self, predictions: BasePredictions) -> Array:
        indices, features, offsets = self._build_features(predictions)
        return sum_weighted_features(features, self.coefficients[indices], offsets)

    def pad_coefficients(self) -> Array:
        """Return one coefficient for each of COEFFICIENT_PRIORS; model format 1 has none for the linear model."""
        return np.pad(self.coefficients, (0, len(COEFFICIENT_PRIORS) - len(self.coefficients)))

    def get_coefficient(self, name: str) -> float:
        return float(self.pad_coefficients()[list(COEFFICIENT_PRIORS).index(name)])

    def compute_baseline_slopes(self, baseline: BaselinePredictions | None, label_count: int) -> Array:
        """Return the coefficient of the baseline's log odds in the result, (labels,)."""
        if baseline is None:
            return np.zeros(label_count, np.float32)
        slope = self.get_coefficient("label rate") - sum(map(self.get_coefficient, AVERAGED_FEATURES))
        return 1 + baseline.new_fractions * (slope - 1)

    def _build_features(self, predictions: BasePredictions) -> tuple[list[int], list[Array], Array]:
        """Return the indices in COEFFICIENT_PRIORS of the available meta-features, their values, and the offsets.

        With a baseline, a learner that saw only the new cells counts in proportion to them. The kernel models count
        in full, because they fit the baseline's residuals and are anchored to it.
        """
        reference = predictions.reference_probabilities
        reference_logits = logit(reference)
        mean_kernel_logits = predictions.kernel_logits.mean(axis=0)
        predicted_count = sum_other_columns(sigmoid(reference_logits + mean_kernel_logits)) + 0.05
        features = dict(zip(COEFFICIENT_PRIORS, predictions.kernel_logits)) | {
            "cues": logit(predictions.stump_scores) - reference_logits,
            "label rate": reference_logits - self.offset,
            "related labels": self.correlations(mean_kernel_logits),
            "other labels": np.log(predicted_count / (sum_other_columns(reference) + 0.05)),
            "constant": ONE,
        }
        if predictions.network_scores is not None:
            features["network"] = logit(predictions.network_scores) - reference_logits
        if predictions.linear_logits is not None:
            features["linear"] = predictions.linear_logits - reference_logits
        offsets = self.offset
        if predictions.baseline:
            fractions = predictions.baseline.new_fractions
            offsets = reference_logits + fractions * (self.offset - reference_logits)
            for name, feature in features.items():
                features[name] = feature * (fractions > 0 if name in RESIDUAL_FEATURES else fractions)
        return [list(COEFFICIENT_PRIORS).index(name) for name in features], list(features.values()), offsets


def sum_weighted_features(features: list[Array], coefficients: Array, offsets: Array) -> Array:
    return sum((weight * feature for weight, feature in zip(coefficients.tolist(), features, strict=True)), offsets)


def compute_residual_logits(residuals: Array, reference: Array, label_priors: Array) -> Array:
    """Convert predicted `residuals` of the `reference` probabilities to differences in log odds."""
    width = 2 * SOFT_LOGIT_WIDTH * np.sqrt(label_priors * (1 - label_priors))
    return compute_soft_logit(reference + residuals, width) - compute_soft_logit(reference, width)
