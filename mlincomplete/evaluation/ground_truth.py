"""Check that a data set can serve as ground truth, and warn when its metrics will be biased."""

from collections.abc import Sequence

import numpy as np

from mlincomplete.dataset.dataset import Dataset
from mlincomplete.numerics.arrays import NEGATIVE, UNKNOWN, Array
from mlincomplete.support.errors import DataError
from mlincomplete.support.logging import format_count, format_list, log
from mlincomplete.support.parameters import format_parameter
lazy from mlincomplete.methods.observation.standalone import estimate_observation_model


def has_known_labels(y_true: Array, weights: Array | None) -> bool:
    return bool(((y_true if weights is None else y_true[weights > 0]) != UNKNOWN).any())


def prepare_ground_truth(data: Dataset, label_names: Sequence[str]) -> Dataset:
    """Return `data` with only the labels in `label_names`. Raise DataError if it has no observed cell of them."""
    requested = set(label_names)
    shared = tuple(name for name in data.label_names if name in requested)
    if not shared:
        raise DataError(
            f"{data.source} has none of the predicted labels ({format_list(label_names)}); give a file that has"
        )
    data = data.with_label_names(shared)
    if has_known_labels(data.labels, data.weights):
        return data
    if imputed_cell_count := data.imputed_cell_count:
        raise DataError(
            f"{data.source} has {format_count(imputed_cell_count, 'imputed cell')} and no observed one, so it cannot "
            f"serve as truth; evaluate on the original file, or use {format_parameter('trust_imputed', True)}"
        )
    raise DataError(f"{data.source} has no known label cell to score against; give a file with true labels")


def warn_if_biased_sample(data: Dataset, scores: Array | None = None) -> None:
    """Warn if being known depends on a cell's value. scores: (row_count, label_count), not fitted to these rows."""
    if not ((data.labels == UNKNOWN).any() and (data.labels == NEGATIVE).any()):
        return  # without negatives, only recall is reported
    observation = estimate_observation_model(data.features, data.labels)
    if observation.is_random and data.texts and scores is not None:  # only the scores depend on the text columns
        observation = estimate_observation_model(data.features, data.labels, scores)
    names = np.array(data.label_names, object)
    for is_affected, favoured, other, effect in (
        (observation.log_ratios > 0, "positives", "negatives", "higher"),
        (observation.log_ratios < 0, "negatives", "positives", "lower"),
    ):
        if is_affected.any():
            log.warning(
                "The known cells of %s are a biased sample: %s are known more often than %s for %s. "
                "Precision, F1 and average precision are %s than they would be on all cells; "
                "score on rows that were sampled at random and labelled in full.",
                data.source,
                favoured,
                other,
                "every label" if is_affected.all() else format_list(names[is_affected].tolist()),
                effect,
            )
