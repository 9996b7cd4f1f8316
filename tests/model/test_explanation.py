from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import mlincomplete as ml
from mlincomplete.model.explanation import remove_word
from mlincomplete.numerics.logistic import logit


@pytest.fixture(scope="module")
def planted():
    """Label 0 depends on columns 2 and 7 of 20. Label 2 copies label 1, which no column predicts."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 20))
    coin = rng.random(400) < 0.5
    data = ml.dataset_from_arrays(X, np.column_stack([2 * X[:, 2] - X[:, 7] > rng.logistic(0, 0.4, 400), coin, coin]))
    return data, ml.train(data)


def test_ranking_recovers_planted_columns(planted):
    data, model = planted
    features = ml.explain(data, data.label_names[0], model)["features"]
    assert [feature["name"] for feature in features[:2]] == [data.columns[2].name, data.columns[7].name]


def test_other_label_explains_its_copy(planted):
    data, model = planted
    for row in range(1, 6):
        feature = ml.explain(data, data.label_names[2], model, row=row)["features"][0]
        is_positive = data.labels[row - 1, 1] == 1
        assert (feature["kind"], feature["name"]) == ("label", data.label_names[1])
        assert (feature["effect"] > 0) == (feature["value"] == "yes") == is_positive


def test_removing_top_columns_moves_score_more_than_removing_random_ones(planted):
    data, model = planted
    names = [column.name for column in data.columns]
    rng = np.random.default_rng(0)
    rows = data.take(slice(20))
    top_removed, random_removed = rows.features.copy(), rows.features.copy()
    for row in range(20):
        features = ml.explain(data, data.label_names[0], model, row=row + 1)["features"]
        top_removed[row, [names.index(feature["name"]) for feature in features if feature["kind"] == "column"][:2]] = 0
        random_removed[row, rng.choice(20, 2, replace=False)] = 0
    original, *changed = (
        logit(model.score(replace(rows, features=X))[:, 0]) for X in (rows.features, top_removed, random_removed)
    )
    top_change, random_change = np.abs(np.array(changed) - original).mean(axis=1)
    assert top_change > 3 * random_change


def test_explanation_ignores_own_value_and_lists_nearest_labelled_rows(planted):
    data, model = planted
    data = data.take(np.r_[:50, 3, 3])
    data.labels[50, 0] = -1
    report = ml.explain(data, data.label_names[0], model, row=4)
    assert (report["similar_rows"][0]["row"], report["similar_rows"][0]["distance"]) == (52, 0)
    assert {4, 51}.isdisjoint(entry["row"] for entry in report["similar_rows"])
    blank = ml.explain(data, data.label_names[0], model, row=51)
    assert (blank["score"], blank["features"]) == (report["score"], report["features"])


def test_single_row_needs_reference(planted):
    data, model = planted
    label = data.label_names[0]
    with pytest.raises(ml.DataError, match="too few to show"):
        ml.explain(data.take(slice(1)), label, model, row=1)
    report = ml.explain(data.take(slice(1)), label, model, row=1, reference=data)
    assert report["features"] == ml.explain(data, label, model, row=1)["features"]


def test_sparse_effect_is_that_of_clearing_a_rare_column():
    X = (np.random.default_rng(0).random((600, 200)) < 0.01).astype(float)
    X[:15, 5] = 1
    data = ml.dataset_from_arrays(sparse.csr_array(X), X[:, [5]])
    model = ml.train(data, "mlp")
    feature = ml.explain(data, data.label_names[0], model, row=1)["features"][0]
    X[0, 5] = 0
    expected = logit(model.score(data)[0, 0]) - logit(model.score(replace(data, features=sparse.csr_array(X)))[0, 0])
    assert (feature["name"], feature["value"]) == (data.columns[5].name, "1")
    assert feature["effect"] == pytest.approx(expected, rel=0.1)


def test_planted_word_and_category_are_found_beside_missing_values():
    rng = np.random.default_rng(0)
    vocabulary = ["the", "parcel", "came", "today", "with", "note", "about", "my", "order", "left", "by", "door"]
    has_word = np.arange(200) % 3 == 0
    frame = pd.DataFrame(
        {
            "message": [" ".join([*rng.choice(vocabulary, 8), *["Refund!"] * int(flag)]) for flag in has_word],
            "channel": rng.choice(["phone", "mail", "web"], 200),
            "age": np.where(rng.random(200) < 0.3, np.nan, rng.normal(size=200)),
            "money": has_word,
        }
    )
    frame["call"] = frame["channel"] == "phone"
    model = ml.train(frame, labels=["money", "call"])
    for row in (1, None):
        feature = ml.explain(frame, "money", model, row=row)["features"][0]
        assert (feature["kind"], feature["name"], feature["value"]) == ("word", "message", "refund")
        assert feature["effect"] > 1
        assert ml.explain(frame, "call", model, row=row)["features"][0]["name"] == "channel"


@pytest.mark.parametrize(
    ("text", "word", "expected"),
    [("Cat, concatenate cat", "cat", ", concatenate "), ("退款。款", "款", "退。"), ("यह किताब है", "किताब", "यह  है")],
)
def test_remove_word(text, word, expected):
    assert remove_word(text, word) == expected
