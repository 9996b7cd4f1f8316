"""Non-numeric columns. The kind (nominal, date or string) is decided after the last block."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from mlincomplete.dataset.dataset import Column, ColumnKind
from mlincomplete.formats.csv.fields import normalise_tag, unescape_formula
from mlincomplete.formats.table.dates import DateDetector
from mlincomplete.formats.text.dates import get_date_format
from mlincomplete.numerics.arrays import Array
from mlincomplete.support.logging import format_list, log

MAX_NOMINAL_VALUES = 1000  # of a column that is inferred to be nominal
_SAMPLE_SIZE = 1200  # of the first fields, which usually rule out a nominal column
_SMALL_CARDINALITY = 20
_FREE_TEXT_WORDS = 3  # the mean number of words, or of characters, from which values are free text
_FREE_TEXT_LENGTH = 30
_DATE_PATTERN = "yyyy-MM-dd"
_DATETIME_PATTERN = "yyyy-MM-dd HH:mm:ss"
_NON_ISO_DATE = re.compile(r"[0-9]{1,4}([-/. ])(?:[0-9]{1,2}|[A-Z][a-z]{2})\1[0-9]{2,4}(?:[ T].*)?")

type OptionalStrings = list[str | None]  # None is missing


class TextColumnParser:
    """Collects the values of one column. `kind` overrides the inferred kind."""

    def __init__(self, name: str, kind: ColumnKind | None = None) -> None:
        self._name = name
        self._kind = kind
        self._values: set[str] = set()
        self._non_missing_count = 0
        self._dates = DateDetector()
        self._codes: dict[str | None, int] = {}

    @property
    def _is_string_column(self) -> bool:
        """Whether the kind is "string" regardless of any further values."""
        if self._kind is not None:
            return self._kind == "string"
        return len(self._values) > MAX_NOMINAL_VALUES and not self._dates.has_candidate_patterns

    def add_block(self, fields: Sequence[str], indices: Array) -> None:
        """fields: a block's distinct texts. indices: int (row_count,), each row's field."""
        is_present: list[bool] = []
        for part in (slice(_SAMPLE_SIZE), slice(_SAMPLE_SIZE, None)):
            if self._is_string_column:
                return
            texts = parse_texts(fields[part])
            is_present += map(bool, texts)
            values = list(filter(None, texts))
            if self._kind == "nominal" or len(self._values) <= MAX_NOMINAL_VALUES:
                self._values.update(values)
            if self._kind is None:
                self._dates.add_values(values)
        self._non_missing_count += int(np.count_nonzero(np.array(is_present).take(indices)))

    def finalise_column(self) -> Column:
        """Return the column's declaration. Call it after the last block."""
        values = list(self._values)
        if self._kind is None and values and self._dates.is_date_column:
            return make_date_column(self._name, self._dates.has_times)
        if self._kind is None and 2 * sum(map(bool, map(_NON_ISO_DATE.fullmatch, values))) > len(values):
            log.warning(
                "%r is read as text, because its dates are ambiguous or mixed; write them like 2024-01-31.", self._name
            )
        if self._is_string_column:
            return Column(self._name, "string")
        values.sort()
        max_value_count = min(MAX_NOMINAL_VALUES, max(_SMALL_CARDINALITY, self._non_missing_count // 2))
        if _is_free_text(values):
            max_value_count = min(_SMALL_CARDINALITY, self._non_missing_count // 2)
        is_low_cardinality = len(values) <= min(max_value_count, self._non_missing_count - 1)
        if not values or (self._kind or ("nominal" if is_low_cardinality else "string")) == "string":
            return Column(self._name, "string")
        variants: dict[str, list[str]] = {}
        for value in values:
            variants.setdefault(normalise_tag(value), []).append(value)
        if near_duplicates := [value for group in variants.values() if len(group) > 1 for value in group]:
            log.warning(
                "%r has values that look alike but count as different: %s.", self._name, format_list(near_duplicates, 6)
            )
        self._codes = {value: code for code, value in enumerate(values)}
        return Column(self._name, "nominal", tuple(values))

    def encode_values(self, texts: OptionalStrings) -> list[float]:
        """Return the `Dataset.features` value of each text, for a finalised nominal or date column."""
        if self._kind is None and self._dates.is_date_column:
            return [np.nan if text is None else self._dates.parse_timestamp(text) for text in texts]
        return [self._codes.get(text, np.nan) for text in texts]


def _is_free_text(values: Sequence[str]) -> bool:
    word_count = sum(value.count(" ") + 1 for value in values)
    return word_count >= _FREE_TEXT_WORDS * len(values) or sum(map(len, values)) >= _FREE_TEXT_LENGTH * len(values)


def parse_texts(fields: Sequence[str]) -> OptionalStrings:
    texts = list(map(str.strip, fields))
    joined = "\0" + "\0".join(texts)
    if "\0'" in joined or not unicodedata.is_normalized("NFC", joined):
        texts = [unicodedata.normalize("NFC", unescape_formula(text)) for text in texts]
    return [text if text and text != "?" else None for text in texts]


def make_date_column(name: str, has_times: bool) -> Column:
    return Column(name, "date", date_format=_DATETIME_PATTERN if has_times else _DATE_PATTERN)


def get_iso_pattern(pattern: str | None) -> str | None:
    """Return the pattern in which to write dates declared with `pattern`, so that the CSV reader parses them."""
    fields = set(get_date_format(pattern).directives)
    if "%f" in fields:
        return pattern
    return _DATETIME_PATTERN if fields & {"%H", "%I", "%M", "%S", "%z"} else _DATE_PATTERN
