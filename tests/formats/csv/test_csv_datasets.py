import csv
import io
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from mlincomplete.dataset.dataset import Column
from mlincomplete.formats.csv import table
from mlincomplete.formats.csv.annotation_file import read_annotations
from mlincomplete.formats.readers import DataSource, read_data
from mlincomplete.formats.table.options import TableOptions
from mlincomplete.formats.writers import write_data
from mlincomplete.support.errors import DataError

NAN = np.nan


def read_csv_dataset(*arguments):
    return read_data(DataSource(*arguments))


def read_content(content, labels=("y",), reader=read_csv_dataset, **options):
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "s.csv")
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        if reader is read_annotations:
            return reader(path)
        return reader(path, None, () if "tags" in options else labels, TableOptions(**options))


def read_column(cells, separator=",", **options):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("x", "y"), *((cell, 1) for cell in cells)])
    return read_content(text.getvalue(), **options)


@pytest.mark.parametrize(
    ("cells", "separator", "options", "expected"),
    [
        (["1.5", "", "NA", "?", "n/a", " -2e3 ", "−4", "１２"], ",", {}, [1.5, NAN, NAN, NAN, NAN, -2000, -4, 12]),
        (["1,5", "1.200,25", "1\xa0200", "2.000"], ";", {}, [1.5, 1200.25, 1200, 2000]),
        (["1,200", "2,500"], ";", {}, [1.2, 2.5]),
        (["1.200", "2.500"], ",", {}, [1.2, 2.5]),
        (["1.200", "0.5"], ";", {}, [1.2, 0.5]),
        (["1,200", "1,200.5"], ",", {}, [1200, 1200.5]),
        (["1,200", "1,200,000"], "\t", {}, [1200, 1200000]),
        (["1,200", "0,5"], ",", {}, [1.2, 0.5]),
        (["1,200"], ",", {"decimal": "point"}, [1200]),
        (["1.200"], ";", {"decimal": "comma"}, [1200]),
        (["0.12345678901234567"] * 150 + ["1,200"] * 150, ",", {}, [0.12345678901234567] * 150 + [1200] * 150),
    ],
)
def test_number_formats(cells, separator, options, expected):
    np.testing.assert_array_equal(read_column(cells, separator, **options).features[:, 0], expected)


@pytest.mark.parametrize(
    ("cells", "separator", "message"),
    [
        (["7", "1,200"], ",", "line 3, column 'x': '1,200' may have decimals or thousands; set decimal"),
        (["1.200"], ";", "may have decimals or thousands"),
        (["1,5", "2.5"], ";", "line 3, column 'x': '2.5' is not a number with a decimal comma"),
        (["cm", "1", "2"], ",", "line 2, column 'x': 'cm' is not a plain number"),
        (["1", "#DIV/0!"], ",", "'#DIV/0!' is not a plain number"),
        (["12%", "15%"], ",", "'12%' is not a plain number"),
        (["1", "1_0"], ",", "'1_0' is not a plain number"),
    ],
)
def test_ambiguous_or_invalid_numbers_are_rejected(cells, separator, message):
    with pytest.raises(DataError, match=message):
        read_column(cells, separator)


def test_column_kind_inference():
    data = read_content(
        "kind,name,day,code,long,none,y\n"
        "b,'=A1,1970-01-02,007,12345678901234567,,1\n"
        " a ,NA,1970-01-01 00:01,12,12345678901234568,,\n"
        "b,,,13,12345678901234569,?,no\n"
    )
    assert [column.kind for column in data.columns] == ["nominal", "string", "date", "string", "string", "numeric"]
    assert data.columns[0].values == ("a", "b")
    np.testing.assert_array_equal(data.features[:, [0, 2, 5]], [[1, 86400, NAN], [0, 60, NAN], [1, NAN, NAN]])
    assert data.texts["name"].tolist() == ["=A1", "NA", None]
    assert data.texts["code"].tolist() == ["007", "12", "13"]
    assert data.labels.ravel().tolist() == [1, -1, 0]


def test_unnamed_first_column_is_dropped_if_empty_else_named_index():
    assert read_content(",x,y\n,5,1\n").columns == (Column("x"),)
    assert read_content(",x,y\n0,5,1\n").columns == (Column("index"), Column("x"))


def test_options_override_inferred_kind():
    assert read_column(["1", "2", "x"], nominal=["x"]).columns == (Column("x", "nominal", ("1", "2", "x")),)
    assert read_column(["a", "a"], text=["X"]).texts["x"].tolist() == ["a", "a"]


def test_values_first_seen_in_later_blocks(monkeypatch):
    monkeypatch.setattr(table, "_MAX_BLOCK_ROWS", 2)
    data = read_content("a,b,c,y\n,,z,1\n,,z,0\n1.5,p,a,1\n2,q,z,1\n")
    np.testing.assert_array_equal(data.features[:, [0, 2]], [[NAN, 1], [NAN, 1], [1.5, 0], [2, 1]])
    assert data.texts["b"].tolist() == [None, None, "p", "q"]


def test_warns_about_near_duplicates_and_non_iso_dates(caplog):
    read_content("kind,day,y\nbig,03/01/2024,1\nBig,01/02/2024,1\nbig,02/02/2024,1\n")
    assert "look alike but count as different: 'Big', 'big'" in caplog.text
    assert "'day' is read as text, because its dates are ambiguous" in caplog.text


@pytest.mark.parametrize(
    "cells",
    [
        ["02/01/1970", "31/01/1970 13:00"],
        ["1/2/1970", "1/31/1970 1:00 PM"],
        ["02.01.1970", "31.01.1970 13:00:00"],
        ["1970/01/02", "1970/01/31 13:00"],
        ["2 Jan 1970", "31 Jan 1970 13:00"],
        ["January 2, 1970", "January 31, 1970 13:00"],
        ["1970-01-02", "1970-01-31T14:00:00.000+01:00"],
    ],
)
def test_unambiguous_dates(cells):
    assert read_column(cells).features.ravel().tolist() == [86400, 30 * 86400 + 13 * 3600]


@pytest.mark.parametrize("labels", [["A,b"], ["[ab]"], ["2"], ["a", "B"]])
def test_label_specifications(labels):
    data = read_content("Survey,,\nx,a,b\n1,YES,\n2,false     ,1\n", labels)
    assert (data.label_names, data.labels.tolist()) == (("a", "b"), [[1, -1], [0, 1]])


@pytest.mark.parametrize(
    ("text", "labels", "message"),
    [
        ("x,y\n1,1\n\n2,maybe\n", ["y"], "line 4, column 'y': 'maybe' is not a label value"),
        ("x,y\n1,1\n", [], "pass labels='NAMES' or tags='COLUMN'. It has 'x', 'y'"),
        ("x,y\n1,1\n", ["z"], "'z' matches no column"),
        ("x,y\n", ["y"], "no rows"),
        ("x,y\n1,1\n2,perhaps not\n", ["y"], "line 3, column 'y': 'perhaps not'"),
        ("n,x,y\na,1,1\nb,2,0\nTotal,3,1\n", ["y"], "line 4, column 'n': the last row holds totals"),
        ("2.5,1,0\n3.5,0,1\n", ["2"], "add a row of column names"),
        ("x,,y\n1,5,1\n", ["y"], "line 2, column 2: the column holds '5' but has no name"),
        ("x,y,mlinc_weight\n1,1,-2\n", ["y"], "weight must be 0 or more"),
    ],
)
def test_invalid_files_are_rejected(text, labels, message):
    with pytest.raises(DataError, match=message):
        read_content(text, labels)


TAGGED = "x,tags\n1,sunset; Beach\n2,beach.\n3,\n4,-\n"


def test_unlisted_tags_are_unknown_by_default():
    data = read_content(TAGGED, tags="tags")
    assert data.label_names == ("Beach", "sunset")
    assert data.labels.tolist() == [[1, 1], [1, -1], [-1, -1], [-1, -1]]


def test_negative_tags_leave_untagged_rows_unknown():
    assert read_content(TAGGED, tags="tags", unlisted="negative").labels.tolist() == [[1, 1], [1, 0], [-1, -1], [0, 0]]


def test_tag_separators():
    assert read_content('x,t\n1,"a, b"\n', tags="t").label_names == ("a", "b")
    assert read_content('x,t\n1,"a, b;c"\n', tags="t", tag_separator=";").label_names == ("a, b", "c")
    with pytest.raises(DataError, match="line 3.*tag_separator"):
        read_content("x,t\n1,a;b\n2,a|b\n", tags="t")
    with pytest.raises(DataError, match="'x' both as a tag and as a column"):
        read_content("x,t\n1,x\n", tags="t")


WORDS = st.text("ab=-@'\",;\t\n é", min_size=1, max_size=5).filter(lambda word: word == word.strip())
ROWS = st.tuples(st.floats(), WORDS, st.sampled_from(["1", "no", "", "TRUE"]))


@given(st.lists(ROWS, min_size=1, max_size=12), st.sampled_from(",;\t"))
@example([(-np.inf, "a", "1")], ",")
def test_csv_module_output_round_trips(rows, separator):
    text = io.StringIO()
    cells = [(number, "w" + word, state) for number, word, state in rows]
    csv.writer(text, delimiter=separator).writerows([("x", "word", "y"), *cells])
    data = read_content(text.getvalue(), text=["word"], decimal="point")
    assert data.texts["word"].tolist() == [word for _, word, _ in cells]
    data.texts["word"][:] = [word for _, word, _ in rows]
    with tempfile.TemporaryDirectory() as directory:
        write_data(data, path := Path(directory, "again.csv"), "tsv" if separator == "\t" else "csv")
        round_tripped = read_content(path.read_bytes(), text=["word"], decimal="point")
    np.testing.assert_array_equal(round_tripped.features[:, 0], [number for number, _, _ in rows])
    assert round_tripped.texts["word"].tolist() == [word for _, word, _ in rows]
    assert round_tripped.labels.ravel().tolist() == [{"no": 0, "": -1}.get(state, 1) for _, _, state in rows]


FUZZ_TOKENS = [
    *b", ; \t \" \n \r 1 0 . - e ? NA yes y row label answer \xff \xc3\xa9 2024-01-31 | ' sep= 9999999999".split(b" ")
]


@settings(max_examples=300)
@given(
    st.sampled_from([b"", b"x,y\n", b"x;y\n1,5;1\n", b"row,label,answer,y\n"]),
    st.lists(st.sampled_from(FUZZ_TOKENS), max_size=14).map(b"".join),
)
def test_corrupt_input_gives_valid_dataset_or_data_error(header, body):
    for options in ({}, {"tags": "y"}):
        with suppress(DataError):
            data = read_content(header + body, **options)
            assert data.features.shape == (len(data), len(data.columns))
            assert set(data.labels.ravel()) <= {-1, 0, 1}
    with suppress(DataError):
        assert {answer.state for answer in read_content(header + body, reader=read_annotations)[0]} <= {0, 1}
