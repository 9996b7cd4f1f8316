"""The learner of all text blocks: a ridge model per block, decision stumps on terms, and label-name similarities.

They are stacked by one logistic regression on held-out cells. None needs a training row to score, so the compact model
holds this model as it is, and an update continues it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from mlincomplete.methods.auto.block_ensemble import EnsembleTask
from mlincomplete.methods.auto.blocks import InputBlock, InputLayout
from mlincomplete.methods.auto.label_adjustment import LabelAdjustment
from mlincomplete.methods.auto.label_similarity import LabelSimilarity
from mlincomplete.methods.auto.stacking import LabelCorrelations, compute_residual_logits, sum_weighted_features
from mlincomplete.methods.auto.stumps import BayesianStumps
from mlincomplete.methods.auto.text_ridge import TextRidge
from mlincomplete.methods.serialization import validate_shape
from mlincomplete.numerics.arrays import UNKNOWN, Array, Matrix, scale_columns
from mlincomplete.numerics.logistic import (
    count_labels,
    estimate_label_priors,
    fit_logistic_regression,
    logit,
    sigmoid,
    sum_other_columns,
)

# The prior mean and precision of the coefficient of each meta-feature.
RIDGE_PRIOR = 1.2, 5.0  # the mean is divided among the blocks
SIMILARITY_PRIORS = (0.1, 5.0), (0.6, 5.0)  # of a similarity, and of its product with the label's rarity
SHARED_PRIORS = {
    "cues": (0.4, 10.0),
    "related labels": (0.8, 5.0),
    "label rate": (1.0, 20.0),
    "other labels": (-0.6, 5.0),
    "constant": (0.0, 2.0),
}
RARITY_POSITIVES = 2  # the positive count at which a label's rarity is one half
OWN_SIMILARITY_SCALE = 0.4  # so that one prior suits it and the other meta-features
CORRELATION_SHRINKAGE = 3.0
MAX_CORRELATED_LABELS = 200
MAX_TERMS = 4
MAX_STUMP_ROWS = 30_000
MIN_STUMP_WEIGHT = 0.1  # the stumps of an update are dropped once no label gives them more


@dataclass(frozen=True, eq=False)
class WeightedStumps:
    """The stumps of one training file. weights: (labels,), that file's share of each label's known cells."""

    stumps: BayesianStumps = field(metadata={"storage_key": "stumps"})
    weights: Array = field(metadata={"storage_key": "weights"})

    def predict_logits(self, term_inputs: Matrix) -> Array:
        return scale_columns(logit(self.stumps(term_inputs)), self.weights)


@dataclass(frozen=True, eq=False)
class TextModel:
    """term_block: the inputs of all tf-idf blocks. label_counts: (2, labels), `count_labels` of all training files.

    adjustment: None only during `fit`.
    reference_logits: (labels,), the log odds of the label priors when the model first learnt each label.
    """

    ridges: tuple[TextRidge, ...] = field(metadata={"storage_key": "ridges"})
    term_block: InputBlock = field(metadata={"storage_key": "terms"})
    stumps: tuple[WeightedStumps, ...] = field(metadata={"storage_key": "stumps"})
    similarities: tuple[LabelSimilarity, ...] = field(metadata={"storage_key": "similarities"})
    correlations: LabelCorrelations = field(metadata={"storage_key": "relations"})
    coefficients: Array = field(metadata={"storage_key": "coefficients"})
    adjustment: LabelAdjustment | None = field(metadata={"storage_key": "adjustment"})
    label_counts: Array = field(metadata={"storage_key": "label_counts"})
    priors: Array = field(metadata={"storage_key": "rates"})
    reference_logits: Array = field(metadata={"storage_key": "reference_logits"})

    @classmethod
    def fit(
        cls, layout: InputLayout, task: EnsembleTask, prior_logits: Array, previous: TextModel | None
    ) -> tuple[TextModel, Array]:
        """Return the model and the held-out `predict_deviations` of the buffered rows.

        previous: the text model of `task.baseline`, which is continued for the labels that the baseline covers.
        """
        labels = task.buffer.labels
        label_counts = count_labels(task.rows.labels, task.rows.relative_weights)
        new_fractions = np.ones(len(prior_logits), np.float32)
        reference_logits = prior_logits
        if previous and task.baseline:
            new_fractions = task.baseline.new_fractions
            is_continued = new_fractions < 1
            label_counts += scale_columns(previous.label_counts, is_continued)
            reference_logits = scale_columns(previous.reference_logits, is_continued) + ~is_continued * prior_logits
        priors, held_out_priors = estimate_label_priors(label_counts, labels, task.sample_weights)
        ridges, ridge_scores = zip(
            *(
                TextRidge.fit(block, task, priors, held_out_priors, previous.ridges[index] if previous else None)
                for index, block in enumerate(layout.text_blocks + layout.embedding_blocks)
            )
        )
        input_count = task.buffer.inputs.shape[1]
        term_indices = [block.list_indices(input_count) for block in layout.text_blocks]
        term_block = InputBlock(np.concatenate([np.empty(0, np.intp), *term_indices]), np.array(False))
        stumps: tuple[WeightedStumps, ...] = ()
        stump_logits = logit(held_out_priors)
        if term_indices:
            stumps, stump_logits = _fit_stumps(term_block, task, new_fractions, previous.stumps if previous else ())

        mean_logits = compute_residual_logits(np.mean(ridge_scores, axis=0), held_out_priors, held_out_priors)
        correlations = LabelCorrelations.fit(mean_logits, labels, priors, CORRELATION_SHRINKAGE, MAX_CORRELATED_LABELS)
        similarities = tuple(LabelSimilarity.fit(task.buffer.inputs, indices) for indices in layout.similarity_indices)
        new_fraction = float(new_fractions.mean())
        if previous and new_fraction < 0.5:
            correlations = previous.correlations
            similarities = previous.similarities
        prior_mean, prior_precision = np.array(
            [(RIDGE_PRIOR[0] / len(ridges), RIDGE_PRIOR[1])] * len(ridges)
            + [*SIMILARITY_PRIORS] * len(similarities)
            + [*SHARED_PRIORS.values()]
        ).T
        model = cls(
            ridges,
            term_block,
            stumps,
            similarities,
            correlations,
            prior_mean,
            None,
            label_counts,
            priors,
            reference_logits,
        )
        features = model._build_features(task.buffer.inputs, held_out_priors, ridge_scores, stump_logits)
        validation_labels = np.where(task.anchor_weights[:, None] > 0, np.int8(UNKNOWN), task.validation_labels)
        coefficients = fit_logistic_regression(
            features, validation_labels, task.sample_weights, prior_mean, prior_precision, model._offset
        )
        if previous:
            coefficients = previous.coefficients + new_fraction * (coefficients - previous.coefficients)
        logits = sum_weighted_features(features, coefficients, model._offset)
        adjustment, changes = LabelAdjustment.fit(
            logits,
            model._select_own_features(features),
            validation_labels,
            task.sample_weights,
            previous.adjustment if previous else None,
            new_fractions,
        )
        return replace(model, coefficients=coefficients, adjustment=adjustment), logits + changes - reference_logits

    def predict_deviations(self, inputs: Matrix) -> Array:
        """Return the log odds minus `reference_logits`, float32 (rows, labels)."""
        term_inputs = self.term_block.select_inputs(inputs)
        stump_logits = [part.predict_logits(term_inputs) for part in self.stumps]
        features = self._build_features(
            inputs,
            self.priors,
            [ridge.predict_scores(inputs) for ridge in self.ridges],
            np.sum(stump_logits, axis=0) if stump_logits else logit(self.priors),
        )
        logits = sum_weighted_features(features, self.coefficients, self._offset)
        if self.adjustment:
            logits += self.adjustment.predict_changes(logits, self._select_own_features(features))
        return logits - self.reference_logits

    def describe_coefficients(self) -> dict[str, float]:
        """Return the stacking weights by learner name. Those of several text columns are summed."""
        names = ["embeddings" if ridge.block.is_dense else "tf-idf" for ridge in self.ridges]
        names += ["label names"] * (len(SIMILARITY_PRIORS) * len(self.similarities)) + [*SHARED_PRIORS]
        return {name: float(self.coefficients[np.equal(names, name)].sum()) for name in names}

    def validate_arrays(self) -> None:
        """Raise ValueError for shapes that would broadcast in scoring but fail in an update."""
        label_count = len(self.priors)
        validate_shape("label_counts", self.label_counts, (2, label_count))
        validate_shape("reference_logits", self.reference_logits, (label_count,))
        if self.adjustment:
            validate_shape("adjustment", self.adjustment.weights, (len(self.adjustment.weights), label_count))
        for ridge in self.ridges:
            validate_shape("ridge weights", ridge.weights, (len(ridge.weights), label_count))
        for part in self.stumps:
            validate_shape("stump weights", part.weights, (label_count,))

    @property
    def _offset(self) -> Array:
        return logit(self.priors.mean())

    def _select_own_features(self, features: list[Array]) -> list[Array]:
        """Return the meta-features that each label reweights: the ridge models, the similarities and the stumps."""
        stump_index = len(features) - len(SHARED_PRIORS)
        similarities = features[len(self.ridges) : stump_index : len(SIMILARITY_PRIORS)]
        scaled_similarities = [OWN_SIMILARITY_SCALE * values for values in similarities]
        return [*features[: len(self.ridges)], *scaled_similarities, features[stump_index]]

    def _build_features(
        self, inputs: Matrix, priors: Array, ridge_scores: Sequence[Array], stump_logits: Array
    ) -> list[Array]:
        """Return the meta-features in the order of `coefficients`, each broadcastable to (rows, labels)."""
        prior_logits = logit(priors)
        features = [compute_residual_logits(scores, priors, priors) for scores in ridge_scores]
        mean_logits = np.mean(features, axis=0)
        rarities = RARITY_POSITIVES / (RARITY_POSITIVES + priors * self.label_counts[1].astype(np.float32))
        for similarity in self.similarities:
            values = similarity.standardise_inputs(inputs, len(self.priors))
            features += [values, values * rarities]
        predicted_counts = sum_other_columns(sigmoid(prior_logits + mean_logits)) + 0.05
        return [
            *features,
            stump_logits - prior_logits,
            (1 + CORRELATION_SHRINKAGE) / 2 * self.correlations(mean_logits),
            prior_logits - self._offset,
            np.log(predicted_counts / (sum_other_columns(priors) + 0.05)),
            np.ones((), np.float32),
        ]


@dataclass(frozen=True, eq=False)
class TextTerm:
    """A summand of the log odds: the deviations of `model` times `weights`, (labels,)."""

    model: TextModel = field(metadata={"storage_key": "model"})
    weights: Array = field(metadata={"storage_key": "weights"})

    def predict_logits(self, inputs: Matrix) -> Array:
        # After an update the model may have more labels than the baseline that holds this term.
        return scale_columns(self.model.predict_deviations(inputs)[:, : len(self.weights)], self.weights)

    def scale_outputs(self, factors: Array) -> TextTerm:
        return replace(self, weights=scale_columns(self.weights, factors))

    def validate_arrays(self, label_count: int) -> None:
        validate_shape("text weights", self.weights, (label_count,))
        self.model.validate_arrays()


def merge_text_terms(terms: Sequence[TextTerm]) -> tuple[TextTerm, ...]:
    """Return at most MAX_TERMS terms, one per model. The last model, the newest, takes the weight of any dropped."""
    weights_by_model: dict[TextModel, Array] = {}
    for term in terms:
        weights_by_model[term.model] = weights_by_model.get(term.model, 0) + term.weights
    while len(weights_by_model) > MAX_TERMS:
        *older, newest = weights_by_model
        lightest = min(older, key=lambda model: np.abs(weights_by_model[model]).sum())
        weights_by_model[newest] += weights_by_model.pop(lightest)
    return tuple(TextTerm(model, weights) for model, weights in weights_by_model.items())


def _fit_stumps(
    term_block: InputBlock, task: EnsembleTask, new_fractions: Array, previous: Sequence[WeightedStumps]
) -> tuple[tuple[WeightedStumps, ...], Array]:
    """Return the weighted stumps of all files, and their held-out log odds for the buffered rows."""
    rng = np.random.default_rng(task.seed)
    buffer_size = len(task.buffer)
    evicted = rng.permutation(np.setdiff1d(np.flatnonzero(task.rows.is_labelled), task.buffer_indices))
    row_indices = np.concatenate([task.buffer_indices, evicted[: max(MAX_STUMP_ROWS - buffer_size, 0)]])
    inputs = term_block.select_inputs(task.rows.inputs[row_indices])
    # The stumps use unweighted counts, so a row is sampled with probability equal to its weight.
    is_sampled = rng.random(len(row_indices)) < task.rows.relative_weights[row_indices]
    stumps, scores = BayesianStumps.fit(inputs, np.where(is_sampled[:, None], task.rows.labels[row_indices], UNKNOWN))

    parts = [replace(part, weights=scale_columns(part.weights, 1 - new_fractions)) for part in previous]
    parts = [part for part in parts if part.weights.max() >= MIN_STUMP_WEIGHT]
    totals = np.maximum(sum((part.weights for part in parts), new_fractions), 1e-6)
    parts = [replace(part, weights=part.weights / totals) for part in parts]
    newest = WeightedStumps(stumps, new_fractions / totals)
    logits = newest.weights * logit(scores[:buffer_size])
    return (*parts, newest), sum((part.predict_logits(inputs[:buffer_size]) for part in parts), logits)
