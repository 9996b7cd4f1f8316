"""Scores from the similarity between each text and each label's name, for data without a known label."""

import numpy as np

from mlincomplete.features.encoding import FeatureEncoding
from mlincomplete.numerics.arrays import Array, Matrix, to_dense
from mlincomplete.numerics.logistic import logit, sigmoid

LOG_ODDS_PER_DEVIATION = 1.0
ASSUMED_CARDINALITY = 1.0  # labels in a row that resembles no name in particular


def score_label_names(encoding: FeatureEncoding, inputs: Matrix, label_count: int) -> Array:
    """Return float32 (rows, labels), or NaN in that shape if `encoding` has no embedding."""
    blocks = encoding.compute_block_indices()
    similarities = [
        to_dense(inputs[:, np.flatnonzero(blocks == index + 1)])  # the block after an embedding
        for index, kind in enumerate(encoding.block_kinds)
        if kind == "embedding"
    ]
    if not similarities:
        return np.full((inputs.shape[0], label_count), np.nan, np.float32)
    similarity = np.sum(similarities, axis=0)
    offset = logit(np.array(ASSUMED_CARDINALITY / (label_count + 1)))
    return sigmoid(offset + LOG_ODDS_PER_DEVIATION * similarity / max(similarity.std(), 1e-6)).astype(np.float32)
