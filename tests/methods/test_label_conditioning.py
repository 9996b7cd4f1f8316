"""Conditioning on known labels, where unknown cells have another context than the training cells."""

import numpy as np
import pytest
from observed_data import make_partial_dataset
from scipy.special import expit, logit, softmax
from sklearn.metrics import log_loss

import mlincomplete as ml
from mlincomplete.methods.label_conditioning import LabelConditioner
from mlincomplete.methods.serialization import deserialise_dataclass, serialise_dataclass

ROW_COUNT = 1200
IS_FIRST_GROUP = np.arange(8) < 4


def make_exclusive_groups(group_count):
    """Return P(y | x) and bool labels, both (ROW_COUNT, 8). Each independent group has exactly one positive."""
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(ROW_COUNT, group_count, 8 // group_count))
    utilities = logits + rng.gumbel(size=logits.shape)
    y_true = utilities == utilities.max(axis=2, keepdims=True)
    return softmax(logits, axis=2).reshape(-1, 8).astype(np.float32), y_true.reshape(-1, 8)


def mask_labels(y_true, pattern):
    rng = np.random.default_rng(1)
    is_disjoint = (rng.random((ROW_COUNT, 1)) < 0.5) == IS_FIRST_GROUP
    row_draws, cell_draws = rng.random((ROW_COUNT, 1)), rng.random(y_true.shape)
    is_observed = {
        "random": cell_draws < 0.5,
        "sparse": cell_draws < 0.03,
        "disjoint": is_disjoint,
        "disjoint and masked": is_disjoint & (cell_draws < 0.8),
        "disjoint and biased": is_disjoint & (y_true | (cell_draws < 0.3)),
        "shared label": is_disjoint | (np.arange(8) == 0),
        "small overlap": is_disjoint | (row_draws < 0.03),
        "large overlap": is_disjoint | (row_draws < 0.3),
        "late group": IS_FIRST_GROUP | (row_draws < 0.15),
    }[pattern]
    return np.where(is_observed, y_true, -1).astype(np.int8)


def fit_conditioner(probabilities, labels):
    return LabelConditioner.fit(probabilities, labels, np.ones(len(labels), np.float32), False)[0]


def compute_blank_loss(scores, y_true, labels):
    return log_loss(y_true[labels < 0], scores[labels < 0])


@pytest.mark.parametrize(
    "pattern", ["disjoint", "disjoint and masked", "shared label", "small overlap", "large overlap", "late group"]
)
def test_independent_groups_are_no_worse_than_the_features(pattern):
    probabilities, y_true = make_exclusive_groups(2)
    labels = mask_labels(y_true, pattern)
    scores = fit_conditioner(probabilities, labels)(probabilities, labels)
    assert compute_blank_loss(scores, y_true, labels) < compute_blank_loss(probabilities, y_true, labels) + 0.015


def test_disjoint_groups_keep_their_feature_probabilities():
    probabilities, y_true = make_exclusive_groups(2)
    labels = mask_labels(y_true, "disjoint")
    scores = fit_conditioner(probabilities, labels)(probabilities, labels)
    np.testing.assert_allclose(scores[labels < 0], probabilities[labels < 0], atol=1e-5)


@pytest.mark.parametrize("pattern", ["random", "small overlap", "large overlap", "late group"])
def test_dependence_is_used_where_some_rows_show_it(pattern):
    probabilities, y_true = make_exclusive_groups(1)
    labels = mask_labels(y_true, pattern)
    scores = fit_conditioner(probabilities, labels)(probabilities, labels)
    assert compute_blank_loss(scores, y_true, labels) < 0.9 * compute_blank_loss(probabilities, y_true, labels)


def test_late_label_does_not_inherit_the_exclusivity_of_complete_labels():
    probabilities, y_true = (values[:, :5] for values in make_exclusive_groups(2))
    labels = y_true.astype(np.int8)
    labels[120:, 4] = -1
    scores = fit_conditioner(probabilities, labels)(probabilities, labels)
    assert compute_blank_loss(scores, y_true, labels) < compute_blank_loss(probabilities, y_true, labels) + 0.015


@pytest.mark.parametrize("pattern", ["random", "sparse"])
def test_masking_at_random_fits_one_regression(pattern):
    probabilities, y_true = make_exclusive_groups(2)
    conditioner = fit_conditioner(probabilities, mask_labels(y_true, pattern))
    assert serialise_dataclass(conditioner).keys() == {"sources", "couplings", "coefficients"}


def test_stored_conditioner_of_format_2_counts_every_label():
    arrays = {"sources": np.array([0]), "couplings": np.array([[0, 0, 2.0]]), "coefficients": np.array([0.5, -1, 2, 3])}
    conditioner = deserialise_dataclass(LabelConditioner, arrays)
    scores = conditioner(np.array([[0.2, 0.3, 0.5]]), np.array([[0, 0, -1]], np.int8))
    expected_logit = 0.5 * 2 * -0.2 - (0 - 0.5) + 2 * (np.exp(-0.5) - 1) + 3 * np.log(1 - 0.5 / 1.01)
    assert scores[0, 2] == pytest.approx(expit(expected_logit))


def test_disjoint_exclusive_groups_are_missing_at_random_in_a_saved_model(tmp_path):
    probabilities, y_true = make_exclusive_groups(2)
    labels = mask_labels(y_true, "disjoint")
    data = make_partial_dataset(logit(probabilities), labels)
    ml.train(data).save(tmp_path / "model.npz")
    model = ml.load(tmp_path / "model.npz")
    assert model.describe()["fitted"]["missing"] == "random"
    np.testing.assert_allclose(ml.impute(data, model).scores[labels < 0], model.score(data)[labels < 0], atol=1e-4)


@pytest.mark.parametrize("pattern", ["disjoint and masked", "disjoint and biased"])
def test_imputation_across_groups_is_better_than_the_features(pattern):
    probabilities, y_true = make_exclusive_groups(2)
    labels = mask_labels(y_true, pattern)
    scores = ml.impute(make_partial_dataset(logit(probabilities), labels)).scores
    assert compute_blank_loss(scores, y_true, labels) < compute_blank_loss(probabilities, y_true, labels)
