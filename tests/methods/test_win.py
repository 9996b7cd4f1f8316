from dataclasses import replace

import numpy as np
from network_sets import make_training_set
from scipy.spatial.distance import cdist
from scipy.special import expit

from mlincomplete.dataset.synthetic import generate_dataset
from mlincomplete.methods.base import TrainingSet
from mlincomplete.methods.neural import win
from mlincomplete.methods.neural.bain import Bain, BainSettings
from mlincomplete.methods.neural.online_base import OnlineNetworkSettings
from mlincomplete.nn.targets import Targets


def test_targets_follow_the_parzen_rule():
    data = make_training_set(row_count=60)
    method = win.Win(OnlineNetworkSettings(hidden=5, epochs=1))
    method.fit(data)
    job = replace(method.build_job(data), targets=Targets(np.zeros(data.labels.shape, np.float32)))
    win.update_soft_targets(job, data.labels)

    hidden = expit(job.inputs @ method.weights[0][0] + method.weights[1][0])
    distances = cdist(hidden, hidden) + np.diag(np.full(60, np.inf))
    has_positive = (data.labels == 1).any(axis=1)
    bandwidth = np.median(np.sort(distances[has_positive][:, has_positive])[:, 9])
    sums = np.exp(-(distances**2) / (2 * bandwidth**2)) @ (data.labels == 1)
    expected = np.where(data.labels < 0, sums / sums.max(axis=1, keepdims=True), data.labels)
    has_unknown = (data.labels < 0).any(axis=1)
    np.testing.assert_allclose(job.targets.values[has_unknown], expected[has_unknown], atol=1e-4)


def test_win_recovers_labels_from_single_positive_rows(monkeypatch):
    monkeypatch.setattr(win, "MAX_REFERENCE_ROWS", 300)
    data = generate_dataset("triclass", rows=400)
    random_values = np.random.default_rng(0).random(data.labels.shape) * data.labels
    observed_labels = np.where(random_values == random_values.max(axis=1, keepdims=True), 1, -1).astype(np.int8)
    training = TrainingSet(data.features.astype(np.float32), observed_labels)
    recalls = []
    for method in (win.Win(OnlineNetworkSettings(16, 40, 0.3)), Bain(BainSettings(16, 40, 0.3, unknown="negative"))):
        method.fit(training)
        predicted = method.threshold_scores(method.predict_proba(training.inputs))
        assert np.mean(predicted[data.labels == 0]) < 0.1
        recalls.append(np.mean(predicted[data.labels == 1]))
    assert recalls[0] > 0.7 > 0.2 > recalls[1]
