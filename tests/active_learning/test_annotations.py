import csv
from dataclasses import replace

import numpy as np
import pytest

from mlincomplete.active_learning.annotations import MergeOptions, merge_annotations
from mlincomplete.dataset.dataset import Column, Dataset
from mlincomplete.formats.csv.annotation_file import (
    Annotation,
    Queries,
    build_query_columns,
    read_annotations,
    write_query_file,
)
from mlincomplete.support.errors import DataError

NAMES = ("1.1", "1.10", "007", "3-4", "true", "NA", "50%", "fig")
DATA = Dataset(
    (Column("note", "string"),),
    np.zeros((1, 1)),
    NAMES,
    np.full((1, len(NAMES)), -1, np.int8),
    texts={"note": np.array(["a text"], object)},
)


def build_columns(name):
    return build_query_columns(DATA, Queries(np.array([0]), np.array([NAMES.index(name)]), np.array([0.5]), ()))


def merge_answer(path, queried_name, saved_name, dropped_columns=()):
    columns = build_columns(queried_name) | {"label": [saved_name], "answer": ["Y"]}
    columns = {name: cells for name, cells in columns.items() if name not in dropped_columns}
    with open(path / "answers.csv", "w", newline="") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values())])
    return NAMES[merge_annotations(DATA, read_annotations(path / "answers.csv")[0], MergeOptions()).argmax()]


@pytest.mark.parametrize(
    ("name", "saved_name"),
    [
        *(("1.10", "1.1"), ("1.10", "1,1"), ("1.10", "01. Oct"), ("1.1", "1.1"), ("007", "7"), ("3-4", "04-Mar")),
        *(("3-4", "2027-03-04 00:00:00"), ("3-4", "46450"), ("true", "TRUE"), ("NA", ""), ("50%", "0.5")),
    ],
)
def test_answer_survives_a_converted_label(tmp_path, name, saved_name):
    assert merge_answer(tmp_path, name, saved_name) == name


@pytest.mark.parametrize("name", ["fig", "007", "3-4"])
def test_edited_label_overrides_the_key(tmp_path, name):
    assert merge_answer(tmp_path, "1.10", name) == name


def test_ambiguous_label_without_a_key_is_rejected(tmp_path):
    with pytest.raises(DataError, match=r"line 2: .* label:1\.10"):
        merge_answer(tmp_path, "1.10", "1.1", ["label_key"])
    for saved_name, expected in ("label:1.1", "1.1"), ("1.10", "1.10"), ("7", "007"):
        assert merge_answer(tmp_path, "1.10", saved_name, ["label_key"]) == expected


def test_questions_show_text_columns_and_need_no_key_for_words():
    columns = build_columns("fig")
    assert list(columns) == ["row", "label", "answer", "note", "probability", "hash"]
    assert columns["note"] == ["a text"]


def test_answer_replaces_an_imputed_cell_without_overwrite():
    data = replace(DATA, imputed_labels=np.ones_like(DATA.labels))
    assert merge_annotations(data, [Annotation(2, 1, "fig", 0, "")], MergeOptions()).tolist() == [[-1] * 7 + [0]]


@pytest.mark.parametrize("extension", ["csv", "xlsx", "parquet"])
def test_questions_and_answers_in_each_table_format(tmp_path, extension):
    pandas = pytest.importorskip("pandas")
    path = tmp_path / f"questions.{extension}"
    write_query_file(DATA, Queries(np.array([0]), np.array([1]), np.array([np.nan]), ()), path)
    suffix = extension.replace("xlsx", "excel")
    questions = getattr(pandas, f"read_{suffix}")(path, **({"engine": "openpyxl"} if extension == "xlsx" else {}))
    getattr(questions.assign(label=1.1, answer=True), f"to_{suffix}")(path, index=False)
    assert NAMES[merge_annotations(DATA, read_annotations(path)[0], MergeOptions()).argmax()] == "1.10"
