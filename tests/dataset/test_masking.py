import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from mlincomplete.dataset.masking import mask_labels, subsample_row_labels

label_matrices = arrays(np.int8, array_shapes(min_dims=2, max_dims=2, max_side=9), elements=st.integers(-1, 1))


def is_masked_copy(before, after):
    return ((after == before) | (after == -1)).all()


@given(label_matrices, st.floats(0, 1), st.booleans())
def test_masks_exact_fraction_of_known_cells(labels, rate, transposed):
    labels = labels.T if transposed else labels
    masked = mask_labels(labels, rate, np.random.default_rng(0))
    assert is_masked_copy(labels, masked) and (masked != labels).sum() == round(rate * (labels >= 0).sum())


def test_masking_is_uniform_across_row_blocks():
    masked = mask_labels(np.zeros((2500, 1000), np.int8), 0.3, np.random.default_rng(0)) == -1
    assert masked.sum() == 750_000
    np.testing.assert_allclose(masked.reshape(5, -1).mean(axis=1), 0.3, atol=0.003)


@given(label_matrices, st.integers(0, 3), st.integers(0, 3))
def test_subsampling_limits_positives_and_negatives_per_row(labels, max_positives, max_negatives):
    kept = subsample_row_labels(labels, max_positives, max_negatives, np.random.default_rng(0))
    assert is_masked_copy(labels, kept)
    for state, max_count in ((1, max_positives), (0, max_negatives)):
        np.testing.assert_array_equal((kept == state).sum(axis=1), np.minimum((labels == state).sum(axis=1), max_count))
