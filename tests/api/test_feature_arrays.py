"""`Dataset.X` of files whose nominal columns have different codes."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import mlincomplete as ml

LABELS = ["is_red", "is_large"]
ALL_COLOURS = ["blue", "green", "red"]


def make_table(colours):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"colour": np.resize(colours, 90), "size": rng.integers(0, 4, 90) + 0.5})
    return table.assign(is_red=1 * (table["colour"] == "red"), is_large=1 * (table["size"] > 2))


@pytest.fixture
def read_table(tmp_path):
    def write_and_read(table, **options):
        table.to_csv(tmp_path / "table.csv", index=False)
        return ml.read(tmp_path / "table.csv", labels=LABELS, **options)

    return write_and_read


def fit_tree(X, Y):
    return ml.Classifier(make_pipeline(StandardScaler(), DecisionTreeClassifier())).fit(X, Y)


@pytest.mark.parametrize(
    "select",
    [
        lambda X: X,
        lambda X: X[np.arange(90)],
        lambda X: X[:, [0, 1]].astype(np.float32).copy(),
        lambda X: np.vstack(train_test_split(X, shuffle=False)),
        lambda X: pickle.loads(pickle.dumps(copy.deepcopy(X))),
    ],
)
@pytest.mark.parametrize("column_order", [["colour", "size"], ["size", "colour"]])
def test_codes_are_matched_by_value(read_table, select, column_order):
    training = read_table(make_table(ALL_COLOURS))
    test = read_table(make_table(["red", "green"])[column_order + LABELS])
    np.testing.assert_array_equal(fit_tree(select(training.X), training.Y).predict(select(test.X)), test.Y)


def test_saved_model_matches_codes_by_value(read_table, tmp_path):
    training, test = read_table(make_table(ALL_COLOURS)), read_table(make_table(["red", "green"]))
    ml.train(ml.dataset_from_arrays(training.X, training.Y), "mlknn").save(tmp_path / "model.npz")
    np.testing.assert_array_equal(
        ml.load(tmp_path / "model.npz").predict(ml.dataset_from_arrays(test.X)).chosen, test.Y
    )


def test_frame_and_array_are_interchangeable(read_table):
    tables = make_table(ALL_COLOURS), make_table(["red", "green"])
    training, test = map(read_table, tables)
    frames = [table.drop(columns=LABELS) for table in tables]
    np.testing.assert_array_equal(fit_tree(training.X, training.Y).predict(frames[1]), test.Y)
    np.testing.assert_array_equal(fit_tree(frames[0], training.Y).predict(test.X), test.Y)


def test_sparse_codes_are_matched_by_value(tmp_path):
    datasets = []
    for colours in (ALL_COLOURS, ALL_COLOURS[::-1]):
        header = f"@relation 'r: -C 1'\n@attribute is_red {{0,1}}\n@attribute colour {{{','.join(colours)}}}\n@data\n"
        (tmp_path / "data.arff").write_text(header + "{0 1,1 red}\n{1 blue}\n{1 green}\n" * 10)
        datasets.append(ml.read(tmp_path / "data.arff"))
    training, test = datasets
    assert test.X.format == "csr"
    np.testing.assert_array_equal(fit_tree(training.X, training.Y).predict(test.X[:9]), test.Y[:9])


def test_plain_and_modified_arrays_are_taken_as_training_codes(read_table):
    training, test = read_table(make_table(ALL_COLOURS)), read_table(make_table(["red", "green"]))
    classifier = fit_tree(training.X, training.Y)
    np.testing.assert_array_equal(classifier.predict(np.asarray(training.X)), training.Y)
    test.X[:, 0] = [training.columns[0].values.index(test.columns[0].values[int(code)]) for code in test.X[:, 0]]
    np.testing.assert_array_equal(classifier.predict(test.X), test.Y)


def test_arithmetic_gives_plain_arrays(read_table):
    X = read_table(make_table(ALL_COLOURS)).X
    assert (type(X + 1), type(X.mean(axis=0)), type(X.sum())) == (np.ndarray, np.ndarray, np.float64)


def test_lost_values_and_conflicting_codes_are_refused(read_table):
    training = read_table(make_table(ALL_COLOURS))
    with pytest.raises(ml.DataError, match="'colour'.*data frame"):
        fit_tree(training.X, training.Y).predict(read_table(make_table(ALL_COLOURS), text=["colour"]).X)
    with pytest.raises(ml.DataError, match="different codes for column 'colour'"):
        np.vstack([training.X, read_table(make_table(["red", "green"])).X])
