"""Read a Parquet file as a Table."""

from collections.abc import Sequence
from functools import cached_property
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq
lazy import pyarrow.compute as pc

from mlincomplete.formats import limits
from mlincomplete.formats.parquet.columns import convert_column, is_opaque_type
from mlincomplete.formats.parquet.writing import apply_edits, write_arrow_table
from mlincomplete.formats.table.base import ColumnEdit
from mlincomplete.formats.table.cells import Cell
from mlincomplete.formats.table.header import parse_header
from mlincomplete.formats.table.typed import TypedTable
from mlincomplete.numerics.arrays import Array
from mlincomplete.support.errors import DataError

_SAMPLE_ROWS = 4096


class ParquetTable(TypedTable):
    format = "parquet"

    def __init__(self, source: str, table: pa.Table, schema: pa.Schema) -> None:
        """schema: that of the file, in which some dictionary columns of `table` are plain strings."""
        header = parse_header(table.column_names, source)
        if len(header) < table.num_columns:
            raise DataError(f"{source}: the last column has no name; name every column")
        super().__init__(source, header, list(map(convert_column, table.columns)))
        self.opaque_indices = frozenset(
            index for index, column in enumerate(table.schema) if is_opaque_type(column.type)
        )
        self.ignored_indices = frozenset(
            index for index, name in enumerate(header) if name.startswith("__index_level_")
        )
        self._encoded_table = table
        self._schema = schema

    @cached_property
    def _table(self) -> pa.Table:
        columns = [
            column if column.type == field.type or not pa.types.is_dictionary(column.type) else column.cast(field.type)
            for column, field in zip(self._encoded_table.columns, self._schema)
        ]
        return pa.Table.from_arrays(columns, schema=self._schema)

    def read_cells(self, indices: Sequence[int]) -> list[Sequence[Cell]]:
        return [self._table.column(index).to_pylist() for index in indices]

    def write_edited(self, stream: BinaryIO, edits: Sequence[ColumnEdit], decimal_separator: str | None) -> None:
        write_arrow_table(stream, apply_edits(self._table, edits))

    def write_subset(self, stream: BinaryIO, row_indices: Array) -> None:
        write_arrow_table(stream, self._table.take(row_indices))


def read_parquet(content: bytes | str, source: str) -> ParquetTable:
    """content: the bytes of the file, or the path of an uncompressed regular file, which is memory-mapped."""
    try:
        with pa.memory_map(content) if isinstance(content, str) else pa.BufferReader(content) as file:
            parquet_file = pq.ParquetFile(file)
            _check_size(parquet_file, file, source)
            names = _find_repetitive_columns(parquet_file, file)
            table = pq.ParquetFile(file, metadata=parquet_file.metadata, read_dictionary=names).read()
            return ParquetTable(source, table, parquet_file.schema_arrow)
    except (pa.ArrowException, OSError, KeyError, OverflowError, UnicodeError) as error:
        raise DataError(f"{source} is not a readable Parquet file ({error}); copy or export it again") from None


def _find_repetitive_columns(parquet_file: pq.ParquetFile, file: pa.NativeFile) -> list[str]:
    """Return the string columns whose first rows have a small dictionary, to read without decoding."""
    names = [field.name for field in parquet_file.schema_arrow if field.type in (pa.string(), pa.large_string())]
    if not (names and parquet_file.metadata.num_row_groups):
        return []
    reader = pq.ParquetFile(file, metadata=parquet_file.metadata, read_dictionary=names)
    batch = next(reader.iter_batches(_SAMPLE_ROWS, [0], names), None)
    if batch is None:
        return []
    row_count = parquet_file.metadata.row_group(0).num_rows

    def is_small(dictionary: pa.Array) -> bool:
        is_stored = len(dictionary) > len(batch)  # otherwise it may have been built from the batch alone
        return bool(2 * dictionary.nbytes < row_count if is_stored else 2 * len(dictionary) < len(batch))

    return [
        name
        for name, column in zip(batch.schema.names, batch.columns)
        if pa.types.is_dictionary(column.type) and is_small(column.dictionary)
    ]


def _count_cells(parquet_file: pq.ParquetFile) -> int:
    """Count each element of a list as a cell.

    `RowGroupMetaData.column` aborts the process if that chunk's metadata is damaged. Only lists need it, and
    `scan_contents` first raises OSError for such a chunk, in constant memory.
    """
    metadata = parquet_file.metadata
    groups = list(map(metadata.row_group, range(metadata.num_row_groups)))
    list_paths = {index: column.path for index, column in enumerate(parquet_file.schema) if column.max_repetition_level}
    cell_count: int = sum(group.num_rows for group in groups) * (metadata.num_columns - len(list_paths))
    if list_paths and cell_count <= limits.MAX_PARQUET_CELLS:
        parquet_file.scan_contents(list(list_paths.values()))
        cell_count += sum(group.column(index).num_values for group in groups for index in list_paths)
    return cell_count


def _check_size(parquet_file: pq.ParquetFile, file: pa.NativeFile, source: str) -> None:
    """Reject a file that would unpack beyond the limits, before reading it."""
    metadata = parquet_file.metadata
    unpacked_size = sum(metadata.row_group(index).total_byte_size for index in range(metadata.num_row_groups))
    limits.check_unpacked_size(source, unpacked_size, file.size())
    if _count_cells(parquet_file) > limits.MAX_PARQUET_CELLS:
        raise DataError(f"{source} has more than {limits.MAX_PARQUET_CELLS:,} cells; split it into smaller files")
    # A dictionary stores a repeated text once, so the metadata does not show the unpacked size.
    text_paths = {column.path for column in parquet_file.schema if column.physical_type == "BYTE_ARRAY"}
    paths = sorted(text_paths.intersection(parquet_file.schema_arrow.names))
    if paths and file.size() < limits.MAX_INSPECTED_ARCHIVE_BYTES:
        table = pq.ParquetFile(file, read_dictionary=paths).read(paths)
        arrays = [array for column in table.columns for array in column.chunks if pa.types.is_dictionary(array.type)]
        text_size = sum(pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0 for array in arrays)
        limits.check_unpacked_size(source, text_size, file.size())
