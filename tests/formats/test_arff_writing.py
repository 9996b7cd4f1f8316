from dataclasses import replace
from pathlib import Path

import arff
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from mlincomplete.dataset.dataset import Column, Dataset
from mlincomplete.formats.arff import open_arff, read_arff, rewrite_arff, write_arff
from mlincomplete.formats.label_xml import read_label_xml
from mlincomplete.numerics.arrays import to_dense, to_sparse
from mlincomplete.support.errors import DataError

SPECIAL_CHARACTERS = "ab01 ,'\"\\%{}?\t\n\r\x00\x1bé\u2028@"
CASE_FILES = sorted(Path(__file__).with_name("cases").glob("*/data.*"))


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("written")


@st.composite
def generate_datasets(draw, name_alphabet=SPECIAL_CHARACTERS, kinds=("numeric", "nominal", "string", "date")):
    names = draw(st.lists(st.text(name_alphabet, min_size=1, max_size=5), min_size=2, max_size=7, unique=True))
    row_count = draw(st.integers(0, 5))
    feature_count = draw(st.integers(0, len(names) - 1))
    strings = st.text(SPECIAL_CHARACTERS, max_size=70)

    def draw_column(values):
        return draw(st.lists(values, min_size=row_count, max_size=row_count))

    columns = []
    matrix = np.zeros((row_count, feature_count))
    texts = {}
    for index, name in enumerate(names[:feature_count]):
        kind = draw(st.sampled_from(kinds))
        values = tuple(draw(st.lists(strings, min_size=1, max_size=3, unique=True))) if kind == "nominal" else ()
        columns.append(Column(name, kind, values))
        if kind == "string":
            texts[name] = np.array(draw_column(st.none() | strings), object)
        else:
            numbers = {"numeric": st.floats(), "date": st.integers(-(10**10), 10**10)}
            matrix[:, index] = draw_column(st.just(np.nan) | numbers.get(kind, st.integers(0, max(0, len(values) - 1))))
    labels = np.array([draw_column(st.integers(-1, 1)) for _ in names[feature_count:]], np.int8).T
    matrix = to_sparse(matrix) if draw(st.booleans()) else matrix
    return Dataset(tuple(columns), matrix, tuple(names[feature_count:]), labels, texts=texts)


def assert_datasets_equal(actual, expected):
    assert (actual.columns, actual.label_names) == (expected.columns, expected.label_names)
    np.testing.assert_array_equal(to_dense(actual.features), to_dense(expected.features))
    np.testing.assert_array_equal(actual.labels, expected.labels)
    assert actual.texts.keys() == expected.texts.keys()
    for name, strings in expected.texts.items():
        assert actual.texts[name].tolist() == strings.tolist()


@given(generate_datasets(), st.booleans(), st.booleans())
def test_round_trip(output_directory, data, sparse, meka):
    data = replace(data, weights=np.arange(len(data)) / 2)
    write_arff(data, output_directory / "f", sparse, meka)
    actual = read_arff(output_directory / "f")
    assert_datasets_equal(actual, data)
    assert not len(data) or actual.weights.tolist() == data.weights.tolist()


@given(generate_datasets("ab '\"%{,é", ("numeric", "nominal", "string")), st.booleans())
def test_liac_arff_reads_written_file(output_directory, data, sparse):
    names = [*(column.name for column in data.columns), *data.label_names]
    assume(len({name.strip("'\"") for name in names}) == len(names))  # liac-arff strips every outer quote
    values = [value for column in data.columns for value in column.values]
    assume(
        not any(f"{quote_char}\u2028" in value for quote_char in "'\"" for value in values)
    )  # it has no escape for that space
    write_arff(data, output_directory / "f", sparse)
    liac_result = arff.loads((output_directory / "f").read_text(encoding="utf-8"), encode_nominal=True)
    assert len(liac_result["attributes"]) == len(data.columns) + len(data.label_names)
    cells = np.array(liac_result["data"], object).reshape(len(data), len(liac_result["attributes"]))
    for column, actual, expected in zip(data.columns, cells.T, to_dense(data.features).T):
        if column.kind == "string":
            assert actual.tolist() == data.texts[column.name].tolist()
        else:
            np.testing.assert_array_equal(actual.astype(float), expected)
    assert np.array_equal(np.nan_to_num(cells[:, len(data.columns) :].astype(float), nan=-1), data.labels)


@given(generate_datasets(), st.booleans(), st.booleans(), st.integers(0, 2), st.integers(0, 99))
def test_rewriting_changes_only_the_labels(output_directory, data, sparse, meka, added_count, seed):
    write_arff(data, output_directory / "f", sparse, meka)
    names = (*data.label_names, *"XY"[:added_count])
    order = [*reversed(range(len(data.label_names))), *range(len(data.label_names), len(names))]
    labels = np.random.default_rng(seed).integers(-1, 2, (len(data), len(names)), np.int8)
    with open_arff(output_directory / "f", replayable=True) as reader:
        reader.read()
        with rewrite_arff(output_directory / "f", reader.header, [names[index] for index in order]) as writer:
            writer.write_all_rows(reader, labels[:, order])
    assert_datasets_equal(read_arff(output_directory / "f"), replace(data, label_names=names, labels=labels))


def test_liac_arff_finds_the_end_of_a_quoted_name(tmp_path):
    values = ('7" single', "rock 'n' roll")
    data = Dataset((Column("disc size", "nominal", values),), np.zeros((1, 1)), ("y",), np.ones((1, 1), np.int8))
    write_arff(data, tmp_path / "f")
    assert arff.loads((tmp_path / "f").read_text())["attributes"][0] == ("disc size", list(values))
    assert_datasets_equal(read_arff(tmp_path / "f"), data)


def test_rewriting_preserves_other_text(tmp_path):
    header = "% credit\n@relation 'r: -C -2 -x'\n@attribute x real % cm\n@attribute a {1,0}\n@attribute b real\n"
    (tmp_path / "in").write_text(f"{header}\n@data\n1.50, 1, 0.0,{{2}} % first\n% note\n{{0 2e0, 2 1}}\n{{1 0}}\n")
    with (
        open_arff(tmp_path / "in") as reader,
        rewrite_arff(tmp_path / "out.arff", reader.header, ["b", "c", "a"], {"c": "b"}) as writer,
    ):
        writer.write(next(reader.iter_blocks()), np.array([[-1, 1, 1], [0, -1, 0], [0, 0, 1]]))
    assert (tmp_path / "out.arff").read_text() == (
        '% mlinc: {"labels": ["a", "b", "c"], "parents": {"c": "b"}}\n'
        f"{header.replace('-2', '-3')}@attribute c {{0,1}}\n\n@data\n"
        "1.50, 1, ?,1,{2} % first\n% note\n{0 2e0,1 0,3 ?}\n{}\n% mlinc: end\n"
    )
    assert read_label_xml(tmp_path / "out.xml").parents == {"c": "b"}


MUTATION_TOKENS = [
    *(bytes([code]) for code in b",'\"\\%{}?\n\r\t -.019e<>&\x00\xff"),
    b"date ",
    b"@data\n",
    b"% mlinc: {",
]


@settings(max_examples=400)
@given(
    st.sampled_from(CASE_FILES),
    st.lists(
        st.tuples(st.floats(0, 1), st.integers(0, 3), st.sampled_from([b"", *MUTATION_TOKENS])), min_size=1, max_size=3
    ),
)
def test_mutated_file_is_rejected_or_round_trips(output_directory, case, edits):
    text = bytearray(case.read_bytes())
    for relative_offset, length, token in edits:
        start = int(relative_offset**0.5 * len(text))
        text[start : start + length] = token
    (output_directory / "mutated").write_bytes(text)
    arff_file = case.with_suffix(".arff")
    xml = case.with_suffix(".xml")
    paths = (
        (arff_file, output_directory / "mutated")
        if case == xml
        else (output_directory / "mutated", xml if xml.exists() else None)
    )
    try:
        data = read_arff(*paths)
    except DataError as error:
        assert "mutated" in str(error) or "data.arff" in str(error)
    else:
        write_arff(data, output_directory / "f")
        assert_datasets_equal(read_arff(output_directory / "f"), data)
