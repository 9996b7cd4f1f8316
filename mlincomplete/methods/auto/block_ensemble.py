"""The base learners of one input block, and the meta-learner that stacks them."""

from dataclasses import dataclass, field

import numpy as np

from mlincomplete.methods.auto.blocks import InputBlock
from mlincomplete.methods.auto.kernels import KernelRidgeModels, KernelScorer
from mlincomplete.methods.auto.linear import LinearModel
from mlincomplete.methods.auto.network import HIDDEN_UNIT_COUNT, MlpEnsemble
from mlincomplete.methods.auto.quantile_scaler import QuantileScaler
from mlincomplete.methods.auto.stacking import BaselinePredictions, BasePredictions, MetaLearner
from mlincomplete.methods.auto.stumps import BayesianStumps
from mlincomplete.methods.auto.training_buffer import TrainingBuffer
from mlincomplete.numerics.arrays import POSITIVE, UNKNOWN, Array, Matrix, is_sparse, iter_row_blocks
from mlincomplete.numerics.logistic import count_labels, estimate_label_priors, logit, sigmoid

# With fewer known positives, a network does not improve on the other learners.
MIN_SPARSE_NETWORK_POSITIVES = 1_000
MIN_DENSE_NETWORK_POSITIVES = 5_000
POSITIVE_UNLABELLED_WEIGHT = 0.4  # positive-unlabelled targets are noisy, so the kernel models are regularised more


@dataclass(frozen=True, eq=False)
class EnsembleTask:
    """What every block is fitted on. Arrays other than `buffer_indices` have one row per buffered row.

    buffer: the rows at `buffer_indices`. validation_labels: the cells on which learners are weighted.
    baseline: the predictions of an earlier model whose rows are gone, or None.
    anchor_weights: (buffer rows,), with which the kernel models reproduce the baseline; 0 for a real row.
    """

    rows: TrainingBuffer
    buffer_indices: Array
    buffer: TrainingBuffer
    sample_weights: Array
    validation_labels: Array
    baseline: BaselinePredictions | None
    anchor_weights: Array
    seed: int
    jobs: int


@dataclass(frozen=True, eq=False)
class BlockEnsemble:
    """label_priors: (labels,), the positive rate of each label."""

    block: InputBlock = field(metadata={"storage_key": "block"})
    scaler: QuantileScaler = field(metadata={"storage_key": "scale"})
    label_priors: Array = field(metadata={"storage_key": "rates"})
    kernel_models: KernelRidgeModels = field(metadata={"storage_key": "kernels"})
    stumps: BayesianStumps = field(metadata={"storage_key": "cues"})
    network: MlpEnsemble | None = field(metadata={"storage_key": "net"})
    linear_model: LinearModel | None = field(metadata={"storage_key": "linear"})
    meta_learner: MetaLearner = field(metadata={"storage_key": "blend"})

    @classmethod
    def fit(
        cls, block: InputBlock, task: EnsembleTask, previous: tuple[BlockEnsemble, TrainingBuffer] | None
    ) -> tuple[BlockEnsemble, Array]:
        """Return the ensemble and the held-out log odds of the buffered rows, (buffer rows, labels).

        previous: an earlier ensemble and its buffer. Its network is warm-started if it learnt from evicted rows.
        """
        rng = np.random.default_rng(task.seed)
        rows = task.rows
        labels = task.buffer.labels
        sample_weights = task.sample_weights
        inputs = block.select_inputs(task.buffer.inputs)
        label_counts = count_labels(rows.labels, rows.relative_weights)
        network = None
        previous_known_counts = np.empty(0)
        if previous and (network := previous[0].get_warm_start_network()):
            scaler = previous[0].scaler
            label_counts[:, : network.evicted_label_counts.shape[1]] += network.evicted_label_counts
            previous_buffer_counts = count_labels(previous[1].labels, previous[1].relative_weights)
            previous_known_counts = (previous_buffer_counts + network.evicted_label_counts)[1]
        else:
            scaler = QuantileScaler.fit(block.select_inputs(rows.inputs))
        priors, held_out_priors = estimate_label_priors(label_counts, labels, sample_weights)

        network_scores = None
        labelled_count = int(np.count_nonzero(rows.is_labelled))
        min_positives = MIN_DENSE_NETWORK_POSITIVES if block.is_dense else MIN_SPARSE_NETWORK_POSITIVES
        if network or labelled_count > len(labels) or np.count_nonzero(labels == POSITIVE) >= min_positives:
            scaled = scaler(block.select_inputs(rows.inputs))
            if network:
                network = network.add_outputs(priors, rng)
            else:
                # Unless most rows are evicted, a third member lets each member train on more of the buffered rows.
                member_count = 2 if labelled_count > 2 * len(labels) else 3
                # Half the width is as accurate where the kernel models see every sparse row too.
                unit_count = HIDDEN_UNIT_COUNT // (1 if block.is_dense or labelled_count > len(labels) else 2)
                network = MlpEnsemble.initialise_weights(scaled, priors, member_count, unit_count, rng)
            network_scores = network.fit(rows, scaled, task.buffer_indices, label_counts, previous_known_counts, rng)

        scaled = scaler(inputs)
        kernel_models, kernel_scores = _fit_kernel_models(scaled, task, priors, held_out_priors)
        # The stumps use unweighted counts, so a row is sampled with probability equal to its weight.
        is_sampled = rng.random(len(labels)) < sample_weights
        stumps, stump_scores = BayesianStumps.fit(scaled, np.where(is_sampled[:, None], labels, UNKNOWN))
        linear_model = None
        linear_logits = None
        if not is_sparse(inputs):
            standardised = scaler.standardise_inputs(inputs)
            linear_model, linear_logits = LinearModel.fit(standardised, labels, sample_weights, logit(priors), rng)
        buffered_fraction = 1 - network.evicted_label_counts[1].sum() / label_counts[1].sum() if network else 1
        predictions = BasePredictions(
            held_out_priors, kernel_scores, stump_scores, network_scores, linear_logits, task.baseline
        )
        meta_learner, logits = MetaLearner.fit(predictions, task.validation_labels, sample_weights, buffered_fraction)
        return cls(block, scaler, priors, kernel_models, stumps, network, linear_model, meta_learner), logits

    def get_warm_start_network(self) -> MlpEnsemble | None:
        return self.network if self.network and self.network.evicted_label_counts.any() else None


class BlockScorer:
    """A `BlockEnsemble` with the inputs of its buffered rows, which are the kernel landmarks."""

    def __init__(self, ensemble: BlockEnsemble, buffer_inputs: Matrix) -> None:
        self.ensemble = ensemble
        self.landmarks = ensemble.scaler(ensemble.block.select_inputs(buffer_inputs))
        self._kernel_scorer = KernelScorer(ensemble.kernel_models, self.landmarks)

    def predict_logits(self, block_inputs: Matrix, baseline: BaselinePredictions | None) -> Array:
        """Return float32 (rows, labels)."""
        ensemble = self.ensemble
        label_count = len(ensemble.label_priors)
        logits = np.empty((block_inputs.shape[0], label_count), np.float32)
        for rows in iter_row_blocks(len(logits), self.landmarks.shape[0] + 4 * label_count, 1 << 22):
            inputs = block_inputs[rows]
            scaled = ensemble.scaler(inputs)
            linear_logits = None
            if ensemble.linear_model:
                linear_logits = ensemble.linear_model.predict_logits(ensemble.scaler.standardise_inputs(inputs))
            predictions = BasePredictions(
                ensemble.label_priors,
                self._kernel_scorer(scaled),
                ensemble.stumps(scaled),
                ensemble.network(scaled) if ensemble.network else None,
                linear_logits,
                baseline.take_rows(rows) if baseline else None,
            )
            logits[rows] = ensemble.meta_learner.predict_logits(predictions)
        return logits


def _fit_kernel_models(
    scaled: Matrix, task: EnsembleTask, priors: Array, held_out_priors: Array
) -> tuple[KernelRidgeModels, Array]:
    """Regress the residuals of the label priors, or of the baseline, for which an anchor row has residual 0."""
    labels = task.buffer.labels
    is_known = labels != UNKNOWN
    weights = task.sample_weights * (POSITIVE_UNLABELLED_WEIGHT if task.buffer.is_positive_unlabelled else 1)
    residuals = (labels == POSITIVE) - priors
    prior_shifts = priors - held_out_priors
    if task.baseline:
        has_baseline = task.baseline.new_fractions < 1
        is_anchor = task.anchor_weights > 0
        residuals = np.where(has_baseline, is_known * (labels - sigmoid(task.baseline.logits)), residuals)
        prior_shifts = prior_shifts * ~has_baseline
        is_known = is_known | (is_anchor[:, None] & has_baseline)
        weights = np.where(is_anchor, task.anchor_weights, weights)
    return KernelRidgeModels.fit(scaled, residuals, is_known, weights, prior_shifts, task.jobs)
