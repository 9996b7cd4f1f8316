"""One interface for reading a data set in any format."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields, replace
from functools import cached_property

import numpy as np

from mlincomplete.dataset.builder import collect_blocks
from mlincomplete.dataset.dataset import Dataset
from mlincomplete.formats.arff import ArffBlock, ArffReader, open_arff
from mlincomplete.formats.arff.provenance import IMPUTED_OFFSET
from mlincomplete.formats.data_source import DataSource as DataSource
from mlincomplete.formats.extensions import TABLE_FORMATS, get_input_format
from mlincomplete.formats.streams import get_input_name
from mlincomplete.numerics.arrays import UNKNOWN, Array
from mlincomplete.support.errors import UsageError
from mlincomplete.support.parameters import format_parameter
lazy from mlincomplete.formats.libsvm import read_libsvm
lazy from mlincomplete.formats.table.reader import TableReader, open_table_reader

type _NativeReader = ArffReader | TableReader | _InMemoryReader


class DataBlock:
    """Consecutive rows. `native` is the ARFF text that they came from, or else their Dataset."""

    def __init__(self, native: ArffBlock | Dataset, trust_imputed: bool) -> None:
        self.native = native
        self._trust_imputed = trust_imputed

    def __len__(self) -> int:
        return len(self.native)

    @cached_property
    def stored_data(self) -> Dataset:
        """The rows with the file's provenance, whatever `trust_imputed` is."""
        if isinstance(self.native, Dataset):
            return self.native
        if not (self._trust_imputed and self.native.header.has_imputed):
            return self.native.data
        is_imputed = self.native.cell_codes >= IMPUTED_OFFSET
        labels = self.native.labels
        unknown = np.int8(UNKNOWN)
        imputed_labels = np.where(is_imputed, labels, unknown)
        return replace(self.native.data, labels=np.where(is_imputed, unknown, labels), imputed_labels=imputed_labels)

    @cached_property
    def data(self) -> Dataset:
        if not isinstance(self.native, Dataset):
            return self.native.data
        return self.native.trust_imputed() if self._trust_imputed else self.native

    @property
    def labels(self) -> Array:
        """`data.labels`, without decoding the features of ARFF text."""
        return self.data.labels if isinstance(self.native, Dataset) else self.native.labels

    @property
    def imputed_labels(self) -> Array | None:
        return self.data.imputed_labels if isinstance(self.native, Dataset) else self.native.imputed_labels


class _InMemoryReader:
    def __init__(self, data: Dataset) -> None:
        self._data = data

    def iter_blocks(self) -> Iterator[Dataset]:
        yield self._data

    def read(self) -> Dataset:
        return self._data


class DataReader:
    """Create it with `open_data`. `schema` has the columns, labels and hierarchy, and no rows."""

    def __init__(self, source: DataSource, format: str, native: _NativeReader, schema: Dataset) -> None:
        self.source = source
        self.name = get_input_name(source.path)
        self.format = format
        self.native = native
        self.schema = schema

    def iter_blocks(self) -> Iterator[DataBlock]:
        """Yield at least one block, which may have no rows. A second call requires a replayable reader."""
        return (DataBlock(block, self.source.trust_imputed) for block in self.native.iter_blocks())

    def read(self) -> Dataset:
        if isinstance(self.native, ArffReader):
            return collect_blocks(block.data for block in self.iter_blocks())
        return DataBlock(self.native.read(), self.source.trust_imputed).data

    def read_stored(self) -> Dataset:
        """As `read`, with the file's provenance whatever `trust_imputed` is."""
        if isinstance(self.native, ArffReader):
            return collect_blocks(block.stored_data for block in self.iter_blocks())
        return self.native.read()


@contextmanager
def open_data(
    source: DataSource, model_labels: Sequence[str] | None = None, own_labels: bool = False, replayable: bool = False
) -> Iterator[DataReader]:
    """Read the schema, and find the labels.

    model_labels: a model's labels, which the file may lack. With them the file needs no label source of its own.
    own_labels: in addition to `model_labels`, use the labels that the file itself names.
    replayable: allow the rows to be read again, even from a pipe. `writers.rewrite_data` requires it.
    """
    input_format = get_input_format(source.path, source.format)
    if input_format in TABLE_FORMATS:
        with open_table_reader(source, input_format, model_labels, own_labels) as table_reader:
            yield DataReader(
                source, input_format, table_reader, DataBlock(table_reader.schema, source.trust_imputed).data
            )
        return
    _reject_table_options(source)
    if input_format == "libsvm":
        if source.labels:
            raise UsageError(f"a LIBSVM file has no label columns; remove {format_parameter('labels')}")
        data = read_libsvm(source.path, source.xml, model_labels)
        yield DataReader(source, input_format, _InMemoryReader(data), data.take(slice(0)))
        return
    with open_arff(
        source.path,
        source.xml,
        source.label_specs,
        model_labels,
        include_file_labels=own_labels,
        replayable=replayable,
        label_values=source.label_values,
        trust_imputed=source.trust_imputed,
    ) as arff_reader:
        yield DataReader(source, input_format, arff_reader, ArffBlock(arff_reader.header, b"\n").data)


def read_data(source: DataSource, model_labels: Sequence[str] | None = None, own_labels: bool = False) -> Dataset:
    """Read the whole file. The arguments are those of `open_data`."""
    with open_data(source, model_labels, own_labels) as reader:
        return reader.read()


def _reject_table_options(source: DataSource) -> None:
    options = source.table_options
    if names := [format_parameter(option.name) for option in fields(options) if getattr(options, option.name)]:
        raise UsageError(
            f"{', '.join(names)} applies only to CSV, TSV, Excel and Parquet input, "
            f"not to {get_input_name(source.path)}"
        )
