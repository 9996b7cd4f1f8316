import gzip
import json
import math
import os
import threading
from datetime import UTC, datetime
from pathlib import Path

import arff
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlincomplete.dataset.builder import collect_blocks
from mlincomplete.formats import limits
from mlincomplete.formats.arff import open_arff, read_arff, write_arff
from mlincomplete.formats.text.buffers import ByteBuffer
from mlincomplete.formats.text.numbers import parse_floats
from mlincomplete.numerics.arrays import is_sparse, to_dense
from mlincomplete.support.errors import DataError

CASE_DIRECTORIES = sorted(Path(__file__).with_name("cases").iterdir())
HEADER = "@relation r\n@attribute x numeric\n@attribute c {a,'b c'}\n@attribute y {0,1}\n@data\n"


@pytest.fixture
def read_content(tmp_path):
    def write_and_read(text):
        (tmp_path / "f.arff").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_arff(tmp_path / "f.arff", labels=["1"])

    return write_and_read


@pytest.mark.parametrize("case", CASE_DIRECTORIES, ids=lambda case: case.name)
def test_case_matches_expected_json(case, mlinc):
    expected = json.loads((case / "expected.json").read_text(encoding="utf-8"))
    result = mlinc("info", "--json", "--arff", case / "data.arff", status=int("error" in expected))
    if "error" in expected:
        assert all(token in result.stderr.replace(str(case), "") for token in expected["must_mention"])
    else:
        summary = json.loads(result.stdout)
        assert (summary["rows"], summary["labels"]) == (expected["rows"], expected["labels"])


@pytest.mark.parametrize("name", ["emotions", "birds-test", "medical", "genbase", "Music"])
def test_public_sets_match_liac_arff(name, real_data):
    data = read_arff(real_data / f"{name}.arff")
    expected = arff.loads((real_data / f"{name}.arff").read_text(encoding="utf-8"), encode_nominal=True)
    is_label = np.array([column.replace("\\'", "'") in data.label_names for column, _ in expected["attributes"]])
    cells = np.array(expected["data"], float)
    assert np.array_equal(to_dense(data.features), cells[:, ~is_label])
    assert np.array_equal(data.labels, cells[:, is_label])


def test_every_public_set_loads(real_data):
    assert all(len(read_arff(path)) > 300 for path in real_data.glob("*.arff"))


@pytest.mark.parametrize(
    "rows",
    [
        "1.5,'b c',1\n?,a,?",
        '1.5 , "b c" , 1 % it\'s {one}\n\n,,\n?\ta\t?,\r\n',
        "'1.5','b\\ c','1'\nNaN,'a',?\n",
        "+15e-1,'b c',1,{1}\n{0 ?,2 ?}\n",
        "{ 0 1.5 , 1 'b c', 2 1 } {1}\n{0 ?, 1 a,2 ?},{1.0} % end\n",
    ],
)
def test_equivalent_syntax_gives_equal_rows(read_content, rows):
    data = read_content(HEADER + rows)
    np.testing.assert_array_equal(to_dense(data.features), [[1.5, 1], [np.nan, 0]])
    assert data.labels.tolist() == [[1], [-1]]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (",1,a,0", "empty"),
        ("1, ,a,0", "empty"),
        ("1;a;0", "semicolons"),
        ("1,b c,0", "4 cells"),
        ("1,'b c,0", "quotes"),
        ("1,'a'b,0", "quotes"),
        ("1,A,0", "declared values"),
        ("1,a,1.0", "declared values"),
        ("1,a,'?'", "declared values"),
        ("1_0,a,0", "a number"),
        ("1.2.3,a,0", "a number"),
        ("-,a,0", "a number"),
        ("1,a,0,{-1}", "weight"),
        ("1,a,0,{x}", "weight"),
        ("1,{2},a,0", "brace"),
        ("{0 1,2 1", "truncated"),
        ("{0 1} 5", "brace"),
        ("{0 1,2}", "lacks its index"),
        ("{0,1}", "lacks its index"),
        ("{0 ,1 }", "lacks its index"),
        ("{2 1,0 1}", "ascending"),
        ("{0 1,0 1}", "ascending"),
        ("{-1 1}", "index"),
        ("1,a,0\0", "zero byte"),
    ],
)
def test_invalid_row_error_has_line_number(read_content, row, message):
    with pytest.raises(DataError, match=f"f.arff, line 8: .*{message}"):
        read_content(f"{HEADER}1,a,0\n% note\n{row}\n{{0 1}}\n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"", "is empty"),
        (b"x,y\n1,0\n", "line 1: .*input_format"),
        (HEADER.encode()[:45], "line 3"),
        (HEADER.replace("@data", "").encode(), "no @data"),
        (HEADER.encode("utf-16"), "UTF-8"),
        (HEADER.replace("x", "é").encode("latin-1"), "line 2: .*UTF-8"),
        (HEADER.replace("\n", "\r").encode(), "carriage return"),
        (HEADER.replace("numeric", "relational").encode(), "line 2: .*'relational'"),
        (HEADER.replace("'b c'", "a").encode(), "line 3: .*twice"),
        (HEADER.replace("{0,1}", "real").encode() + b"1,a,0.5\n", "line 6: the label 'y' is 0.5"),
        (gzip.compress(HEADER.encode() + b"1,a,0\n")[:-9], "truncated or corrupt"),
    ],
    ids=range(11),
)
def test_invalid_file_error_names_cause(read_content, text, message):
    with pytest.raises(DataError, match=message):
        read_content(text)


def test_header_syntax_unsupported_by_liac_arff(read_content):
    data = read_content(
        "@RELATION my data % c\n\t@attribute n integer [0,9] % c\n@attribute\tc{a, b} % c\n@attribute s STRING\n"
        "@attribute d date\n@attribute e date \"d MMM yy 'at' HH:mm Z\"\n@attribute y{1,0}\n@data % c\n"
        "0.7,b,it's,1970-01-02T00:00:01,'4 Mar 21 at 09:00 +0100',0,{2.5}\n{2 '?'}\n"
    )
    timestamp = datetime(2021, 3, 4, 8, tzinfo=UTC).timestamp()
    assert to_dense(data.features).tolist() == [[0.7, 1, 0, 86401, timestamp], [0] * 5]
    assert (data.relation, data.texts["s"].tolist()) == ("my data", ["it's", "?"])
    assert (data.labels.tolist(), data.weights.tolist()) == ([[0], [1]], [2.5, 1])


@pytest.mark.parametrize(
    ("pattern", "text", "expected"),
    [
        ("MM-dd", "03-04", datetime(1900, 3, 4, tzinfo=UTC)),
        ("ddMM", "3112", datetime(1900, 12, 31, tzinfo=UTC)),
        ("d MMM HH:mm", "04 Mar 09:30", datetime(1900, 3, 4, 9, 30, tzinfo=UTC)),
        ("HH:mm", "09:30", datetime(1900, 1, 1, 9, 30, tzinfo=UTC)),
        ("D", "060", datetime(1900, 3, 1, tzinfo=UTC)),
    ],
)
def test_date_pattern_without_year_uses_1900(read_content, tmp_path, pattern, text, expected):
    data = read_content(f"@relation r\n@attribute d date '{pattern}'\n@attribute y {{0,1}}\n@data\n'{text}',1\n")
    assert data.features.tolist() == [[expected.timestamp()]]
    write_arff(data, tmp_path / "output")
    assert text in (tmp_path / "output").read_text().partition("@data")[2]


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("MM-dd", "line 5: 'd' is '13-01'; write a date of the form MM-dd"),
        ("MM-MM", "line 2: .*field twice"),
        ("ww-dd", "line 2: 'w' .*not supported"),
    ],
)
def test_invalid_date_error_has_line_number(read_content, pattern, message):
    with pytest.raises(DataError, match=message):
        read_content(f"@relation r\n@attribute d date {pattern}\n@attribute y {{0,1}}\n@data\n13-01,1\n")


@given(st.lists(st.from_regex(r"-?[0-9]{0,10}\.?[0-9]{0,10}|[-0-9./:e?]{1,17}", fullmatch=True).filter(bool)))
def test_parse_floats_matches_builtin_float(tokens):
    lengths = np.array([len(token) for token in tokens], int)
    ends = (lengths + 1).cumsum() - 1
    values, is_parsed = parse_floats(ByteBuffer(",".join([*tokens, ""]).encode()), ends - lengths, ends)
    for token, value in zip(np.array(tokens)[is_parsed], values[is_parsed]):
        assert math.isnan(value) if token == "?" else value == float(token)


@pytest.mark.parametrize("number_format", ["%.3f", "%.9f", "%.7g", "%.17g", "%+.4e", "%.0f"])
def test_numeric_column_is_parsed_exactly(read_content, number_format):
    rng = np.random.default_rng(0)
    tokens = [number_format % value for value in rng.normal(size=3000) * 10.0 ** rng.integers(-6, 9, 3000)]
    data = read_content(HEADER + "".join(f"{token},a,0\n" for token in tokens))
    assert data.features[:, 0].tolist() == [float(token) for token in tokens]


def test_result_is_independent_of_block_size(tmp_path):
    (tmp_path / "f").write_text(HEADER + "1,a,0\n" * 9 + "% c\n" * 9 + "{1 'b c'},{2}\n3,a,1\n" * 9)
    expected = read_arff(tmp_path / "f", labels=["y"])
    with open_arff(tmp_path / "f", labels=["y"]) as reader:
        actual = collect_blocks(block.data for block in reader.iter_blocks(7))
    assert is_sparse(actual.features) and actual.features.nnz == 27
    assert (actual.features != expected.features).nnz == 0
    assert (actual.labels.tolist(), actual.weights.tolist()) == (expected.labels.tolist(), expected.weights.tolist())


def test_line_numbers_continue_across_blocks(read_content):
    with pytest.raises(DataError, match="line 200006:"):
        read_content(HEADER + "1,a,0\n" * 200_000 + "1,a\n")


def test_pipe_yields_rows_before_eof(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    block_received = threading.Event()
    wait_results = []

    def write_to_pipe():
        with open(tmp_path / "pipe", "wb", buffering=0) as pipe:
            pipe.write(f"{HEADER}1,a,0\n2,a".encode())
            wait_results.append(block_received.wait(10))
            pipe.write(b",1\n")

    threading.Thread(target=write_to_pipe).start()
    with open_arff(tmp_path / "pipe", labels=["y"]) as reader:
        labels = [(block.labels.tolist(), block_received.set())[0] for block in reader.iter_blocks()]
    assert (labels, wait_results) == ([[[0]], [[1]]], [True])


def test_input_above_size_limits_is_rejected(read_content, monkeypatch):
    for text in (b"x" * (limits.MAX_LINE_BYTES + 1), HEADER.encode() + b"1" * (limits.MAX_LINE_BYTES + 1)):
        with pytest.raises(DataError, match="longer than 16 MiB"):
            read_content(text)
    monkeypatch.setattr(limits, "MAX_DECOMPRESSED_BYTES", limits.MIB)
    with pytest.raises(DataError, match="decompresses to over"):
        read_content(gzip.compress(HEADER.encode() + (b" " * 10**6 + b"\n") * 20))
    monkeypatch.setattr(limits, "MAX_COLUMN_COUNT", 2)
    with pytest.raises(DataError, match="line 4: .*more than 2 columns"):
        read_content(HEADER)
