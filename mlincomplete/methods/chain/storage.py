"""Storage keys and serialisation of a chain's classifiers."""

from collections.abc import Mapping, Sequence

import numpy as np

from mlincomplete.methods.chain.learner import BinaryClassifier, BinaryLearner, ConstantClassifier
from mlincomplete.methods.serialization import MatrixKeys, validate_shape
from mlincomplete.numerics.arrays import Array

CONSTANTS_KEY = "constants"
VALUES_PREFIX = "links_"
SIZES_PREFIX = "sizes_"
REFERENCE_ROW_KEYS = MatrixKeys("pool", "pool_values", "pool_columns", "pool_starts")
NOT_CONSTANT = -1.0  # the entry in the constants array of any classifier but a ConstantClassifier


def serialise_classifiers(classifiers: Sequence[BinaryClassifier]) -> dict[str, Array]:
    """Concatenate each array across the non-constant classifiers, and store the size of each segment."""
    constants = []
    classifier_arrays = []
    for classifier in classifiers:
        if isinstance(classifier, ConstantClassifier):
            constants.append(classifier.probability)
        else:
            constants.append(NOT_CONSTANT)
            classifier_arrays.append(classifier.to_arrays())
    arrays = {CONSTANTS_KEY: np.array(constants)}
    for key in classifier_arrays[0] if classifier_arrays else ():
        segments = [named_arrays[key] for named_arrays in classifier_arrays]
        arrays[VALUES_PREFIX + key] = np.concatenate(segments)
        arrays[SIZES_PREFIX + key] = np.array([len(segment) for segment in segments], np.int64)
    return arrays


def deserialise_classifiers(
    arrays: Mapping[str, Array], learner: BinaryLearner, label_count: int
) -> list[BinaryClassifier]:
    """Invert `serialise_classifiers`. Raise ValueError for a stored array that no classifier uses."""
    constants = arrays[CONSTANTS_KEY].reshape(label_count)
    classifier_arrays: list[dict[str, Array]] = [{} for _ in np.flatnonzero(constants == NOT_CONSTANT)]
    keys = [key.removeprefix(VALUES_PREFIX) for key in arrays if key.startswith(VALUES_PREFIX)]
    for key in keys:
        values = arrays[VALUES_PREFIX + key]
        sizes = arrays[SIZES_PREFIX + key]
        validate_shape(SIZES_PREFIX + key, sizes, (len(classifier_arrays),))
        if (sizes < 0).any():
            raise ValueError(f"{SIZES_PREFIX + key} contains {sizes.min()}; expected sizes >= 0")
        validate_shape(VALUES_PREFIX + key, values, (sizes.sum().item(),))
        for named_arrays, segment in zip(classifier_arrays, np.split(values, sizes.cumsum())):
            named_arrays[key] = segment
    classifiers = [learner.load_classifier(named_arrays) for named_arrays in classifier_arrays]
    if unused_keys := set(keys).difference(classifiers[0].to_arrays() if classifiers else ()):
        raise ValueError(f"unexpected array {VALUES_PREFIX + min(unused_keys)!r}")
    remaining = iter(classifiers)
    return [next(remaining) if value == NOT_CONSTANT else ConstantClassifier(value) for value in constants.tolist()]
