import numpy as np
import pytest

from mlincomplete.dataset.masking import MaskingConfig, StreamingMasker
from mlincomplete.dataset.observation_masks import NAMED_MASKS, apply_observation_mask
from mlincomplete.support.errors import UsageError

LABELS = np.random.default_rng(0).integers(0, 2, (20_000, 9), np.int8)


def find_kept_cells(mask):
    masked = apply_observation_mask(LABELS, mask, np.random.default_rng(1))
    assert ((masked == LABELS) | (masked == -1)).all()
    return masked >= 0


def compute_rates(is_kept):
    return [is_kept.mean(axis=0, where=state == LABELS) for state in (1, 0)]


def test_two_rates_keep_positives_and_negatives():
    np.testing.assert_allclose(compute_rates(find_kept_cells("0.6/0.05")), [[0.6] * 9, [0.05] * 9], atol=0.02)


def test_per_label_rates_differ_and_favour_positives():
    positive_rates, negative_rates = compute_rates(find_kept_cells("per-label"))
    assert np.ptp(positive_rates) > 0.2 and ((positive_rates > 0.18) & (positive_rates < 0.92)).all()
    assert (negative_rates < positive_rates + 0.02).all() and np.ptp(negative_rates / positive_rates) > 0.2


def test_per_row_effort_correlates_the_cells_of_a_row():
    is_kept = find_kept_cells("per-row")
    assert np.divide(*compute_rates(is_kept)).mean() == pytest.approx(4, rel=0.05)
    assert np.corrcoef(is_kept.T)[0, 1] > 0.08


def test_blocks_partition_the_labels_among_three_annotators():
    patterns, counts = np.unique(find_kept_cells("blocks"), axis=0, return_counts=True)
    assert (patterns.sum(axis=0) == 1).all() and (patterns.sum(axis=1) == 3).all()
    np.testing.assert_allclose(np.sort(counts) / len(LABELS), [0.1, 0.3, 0.6], atol=0.02)


@pytest.mark.parametrize("mask", ["0.6/0.2", *NAMED_MASKS])
def test_mask_is_independent_of_block_boundaries(mask):
    masker = StreamingMasker(MaskingConfig(mask=mask), 0, 1)
    masked = np.concatenate([masker.mask_block(block) for block in np.split(LABELS, [7, 7, 1000])])
    np.testing.assert_array_equal(masked >= 0, find_kept_cells(mask))


@pytest.mark.parametrize(
    "options", [{"mask": text} for text in ("0.5", "2/0", "nan/1", "rows")] + [{"mask": "blocks", "rate": 0.5}]
)
def test_invalid_mask_is_rejected(options):
    with pytest.raises(UsageError, match="mask"):
        MaskingConfig(**options)
