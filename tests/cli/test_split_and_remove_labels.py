import gzip
from pathlib import Path

import numpy as np
import pytest

from mlincomplete.dataset.masking import MaskingConfig, StreamingMasker
from mlincomplete.formats.arff import read_arff

HIERARCHICAL_ARFF = Path(__file__).parents[1] / "formats/cases/xml_nested/data.arff"


def run_remove_labels(mlinc, *arguments):
    mlinc("remove-labels", "--arff", "train.arff", "-o", "out.arff", *arguments)
    before = read_arff("train.arff")
    after = read_arff("out.arff")
    assert ((after.labels == before.labels) | (after.labels == -1)).all()
    np.testing.assert_array_equal(after.features, before.features)
    return before.labels, after.labels


def read_data_lines(path):
    return Path(path).read_text().partition("@data\n")[2].splitlines()[:-1]


@pytest.mark.parametrize("rate", [0, 0.3, 1])
def test_rate_is_exact_fraction_of_known_cells(mlinc, files, rate):
    before, after = run_remove_labels(mlinc, "--rate", rate)
    assert (before != after).sum() == round(rate * (before != -1).sum())


def test_by_rows_masks_whole_rows(mlinc, files):
    before, after = run_remove_labels(mlinc, "--rate", 0.5, "--by", "rows")
    changed = (before != after).any(axis=1)
    assert changed.sum() == round((before != -1).any(axis=1).sum() / 2) and (after[changed] == -1).all()


def test_keep_options_limit_known_cells_per_row(mlinc, files):
    before, after = run_remove_labels(mlinc, "--keep-positives", 1, "--keep-negatives", 0)
    assert ((after == 1).sum(axis=1) == (before == 1).any(axis=1)).all() and not (after == 0).any()
    before, after = run_remove_labels(mlinc, "--keep-positives", 0)
    assert (after == np.where(before == 1, -1, before)).all()


def test_label_option_masks_one_label(mlinc, files):
    before, after = run_remove_labels(mlinc, "--label", read_arff("train.arff").label_names[0])
    assert (after[:, 0] == -1).all() and (after[:, 1:] == before[:, 1:]).all()
    assert "no label 'z'" in mlinc("remove-labels", "--arff", "train.arff", "--label", "z", status=1).stderr


@pytest.mark.parametrize("arguments", ["", "--rate nan", "--rate 0.5 --keep-positives 1"])
def test_invalid_options_are_rejected(mlinc, arguments):
    assert "Error" in mlinc("remove-labels", *arguments.split(), status=2).stderr


@pytest.mark.parametrize("config", [MaskingConfig(0.5), MaskingConfig(keep_negatives=1)])
def test_masking_is_uniform_and_independent_of_blocks(config):
    labels = np.zeros((100_000, 2), np.int8)
    expected = StreamingMasker(config, labels.size, 0).mask_block(labels)
    masker = StreamingMasker(config, labels.size, 0)
    assert np.array_equal(expected, np.concatenate([masker.mask_block(part) for part in np.array_split(labels, 7)]))
    assert expected.reshape(4, -1, 2).mean(axis=1) == pytest.approx(np.full((4, 2), -0.5), abs=0.02)


def test_stdin_and_in_place_output_are_identical(mlinc, files):
    piped = mlinc("remove-labels", "--rate", 0.5, input=gzip.compress(Path("train.arff").read_bytes())).stdout_bytes
    assert piped != mlinc("remove-labels", "--rate", 0.5, "--arff", "train.arff", "--seed", 1).stdout_bytes
    mlinc("remove-labels", "--rate", 0.5, "--arff", "train.arff", "-o", "train.arff")
    assert Path("train.arff").read_bytes() == piped and piped.count(b"% mlinc") == 2


@pytest.mark.parametrize("truncated_byte_count", [13, 16])
def test_truncation_is_error_for_stream_and_warning_for_file(mlinc, files, truncated_byte_count):
    original = Path("train.arff").read_bytes()
    result = mlinc("remove-labels", "--rate", 0.5, input=original[:-truncated_byte_count], status=1)
    assert "truncated" in result.stderr and "mlinc: end" not in result.stdout
    Path("train.arff").write_bytes(original[:-13])
    assert "Warning: train.arff may be truncated" in mlinc("info", "--arff", "train.arff").stderr


def test_hierarchy_is_preserved_and_unknown_parents_are_logged(mlinc):
    result = mlinc("remove-labels", "--label", "water", "--arff", HIERARCHICAL_ARFF, "-o", "out.arff")
    assert "in 4 rows a positive label has an unknown or negative parent" in result.stderr
    assert read_arff("out.arff", "out.xml").parents == {"lake": "water", "reservoir": "lake", "river": "water"}


def test_split_partitions_shuffled_rows(mlinc, files):
    mlinc("split", "--arff", "test.arff", "--test-rate", 0.25)
    train = read_data_lines("test-train.arff")
    test = read_data_lines("test-test.arff")
    original = read_data_lines("test.arff")
    assert len(test) == 15 and sorted(train + test) == sorted(original) and train != sorted(train, key=original.index)
    assert Path("test-train.xml").exists()
    assert "exists" in mlinc("split", "--arff", "test.arff", status=2).stderr


def test_split_rejects_outputs_that_lose_rows(mlinc, files):
    before = Path("train.arff").read_bytes()
    mlinc("split", "--arff", "train.arff", "--train", "train.arff", "--test", "b.arff", status=1)
    mlinc("split", "--arff", "train.arff", "--train", "b.arff", "--test", "./b.arff", status=2)
    mlinc("split", "--arff", "test.arff", "--train", "train.arff", "--test", "b.arff", "--test-rate", 1e-4, status=1)
    assert Path("train.arff").read_bytes() == before and not list(files.glob("b.*"))


def test_file_level_imputation_mark_is_preserved(mlinc, files):
    marked = Path("train.arff").read_text().replace("]}", '], "inferred": true}', 1)
    mlinc("split", "--train", "a.arff", "--test", "b.arff", input=marked)
    mlinc("remove-labels", "--rate", 0.5, "--arff", "b.arff", "-o", "c.arff")
    for data in (read_arff("a.arff"), read_arff("c.arff")):
        assert data.imputed_cell_count and (data.labels == -1).all()
