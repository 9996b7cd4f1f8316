import csv
import io
import tracemalloc
from pathlib import Path

import arff
import numpy as np
import pytest

from mlincomplete.formats.arff import read_arff
from mlincomplete.numerics.arrays import to_dense

CSV_TEXT = "name,size,colour,beach,sunset\n=cmd(),1.5,red,yes,\nb,0,blue,0,NA\nc,,red,?,True\n"
EXCEL_CSV_TEXT = "\ufeffMy photos;;;;\r\n;;;;\r\nname;size;colour;beach;sunset\r\n=cmd();1,5;red;YES;\r\n;;;;\r\nb;0;blue;0;NA\r\nc;;red;?;TRUE\r\n"  # noqa: E501
EXPECTED_ROWS = [["=cmd()", 1.5, "red", "1", None], ["b", 0, "blue", "0", None], ["c", None, "red", None, "1"]]
HEADER = "% Credit: somebody\n@relation r\n@attribute a {1,0}\n@attribute x numeric\n@attribute b {0,1}\n@data\n"


def assert_datasets_equal(first, second):
    assert (first.columns, first.label_names) == (second.columns, second.label_names)
    np.testing.assert_array_equal(first.completed_labels, second.completed_labels)
    np.testing.assert_array_equal(to_dense(first.features), to_dense(second.features))
    np.testing.assert_array_equal(first.labels, second.labels)
    np.testing.assert_array_equal(first.weights, second.weights)


@pytest.mark.parametrize("text", [CSV_TEXT, EXCEL_CSV_TEXT, CSV_TEXT.replace(",", "\t")])
def test_csv_to_arff_matches_liac_arff(mlinc, text):
    Path("photos.csv").write_bytes(text.encode())
    mlinc("convert", "photos.csv", "--labels", "beach,sunset", "-o", "photos.arff")
    parsed = arff.loads(Path("photos.arff").read_text())
    assert parsed["data"] == EXPECTED_ROWS
    assert [attribute_type for _, attribute_type in parsed["attributes"]][2:] == [
        ["blue", "red"],
        ["0", "1"],
        ["0", "1"],
    ]
    assert '<label name="sunset">' in Path("photos.xml").read_text()


def test_round_trip_keeps_formulas_escaped(mlinc):
    piped = mlinc("convert", "--csv", "-", "--labels", 2, input=CSV_TEXT).stdout
    csv_text = mlinc("convert", "--to", "csv", input=piped).stdout
    assert csv_text == "name,size,colour,beach,sunset\n'=cmd(),1.5,red,1,?\nb,0,blue,0,?\nc,?,red,?,1\n"
    assert mlinc("convert", "--csv", "-", "--labels", 2, input=csv_text).stdout == piped


def test_sparse_row_respects_reversed_label_declaration(mlinc):
    csv_text = mlinc("convert", "--labels", "a,b", "--to", "tsv", input=HEADER + "{1 2.5}\n{0 0,2 ?}\n").stdout
    assert csv_text == "x\ta\tb\n2.5\t1\t0\n0\t0\t?\n"


@pytest.mark.parametrize(
    "output_arguments",
    [["-o", "t.csv"], ["-o", "t.tsv.gz"], ["--to", "meka", "-o", "t.arff"], ["--sparse", "-o", "t.arff"]],
)
def test_round_trip_preserves_late_weights_and_provenance(mlinc, output_arguments):
    metadata_comment = '% mlinc: {"labels": ["a", "b"], "inferred": true}\n'
    rows = "1,0.1234567890123,?\n" * 30_000 + "0,?,1,{2.5}\n?,-3,0,{0}\n"
    Path("in.arff").write_text(metadata_comment + HEADER + rows + "% mlinc: end\n")
    mlinc("convert", "in.arff", *output_arguments)
    mlinc("convert", output_arguments[-1], "--labels", "a,b", "--to", "mulan", "--dense", "-o", "back.arff")
    round_tripped = read_arff("back.arff")
    assert_datasets_equal(round_tripped, read_arff("in.arff"))
    assert round_tripped.imputed_cell_count == 30_003 and round_tripped.weights[-3:].tolist() == [1, 2.5, 0]


def test_mulan_meka_round_trip(mlinc):
    meka = mlinc("convert", "--labels", "a,b", "--to", "meka", input=HEADER + "1,2.5,?\n").stdout
    parsed = arff.loads(meka)
    assert (parsed["relation"], parsed["data"]) == ("r: -C 2", [["1", None, 2.5]])
    assert "% Credit: somebody" in meka
    uncommented = "".join(line for line in meka.splitlines(True) if not line.startswith("%"))
    assert "{0 1,1 ?,2 2.5}" in mlinc("convert", "--sparse", input=uncommented).stdout
    parsed = arff.loads(mlinc("convert", "--to", "mulan", input=uncommented).stdout)
    assert (parsed["relation"], parsed["data"]) == ("r", [[2.5, "1", None]])


def test_date_round_trip(mlinc):
    Path("d.arff").write_text(
        "@relation r\n@attribute d date dd/MM/yyyy\n@attribute y {0,1}\n@data\n31/01/2024,1\n?,0\n"
    )
    mlinc("convert", "d.arff", "--labels", "y", "-o", "d.csv")
    assert Path("d.csv").read_text() == "d,y\n2024-01-31,1\n?,0\n"
    mlinc("convert", "d.csv", "--labels", "y", "-o", "back.arff")
    np.testing.assert_array_equal(read_arff("back.arff").features, read_arff("d.arff", labels=["y"]).features)


def test_sidecar_xml_defines_csv_labels_and_hierarchy(mlinc):
    Path("p.csv").write_text(CSV_TEXT)
    Path("p.xml").write_text('<labels><label name="Beach"><label name="sunset"/></label></labels>')
    mlinc("convert", "p.csv", "-o", "p.arff")
    assert read_arff("p.arff").parents == {"sunset": "Beach"}
    assert "cannot store the label hierarchy" in mlinc("convert", "p.arff", "--to", "csv").stderr
    mlinc("convert", "p.arff", "-o", "other.tsv")
    mlinc("convert", "other.tsv", "-o", "back.arff")
    assert read_arff("back.arff").parents == {"sunset": "Beach"}


def test_tag_and_weight_columns_are_converted(mlinc):
    options = "--csv", "-", "--tags", "tags", "--weights", "w", "--unlisted", "negative", "--to", "csv"
    csv_text = mlinc("convert", *options, input="x,tags,w\n1,beach;sunset,2\n2,beach,\n").stdout
    assert csv_text == "x,beach,sunset,mlinc_weight\n1,1,1,2\n2,1,0,1\n"


def test_failure_preserves_old_files(mlinc):
    Path("bad.csv").write_text(CSV_TEXT + "d,1,red,perhaps,1\n")
    Path("out.arff").write_text("old")
    error = mlinc("convert", "bad.csv", "--labels", 2, "-o", "out.arff", status=1).stderr
    assert "bad.csv, line 5, column 'beach': 'perhaps'" in error
    mlinc("convert", "bad.csv", "--labels", 2, "--to", "arff", "-o", "bad.csv", status=1)
    assert sorted(path.name for path in Path().iterdir()) == ["bad.csv", "out.arff"]
    assert Path("out.arff").read_text() == "old"


@pytest.mark.parametrize(
    "arguments",
    [
        ["s.csv", "--arff", "s.arff"],
        ["s.arff", "--tags", "t"],
        ["s.csv", "--labels", "1", "-o", "s.ods"],
        ["s.csv", "--labels", "1", "--tags", "t"],
        ["s.csv", "--labels", "1", "--unlisted", "negative"],
        ["s.csv", "--labels", "1", "--sparse", "--to", "csv"],
        ["s.csv", "--labels", "1", "--text", "sunset"],
    ],
)
def test_conflicting_options_are_rejected(mlinc, arguments):
    Path("s.csv").write_text(CSV_TEXT)
    mlinc("convert", *arguments, status=2)


def test_peak_memory_is_independent_of_row_count(mlinc, monkeypatch):
    monkeypatch.setattr("mlincomplete.formats.limits.MIB", 1 << 16)  # the spool goes to disk sooner
    header = ",".join(f"c{column}" for column in range(50))
    row = "0.123456789012," * 49 + "1\n"
    peaks = []
    for row_count in (3_000, 9_000):
        Path("big.csv").write_text(header + "\n" + row * row_count)
        tracemalloc.start()
        mlinc("convert", "big.csv", "--labels", 1, "-o", "big.arff")
        mlinc("convert", "big.arff", "-o", "back.csv")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


@pytest.mark.parametrize("name", ["medical", "emotions", "genbase"])
def test_public_dataset_round_trip_preserves_labels(mlinc, real_data, name):
    mlinc("remove-labels", "--rate", 0.5, "--arff", real_data / f"{name}.arff", "-o", "half.arff")
    mlinc("convert", "half.arff", "-o", "half.csv")
    mlinc("convert", "half.csv", "-o", "back.arff")
    masked = read_arff("half.arff")
    np.testing.assert_array_equal(read_arff("back.arff").labels, masked.labels)
    assert len(list(csv.reader(io.StringIO(Path("half.csv").read_text())))) == len(masked) + 1
