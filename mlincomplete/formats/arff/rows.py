"""The byte offsets of each row and each cell in a block of ARFF data lines."""

import math
from dataclasses import dataclass

import numpy as np

from mlincomplete.formats.arff.quoting import ArffSyntaxError, format_excerpt, unquote_token
from mlincomplete.formats.arff.tokenizer import LEFT_BRACE, RIGHT_BRACE, Tokens
from mlincomplete.formats.text.buffers import COMMA, ByteBuffer, concatenate_ranges
from mlincomplete.formats.text.numbers import parse_floats, parse_integers
from mlincomplete.numerics.arrays import Array
from mlincomplete.support.logging import format_count

_BRACE_HINT = (
    "write a sparse row as {INDEX VALUE, ...}, a weight as a last {NUMBER}, and quote text that contains a brace"
)


@dataclass(frozen=True, eq=False)
class DenseRowSpans:
    row_indices: Array  # (dense rows,): row indices in the block
    starts: Array  # (dense rows, attributes)
    ends: Array


@dataclass(frozen=True, eq=False)
class SparseRowSpans:
    """The first three arrays are (sparse rows,), and the others (cells,)."""

    row_indices: Array  # row indices in the block
    left_braces: Array
    right_braces: Array
    cell_row_indices: Array  # indices among the sparse rows
    attribute_indices: Array
    index_starts: Array  # of the INDEX token
    starts: Array  # of the VALUE token
    ends: Array


@dataclass(frozen=True, eq=False)
class RowSpans:
    """line_starts, line_ends: (rows,), the span of each row's line, including its line feed."""

    line_starts: Array
    line_ends: Array
    dense: DenseRowSpans
    sparse: SparseRowSpans
    weights: Array | None


def find_row_spans(buffer: ByteBuffer, attribute_count: int) -> RowSpans:
    """Locate the rows in complete lines. Validate their structure, but not their values."""
    tokens = Tokens(buffer)
    line_ends = tokens.line_ends
    # Each line, and each pair of braces, contains the tokens with indices in [first, stop).
    line_stop = tokens.count_tokens_before(line_ends)
    line_first = np.concatenate([[0], line_stop[:-1]])
    left_braces, right_braces, brace_lines = _find_brace_pairs(tokens)
    brace_first = tokens.count_tokens_before(left_braces)
    brace_stop = tokens.count_tokens_before(right_braces)

    # A pair of braces encloses either a sparse row (first on its line) or a weight (last on its line).
    is_body = (np.diff(brace_lines, prepend=-1) > 0) & (brace_first == line_first[brace_lines])
    is_weight = (np.diff(brace_lines, append=len(line_ends)) > 0) & ~is_body
    is_weight &= (brace_first == line_stop[brace_lines] - 1) & (brace_stop == line_stop[brace_lines])
    line_stop[brace_lines[is_weight]] -= 1
    is_valid_pair = is_weight | (is_body & (brace_stop == line_stop[brace_lines]))
    _raise_if_invalid(~is_valid_pair, left_braces, f"unexpected brace; {_BRACE_HINT}")

    is_sparse = np.zeros(len(line_ends), bool)
    is_sparse[brace_lines[is_body]] = True
    is_row = is_sparse | (line_stop > line_first)
    empty_cells = tokens.find_empty_cells()
    _raise_if_invalid(
        is_row[line_ends.searchsorted(empty_cells)], empty_cells, "a cell is empty; write ? for a missing value"
    )

    row_indices = is_row.cumsum() - 1
    line_starts = np.concatenate([[0], line_ends[:-1] + 1])
    token_counts = line_stop - line_first
    is_dense = is_row & ~is_sparse
    if (is_invalid := is_dense & (token_counts != attribute_count)).any():
        line_index = is_invalid.argmax()
        message = _describe_cell_count(buffer, tokens, line_first[line_index], line_stop[line_index], attribute_count)
        raise ArffSyntaxError(message, line_ends[line_index])
    starts, ends = _select_tokens(tokens, line_first[is_dense], token_counts[is_dense])
    dense = DenseRowSpans(row_indices[is_dense], starts.reshape(-1, attribute_count), ends.reshape(-1, attribute_count))
    braces = left_braces[is_body], right_braces[is_body]
    sparse = _find_sparse_spans(
        buffer, tokens, row_indices[is_sparse], braces, line_first[is_sparse], token_counts[is_sparse], attribute_count
    )

    weights = None
    if is_weight.any():
        weights = np.ones(row_indices[-1] + 1)
        token_indices = brace_first[is_weight]
        weighted_rows = row_indices[brace_lines[is_weight]]
        weights[weighted_rows] = _parse_weights(buffer, tokens.starts[token_indices], tokens.ends[token_indices])
    return RowSpans(line_starts[is_row], line_ends[is_row] + 1, dense, sparse, weights)


def _raise_if_invalid(is_invalid: Array, offsets: Array, message: str) -> None:
    if is_invalid.any():
        raise ArffSyntaxError(message, offsets[is_invalid.argmax()])


def _find_brace_pairs(tokens: Tokens) -> tuple[Array, Array, Array]:
    """Return the offsets of the left braces, those of the right braces, and the line index of each pair."""
    offsets = tokens.brace_offsets
    if len(offsets) % 2:
        offsets = np.append(offsets, tokens.line_ends[-1])
    left_braces = offsets[0::2]
    right_braces = offsets[1::2]
    line_indices = tokens.line_ends.searchsorted(left_braces)
    is_unmatched = (tokens.masked_bytes[left_braces] != LEFT_BRACE) | (tokens.masked_bytes[right_braces] != RIGHT_BRACE)
    is_unmatched |= right_braces > tokens.line_ends[line_indices]
    _raise_if_invalid(is_unmatched, left_braces, f"a brace is unmatched, so the row may be truncated; {_BRACE_HINT}")
    return left_braces, right_braces, line_indices


def _select_tokens(tokens: Tokens, first_indices: Array, token_counts: Array) -> tuple[Array, Array]:
    selects_all = token_counts.sum() == len(tokens.starts)
    selection = slice(None) if selects_all else concatenate_ranges(first_indices, token_counts)
    return tokens.starts[selection], tokens.ends[selection]


def _describe_cell_count(
    buffer: ByteBuffer, tokens: Tokens, first_index: int, stop_index: int, attribute_count: int
) -> str:
    """Return the error message for a dense row whose cell count is not `attribute_count`."""
    row_end = tokens.ends[stop_index - 1]
    last_token = buffer.raw[tokens.starts[stop_index - 1] : row_end]
    if last_token[:1] in b"'\"":
        try:
            unquote_token(last_token)
        except ArffSyntaxError as error:
            return error.message
    cell_count = stop_index - first_index
    if b";" in buffer.raw[tokens.starts[first_index] : row_end]:
        hint = "separate cells with commas, not semicolons"
    elif cell_count > attribute_count:
        hint = "remove the extra cells, or quote text that contains a space or a comma"
    else:
        hint = "if the file is not truncated, write ? for each missing value"
    return (
        f"the row has {format_count(cell_count, 'cell')}, "
        f"but {format_count(attribute_count, 'attribute')} are declared; {hint}"
    )


def _find_sparse_spans(
    buffer: ByteBuffer,
    tokens: Tokens,
    row_indices: Array,
    braces: tuple[Array, Array],
    first_indices: Array,
    token_counts: Array,
    attribute_count: int,
) -> SparseRowSpans:
    message = "a sparse cell lacks its index or its value; write {INDEX VALUE, ...}, and quote text with spaces"
    _raise_if_invalid(token_counts % 2 == 1, braces[0], message)
    token_starts, token_ends = _select_tokens(tokens, first_indices, token_counts)
    index_starts = token_starts[0::2].copy()
    index_ends = token_ends[0::2].copy()
    starts = token_starts[1::2].copy()
    ends = token_ends[1::2].copy()
    _raise_if_invalid(tokens.masked_bytes.take(index_ends) == COMMA, index_ends, message)
    if len(starts) and len(commas := tokens.detached_commas):
        _raise_if_invalid(index_ends.searchsorted(commas) > starts.searchsorted(commas), commas, message)
    attribute_indices, is_integer = parse_integers(buffer, index_starts, index_ends)
    if (is_invalid := ~is_integer | (attribute_indices >= attribute_count)).any():
        cell_index = is_invalid.argmax()
        excerpt = format_excerpt(buffer.raw[index_starts[cell_index] : index_ends[cell_index]])
        raise ArffSyntaxError(
            f"{excerpt} is not the index of an attribute; use 0 to {attribute_count - 1}", index_starts[cell_index]
        )
    cell_row_indices = np.repeat(np.arange(len(row_indices)), token_counts >> 1)
    is_unsorted = (attribute_indices[1:] <= attribute_indices[:-1]) & (cell_row_indices[1:] == cell_row_indices[:-1])
    _raise_if_invalid(
        is_unsorted, index_starts, "the indices of a sparse row must be ascending; sort them, and remove duplicates"
    )
    return SparseRowSpans(row_indices, *braces, cell_row_indices, attribute_indices, index_starts, starts, ends)


def _parse_weights(buffer: ByteBuffer, starts: Array, ends: Array) -> Array:
    weights, is_parsed = parse_floats(buffer, starts, ends)
    for index in np.flatnonzero(~is_parsed):
        try:
            weights[index] = float(buffer.raw[starts[index] : ends[index]])
        except ValueError:
            weights[index] = math.nan
    _raise_if_invalid(~np.isfinite(weights) | (weights < 0), starts, "the row's weight must be a finite number >= 0")
    return weights
