"""A data frame that holds features and labels, read as a Dataset and given back like a table file."""

import weakref
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import narwhals as nw
import numpy as np

from mlincomplete.dataset.dataset import Column, Dataset
from mlincomplete.formats.data_source import DataSource
from mlincomplete.formats.frames.arrays import build_dataset
from mlincomplete.formats.frames.series import FRAME_SOURCE, Frame, Series, list_values, wrap_frame
from mlincomplete.formats.frames.table import FrameTable
from mlincomplete.formats.label_values import LabelValues
from mlincomplete.formats.table.base import ColumnEdit
from mlincomplete.formats.table.cells import format_cell
from mlincomplete.formats.table.reader import TableReader
from mlincomplete.formats.table.rewriter import build_edits
from mlincomplete.formats.table.roles import resolve_label_source
from mlincomplete.numerics.arrays import UNKNOWN, Array
from mlincomplete.support.errors import DataError, UsageError
from mlincomplete.support.logging import format_list


class FrameRewriter:
    """`data` is the frame as a Dataset, with its provenance.

    source: the reading options; its path is not used. separate_labels: a frame or array of labels, or None.
    model_labels, model_columns: those of a model, whose labels the frame may lack.
    """

    def __init__(
        self,
        native: Any,
        source: DataSource,
        separate_labels: Any = None,
        model_labels: Sequence[str] | None = None,
        model_columns: Sequence[Column] = (),
    ) -> None:
        if source.format or source.table_options.encoding or source.table_options.sheet:
            raise UsageError("format, encoding and sheet apply to a file, not to a data frame")
        if separate_labels is not None:
            native, names = _append_labels(wrap_frame(native), separate_labels)
            source = replace(source, labels=names)
        self._table = FrameTable(native, model_columns)
        self._reader = TableReader(self._table, source, resolve_label_source(source, model_labels, True))
        weakref.finalize(self, self._reader.close)
        self._label_indices = set(self._reader.roles.labels)
        self.data = self._reader.read()

    def rewrite(self, data: Dataset, score_names: Sequence[str], scores: Array | None) -> Any:
        """Return a frame of the caller's kind with the labels of `data`. scores: (rows, len(score_names))."""
        edits = build_edits(self._reader, data, score_names, scores)
        return _set_columns(self._table.frame, [self._apply_edit(edit) for edit in edits if self._has_effect(edit)])

    def _has_effect(self, edit: ColumnEdit) -> bool:
        return edit.index >= len(self._table.series) or bool(edit.is_changed.any())

    def _apply_edit(self, edit: ColumnEdit) -> Series:
        frame = self._table.frame
        if edit.index >= len(self._table.series):
            return _build_series(frame, edit.name, _replace_nan(edit.cells.tolist()))
        series = self._table.series[edit.index]
        values = list_values(series)
        changed_rows = np.flatnonzero(edit.is_changed)
        cells = _replace_nan(edit.cells[changed_rows].tolist())
        if edit.index in self._label_indices:  # its cells have one spelling per state
            label_values = self._reader.source.label_values
            converted = {cell: _convert_cell(cell, series.dtype, label_values) for cell in set(cells) - {None}}
            cells = list(map(converted.get, cells))
        for row, cell in zip(changed_rows.tolist(), cells):
            values[row] = cell
        return _build_series(frame, series.name, values, series)

    def build_frame(self, columns: Mapping[str, list[Any]]) -> Any:
        """Return a new frame of the caller's kind."""
        return nw.from_dict(columns, backend=self._table.frame.implementation).to_native()


def _convert_cell(cell: Any, dtype: Any, label_values: LabelValues) -> Any:
    """Convert a spelling that came from an option or from another column to this column's type."""
    if dtype == nw.String:
        return format_cell(cell)
    if not (dtype.is_numeric() or dtype == nw.Boolean):
        return cell
    state = label_values.parse_state(format_cell(cell))
    if dtype != nw.Boolean:
        with suppress(ValueError):
            return float(cell) if dtype.is_float() else int(cell)
    if state is None or state == UNKNOWN:
        return None
    return bool(state) if dtype == nw.Boolean else float(state) if dtype.is_float() else state


def _replace_nan(cells: list[Any]) -> list[Any]:
    return [None if cell != cell else cell for cell in cells]


def _append_labels(frame: Frame, labels: Any) -> tuple[Any, tuple[str, ...]]:
    """Return the frame with the columns of `labels` appended by row position, and their names."""
    targets = build_dataset(np.empty((len(frame), 0)), labels)
    if conflicts := sorted(set(targets.label_names).intersection(map(str, frame.columns))):
        raise DataError(f"{FRAME_SOURCE} and labels both have {format_list(conflicts)}; pass the names as labels")
    columns = [
        _build_series(frame, name, [None if state == UNKNOWN else state for state in states.tolist()])
        for name, states in zip(targets.label_names, targets.labels.T)
    ]
    return _set_columns(frame, columns), targets.label_names


def _set_columns(frame: Frame, columns: Sequence[Series]) -> Any:
    return (frame.with_columns(columns) if columns else frame.clone()).to_native()


def _build_series(frame: Frame, name: str, values: list[Any], template: Series | None = None) -> Series:
    """Return a column for `frame`, with None as null. It has the type of `template` if that can hold `values`."""
    if template is not None and template.null_count() == len(template):  # its type may hold only null
        is_typed = template.dtype.is_numeric() or template.dtype in (nw.Boolean, nw.String)
        template = template if is_typed else None
    if frame.implementation.is_pandas_like():
        return _build_pandas_series(frame, name, values, None if template is None else template.to_native().dtype)
    dtype = None if template is None else template.dtype
    if isinstance(dtype, nw.Enum):
        dtype = nw.Enum(list(dict.fromkeys([*dtype.categories, *filter(None, values)])))
    series = nw.new_series(name, values, backend=frame.implementation)
    return series if dtype is None else series.cast(dtype)


def _build_pandas_series(frame: Frame, name: str, values: list[Any], dtype: Any) -> Series:
    pandas = frame.implementation.to_native_namespace()
    if isinstance(dtype, pandas.CategoricalDtype):
        categories = dict.fromkeys([*dtype.categories, *(value for value in values if value is not None)])
        dtype = pandas.CategoricalDtype(list(categories), dtype.ordered)
    has_nulls = any(value is None for value in values)
    needs_nullable_type = has_nulls and (dtype is None or (isinstance(dtype, np.dtype) and dtype.kind in "biu"))
    index = frame.to_native().index
    if needs_nullable_type:
        series = pandas.Series(pandas.array(values), index, name=name)
    else:
        series = pandas.Series(values, index, dtype, name)
    result: Series = nw.from_native(series, series_only=True)
    return result
