"""Decide which columns are prose, categories or identifiers. Training on an identifier would only leak row order."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice

import numpy as np

from mlincomplete.dataset.dataset import Column, Dataset
from mlincomplete.numerics.arrays import Array, is_sparse, to_dense

MIN_CATEGORY_ROWS = 5  # a rarer value of a string column may be personal, and is never stored
_NAME_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_IDENTIFIER_WORDS = {"id", "ids", "identifier", "uid", "uuid", "guid", "rowid", "rownum", "serial", "accession"}
_IDENTIFIER_NAMES = {"row", "index", "idx", "key", "no", "nr", "number", "name", "row number", "row index", "unnamed"}
# A URL, or an ASCII token with a digit, an underscore, or a separator of addresses, paths or file names inside it.
_CODE = re.compile(r"\w+://.*|(?=[!-~]*$).*(?:[0-9_]|\w[@/\\.]\w).*")
# A number that is no code, as it has a currency, a fraction, a percent sign or a unit.
_QUANTITY = re.compile(
    r"(?![-+]?[0-9]+\Z)[-+]?(?:[$€£¥] ?)?-?[0-9]+(?:,[0-9]+)*(?:\.[0-9]+)?(?: ?[%$€£]| [^\s0-9]{1,5})?"
)
_MIN_ROWS = 20  # with fewer, values may all differ by chance
_MIN_DISTINCT_FRACTION = 0.9
_MIN_NAMED_DISTINCT_FRACTION = 0.5  # of a column with the name of an identifier
_MIN_CATEGORY_COVERAGE = 0.2  # of the cells, by values that occur in MIN_CATEGORY_ROWS rows
_MAX_NAME_WORDS = 3
_MIN_SENTENCE_BYTES = 20  # the mean UTF-8 length of the values of a nominal column that is read as prose
_MIN_SENTENCE_VALUES = 10
_SAMPLE_SIZE = 256
_MAX_SAMPLE_LENGTH = 200


def find_display_columns(data: Dataset) -> list[str]:
    """Return the names of the columns by which a person recognises a row: texts and identifiers, in file order."""
    unlearnable = set(find_unlearnable_columns(data))
    return [
        column.name
        for column in data.columns
        if column.name in unlearnable or column.kind == "string" or is_prose_column(data, column)
    ]


def find_unlearnable_columns(data: Dataset) -> list[str]:
    """Return the names of the identifier columns and the empty string columns, in file order."""
    indices = [
        index
        for index, column in enumerate(data.columns)
        if column.kind == "string"
        and not (is_prose_column(data, column) or find_string_categories(data.texts[column.name]))
    ]
    if not data.is_in_memory:
        indices += _find_integer_identifiers(data)
    return [data.columns[index].name for index in sorted(indices)]


def is_prose_column(data: Dataset, column: Column) -> bool:
    """Return whether `column` is free text. A nominal column is, if its values are many and sentence-like."""
    if column.kind == "nominal":
        values = column.values
        return (
            len(values) > _MIN_SENTENCE_VALUES
            and sum(len(value.encode(errors="replace")) for value in values) >= _MIN_SENTENCE_BYTES * len(values)
            and _is_prose(column.name, values)
        )
    return column.kind == "string" and _is_prose(column.name, [cell for cell in data.texts[column.name] if cell])


def is_quantity_column(data: Dataset, name: str) -> bool:
    """Return whether the string column `name` mostly holds measurements such as `1.5`, `$1,200` or `3 km`."""
    sample = [cell[:_MAX_SAMPLE_LENGTH] for cell in islice(filter(None, data.texts[name]), _SAMPLE_SIZE)]
    quantity_count = sum(bool(_QUANTITY.fullmatch(cell.strip())) for cell in sample)
    return len(sample) >= _MIN_ROWS and 2 * quantity_count > len(sample) and not _has_identifier_name(name)


def find_string_categories(cells: Array) -> list[str]:
    """Return the frequent values of a string column, or [] if they cover too few of its cells for a category."""
    counts = Counter(filter(None, cells))
    values = sorted(value for value, count in counts.items() if count >= MIN_CATEGORY_ROWS)
    return values if sum(map(counts.__getitem__, values)) >= _MIN_CATEGORY_COVERAGE * counts.total() else []


def _is_prose(column_name: str, cells: Sequence[str]) -> bool:
    """Prose has words in most cells, and they vary: `Order 17`, `Order 18` is a column of identifiers."""
    sample = [cells[int(index)] for index in np.random.default_rng(0).permutation(len(cells))[:_SAMPLE_SIZE]]
    cell_words = [
        tuple(
            token
            for token in cell[:_MAX_SAMPLE_LENGTH].split()
            if not _CODE.fullmatch(token) and any(map(str.isalpha, token))
        )
        for cell in sample
    ]
    cell_words = list(filter(None, cell_words))
    if 2 * len(cell_words) <= len(sample) or len(set(cell_words)) < 2:
        return False
    return not (
        _has_identifier_name(column_name)
        and np.median(list(map(len, cell_words))) <= _MAX_NAME_WORDS
        and len(set(sample)) >= _MIN_NAMED_DISTINCT_FRACTION * len(sample)
    )


def _find_integer_identifiers(data: Dataset) -> list[int]:
    """Return the indices of the numeric and nominal identifier columns. A few repeats and blanks are allowed."""
    indices = []
    shuffled_counters = []
    for index in _find_candidate_columns(data):
        column = data.columns[index]
        values = to_dense(data.features[:, [index]]).ravel()
        values = values[~np.isnan(values)]
        if column.kind == "date" or (values != np.floor(values)).any() or is_prose_column(data, column):
            continue
        distinct_count = len(np.unique(values))
        repeat_count = len(values) - distinct_count
        is_long = len(values) >= _MIN_ROWS
        if _has_identifier_name(column.name):
            if distinct_count >= (_MIN_NAMED_DISTINCT_FRACTION if is_long else 1) * len(values):
                indices.append(index)
        elif distinct_count >= _MIN_DISTINCT_FRACTION * len(values):
            is_sequential = len(values) > 3 and (np.diff(values) == 1).mean() >= 2 * distinct_count / len(values) - 1
            if is_sequential or (column.kind == "nominal" and is_long):
                indices.append(index)
            elif is_long and len(values) ** 2 / 2 > np.ptp(values) * (10 + 4 * repeat_count):
                shuffled_counters.append(index)  # random measurements in so narrow a range would repeat far more often
    return indices + shuffled_counters if len(shuffled_counters) == 1 else indices  # several such columns are ranks


def _has_identifier_name(name: str) -> bool:
    words = [word.lower() for word in _NAME_WORD.findall(name)]
    return bool(_IDENTIFIER_WORDS.intersection(words)) or " ".join(words) in _IDENTIFIER_NAMES


def _find_candidate_columns(data: Dataset) -> list[int]:
    """Return the indices of the columns whose first values are integers and mostly distinct."""
    if len(data) < 3:
        return []
    head = data.features[:_SAMPLE_SIZE]
    candidates = np.arange(len(data.columns))
    if is_sparse(head):
        candidates = np.flatnonzero(np.bincount(head.indices, minlength=head.shape[1]) >= head.shape[0] // 2)
        head = head[:, candidates].toarray()
    head = np.sort(head, axis=0)
    is_integer = (((head == np.floor(head)) & (np.abs(head) < 2.0**64)) | np.isnan(head)).all(axis=0)
    distinct_fractions = (np.count_nonzero(head[1:] > head[:-1], axis=0) + 1) / len(head)
    is_candidate = is_integer & (distinct_fractions >= _MIN_NAMED_DISTINCT_FRACTION)
    return [
        index
        for index, fraction in zip(candidates[is_candidate].tolist(), distinct_fractions[is_candidate])
        if fraction >= 0.8 or _has_identifier_name(data.columns[index].name)
    ]
