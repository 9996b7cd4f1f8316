"""Match the rows of saved predictions to the rows of the ground truth."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from mlincomplete.dataset.dataset import Column, Dataset
from mlincomplete.dataset.hashing import hash_recoded_rows
from mlincomplete.numerics.arrays import POSITIVE, UNKNOWN, Array
from mlincomplete.support.errors import DataError

ROW_NUMBER_COLUMN = "row"
_MISSING_FIELDS = {"", "?", "na", "n/a", "#n/a", "nan", "null", "none"}
MIN_LOG_ORDER_COUNT = 20  # a column with e^20 distinct orders is not sorted by chance
MIN_EXPECTED_Z = 6.0  # of the scores' covariance with the truth; below it, a shuffle cannot be told from weak scores
MAX_CHANCE_Z = 3.0
MAX_CHANCE_FRACTION = 0.25  # of the covariance that calibrated scores would have
MAX_TESTED_LABELS = 64
MAX_UNIFORM_DISTANCE = 2.0  # Kolmogorov-Smirnov statistic, times the square root of the sample size


def build_key_dataset(fields_by_name: Mapping[str, Sequence[str]], data: Dataset) -> Dataset:
    """Return the text columns of a predictions file that can be compared with those of `data`."""
    columns = {ROW_NUMBER_COLUMN: Column(ROW_NUMBER_COLUMN)} | {column.name: column for column in data.columns}
    texts = {}
    for name in (name for name in fields_by_name if name in columns):
        column = columns[name]
        valid_values = set(data.texts[name] if column.kind == "string" else column.values)
        stripped = (field if field in valid_values else field.strip() for field in fields_by_name[name])
        cells = [None if cell.lower() in _MISSING_FIELDS and cell not in valid_values else cell for cell in stripped]
        if column.kind in ("string", "nominal") or (column.kind == "numeric" and _are_numbers(cells)):
            texts[name] = np.array(cells, object)
    key_columns = tuple(Column(name, "string") for name in texts)
    features = np.zeros((len(data), len(texts)))
    return Dataset(key_columns, features, data.label_names, data.labels, texts=texts, source="the predictions")


def _are_numbers(cells: Sequence[str | None]) -> bool:
    try:
        np.array(cells, np.float64)
    except ValueError:
        return False
    return True


def match_rows(keys: Dataset, outputs: Array, label_names: Sequence[str], data: Dataset) -> Array | None:
    """Return the index of the prediction for each row of `data`, or None if the rows are in the same order.

    keys: the columns of the predictions that are neither labels nor scores.
    outputs: (row_count, output_count), their labels and any scores. The last columns are those of `label_names`.
    """
    key_names = {column.name for column in keys.columns}
    columns = [column for column in data.columns if column.name in key_names]
    if ROW_NUMBER_COLUMN in key_names - {column.name for column in columns}:
        columns = [Column(ROW_NUMBER_COLUMN)]
        data = replace(data, columns=tuple(columns), features=np.arange(1.0, len(data) + 1)[:, None], texts={})
    for precision in (None, np.float32):  # a program that sorts a file may also round its numbers
        actual, expected = (hash_recoded_rows(part, columns, precision) for part in (keys, data))
        if np.array_equal(np.sort(actual), np.sort(expected)):
            break
    else:
        is_unmatched = ~np.isin(actual, expected)
        row_index = (is_unmatched if is_unmatched.any() else actual != expected).argmax()
        raise DataError(
            f"row {row_index + 1} of {keys.source} has other features than the rows of {data.source} "
            f"({', '.join(column.name for column in columns[:3])}{', ...' * (len(columns) > 3)}); "
            "run `mlinc predict` on the file that holds the truth"
        )
    order = np.argsort(actual, kind="stable")
    has_equal_keys = actual[order[1:]] == actual[order[:-1]]
    is_ambiguous = not np.allclose(outputs[order[1:][has_equal_keys]], outputs[order[:-1][has_equal_keys]], atol=1e-5)
    is_in_order = np.array_equal(actual, expected)
    problem = None
    if is_ambiguous and not is_in_order:
        problem = "are reordered"
    elif is_ambiguous and _is_sorted_by_output(outputs, data.labels):
        problem = "are sorted by a score or label"
    elif is_ambiguous and _seems_shuffled(outputs[:, -len(label_names) :], data.select_labels(label_names)):
        problem = "seem to be shuffled, as they agree with the truth no more than by chance"
    if problem:
        raise DataError(
            f"the rows of {keys.source} {problem}, and no column "
            f"identifies them in {data.source}; give the predictions in the original order, or with an identifier "
            f"column, or with a column {ROW_NUMBER_COLUMN!r} of row numbers from 1"
        )
    if is_in_order:
        return None
    matches = np.empty_like(order)
    matches[np.argsort(expected, kind="stable")] = order
    return matches


def _is_sorted_by_output(outputs: Array, labels: Array) -> bool:
    """Return whether a column of `outputs` is in an order that neither chance nor the order of `labels` explains."""
    is_truth_sorted = bool(_find_sorted_columns(labels).any())
    for column in outputs.T[_find_sorted_columns(outputs)]:
        counts = np.unique(column, return_counts=True)[1].tolist()
        log_order_count = math.lgamma(len(column) + 1) - sum(math.lgamma(count + 1) for count in counts)
        if log_order_count >= MIN_LOG_ORDER_COUNT and not (is_truth_sorted and len(counts) == 2):
            return True
    return False


def _seems_shuffled(scores: Array, labels: Array) -> bool:
    """Return whether `scores` claim a clear association with `labels`, both (row_count, label_count), and have none.

    The variance of their covariance is exact over permutations of the rows.
    """
    columns = np.argsort(-scores.var(axis=0) * (labels != UNKNOWN).sum(axis=0), kind="stable")[:MAX_TESTED_LABELS]
    scores = scores[:, columns].astype(np.float64)
    distance = np.abs(np.sort(scores, axis=None) - np.linspace(0, 1, scores.size)).max()
    if distance * math.sqrt(scores.size) < MAX_UNIFORM_DISTANCE:
        return False  # a random baseline, whose order means nothing
    is_known = labels[:, columns] != UNKNOWN
    is_positive = labels[:, columns] == POSITIVE
    residuals = is_known * (is_positive - is_positive.sum(axis=0) / np.maximum(is_known.sum(axis=0), 1))
    scores -= scores.mean(axis=0)
    deviation = math.sqrt(max(((scores.T @ scores) * (residuals.T @ residuals)).sum(), 0) / (len(scores) - 1))
    expected = np.square(scores)[is_known].sum()
    actual = abs((scores * residuals).sum())
    is_chance = actual < min(MAX_CHANCE_Z * deviation, MAX_CHANCE_FRACTION * expected)
    return bool(is_chance and expected > MIN_EXPECTED_Z * deviation)


def _find_sorted_columns(values: Array) -> Array:
    """Return bool (column_count,): whether each column is monotonic and not constant."""
    return np.asarray((values[1:] > values[:-1]).any(axis=0) != (values[1:] < values[:-1]).any(axis=0))
