"""Text fields in one byte buffer, for vectorised parsing."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from mlincomplete.formats.csv.fields import format_excerpt
from mlincomplete.formats.label_values import LabelValues, format_value_hint
from mlincomplete.formats.text.buffers import ByteBuffer
from mlincomplete.numerics.arrays import Array

_INVALID_STATE = 2


class FieldParseError(Exception):
    """An invalid field. `TableBlock.locate_errors` converts `field_index` to a line and a column."""

    def __init__(self, problem: str, field_index: int) -> None:
        super().__init__(problem)
        self.problem = problem
        self.field_index = int(field_index)


@dataclass(frozen=True, eq=False)
class CsvFields:
    """NUL-terminated fields of `text`. starts, ends: byte offsets, int (field_count,)."""

    text: ByteBuffer
    starts: Array
    ends: Array

    def __getitem__(self, index: int) -> str:
        return self.text.raw[self.starts[index] : self.ends[index]].decode()

    def to_strings(self) -> list[str]:
        return [field.decode() for field in self.text.get_slices(self.starts, self.ends)]


def make_fields(strings: Iterable[str]) -> CsvFields:
    """`strings` may also be joined by NUL."""
    text = ByteBuffer("\0".join([*strings, ""]).encode(errors="replace"))
    ends = np.flatnonzero(text.byte_values == 0)
    return CsvFields(text, np.append(0, ends + 1)[:-1], ends)


def parse_label_states(fields: CsvFields, label_values: LabelValues) -> Array:
    """Return the label states, int8 (field_count,). Raises FieldParseError."""

    def parse_state(text: str) -> int:
        state = label_values.parse_state(text)
        return _INVALID_STATE if state is None else state

    state_of_byte = np.full(256, _INVALID_STATE, np.int8)
    state_of_byte[list(b"10?\0")] = list(map(parse_state, ("1", "0", "?", "")))
    lengths = fields.ends - fields.starts
    states = state_of_byte.take(fields.text.byte_values.take(fields.starts))
    states[lengths > 1] = _INVALID_STATE
    if len(short_indices := np.flatnonzero((states == _INVALID_STATE) & (lengths <= 8))):
        packed_fields = fields.text.read_words(fields.ends[short_indices], lengths[short_indices])
        distinct = np.unique(packed_fields)
        texts = (packed.to_bytes(8, "little").lstrip(b"\0").decode() for packed in distinct.tolist())
        states[short_indices] = np.array(list(map(parse_state, texts)))[distinct.searchsorted(packed_fields)]
    for index in np.flatnonzero(states == _INVALID_STATE).tolist():
        states[index] = parse_state(fields[index])
        if states[index] == _INVALID_STATE:
            raise FieldParseError(f"{format_excerpt(fields[index])} is not a label value; {format_value_hint()}", index)
    return states
