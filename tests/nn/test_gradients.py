"""Every layer and loss against central differences, in float64."""

import numpy as np
import pytest
from scipy import sparse

from mlincomplete.nn.activations import Dropout, Logistic, Relu, Tanh
from mlincomplete.nn.batches import BatchLoader
from mlincomplete.nn.layers import Dense, GroupedDense, InputDense
from mlincomplete.nn.losses import CrossEntropy, PairwiseRanking, SquaredError
from mlincomplete.nn.network import Network, backpropagate
from mlincomplete.nn.targets import Targets

MEMBER_COUNT = 2
ROW_COUNT = 7
INPUT_COUNT = 60
HIDDEN_COUNT = 8
LABEL_COUNT = 4
LOSSES = [CrossEntropy(), SquaredError(), PairwiseRanking()]


class FixedMaskDropout(Dropout):
    def forward(self, inputs):
        self.rng = np.random.default_rng(0)
        return super().forward(inputs)


def make_layer(layer_type, input_count, output_count, rng):
    weights = rng.normal(0, 0.5, (MEMBER_COUNT, input_count, output_count))
    return layer_type(weights, rng.normal(0, 0.5, (MEMBER_COUNT, 1, output_count)))


def make_upper_layers(name, rng):
    last = make_layer(Dense, HIDDEN_COUNT, LABEL_COUNT, rng)
    return {
        "relu": [Relu(), last],
        "logistic": [Logistic(), last],
        "tanh": [Tanh(), last],
        "dropout": [Logistic(), FixedMaskDropout(0.4, rng), last],
        "deep": [Tanh(), make_layer(Dense, HIDDEN_COUNT, HIDDEN_COUNT, rng), Relu(), last],
        "per-output": [Logistic(), make_layer(GroupedDense, HIDDEN_COUNT // LABEL_COUNT, LABEL_COUNT, rng)],
    }[name]


def make_batch(layout, rng):
    matrix = rng.normal(size=(ROW_COUNT, INPUT_COUNT)) * (
        rng.random((ROW_COUNT, INPUT_COUNT)) < (0.02 if layout == "compact" else 0.4)
    )
    ((_, batch),) = BatchLoader(matrix if layout == "dense" else sparse.csr_array(matrix), ROW_COUNT).iter_batches(
        np.arange(ROW_COUNT)
    )
    assert (getattr(batch, "columns", None) is not None) == (layout == "compact")
    return batch


def check_gradients(network, batch, targets, loss, rng):
    signs, weights = targets.get_batch(np.arange(ROW_COUNT), 1, np.float64)

    def compute_loss():
        activations = batch
        for layer in network.layers:
            activations = layer.forward(activations)
        return loss.compute_loss(activations, signs, weights).sum()

    for parameter in network.parameters:
        parameter.allocate_gradient()
    backpropagate(network.layers, loss, batch, loss.prepare_targets(signs, weights))
    for parameter in network.parameters:
        direction = rng.normal(size=parameter.values.shape)
        original_values = parameter.values
        covered = direction if parameter.row_indices is None else direction[:, parameter.row_indices]
        assert parameter.gradient.shape == covered.shape and parameter.gradient.dtype == np.float64
        parameter.values = original_values + 1e-6 * direction
        loss_plus = compute_loss()
        parameter.values = original_values - 1e-6 * direction
        loss_minus = compute_loss()
        parameter.values = original_values
        assert np.sum(parameter.gradient * covered) == pytest.approx(
            (loss_plus - loss_minus) / 2e-6, rel=1e-5, abs=1e-8
        )
        assert np.any(parameter.gradient)


@pytest.mark.parametrize("loss", LOSSES, ids=lambda loss: type(loss).__name__)
@pytest.mark.parametrize("architecture", ["relu", "logistic", "tanh", "dropout", "deep", "per-output"])
@pytest.mark.parametrize("layout", ["dense", "sparse", "compact"])
def test_gradients_with_masked_labels_and_row_weights(layout, architecture, loss):
    rng = np.random.default_rng(1)
    network = Network(make_layer(InputDense, INPUT_COUNT, HIDDEN_COUNT, rng), *make_upper_layers(architecture, rng))
    targets = Targets(rng.integers(-1, 2, (ROW_COUNT, LABEL_COUNT), dtype=np.int8), rng.uniform(0.5, 2, (ROW_COUNT, 1)))
    check_gradients(network, make_batch(layout, rng), targets, loss, rng)


@pytest.mark.parametrize("loss", LOSSES[:2], ids=lambda loss: type(loss).__name__)
def test_gradients_with_soft_targets_and_per_member_weights(loss):
    rng = np.random.default_rng(2)
    network = Network(make_layer(InputDense, INPUT_COUNT, HIDDEN_COUNT, rng), *make_upper_layers("tanh", rng))
    targets = Targets(
        rng.uniform(-0.3, 1, (ROW_COUNT, LABEL_COUNT)), rng.random((MEMBER_COUNT, ROW_COUNT, LABEL_COUNT))
    )
    check_gradients(network, make_batch("dense", rng), targets, loss, rng)


def test_loss_values_match_their_definitions():
    logits = np.array([[0.3, -1.2, 2.0, 0.7]])
    signs, weights = Targets(np.array([[1, 0, -1, 0]], np.int8)).get_batch(np.arange(1), 1, np.float64)
    o = 1 / (1 + np.exp(-logits[0]))
    c = np.tanh(logits[0])
    expected = [
        -np.log(o[0]) - np.log(1 - o[1]) - np.log(1 - o[3]),
        ((1 - o[0]) ** 2 + o[1] ** 2 + o[3] ** 2) / 2,
        (np.exp(c[1] - c[0]) + np.exp(c[3] - c[0])) / 2,
    ]
    assert [loss.compute_loss(logits, signs, weights)[0] for loss in LOSSES] == pytest.approx(expected)
