"""Selection of an encoding for each column of a training set, by its type and its values."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from mlincomplete.dataset.dataset import Column, Dataset
from mlincomplete.dataset.identifiers import find_string_categories, is_prose_column
from mlincomplete.features.column_mapper import extract_texts
from mlincomplete.features.embeddings import SentenceEncoder
from mlincomplete.features.encoding import FeatureEncoding, compute_widths
from mlincomplete.features.text import TextEncoding
from mlincomplete.features.tfidf import MIN_DOCUMENT_FREQUENCY
from mlincomplete.numerics.arrays import Array, Matrix, is_sparse, iter_row_blocks, to_dense
from mlincomplete.numerics.logistic import select_most_frequent
from mlincomplete.support.errors import DataError
from mlincomplete.support.logging import format_list, log
from mlincomplete.support.parameters import format_parameter

MAX_SAMPLE_ROWS = 1024
MAX_SPARSE_DENSITY = 0.25
MIN_SPARSE_INPUTS = 32  # fewer inputs gain nothing from sparse storage
MAX_UNPOOLED_VALUES = 200  # of a nominal column; with more, a value that occurs in one row gets no input
MAX_POOLED_VALUES = 10_000
MAX_MEDIAN_COUNT = 4  # small non-negative integers beside sparse columns are counts, not measurements
MIN_INDICATOR_ROWS = 3  # with a missing cell, and with a present one


def fit_encoding(data: Dataset, excluded_columns: Collection[str], embeddings: str | None = None) -> FeatureEncoding:
    """Fit on every row, labelled or not. `embeddings` names a sentence encoder for the text columns."""
    excluded_columns = set(excluded_columns)
    columns = {
        index: _select_model_column(data, index)
        for index, column in enumerate(data.columns)
        if column.name not in excluded_columns
    }
    texts = _fit_texts(data, [index for index, column in columns.items() if column.kind == "string"], embeddings)
    columns = {index: column for index, column in columns.items() if column.kind != "string" or index in texts}
    if not columns:
        raise DataError(
            f"{data.source} has no feature to learn from: every column is a label, an identifier, empty or ignored"
        )
    pooled_columns = tuple(
        column.name for index, column in columns.items() if column.values not in ((), data.columns[index].values)
    )
    encoding = _fit_table(data, np.array(list(columns)), tuple(columns.values()), pooled_columns, bool(texts))
    return replace(encoding, texts=tuple(texts.values())).update_seen_categories(data)


def _select_model_column(data: Dataset, index: int) -> Column:
    """Return the column as the model declares it: prose is a string column, and a category is nominal."""
    column = data.columns[index]
    if is_prose_column(data, column):
        return Column(column.name, "string")
    if column.kind == "string" and (values := find_string_categories(data.texts[column.name])):
        return Column(column.name, "nominal", tuple(values))
    if len(column.values) > MAX_UNPOOLED_VALUES:
        codes = to_dense(data.features[:, [index]])
        frequent = select_most_frequent(np.bincount(codes[~np.isnan(codes)].astype(np.intp)), 2, MAX_POOLED_VALUES)
        if len(frequent):
            return replace(column, values=tuple(column.values[code] for code in frequent))
    return column


def _fit_texts(data: Dataset, column_indices: list[int], embeddings: str | None) -> dict[int, TextEncoding]:
    """Return the encoding of each text column that has something to learn from, by column index."""
    if embeddings is not None and not column_indices:
        raise DataError(f"{data.source} has no text column; remove {format_parameter('embeddings', embeddings)}")
    encoder = None if embeddings is None else SentenceEncoder.resolve_name(embeddings)
    texts = {
        index: TextEncoding.fit(data.columns[index].name, extract_texts(data, index), data.label_names, encoder)
        for index in column_indices
    }
    if empty_names := [text.column_name for text in texts.values() if text.is_empty]:
        log.warning(
            "Excluded from training, because no term occurs in %d rows: %s.",
            MIN_DOCUMENT_FREQUENCY,
            format_list(empty_names, 20),
        )
    return {index: text for index, text in texts.items() if not text.is_empty}


def _fit_table(
    data: Dataset, file_indices: Array, columns: tuple[Column, ...], pooled_columns: tuple[str, ...], has_texts: bool
) -> FeatureEncoding:
    """Values keep their units, unless float32 would lose precision. Whether a column is numeric does not depend on
    the categories and texts beside it."""
    widths = compute_widths(columns)
    is_pooled = np.array([column.name in pooled_columns for column in columns])
    is_scalar = (widths == 1) & ~is_pooled
    sample = data.features[:: -(-len(data) // MAX_SAMPLE_ROWS)]
    sample = sample if len(columns) == len(data.columns) else sample[:, file_indices]
    sample_size = sample.shape[0]
    shift, medians = np.zeros((2, len(columns)))
    scale = np.ones(len(columns))
    is_measurement = np.zeros(len(columns), bool)
    nonzero_counts, log_magnitudes = _measure_nonzero_cells(sample)
    dense_columns = np.flatnonzero((2 * nonzero_counts > sample_size) & is_scalar)
    if len(dense_columns):
        cells = to_dense(sample[:, dense_columns])
        minimum, median, maximum = _compute_order_statistics(cells)
        is_missing = ~np.isfinite(cells)
        half_ranges = maximum / 2 - minimum / 2
        is_binary = ((cells == minimum) | (cells == maximum) | is_missing).all(axis=0)
        is_count = (minimum == 0) & (median <= MAX_MEDIAN_COUNT) & ((cells == np.floor(cells)) | is_missing).all(axis=0)
        medians[dense_columns] = median
        is_measurement[dense_columns] = ~(is_binary | is_count)
        # The more frequent value of a binary column becomes 0, and so does a large offset.
        shift[dense_columns] = np.where(is_binary | (np.abs(median) / 2000 > half_ranges), median, 0)
        scale[dense_columns] = np.where(is_binary & (median == maximum) & (minimum < maximum), -1, 1)
        nonzero_counts[dense_columns] = (cells != shift[dense_columns]).sum(axis=0)
        is_shifted = shift[dense_columns] != 0
        half_ranges = np.where(half_ranges > 0, half_ranges, np.maximum(np.abs(median), 1))
        log_magnitudes[dense_columns[is_shifted]] = np.log10(half_ranges[is_shifted])
    is_extreme = np.abs(log_magnitudes) > 6
    scale[is_extreme] *= 10.0 ** -np.clip(np.round(log_magnitudes[is_extreme]), -300, 300)

    densities = np.where(is_scalar, nonzero_counts / sample_size, 1)
    is_numeric = is_measurement if _is_mostly_zero(densities[is_scalar], int(is_scalar.sum())) else is_scalar
    use_sparse = has_texts or _is_mostly_zero(densities, int(widths.sum()))
    if use_sparse:  # a method cannot centre the columns of a CSR matrix
        shift = np.where(is_numeric & (shift == 0), medians, shift)
    indicator_columns = np.flatnonzero(is_scalar)[_select_indicators(data.features, file_indices[is_scalar])]
    is_unseen = np.repeat((widths > 1) & ~is_pooled, widths)
    return FeatureEncoding(columns, shift, scale, is_unseen, use_sparse, is_numeric, indicator_columns, pooled_columns)


def _is_mostly_zero(densities: Array, input_count: int) -> bool:
    return bool(input_count >= MIN_SPARSE_INPUTS and densities.sum() < MAX_SPARSE_DENSITY * input_count)


def _select_indicators(features: Matrix, candidates: Array) -> Array:
    """Return the positions in `candidates` of the columns that get a missing-value indicator.

    Columns that are missing in the same rows share the indicator of the first.
    """
    row_count, column_count = features.shape
    row_keys = np.asarray(np.random.default_rng(0).integers(1 << 24, size=row_count), np.float64)  # sums are exact
    counts: Array = np.zeros(column_count)
    checksums: Array = np.zeros(column_count)
    if is_sparse(features):
        cell_indices = np.flatnonzero(~np.isfinite(features.data))
        rows = features.indptr.searchsorted(cell_indices, "right") - 1
        counts += np.bincount(features.indices[cell_indices], minlength=column_count)
        checksums += np.bincount(features.indices[cell_indices], row_keys[rows], column_count)
    else:
        for block in iter_row_blocks(row_count, column_count):
            if (is_missing := ~np.isfinite(features[block])).any():
                counts += is_missing.sum(axis=0)
                checksums += row_keys[block] @ is_missing
    positions = np.flatnonzero(np.minimum(counts, row_count - counts)[candidates] >= MIN_INDICATOR_ROWS)
    return np.sort(positions[np.unique(checksums[candidates[positions]], return_index=True)[1]])


def _measure_nonzero_cells(sample: Matrix) -> tuple[Array, Array]:
    """Return each column's count of non-zero cells, and their mean base-10 log magnitude."""
    values = sample.data if is_sparse(sample) else sample
    is_nonzero = values != 0
    log_magnitudes = np.log10(np.abs(values), out=np.zeros(values.shape), where=is_nonzero & np.isfinite(values))
    counts, sums = (
        np.bincount(sample.indices, terms, sample.shape[1]) if is_sparse(sample) else terms.sum(axis=0)
        for terms in (is_nonzero, log_magnitudes)
    )
    return np.asarray(counts), sums / np.maximum(counts, 1)


def _compute_order_statistics(cells: Array) -> list[Array]:
    """Return the minimum, median and maximum finite value of each column of `cells`, (rows, columns), or 0."""
    is_finite = np.isfinite(cells)
    sorted_columns = np.sort(np.where(is_finite, cells, np.nan).T, axis=1)
    last_indices = np.maximum(is_finite.sum(axis=0) - 1, 0)
    return [
        np.nan_to_num(sorted_columns[np.arange(len(last_indices)), indices])
        for indices in (0, last_indices // 2, last_indices)
    ]
