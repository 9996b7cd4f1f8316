"""The CSV rewriter against the standard library's reader."""

import csv
import io

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from mlincomplete.formats.csv.table import open_csv_table
from mlincomplete.formats.table.base import ColumnEdit

TEXTS = st.text('a,;" \r\n', max_size=5)
FIELDS = TEXTS.map(lambda text: '"' + text.replace('"', '""') + '"') | st.sampled_from(["", "b", '5" disk'])
SCORES = st.floats(0, 1) | st.sampled_from([0.0, 1.0, 1e-7])


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    rows=st.lists(st.tuples(FIELDS, FIELDS, FIELDS, SCORES), min_size=1, max_size=4),
    separator=st.sampled_from(",;"),
    decimal_separator=st.sampled_from(".,"),
    line_end=st.sampled_from(["\n", "\r\n", "\n\n"]),
)
def test_only_edited_cells_change(rows, separator, decimal_separator, line_end):
    def format_file(label):
        lines = [["a", "b", "label", "c"], *([first, second, label, third] for first, second, third, _ in rows)]
        return f"sep={separator}\n" + "".join(separator.join(fields) + line_end for fields in lines)

    def parse_rows(text):
        return list(filter(None, csv.reader(io.StringIO(text, newline=""), delimiter=separator)))[2:]

    def rewrite_file(*edits):
        output = io.BytesIO()
        stream = io.BufferedReader(io.BytesIO(format_file("?").encode()))
        with open_csv_table(stream, "rows.csv", "csv", lambda fields: "label" in fields, "utf-8", False) as table:
            list(table.iter_blocks())
            table.write_edited(output, edits, decimal_separator)
        return output.getvalue().decode()

    is_changed = np.ones(len(rows), bool)
    scores = [row[-1] for row in rows]
    assert rewrite_file(ColumnEdit(2, "label", np.full(len(rows), "yes", object), is_changed)) == format_file("yes")
    actual = parse_rows(rewrite_file(ColumnEdit(4, "score", np.array(scores), is_changed)))
    assert [fields[:-1] for fields in actual] == parse_rows(format_file("?"))
    assert [float(fields[-1].replace(",", ".")) for fields in actual] == scores
    assert all(set(fields[-1]) & set(".,") <= {decimal_separator} for fields in actual)
