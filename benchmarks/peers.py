"""Each command's job as a user would script it with liac-arff, scikit-learn, scipy, polars and pandas.

Usage: peers.py JOB LABEL_COUNT EXTENSION, in a directory that inputs.py wrote.
The last LABEL_COUNT columns are the labels.
"""

import csv
import json
import pickle
import sys

lazy import arff
lazy import numpy as np
lazy import pandas as pd
lazy import polars as pl
lazy from scipy import stats
lazy from scipy.sparse import csr_array
lazy from sklearn import metrics
lazy from sklearn.neighbors import NearestNeighbors
lazy from sklearn.neural_network import MLPClassifier


def load_arff(path, encode=False):
    with open(path) as file:
        sparse = next(file for line in file if line.startswith("@data")).readline().startswith("{")
        file.seek(0)
        return arff.load(file, encode, arff.LOD if sparse else arff.DENSE), sparse


def load_arrays(path):
    table, sparse = load_arff(path, encode=True)
    if not sparse:
        cells = np.array(table["data"], float)
        X = cells[:, :-LABEL_COUNT]
        Y = cells[:, -LABEL_COUNT:]
        if isinstance(values := table["attributes"][0][1], list):
            X = np.eye(len(values))[X.astype(int)].reshape(len(X), -1)
        return X.astype(np.float32), Y

    rows = table["data"]
    values = np.array([value for row in rows for value in row.values()], np.float32)
    columns = [column for row in rows for column in row]
    indptr = np.cumsum([0, *map(len, rows)])
    cells = csr_array((values, np.int32(columns), np.int32(indptr)), shape=(len(rows), len(table["attributes"])))
    return cells[:, :-LABEL_COUNT], cells[:, -LABEL_COUNT:].toarray()


def write_arff(table, path):
    with open(path, "w") as file:
        arff.dump(table, file)


def count_rows():
    print(len(load_arff("data.arff", encode=True)[0]["data"]))


def split_rows():
    table = load_arff("data.arff")[0]
    rows = [table["data"][index] for index in np.random.default_rng(0).permutation(len(table["data"]))]
    write_arff(table | {"data": rows[len(rows) // 4 :]}, "peer-train")
    write_arff(table | {"data": rows[: len(rows) // 4]}, "peer-test")


def remove_labels():
    table = load_arff("truth.arff")[0]
    first_label_index = len(table["attributes"]) - LABEL_COUNT
    for row, label in np.argwhere(np.random.default_rng(0).random((len(table["data"]), LABEL_COUNT)) < 0.5).tolist():
        table["data"][row][first_label_index + label] = None
    write_arff(table, "peer-out")


def merge_answers():
    table = load_arff("data.arff")[0]
    column_indices = {name: index for index, (name, _) in enumerate(table["attributes"])}
    with open("answers.csv") as file:
        for answer in csv.DictReader(file):
            table["data"][int(answer["row"]) - 1][column_indices[answer["label"]]] = answer["answer"]
    write_arff(table, "peer-out")


def convert_to_csv():
    table, sparse = load_arff("data.arff")
    with open("peer-out", "w") as file:
        writer = csv.DictWriter(file, range(len(table["attributes"])), "0") if sparse else csv.writer(file)
        writer.writerows(table["data"])


def convert_from_csv():
    with open("data.csv") as file:
        names, *rows = csv.reader(file)
    rows = [[None if cell in ("", "?") else cell for cell in row] for row in rows]
    write_arff({"relation": "data", "attributes": [(name, "NUMERIC") for name in names], "data": rows}, "peer-out")


def fit_network():
    """One hidden layer of 128 units for 20 epochs. It has no mask, so unknown is negative."""
    X, Y = load_arrays("data.arff")
    model = MLPClassifier((128,), batch_size=128, max_iter=20, n_iter_no_change=20).fit(X, np.nan_to_num(Y))
    with open("peer-model", "wb") as file:
        pickle.dump(model, file)


def search_neighbours():
    NearestNeighbors(algorithm="brute").fit(load_arrays("data.arff")[0]).kneighbors()


def predict_scores(X):
    with open("peer-model", "rb") as file:
        return pickle.load(file).predict_proba(X)


def predict():
    names = [f"y{index}" for index in range(LABEL_COUNT)]
    with open("peer-out", "w") as file:
        for row in predict_scores(load_arrays("data.arff")[0]).tolist():
            line = {"labels": [name for name, p in zip(names, row) if p > 0.5], "scores": dict(zip(names, row))}
            print(json.dumps(line), file=file)


def compute_all_metrics(y_true, scores):
    predicted = scores > 0.5
    metrics.hamming_loss(y_true, predicted)
    metrics.jaccard_score(y_true, predicted, average="samples", zero_division=0)
    for average in ("samples", "micro", "macro"):
        metrics.precision_recall_fscore_support(y_true, predicted, average=average, zero_division=0)
    for ranking in (metrics.coverage_error, metrics.label_ranking_loss, metrics.label_ranking_average_precision_score):
        ranking(y_true, scores)
    metrics.roc_auc_score(y_true, scores)
    metrics.average_precision_score(y_true.ravel(), scores.ravel())
    metrics.log_loss(y_true.ravel(), scores.ravel())


def evaluate():
    X, Y = load_arrays("truth.arff")
    compute_all_metrics(Y, predict_scores(X))


def run_sign_flip_test(differences):
    return stats.permutation_test((differences,), np.mean, permutation_type="samples", batch=200).pvalue


def run_permutation_test():
    samples = []
    for path in ("a.json", "b.json"):
        with open(path) as file:
            samples.append(np.array(json.load(file)["pairing"]["values"]["rows"]["overall"], float))
    print(run_sign_flip_test(samples[0] - samples[1]))


def read_table():
    """Return a polars frame, or for a workbook a pandas frame, which calamine reads."""
    if EXTENSION == "xlsx":
        return pd.read_excel("data.xlsx", engine="calamine")
    return pl.read_csv("data.csv") if EXTENSION == "csv" else pl.read_parquet("data.parquet")


def write_table(frame, stem):
    if EXTENSION == "xlsx":
        frame.to_excel(f"{stem}.xlsx", index=False)
    else:
        (frame.write_csv if EXTENSION == "csv" else frame.write_parquet)(f"{stem}.{EXTENSION}")


def summarise_table():
    frame = read_table()
    print(frame[frame.columns[-LABEL_COUNT:]].describe())


def split_table():
    frame = read_table()
    frame = frame.sample(frac=1) if EXTENSION == "xlsx" else frame.sample(fraction=1, shuffle=True)
    write_table(frame[len(frame) // 4 :], "peer-train")
    write_table(frame[: len(frame) // 4], "peer-test")


def mask_table():
    frame = read_table()
    masks = zip(frame.columns[-LABEL_COUNT:], np.random.default_rng(0).random((LABEL_COUNT, len(frame))) < 0.5)
    if EXTENSION == "xlsx":
        frame = frame.assign(**{name: frame[name].mask(mask) for name, mask in masks})
    else:
        frame = frame.with_columns(frame[name].set(pl.Series(mask), None) for name, mask in masks)
    write_table(frame, "peer-out")


if __name__ == "__main__":
    LABEL_COUNT = int(sys.argv[2])
    EXTENSION = sys.argv[3]
    globals()[sys.argv[1]]()
