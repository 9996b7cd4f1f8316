import json

import numpy as np
import pytest
from toy import make_toy_dataset

from mlincomplete.evaluation.extrapolation import extrapolate_curve
from mlincomplete.evaluation.learning_curve import compute_learning_curve
from mlincomplete.model.config import TrainingConfig
from mlincomplete.reporting.learning_curve_plot import render_learning_curve
from mlincomplete.support.errors import DataError, UsageError

SIZES = np.array([100, 200, 400, 800])
CONFIG = TrainingConfig("mlknn")


@pytest.mark.parametrize("exponent", [0.2, 0.5, 0.8])
def test_intervals_cover_a_noisy_power_law(exponent):
    def compute_value(size):
        return 0.9 - 0.3 * (size / 100) ** -exponent

    rng = np.random.default_rng(0)
    expected = np.array([compute_value(2000), compute_value(2000) - compute_value(1000)])
    trials = []
    for _ in range(200):
        values = compute_value(SIZES)[:, None] + rng.normal(0, 0.02, 5) + rng.normal(0, 0.01, (4, 5))
        trials.append([(each.value, each.lower, each.upper) for each in extrapolate_curve(SIZES, values, 1000, 2000)])
    estimates, lower, upper = np.moveaxis(trials, 2, 0)
    assert (np.abs(estimates - expected).mean(axis=0) < 0.015).all()
    assert (((lower <= expected) & (expected <= upper)).mean(axis=0) >= 0.92).all()
    assert ((upper - lower).mean(axis=0) < 0.1).all()


def test_constant_curve_predicts_no_change():
    extrapolated, change = extrapolate_curve(SIZES, np.full((4, 3), 0.7), 1000, 2000)
    assert (extrapolated.value, change.lower, change.upper) == pytest.approx((0.7, 0, 0), abs=1e-4)


@pytest.mark.parametrize("unknown_rate, metric", [(0, "overall"), (0.5, "cell_average_precision")])
def test_curve_rises_with_the_observed_cells(unknown_rate, metric):
    data = make_toy_dataset(row_count=400, unknown_rate=unknown_rate)
    curve = compute_learning_curve(data, CONFIG)
    assert curve.metric == metric and curve.observed_cell_count == (data.labels >= 0).sum()
    np.testing.assert_allclose(curve.cell_counts, curve.observed_cell_count * SIZES / 1000, atol=2)
    assert curve.points[0].value < curve.points[-1].value < curve.extrapolated.upper <= 1
    assert curve.change.value > 0 and curve == compute_learning_curve(data, CONFIG)
    assert json.loads(json.dumps(curve.to_dict()))["extrapolated"]["cells"] == 2 * curve.observed_cell_count


def test_loss_falls_and_plot_names_it():
    pytest.importorskip("matplotlib")
    curve = compute_learning_curve(make_toy_dataset(row_count=400), CONFIG, metric="log_loss")
    assert curve.change.value < 0 and "lower is better" in curve.format_conclusion()
    image = render_learning_curve(curve, "svg")
    assert b"log_loss" in image and image == render_learning_curve(curve, "svg")


def test_unsuitable_input_is_rejected():
    data = make_toy_dataset(row_count=40, unknown_rate=0)
    with pytest.raises(UsageError, match="no metric"):
        compute_learning_curve(data, CONFIG, metric="auc")
    with pytest.raises(DataError, match="16 labelled rows"):
        compute_learning_curve(data.take(slice(10)), CONFIG)
    with pytest.raises(DataError, match="known negatives"):
        compute_learning_curve(data.with_labels(np.where(data.labels == 1, data.labels, -1)), CONFIG)
