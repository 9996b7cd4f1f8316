from datetime import date

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import mlincomplete as ml

LABELS = ["tag_warm", "tag_large", "tag_refund"]
METHOD = "mlknn"
CONVERTERS = {
    "pandas": lambda frame: frame,
    "polars": pl.from_pandas,
    "pyarrow": lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
}


def make_tickets(row_count=120):
    """Return a frame with every column type, and its three label columns with 40% of the cells null."""
    rng = np.random.default_rng(0)
    topics = rng.choice(["refund my payment", "reset my password"], row_count)
    frame = pd.DataFrame(
        {
            "id": np.arange(row_count) + 2**60,
            "colour": pd.Categorical(rng.choice(["red", "green", "blue"], row_count), ["red", "green", "blue", "pink"]),
            "region": rng.choice(["north", "south", None], row_count),
            "size": pd.array([None, *rng.integers(50, size=row_count - 1)], "Int64"),
            "price": rng.random(row_count).round(3),
            "is_urgent": rng.random(row_count) < 0.5,
            "opened": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(9000, size=row_count), "h"),
            "message": [f"please {topic} before day {index}" for index, topic in enumerate(topics)],
        },
        index=np.arange(row_count)[::-1] * 2,
    )
    frame["tag_warm"] = (frame["colour"] == "red").astype("boolean")
    frame["tag_large"] = (frame["size"].fillna(0) > 25).astype("Int8")
    frame["tag_refund"] = np.where(topics == "refund my payment", "Yes", "No")
    frame[LABELS] = frame[LABELS].mask(rng.random((row_count, 3)) < 0.4)
    return frame


@pytest.fixture(params=CONVERTERS)
def convert(request):
    return CONVERTERS[request.param]


def get_columns(frame):
    frame = nw.from_native(frame)
    return {
        name: [None if pd.isna(value) else value for value in frame.get_column(name).to_list()]
        for name in frame.columns
    }


def test_frame_and_csv_file_give_equal_scores(convert, tmp_path):
    make_tickets().to_csv(tmp_path / "tickets.csv", index=False)
    data = ml.read(tmp_path / "tickets.csv", labels="tag_*")
    expected = ml.train(data, METHOD).score(data)
    frame = convert(make_tickets())
    assert ml.read(frame, labels=3).columns == data.columns
    np.testing.assert_array_equal(ml.train(frame, METHOD, labels="tag_*").score(frame), expected)
    features, labels = convert(make_tickets().drop(columns=LABELS)), convert(make_tickets()[LABELS])
    np.testing.assert_array_equal(ml.Classifier(METHOD).fit(features, labels).predict_proba(features), expected)
    np.testing.assert_array_equal(ml.train(features, METHOD, labels=labels).score(data), expected)


def test_infer_returns_same_kind_of_frame_with_types_and_observed_cells_unchanged(convert):
    frame = convert(make_tickets())
    before = get_columns(frame)
    result = ml.impute(frame, METHOD, labels=LABELS)
    after = get_columns(result.data)
    assert type(result.data) is type(frame) and get_columns(frame) == before
    assert list(after) == [*before, *(f"score:{name}" for name in LABELS), "mlinc_imputed"]
    assert nw.from_native(result.data).select(list(before)).schema == nw.from_native(frame).schema
    for name, values in before.items():
        assert all(old == new or (old is None and name in LABELS) for old, new in zip(values, after[name]))
    assert set(after["tag_refund"]) == {"Yes", "No"} and set(after["tag_large"]) == {0, 1}
    np.testing.assert_allclose(after["score:tag_warm"], result.scores[:, 0], rtol=1e-5)
    np.testing.assert_array_equal(result.is_imputed, make_tickets()[LABELS].isna())
    assert result.summary["imputed"]["positive"] + result.summary["imputed"]["negative"] == result.is_imputed.sum()


def test_pandas_index_is_kept():
    frame = make_tickets()
    frame.index = ["same"] * len(frame)
    filled = ml.infer(frame, METHOD, labels=LABELS)
    pd.testing.assert_frame_equal(filled[list(frame)].drop(columns=LABELS), frame.drop(columns=LABELS))


def test_imputed_cells_of_a_frame_are_not_observed_unless_trusted(convert):
    original = ml.read(make_tickets(), labels=LABELS)
    filled = ml.infer(convert(make_tickets()), METHOD, labels=LABELS)
    data = ml.read(filled, labels=LABELS)
    assert data.columns == original.columns
    np.testing.assert_array_equal(data.labels, original.labels)
    assert ml.train(filled, METHOD, labels=LABELS, trust_imputed=True).known_cell_count == original.labels.size
    assert get_columns(ml.infer(filled, METHOD, labels=LABELS)) == get_columns(filled)
    cautious = ml.read(ml.infer(filled, METHOD, labels=LABELS, min_confidence=0.8), labels=LABELS)
    assert 0 < cautious.imputed_cell_count < data.imputed_cell_count


def test_single_row_with_nulls_and_no_labels_is_scored_like_the_full_frame(convert):
    frame = make_tickets()
    model = ml.train(frame, METHOD, labels=LABELS)
    expected = get_columns(ml.predict(model, frame))
    row = frame.drop(columns=LABELS).iloc[:1].astype(object).assign(size=None)
    predicted = get_columns(ml.predict(model, convert(row)))
    assert [predicted[f"score:{name}"] for name in LABELS] == [expected[f"score:{name}"][:1] for name in LABELS]
    assert predicted["tag_large"] == expected["tag_large"][:1]


@pytest.mark.parametrize(
    ("values", "options", "expected"),
    [
        (pd.Categorical(["y", None, "n", "y"]), {}, {"y", "n"}),
        (pd.array([True, None, False, True], object), {}, {True, False}),
        ([1.0, np.nan, 0.0, 1.0], {}, {0, 1}),
        (["R", "?", "S", "R"], {"positive_value": "R", "negative_value": "S"}, {"R", "S"}),
        ([1, 0, -1, 1], {"negative_value": -1, "unknown_value": 0}, {1, -1}),
    ],
)
def test_label_spelling_is_kept(convert, values, options, expected):
    frame = convert(pd.DataFrame({"x": [0.1, 0.2, 0.9, 0.3], "y": values}))
    assert set(get_columns(ml.infer(frame, "random", labels="y", **options))["y"]) == expected


def test_dates_are_seconds_since_1970_in_utc():
    frame = pd.DataFrame(
        {
            "day": [date(1970, 1, 2), None],
            "moment": pd.to_datetime(["1970-01-01 02:00", None]).tz_localize("Etc/GMT-1"),
            "duration": pd.to_timedelta([90, None], "s"),
        }
    )
    np.testing.assert_array_equal(ml.dataset_from_arrays(frame).X, [[86_400, 3600, 90], [np.nan] * 3])


def test_suggest_and_merge_make_answered_cells_observed(convert):
    frame = ml.infer(convert(make_tickets()), METHOD, labels=LABELS)
    queries = ml.suggest(frame, 6, METHOD, labels=LABELS)
    assert type(queries) is type(frame) and list(get_columns(queries))[:3] == ["row", "label", "answer"]
    answers = pd.DataFrame(get_columns(queries)).assign(answer=["yes", "no", "yes", None, "", "no"])
    merged = ml.merge(frame, convert(answers), labels=LABELS)
    expected = ml.read(frame, labels=LABELS).labels.copy()
    expected[answers["row"] - 1, answers["label"].map(LABELS.index)] = [1, 0, 1, -1, -1, 0]
    np.testing.assert_array_equal(ml.read(merged, labels=LABELS).labels, expected)
    with pytest.raises(ml.DataError, match="re-sorted"):
        ml.merge(convert(make_tickets().iloc[::-1]), answers, labels=LABELS)


def test_queries_of_a_trained_model_merge_without_it(convert):
    frame = convert(make_tickets())
    queries = pd.DataFrame(get_columns(ml.suggest(frame, 2, ml.train(frame, METHOD, labels=LABELS))))
    merged = ml.merge(frame, queries.assign(answer=1), labels=LABELS)
    assert (ml.read(merged, labels=LABELS).labels != ml.read(frame, labels=LABELS).labels).sum() == 2


def test_integer_names_pandas_nulls_and_stored_index_are_read():
    frame = pd.DataFrame([[0.1, 0.5, 1], [0.2, 0.6, 0]])
    assert ml.read(frame, labels=[2]).label_names == ("2",)
    labels = make_tickets()[LABELS[:2]]
    X = np.zeros((len(labels), 1))
    np.testing.assert_array_equal(ml.dataset_from_arrays(X, labels.to_numpy()).Y, ml.dataset_from_arrays(X, labels).Y)
    shuffled = make_tickets().sample(frac=1, random_state=0)
    assert ml.read(pa.Table.from_pandas(shuffled), labels=LABELS).columns == ml.read(shuffled, labels=LABELS).columns


def test_split_and_remove_labels_return_frames(convert):
    frame = convert(make_tickets())
    training, test = ml.split(frame, 0.25, labels=LABELS)
    assert sorted(get_columns(training)["id"] + get_columns(test)["id"]) == get_columns(frame)["id"]
    masked = get_columns(ml.remove_labels(frame, 1, label="tag_refund", labels=LABELS))
    assert masked == get_columns(frame) | {"tag_refund": [None] * 120}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"tag_large": 2}, "row 1, column 'tag_large': '2' is not a label value"),
        ({"size": [[1, 2]] * 120}, "lists, records or bytes in 'size'"),
        ({"size": b"bytes"}, "lists, records or bytes in 'size'"),
    ],
)
def test_error_names_the_column(convert, changes, message):
    frame = make_tickets().assign(**changes)
    with pytest.raises(ml.DataError, match=message):
        ml.Classifier().fit(convert(frame.drop(columns=LABELS)), convert(frame[LABELS]))


@pytest.mark.parametrize("cells", [[["fig"], None, ["fig", "oak"], ["oak"]], ["fig", None, "fig;oak", "oak"]])
def test_tag_column_is_completed_in_its_own_style(convert, cells):
    frame = convert(pd.DataFrame({"x": [0.1, 0.2, 0.9, 0.3], "topics": cells}))
    filled = ml.infer(frame, "random", tags="topics", decision=ml.Decision(threshold=0))
    assert nw.from_native(filled).schema["topics"] == nw.from_native(frame).schema["topics"]
    assert nw.from_native(filled).get_column("topics").to_list()[1] == cells[2]
    np.testing.assert_array_equal(ml.read(filled, tags="topics").labels, ml.read(frame, tags="topics").labels)


def test_column_type_at_prediction_follows_the_model(convert):
    frame = pd.DataFrame({"code": ["12", "A"] * 20, "day": pd.date_range("2024-01-01", periods=40)})
    classifier = ml.Classifier(METHOD).fit(frame, frame[["code"]] == "12")
    row = frame.iloc[:1].assign(day=None)
    assert classifier.predict(convert(row)).tolist() == [[1]]


def test_invalid_frames_are_rejected():
    frame = make_tickets()
    with pytest.raises(ml.DataError, match="does not say which columns are labels"):
        ml.infer(frame)
    with pytest.raises(ml.DataError, match="distinct column names"):
        ml.train(frame.rename(columns={"price": "size"}), labels=LABELS)
    with pytest.raises(ml.DataError, match="collect a lazy frame"):
        ml.train(pl.from_pandas(frame).lazy(), labels=LABELS)
    with pytest.raises(ml.DataError, match="lacks.*'price'"):
        ml.evaluate(ml.train(frame, METHOD, labels=LABELS), frame.drop(columns="price"))


@pytest.mark.parametrize("template", ["${:,.2f}", "{:.1f}%", "{:.0f} km"])
def test_numbers_stored_as_text_are_not_dropped_as_identifiers(template):
    values = np.random.default_rng(0).random(60) * 5000
    frame = pd.DataFrame({"size": values % 7, "amount": map(template.format, values), "a": values > 2500})
    with pytest.raises(ml.DataError, match="numbers stored as text in 'amount'"):
        ml.train(frame, "mlknn", labels="a")
    assert len(ml.train(frame, "mlknn", labels="a", ignore=["amount"]).encoding.columns) == 1
    assert len(ml.train(frame.rename(columns={"amount": "paper_id"}), "mlknn", labels="a").encoding.columns) == 1
    assert sum(map(len, ml.split(frame, 0.5, labels="a"))) == 60


def test_estimator_does_not_learn_from_the_output_columns_of_infer():
    values = np.random.default_rng(0).random(60)
    frame = pd.DataFrame({"size": values, "a": np.where(np.arange(60) < 30, values > 0.5, np.nan)})
    filled = ml.infer(frame, "mlknn", labels="a")
    with pytest.raises(ml.DataError, match="'score:a', 'mlinc_imputed' are a model's output"):
        ml.Classifier("mlknn").fit(filled.drop(columns="a"), filled[["a"]])
    assert ml.train(filled, "mlknn", labels="a").known_cell_count == 30


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
@pytest.mark.parametrize(
    "convert_table",
    [pa.table, pl.from_arrow, pa.Table.to_pandas, lambda table: table.to_pandas(types_mapper=pd.ArrowDtype)],
)
def test_timestamps_and_numbers_with_nulls_are_exact(convert_table, zone, unit):
    seconds = [-86_401, None, 1_700_000_000]
    table = pa.table(
        {
            "moment": pa.array(seconds, pa.timestamp("s", zone)).cast(pa.timestamp(unit, zone)),
            "count": pa.array([2**24 + 1, None, -3], pa.int32()),
            "fraction": pa.array([None, float("nan"), 0.5], pa.float32()),
            "tag": pa.array([1, None, 0], pa.int8()),
        }
    )
    data = ml.read(convert_table(table), labels="tag")
    assert [column.kind for column in data.columns] == ["date", "numeric", "numeric"]
    np.testing.assert_array_equal(data.X, [[-86_401, 2**24 + 1, np.nan], [np.nan] * 3, [1_700_000_000, -3, 0.5]])
    assert data.labels.tolist() == [[1], [-1], [0]]
