import numpy as np
import pytest

import mlincomplete as ml
from mlincomplete.model import prediction_precision
from mlincomplete.model.prediction_precision import fit_precision_rule


def make_noisy_dataset(row_count, seed, positive_rate=1.0, negative_rate=1.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, 4))
    Y = rng.logistic(size=X.shape) < 2.5 * X - 1
    return ml.dataset_from_arrays(
        X, np.where(rng.random(Y.shape) < np.where(Y, positive_rate, negative_rate), Y, np.nan)
    )


@pytest.fixture(scope="module")
def model():
    return ml.train(make_noisy_dataset(600, 0))


@pytest.mark.parametrize("rates", [(0.5, 0.5), (0.9, 0.4)])
def test_requested_precision_is_delivered(rates):
    model = ml.train(make_noisy_dataset(800, 0, *rates))
    test = make_noisy_dataset(3000, 1)
    predicted = ml.predict(model, test, precision=0.9).imputed_labels == 1
    assert test.labels[predicted].mean() >= 0.9 and predicted[test.labels == 1].mean() > 0.2


def test_threshold_is_independent_of_blocks_and_rises_with_uncertainty(model, monkeypatch):
    monkeypatch.setattr(prediction_precision, "MAX_SAMPLE_CELLS", 4000)
    scores = model.score(make_noisy_dataset(3000, 1))
    threshold = fit_precision_rule(model, [scores], 0.9).threshold
    assert fit_precision_rule(model, np.array_split(scores, 7), 0.9).threshold == threshold
    monkeypatch.setattr(model, "known_cell_count", 50)
    assert fit_precision_rule(model, [scores], 0.9).threshold > threshold


def test_unreachable_precision_predicts_nothing(model, caplog):
    scores = np.full((50, 4), 0.6, np.float32)
    assert not fit_precision_rule(model, [scores], 0.9).select_labels(scores).any()
    assert "cannot be reached" in caplog.text
    assert fit_precision_rule(model, [scores[:0]], 0.9).threshold == np.inf


def test_unsupported_requests_are_refused(model):
    data = make_noisy_dataset(100, 0)
    with pytest.raises(ml.DataError, match="needs calibrated scores"):
        ml.predict(ml.train(data, "mlknn"), data, precision=0.9)
    with pytest.raises(ml.DataError, match="positives only"):
        ml.predict(ml.train(make_noisy_dataset(100, 0, 0.7, 0)), data, precision=0.9)
    with pytest.raises(ml.UsageError, match="mutually exclusive"):
        ml.predict(model, data, ml.Decision(top_k=1), precision=0.9)
    with pytest.raises(ml.UsageError, match="below 1"):
        ml.predict(model, data, precision=1)
