"""Parse CSV numbers with a decimal point or a decimal comma."""

import math
import re
from collections.abc import Iterable
from itertools import filterfalse, islice

import numpy as np

from mlincomplete.formats.csv.block import CsvFields, FieldParseError
from mlincomplete.formats.csv.fields import NUMBER_PATTERN, format_excerpt, normalise_text, unescape_formula
from mlincomplete.formats.text.buffers import ByteBuffer
from mlincomplete.formats.text.numbers import parse_floats
from mlincomplete.numerics.arrays import Array
from mlincomplete.support.parameters import format_parameter

DECIMAL_SEPARATORS = {"point": ".", "comma": ","}
_MISSING = {"", "?", "na", "n/a", "#n/a", "nan", "null"}
_NUMBER = re.compile(rf"{NUMBER_PATTERN}|[+-]?inf(?:inity)?")
_FORMATTED_NUMBER = re.compile(r"[-+(−]?[$€£]? ?[.,]?[0-9][0-9.,' ]*+(?:e[+-]?[0-9]+)? ?[-)%$€£]?|[+-]?inf(?:inity)?")
_DOTTED_DATE = re.compile(r"[0-9]{1,2}\.[0-9]{1,2}\.[0-9]{2}(?:[0-9]{2})?")
_GROUPED = {
    decimal_separator: re.compile(
        rf"([+-]?[1-9][0-9]{{0,2}}(?:[ '{group_separator}][0-9]{{3}})++)((?:[{decimal_separator}][0-9]*)?)"
    )
    for decimal_separator, group_separator in (".,", ",.")
}
_AMBIGUOUS_NUMBER = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_TRANSLATION_TABLES = {".": bytes.maketrans(b",", b"x"), ",": bytes.maketrans(b",.", b".x")}
_PACKED_NA = int.from_bytes(b"NA", "little") << 48
_SAMPLE_SIZE = 30
_MIN_INEXACT_DIGITS = 16
_INTEGER = re.compile(r"-?[0-9]+")
_FRACTION = re.compile(r"[+-]?[0-9]*[.,][0-9]+")


def is_numeric_column(fields: Iterable[str]) -> bool | None:
    """Return whether a column that starts with `fields` is numeric, or None if all of them are missing."""
    tokens = map(normalise_text, map(unescape_formula, filterfalse(_MISSING.__contains__, fields)))
    sample = list(islice(filterfalse(_MISSING.__contains__, tokens), _SAMPLE_SIZE))
    if not sample:
        return None
    number_count = sum(
        bool(_FORMATTED_NUMBER.fullmatch(token)) and not _DOTTED_DATE.fullmatch(token) for token in sample
    )
    return 2 * number_count >= len(sample)


def find_code_columns(fields: CsvFields, column_count: int) -> list[int]:
    """Return the columns of row-major `fields` that would lose digits as numbers: codes like 007, and long integers.

    A column that also has fractions holds measurements.
    """
    byte_values = fields.text.byte_values
    lengths = fields.ends - fields.starts
    if not lengths.any():
        return []
    starts = fields.starts
    first_bytes = byte_values.take(starts)
    if (first_bytes == ord(" ")).any():
        non_space_offsets = np.flatnonzero(byte_values != ord(" "))
        starts = non_space_offsets[non_space_offsets.searchsorted(starts)]
        first_bytes = byte_values.take(starts)
    candidates = np.flatnonzero((first_bytes == ord("0")) & (byte_values[1:].take(starts, mode="clip") - ord("0") <= 9))
    if len(long_indices := np.flatnonzero(lengths >= _MIN_INEXACT_DIGITS)):
        offsets = np.flatnonzero((byte_values == ord(".")) | (byte_values == ord(",")))
        is_integer = offsets.searchsorted(fields.starts[long_indices]) == offsets.searchsorted(
            fields.ends[long_indices]
        )
        candidates = np.concatenate([candidates, long_indices[is_integer]])
    code_columns: set[int] = set()
    for index in candidates.tolist():
        if index % column_count not in code_columns and _is_code(fields[index].strip()):
            code_columns.add(index % column_count)
    return [
        column
        for column in sorted(code_columns)
        if not any(_FRACTION.fullmatch(fields[index]) for index in range(column, len(lengths), column_count))
    ]


def _is_code(token: str) -> bool:
    return bool(_INTEGER.fullmatch(token)) and f"{float(token):.0f}" != token


class NumberColumnParser:
    """Parses the numbers of one file. Without `decimal`, the first fields with a point or comma set the separator."""

    def __init__(self, separator: str, decimal: str | None) -> None:
        self._field_separator = separator
        self.decimal_separator = DECIMAL_SEPARATORS.get(decimal or "")

    def parse_fields(self, fields: CsvFields) -> Array:
        """Return float64 (field_count,), with NaN for missing values. Raises FieldParseError."""
        if not len(fields.starts):
            return np.empty(0)
        self.decimal_separator = self.decimal_separator or self._detect_decimal_separator(fields)
        text = fields.text
        lengths = fields.ends - fields.starts
        if self.decimal_separator == "," or b"," in text.raw:
            text = ByteBuffer(text.raw.translate(_TRANSLATION_TABLES[self.decimal_separator or "."]))
        is_present = lengths > 0
        short_indices = np.flatnonzero(lengths == len("NA"))
        is_present[short_indices] = text.read_words(fields.ends[short_indices], lengths[short_indices]) != _PACKED_NA
        present = slice(None) if is_present.all() else np.flatnonzero(is_present)
        values = np.full(len(lengths), np.nan)
        is_parsed = ~is_present
        values[present], is_parsed[present] = parse_floats(text, fields.starts[present], fields.ends[present])
        for index in np.flatnonzero(~is_parsed).tolist():
            values[index] = self._parse_field(fields[index], index)
        return values

    def _detect_decimal_separator(self, fields: CsvFields) -> str | None:
        separator_offsets = np.flatnonzero(
            (fields.text.byte_values == ord(".")) | (fields.text.byte_values == ord(","))
        )
        if not len(
            field_indices := np.flatnonzero(
                separator_offsets.searchsorted(fields.starts) < separator_offsets.searchsorted(fields.ends)
            )
        ):
            return None
        ambiguous_indices = {}
        for index in field_indices.tolist():
            field = fields[index].strip()
            last_separator = max(".,", key=field.rfind)
            if not _AMBIGUOUS_NUMBER.fullmatch(field):
                return last_separator if field.count(last_separator) == 1 else ".,".replace(last_separator, "")
            ambiguous_indices[last_separator] = index
        default_separator = "," if self._field_separator == ";" else "."
        for decimal_separator, index in ambiguous_indices.items():
            if decimal_separator != default_separator:
                problem = (
                    f"{format_excerpt(fields[index])} may have decimals or thousands; "
                    f"set {format_parameter('decimal')} to point or comma"
                )
                raise FieldParseError(problem, index)
        return default_separator

    def _parse_field(self, field: str, index: int) -> float:
        token = normalise_text(unescape_formula(field)).replace("−", "-")
        decimal_separator = self.decimal_separator or "."
        if token in _MISSING:
            return math.nan
        if grouped := _GROUPED[decimal_separator].fullmatch(token):
            token = re.sub("[ '.,]", "", grouped[1]) + grouped[2]
        if ".,".replace(decimal_separator, "") in token and _NUMBER.fullmatch(token.replace(",", ".")):
            separator_name = next(name for name in DECIMAL_SEPARATORS if DECIMAL_SEPARATORS[name] == decimal_separator)
            raise FieldParseError(
                f"{format_excerpt(field)} is not a number with a decimal {separator_name}; "
                f"use one decimal separator in the file",
                index,
            )
        if not _NUMBER.fullmatch(token := token.replace(decimal_separator, ".")):
            raise FieldParseError(
                f"{format_excerpt(field)} is not a plain number, as the column's other cells are; "
                f"correct it, remove rows of units, "
                f"or name the column with {format_parameter('text')} or {format_parameter('nominal')}",
                index,
            )
        return float(token)
