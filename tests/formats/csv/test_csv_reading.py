import io

import pytest

from mlincomplete.formats import limits
from mlincomplete.formats.csv.reading import MAX_FIELD_LENGTH, MAX_LINE_LENGTH, open_csv
from mlincomplete.formats.table.header import make_header_predicate
from mlincomplete.support.errors import DataError, UsageError


def read_rows(content, is_header=None, **options):
    with open_csv(io.BytesIO(content), "s.csv", is_header, **options) as csv_file:
        return csv_file.header, list(csv_file.rows)


@pytest.mark.parametrize("is_header", [None, make_header_predicate("C")])
@pytest.mark.parametrize(
    "content",
    [
        b'a,b,c\n"1,5",x,1\n2,y,\n',
        b'\xef\xbb\xbf"a";b;c\r\n1,5;x;1\r\n2;y;\r\n',
        b"a\tb\tc\r1,5\tx\t1\r2\ty\t",
        b"sep=|\na|b|c\n1,5|x|1\n2|y|\n",
        b"My photos, 2024;;\n;;\na;b;c\n1,5;x;1\n;;\n  \n2;y;\n;;\n",
        b'Export\n\na , b , c ,\n"1,5", x, 1,\n2, y,,\n',
    ],
)
def test_layouts_give_identical_fields(content, is_header):
    header, rows = read_rows(content, is_header)
    assert header == ["a", "b", "c"]
    assert [fields for _, fields in rows] == [["1,5", "x", "1"], ["2", "y", ""]]


def test_rows_report_starting_line_number():
    assert read_rows(b'Title\n\na,b,c\n1,"x\ny",1\n\n2,z,0\n')[1] == [(4, ["1", "x\ny", "1"]), (7, ["2", "z", "0"])]


def test_allow_short_rows_pads_missing_fields():
    assert read_rows(b"a,b,c\n1,2\n", allow_short_rows=True)[1] == [(2, ["1", "2", ""])]


def test_explicit_encoding():
    assert read_rows("é,b\n1,2\n".encode("utf-16"), encoding="utf-16")[0] == ["é", "b"]
    with pytest.raises(UsageError, match="no text encoding 'klingon'"):
        read_rows(b"a", encoding="klingon")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "s.csv is empty"),
        (b"a,b,a\n1,2,3\n", "line 1: two columns are named 'a'"),
        (b"a,b,c\n1,2,3\n1,2\n", "line 3: the row has 2 cells"),
        (b"a,b,c\n1,2,3,4\n", "line 2: the row has 4 cells"),
        (b'a,b\n1,2\n3,"cut\n4,5\n', "line 3: a quote is not closed"),
        (b"a,b\n\xe9,1\n", "not utf-8 text.*set encoding"),
        (b"a,b\n1,\x00\n", "line 2: a NUL"),
    ],
)
def test_errors_name_the_cause(content, message):
    with pytest.raises(DataError, match=message):
        read_rows(content)


def test_size_limits(monkeypatch):
    with pytest.raises(DataError, match="line 2: a line may have at most"):
        read_rows(b"a,b\n" + b"1" * (MAX_LINE_LENGTH + 1))
    with pytest.raises(DataError, match="line 2: a cell may have at most"):
        read_rows(b'a,b\n1,"' + (b"x" * 999 + b"\n") * (MAX_FIELD_LENGTH // 999))
    monkeypatch.setattr(limits, "MAX_COLUMN_COUNT", 2)
    with pytest.raises(DataError, match="at most 2 columns"):
        read_rows(b"a,b,c\n1,2,3\n")
