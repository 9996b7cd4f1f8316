"""Mapping of a file's columns and nominal values to a model's by name, and encoding of its rows."""

import math
from collections.abc import Callable
from contextlib import suppress

import numpy as np
lazy from scipy.sparse import csr_array, hstack

from mlincomplete.dataset.dataset import Column, Dataset
from mlincomplete.features.encoding import FeatureEncoding
from mlincomplete.formats.libsvm import add_omitted_columns
from mlincomplete.numerics.arrays import (
    Array,
    Matrix,
    SparseMatrix,
    is_sparse,
    iter_row_blocks,
    replace_sparse_values,
    stack_rows,
    to_dense,
    to_sparse,
)
from mlincomplete.support.errors import DataError
from mlincomplete.support.logging import format_list, log

MAX_INPUT_MAGNITUDE = 1e12  # sums of squares of such values still fit in float32

type Recoder = Callable[[Array], Array]


class ColumnMapper:
    """Encodes the rows of one file, whole or in blocks. Each warning is logged once."""

    def __init__(self, encoding: FeatureEncoding, data: Dataset) -> None:
        self.encoding = encoding
        self.column_names = [column.name for column in encoding.columns]
        data = add_omitted_columns(data, self.column_names)
        self.file_columns = data.columns
        self.source = data.source
        indices_by_name = {column.name: index for index, column in enumerate(data.columns)}
        absent = [column.name for column in encoding.columns if column.name not in indices_by_name]
        if absent:
            raise DataError(
                f"{data.source} lacks feature columns that the model needs: {format_list(absent)}; "
                "add them (with ? if unknown), or train a model on this file's columns"
            )
        self.file_indices = np.array([indices_by_name[column.name] for column in encoding.columns])
        indices_by_origin = {column.origin.name: index for index, column in enumerate(data.columns) if column.origin}
        origin_names = [(column.origin or column).name for column in encoding.columns]
        if len(set(origin_names).intersection(indices_by_origin)) == len(origin_names):
            self.file_indices = np.array([indices_by_origin[name] for name in origin_names])
        self.logged_warnings: set[str] = set()
        self.recoders: dict[int, Recoder] = {}
        for index, file_index in enumerate(self.file_indices.tolist()):
            model_column, file_column = self._resolve_origins(encoding.columns[index], data.columns[file_index])
            is_same = (file_column.kind, file_column.values) == (model_column.kind, model_column.values)
            if not is_same and model_column.kind != "string":
                self.recoders[index] = self._make_recoder(model_column, file_column)

    def _resolve_origins(self, model_column: Column, file_column: Column) -> tuple[Column, Column]:
        """Return the columns to match by value. Numbers of unknown origin are taken as the other column's codes."""
        pair = model_column, file_column
        if any(column.kind == "numeric" and not column.origin for column in pair):
            return pair
        model_origin, file_origin = (column.origin or column for column in pair)
        # X has 0 in place of each text, which only a model that was fitted on such a column expects.
        if (
            file_column.origin
            and file_origin.kind == "string"
            and not (model_column.origin and model_origin.kind == "string")
        ):
            raise DataError(
                f"X lacks the values of column {file_origin.name!r}, which was read as text; "
                "pass a data frame as X, or the Dataset to Model.predict"
            )
        return model_origin, file_origin

    def encode_inputs(self, data: Dataset) -> Matrix:
        """Return float32 (rows, inputs), as `TrainingSet.inputs` specifies."""
        encoding = self.encoding
        data = add_omitted_columns(data, self.column_names)
        table = self._encode_table(data)
        if encoding.input_count == encoding.table_input_count:
            return table
        cells = table[:, encoding.input_offsets[encoding.indicator_columns]]
        if not is_sparse(cells):
            return np.hstack([to_dense(table), np.isnan(cells)], dtype=np.float32)
        indicators = replace_sparse_values(cells, np.isnan(cells.data).astype(np.float32))
        indicators.eliminate_zeros()
        parts = [table, indicators]
        for text, file_index in zip(encoding.texts, self.file_indices[encoding.widths == 0], strict=True):
            parts += text.encode_texts(extract_texts(data, file_index))
        return hstack([to_sparse(part) for part in parts], format="csr")

    def _encode_table(self, data: Dataset) -> Matrix:
        if not self.encoding.is_sparse:
            inputs = np.zeros((len(data), self.encoding.table_input_count), np.float32)
            for block in iter_row_blocks(len(data), len(self.file_columns), 1 << 17):
                self._encode_dense(data.take(block), inputs[block])
            return inputs
        cells_per_row = data.features.nnz // max(len(data), 1) if is_sparse(data.features) else len(self.file_columns)
        blocks = iter_row_blocks(len(data), cells_per_row + len(self._find_dense_columns(data)), 1 << 22)
        return stack_rows([self._encode_sparse(data.take(block)) for block in blocks] or [self._encode_sparse(data)])

    def _encode_dense(self, data: Dataset, output: Array) -> None:
        columns = np.arange(len(self.file_indices))
        cells = self._extract_cells(data, columns)
        is_scalar = self.encoding.widths == 1
        if is_scalar.all():
            output[:] = self._scale_cells(cells, columns)
        else:
            output[:, self.encoding.input_offsets[is_scalar]] = self._scale_cells(
                cells[:, is_scalar], columns[is_scalar]
            )
            output[self._find_one_hot_indices(cells[:, ~is_scalar], columns[~is_scalar])] = 1

    def _find_dense_columns(self, data: Dataset) -> Array:
        """Return the model's columns that need dense processing, as a zero cell may give a non-zero input."""
        is_dense = (self.encoding.widths > 1) | (self.encoding.shift != 0) | (not is_sparse(data.features))
        is_dense[list(self.recoders)] = True
        return np.flatnonzero(is_dense & (self.encoding.widths > 0))

    def _encode_sparse(self, data: Dataset) -> SparseMatrix:
        input_offsets = self.encoding.input_offsets
        dense_columns = self._find_dense_columns(data)
        cells = self._extract_cells(data, dense_columns)
        is_scalar = self.encoding.widths[dense_columns] == 1
        scaled = self._scale_cells(cells if is_scalar.all() else cells[:, is_scalar], dense_columns[is_scalar])
        rows, columns = np.nonzero(scaled)
        one_hot_rows, one_hot_inputs = self._find_one_hot_indices(cells[:, ~is_scalar], dense_columns[~is_scalar])
        triplets = [
            (rows, input_offsets[dense_columns[is_scalar]][columns], scaled[rows, columns]),
            (one_hot_rows, one_hot_inputs, np.ones(len(one_hot_rows))),
        ]
        if is_sparse(data.features):
            model_indices = np.full(len(self.file_columns), -1)
            model_indices[self.file_indices] = np.arange(len(self.file_indices))
            model_indices[self.file_indices[dense_columns]] = -1
            model_indices[self.file_indices[self.encoding.widths == 0]] = -1
            stored = data.features.tocoo()
            is_used = (model_indices[stored.col] >= 0) & (stored.data != 0)
            columns = model_indices[stored.col[is_used]]
            triplets.append(
                (stored.row[is_used], input_offsets[columns], self._scale_cells(stored.data[is_used], columns))
            )
        row_indices, input_indices, values = (
            np.concatenate(arrays, dtype=dtype, casting="unsafe")
            for arrays, dtype in zip(zip(*triplets), (np.int32, np.int32, np.float32))
        )
        return csr_array((values, (row_indices, input_indices)), shape=(len(data), self.encoding.table_input_count))

    def _extract_cells(self, data: Dataset, columns: Array) -> Array:
        """Return a float64 copy of these model columns, (rows, len(columns)), in the model's nominal codes."""
        indices = self.file_indices[columns]
        cells = to_dense(data.features[:, indices]) if is_sparse(data.features) else data.features.take(indices, axis=1)
        cells = cells.astype(np.float64, copy=False)
        for column, recode_cells in self.recoders.items():
            index = np.searchsorted(columns, column)
            cells[:, index] = recode_cells(data.texts.get(self.encoding.columns[column].name, cells[:, index]))
        return cells

    def _scale_cells(self, cells: Array, columns: Array) -> Array:
        """Shift and scale in place. `columns` gives the model column of each index along the last axis."""
        is_infinite = np.isinf(cells)
        if is_infinite.any():
            name = self.encoding.columns[columns[np.nonzero(is_infinite)[-1][0]]].name
            self._warn_once("infinite", f"infinite values count as missing, as in column {name!r}")
            cells[is_infinite] = np.nan
        with np.errstate(over="ignore"):
            cells -= self.encoding.shift[columns]
            cells *= self.encoding.scale[columns]
        cells += 0.0  # -0.0 becomes 0.0
        return np.clip(cells, -MAX_INPUT_MAGNITUDE, MAX_INPUT_MAGNITUDE, out=cells)

    def _find_one_hot_indices(self, codes: Array, columns: Array) -> tuple[Array, Array]:
        """Return the row and input indices of the ones, given nominal `codes`, (rows, len(columns))."""
        row_indices, column_indices = np.nonzero(~np.isnan(codes))
        present_codes = codes[row_indices, column_indices].astype(np.int64)
        input_indices = self.encoding.input_offsets[columns][column_indices] + present_codes
        is_unseen = self.encoding.is_unseen[input_indices]
        for index in np.unique(column_indices[is_unseen]):
            column = self.encoding.columns[columns[index]]
            unseen_codes = np.unique(present_codes[is_unseen & (column_indices == index)])
            self._warn_unseen_values(column, [column.values[code] for code in unseen_codes])
        return row_indices[~is_unseen], input_indices[~is_unseen]

    def _make_recoder(self, model_column: Column, file_column: Column) -> Recoder:
        """Return a function that converts the cells of `file_column` to those of `model_column`, by value.

        A table's kinds are inferred per file, so a few rows or a blank column may come as any kind.
        """
        codes: dict[str | float, float] = {}
        for code, value in enumerate(model_column.values):
            codes.setdefault(value.casefold(), code)
            if (number := _parse_number(value)) is not None:
                codes.setdefault(number, code)
        codes.update((value, code) for code, value in enumerate(model_column.values))
        accepts_numbers = file_column.kind == "numeric" and any(isinstance(key, float) for key in codes)

        def convert_value(value: str | float) -> float:
            """Return NaN for an unseen nominal value."""
            if model_column.kind == "nominal" and isinstance(value, str):
                return codes.get(value, codes.get(value.casefold(), np.nan))
            if model_column.kind == "nominal" and accepts_numbers:
                return codes.get(value, np.nan)
            if model_column.kind == "numeric" and (number := _parse_number(value)) is not None:
                return number
            raise DataError(
                f"{self.source}: column {model_column.name!r} is {file_column.kind}, but was {model_column.kind} "
                f"in training, so its value {str(value)[:40]!r} cannot be used; correct it, or declare the column "
                "as in the training file"
            )

        def recode_cells(cells: Array) -> Array:
            is_present = np.not_equal(cells, np.array(None)) if cells.dtype == object else ~np.isnan(cells)
            distinct, inverse = np.unique(cells[is_present], return_inverse=True)
            values = [file_column.values[int(cell)] for cell in distinct] if file_column.values else distinct.tolist()
            converted = np.array(list(map(convert_value, values)), np.float64)
            unseen = [values[index] for index in np.flatnonzero(np.isnan(converted))]
            if unseen and model_column.values and model_column.name not in self.encoding.pooled_columns:
                self._warn_unseen_values(model_column, unseen)
            recoded = np.full(len(cells), np.nan)
            recoded[is_present] = converted[inverse]
            return recoded

        return recode_cells

    def _warn_unseen_values(self, column: Column, values: list[str]) -> None:
        message = f"column {column.name!r} has values unseen in training, which count as missing: {format_list(values)}"
        self._warn_once(f"unseen {column.name}", message)

    def _warn_once(self, key: str, message: str) -> None:
        if key not in self.logged_warnings:
            self.logged_warnings.add(key)
            log.warning("%s: %s", self.source, message)


def extract_texts(data: Dataset, column_index: int) -> list[str]:
    """Return the cells of a column as text, with "" for missing. A reader may take a few rows of text for any kind."""
    column = data.columns[column_index]
    if column.kind == "string":
        return [cell or "" for cell in data.texts[column.name]]
    cells = to_dense(data.features[:, [column_index]]).ravel().tolist()
    return ["" if math.isnan(cell) else column.values[int(cell)] if column.values else f"{cell:.15g}" for cell in cells]


def _parse_number(value: str | float) -> float | None:
    with suppress(ValueError):
        return float(value)
    return None
