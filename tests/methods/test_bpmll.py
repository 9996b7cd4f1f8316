from dataclasses import replace

import numpy as np
import pytest
from network_sets import make_training_set

from mlincomplete.methods.base import TrainingSet
from mlincomplete.methods.neural.bpmll import BpMll, compute_optimal_thresholds
from mlincomplete.methods.neural.online_base import OnlineNetworkSettings
from mlincomplete.numerics.scaling import Scaler
from mlincomplete.support.errors import DataError


def test_update_matches_manual_calculation():
    method = BpMll(OnlineNetworkSettings(hidden=1, epochs=1, learning_rate=0.1))
    method.scaler = Scaler(*np.float32([[0], [0], [1]]))
    method.offset = np.zeros(1, np.float32)
    a = np.arctanh(0.5)
    initial_weights = [[[a]], [[0]], [[1, -1, 0.5]], [[a - 0.5, 0.5, -0.25]]]
    method.network = method.build_network([np.float32([array]) for array in initial_weights])
    # The last two rows have no pair, so they are skipped, decay included. The unknown cell is read as negative.
    BpMll.train_folds(
        [method], [TrainingSet(np.float32([[1], [2], [3]]), np.int8([[1, 0, -1], [0, -1, 0], [1, 1, 1]]))]
    )
    # h = 0.5 and c = (0.5, 0, 0). Each of the two pairs gives exp(0 - 0.5) = 0.606531.
    # δ = (0.75 * 0.606531, -0.303265, -0.303265); δ_h = 0.75 * (0.454898 + 0.303265 - 0.151633) = 0.454898.
    steps = [[0.0454898], [0.0454898], [0.0227449, -0.0151633, -0.0151633], [0.0454898, -0.0303265, -0.0303265]]
    for weights, before, step in zip(method.weights, initial_weights, steps):
        np.testing.assert_allclose(weights.ravel(), np.ravel(before) * (1 - 1e-5) + step, atol=3e-7)


def test_optimal_thresholds_separate_positives_from_negatives():
    outputs = np.tile([0.6, -0.2, 0.1], (3, 1))
    positive = np.array([[1, 0, 0], [0, 0, 0], [1, 1, 1]], bool)
    np.testing.assert_allclose(compute_optimal_thresholds(outputs, positive), [0.35, 0.7, -0.3])


@pytest.mark.parametrize("exact_labels", [1000, 0])
def test_the_threshold_is_the_weighted_least_squares_fit(exact_labels, monkeypatch):
    monkeypatch.setattr("mlincomplete.methods.neural.bpmll.MAX_EXACT_LABELS", exact_labels)
    data = replace(make_training_set(unknown_rate=0), weights=np.linspace(0.5, 2, 120, dtype=np.float32))
    method = BpMll(OnlineNetworkSettings(hidden=8, epochs=10))
    method.fit(data)
    scores = method.predict_proba(data.inputs)
    sqrt_weights = np.sqrt(data.weights)
    outputs = 2 * scores.astype(float) - 1
    design = np.column_stack([outputs, np.ones(120)])
    expected = np.linalg.lstsq(
        design * sqrt_weights[:, None], compute_optimal_thresholds(outputs, data.labels == 1) * sqrt_weights
    )[0]
    np.testing.assert_allclose(method.threshold, expected, atol=1e-5)
    np.testing.assert_array_equal(method.threshold_scores(scores), outputs > (design @ expected)[:, None])


def test_fit_rejects_data_without_label_pairs():
    with pytest.raises(DataError, match="no row has both"):
        BpMll(OnlineNetworkSettings()).fit(make_training_set(label_count=1))
