from dataclasses import replace

import numpy as np
import pytest

from mlincomplete.dataset.builder import collect_blocks
from mlincomplete.dataset.from_arrays import dataset_from_arrays
from mlincomplete.dataset.summary import LabelSummary

OBSERVED = dataset_from_arrays([[1.0], [2.0]], [[1, np.nan], [np.nan, np.nan]])
IMPUTED = replace(OBSERVED, imputed_labels=np.array([[-1, 0], [-1, 1]], np.int8))


@pytest.mark.parametrize("blocks", [(OBSERVED, IMPUTED, OBSERVED), (IMPUTED, OBSERVED, IMPUTED)])
def test_builder_keeps_the_provenance_of_each_block(blocks):
    data = collect_blocks(blocks)
    np.testing.assert_array_equal(data.labels, np.tile(OBSERVED.labels, (3, 1)))
    np.testing.assert_array_equal(data.completed_labels, np.vstack([block.completed_labels for block in blocks]))
    assert collect_blocks([OBSERVED, OBSERVED]).imputed_labels is None


def test_masking_an_observed_cell_does_not_restore_its_imputed_value():
    annotated = IMPUTED.with_labels(np.array([[1, 1], [-1, -1]], np.int8))
    assert annotated.with_labels(np.full((2, 2), -1, np.int8)).completed_labels.tolist() == [[-1, -1], [-1, 1]]


def test_provenance_follows_its_label():
    assert IMPUTED.with_label_names(["y1", "new"]).imputed_labels.tolist() == [[0, -1], [1, -1]]


def test_summary_counts_imputed_cells_as_unknown():
    summary = LabelSummary(IMPUTED.label_names)
    summary.add_block(IMPUTED.labels, IMPUTED.imputed_labels)
    actual = summary.to_dict()
    assert (actual["imputed_cells"], actual["imputed_by_label"]) == (2, {"y1": 2})
    assert actual["labels"]["y1"] == {"positive": 0, "negative": 0, "unknown": 2}
