"""ARFF as Weka, MEKA, Clus and R write it, and what Mulan accepts."""

import logging
from datetime import datetime

import numpy as np
import pytest

from mlincomplete.formats.arff import open_arff, read_arff, rewrite_arff, write_arff
from mlincomplete.formats.label_values import LabelValues
from mlincomplete.formats.text.dates import get_date_format
from mlincomplete.support.errors import DataError, UsageError


@pytest.fixture
def write_file(tmp_path):
    def write_content(types, rows, relation="r"):
        attributes = "".join(f"@attribute {name} {kind}\n" for name, kind in zip("abcd", types))
        (tmp_path / "in").write_text(f"@relation '{relation}'\n{attributes}@data\n{rows}")
        return tmp_path / "in"

    return write_content


def rewrite_labels(path, output, observed, imputed_labels=None, **read_options):
    with (
        open_arff(path, **read_options) as reader,
        rewrite_arff(output, reader.header, imputed=None if imputed_labels is None else "some") as writer,
    ):
        writer.write_all_rows(reader, np.array(observed), imputed_labels)
    return output.read_text()


@pytest.mark.parametrize(
    ("kind", "rows", "values", "expected"),
    [
        ("{FALSE,TRUE}", "TRUE\n'FALSE'\n?\n{}\n", LabelValues(), [1, 0, -1, 0]),
        ("{Y,N}", "Y\nN\n{}\n", LabelValues(), [1, 0, 1]),
        ("{x}", "x\n?\n", LabelValues(), [1, -1]),
        ("{I,R,S}", "R\nS\nI\n{}\n", LabelValues(("r",), ("S",), ("I",)), [1, 0, -1, -1]),
        ("numeric", "1\n-1\n0\n{}\n", LabelValues((), ("\N{MINUS SIGN}1",), ("0",)), [1, 0, -1, -1]),
        ("numeric", "1\n0\n", LabelValues(unknown=("0",)), [1, -1]),
        ("{0,1}", "1\n0\n", LabelValues(unknown=("0",)), [1, -1]),
        ("{0,1}", "0\n1\n", LabelValues(("0",), ("1",)), [1, 0]),
    ],
)
def test_label_spellings(write_file, tmp_path, kind, rows, values, expected):
    options = {"labels": ["a"], "label_values": values}
    path = write_file([kind], rows)
    assert read_arff(path, **options).labels.ravel().tolist() == expected
    inverted = [[1 - abs(state)] for state in expected]
    rewrite_labels(path, tmp_path / "out", inverted, **options)
    assert read_arff(tmp_path / "out").labels.tolist() == inverted


def test_rewriting_keeps_the_spelling_and_declares_a_missing_value(write_file, tmp_path):
    path = write_file(["{False,True}", "{Y} {2}"], "?,?\n")
    text = rewrite_labels(path, tmp_path / "out", [[-1, 0]], np.array([[1, -1]]), labels=["a,b"])
    assert '@attribute b {Y,N} {2}\n@data\n"True",N\n' in text


@pytest.mark.parametrize(("kind", "rows"), [("{R,S}", "R\n"), ("numeric", "-1\n")])
def test_unknown_spelling_names_the_parameters(write_file, kind, rows):
    with pytest.raises(DataError, match="positive_value, negative_value and unknown_value"):
        read_arff(write_file([kind], rows), labels=["a"])


def test_value_in_two_parameters_is_rejected():
    with pytest.raises(UsageError, match="positive_value and unknown_value"):
        LabelValues(positive=("R",), unknown=("r",))


def test_attribute_weights_are_ignored(write_file):
    path = write_file(["numeric {2.0}", "date yyyy {1e-3}", "string{3}", "{0,1} {0.5} % note"], "4,1970,t,1\n")
    data = read_arff(path, labels=["d"])
    assert (data.features.tolist(), data.labels.tolist()) == ([[4, 0, 0]], [[1]])


@pytest.mark.parametrize(
    ("pattern", "text", "instant", "written"),
    [
        ("yyyy HH:mmXXX", "2020 13:04+05:30", "2020-01-01T07:34Z", "2020 07:34Z"),
        ("yyyy HHX", "2020 09-08", "2020-01-01T17:00Z", "2020 17Z"),
        ("yyyy HH Z", "2020 09 +0100", "2020-01-01T08:00Z", "2020 08 +0000"),
        ("yyyy HH z", "2020 09 PST", "2020-01-01T17:00Z", "2020 17 UTC"),
        ("yyyy HH z", "2020 09 GMT+02:00", "2020-01-01T07:00Z", "2020 07 UTC"),
        ("yyyy ss.S", "2020 01.5", "2020-01-01T00:00:01.005Z", "2020 01.5"),
        ("yyyy ss.SSSSSS", "2020 01.000123", "2020-01-01T00:00:01.123Z", "2020 01.000123"),
        ("yyMMdd", "550304", "1955-03-04T00:00Z", "550304"),
        ("dd/MM/yy", "04/03/30", "2030-03-04T00:00Z", "04/03/30"),
        ("dd/MM/yy", "04/03/1930", "1930-03-04T00:00Z", "04/03/1930"),
        ("EEE d MMM yyyy h a", "Wednesday 4 March 2020 12 AM", "2020-03-04T00:00Z", "Wed 04 Mar 2020 12 AM"),
    ],
)
def test_java_date_patterns(pattern, text, instant, written):
    date_format = get_date_format(pattern)
    timestamp = datetime.fromisoformat(instant).timestamp()
    assert date_format.parse_timestamp(text) == date_format.parse_timestamp(written) == timestamp
    assert date_format.format_timestamp(timestamp) == written


@pytest.mark.parametrize(
    ("labels", "expected"), [("c,d", "'r: -C -2 -S 1'"), ("b,c", "'r: -S 1'"), ("a,b", "'r: -S 1 -C 2'")]
)
def test_meka_option_is_corrected_on_output(write_file, tmp_path, labels, expected):
    path = write_file(["{0,1}"] * 4, "1,0,0,1\n", "r: -S 1 -C 2")
    assert f"@relation {expected}\n" in rewrite_labels(path, tmp_path / "out", [[1, 1]], labels=[labels])


def test_meka_option_of_joined_files_is_not_used(write_file):
    path = write_file(["{0,1}"] * 4, "1,0,0,1\n", "r: -C 2 -weka.filters.Remove-R1-2_r: -C 2 -weka.filters.Remove-R3-4")
    with pytest.raises(DataError, match="-C 2, which selects 'a', 'b', may be stale"):
        read_arff(path)
    assert read_arff(path, labels=["2"]).label_names == ("c", "d")


def test_meka_option_before_a_column_filter_must_select_every_binary_column(write_file):
    relation = "r: -C 1 -weka.filters.unsupervised.attribute.Reorder-R2,1"
    assert read_arff(write_file(["{0,1}", "numeric"], "1,0\n", relation)).label_names == ("a",)
    with pytest.raises(DataError, match="-C 1, which selects 'a', may be stale"):
        read_arff(write_file(["{0,1}"] * 2, "1,0\n", relation))


def test_clus_tree(write_file, tmp_path):
    path = write_file(["key", "hierarchical 01,01/01,01/02/03, 02", "numeric"], "k,01/02/03@02,5\nl,?,6\nm,01/01,7\n")
    data = read_arff(path)
    assert data.label_names == ("01", "01/01", "01/02", "01/02/03", "02")
    assert data.parents == {"01/01": "01", "01/02": "01", "01/02/03": "01/02"}
    assert data.labels.tolist() == [[1, 0, 1, 1, 1], [-1] * 5, [1, 1, 0, 0, 0]]
    assert data.features[:, 1].tolist() == [5, 6, 7]
    assert "m,1,1,0,0,0,7\n" in rewrite_labels(path, tmp_path / "out", data.labels)
    assert read_arff(tmp_path / "out").parents == data.parents


def test_clus_graph_implies_every_parent(write_file):
    data = read_arff(write_file(["numeric", "hierarchical root/u,root/v,u/w,v/w"], "1,w\n2,v\n"))
    assert (data.label_names, data.labels.tolist()) == (("u", "v", "w"), [[1, 1, 1], [0, 1, 0]])


def test_undeclared_clus_class_names_its_line(write_file):
    with pytest.raises(DataError, match="line 6: the class 'u/z' is not declared"):
        read_arff(write_file(["numeric", "hierarchical u,u/v"], "1,u\n2,u/z\n"))


def test_notes_name_what_mulan_refuses(write_file, tmp_path, caplog):
    caplog.set_level(logging.INFO, "mlincomplete")
    path = write_file(["{0,1}", "numeric"], "1,1\n")
    write_arff(read_arff(path, labels=["a,b"]), tmp_path / "valid.arff")
    assert "Mulan" not in caplog.text
    write_arff(read_arff(path, labels=["a"]), tmp_path / "one.arff")
    assert "it has one label" in caplog.text
    (tmp_path / "out.xml").write_text('<labels><label name="a"><label name="b"/></label></labels>')
    rewrite_labels(path, tmp_path / "out.arff", [[-1, 1]], xml=tmp_path / "out.xml")
    for reason in "lacks xmlns", "declare 'b' as {0,1}", "in 1 row a positive label has an unknown":
        assert reason in caplog.messages[-1]
