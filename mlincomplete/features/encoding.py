"""The encoding of a model's columns as float32 inputs. `column_mapper` applies it to a file."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

from mlincomplete.dataset.dataset import Column, Dataset
from mlincomplete.features.text import TextBlockKind, TextEncoding
from mlincomplete.numerics.arrays import Array, to_dense


@dataclass(frozen=True, eq=False)
class FeatureEncoding:
    """The inputs are the table inputs in column order, then missing-value indicators, then the blocks of each text.

    A nominal column with three or more values is one-hot encoded, a string column has no table input, and any other
    column becomes (x - shift) * scale.
    shift, scale: float64 (columns,).
    is_unseen: bool (table inputs,), the nominal values that were declared but occurred in no training row.
    is_sparse: whether inputs are CSR. It depends on the values, not on how the file stores them.
    is_numeric: bool (columns,), the members of the numeric block, or None for a model of format 1.
    indicator_columns: int (indicators,), the scalar columns with an input that is 1 where the cell is missing.
    pooled_columns: the nominal columns whose rare values were dropped, so that other values are expected.
    """

    columns: tuple[Column, ...]
    shift: Array
    scale: Array
    is_unseen: Array
    is_sparse: bool
    is_numeric: Array | None = None
    indicator_columns: Array = field(default_factory=lambda: np.empty(0, np.int64))
    pooled_columns: Collection[str] = ()
    texts: tuple[TextEncoding, ...] = ()

    @cached_property
    def widths(self) -> Array:
        """The table input count of each column, (columns,)."""
        return compute_widths(self.columns)

    @cached_property
    def input_offsets(self) -> Array:
        """The index of each column's first input, (columns,)."""
        return np.cumsum(self.widths) - self.widths

    @property
    def table_input_count(self) -> int:
        return len(self.is_unseen)

    @cached_property
    def text_blocks(self) -> list[tuple[TextBlockKind, int]]:
        """The kind and the input count of each block after the indicators."""
        return [block for text in self.texts for block in text.blocks]

    @property
    def input_count(self) -> int:
        return self.table_input_count + len(self.indicator_columns) + sum(width for _, width in self.text_blocks)

    @property
    def block_kinds(self) -> tuple[Literal["numeric", "sparse"] | TextBlockKind, ...]:
        """See `TrainingSet.block_kinds`."""
        return ("numeric", "sparse", *(kind for kind, _ in self.text_blocks))

    def compute_block_indices(self) -> Array | None:
        """See `TrainingSet.blocks`."""
        if self.is_numeric is None:
            return None
        widths = [len(self.indicator_columns), *(width for _, width in self.text_blocks)]
        table_blocks = np.where(self.is_numeric, 0, 1).repeat(self.widths)
        return np.concatenate([table_blocks, np.arange(1, len(widths) + 1).repeat(widths)])

    def describe_inputs(self) -> list[tuple[str, str]]:
        """Return each input's column name, and what it measures in that column, or "" for the value itself."""
        inputs = [
            (column.name, f"= {column.values[index]}" if width > 1 else "")
            for column, width in zip(self.columns, self.widths.tolist())
            for index in range(width)
        ]
        inputs += [(self.columns[index].name, "is missing") for index in self.indicator_columns]
        return inputs + [(text.column_name, detail) for text in self.texts for detail in text.describe_inputs()]

    def compute_one_hot_groups(self) -> Array | None:
        """See `TrainingSet.groups`."""
        is_one_hot = self.widths > 1
        if not is_one_hot.any():
            return None
        groups = np.where(is_one_hot, np.cumsum(is_one_hot) - 1, -1).repeat(self.widths)
        return np.pad(groups, (0, self.input_count - len(groups)), constant_values=-1)

    def update_seen_categories(self, data: Dataset) -> FeatureEncoding:
        """Return a copy in which the nominal values that occur in `data` are no longer unseen."""
        is_unseen = self.is_unseen.copy()
        file_indices = {column.name: index for index, column in enumerate(data.columns)}
        for index in np.flatnonzero(self.widths > 1):
            column = self.columns[index]
            if column.name in file_indices and column.name not in self.pooled_columns:
                file_values = data.columns[file_indices[column.name]].values
                codes = np.unique(to_dense(data.features[:, [file_indices[column.name]]]))
                seen_values = {file_values[int(code)] for code in codes if file_values and not np.isnan(code)}
                offset = self.input_offsets[index]
                is_unseen[offset : offset + len(column.values)] &= [value not in seen_values for value in column.values]
        return replace(self, is_unseen=is_unseen)


def compute_widths(columns: tuple[Column, ...]) -> Array:
    widths = [len(column.values) if len(column.values) > 2 else column.kind != "string" for column in columns]
    return np.array(widths, dtype=np.int64)
