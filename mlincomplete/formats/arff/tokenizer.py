"""Vectorised tokenisation of ARFF data lines."""

import re

import numpy as np

from mlincomplete.formats.arff.quoting import ArffSyntaxError
from mlincomplete.formats.text.buffers import (
    COMMA,
    NEWLINE,
    SPACE,
    ByteBuffer,
    compute_prefix_parity,
    concatenate_ranges,
)
from mlincomplete.numerics.arrays import Array

LEFT_BRACE = ord("{")
RIGHT_BRACE = ord("}")

# A quote opens only at the start of a token, and an unclosed one extends to the end of its line. Q is the quote.
_QUOTED_TEMPLATE = rb"""Q(?<![^\x00- ,{}]Q)(?:[^Q\\\n]++|\\.)*+Q?"""
_QUOTES_OR_COMMENT = re.compile(
    rb"(%s|%s|%%.*)" % (_QUOTED_TEMPLATE.replace(b"Q", b"'"), _QUOTED_TEMPLATE.replace(b"Q", b'"'))
)


class Tokens:
    """The tokens of complete lines. In `masked_bytes`, comments are replaced by spaces and quoted text by `x`."""

    def __init__(self, buffer: ByteBuffer) -> None:
        raw = buffer.raw
        if b"\0" in raw:
            raise ArffSyntaxError("there is a zero byte, so the file is corrupt or is not UTF-8 text", raw.index(b"\0"))
        self.masked_bytes = masked_bytes = (
            _mask_quotes_and_comments(buffer) if b"'" in raw or b'"' in raw or b"%" in raw else buffer.byte_values
        )
        is_comma = masked_bytes == COMMA
        follows_separator = np.ones(len(masked_bytes) + 1, bool)
        is_separator = np.logical_or(masked_bytes <= SPACE, is_comma, out=follows_separator[1:])
        self.brace_offsets = np.empty(0, np.intp)
        if b"{" in raw or b"}" in raw:
            is_brace = (masked_bytes == LEFT_BRACE) | (masked_bytes == RIGHT_BRACE)
            is_separator |= is_brace
            self.brace_offsets = np.flatnonzero(is_brace)
        self._boundaries = np.flatnonzero(is_separator != follows_separator[:-1])
        self.starts = self._boundaries[0::2]
        self.ends = self._boundaries[1::2]
        self.line_ends = np.flatnonzero(masked_bytes == NEWLINE)
        self.detached_commas = np.flatnonzero(is_comma & follows_separator[:-1])  # not adjacent to a preceding token

    def count_tokens_before(self, offsets: Array) -> Array:
        """Return the number of tokens that end at or before each offset. No offset may be inside a token."""
        return self._boundaries.searchsorted(offsets, "right") >> 1

    def find_empty_cells(self) -> Array:
        """Return the offsets of the commas that follow no cell."""
        if not len(self.detached_commas):
            return self.detached_commas
        masked_bytes = self.masked_bytes
        non_blank_offsets = np.flatnonzero((masked_bytes > SPACE) | (masked_bytes == NEWLINE))
        previous_bytes = masked_bytes[non_blank_offsets[non_blank_offsets.searchsorted(self.detached_commas) - 1]]
        return self.detached_commas[np.isin(previous_bytes, (COMMA, NEWLINE, LEFT_BRACE))]


def _mask_quotes_and_comments(buffer: ByteBuffer) -> Array:
    if (masked_bytes := _mask_simple_quotes(buffer)) is not None:
        return masked_bytes
    parts = _QUOTES_OR_COMMENT.split(buffer.raw)
    lengths = np.fromiter(map(len, parts), np.intp, len(parts))
    starts = lengths.cumsum()[:-1:2]
    lengths = lengths[1::2]
    masked_bytes = buffer.byte_values.copy()
    masked_bytes[concatenate_ranges(starts, lengths)] = np.where(
        masked_bytes[starts] == ord("%"), SPACE, ord("x")
    ).repeat(lengths)
    return masked_bytes


def _mask_simple_quotes(buffer: ByteBuffer) -> Array | None:
    """Fast path for text with no comment and one kind of quote, balanced on each line. Otherwise return None."""
    raw = buffer.raw
    single_quote_offset = raw.find(b"'")
    double_quote_offset = raw.find(b'"')
    quote_char = b'"' if single_quote_offset < 0 or 0 <= double_quote_offset < single_quote_offset else b"'"
    if b"\\" in raw:
        # A backslash outside quotes escapes nothing, so the check below rejects the `%%` placeholder there.
        raw = raw.replace(b"\\\\", b"%%").replace(b"\\" + quote_char, b"%%")
    masked_bytes = np.frombuffer(raw, np.uint8)
    is_quote = masked_bytes == quote_char[0]
    is_quoted = compute_prefix_parity(is_quote)
    other_quote_char = ord("'") + ord('"') - quote_char[0]
    previous_bytes = masked_bytes[:-1]
    if (
        (is_quoted & (masked_bytes == NEWLINE)).any()
        or (~is_quoted & ((masked_bytes == ord("%")) | (masked_bytes == other_quote_char))).any()
        or (is_quote[1:] & is_quoted[1:] & (previous_bytes > SPACE) & (previous_bytes != COMMA)).any()
    ):
        return None
    return masked_bytes * ~is_quoted + is_quoted * np.uint8(ord("x"))
