"""Generated labels with a known observation mechanism."""

import numpy as np

from mlincomplete.dataset.from_arrays import dataset_from_arrays


def make_truth(row_count=900, label_count=5, prevalence=0.3, noise=0.5, seed=0):
    """Return 6 Gaussian features, and bool labels that are noisy linear functions of them."""
    rng = np.random.default_rng(seed)
    features = rng.standard_normal((row_count, 6))
    directions = np.random.default_rng(99).standard_normal((6, label_count))
    margins = features @ (directions / np.linalg.norm(directions, axis=0))
    margins += noise * rng.standard_normal(margins.shape)
    return features, margins > np.quantile(margins, 1 - prevalence, axis=0)


def observe_cells(y_true, positive_rate, negative_rate, seed=1):
    """Return int8 labels in which each cell is observed with the rate of its value. Rates broadcast to `y_true`."""
    draws = np.random.default_rng(seed).random(y_true.shape)
    return np.where(draws < np.where(y_true, positive_rate, negative_rate), y_true, -1).astype(np.int8)


def make_partial_dataset(features, labels):
    return dataset_from_arrays(features, np.where(labels < 0, np.nan, labels))
