import numpy as np
import pytest
from observed_data import make_truth, observe_cells
from scipy import optimize, special

from mlincomplete.methods.observation import likelihood
from mlincomplete.methods.observation.effort import fit_effort
from mlincomplete.methods.observation.model import ObservationModel
from mlincomplete.methods.observation.rates import estimate_positive_rates, estimate_rates, find_positive_only_labels
from mlincomplete.methods.observation.standalone import estimate_observation_model, find_uncovered_labels
from mlincomplete.methods.observation.within_rows import estimate_pooled_ratio
from mlincomplete.numerics.logistic import fit_logistic_regression


def make_scored_cells(row_count=3000, label_count=4, deviation=2.5):
    """Return true log odds and labels drawn from them."""
    rng = np.random.default_rng(0)
    logits = rng.normal(-1, deviation, (row_count, label_count))
    return logits, rng.random(logits.shape) < special.expit(logits)


def test_profile_likelihood_matches_scipy():
    logits, y_true = make_scored_cells(label_count=1)
    counts = likelihood.count_states(logits, observe_cells(y_true, 0.6, 0.2), np.ones(len(logits)))

    def compute_loss(parameters):
        intercept, slope, rate = parameters
        probabilities = special.expit(intercept + slope * counts.scores)
        positive = probabilities * rate
        negative = (1 - probabilities) * rate / 3
        cells = counts.positive * np.log(positive) + counts.negative * np.log(negative)
        cells += counts.blank * np.log(1 - positive - negative)
        return -cells.sum() + likelihood.SLOPE_PRECISION * (slope - 1) ** 2 / 2

    expected = optimize.minimize(compute_loss, [0, 1, 0.5], bounds=[(-5, 5), (0, 3), (0.01, 0.99)])
    fit = likelihood.fit_profile(counts, np.log([[3.0]]))
    assert fit.log_likelihoods.item() == pytest.approx(-expected.fun, abs=0.02)
    assert (fit.slopes.item(), fit.positive_rates.item()) == pytest.approx(expected.x[1:], abs=0.01)


@pytest.mark.parametrize("rates", [(0.6, 0.2), (0.6, 0.05), (0.1, 0.3)])
def test_pooled_rates_are_recovered(rates):
    logits, y_true = make_scored_cells()
    estimate = estimate_rates(logits + 2, observe_cells(y_true, *rates), np.ones(len(logits)))
    np.testing.assert_allclose(estimate.log_ratios, np.log(rates[0] / rates[1]), atol=0.2)
    np.testing.assert_allclose(estimate.positive_rates, rates[0], rtol=0.15)
    np.testing.assert_allclose(estimate.intercepts + 2 * estimate.slopes, 0, atol=0.35)


def test_random_masking_gives_a_ratio_of_exactly_one():
    logits, y_true = make_scored_cells()
    rates = np.array([0.1, 0.3, 0.5, 0.9])
    assert not estimate_rates(logits, observe_cells(y_true, rates, rates), np.ones(len(logits))).log_ratios.any()


def test_labels_keep_their_own_rates_and_a_rare_label_is_shrunk():
    logits, y_true = make_scored_cells(label_count=5)
    logits[:, 4] = -7 + logits[:, 4] / 4
    y_true[:, 4] = np.arange(len(y_true)) < 3
    labels = observe_cells(y_true, 0.8, np.array([0.4, 0.2, 0.1, 0.05, 0.05]))
    log_ratios = estimate_rates(logits, labels, np.ones(len(logits))).log_ratios
    np.testing.assert_allclose(log_ratios[:4], np.log([2, 4, 8, 16]), atol=0.35)
    assert log_ratios[:4].min() < log_ratios[4] < log_ratios[:4].max()


def test_label_with_uninformative_scores_borrows_the_positive_rate_of_the_others():
    logits, y_true = make_scored_cells(label_count=9)
    logits[:, 8] = 0
    y_true[:, 8] = np.arange(len(y_true)) < 150
    labels = observe_cells(y_true, 0.6, np.array([0.5, 0.4, 0.3, 0.2, 0.15, 0.1, 0.07, 0.05, 0.04]))
    assert estimate_rates(logits, labels, np.ones(len(logits))).log_ratios[8] == pytest.approx(np.log(15), abs=0.5)


@pytest.mark.parametrize("log_ratio", [-1, 0, 1.5])
def test_pooled_ratio_is_recovered_whatever_scales_each_row(log_ratio):
    logits, y_true = make_scored_cells(label_count=6)
    factors = special.expit(logits[:, :1]) / np.exp(max(log_ratio, 0))
    labels = observe_cells(y_true, factors * np.exp(log_ratio), factors)
    estimate, gain = estimate_pooled_ratio(special.expit(logits + log_ratio), labels, np.ones(len(logits)))
    np.testing.assert_allclose(estimate.log_ratios, log_ratio, atol=0.15)
    assert (gain > 6) == bool(log_ratio)


@pytest.mark.parametrize("rate", [0.4, 1.0])
def test_positive_rate_is_identified_by_saturation(rate):
    logits, y_true = make_scored_cells(deviation=5)
    estimate = estimate_positive_rates(logits / 2, observe_cells(y_true, rate, 0), np.ones(len(logits)), None)
    np.testing.assert_allclose(estimate.positive_rates, rate, atol=0.12)


def test_unidentified_positive_rate_is_read_conservatively():
    _, y_true = make_scored_cells()
    estimate = estimate_positive_rates(np.zeros(y_true.shape), observe_cells(y_true, 0.4, 0), np.ones(3000), None)
    assert estimate.positive_rates.min() > 0.75


def test_positive_only_labels_are_told_from_chance():
    _, y_true = make_truth(500, 4, 0.25)
    labels = observe_cells(y_true, 0.5, np.array([0, 0.5, 0.5, 0.5]))
    assert find_positive_only_labels(labels).tolist() == [True, False, False, False]
    y_true[:, 0] = True  # a root of a hierarchy has as many observed cells as any other label
    assert not find_positive_only_labels(observe_cells(y_true, 0.5, 0.5)).any()
    labels[np.flatnonzero(labels[:, 0] == 1)[2:], 0] = -1
    assert not find_positive_only_labels(labels).any()


def test_blank_offsets_match_hand_arithmetic():
    # a = 0.4 and b = 0.1, at efforts 0 and 2 with equal weights, and p = 0.5 for both labels.
    observation = ObservationModel(
        np.full(2, 0.4), np.log([4.0, 4.0]), np.zeros(2), np.array([0.0, 2.0]), np.array([0.5, 0.5])
    )
    offsets = observation.compute_blank_offsets(np.full((2, 2), 0.5), np.array([[1, -1], [-1, -1]], np.int8))
    # An observed cell proves effort 2. Another blank has probability 1 at effort 0, and 0.5 at effort 2.
    expected = np.log([0.2 / 0.8, (1 + 0.5 * 0.2) / (1 + 0.5 * 0.8)])
    np.testing.assert_allclose(offsets[:, 1], expected, rtol=1e-5)


@pytest.mark.parametrize("skipped_fraction", [0, 0.6])
def test_skipped_rows_are_detected(skipped_fraction):
    logits, y_true = make_scored_cells(label_count=12)
    labels = observe_cells(y_true, 0.9, 0.3)
    labels[: int(skipped_fraction * len(labels))] = -1
    rates = (1 - skipped_fraction) * np.repeat([[0.9], [0.3]], 12, axis=1)
    levels, weights = fit_effort(special.expit(logits), labels, np.ones(len(labels)), rates)
    assert weights[0] == pytest.approx(skipped_fraction, abs=0.03)
    assert levels @ weights == pytest.approx(1, abs=0.01)


def test_regression_with_blank_cells_matches_scipy():
    logits, y_true = make_scored_cells(600, 2)
    labels = observe_cells(y_true, 0.7, 0)
    offsets = np.full(labels.shape, np.log(0.3))

    def compute_loss(parameters):
        recorded = 0.7 * special.expit(parameters[0] * logits)
        return -np.log(np.where(labels == 1, recorded, 1 - recorded)).sum() + parameters[0] ** 2 / 2

    actual = fit_logistic_regression([logits], labels, np.ones(600), np.zeros(1), np.ones(1), np.zeros(1), offsets)
    np.testing.assert_allclose(actual, optimize.minimize(compute_loss, [0.5]).x, atol=0.01)


def test_standalone_estimate_separates_value_from_feature_dependence():
    features, y_true = make_truth(2000)
    biased = estimate_observation_model(features, observe_cells(y_true, 0.6, 0.2))
    np.testing.assert_allclose(biased.rates, np.repeat([[0.6], [0.2]], 5, axis=1), atol=0.1)
    rates = np.where(features[:, :1] > 0, 0.7, 0.1)
    assert estimate_observation_model(features, observe_cells(y_true, rates, rates)).is_random


def test_blank_cells_outside_the_observed_region_are_uncovered():
    features, y_true = make_truth(label_count=2)
    rates = np.column_stack([0.8 * (features[:, 0] > 0.3), np.full(len(features), 0.3)])
    assert find_uncovered_labels(features, observe_cells(y_true, rates, rates)).tolist() == [True, False]


def test_one_positive_and_one_negative_per_row_count_as_positive_only():
    labels = np.random.default_rng(0).permuted(np.tile(np.array([1, 0, -1, -1, -1], np.int8), (100, 1)), axis=1)
    assert find_positive_only_labels(labels).all()
    assert not find_positive_only_labels(np.maximum(labels, 0)).any()
