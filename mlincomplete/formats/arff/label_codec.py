"""Conversion between the text of label cells and cell codes."""

from collections.abc import Sequence

import numpy as np

from mlincomplete.dataset.dataset import Column
from mlincomplete.formats.arff.provenance import IMPUTED_OFFSET
from mlincomplete.formats.arff.quoting import ArffSyntaxError
from mlincomplete.formats.arff.values import ValueDecoder, parse_binary
from mlincomplete.formats.label_values import LabelValues, format_value_hint
from mlincomplete.formats.text.buffers import ByteBuffer
from mlincomplete.numerics.arrays import NEGATIVE, POSITIVE, UNKNOWN, Array
from mlincomplete.support.errors import UsageError
from mlincomplete.support.parameters import format_parameter

_INVALID = -2
_OPPOSITE_VALUES = {"1": "0", "yes": "no", "y": "n", "true": "false"}
_OPPOSITE_VALUES |= {negative: positive for positive, negative in _OPPOSITE_VALUES.items()}


class LabelCodec:
    """Reads a label by its text, whatever the order of its declared values."""

    def __init__(self, decoder: ValueDecoder, label_attribute_indices: Array, label_values: LabelValues) -> None:
        self._decoder = decoder
        self._label_values = label_values
        attribute_count = len(decoder.attributes)
        has_plain_digits = (label_values.parse_state("0"), label_values.parse_state("1")) == (NEGATIVE, POSITIVE)
        self._is_plain = np.zeros(attribute_count, bool)  # whether the tokens 0 and 1 are valid and mean 0 and 1
        self._state_offsets = np.full(attribute_count, -1)  # of a nominal label's first value in _nominal_states
        offsets: dict[tuple[str, ...], int] = {(): -1}
        states: list[int] = []
        for index in label_attribute_indices.tolist():
            values = decoder.attributes[index].values
            if values not in offsets:
                offsets[values] = len(states)
                states += map(self._parse_state, values)
            self._state_offsets[index] = offsets[values]
            self._is_plain[index] = has_plain_digits and (not values or {"0", "1"} <= set(values))
        self._nominal_states = np.array(states, np.int8)

    def _parse_state(self, text: str) -> int:
        state = self._label_values.parse_state(text)
        if state is None and text in ("-1", "-1.0") and self._label_values.parse_state("0") != NEGATIVE:
            return NEGATIVE  # a numeric label needs a number for negative when 0 has another meaning
        return _INVALID if state is None else state

    def get_default_state(self, column: Column) -> int:
        """Return the state of a cell that a sparse row omits."""
        return self._parse_state(column.values[0] if column.values else "0")

    def choose_spellings(self, column: Column) -> tuple[str, str]:
        """Return the negative and the positive value to write. A nominal `column` may not yet declare them."""
        custom = self._label_values
        custom_values = [value.replace("\N{MINUS SIGN}", "-") for value in (*custom.negative, *custom.positive)]
        if column.values:
            candidates = [*column.values, *_list_opposites(column.values), *custom_values, "0", "1", "no", "yes"]
        else:
            candidates = [*(value for value in custom_values if value.lstrip("+-").isdecimal()), "0", "1", "-1"]
        spellings = {self._parse_state(value): value for value in reversed(candidates)}
        if not {NEGATIVE, POSITIVE} <= spellings.keys():
            parameter = format_parameter("negative_value" if POSITIVE in spellings else "positive_value")
            raise UsageError(f"no value is left to write in the label {column.name!r}; name one with {parameter}")
        return spellings[NEGATIVE], spellings[POSITIVE]

    def decode_cells(self, buffer: ByteBuffer, starts: Array, ends: Array, attribute_indices: Array) -> Array:
        """Return int8 cell codes, in which every double-quoted value is imputed. Spans are as in ValueDecoder."""
        is_quoted = buffer.byte_values.take(starts) == ord('"') if b'"' in buffer.raw else None
        if is_quoted is None:
            states, is_parsed = parse_binary(buffer, starts, ends)
        else:
            is_closed = is_quoted & (buffer.byte_values.take(ends - 1) == ord('"'))
            states, is_parsed = parse_binary(buffer, starts + is_closed, ends - is_closed)
        if not (is_plain := self._is_plain.take(attribute_indices)).all():
            is_parsed &= is_plain
        if not is_parsed.all():
            cells = np.nonzero(~is_parsed)
            states[cells] = self._decode_states(buffer, starts[cells], ends[cells], attribute_indices[cells[-1]])
        return states if is_quoted is None else states + (is_quoted & (states != UNKNOWN)) * np.int8(IMPUTED_OFFSET)

    def _decode_states(self, buffer: ByteBuffer, starts: Array, ends: Array, attribute_indices: Array) -> Array:
        values = self._decoder.decode_numbers(buffer, starts, ends, attribute_indices)
        states = np.full(len(values), UNKNOWN, np.int8)
        offsets = self._state_offsets.take(attribute_indices)
        is_known = ~np.isnan(values)
        is_nominal = is_known & (offsets >= 0)
        states[is_nominal] = self._nominal_states.take(offsets[is_nominal] + values[is_nominal].astype(np.intp))
        is_numeric = is_known & (offsets < 0)
        numbers, inverse = np.unique(values[is_numeric] + 0.0, return_inverse=True)
        states[is_numeric] = np.array([self._parse_state(repr(number)) for number in numbers.tolist()])[inverse]
        if (is_invalid := states == _INVALID).any():
            index = is_invalid.argmax()
            name = self._decoder.attributes[attribute_indices[index]].name
            raise ArffSyntaxError(f"the label {name!r} is {values[index]:g}; {format_value_hint()}", starts[index])
        return states


def _list_opposites(values: Sequence[str]) -> list[str]:
    """Return `N` for `Y` and `False` for `True`, in the same letter case."""
    return [
        opposite.upper() if value.isupper() else opposite.title() if value.istitle() else opposite
        for value in values
        if (opposite := _OPPOSITE_VALUES.get(value.lower()))
    ]
