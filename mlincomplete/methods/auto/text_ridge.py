"""Ridge regression on one tf-idf or embedding block. Only the primal weights are kept, so it needs no rows to score."""

from dataclasses import dataclass, field

import numpy as np

from mlincomplete.methods.auto.block_ensemble import EnsembleTask
from mlincomplete.methods.auto.blocks import InputBlock
from mlincomplete.methods.auto.training_buffer import TrainingBuffer
from mlincomplete.nn.rbf import RadialBasis
from mlincomplete.numerics.arrays import (
    POSITIVE,
    UNKNOWN,
    Array,
    Matrix,
    compute_squared_norms,
    iter_row_blocks,
    scale_columns,
)
from mlincomplete.numerics.conjugate_gradients import solve_conjugate_gradients
from mlincomplete.numerics.kernel_ridge import solve_ridge

# Relative to the mean squared norm of a row.
TFIDF_ALPHA = 0.7
EMBEDDING_ALPHA = 1.5
POSITIVE_UNLABELLED_FACTOR = 2.5  # of alpha, since those targets are noisy
MIN_NEW_FRACTION = 0.01
CONJUGATE_GRADIENT_ITERATIONS = 15


@dataclass(frozen=True, eq=False)
class TextRidge:
    """weights: float32 (block inputs, labels). The model predicts a label minus its prior."""

    block: InputBlock = field(metadata={"storage_key": "block"})
    weights: Array = field(metadata={"storage_key": "weights"})

    @classmethod
    def fit(
        cls, block: InputBlock, task: EnsembleTask, priors: Array, held_out_priors: Array, previous: TextRidge | None
    ) -> tuple[TextRidge, Array]:
        """Return the model and its held-out predictions for the buffered rows, (buffer rows, labels).

        The weights of `previous` are the prior mean for the rows outside the buffer, and the result is the prior mean
        for the buffered rows. Each step is regularised more, the smaller its share of the known cells is.
        """
        inputs = block.select_inputs(task.buffer.inputs)
        alpha = (EMBEDDING_ALPHA if block.is_dense else TFIDF_ALPHA) * max(compute_squared_norms(inputs).mean(), 1e-3)
        alpha *= POSITIVE_UNLABELLED_FACTOR if task.buffer.is_positive_unlabelled else 1
        weights = np.zeros((inputs.shape[1], len(priors)), np.float32)
        alphas = np.full(len(priors), alpha, np.float32)
        if previous and task.baseline:
            is_continued = task.baseline.new_fractions < 1
            weights = scale_columns(previous.weights, is_continued)
            if is_continued.any():
                alphas[is_continued] /= max(task.baseline.new_fractions[is_continued].mean(), MIN_NEW_FRACTION) ** 0.5

        is_evicted = task.rows.is_labelled
        is_evicted[task.buffer_indices] = False
        labelled = np.flatnonzero(task.buffer.is_labelled)
        if is_evicted.any():
            weights += _fit_evicted_rows(block, task.rows, is_evicted, priors, weights, alphas)
            alphas *= 1 + np.count_nonzero(is_evicted) / len(labelled)

        scores = inputs @ weights
        labelled_inputs = inputs[labelled]
        gram = _compute_gram_matrix(labelled_inputs)
        is_known = task.buffer.labels != UNKNOWN
        residuals = (task.buffer.labels == POSITIVE) - priors - scores
        for label_alpha in np.unique(alphas):
            label_indices = np.flatnonzero(alphas == label_alpha)
            cells = np.ix_(labelled, label_indices)
            row_alphas = label_alpha / task.sample_weights[labelled]
            solution = solve_ridge(gram, residuals[cells], is_known[cells], row_alphas, task.jobs)
            weights[:, label_indices] += labelled_inputs.T @ solution.coefficients
            # Holding a cell out also changes the prior on which its label's targets are centred.
            scores[cells] += solution.scores + solution.offset_gains * (priors - held_out_priors)[cells]
        return cls(block, weights), np.where(is_known, scores, inputs @ weights)

    def predict_scores(self, inputs: Matrix) -> Array:
        """Return (rows, labels), from all inputs."""
        return np.nan_to_num(self.block.select_inputs(inputs) @ self.weights)


def _compute_gram_matrix(rows: Matrix) -> Array:
    """Return the inner products, float32 (rows, rows), by the polarisation identity."""
    basis = RadialBasis(rows, np.ones(1))
    squared_norms = compute_squared_norms(rows)
    gram = np.empty((rows.shape[0], rows.shape[0]), np.float32)
    for block in iter_row_blocks(*gram.shape):
        negative_distances = basis.compute_negative_squared_distances(rows[block])
        gram[block] = (negative_distances + squared_norms + squared_norms[block, None]) / 2
    return gram


def _fit_evicted_rows(
    block: InputBlock, rows: TrainingBuffer, is_evicted: Array, priors: Array, initial_weights: Array, alphas: Array
) -> Array:
    """Return the change to `initial_weights`, (block inputs, labels), that fits the rows outside the buffer."""
    inputs = block.select_inputs(rows.inputs)
    row_weights = (rows.relative_weights * is_evicted)[:, None]
    labels = rows.labels
    changes = np.empty_like(initial_weights)
    for group in iter_row_blocks(len(priors), len(rows), 1 << 22):
        residuals = (labels[:, group] == POSITIVE) - priors[group] - inputs @ initial_weights[:, group]
        changes[:, group] = _solve_primal(inputs, residuals, row_weights * (labels[:, group] != UNKNOWN), alphas[group])
    return changes


def _solve_primal(inputs: Matrix, targets: Array, cell_weights: Array, alphas: Array) -> Array:
    """Return the ridge weights, (inputs, labels), by conjugate gradients with a diagonal preconditioner.

    targets, cell_weights: (rows, labels). alphas: (labels,).
    """
    blocks = iter_row_blocks(len(targets), 1, 1 << 14)
    diagonal = sum(((inputs[rows] ** 2).T @ cell_weights[rows] for rows in blocks), alphas)
    return solve_conjugate_gradients(
        lambda weights: inputs.T @ (cell_weights * (inputs @ weights)) + alphas * weights,
        lambda residuals: residuals / diagonal,
        inputs.T @ (cell_weights * targets),
        CONJUGATE_GRADIENT_ITERATIONS,
    )
