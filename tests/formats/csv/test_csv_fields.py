import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlincomplete.formats.csv.fields import escape_formula, format_csv_line, parse_label_state, unescape_formula

SPECIAL_CHARACTER_TEXT = st.text("=+-@' \t\r\n1.,;\"a", max_size=6)


@pytest.mark.parametrize("field", ["=1+1", "+cmd", "-2+3", "@SUM(A1)", "\t=1", " =1", "＝1", "'=1"])
def test_formula_is_escaped(field):
    assert escape_formula(field) == "'" + field


@pytest.mark.parametrize("field", ["beach", "-3.5", "+1e5", "'tis", "a=b", ""])
def test_non_formula_is_unchanged(field):
    assert escape_formula(field) == unescape_formula(field) == field


@given(st.lists(SPECIAL_CHARACTER_TEXT, min_size=2, max_size=4), st.sampled_from(",;\t"))
def test_fields_round_trip_through_csv_module(fields, separator):
    (parsed,) = csv.reader(io.StringIO(format_csv_line(fields, separator), newline=""), delimiter=separator)
    assert [unescape_formula(field) for field in parsed] == fields
    assert not any(field.lstrip().startswith(("=", "@")) for field in parsed)


@pytest.mark.parametrize(
    ("fields", "state"),
    [
        (["1", "YES", " True ", "1.0"], 1),
        (["0", "No", "FALSE", "0,0"], 0),
        (["", " ", "?", "NA", "n/a"], -1),
        (["2", "-1", "x", "maybe", "0.5"], None),
    ],
)
def test_label_states(fields, state):
    assert [parse_label_state(field) for field in fields] == [state] * len(fields)
