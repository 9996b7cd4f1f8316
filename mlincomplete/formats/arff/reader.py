"""Reading an ARFF file, in full or block by block."""

import io
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager

import numpy as np

from mlincomplete.dataset.builder import collect_blocks
from mlincomplete.dataset.dataset import Dataset
from mlincomplete.formats import limits
from mlincomplete.formats.arff import metadata_comments
from mlincomplete.formats.arff.block import ArffBlock
from mlincomplete.formats.arff.header import ArffHeader
from mlincomplete.formats.arff.header_parser import LONG_LINE_MESSAGE, read_declarations
from mlincomplete.formats.arff.label_source import find_labels
from mlincomplete.formats.arff.provenance import IMPUTED_OFFSET, Provenance
from mlincomplete.formats.arff.quoting import ArffSyntaxError
from mlincomplete.formats.arff.values import STRING
from mlincomplete.formats.label_values import DEFAULT_LABEL_VALUES, LabelValues
from mlincomplete.formats.spool import Spool
from mlincomplete.formats.streams import FilePath, get_input_name, is_stream, open_input, read_chunks
from mlincomplete.support.errors import DataError, UsageError
from mlincomplete.support.logging import log
from mlincomplete.support.parameters import format_parameter

BLOCK_BYTES = 1 << 19
_MAX_BLOCK_CELLS = 1 << 21  # label and string cells, which are stored densely even for sparse rows


class ArffReader:
    """Reads the rows after the header. Create it with `open_arff`."""

    def __init__(
        self, stream: io.BufferedReader, header: ArffHeader, is_pipe: bool, spool: Spool | None, model_label_count: int
    ) -> None:
        self.header = header
        self.name = header.source
        self._stream = stream
        self._is_pipe = is_pipe
        self._spool = spool
        self._line_number = header.declarations.line_count + 1  # of the first line of the next block
        self._has_started = False
        self._has_finished = False
        self._has_checked_provenance = False
        string_column_count = int(np.count_nonzero(header.decoder.kinds == STRING))
        cells_per_row = len(header.label_names) + model_label_count + 8 * string_column_count
        self._max_line_count = max(1, _MAX_BLOCK_CELLS // max(16, cells_per_row))

    def iter_blocks(self, block_size: int = BLOCK_BYTES) -> Iterator[ArffBlock]:
        """Yield at least one validated block of about `block_size` bytes. A block may have no rows."""
        if self._has_finished and self._spool:
            yield from (ArffBlock(self.header, text) for text in self._spool)
            return
        if self._has_started:
            raise RuntimeError("only a replayable reader that has reached its end can be read again")
        self._has_started = True
        for block in self._read_blocks(block_size):
            if self._spool:
                self._spool.add_block(block.buffer.raw)
            yield block
        self._has_finished = True

    def read(self) -> Dataset:
        """Read all rows. The features are sparse if any row is."""
        return collect_blocks(block.data for block in self.iter_blocks())

    def _read_blocks(self, block_size: int) -> Iterator[ArffBlock]:
        is_empty = True
        for text in self._read_complete_lines(block_size):
            line_ends = np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n")) + 1
            for start_line in range(0, len(line_ends), self._max_line_count):
                end_line = min(start_line + self._max_line_count, len(line_ends))
                yield self._parse_block(text[line_ends[start_line - 1] if start_line else 0 : line_ends[end_line - 1]])
                self._line_number += end_line - start_line
                is_empty = False
        if is_empty:
            yield self._parse_block(b"\n")

    def _parse_block(self, text: bytes) -> ArffBlock:
        try:
            if hierarchy := self.header.declarations.class_hierarchy:
                text = hierarchy.expand_rows(text, self.header.attribute_count)
            block = ArffBlock(self.header, text)
            block.validate_cells()
        except ArffSyntaxError as error:
            raise self._make_error(error.message, text.count(b"\n", 0, error.offset)) from None
        if not self._has_checked_provenance and (block.text_codes >= 0).any():
            self._check_provenance(block)
        return block

    def _check_provenance(self, first_block: ArffBlock) -> None:
        """Treat every cell as imputed if the file is declared to have imputed cells, but does not mark them."""
        self._has_checked_provenance = True
        header = self.header
        # Weka and liac-arff keep the relation name when they save a file, but drop the comments and the quotes.
        if header.has_imputed and not header.declarations.metadata:
            has_marks = b'"' in first_block.buffer.raw and (first_block.text_codes >= IMPUTED_OFFSET).any()
            if not has_marks:
                header.provenance = Provenance.ALL
        if header.provenance is Provenance.ALL and not header.trust_imputed:
            log.warning(
                "%s has imputed labels but does not mark which, so all are read as imputed; "
                "use the original file, or pass %s to read them as observed.",
                self.name,
                format_parameter("trust_imputed", True),
            )

    def _read_complete_lines(self, block_size: int) -> Iterator[bytes]:
        partial_line = b""
        is_complete = self.header.declarations.metadata is None
        for chunk in read_chunks(self._stream, min(block_size, limits.MAX_LINE_BYTES)):
            if len(partial_line) + (chunk.find(b"\n") + 1 or len(chunk)) > limits.MAX_LINE_BYTES:
                raise self._make_error(LONG_LINE_MESSAGE)
            if not (end := chunk.rfind(b"\n") + 1):
                partial_line += chunk
                continue
            text = partial_line + memoryview(chunk)[:end]
            partial_line = chunk[end:]
            is_complete = is_complete or metadata_comments.has_end_marker(text)
            yield text
        if not (is_complete or metadata_comments.has_end_marker(partial_line + b"\n")):
            reason = f"it has the mlinc header comment but no closing comment {metadata_comments.END_MARKER.decode()!r}"
            if self._is_pipe:
                raise self._make_error(
                    f"the stream is truncated: {reason}; check the command that wrote it, "
                    "or if the truncation is intended, save it to a file and read that file"
                )
            log.warning("%s may be truncated: %s.", self.name, reason)
        if partial_line:
            yield partial_line + b"\n"

    def _make_error(self, message: str, line_offset: int = 0) -> DataError:
        return DataError(f"{self.name}, line {self._line_number + line_offset}: {message}")


@contextmanager
def open_arff(
    path: FilePath,
    xml: FilePath | None = None,
    labels: Sequence[str] = (),
    model_labels: Sequence[str] | None = None,
    *,
    include_file_labels: bool = False,
    replayable: bool = False,
    label_values: LabelValues = DEFAULT_LABEL_VALUES,
    trust_imputed: bool = False,
) -> Iterator[ArffReader]:
    """Read the header, and find the labels.

    xml, labels: explicit label sources: a label XML, or names, glob patterns or a count of last columns.
    model_labels: a model's labels, which the file may lack. With them the file needs no label source of its own.
    include_file_labels: in addition to `model_labels`, use the labels that the file's own source names.
    replayable: keep the text in a temporary file, so that the rows can be read again, even from a pipe.
    label_values: further spellings of label cells, by default those in the header comment.
    trust_imputed: read imputed cells as observed.
    """
    if xml is not None and os.fspath(path) == os.fspath(xml) == "-":
        raise UsageError("the ARFF and the XML cannot both come from standard input")
    with ExitStack() as stack:
        stream = stack.enter_context(open_input(path))
        label_specs = [labels] if isinstance(labels, str) else labels
        header = _read_header(
            stream, path, xml, label_specs, model_labels, include_file_labels, label_values, trust_imputed
        )
        spool = stack.enter_context(closing(Spool())) if replayable else None
        yield ArffReader(stream, header, is_stream(path), spool, len(model_labels or ()))


def read_arff(
    path: FilePath,
    xml: FilePath | None = None,
    labels: Sequence[str] = (),
    model_labels: Sequence[str] | None = None,
    *,
    include_file_labels: bool = False,
    label_values: LabelValues = DEFAULT_LABEL_VALUES,
    trust_imputed: bool = False,
) -> Dataset:
    """Read the whole file. The arguments are those of `open_arff`."""
    with open_arff(
        path,
        xml,
        labels,
        model_labels,
        include_file_labels=include_file_labels,
        label_values=label_values,
        trust_imputed=trust_imputed,
    ) as reader:
        return reader.read()


def read_arff_stream(stream: io.BufferedReader, path: FilePath) -> Dataset:
    """Read all of a stream that `open_input(path)` returned."""
    return ArffReader(stream, _read_header(stream, path), is_stream(path), None, 0).read()


def _read_header(
    stream: io.BufferedReader,
    path: FilePath,
    xml: FilePath | None = None,
    label_specs: Sequence[str] = (),
    model_labels: Sequence[str] | None = None,
    include_file_labels: bool = False,
    label_values: LabelValues = DEFAULT_LABEL_VALUES,
    trust_imputed: bool = False,
) -> ArffHeader:
    name = get_input_name(path)
    declarations = read_declarations(stream, name)
    if label_values.is_default and declarations.metadata:
        label_values = declarations.metadata.label_values
    labels = find_labels(declarations, path, xml, label_specs, model_labels, include_file_labels, label_values)
    return ArffHeader(declarations, labels, name, label_values, trust_imputed)
