import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import dump_svmlight_file

from mlincomplete.formats.libsvm import add_omitted_columns, read_libsvm
from mlincomplete.support.errors import DataError


@pytest.mark.parametrize("zero_based", [True, False])
def test_reads_what_scikit_learn_writes(tmp_path, zero_based):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(60, 4)).round(3) * (rng.random((60, 4)) < 0.4)
    labels = (rng.random((60, 12)) < 0.15).astype(int)
    features[5] = labels[5] = 0
    dump_svmlight_file(features, labels, str(tmp_path / "f"), zero_based=zero_based, multilabel=True, comment="note")
    data = read_libsvm(tmp_path / "f")
    assert data.label_names == tuple(map(str, range(12)))
    assert_array_equal(data.labels, labels)
    assert_array_equal(data.features.toarray(), features)


def test_size_header_and_xml_names(tmp_path):
    (tmp_path / "f").write_bytes(b"2 3 3\r\n1 1:2 0:1e-1\r\n2, 0\r\n")
    (tmp_path / "x").write_text('<labels><label name="a"><label name="b"/></label><label name="c"/></labels>')
    data = read_libsvm(tmp_path / "f", tmp_path / "x")
    assert (data.label_names, data.labels.tolist()) == (("a", "b", "c"), [[1, 1, 0], [1, 0, 1]])
    assert data.features.toarray().tolist() == [[0.1, 2, 0], [0, 0, 0]]


def test_unlisted_model_labels_and_columns_are_zero(tmp_path):
    (tmp_path / "f").write_text("2 1:5\n")
    data = add_omitted_columns(read_libsvm(tmp_path / "f", model_labels=["0", "2"]), ["libsvm_0", "libsvm_1", "age"])
    assert (data.labels.tolist(), data.features.toarray().tolist()) == ([[0, 1]], [[5, 0]])


@pytest.mark.parametrize("row", ["0.5 1:1", "0 1:", "0 1:1 1:2", "a 1:1", "0 1:1,5", "0 1 2:1", "0 99999999:1"])
def test_invalid_row_names_its_line(tmp_path, row):
    (tmp_path / "f").write_text(f"0 1:1\n{row}\n")
    with pytest.raises(DataError, match="line 2: "):
        read_libsvm(tmp_path / "f")
