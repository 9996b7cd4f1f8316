"""Rewriting an ARFF file with new label values, preserving the rest of its text."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Literal

import numpy as np

from mlincomplete.dataset.dataset import Column
from mlincomplete.formats.arff import meka, metadata_comments
from mlincomplete.formats.arff.block import ArffBlock
from mlincomplete.formats.arff.header import ArffHeader
from mlincomplete.formats.arff.header_parser import add_nominal_values, format_declaration, make_label_column
from mlincomplete.formats.arff.provenance import (
    CODE_COUNT,
    IMPUTED_OFFSET,
    Provenance,
    add_relation_suffix,
    encode_cells,
    format_cell_tokens,
    get_states,
    mark_imputed,
)
from mlincomplete.formats.arff.quoting import quote_value
from mlincomplete.formats.arff.reader import ArffReader
from mlincomplete.formats.arff.writer import ArffOutput, open_arff_output
from mlincomplete.formats.label_xml import LabelTree
from mlincomplete.formats.streams import FilePath
from mlincomplete.formats.text.buffers import COMMA, NEWLINE, ByteBuffer, StringPool, concatenate_ranges
from mlincomplete.numerics.arrays import UNKNOWN, Array
from mlincomplete.support.errors import DataError
from mlincomplete.support.logging import format_list

type _Edits = tuple[Array, Array, Array, Array]  # start and end offsets; starts and lengths of the replacements


class ArffRewriter:
    """Writes blocks with their labels replaced. Create it with `rewrite_arff`."""

    def __init__(
        self,
        output: ArffOutput,
        header: ArffHeader,
        input_names: Sequence[str],
        added_names: Sequence[str],
        spellings: Sequence[tuple[str, str]],
    ) -> None:
        self._output = output
        self._header = header
        self._added_count = len(added_names)
        index_by_name = {name: index for index, name in enumerate((*header.label_names, *added_names))}
        self._input_indices = np.array([index_by_name[name] for name in input_names], np.intp)
        self._has_all_labels = tuple(input_names) == tuple(index_by_name)
        self._attribute_indices = np.concatenate(
            [header.label_attribute_indices, header.attribute_count + np.arange(len(added_names))]
        )
        self._default_codes = np.pad(header.default_labels, (0, len(added_names)))
        if output.provenance is Provenance.QUOTED_OR_OMITTED:
            self._default_codes = mark_imputed(self._default_codes)
        # Each sparse entry `INDEX VALUE`, at CODE_COUNT * label index + code + 1. A dense cell is its suffix.
        format_tokens = cache(format_cell_tokens)
        tokens = [token for spelling in spellings for token in format_tokens(*spelling)]
        entries = [b"%d %s" % pair for pair in zip(self._attribute_indices.repeat(CODE_COUNT).tolist(), tokens)]
        self._pool = StringPool()
        self._entry_starts, self._entry_lengths = self._pool.add_strings(entries)
        self._token_lengths = np.fromiter(map(len, tokens), np.intp)
        self._token_starts = self._entry_starts + self._entry_lengths - self._token_lengths

    def write(self, block: ArffBlock, labels: Array, imputed_labels: Array | None = None) -> None:
        """Write `block` with new labels. Both arrays are int8 (rows, label_names), as in Dataset.

        imputed_labels: by default, the imputed cells of `block` are kept wherever `labels` is unknown.
        """
        old_codes = np.pad(block.cell_codes, ((0, 0), (0, self._added_count)), constant_values=UNKNOWN)
        old_inputs = old_codes if self._has_all_labels else old_codes.take(self._input_indices, axis=1)
        codes = encode_cells(labels, imputed_labels)
        if self._header.trust_imputed:  # trust lasts for one command, so an unchanged cell keeps its mark
            codes = np.where(codes == get_states(old_inputs), old_inputs, codes)
        elif imputed_labels is None and self._header.has_imputed:
            codes = np.where((codes == UNKNOWN) & (old_inputs >= IMPUTED_OFFSET), old_inputs, codes)
        if not self._has_all_labels:
            old_codes[:, self._input_indices] = codes
            codes = old_codes
        self._write_codes(block, codes)

    def write_all_rows(self, reader: ArffReader, labels: Array, imputed_labels: Array | None = None) -> None:
        """Write every row of an exhausted replayable reader. The arrays are int8 (all rows, label_names)."""
        start = 0
        for block in reader.iter_blocks():
            rows = slice(start, start + len(block))
            self.write(block, labels[rows], None if imputed_labels is None else imputed_labels[rows])
            start = rows.stop

    def write_lines(self, lines: Iterable[bytes]) -> None:
        """Write lines of an ArffBlock, with the same labels and provenance."""
        text = b"".join(lines)
        if text and (self._header.provenance is not self._output.provenance or self._header.parents):
            block = ArffBlock(self._header, text)
            if self._header.provenance is not self._output.provenance:
                self._write_codes(block, block.cell_codes)
                return
            self._output.add_labels(block.cell_codes)
        self._output.stream.write(text)

    def _write_codes(self, block: ArffBlock, codes: Array) -> None:
        self._output.add_labels(codes)
        text_codes = block.text_codes if self._output.provenance is not Provenance.NONE else block.cell_codes
        is_changed = codes[:, : text_codes.shape[1]] != text_codes
        entry_indices = codes + (CODE_COUNT * np.arange(codes.shape[1], dtype=np.int32) + 1)
        pool = self._pool.copy()
        text_start = pool.add_string(block.buffer.raw)
        edits = self._build_dense_edits(block, pool, entry_indices, is_changed)
        if len(block.row_spans.sparse.row_indices):
            edits.append(self._build_sparse_edits(block, pool, text_start, codes, entry_indices, is_changed))
        text = _apply_edits(block.buffer, pool, text_start, edits)
        self._output.stream.write(metadata_comments.remove_end_marker(text))

    def _build_dense_edits(
        self, block: ArffBlock, pool: StringPool, entry_indices: Array, is_changed: Array
    ) -> list[_Edits]:
        dense = block.row_spans.dense
        entry_indices = entry_indices[dense.row_indices]
        row_indices, label_indices = np.nonzero(is_changed[dense.row_indices])
        cells = row_indices, self._attribute_indices[label_indices]
        tokens = entry_indices[row_indices, label_indices]
        edits = [(dense.starts[cells], dense.ends[cells], self._token_starts[tokens], self._token_lengths[tokens])]
        if self._added_count and len(dense.row_indices):
            tokens = entry_indices[:, -self._added_count :]
            rows = pool.join_rows(self._token_starts[tokens], self._token_lengths[tokens])
            edits.append((dense.ends[:, -1], dense.ends[:, -1], *pool.add_strings([b"," + row for row in rows])))
        return edits

    def _build_sparse_edits(
        self, block: ArffBlock, pool: StringPool, text_start: int, codes: Array, entry_indices: Array, is_changed: Array
    ) -> _Edits:
        """Rebuild the text between the braces from the unchanged entries and the other non-default labels."""
        sparse = block.row_spans.sparse
        is_kept = ~self._header.is_label[sparse.attribute_indices]
        label_cells = np.flatnonzero(~is_kept)
        cell_rows = sparse.cell_row_indices[label_cells]
        cell_labels = self._header.column_indices[sparse.attribute_indices[label_cells]]
        is_unchanged = ~is_changed[sparse.row_indices[cell_rows], cell_labels]
        is_kept[label_cells] = is_unchanged
        needs_entry = codes[sparse.row_indices] != self._default_codes
        needs_entry[cell_rows[is_unchanged], cell_labels[is_unchanged]] = False
        row_indices, label_indices = np.divmod(np.flatnonzero(needs_entry), codes.shape[1])
        entries = entry_indices[sparse.row_indices[row_indices], label_indices]

        cell_rows = np.concatenate([sparse.cell_row_indices[is_kept], row_indices])
        attribute_indices = np.concatenate([sparse.attribute_indices[is_kept], self._attribute_indices[label_indices]])
        order = (cell_rows << 32 | attribute_indices).argsort(stable=True)
        starts = np.concatenate([text_start + sparse.index_starts[is_kept], self._entry_starts[entries]])
        lengths = np.concatenate([(sparse.ends - sparse.index_starts)[is_kept], self._entry_lengths[entries]])
        cell_counts = np.bincount(cell_rows, minlength=len(sparse.row_indices))
        separators = np.full(len(order), COMMA, np.uint8)
        separators[cell_counts.cumsum()[cell_counts > 0] - 1] = NEWLINE
        bodies = iter(pool.join_spans(starts[order], lengths[order], separators).split(b"\n"))
        body_spans = pool.add_strings([next(bodies) if count else b"" for count in cell_counts.tolist()])
        return sparse.left_braces + 1, sparse.right_braces, *body_spans


def _apply_edits(buffer: ByteBuffer, pool: StringPool, text_start: int, edits: list[_Edits]) -> bytes:
    """Return the edited text. `pool` holds the replacements, and the original text at `text_start`."""
    starts, ends, new_starts, new_lengths = map(np.concatenate, zip(*edits))
    if (new_lengths == 1).all() and (ends - starts == 1).all():  # no byte moves
        byte_values = buffer.byte_values.copy()
        byte_values[starts] = pool.get_byte_values().take(new_starts)
        return byte_values.tobytes()
    order = starts.argsort(stable=True)
    kept_starts = np.append(0, ends[order])
    kept_lengths = np.append(starts[order], len(buffer.raw)) - kept_starts
    offsets = concatenate_ranges(
        np.column_stack([text_start + kept_starts, np.append(new_starts[order], 0)]).ravel(),
        np.column_stack([kept_lengths, np.append(new_lengths[order], 0)]).ravel(),
    )
    return pool.get_byte_values().take(offsets).tobytes()


def _format_header(
    header: ArffHeader, added_columns: Sequence[Column], spellings: Sequence[tuple[str, str]], provenance: Provenance
) -> bytes:
    declarations = header.declarations
    *lines, data_line = declarations.lines
    newline = b"\r\n" if data_line.endswith(b"\r\n") else b"\n"
    for index, column, spelling in zip(header.label_attribute_indices.tolist(), header.label_columns, spellings):
        if column.values and (undeclared_values := [value for value in spelling if value not in column.values]):
            line_index = declarations.attribute_line_indices[index]
            lines[line_index] = add_nominal_values(lines[line_index], undeclared_values)
    insert_index = declarations.attribute_line_indices[-1] + 1
    lines[insert_index:insert_index] = [format_declaration(column).encode() + newline for column in added_columns]

    attribute_count = header.attribute_count + len(added_columns)
    label_indices = [*header.label_attribute_indices.tolist(), *range(header.attribute_count, attribute_count)]
    relation = meka.correct_label_count(header.relation, label_indices, attribute_count)
    if relation != header.relation or provenance is not Provenance.NONE:
        relation_line = f"@relation {quote_value(add_relation_suffix(relation, provenance))}".encode() + newline
        if (line_index := declarations.relation_line_index) >= 0:
            del lines[line_index + (len(added_columns) if line_index >= insert_index else 0)]
        lines.insert(max(0, min(line_index, declarations.attribute_line_indices[0])), relation_line)
    return b"".join([*lines, data_line.rstrip(b"\r\n"), newline])


@contextmanager
def rewrite_arff(
    path: FilePath,
    header: ArffHeader,
    label_names: Sequence[str] | None = None,
    parents: Mapping[str, str] | None = None,
    imputed: Literal["some", "all"] | None = None,
) -> Iterator[ArffRewriter]:
    """Write blocks that were read under `header`. Entering fails if the file or its XML cannot be written.

    label_names: the labels that will be given, by default the file's. Those that the file lacks are appended,
        and its other labels stay as they are.
    parents: a label hierarchy to merge into the file's.
    imputed: required to write new imputed cells. With "all", sparse rows omit imputed rather than observed negatives.
    """
    input_names = header.label_names if label_names is None else label_names
    file_label_names = set(header.label_names)
    added_names = [name for name in input_names if name not in file_label_names]
    if conflicts := sorted(set(added_names).intersection(column.name for column in header.columns)):
        raise DataError(
            f"{header.source} has {format_list(conflicts)} as a feature; add it to the labels, or rename it"
        )
    names = (*header.label_names, *added_names)
    tree = LabelTree(names, {**header.parents, **(parents or {})})
    if any(name in tree.list_ancestors(name) for name in tree.parents):
        raise DataError(f"the label hierarchies of {header.source} and the model form a cycle; correct its XML")
    if imputed == "all" or header.provenance in (Provenance.ALL, Provenance.QUOTED_OR_OMITTED):
        provenance = Provenance.QUOTED_OR_OMITTED
    else:
        provenance = Provenance.QUOTED if imputed else header.provenance
    added_spelling = header.label_codec.choose_spellings(make_label_column(""))
    added_columns = [Column(name, "nominal", added_spelling) for name in added_names]
    spellings = [*map(header.label_codec.choose_spellings, header.label_columns), *[added_spelling] * len(added_names)]
    metadata = metadata_comments.FileMetadata(tree.select_labels(names), provenance, header.label_values)
    header_text = _format_header(header, added_columns, spellings, provenance)
    with open_arff_output(path, metadata, header_text, [*header.label_columns, *added_columns]) as output:
        yield ArffRewriter(output, header, input_names, added_names, spellings)
