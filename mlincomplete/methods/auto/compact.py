"""The compact model, which holds no training row: linear and RBF terms at group means, a network and trees."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from mlincomplete.methods.auto.blocks import InputBlock
from mlincomplete.methods.auto.kernels import Projection, compute_mean_squared_distance, compute_rank_cosines
from mlincomplete.methods.auto.network import MlpEnsemble
from mlincomplete.methods.auto.quantile_scaler import MIN_INPUT_FREQUENCY, QuantileScaler, normalise_rows
from mlincomplete.methods.auto.stumps import BayesianStumps
from mlincomplete.methods.auto.text_model import TextTerm, merge_text_terms
from mlincomplete.methods.serialization import validate_shape
from mlincomplete.nn.rbf import RadialBasis
from mlincomplete.numerics.arrays import Array, Matrix, is_sparse, iter_row_blocks, scale_columns, stack_rows, to_dense
from mlincomplete.numerics.logistic import logit
from mlincomplete.numerics.regression_trees import TreeSum

MAX_COSINE_FEATURES = 700  # of a dense block; it limits the frequencies
MAX_COSINE_FREQUENCY = 8
MAX_RADIAL_FREQUENCY = 2  # of the cosines that count in the distance to a centroid
MAX_RADIAL_COSINES = 400
RELATIVE_GAMMA = 2.5  # relative to the mean squared distance between rows
STANDARD_SCORE_SCALE = 0.3  # about the standard deviation of a rank
SPARSE_CENTROID_NORM = 0.5**0.5  # that of a typical row under the global projection
MIN_RADIAL_OUTPUT = 1e-5  # so that its sixth power is a normal float32
BLOCK_CELLS = 1 << 18  # rows x features in scoring


@dataclass(frozen=True, eq=False)
class BlockFeatures:
    """The fixed features of one input block.

    A sparse block has its normalised inputs and one RBF per centroid. A dense block has standard scores, ranks and
    cosines of the ranks, and a normalised, narrower RBF too, which imitates smoothing over nearest neighbours.
    linear_indices: the sparse inputs that have a linear term, or None for a dense block.
    gamma: (1,), of the RBFs. cosine_weight: 0-dimensional, of the cosines in a dense block's distances.
    """

    block: InputBlock = field(metadata={"storage_key": "block"})
    scaler: QuantileScaler = field(metadata={"storage_key": "scale"})
    projection: Projection = field(metadata={"storage_key": "projection"})
    linear_indices: Array | None = field(metadata={"storage_key": "linear_inputs"})
    gamma: Array = field(metadata={"storage_key": "gamma"})
    cosine_weight: Array = field(metadata={"storage_key": "cosine_weight"})

    @classmethod
    def fit(cls, block: InputBlock, scaler: QuantileScaler, projection: Projection, scaled: Matrix) -> BlockFeatures:
        """In a dense block, the projection and the cosines each make up half of the mean squared distance."""
        squared_distance = compute_mean_squared_distance(projection(scaled))
        gamma = np.array([RELATIVE_GAMMA / squared_distance], np.float32)
        if is_sparse(scaled):
            linear_indices = np.flatnonzero(np.bincount(scaled.indices) >= MIN_INPUT_FREQUENCY)
            return cls(block, scaler, projection, linear_indices, gamma, np.array(0.0))
        cosines = _select_radial_cosines(_compute_cosines(scaled))
        cosine_weight = np.sqrt(squared_distance / compute_mean_squared_distance(cosines))
        return cls(block, scaler, projection, None, gamma / 2, np.array(cosine_weight))

    def build_radial_basis(self, centroids: Matrix) -> RadialBasis:
        scaled = self.scaler(self.block.select_inputs(centroids))
        if is_sparse(scaled):  # a mean of sparse rows is much shorter than they are
            return RadialBasis(SPARSE_CENTROID_NORM * normalise_rows(self.projection(scaled), 1e-6), self.gamma)
        return RadialBasis(self._embed_rows(scaled, _compute_cosines(scaled)), self.gamma)

    def compute_features(self, block_inputs: Matrix, basis: RadialBasis) -> tuple[Matrix, list[Matrix]]:
        """Return the scaled inputs, and the features as a list of matrices whose first holds linear terms."""
        scaled = self.scaler(block_inputs)
        if is_sparse(scaled):
            assert self.linear_indices is not None
            projected = self.projection(scaled)
            return scaled, [projected[:, self.linear_indices], basis.compute_outputs(projected)[0]]
        cosines = _compute_cosines(scaled)
        radial = basis.compute_outputs(self._embed_rows(scaled, cosines))[0]
        narrow = np.maximum(radial, MIN_RADIAL_OUTPUT)
        narrow *= narrow * narrow
        narrow *= narrow
        narrow /= narrow.sum(axis=1, keepdims=True)
        linear = np.hstack([STANDARD_SCORE_SCALE * self.scaler.standardise_inputs(block_inputs), scaled, *cosines])
        linear *= (12 / scaled.shape[1]) ** 0.5
        return scaled, [linear, radial, narrow]

    def _embed_rows(self, scaled: Array, cosines: list[Array]) -> Array:
        return np.hstack(
            [to_dense(self.projection(scaled)), float(self.cosine_weight) * _select_radial_cosines(cosines)]
        )


def _select_radial_cosines(cosines: list[Array]) -> Array:
    return np.hstack(cosines[: int(np.clip(MAX_RADIAL_COSINES // cosines[0].shape[1], 1, MAX_RADIAL_FREQUENCY))])


def _compute_cosines(ranks: Array) -> list[Array]:
    """Return one matrix like `ranks` for each frequency, with an amplitude that falls with the frequency."""
    frequency_count = int(np.clip(MAX_COSINE_FEATURES // ranks.shape[1], 1, MAX_COSINE_FREQUENCY))
    cosines = compute_rank_cosines(ranks, frequency_count)
    return [values * (0.4 / frequency**0.8) for frequency, values in enumerate(cosines, 1)]


@dataclass(frozen=True, eq=False)
class BlockStudent:
    """weights: (features, labels). network_weights, stump_weights: (labels,), of those learners' log odds."""

    features: BlockFeatures = field(metadata={"storage_key": "features"})
    weights: Array = field(metadata={"storage_key": "weights"})
    network: MlpEnsemble | None = field(metadata={"storage_key": "net"})
    network_weights: Array = field(metadata={"storage_key": "net_weights"})
    stumps: BayesianStumps | None = field(metadata={"storage_key": "stumps"})
    stump_weights: Array = field(metadata={"storage_key": "stump_weights"})

    def scale_outputs(self, factors: Array) -> BlockStudent:
        return replace(
            self,
            weights=scale_columns(self.weights, factors),
            stump_weights=scale_columns(self.stump_weights, factors),
            network_weights=scale_columns(self.network_weights, factors),
        )

    def predict_logits(self, block_inputs: Matrix, basis: RadialBasis) -> Array:
        scaled, features = self.features.compute_features(block_inputs, basis)
        weights = np.split(self.weights, np.cumsum([part.shape[1] for part in features[:-1]]))
        logits: Array = np.sum([part @ part_weights for part, part_weights in zip(features, weights)], axis=0)
        for learner, learner_weights in (self.network, self.network_weights), (self.stumps, self.stump_weights):
            if learner:  # it has no output for labels that were added since
                logits += scale_columns(logit(learner(scaled)), learner_weights)
        return logits


@dataclass(frozen=True, eq=False)
class Stage:
    """What one call of `fit` or `update` added.

    centroids: (groups, inputs), each the mean of several rows. known_count: 0-dimensional, the cells it learnt from.
    """

    centroids: Matrix = field(metadata={"storage_key": "centroids"})
    students: tuple[BlockStudent, ...] = field(metadata={"storage_key": "students"})
    known_count: Array = field(metadata={"storage_key": "known_count"})

    @cached_property
    def bases(self) -> list[RadialBasis]:
        return [student.features.build_radial_basis(self.centroids) for student in self.students]

    def scale_outputs(self, factors: Array) -> Stage:
        return replace(self, students=tuple(student.scale_outputs(factors) for student in self.students))


@dataclass(frozen=True, eq=False)
class CompactModel:
    """The log odds are `intercepts`, (labels,), plus the outputs of every other field."""

    intercepts: Array = field(metadata={"storage_key": "intercepts"})
    stages: tuple[Stage, ...] = field(metadata={"storage_key": "stages"})
    text_terms: tuple[TextTerm, ...] = field(metadata={"storage_key": "texts"})
    trees: TreeSum | None = field(metadata={"storage_key": "trees"})

    def predict_logits(self, inputs: Matrix) -> Array:
        """Return float32 (rows, labels)."""
        logits = np.tile(self.intercepts, (inputs.shape[0], 1))
        for stage in self.stages:
            for student, basis in zip(stage.students, stage.bases):
                block_inputs = student.features.block.select_inputs(inputs)
                for rows in iter_row_blocks(len(logits), stage.centroids.shape[0], BLOCK_CELLS):
                    logits[rows] += student.predict_logits(block_inputs[rows], basis)
        for term in self.text_terms:
            logits += term.predict_logits(inputs)
        if self.trees:
            logits += self.trees.predict_outputs(inputs, len(self.intercepts))
        return logits

    def scale_outputs(self, factors: Array) -> CompactModel:
        """Multiply each label's log odds by its factor. Further factors add labels, whose log odds are 0."""
        return CompactModel(
            scale_columns(self.intercepts, factors),
            tuple(stage.scale_outputs(factors) for stage in self.stages),
            tuple(term.scale_outputs(factors) for term in self.text_terms),
            (self.trees.scale_outputs(factors) or None) if self.trees else None,
        )

    def add_model(self, other: CompactModel) -> CompactModel:
        """Return the model whose log odds are the sum of both, which must have the same labels."""
        trees = [model.trees for model in (self, other) if model.trees]
        intercepts = (self.intercepts + other.intercepts).astype(np.float32)
        return CompactModel(
            intercepts,
            self.stages + other.stages,
            merge_text_terms(self.text_terms + other.text_terms),
            TreeSum.concatenate_trees(trees) if trees else None,
        )

    def stack_centroids(self) -> Matrix:
        return stack_rows([stage.centroids for stage in self.stages])

    def validate_arrays(self, input_count: int, label_count: int) -> None:
        """Raise ValueError for shapes that would broadcast in scoring but fail in an update."""
        validate_shape("intercepts", self.intercepts, (label_count,))
        if not (self.stages or self.text_terms):
            raise ValueError("the compact model has no stage and no text model")
        for term in self.text_terms:
            term.validate_arrays(label_count)
        for stage in self.stages:
            validate_shape("centroids", stage.centroids, (stage.centroids.shape[0], input_count))
            validate_shape("known_count", stage.known_count, ())
            for student in stage.students:
                validate_shape("student weights", student.weights, (len(student.weights), label_count))
                validate_shape("stump_weights", student.stump_weights, (label_count,))
                validate_shape("network_weights", student.network_weights, (label_count,))
        if self.trees:
            self.trees.validate_arrays()
