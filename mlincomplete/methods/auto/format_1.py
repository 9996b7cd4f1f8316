"""What only models of format 1 need: their storage keys, and their correction for positive-unlabelled data."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from mlincomplete.numerics.arrays import NEGATIVE, POSITIVE, Array
from mlincomplete.numerics.logistic import sum_other_columns

SATURATION_EXPONENT = 4
# Each format 1 prefix and its current one. The first match applies.
KEY_PREFIXES = {
    "committee.memory.": "ensembles.0.memory.",
    "committee.": "ensembles.0.members.0.",
    "only_positives": "rescaling.only_positives",
    "factor": "rescaling.factor",
}


@dataclass(frozen=True, eq=False)
class Rescaling:
    """Both fields are 0-dimensional.

    is_positive_unlabelled: whether the ensemble predicts that a label is observed as positive, not that it is true.
    factor: converts the former probability to the latter.
    """

    is_positive_unlabelled: Array = field(metadata={"storage_key": "only_positives"})
    factor: Array = field(metadata={"storage_key": "factor"})

    def rescale_probabilities(self, probabilities: Array) -> Array:
        """Multiply small probabilities by `factor`; large ones saturate monotonically at 1."""
        if (factor := float(self.factor)) == 1:
            return probabilities
        powers = probabilities**SATURATION_EXPONENT
        divisor = (powers + (1 - powers) * factor**-SATURATION_EXPONENT) ** (1 / SATURATION_EXPONENT)
        return np.minimum(probabilities / divisor, 1)

    def get_training_labels(self, labels: Array) -> Array:
        return np.maximum(labels, NEGATIVE) if self.is_positive_unlabelled else labels

    def compute_unknown_cell_probabilities(self, conditioned: Array, labels: Array) -> Array:
        """Return P(positive | the cell is unknown), from the ensemble's `conditioned` probabilities."""
        rescaled = self.rescale_probabilities(conditioned)
        if not self.is_positive_unlabelled:
            return rescaled
        # In an annotated row, a cell that was not observed as positive is less likely to be positive.
        given_unobserved = np.maximum(rescaled - conditioned, 0.01 * rescaled) / np.maximum(1 - conditioned, 0.02)
        has_other_positive = sum_other_columns((labels == POSITIVE).astype(np.float32)) > 0
        return np.where(has_other_positive, np.minimum(given_unobserved, rescaled), rescaled)


def upgrade_arrays(arrays: Mapping[str, Array]) -> Mapping[str, Array]:
    """Return the arrays of a format 1 model as an ensemble with one member. Others are returned unchanged."""
    if "committee.rates" not in arrays:
        return arrays
    upgraded = {
        "ensembles.0.anchor_count": np.array(0),
        "ensembles.0.member_weights": np.ones(1, np.float32),
        "ensembles.0.members.0.block.dense": np.array("committee.scale.ranks" in arrays),
    }
    for key in arrays:
        prefix = next((prefix for prefix in KEY_PREFIXES if key.startswith(prefix)), "")
        upgraded[KEY_PREFIXES.get(prefix, "") + key.removeprefix(prefix)] = arrays[key]
    return upgraded
