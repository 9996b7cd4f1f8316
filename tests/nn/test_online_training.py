"""Online training, with its deferred and batched updates, against a reference SGD loop in float64."""

import numpy as np
import pytest
from scipy import sparse

from mlincomplete.nn.activations import Logistic, Tanh
from mlincomplete.nn.layers import Dense, GroupedDense, InputDense
from mlincomplete.nn.losses import PairwiseRanking, SquaredError
from mlincomplete.nn.network import Network
from mlincomplete.nn.online_training import TrainingJob, train_online
from mlincomplete.nn.targets import Targets

HIDDEN_COUNT = 8
LABEL_COUNT = 4
LEARNING_RATE = 0.3
EPOCHS = 2


def make_job(method_name, layout, row_count=150, dtype=np.float64, seed=0):
    """Return a job, and the inputs and weights of the equivalent network with the offset added to the inputs."""
    rng = np.random.default_rng(seed)
    input_count, density = {"dense": (5, 1), "sparse": (20, 0.2), "wide": (900, 0.002)}[layout]
    features = (rng.random((row_count, input_count)) * (rng.random((row_count, input_count)) < density)).astype(dtype)
    offset = (rng.uniform(-1, 0, input_count) / input_count**0.5).astype(dtype)
    fan_in = HIDDEN_COUNT // LABEL_COUNT if method_name == "br" else HIDDEN_COUNT
    shapes = [(input_count, HIDDEN_COUNT), (1, HIDDEN_COUNT), (fan_in, LABEL_COUNT), (1, LABEL_COUNT)]
    w, b, v, c = weights = [rng.uniform(-0.5, 0.5, shape).astype(dtype) for shape in shapes]
    network = Network(
        InputDense(w[None].copy(), (b + offset @ w)[None]),
        Tanh() if method_name == "bpmll" else Logistic(),
        (GroupedDense if method_name == "br" else Dense)(v[None].copy(), c[None].copy()),
    )
    targets = Targets(
        rng.integers(-1, 2, (row_count, LABEL_COUNT), dtype=np.int8), rng.uniform(0.5, 1.5, (row_count, 1))
    )
    inputs = features if layout == "dense" else sparse.csr_array(features)
    return (
        TrainingJob(network, inputs, offset, targets, np.arange(row_count), np.random.default_rng(7)),
        features + offset,
        weights,
    )


def run_jobs(method_name, jobs, decay=0.0):
    train_online(
        jobs, PairwiseRanking() if method_name == "bpmll" else SquaredError(), EPOCHS, LEARNING_RATE, decay, lambda _: 0
    )


def run_reference_sgd(method_name, features, targets, weights, decay):
    w, b, v, c = weights
    connection_mask = np.tile(np.eye(LABEL_COUNT), (HIDDEN_COUNT // LABEL_COUNT, 1)) if method_name == "br" else 1
    v = v.reshape(-1, 1) * connection_mask if method_name == "br" else v
    activation = np.tanh if method_name == "bpmll" else lambda z: 1 / (1 + np.exp(-z))
    derivative = (lambda o: 1 - o * o) if method_name == "bpmll" else lambda o: o * (1 - o)
    rng = np.random.default_rng(7)
    for row in np.concatenate([rng.permutation(len(features)) for _ in range(EPOCHS)]):
        x = features[row]
        t = targets.values[row]
        h = activation(x @ w + b[0])
        o = activation(h @ v + c[0])
        if method_name == "bpmll":
            pairs = np.outer(t == 1, t == 0)
            terms = pairs * np.exp(o[None] - o[:, None]) / max(pairs.sum(), 1)
            negative_gradient = terms.sum(axis=1) - terms.sum(axis=0)
        else:
            negative_gradient = np.where(t < 0, 0, t - o)
        d = LEARNING_RATE * targets.weights[row] * derivative(o) * negative_gradient
        e = derivative(h) * (v @ d)
        w, b, v, c = (
            a + s - decay * a for a, s in zip((w, b, v, c), (np.outer(x, e), e, np.outer(h, d) * connection_mask, d))
        )
    return activation(features @ w + b) @ v + c


@pytest.mark.parametrize("layout", ["dense", "sparse", "wide"])
@pytest.mark.parametrize(("method_name", "decay"), [("bain", 0), ("br", 0), ("bpmll", 1e-4), ("bpmll", 0.02)])
def test_online_training_matches_reference_sgd(method_name, decay, layout):
    job, features, weights = make_job(method_name, layout)
    run_jobs(method_name, [job], decay)
    expected = run_reference_sgd(method_name, features, job.targets, weights, decay)
    np.testing.assert_allclose(job.network.compute_logits(job.inputs)[0], expected, atol=1e-9)


@pytest.mark.parametrize("method_name", ["bain", "br", "bpmll"])
def test_batched_jobs_are_bit_identical_to_separate_jobs(method_name):
    cases = [("dense", 130), ("sparse", 127), ("wide", 200), ("dense", 3)]
    batched_jobs, separate_jobs = (
        [
            make_job(method_name, layout, row_count, np.float32, seed)[0]
            for seed, (layout, row_count) in enumerate(cases)
        ]
        for _ in range(2)
    )
    decay = 1e-5 if method_name == "bpmll" else 0
    run_jobs(method_name, batched_jobs, decay)
    for separate_job, batched_job in zip(separate_jobs, batched_jobs):
        run_jobs(method_name, [separate_job], decay)
        for expected, actual in zip(separate_job.network.parameters, batched_job.network.parameters):
            assert expected.values.dtype == np.float32
            np.testing.assert_array_equal(expected.values, actual.values)
