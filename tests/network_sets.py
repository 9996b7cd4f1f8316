"""Synthetic data as a `TrainingSet`."""

import numpy as np
from toy import make_toy_arrays

from mlincomplete.methods.base import TrainingSet


def make_training_set(**settings):
    X, Y, _ = make_toy_arrays(**settings)
    return TrainingSet(X.astype(np.float32), np.nan_to_num(Y, nan=-1).astype(np.int8))
