import csv
import io
from pathlib import Path

import numpy as np
import pytest
from toy import make_toy_arrays

from mlincomplete.formats.arff import read_arff

FAST_METHOD = "--method", "mlknn"
ARFF_TEXT = """% a comment
@relation r
@attribute x numeric
@attribute sea {0,1}
@attribute =beach {0,1}
@data
1.50,1,?
2e0,?,?
3,0,?
"""


@pytest.fixture
def y_true(mlinc):
    """Write d.arff, whose text column and one label have formula prefixes, and return its true labels."""
    features, labels, y_true = make_toy_arrays(row_count=60, feature_count=3, label_count=3, unknown_rate=0.7)
    rows = [
        [f"@row {row_number}", *x, *y] for row_number, (x, y) in enumerate(zip(features.tolist(), labels.tolist()), 1)
    ]
    with open("d.csv", "w", newline="") as file:
        csv.writer(file).writerows([["name", "a", "label", "c", "p", "q", "=r"], *rows])
    mlinc("convert", "d.csv", "--labels", 3, "-o", "d.arff")
    return y_true.astype(int)


def run_suggest(mlinc, *options, arff="d.arff"):
    return list(csv.DictReader(io.StringIO(mlinc("suggest", "--arff", arff, *options).stdout)))


def get_cell_index(query):
    return int(query["row"]) - 1, ["p", "q", "'=r"].index(query["label"])


def write_annotations(queries, y_true, path="answers.csv"):
    with open(path, "w", newline="") as file:
        writer = csv.DictWriter(file, list(queries[0]))
        writer.writeheader()
        writer.writerows({**query, "answer": ["no", "Yes"][y_true[get_cell_index(query)]]} for query in queries)


def run_merge(mlinc, answers, *options, status=0):
    Path("a.csv").write_text(answers)
    return mlinc("merge", "--labels", 2, "--answers", "a.csv", *options, input=ARFF_TEXT, status=status)


def test_suggest_and_merge_label_exactly_the_queried_cells(mlinc, y_true):
    expected = read_arff("d.arff").labels
    queries = run_suggest(mlinc, "--count", 30, "--show", "label", *FAST_METHOD)
    assert list(queries[0]) == ["row", "label", "answer", "name", "label (in the data)", "probability", "hash"]
    assert len(set(map(get_cell_index, queries))) == 30
    for query in queries:
        assert (expected[get_cell_index(query)], query["answer"]) == (-1, "")
        assert query["name"] == f"'@row {query['row']}" and 0 <= float(query["probability"]) <= 1
        expected[get_cell_index(query)] = y_true[get_cell_index(query)]
    write_annotations(queries, y_true)
    mlinc("merge", "--arff", "d.arff", "--answers", "answers.csv", "-o", "d.arff")
    np.testing.assert_array_equal(read_arff("d.arff").labels, expected)


def test_by_rows_queries_every_unknown_cell(mlinc, y_true):
    cells = list(map(get_cell_index, run_suggest(mlinc, "--count", 5, "--by", "rows", *FAST_METHOD)))
    rows = {row for row, _ in cells}
    labels = read_arff("d.arff").labels
    assert len(rows) == 5
    assert sorted(cells) == [(row, label) for row, label in np.argwhere(labels < 0).tolist() if row in rows]


def test_saved_model_gives_same_queries_for_any_jobs(mlinc, y_true):
    mlinc("train", "--arff", "d.arff", *FAST_METHOD)
    assert run_suggest(mlinc, "--model", "model.npz", "--jobs", 2) == run_suggest(mlinc, *FAST_METHOD, "--jobs", 1)
    mlinc("suggest", "--arff", "d.arff", "--model", "model.npz", *FAST_METHOD, status=2)


def test_count_may_exceed_unknown_cells(mlinc, y_true):
    write_annotations(run_suggest(mlinc, "--count", 10**12, *FAST_METHOD), y_true)
    mlinc("merge", "--arff", "d.arff", "--answers", "answers.csv", "-o", "d.arff")
    np.testing.assert_array_equal(read_arff("d.arff").labels, y_true)
    assert run_suggest(mlinc) == []


def test_cold_start_queries_cover_every_label(mlinc, y_true):
    mlinc("remove-labels", "--rate", 1, "--arff", "d.arff", "-o", "none.arff")
    queries = run_suggest(mlinc, "--count", 12, arff="none.arff")
    assert np.bincount([get_cell_index(query)[1] for query in queries]).tolist() == [4, 4, 4]
    assert {query["probability"] for query in queries} == {""}


def test_cells_implied_by_hierarchy_are_not_queried(mlinc):
    Path("n.xml").write_text('<labels><label name="sea"><label name="=beach"/></label></labels>')
    Path("n.arff").write_text(ARFF_TEXT)
    assert "3" not in [query["row"] for query in run_suggest(mlinc, *FAST_METHOD, arff="n.arff")]
    Path("a.csv").write_text("row,label,answer\n3,=beach,yes\n")
    error = mlinc("merge", "--arff", "n.arff", "--answers", "a.csv", status=1).stderr
    assert "row 3 would have '=beach' without its parent 'sea'" in error


def test_zero_weight_rows_are_not_queried(mlinc):
    Path("w.arff").write_text(ARFF_TEXT.replace("2e0,?,?", "2e0,?,?,{0}"))
    assert sorted(query["row"] for query in run_suggest(mlinc, "--labels", 2, *FAST_METHOD, arff="w.arff")) == [
        "1",
        "3",
    ]


def test_suggest_preserves_input_and_unmerged_annotations(mlinc, y_true):
    mlinc("suggest", "--arff", "d.arff", "-o", "d.arff", status=2)
    mlinc("suggest", "--data", "d.csv", "--xml", "d.xml", "-o", "d.csv", status=1)
    arguments = "suggest", "--arff", "d.arff", "--count", 5, "-o", "q.csv", *FAST_METHOD
    write_annotations(run_suggest(mlinc, "--count", 5, *FAST_METHOD), y_true, "q.csv")
    answered = Path("q.csv").read_bytes()
    assert "kept in q.csv.1.bak" in mlinc(*arguments).stderr
    assert Path("q.csv.1.bak").read_bytes() == answered
    Path("q.csv").write_bytes(answered)
    mlinc("merge", "--arff", "d.arff", "--answers", "q.csv", "-o", "d.arff")
    assert "kept" not in mlinc(*arguments).stderr


def test_reordered_rows_are_rejected_or_matched_by_hash(mlinc, y_true):
    queries = run_suggest(mlinc, "--count", 8, *FAST_METHOD)
    write_annotations(queries, y_true)
    header, *rows = Path("d.csv").read_text().splitlines(True)
    Path("r.csv").write_text("".join([header, *rows[::-1]]))
    mlinc("convert", "r.csv", "--labels", 3, "-o", "r.arff")
    before = Path("r.arff").read_bytes()
    arguments = "merge", "--arff", "r.arff", "--answers", "answers.csv", "-o", "r.arff"
    row_numbers = sorted({int(query["row"]) for query in queries})
    assert (
        f"at rows {', '.join(map(str, row_numbers))}, so the data was re-sorted" in mlinc(*arguments, status=1).stderr
    )
    assert Path("r.arff").read_bytes() == before
    assert "applied regardless" in mlinc(*arguments[:-2], "--overwrite").stderr
    mlinc(*arguments, "--follow-hashes")
    mlinc("merge", "--arff", "d.arff", "--answers", "answers.csv", "-o", "d.arff")
    np.testing.assert_array_equal(read_arff("r.arff").labels[::-1], read_arff("d.arff").labels)


@pytest.mark.parametrize(
    "answers",
    [
        "row,label,answer\n1,'=beach,1\n2,sea,0\n2,=beach,\n1,sea,1\n",
        "\ufeffRound 1;;;\r\nNote;Answer;Label;Row\r\nsure;TRUE;=Beach;1,0\r\n;;;\r\n;no ; sea;2\r\n;?;=beach;2\r\n",
        "row,label,answer,hash\n1,=beach,yes\n2,sea,no\n2,sea,no\n",
    ],
)
def test_merge_changes_only_annotated_cells(mlinc, answers):
    merged = run_merge(mlinc, answers).stdout
    assert ARFF_TEXT.replace("1.50,1,?", "1.50,1,1").replace("2e0,?", "2e0,0") in merged


def test_conflicting_annotation_requires_overwrite(mlinc):
    answers = "row,label,answer\n1,sea,no\n3,sea,yes\n"
    result = run_merge(mlinc, answers, status=1)
    assert "row 1, 'sea' is 1; row 3, 'sea' is 0" in result.stderr and not result.stdout
    assert "1.50,0,?\n2e0,?,?\n3,1,?\n" in run_merge(mlinc, answers, "--overwrite").stdout


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("2,sea,maybe", "line 2, column 'answer': 'maybe' is not an answer"),
        ("two,sea,1", "'two' is not a row number"),
        ("0,sea,1", "there is no row 0"),
        ("4,sea,1", "there is no row 4"),
        ("2,lake,1", "no label 'lake'"),
        ("2,sea,1\n2,sea,0", "line 3: row 2, label 'sea' has the opposite answer on line 2"),
    ],
)
def test_invalid_annotations_are_rejected_despite_overwrite(mlinc, rows, message):
    assert message in run_merge(mlinc, f"row,label,answer\n{rows}\n", "--overwrite", status=1).stderr


def test_merge_validates_annotation_file(mlinc):
    assert "no column 'answer'" in run_merge(mlinc, "row,label,reply\n2,sea,1\n", status=1).stderr
    assert "has no answers" in run_merge(mlinc, "row,label,answer\n2,sea,\n").stderr
    run_merge(mlinc, "row,label,answer\n2,sea,1\n", "-o", "a.csv", status=1)
    mlinc("merge", "--answers", "-", input=ARFF_TEXT, status=2)
