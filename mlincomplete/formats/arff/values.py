"""Decoding of cell values: a vectorised path for common tokens, and a scalar fallback for the rest."""

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np

from mlincomplete.dataset.dataset import Column
from mlincomplete.formats.arff.nominal import NominalTable
from mlincomplete.formats.arff.quoting import ArffSyntaxError, format_excerpt, unquote_token
from mlincomplete.formats.text.buffers import ByteBuffer
from mlincomplete.formats.text.dates import get_date_format
from mlincomplete.formats.text.numbers import parse_floats
from mlincomplete.numerics.arrays import UNKNOWN, Array
from mlincomplete.support.logging import format_list

NUMERIC, BINARY, NOMINAL, DATE, STRING = range(5)
_KINDS = {"numeric": NUMERIC, "nominal": NOMINAL, "date": DATE, "string": STRING}


class ValueDecoder:
    """In every method, `starts` and `ends` are (cells,) or (rows, cells), and `attribute_indices` is (cells,)."""

    def __init__(self, attributes: Sequence[Column]) -> None:
        self.attributes = attributes
        self.kinds = np.array(
            [BINARY if column.values == ("0", "1") else _KINDS[column.kind] for column in attributes], np.int8
        )
        self._code_maps: dict[int, dict[str, int]] = {}

    @cached_property
    def _nominal_table(self) -> NominalTable:
        return NominalTable(self.attributes)

    def decode_numbers(self, buffer: ByteBuffer, starts: Array, ends: Array, attribute_indices: Array) -> Array:
        """Return float64 values, as in Dataset.features."""
        kinds = self.kinds.take(attribute_indices)
        if len(kinds) and kinds.min() == kinds.max():
            return self._decode_kind(kinds[0], buffer, starts, ends, attribute_indices)
        values = np.zeros(starts.shape)
        for kind in range(STRING):
            if len(indices := np.flatnonzero(kinds == kind)):
                spans = starts.take(indices, -1), ends.take(indices, -1)
                values[..., indices] = self._decode_kind(kind, buffer, *spans, attribute_indices[indices])
        return values

    def decode_strings(self, buffer: ByteBuffer, starts: Array, ends: Array) -> list[str | None]:
        cells: list[str | None] = []
        try:
            for token in buffer.get_slices(starts, ends):
                cells.append(None if token == b"?" else unquote_token(token))
        except ArffSyntaxError as error:
            raise ArffSyntaxError(error.message, starts[len(cells)]) from None
        return cells

    def _decode_kind(
        self, kind: int, buffer: ByteBuffer, starts: Array, ends: Array, attribute_indices: Array
    ) -> Array:
        shape = starts.shape
        starts = starts.ravel()
        ends = ends.ravel()
        values = np.zeros(len(starts))
        is_parsed = np.full(len(starts), kind == STRING)
        if kind == NUMERIC:
            values, is_parsed = parse_floats(buffer, starts, ends)
        elif kind == BINARY:
            labels, is_parsed = parse_binary(buffer, starts, ends)
            values = np.where(labels == UNKNOWN, np.nan, labels)
        if kind in (BINARY, NOMINAL) and not is_parsed.all():
            values, is_parsed = self._nominal_table.find_codes(
                buffer, starts, ends, np.broadcast_to(attribute_indices, shape).ravel()
            )
        if not is_parsed.all():
            unparsed = np.flatnonzero(~is_parsed)
            tokens = buffer.get_slices(starts[unparsed], ends[unparsed])
            unparsed_attributes = attribute_indices[unparsed % len(attribute_indices)].tolist()
            parsed_values: list[float] = []
            try:
                for token, attribute_index in zip(tokens, unparsed_attributes):
                    parsed_values.append(self._decode_token(token, attribute_index))
            except ArffSyntaxError as error:
                raise ArffSyntaxError(error.message, starts[unparsed[len(parsed_values)]]) from None
            values[unparsed] = parsed_values
        return values.reshape(shape)

    def _decode_token(self, token: bytes, attribute_index: int) -> float:
        if token == b"?":
            return math.nan
        column = self.attributes[attribute_index]
        cell = unquote_token(token)
        if column.kind == "nominal":
            if attribute_index not in self._code_maps:
                self._code_maps[attribute_index] = {value: code for code, value in enumerate(column.values)}
            if cell in self._code_maps[attribute_index]:
                return self._code_maps[attribute_index][cell]
            expected = f"one of its declared values ({format_list(column.values)})"
        elif column.kind == "date":
            date_format = get_date_format(column.date_format)
            with suppress(ValueError, OverflowError):
                return date_format.parse_timestamp(cell)
            expected = f"a date of the form {date_format.pattern}"
        else:
            with suppress(ValueError):
                if "_" not in cell:
                    return float(cell)
            expected = "a number"
        raise ArffSyntaxError(
            f"{column.name!r} is {format_excerpt(cell.encode())}; write {expected}, or ? if it is missing"
        )


def parse_binary(buffer: ByteBuffer, starts: Array, ends: Array) -> tuple[Array, Array]:
    """Return the int8 label value of each cell, and a mask of the cells that are an unquoted 0, 1 or ?."""
    first_bytes = buffer.byte_values.take(starts)
    is_unknown = first_bytes == ord("?")
    digits = first_bytes - ord("0")
    is_parsed = ((digits <= 1) | is_unknown) & (ends - starts == 1)
    return digits.view(np.int8) | -is_unknown.view(np.int8), is_parsed
