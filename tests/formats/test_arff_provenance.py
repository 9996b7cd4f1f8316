"""Imputed cells stay distinct from observed ones in ARFF."""

import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import arff
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from mlincomplete.dataset.dataset import Column, Dataset
from mlincomplete.formats.arff import open_arff, read_arff, rewrite_arff, write_arff

WEKA_JAR = Path("/usr/share/java/weka.jar")
HEADER = "@relation r\n@attribute x numeric\n@attribute a {0,1}\n@attribute b {0,1}\n@data\n"


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    labels, imputed = rng.integers(-1, 2, (2, 40, 3), np.int8)
    imputed[labels != -1] = -1
    return Dataset((Column("x"),), np.arange(40.0)[:, None], ("a", "b", "c"), labels, imputed_labels=imputed)


@pytest.fixture(params=[False, True], ids=["dense", "sparse"])
def path(request, data, tmp_path):
    write_arff(data, tmp_path / "in.arff", sparse=request.param)
    return tmp_path / "in.arff"


def assert_same_cells(actual, expected):
    assert_array_equal(actual.labels, expected.labels)
    assert_array_equal(actual.imputed_labels, expected.imputed_labels)


def rewrite_file(path, observed=None, imputed_labels=None, imputed=None, names=None, **read_options):
    with open_arff(path, replayable=True, **read_options) as reader:
        data = reader.read()
        with rewrite_arff(path, reader.header, names, imputed=imputed) as writer:
            writer.write_all_rows(reader, data.labels if observed is None else np.array(observed), imputed_labels)
    return read_arff(path)


def test_round_trip_keeps_provenance_and_relation(data, path):
    assert_same_cells(read_arff(path), data)
    assert read_arff(path).relation == data.relation
    assert_array_equal(read_arff(path, trust_imputed=True).labels, data.completed_labels)


def test_liac_arff_reads_imputed_cells_as_values(data, path):
    rows = arff.loads(path.read_text())["data"]
    assert_array_equal([[int(cell or -1) for cell in row[1:]] for row in rows], data.completed_labels)


@pytest.mark.skipif(not (WEKA_JAR.exists() and shutil.which("java")), reason="needs Debian's weka package")
def test_file_saved_by_weka_reads_as_all_imputed(data, path, caplog):
    command = ["java", "-cp", WEKA_JAR, "weka.filters.AllFilter", "-i", path]
    path.write_bytes(subprocess.run(command, capture_output=True, check=True).stdout)
    saved = read_arff(path)
    assert (saved.labels == -1).all() and "trust_imputed" in caplog.text
    assert_array_equal(saved.imputed_labels, data.completed_labels)


@pytest.mark.parametrize("keep_comments", [True, False])
def test_marks_follow_filtered_and_sorted_rows(data, path, keep_comments):
    header, rows = path.read_text().split("@data\n")
    order = np.random.default_rng(1).permutation(40)[:25]
    lines = [*header.splitlines(), "@data", *(rows.splitlines()[index] for index in order)]
    path.write_text("\n".join(line for line in lines if keep_comments or not line.startswith("%")))
    assert_same_cells(read_arff(path), data.take(order))


def test_observed_value_replaces_imputed_one_and_masking_keeps_the_rest(data, path):
    labels = data.labels.copy()
    labels[:20, 0] = 0
    labels[20:, 1] = -1
    expected = replace(data, labels=labels, imputed_labels=np.where(labels == -1, data.imputed_labels, -1))
    assert_same_cells(rewrite_file(path, labels), expected)


def test_trust_does_not_remove_marks(data, path):
    assert_same_cells(rewrite_file(path, trust_imputed=True), data)


def test_quoted_labels_of_another_program_are_observed(tmp_path):
    (path := tmp_path / "f").write_text(HEADER + '"1","1",?\n{1 "0",2 ?}\n')
    assert read_arff(path, labels=["a,b"]).labels.tolist() == [[1, -1], [0, -1]]
    result = rewrite_file(path, None, np.ones((2, 2)), "some", labels=["a,b"])
    assert (result.labels.tolist(), result.imputed_labels.tolist()) == ([[1, -1], [0, -1]], [[-1, 1], [-1, 1]])


def test_sparse_predictions_omit_imputed_negatives(tmp_path):
    (path := tmp_path / "f").write_text(HEADER + "{0 5}\n")
    result = rewrite_file(path, [[-1, -1, -1]], np.array([[0, 1, 0]]), "all", ["b", "c", "d"], labels=["a,b"])
    assert '{0 5,1 0,3 "1"}' in path.read_text()
    assert (result.labels.tolist(), result.imputed_labels.tolist()) == ([[0, -1, -1, -1]], [[-1, 0, 1, 0]])


def test_whole_file_mark_reads_as_all_imputed_and_survives_a_split(tmp_path, caplog):
    (path := tmp_path / "f").write_text(
        f'% mlinc: {{"labels": ["a", "b"], "inferred": true}}\n{HEADER}1,0,?\n{{2 1}}\n% mlinc: end\n'
    )
    with open_arff(path) as reader, rewrite_arff(tmp_path / "g", reader.header) as writer:
        writer.write_lines(line for block in reader.iter_blocks() for line in block.get_lines())
    assert "trust_imputed" in caplog.text
    for data in read_arff(path), read_arff(tmp_path / "g"):
        assert (data.labels == -1).all() and data.imputed_labels.tolist() == [[0, -1], [0, 1]]


def test_new_sparse_file_of_predictions_omits_imputed_negatives(data, tmp_path):
    predictions = replace(data, labels=np.full_like(data.labels, -1), imputed_labels=data.completed_labels)
    write_arff(predictions, tmp_path / "f", sparse=True)
    assert '"0"' not in (tmp_path / "f").read_text()
    assert_same_cells(read_arff(tmp_path / "f"), predictions)
