from contextlib import contextmanager

import numpy as np
import pytest
from scipy import sparse
from sklearn.neural_network._stochastic_optimizers import AdamOptimizer

from mlincomplete.nn.activations import Dropout, Relu
from mlincomplete.nn.distillation import DistillationTargets
from mlincomplete.nn.layers import Dense, InputDense, Parameter
from mlincomplete.nn.losses import CrossEntropy
from mlincomplete.nn.network import Network
from mlincomplete.nn.optimisers import CHUNK_SIZE, AdamW
from mlincomplete.nn.targets import Targets
from mlincomplete.nn.training import Schedule, train_network
from mlincomplete.numerics.logistic import sigmoid
from mlincomplete.support.progress import progress_display


class ReferenceSgd(AdamW):
    """Plain SGD. Unlike Adam, it gives the same result whether or not rows with zero gradient are skipped."""

    def _update_parameters(self, learning_rate):
        for parameter in self.parameters:
            parameter.gradient *= learning_rate
            parameter.apply_gradient()


def fit_network(inputs, labels, optimiser_type=AdamW, epochs=3, **arguments) -> Network:
    rng = np.random.default_rng(0)
    network = Network(
        InputDense.create_random(2, inputs.shape[1], 6, 0.3, rng), Relu(), Dense.create_random(2, 6, 3, 0.3, rng)
    )
    schedule = Schedule(epochs, 16, 0.1)
    train_network(
        network, inputs, Targets(labels), CrossEntropy(), optimiser_type(network.parameters), schedule, rng, **arguments
    )
    return network


def make_sparse_data(input_count, density):
    rng = np.random.default_rng(1)
    inputs = sparse.random_array((70, input_count), density=density, format="csr", dtype=np.float32, rng=rng)
    return inputs, rng.integers(-1, 2, (70, 3), dtype=np.int8)


@pytest.mark.parametrize(("size", "row_indices"), [(5, None), (CHUNK_SIZE, None), (CHUNK_SIZE, np.array([0, 2]))])
def test_adam_agrees_with_scikit_learn(size, row_indices):
    rng = np.random.default_rng(0)
    actual = Parameter(np.zeros((1, 3, size)), has_weight_decay=True, row_indices=row_indices)
    expected = np.zeros((1, 3 if row_indices is None else 2, size))
    optimiser = AdamW([actual])
    reference = AdamOptimizer([expected], 0.01, epsilon=1e-14)
    for _ in range(20):
        gradient = rng.uniform(0.5, 1, expected.shape) * rng.choice([-1, 1], expected.shape)
        actual.gradient = gradient.copy()
        optimiser.step(0.01)
        reference.update_params([expected], [gradient])
    np.testing.assert_allclose(
        actual.values if row_indices is None else actual.values[:, row_indices], expected, atol=1e-9
    )
    assert row_indices is None or not actual.values[:, 1].any()


def test_weight_decay_skips_biases_and_zero_gradients_stay_finite():
    weights, biases = (
        Parameter(np.ones((1, 1, 2), np.float32), has_weight_decay) for has_weight_decay in (True, False)
    )
    optimiser = AdamW([weights, biases], weight_decay=0.1)
    for _ in range(1000):
        weights.gradient, biases.gradient = np.zeros((2, 1, 1, 2), np.float32)
        optimiser.step(0.01)
    optimiser.apply_deferred_updates()
    np.testing.assert_allclose(weights.values, np.exp(-1), rtol=1e-5)
    assert (biases.values == 1).all()


@pytest.mark.parametrize(
    ("optimiser_type", "input_count", "density"),
    [(ReferenceSgd, 30, 0.2), (ReferenceSgd, 2000, 0.002), (AdamW, 30, 0.2)],
)
def test_sparse_training_matches_dense_training(optimiser_type, input_count, density):
    inputs, labels = make_sparse_data(input_count, density)
    actual = fit_network(inputs, labels, optimiser_type)
    dense = fit_network(inputs.toarray(), labels, optimiser_type)
    np.testing.assert_allclose(
        actual.predict_probabilities(inputs), dense.predict_probabilities(inputs.toarray()), atol=1e-4
    )


def test_sparse_updates_skip_unused_inputs():
    inputs, labels = make_sparse_data(5000, 1e-5)
    before, after = (fit_network(inputs, labels, AdamW, epochs).parameters[0].values for epochs in (0, 3))
    assert set(np.flatnonzero((before != after).any(axis=(0, 2)))) == set(
        inputs.indices[labels.max(1)[inputs.tocoo().row] >= 0]
    )


def test_progress_and_early_stopping():
    increments = []

    @contextmanager
    def record_progress(description, total):
        yield increments.append

    token = progress_display.set(record_progress)
    fit_network(*make_sparse_data(30, 0.2), epochs=9, should_stop=lambda: len(increments) == 4)
    progress_display.reset(token)
    assert increments == [1] * 4


def test_dropout_preserves_mean_and_is_disabled_in_inference():
    layer = Dropout(0.3, np.random.default_rng(0))
    ones = np.ones((1, 300, 301), np.float32)
    dropped = layer.forward(ones)
    assert np.mean(dropped == 0) == pytest.approx(0.3, abs=0.01) and dropped.mean() == pytest.approx(1, abs=0.01)
    assert (layer.compute_outputs(ones) == 1).all()


def test_sigmoid_is_precise_near_zero():
    assert sigmoid(np.float32([-40, -30, 0, 200])) == pytest.approx([np.exp(-40), np.exp(-30), 0.5, 1], rel=1e-5, abs=0)


def test_distillation_averages_teacher_scores_with_labels():
    teacher = Network(InputDense(np.zeros((1, 1, 2)), np.full((1, 1, 2), np.log(1 / 3))))  # predicts 0.25
    targets = DistillationTargets(
        np.int8([[1, -1, 0]]), teacher=teacher, inputs=np.ones((1, 1)), teacher_weights=np.array([0.5, 1])
    )
    signs, weights = targets.get_batch(np.arange(1), 1, np.float64)
    np.testing.assert_allclose((signs[0, 0] + 1) / 2, [(1 + 0.5 * 0.25) / 1.5, 0.25, 0])
    np.testing.assert_allclose(weights[0, 0], [1.5, 1, 1])
