"""RBF kernel ridge models whose landmarks are the rows of the training buffer.

Two use the global projection, with a small and a large gamma. A third first smooths each row towards its nearest
neighbours, labelled or not, which makes it semi-supervised. Dense inputs get a fourth, on cosine features, for
non-monotonic effects of single inputs.
"""

from dataclasses import dataclass, field

import numpy as np
lazy from scipy.sparse import csr_array

from mlincomplete.methods.auto.quantile_scaler import compute_mean_squared_norm, normalise_rows
from mlincomplete.methods.serialization import validate_shape
from mlincomplete.nn.activations import ZERO
from mlincomplete.nn.layers import InputDense
from mlincomplete.nn.network import Network
from mlincomplete.nn.rbf import RadialBasis
from mlincomplete.numerics.arrays import (
    Array,
    Matrix,
    SparseMatrix,
    is_sparse,
    replace_sparse_values,
    to_dense,
)
from mlincomplete.numerics.kernel_ridge import solve_ridge
from mlincomplete.numerics.neighbours import NeighbourIndex

NEIGHBOUR_COUNT = 10
SMOOTHING_WEIGHT = 0.8  # weight of the neighbours' mean in a smoothed row
MAX_COMPONENTS = 512
MAX_COSINE_FREQUENCY = 4
SUFFICIENT_COSINE_COUNT = 512  # inputs x frequencies; beyond it, two frequencies are as accurate as four
MAX_COSINE_COUNT = 2_048
# Each model's gamma, relative to the mean squared distance between rows, and its ridge alpha.
DENSE_HYPERPARAMETERS = (1.0, 0.2), (5.0, 0.2), (1.5, 0.5), (1.8, 0.25)
SPARSE_HYPERPARAMETERS = (0.5, 0.07), (1.5, 0.7), (1.0, 0.4)
# Beyond both limits the wide kernel is skipped: it adds little, and its small alpha makes it the slowest to solve.
MAX_WIDE_KERNEL_COST = 2e9  # rows x rows x labels
MAX_WIDE_KERNEL_LABELS = 64
MODEL_SLICES = slice(0, 2), slice(2, 3), slice(3, 4)  # the models of each feature space: global, smoothed, cosine


@dataclass(frozen=True, eq=False)
class Projection:
    """A linear map followed by `normalise_rows` with this `epsilon`.

    weights: (inputs, components) for dense rows, (inputs,) for sparse rows.
    """

    weights: Array = field(metadata={"storage_key": "weights"})
    epsilon: Array = field(metadata={"storage_key": "floor"})

    @classmethod
    def fit(cls, weights: Array, rows: Matrix, relative_epsilon: float) -> Projection:
        weights = weights.astype(np.float32)
        return cls(weights, np.array(relative_epsilon * compute_mean_squared_norm(_project_rows(rows, weights))))

    def __call__(self, rows: Matrix) -> Matrix:
        return normalise_rows(_project_rows(rows, self.weights), float(self.epsilon))


@dataclass(frozen=True, eq=False)
class KernelRidgeModels:
    """neighbours: (landmarks, NEIGHBOUR_COUNT), under `local_projection`. coefficients: (models, landmarks, labels).

    max_cosine_count: 0-dimensional, the limit on cosine features. A model stored without it has MAX_COSINE_COUNT.
    """

    global_projection: Projection = field(metadata={"storage_key": "plain"})
    local_projection: Projection = field(metadata={"storage_key": "local"})
    neighbours: Array = field(metadata={"storage_key": "neighbours"})
    gamma: Array = field(metadata={"storage_key": "sharpness"})
    coefficients: Array = field(metadata={"storage_key": "coefficients"})
    max_cosine_count: Array | None = field(metadata={"storage_key": "max_cosines"})

    @classmethod
    def fit(
        cls, scaled: Matrix, targets: Array, is_known: Array, sample_weights: Array, target_shifts: Array, jobs: int
    ) -> tuple[KernelRidgeModels, Array]:
        """Return the models and their held-out predictions, (models, rows, labels).

        targets, is_known: (rows, labels). target_shifts: the change in a label's targets when each cell is held out.
        """
        global_projection, local_projection = (
            _fit_sparse_projections(scaled) if is_sparse(scaled) else _fit_dense_projections(scaled, jobs)
        )
        index = NeighbourIndex(local_projection(scaled))
        neighbours = index.search(NEIGHBOUR_COUNT, jobs=jobs)[0].astype(np.int32)
        max_cosine_count = np.array(np.clip(2 * scaled.shape[1], SUFFICIENT_COSINE_COUNT, MAX_COSINE_COUNT))
        smoothed = _smooth_rows(index.rows, index.rows, neighbours)
        spaces = _build_feature_spaces(scaled, global_projection, smoothed, max_cosine_count)
        gamma, alphas = np.array(SPARSE_HYPERPARAMETERS if is_sparse(scaled) else DENSE_HYPERPARAMETERS, np.float32).T

        coefficients, centred_predictions = np.zeros((2, len(alphas), *targets.shape), np.float32)
        skips_wide_kernel = (
            len(targets) * targets.size > MAX_WIDE_KERNEL_COST and targets.shape[1] > MAX_WIDE_KERNEL_LABELS
        )
        for rows, model_slice in zip(spaces, MODEL_SLICES):
            gamma[model_slice] /= compute_mean_squared_distance(rows)
            solved = slice(max(model_slice.start, int(skips_wide_kernel)), model_slice.stop)  # the wide one is first
            for model_index, kernel in enumerate(RadialBasis(rows, gamma[solved]).compute_outputs(rows), solved.start):
                solution = solve_ridge(kernel, targets, is_known, alphas[model_index] / sample_weights, jobs)
                coefficients[model_index] = solution.coefficients
                centred_predictions[model_index] = solution.scores + solution.offset_gains * target_shifts
            del kernel
        models = cls(global_projection, local_projection, neighbours, gamma, coefficients, max_cosine_count)
        return models, centred_predictions


class KernelScorer:
    """Fitted kernel models with their scaled `landmarks`, (landmarks, inputs)."""

    def __init__(self, models: KernelRidgeModels, landmarks: Matrix) -> None:
        landmark_count = landmarks.shape[0]
        neighbours = models.neighbours
        validate_shape("neighbours", neighbours, (landmark_count, min(NEIGHBOUR_COUNT, landmark_count - 1)))
        if ((neighbours < 0) | (neighbours >= landmark_count)).any():
            raise ValueError(f"neighbours has an index outside the {landmark_count} stored rows")
        self.models = models
        self.index = NeighbourIndex(models.local_projection(landmarks))
        smoothed = _smooth_rows(self.index.rows, self.index.rows, neighbours)
        spaces = _build_feature_spaces(landmarks, models.global_projection, smoothed, models.max_cosine_count)
        used = np.flatnonzero(models.coefficients.any(axis=(0, 2)))  # an unlabelled row has no coefficient
        self.networks = [
            Network(RadialBasis(rows[used], models.gamma[part]), InputDense(models.coefficients[part][:, used], ZERO))
            for rows, part in zip(spaces, MODEL_SLICES)
        ]

    def __call__(self, scaled: Matrix) -> Array:
        """Return predicted residuals, (models, rows, labels)."""
        local_rows = self.models.local_projection(scaled)
        smoothed = _smooth_rows(local_rows, self.index.rows, self.index.search(NEIGHBOUR_COUNT, local_rows)[0])
        spaces = _build_feature_spaces(scaled, self.models.global_projection, smoothed, self.models.max_cosine_count)
        return np.concatenate([network.compute_logits(rows) for network, rows in zip(self.networks, spaces)])


def _build_feature_spaces(
    scaled: Matrix, global_projection: Projection, smoothed: Matrix, max_cosine_count: Array | None
) -> list[Matrix]:
    """Return the rows in each feature space, in the order of MODEL_SLICES."""
    if is_sparse(scaled):
        return [global_projection(scaled), smoothed]
    # The squared distance between these cosine features approximates the L1 distance between the ranks.
    max_frequency = int(np.clip((max_cosine_count or MAX_COSINE_COUNT) // scaled.shape[1], 1, MAX_COSINE_FREQUENCY))
    cosines = enumerate(compute_rank_cosines(scaled, max_frequency), 1)
    return [global_projection(scaled), smoothed, np.hstack([values / frequency**0.7 for frequency, values in cosines])]


def compute_rank_cosines(ranks: Array, max_frequency: int) -> list[Array]:
    """Return cos(frequency * pi * (ranks + 1/2)) for each frequency from 1, by the Chebyshev recurrence."""
    cosines = [np.cos(np.float32(np.pi) * (ranks + 0.5))]
    doubled = 2 * cosines[0]
    while len(cosines) < max_frequency:
        cosines.append(doubled * cosines[-1] - (cosines[-2] if len(cosines) > 1 else 1))
    return cosines


def _fit_sparse_projections(scaled: SparseMatrix) -> tuple[Projection, Projection]:
    """The local projection weights each input by its inverse document frequency."""
    idf = np.log1p(scaled.shape[0] / np.maximum(np.bincount(scaled.indices, minlength=scaled.shape[1]), 1))
    return Projection.fit(np.ones(scaled.shape[1]), scaled, 1.0), Projection.fit(idf, scaled, 0.01)


def _fit_dense_projections(scaled: Array, jobs: int) -> tuple[Projection, Projection]:
    """The global projection partly whitens the inputs; the local one also whitens the within-neighbourhood scatter."""
    if scaled.shape[1] > MAX_COMPONENTS:
        sketch = np.random.default_rng(0).standard_normal((len(scaled), MAX_COMPONENTS), np.float32)
        basis = np.linalg.qr(scaled.T @ sketch)[0]
        weights = basis @ _compute_whitening_matrix(scaled @ basis, 1.0, 0.25)
    else:
        weights = _compute_whitening_matrix(scaled, 1.0, 0.25)
    global_projection = Projection.fit(weights, scaled, 0.1)
    rows = global_projection(scaled)
    scatter = to_dense(rows - _smooth_rows(rows, rows, NeighbourIndex(rows).search(NEIGHBOUR_COUNT, jobs=jobs)[0]))
    return global_projection, Projection.fit(weights @ _compute_whitening_matrix(scatter, 0.3, 0.5), scaled, 0.1)


def _compute_whitening_matrix(rows: Array, shrinkage: float, power: float) -> Array:
    """Return a map that divides each principal component by (variance / mean variance + shrinkage) ** power."""
    variances, components = np.linalg.eigh(rows.T @ rows)
    return components * (np.maximum(variances, 0) / max(variances.mean(), 1e-12) + shrinkage) ** -power


def _project_rows(rows: Matrix, weights: Array) -> Matrix:
    return replace_sparse_values(rows, rows.data * weights[rows.indices]) if is_sparse(rows) else rows @ weights


def _smooth_rows(rows: Matrix, landmarks: Matrix, neighbours: Array) -> Matrix:
    row_count, neighbour_count = neighbours.shape
    if not neighbour_count:
        return rows
    neighbour_weight = SMOOTHING_WEIGHT / neighbour_count
    if not is_sparse(rows):
        return (1 - SMOOTHING_WEIGHT) * rows + neighbour_weight * sum(landmarks[indices] for indices in neighbours.T)
    weights = np.full(neighbours.size, neighbour_weight, np.float32)
    indptr = np.arange(row_count + 1) * neighbour_count
    adjacency = csr_array((weights, neighbours.ravel(), indptr), shape=(row_count, landmarks.shape[0]))
    return normalise_rows((1 - SMOOTHING_WEIGHT) * rows + adjacency @ landmarks, 1e-3)


def compute_mean_squared_distance(rows: Matrix) -> float:
    centroid = rows.mean(axis=0)
    return max(2 * (compute_mean_squared_norm(rows) - float(centroid @ centroid)), 0.01)
