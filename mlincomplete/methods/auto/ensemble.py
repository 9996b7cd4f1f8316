"""The full ensemble: a stack of learners for each table block, a text model, and boosted trees."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from mlincomplete.methods.auto.block_ensemble import BlockEnsemble, BlockScorer, EnsembleTask
from mlincomplete.methods.auto.blocks import InputLayout
from mlincomplete.methods.auto.compact import CompactModel
from mlincomplete.methods.auto.feature_trees import FeatureTrees, select_tree_inputs
from mlincomplete.methods.auto.stacking import LEARNER_NAMES, BaselinePredictions, sum_weighted_features
from mlincomplete.methods.auto.text_model import TextModel, TextTerm
from mlincomplete.methods.auto.training_buffer import TrainingBuffer
from mlincomplete.methods.serialization import validate_shape
from mlincomplete.numerics.arrays import UNKNOWN, Array, Matrix, scale_columns
from mlincomplete.numerics.logistic import count_labels, fit_logistic_regression, logit, sigmoid

BLOCK_WEIGHT_PRECISION = 5.0
FRACTION_PSEUDO_COUNT = 1.0
MAX_NEW_FRACTION = 0.999  # exactly 1 marks a label that the baseline does not cover
MIN_ANCHOR_WEIGHT = 1e-3
ANCHOR_VALIDATION_RATE = 0.25  # of the cells that an anchor stands for; it keeps a skewed update from overriding them


@dataclass(frozen=True, eq=False)
class Baseline:
    """A compact model that stands in for rows that are gone. Its centroids join the new rows as anchors.

    label_counts: (2, labels), the positive and known cells that it learnt; 0 for a label on which it is ignored.
    """

    model: CompactModel = field(metadata={"storage_key": "model"})
    label_counts: Array = field(metadata={"storage_key": "label_counts"})

    def compute_new_fractions(self, labels: Array) -> Array:
        """Return, float32 (labels,), the fraction of each label's information that `labels` holds.

        That is the fraction of its cells in the rarer class, shrunk towards the fraction of its known cells.
        """
        new_counts = count_labels(labels, np.ones(len(labels)))
        old_counts = self._pad_label_counts(labels.shape[1])
        positive_counts, known_counts = new_counts + old_counts
        is_mostly_positive = 2 * positive_counts > known_counts
        new_rare_counts = np.where(is_mostly_positive, new_counts[1] - new_counts[0], new_counts[0])
        rare_counts = np.minimum(positive_counts, known_counts - positive_counts)
        known_fractions = new_counts[1] / np.maximum(known_counts, 1)
        fractions = (new_rare_counts + FRACTION_PSEUDO_COUNT * known_fractions) / (rare_counts + FRACTION_PSEUDO_COUNT)
        return np.where(old_counts[1] > 0, np.minimum(fractions, MAX_NEW_FRACTION), 1).astype(np.float32)

    def pad_known_counts(self, label_count: int) -> Array:
        return self._pad_label_counts(label_count)[1]

    def validate_arrays(self, input_count: int) -> None:
        self.model.validate_arrays(input_count, self.label_counts.shape[1])

    def _pad_label_counts(self, label_count: int) -> Array:
        return np.pad(self.label_counts, ((0, 0), (0, label_count - self.label_counts.shape[1])))

    def predict_labels(self, inputs: Matrix, prior_logits: Array, new_fractions: Array) -> BaselinePredictions:
        """A label that the model does not cover gets its `prior_logits`."""
        logits = np.tile(prior_logits, (inputs.shape[0], 1))
        covered = np.flatnonzero(self.label_counts[1])
        logits[:, covered] = self.model.predict_logits(inputs)[:, covered]
        return BaselinePredictions(logits, new_fractions)


@dataclass(frozen=True, eq=False)
class StackedEnsemble:
    """The log odds are those of the baseline or the label priors, plus a weighted deviation for each member.

    buffer: the stored rows, followed by `anchor_count` centroids of the baseline.
    text_terms: one if there is text, else none. It has weight 0 for a label that the baseline covers.
    member_weights: (members,). new_fractions: (labels,), of the known cells that the baseline has not seen.
    """

    buffer: TrainingBuffer = field(metadata={"storage_key": "memory"})
    anchor_count: Array = field(metadata={"storage_key": "anchor_count"})
    members: tuple[BlockEnsemble, ...] = field(metadata={"storage_key": "members"})
    member_weights: Array = field(metadata={"storage_key": "member_weights"})
    text_terms: tuple[TextTerm, ...] = field(metadata={"storage_key": "texts"})
    feature_trees: FeatureTrees | None = field(metadata={"storage_key": "trees"})
    baseline: Baseline | None = field(metadata={"storage_key": "baseline"})
    new_fractions: Array | None = field(metadata={"storage_key": "new_fractions"})

    @classmethod
    def fit(
        cls,
        rows: TrainingBuffer,
        layout: InputLayout,
        previous: StackedEnsemble | None,
        baseline: Baseline | None,
        seed: int,
        jobs: int,
    ) -> tuple[StackedEnsemble, Array, Array]:
        """Return the ensemble, the indices of the `rows` that are cross-validated, and their held-out probabilities.

        previous: the ensemble whose stored rows are among `rows`, if this is an update of one.
        """
        distinct = rows.merge_duplicates()
        buffer_indices = distinct.rows.select_buffer_indices()
        task = _build_task(distinct.rows, buffer_indices, distinct.sampled_labels, baseline, seed, jobs)
        text_model = None
        text_deviations = None
        if layout.text_blocks or layout.embedding_blocks:
            text_model, text_deviations, task, baseline = _fit_text_model(layout, task, baseline)

        if previous and any(member.get_warm_start_network() for member in previous.members):
            fits = [BlockEnsemble.fit(member.block, task, (member, previous.buffer)) for member in previous.members]
        else:
            fits = [BlockEnsemble.fit(block, task, None) for block in layout.table_blocks]
        members = tuple(member for member, _ in fits)
        prior_logits = _get_prior_logits(members, text_model)
        reference_logits = task.baseline.logits if task.baseline else prior_logits
        is_uncovered = task.baseline.new_fractions == 1 if task.baseline else np.ones(len(prior_logits), bool)
        deviations = [member_logits - reference_logits for _, member_logits in fits]
        deviations += [] if text_deviations is None else [text_deviations * is_uncovered]
        weights = _fit_member_weights(task, deviations, reference_logits)
        logits = sum_weighted_features(deviations, weights, reference_logits)
        ensemble = cls(
            buffer=task.buffer,
            anchor_count=np.array(len(task.buffer) - len(buffer_indices)),
            members=members,
            member_weights=weights[: len(members)],
            text_terms=(TextTerm(text_model, weights[-1] * is_uncovered),) if text_model else (),
            feature_trees=None,
            baseline=baseline,
            new_fractions=task.baseline.new_fractions if task.baseline else None,
        )
        if members:
            tree_inputs = select_tree_inputs(task.buffer.inputs, layout.table_blocks)
            feature_trees, logits = FeatureTrees.fit(task, tree_inputs, prior_logits, logits, ensemble.predict_proba)
            ensemble = replace(ensemble, feature_trees=feature_trees)
        row_indices = np.flatnonzero(np.isin(distinct.group_indices, buffer_indices))
        return ensemble, row_indices, sigmoid(logits[buffer_indices.searchsorted(distinct.group_indices[row_indices])])

    @property
    def stored_rows(self) -> TrainingBuffer:
        return self.buffer.take_rows(np.arange(len(self.buffer) - int(self.anchor_count)))

    @property
    def prior_logits(self) -> Array:
        return _get_prior_logits(self.members, self.text_terms[0].model if self.text_terms else None)

    @cached_property
    def scorers(self) -> list[BlockScorer]:
        return [BlockScorer(member, self.buffer.inputs) for member in self.members]

    def predict_baseline(self, inputs: Matrix) -> BaselinePredictions | None:
        if self.baseline is None or self.new_fractions is None:
            return None
        return self.baseline.predict_labels(inputs, self.prior_logits, self.new_fractions)

    def predict_proba(self, inputs: Matrix) -> Array:
        """Return float32 (rows, labels)."""
        baseline = self.predict_baseline(inputs)
        reference_logits = baseline.logits if baseline else self.prior_logits
        logits = reference_logits + sum(
            weight * (scorer.predict_logits(scorer.ensemble.block.select_inputs(inputs), baseline) - reference_logits)
            for scorer, weight in zip(self.scorers, self.member_weights.tolist(), strict=True)
        )
        for term in self.text_terms:
            logits = logits + term.predict_logits(inputs)
        return sigmoid(self.feature_trees.average_logits(inputs, logits) if self.feature_trees else logits)

    def compute_learner_weights(self) -> Array:
        """Return the weight of each learner in LEARNER_NAMES, summed over the members."""
        coefficients = np.array([member.meta_learner.pad_coefficients() for member in self.members])
        weights = self.member_weights @ coefficients.reshape(len(self.members), len(LEARNER_NAMES) - 1)
        return np.array([*weights, self.feature_trees.weights.mean() if self.feature_trees else 0], np.float32)

    def validate_arrays(self, input_count: int, label_count: int) -> None:
        """Raise ValueError if an ensemble loaded from a file is inconsistent."""
        self.buffer.validate_arrays(input_count, label_count)
        validate_shape("member_weights", self.member_weights, (len(self.members),))
        if not 0 <= int(self.anchor_count) < len(self.buffer):
            raise ValueError(f"anchor_count must be from 0 to {len(self.buffer) - 1}")
        for member in self.members:
            validate_shape("label_priors", member.label_priors, (label_count,))
            if member.network:
                member.network.validate_arrays(label_count)
        for term in self.text_terms:
            term.validate_arrays(label_count)
        if self.baseline:
            self.baseline.validate_arrays(input_count)


def _build_task(
    rows: TrainingBuffer, buffer_indices: Array, sampled_labels: Array, baseline: Baseline | None, seed: int, jobs: int
) -> EnsembleTask:
    """With a baseline, its centroids are appended as unlabelled anchor rows, validated on labels that it samples."""
    validation_labels = sampled_labels[buffer_indices]
    anchor_weights = np.zeros(len(buffer_indices), np.float32)
    predictions = None
    if baseline and not baseline.model.stages:  # a text model is continued, and needs no anchors
        new_fractions = baseline.compute_new_fractions(rows.labels)
        predictions = baseline.predict_labels(rows.inputs[buffer_indices], rows.estimate_prior_logits(), new_fractions)
    elif baseline:
        new_fractions = baseline.compute_new_fractions(rows.labels)
        old_counts = baseline.pad_known_counts(len(new_fractions))
        centroids = baseline.model.stack_centroids()
        anchor_count = centroids.shape[0]
        anchors = TrainingBuffer.from_rows(
            centroids,
            np.full((anchor_count, len(old_counts)), UNKNOWN, np.int8),
            np.full(anchor_count, rows.weights[rows.is_labelled].mean(), np.float32),
        )
        buffer_indices = np.concatenate([buffer_indices, len(rows) + np.arange(anchor_count)])
        rows = rows.append_rows(anchors)
        prior_logits = rows.estimate_prior_logits()
        predictions = baseline.predict_labels(rows.inputs[buffer_indices], prior_logits, new_fractions)
        cells_per_anchor = old_counts / anchor_count
        anchor_weight = max(cells_per_anchor[old_counts > 0].mean(), MIN_ANCHOR_WEIGHT)
        anchor_weights = np.append(anchor_weights, np.full(anchor_count, anchor_weight, np.float32))
        draws = np.random.default_rng(seed).random((2, anchor_count, len(old_counts)))
        anchor_labels = draws[0] < sigmoid(predictions.logits[-anchor_count:])
        is_validated = draws[1] < ANCHOR_VALIDATION_RATE * cells_per_anchor
        validation_labels = np.vstack([validation_labels, np.where(is_validated, anchor_labels, np.int8(UNKNOWN))])
    buffer = rows.take_rows(buffer_indices)
    sample_weights = rows.relative_weights[buffer_indices]
    return EnsembleTask(
        rows, buffer_indices, buffer, sample_weights, validation_labels, predictions, anchor_weights, seed, jobs
    )


def _get_prior_logits(members: tuple[BlockEnsemble, ...], text_model: TextModel | None) -> Array:
    return text_model.reference_logits if text_model and not members else logit(members[0].label_priors)


def _fit_text_model(
    layout: InputLayout, task: EnsembleTask, baseline: Baseline | None
) -> tuple[TextModel, Array, EnsembleTask, Baseline | None]:
    """Return the text model, its held-out deviations, and the task and baseline in which it replaces any old one."""
    prior_logits = task.rows.estimate_prior_logits()
    if baseline is None or task.baseline is None:
        return *TextModel.fit(layout, task, prior_logits, None), task, None
    old_terms = baseline.model.text_terms
    heaviest = max(old_terms, key=lambda term: np.abs(term.weights).sum())
    model, deviations = TextModel.fit(layout, task, prior_logits, heaviest.model)
    weights = np.sum([term.weights for term in old_terms], axis=0)
    changes = scale_columns(deviations[:, : len(weights)], weights)
    changes -= sum(term.predict_logits(task.buffer.inputs) for term in old_terms)
    logits = task.baseline.logits + scale_columns(changes, baseline.pad_known_counts(len(prior_logits)) > 0)
    baseline = replace(baseline, model=replace(baseline.model, text_terms=(TextTerm(model, weights),)))
    return model, deviations, replace(task, baseline=replace(task.baseline, logits=logits)), baseline


def _fit_member_weights(task: EnsembleTask, deviations: list[Array], reference_logits: Array) -> Array:
    """Return the weight of each held-out deviation from `reference_logits`, float32 (deviations,)."""
    count = len(deviations)
    if count == 1:
        return np.ones(1, np.float32)
    prior_mean = np.full(count, count**-0.5)
    prior_precision = np.full(count, BLOCK_WEIGHT_PRECISION)
    return fit_logistic_regression(
        deviations, task.validation_labels, task.sample_weights, prior_mean, prior_precision, reference_logits
    )
