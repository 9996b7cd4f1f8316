from dataclasses import replace

import numpy as np
import pytest
from network_sets import make_training_set

from mlincomplete.methods.neural.mlp import Mlp, MlpSettings, build_schedule
from mlincomplete.support.errors import DataError

LAYOUTS = {"dense": {}, "sparse": {"feature_count": 40, "is_sparse": True}}


def fit_method(data, **settings):
    method = Mlp(MlpSettings(hidden=32, **settings))
    method.fit(data)
    return method


def compute_accuracies(method, layout):
    test = make_training_set(row_count=500, unknown_rate=0, seed=9, **LAYOUTS[layout])
    return np.mean((method.predict_proba(test.inputs) >= 0.5) == test.labels[:, : method.label_count], axis=0)


@pytest.mark.parametrize("members", [1, 3])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_fit_is_accurate_and_keeps_float32(layout, members):
    method = fit_method(make_training_set(row_count=600, **LAYOUTS[layout]), members=members)
    assert compute_accuracies(method, layout).min() > 0.8
    assert {(array.dtype.name, len(array)) for array in method.weights} == {("float32", members)}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_update_learns_new_labels_without_forgetting(layout):
    first, second = (make_training_set(row_count=600, seed=seed, **LAYOUTS[layout]) for seed in (1, 2))
    second.labels[:, :2] = -1
    method = fit_method(replace(first, labels=first.labels[:, :2]), members=2)
    before = compute_accuracies(method, layout)
    method.update(second)
    after = compute_accuracies(method, layout)
    assert (after[:2] > before - 0.02).all() and (after[2:] > 0.75).all()


def test_small_noisy_update_preserves_accuracy():
    method = fit_method(make_training_set(row_count=600))
    noise = make_training_set(row_count=8, unknown_rate=0, seed=3)
    before = compute_accuracies(method, "dense")
    method.update(replace(noise, labels=1 - noise.labels))
    assert (compute_accuracies(method, "dense") > before - 0.03).all()


def test_large_update_improves_accuracy():
    method = fit_method(make_training_set(row_count=12))
    before = compute_accuracies(method, "dense").mean()
    method.update(make_training_set(row_count=600, seed=4))
    assert compute_accuracies(method, "dense").mean() > max(before + 0.1, 0.93)


@pytest.mark.parametrize(
    ("row_count", "epochs", "batch_size"), [(10, 600, 64), (640, 60, 64), (40_000, 30, 256), (10_000_000, 1, 256)]
)
def test_default_schedule_depends_on_row_count(row_count, epochs, batch_size):
    schedule = build_schedule(MlpSettings(), row_count)
    assert (schedule.epochs, schedule.batch_size) == (epochs, batch_size)
    assert build_schedule(MlpSettings(epochs=3), row_count).epochs == 3


@pytest.mark.parametrize("rate", [10, 1e3, 1e30, 1e300])
def test_divergence_error_names_learning_rate(rate):
    with pytest.raises(DataError, match="smaller learning_rate"):
        fit_method(make_training_set(), learning_rate=rate, epochs=5)


def test_fit_rejects_too_many_weights():
    with pytest.raises(DataError, match="hidden or members"):
        Mlp(MlpSettings(hidden=65_536, members=256)).fit(make_training_set(feature_count=40))
