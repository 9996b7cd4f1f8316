from dataclasses import replace

import numpy as np
import pytest
from network_sets import make_training_set
from scipy import sparse

from mlincomplete.methods.base import TrainingSet
from mlincomplete.methods.neural.bain import Bain, BainSettings
from mlincomplete.numerics.scaling import Scaler
from mlincomplete.support.errors import DataError

FAST_SETTINGS = BainSettings(hidden=8, epochs=5, learning_rate=0.2)


def fit_method(data, settings=FAST_SETTINGS):
    method = Bain(settings)
    method.fit(data)
    return method


def test_update_matches_manual_calculation():
    method = Bain(BainSettings(hidden=1, epochs=1, learning_rate=0.5))
    method.scaler = Scaler(*np.float32([[0, 0], [0, 0], [1, 1]]))
    method.offset = np.zeros(2, np.float32)
    initial_weights = [[[0.2], [0.4]], [[0]], [[0.4, -0.8, 0.3]], [[-0.2, 0.4, 0.1]]]
    method.network = method.build_network([np.float32([array]) for array in initial_weights])
    method.update(TrainingSet(np.float32([[1, -0.5]]), np.int8([[1, 0, -1]])))
    # h = σ(0.2 - 0.2) = 0.5, and the two known outputs are σ(0.2 - 0.2) = σ(-0.4 + 0.4) = 0.5.
    # δ = (0.25 * 0.5, 0.25 * -0.5, 0) = (0.125, -0.125, 0); δ_h = 0.25 * (0.4 * 0.125 + 0.8 * 0.125) = 0.0375.
    # Each weight gains 0.5 * δ * its input, and the unknown label's weights are unchanged.
    expected = [[0.21875, 0.390625], [0.01875], [0.43125, -0.83125, 0.3], [-0.1375, 0.3375, 0.1]]
    for weights, values in zip(method.weights, expected):
        np.testing.assert_allclose(weights.ravel(), values, atol=1e-7)


@pytest.mark.parametrize("layout", [np.array, sparse.csr_array])
def test_inputs_are_scaled_to_published_range(layout):
    inputs = layout(np.float32([[0, 5, -2, 0], [10, 5, 0, 0], [5, 5, 2, 0]]))
    method = fit_method(TrainingSet(inputs, np.int8([[1], [0], [1]])))
    expected = [[-0.8, -0.8, -0.8, -0.8], [0.8, -0.8, 0, -0.8], [0, -0.8, 0.8, -0.8]]
    np.testing.assert_allclose(method.scale_inputs(inputs) + method.offset, expected, atol=1e-6)


def test_sparse_training_matches_dense_training():
    data = make_training_set(feature_count=40, is_sparse=True)
    dense = replace(data, inputs=data.inputs.toarray())
    np.testing.assert_allclose(
        fit_method(data).predict_proba(data.inputs), fit_method(dense).predict_proba(dense.inputs), atol=1e-5
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_added_label_matches_initially_unknown_label(dtype):
    first = make_training_set(seed=1)
    second = make_training_set(seed=2)
    first.labels[:, 2:] = -1
    methods = []
    for labels in (first.labels, first.labels[:, :2]):
        method = Bain(FAST_SETTINGS)
        method.initialise_network(first.inputs, labels.shape[1])
        method.network = method.build_network([array.astype(dtype) for array in method.weights])
        method.offset = method.offset.astype(dtype)
        Bain.train_folds([method], [TrainingSet(first.inputs.astype(dtype), labels)])
        method.update(replace(second, inputs=second.inputs.astype(dtype)))
        methods.append(method)
    for expected, actual in zip(*(method.weights for method in methods)):
        assert actual.dtype == dtype
        np.testing.assert_allclose(actual, expected, rtol=0, atol=20 * np.finfo(dtype).eps)


def test_theta_trains_on_the_inferred_labels():
    # The paper's example: the margin for the one unknown cell is 0.25, in favour of positive.
    labels = np.int8([[1, 1, 0, 0], [0, 0, 1, 1], [1, -1, 0, 0], [0, 0, 1, 1], [1, 1, 1, 0]])
    data = TrainingSet(np.eye(5, dtype=np.float32), labels)
    for theta, expected_labels in ((0.1, np.abs(labels)), (0.3, labels)):
        imputing_method = fit_method(data, replace(FAST_SETTINGS, theta=theta))
        reference_method = fit_method(replace(data, labels=expected_labels))
        np.testing.assert_array_equal(
            imputing_method.predict_proba(data.inputs), reference_method.predict_proba(data.inputs)
        )


def test_unknown_negative_matches_zero_filled_labels():
    data = make_training_set()
    negative = fit_method(data, replace(FAST_SETTINGS, unknown="negative"))
    zeros = fit_method(replace(data, labels=np.maximum(data.labels, 0)))
    np.testing.assert_array_equal(negative.predict_proba(data.inputs), zeros.predict_proba(data.inputs))


def test_batched_folds_match_separate_folds():
    training_sets = [make_training_set(row_count=rows, seed=rows) for rows in (130, 129, 70)]
    methods = [Bain(FAST_SETTINGS) for _ in training_sets]
    Bain.fit_folds(methods, training_sets)
    for method, data in zip(methods, training_sets):
        np.testing.assert_array_equal(method.predict_proba(data.inputs), fit_method(data).predict_proba(data.inputs))


def test_positive_only_labels_log_warning(caplog):
    data = make_training_set()
    fit_method(replace(data, labels=np.where(data.labels == 1, 1, -1).astype(np.int8)))
    assert "unknown='negative'" in caplog.text


@pytest.mark.parametrize("rate", [1e4, 1e8, 1e300])
def test_divergence_error_names_learning_rate(rate):
    with pytest.raises(DataError, match="smaller learning_rate"):
        fit_method(make_training_set(), replace(FAST_SETTINGS, learning_rate=rate))
