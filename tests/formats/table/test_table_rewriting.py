"""The same table comes back, with per-cell provenance, in every table format."""

import codecs
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mlincomplete.formats.label_values import LabelValues
from mlincomplete.formats.readers import DataSource, open_data, read_data
from mlincomplete.formats.table.files import write_table
from mlincomplete.formats.table.options import TableOptions
from mlincomplete.formats.writers import rewrite_data, write_data, write_row_subsets
from mlincomplete.support.errors import DataError, UsageError

EXTENSIONS = ["csv", "xlsx", "parquet"]
WRITERS = {"csv": "to_csv", "xlsx": "to_excel", "parquet": "to_parquet"}
READERS = {"csv": pd.read_csv, "xlsx": partial(pd.read_excel, engine="openpyxl"), "parquet": pd.read_parquet}
FRAME = pd.DataFrame(
    {"a": ["Yes", None, "No"], "size": [1.5, 2, None], "b": [None, 1, None], "note": ["é", "x y", "z"]}
)


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save_frame(frame, path):
    getattr(frame, WRITERS[path.rpartition(".")[2]])(path, index=False)
    return path


def impute_cells(source, output, state=1, model_labels=None):
    """Fill every unknown cell with `state`, at a score of 0.75."""
    with open_data(source, model_labels, replayable=True) as reader:
        data = reader.read()
        labels = data.select_labels(model_labels or data.label_names)
        with rewrite_data(reader, output, model_labels, imputed=True) as rewriter:
            rewriter.write_all_rows(
                labels, np.where(labels == -1, state, -1).astype(np.int8), np.full(labels.shape, 0.75)
            )


def replace_labels(source, output, labels, imputed_labels=None):
    with open_data(source, replayable=True) as reader, rewrite_data(reader, output) as rewriter:
        imputed_labels = None if imputed_labels is None else np.array(imputed_labels, np.int8)
        rewriter.write_all_rows(np.array(labels, np.int8), imputed_labels)


@pytest.mark.parametrize("output_extension", EXTENSIONS)
@pytest.mark.parametrize("input_extension", EXTENSIONS)
def test_table_keeps_columns_and_spelling(input_extension, output_extension):
    source = DataSource(save_frame(FRAME, f"in.{input_extension}"), labels=["a,b"])
    impute_cells(source, output := f"out.{output_extension}", state=0)
    expected = FRAME.assign(a=["Yes", "No", "No"], b=[0, 1, 0], **{"score:a": 0.75, "score:b": 0.75})
    expected["mlinc_imputed"] = ["b=0", "a=0", "b=0"]
    pd.testing.assert_frame_equal(READERS[output_extension](output), expected, check_dtype=False)
    data = read_data(DataSource(output))
    assert [column.name for column in data.columns] == ["size", "note"]
    assert data.labels.tolist() == [[1, -1], [-1, 1], [0, -1]]
    assert data.imputed_labels.tolist() == [[-1, 0], [0, -1], [-1, 0]]
    assert read_data(DataSource(output, trust_imputed=True)).labels.tolist() == [[1, 0], [0, 1], [0, 0]]


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_edited_cell_is_observed_after_sorting(extension):
    impute_cells(DataSource(save_frame(FRAME, "in.csv"), labels=["a,b"]), path := f"out.{extension}")
    frame = READERS[extension](path)
    frame.loc[1, "a"] = "No"
    frame.loc[2, "b"] = None
    data = read_data(DataSource(save_frame(frame[::-1].iloc[:, ::-1], path), labels=["a,b"]))
    assert data.select_labels(["a", "b"]).tolist() == [[0, -1], [0, 1], [1, -1]]
    assert data.trust_imputed().select_labels(["a", "b"]).tolist() == [[0, -1], [0, 1], [1, 1]]


@pytest.mark.parametrize("trust_imputed", [False, True])
@pytest.mark.parametrize("extension", EXTENSIONS)
def test_second_imputation_reuses_columns_and_keeps_provenance(extension, trust_imputed):
    impute_cells(DataSource(save_frame(FRAME, f"in.{extension}"), labels=["a,b"]), first := f"first.{extension}")
    impute_cells(DataSource(first, trust_imputed=trust_imputed), second := f"second.{extension}")
    pd.testing.assert_frame_equal(READERS[extension](first), READERS[extension](second))


def test_answer_replaces_an_imputed_cell_and_other_labels_keep_provenance():
    Path("in.csv").write_text("x,a,b,mlinc_imputed\n1,1,0,a=1; b=0\n2,0,1,a=0\n")
    replace_labels(DataSource("in.csv", labels=["a"]), "out.csv", [[1], [-1]])
    assert Path("out.csv").read_text() == "x,a,b,mlinc_imputed\n1,1,0,b=0\n2,0,1,a=0\n"


def test_renamed_label_does_not_lose_provenance_silently():
    Path("in.csv").write_text("x,new,score:old,mlinc_imputed\n1,1,0.9,old=1\n")
    with pytest.raises(DataError, match=r"names 'old'.*is now 'new'"):
        read_data(DataSource("in.csv", labels=["new"]))


@pytest.mark.parametrize("content", ["x,a,mlinc_inferred\n1,1,1\n", "x,a,score:a\n1,1,0.9\n"])
def test_model_output_without_provenance_is_all_imputed(content, caplog):
    Path("in.csv").write_text(content)
    data = read_data(DataSource("in.csv", labels=["a"]))
    assert (len(data.columns), data.labels.tolist(), data.imputed_labels.tolist()) == (1, [[-1]], [[1]])
    assert "trust_imputed" in caplog.text
    replace_labels(DataSource("in.csv", labels=["a"]), "out.csv", [[0]])
    assert read_data(DataSource("out.csv", labels=["a"])).labels.tolist() == [[0]]


def test_own_score_column_stays_a_feature():
    Path("in.csv").write_text("score:maths,a\n7,1\n8,\n")
    impute_cells(DataSource("in.csv", labels=["a"]), "out.csv")
    assert [column.name for column in read_data(DataSource("out.csv")).columns] == ["score:maths"]


def test_score_column_beside_tags_is_neither_a_label_nor_a_feature(caplog):
    Path("in.csv").write_text("score:maths,tags\n7,a\n8,\n")
    data = read_data(DataSource("in.csv", table_options=TableOptions("tags")))
    assert (data.columns, data.label_names, data.labels.tolist()) == ((), ("a",), [[1], [-1]])
    assert "'score:maths'" in caplog.text


def test_csv_text_is_preserved():
    content = 'Umfrage;;\r\n\r\n"nr";"größe";a\r\n007;"1,50";ja\r\n;;\r\n"x\n""y"";";2,0;\r\n=A1; 3;nein'
    Path("in.csv").write_bytes(content.encode("cp1252"))
    source = DataSource("in.csv", None, ["a"], TableOptions(encoding="cp1252"), LabelValues(("ja",), ("nein",)))
    impute_cells(source, "out.csv")
    assert Path("out.csv").read_bytes().decode("cp1252") == (
        'Umfrage;;\r\n\r\n"nr";"größe";a;score:a;mlinc_imputed\r\n007;"1,50";ja;0,75;\r\n;;\r\n'
        '"x\n""y"";";2,0;ja;0,75;a=1\r\n=A1; 3;nein;0,75;'
    )


@pytest.mark.parametrize(
    ("cell", "options", "expected"),
    [
        ("Y", {}, "N"),
        ("TRUE", {}, "FALSE"),
        ("1.0", {}, "0.0"),
        ("x", {}, "0"),
        ("R", {"positive": "R", "negative": "S"}, "S"),
    ],
)
def test_missing_spelling_is_the_opposite_of_the_own_one(cell, options, expected):
    Path("in.csv").write_text(f"x,a\n1,{cell}\n2,\n")
    replace_labels(DataSource("in.csv", labels=["a"], label_values=LabelValues(**options)), "out.csv", [[1], [0]])
    assert Path("out.csv").read_text() == f"x,a\n1,{cell}\n2,{expected}\n"


def test_labels_of_a_model_are_appended():
    Path("in.csv").write_text("x,A\n1,yes\n")
    impute_cells(DataSource("in.csv"), "out.csv", 0, model_labels=["b", "a"])
    assert Path("out.csv").read_text() == "x,A,b,score:b,score:a,mlinc_imputed\n1,yes,no,0.75,0.75,b=0\n"


@pytest.mark.parametrize(
    ("cell", "expected"), [("pear|plum", "pear|plum|fig"), ("['pear', 'plum']", "['pear', 'plum', 'fig']")]
)
def test_tags_are_added_in_the_style_of_the_column(cell, expected):
    save_frame(pd.DataFrame({"x": [1, 2], "tags": [cell, "fig"]}), "in.csv")
    impute_cells(DataSource("in.csv", table_options=TableOptions("tags")), "out.csv")
    assert pd.read_csv("out.csv").loc[0, ["tags", "mlinc_imputed"]].tolist() == [expected, "fig=1"]


def test_parquet_tag_lists_stay_lists():
    save_frame(pd.DataFrame({"x": [1, 2, 3], "tags": [["pear"], ["fig"], None]}), "in.parquet")
    impute_cells(DataSource("in.parquet", table_options=TableOptions("tags")), "out.parquet")
    assert list(map(list, pd.read_parquet("out.parquet")["tags"])) == [
        ["pear", "fig"],
        ["fig", "pear"],
        ["fig", "pear"],
    ]


def test_tag_that_a_person_removed_or_added_is_observed():
    Path("in.csv").write_text("x,tags,mlinc_imputed\n1,b,a=1; b=0\n2,a,a=1; b=0\n")
    data = read_data(DataSource("in.csv", table_options=TableOptions("tags")))
    assert (data.labels.tolist(), data.imputed_labels.tolist()) == ([[0, 1], [-1, -1]], [[-1, -1], [1, 0]])


@pytest.mark.parametrize("extension", EXTENSIONS)
@pytest.mark.parametrize("options", [TableOptions(), TableOptions("tags"), TableOptions("tags", unlisted="negative")])
def test_any_states_round_trip(extension, options):
    names = ["=a", "b%3B; c", "é=1"]
    columns = {"tags": ["=a|b%3B; c", "é=1", "-", None]} if options.tags else dict.fromkeys(names, (1, 0, None, None))
    frame = pd.DataFrame({"x": range(4), **columns})
    options = TableOptions(options.tags, options.tags and "|", options.unlisted)
    specs = () if options.tags else ["3"]
    write_table(path := f"in.{extension}", list(frame), [frame[name].tolist() for name in frame])

    @settings(max_examples=15, deadline=None)
    @given(st.lists(st.integers(-1, 3), min_size=12, max_size=12))
    def check_round_trip(codes):
        codes = np.reshape(codes, (4, 3))
        codes[0] = 1  # a tag that no cell lists would not be a label
        labels, imputed_labels = np.where(codes < 2, codes, -1), np.where(codes < 2, -1, codes - 2)
        replace_labels(DataSource(path, None, specs, options), output := f"out.{extension}", labels, imputed_labels)
        data = read_data(DataSource(output, None, specs, options))
        assert data.label_names == tuple(names)
        assert data.labels.tolist() == labels.tolist()
        assert data.completed_labels.tolist() == np.maximum(labels, imputed_labels).tolist()

    check_round_trip()


@pytest.mark.parametrize("extension", [*EXTENSIONS, "tsv", "arff"])
def test_dataset_round_trips_with_provenance(extension):
    Path("in.csv").write_text(
        "size,kind,day,note,a,b,mlinc_weight,mlinc_imputed\n"
        "0.1,u,2024-01-31 08:30:00,'=SUM(A1),1,0,2,b=0\n,u,1850-01-01,_x0041_ <é>\v&,,1,1,\n-3,v,,,0,1,0.5,a=0; b=1\n"
    )
    expected = read_data(DataSource("in.csv", labels=["a,b"]))
    write_data(expected, output := f"out.{extension}")
    first_bytes = Path(output).read_bytes()
    actual = read_data(DataSource(output, labels=["a,b"]))
    assert actual.columns == expected.columns
    assert actual.texts["note"].tolist() == ["=SUM(A1)", "_x0041_ <é>\v&", None]
    for name in ("features", "labels", "imputed_labels", "weights"):
        np.testing.assert_array_equal(getattr(actual, name), getattr(expected, name))
    write_data(expected, output)
    assert Path(output).read_bytes() == first_bytes


@pytest.mark.parametrize(
    ("note", "output", "expected"), [("plain", "o.csv", False), ("naïve", "o.csv", True), ("naïve", "o.tsv", False)]
)
def test_byte_order_mark_only_where_excel_needs_it(note, output, expected):
    Path("in.csv").write_text("note,a\n" + "plain,1\n" * 70_000 + f"{note},\n")
    source = DataSource("in.csv", labels=["a"])
    write_data(read_data(source), output)
    assert (
        Path(output).read_bytes().count(codecs.BOM_UTF8)
        == Path(output).read_bytes().startswith(codecs.BOM_UTF8)
        == expected
    )


def test_byte_order_mark_is_not_doubled():
    Path("in.csv").write_bytes(content := codecs.BOM_UTF8 + '"é",a\n1,1\n'.encode())
    replace_labels(DataSource("in.csv", labels=["a"]), "out.csv", [[1]])
    assert Path("out.csv").read_bytes() == content


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_row_subsets_keep_every_column(extension):
    with open_data(DataSource(save_frame(FRAME, f"in.{extension}"), labels=["a,b"]), replayable=True) as reader:
        write_row_subsets(reader, [(f"one.{extension}", np.array([2, 1])), ("two.arff", np.array([0]))])
    expected = FRAME.iloc[[2, 1]].reset_index(drop=True)
    pd.testing.assert_frame_equal(READERS[extension](f"one.{extension}"), expected, check_dtype=False)
    assert read_data(DataSource("two.arff")).labels.tolist() == [[1, -1]]


def test_failed_subset_leaves_no_file():
    Path("in.csv").write_text(f"note,a\n{'x' * 40_000},1\nshort,0\n")
    with (
        open_data(DataSource("in.csv", labels=["a"]), replayable=True) as reader,
        pytest.raises(DataError, match="32,767"),
    ):
        write_row_subsets(reader, [("one.csv", np.array([1])), ("two.xlsx", np.array([0]))])
    assert [path.name for path in Path().iterdir()] == ["in.csv"]


@pytest.mark.parametrize("output", ["out.ods", "out.xls", "out.xlsm", "out.svm", "out.feather.gz"])
def test_unwritable_extension_is_a_usage_error(output):
    with pytest.raises(UsageError, match=r"\.xlsx"):
        write_data(read_data(DataSource(save_frame(FRAME, "in.csv"), labels=["a"])), output)
