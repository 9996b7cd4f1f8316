from dataclasses import replace

import numpy as np
import pytest
from network_sets import make_training_set

from mlincomplete.methods.neural.binary_relevance import BinaryRelevance, BinaryRelevanceSettings


def fit_and_score(data, **settings):
    method = BinaryRelevance(BinaryRelevanceSettings(epochs=20, learning_rate=0.5, **settings))
    method.fit(data)
    return method.predict_proba(data.inputs)


def test_label_networks_are_independent():
    data = make_training_set(unknown_rate=0)
    flipped = data.labels.copy()
    flipped[:, 0] ^= 1
    before = fit_and_score(data)
    after = fit_and_score(replace(data, labels=flipped))
    np.testing.assert_array_equal(before[:, 1:], after[:, 1:])
    assert np.mean((after >= 0.5) == flipped) > 0.9


def test_masking_has_higher_recall_than_implicit_negativity():
    data = make_training_set(unknown_rate=0.7, row_count=300)
    positive = make_training_set(unknown_rate=0, row_count=300).labels == 1
    assert np.mean(fit_and_score(data)[positive] >= 0.5) < 0.3
    assert np.mean(fit_and_score(data, unknown="mask")[positive] >= 0.5) > 0.8


@pytest.mark.parametrize(
    ("hidden", "label_count", "units_per_label"), [(None, 14, 10), (None, 159, 4), (None, 2000, 2), (7, 374, 7)]
)
def test_hidden_size_depends_on_label_count(hidden, label_count, units_per_label):
    assert BinaryRelevance(BinaryRelevanceSettings(hidden=hidden)).get_hidden_sizes(label_count) == (
        units_per_label * label_count,
        units_per_label,
    )
