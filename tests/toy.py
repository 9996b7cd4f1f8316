"""Small, linearly separable data sets for tests."""

import numpy as np
from scipy import sparse

from mlincomplete.dataset.from_arrays import dataset_from_arrays


def make_toy_arrays(row_count=120, feature_count=6, label_count=4, unknown_rate=0.4, seed=0, is_sparse=False):
    """Return features, labels with NaN for unknown, and the true labels. The coefficients do not depend on `seed`."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, feature_count)).round(3)
    if is_sparse:
        X = (X > 1).astype(float)
    coefficients = np.random.default_rng(99).normal(size=(feature_count, label_count))
    y_true = ((X - X.mean()) @ coefficients > 0.3).astype(float)
    Y = np.where(rng.random(y_true.shape) < unknown_rate, np.nan, y_true)
    return sparse.csr_array(X) if is_sparse else X, Y, y_true


def make_toy_dataset(**settings):
    return dataset_from_arrays(*make_toy_arrays(**settings)[:2])


def get_fast_options(method):
    """Return options that shorten the training of `method`."""
    return {"epochs": 4, "hidden": 8} if method in ("mlp", "bain", "bpmll", "br", "win") else {}
