"""Pairwise label dependence."""

from statistics import NormalDist

import numpy as np

from mlincomplete.numerics.arrays import NEGATIVE, POSITIVE, Array, iter_row_blocks

SIGNIFICANCE_LEVEL = 0.05  # for all the tests of one label together


def find_related_labels(labels: Array, weights: Array) -> Array:
    """Return bool (labels, labels): whether each pair passes a G-test on the rows where both are observed.

    A Bonferroni correction over each label's partners keeps the number of spurious pairs linear in the label count.
    """
    label_count = labels.shape[1]
    joint_counts = np.zeros((2 * label_count, 2 * label_count))
    for block in iter_row_blocks(len(labels), 2 * label_count):
        indicators = np.hstack([labels[block] == NEGATIVE, labels[block] == POSITIVE]).astype(float)
        joint_counts += indicators.T @ (indicators * weights[block, None])
    joint_counts = joint_counts.reshape(2, label_count, 2, label_count)
    first_marginals = joint_counts.sum(axis=2, keepdims=True)
    second_marginals = joint_counts.sum(axis=0, keepdims=True)
    lift = np.divide(
        joint_counts * first_marginals.sum(axis=0),
        first_marginals * second_marginals,
        out=np.ones_like(joint_counts),
        where=joint_counts > 0,
    )
    # G has a chi-squared distribution with one degree of freedom, which is that of a squared normal variable.
    critical_value = NormalDist().inv_cdf(SIGNIFICANCE_LEVEL / max(label_count - 1, 1) / 2) ** 2
    related = np.triu(2 * (joint_counts * np.log(lift)).sum(axis=(0, 2)) > critical_value, 1)
    return related | related.T
