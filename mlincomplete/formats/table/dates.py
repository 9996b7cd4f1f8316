"""Dates in text cells. A column is read as dates only if exactly one pattern fits all of its values."""

import re
from collections.abc import Iterable
from datetime import datetime, time
from functools import lru_cache

from mlincomplete.formats.table.cells import compute_timestamp

_ISO = "ISO 8601"
_ISO_DATE = re.compile(
    r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[ T][0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]{1,9})?)?(?:Z|[+-][0-9]{2}:?[0-9]{2})?)?"
)
_PATTERNS = (
    _ISO,
    "%Y/%m/%d",
    "%d.%m.%Y",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d-%m-%Y",
    "%m-%d-%Y",
    "%d %b %Y",
    "%d-%b-%Y",
    "%b %d, %Y",
    "%B %d, %Y",
    "%d %B %Y",
)
_YEAR = re.compile(r"(?<!\d)\d{4}(?!\d)")  # required by every pattern, and much cheaper than strptime
_CACHED_DATE_COUNT = 1 << 13  # dates recur in every block of rows
_TIME = re.compile(r" ([0-9]{1,2}):([0-9]{2})(?::([0-9]{2}))?(?: ([AP])M)?\Z")


class DateDetector:
    def __init__(self) -> None:
        self._patterns = list(_PATTERNS)
        self.has_times = False

    @property
    def is_date_column(self) -> bool:
        """Only day-first and month-first patterns can disagree."""
        return bool(self._patterns) and not (len(self._patterns) > 1 and self._patterns[-1].startswith("%m"))

    @property
    def has_candidate_patterns(self) -> bool:
        return bool(self._patterns)

    def add_values(self, values: Iterable[str]) -> None:
        for value in values:
            if not _YEAR.search(value):
                self._patterns.clear()
            self._patterns = [pattern for pattern in self._patterns if _fits_pattern(value, pattern)]
            if not self._patterns:
                return
            self.has_times |= ":" in value

    def parse_timestamp(self, text: str) -> float:
        return _parse_timestamp(text, self._patterns[0])


def _fits_pattern(text: str, pattern: str) -> bool:
    try:
        _parse_timestamp(text, pattern)
    except ValueError:
        return False
    return True


@lru_cache(maxsize=_CACHED_DATE_COUNT)
def _parse_timestamp(text: str, pattern: str) -> float:
    return compute_timestamp(_parse_date(text, pattern))


def _parse_date(text: str, pattern: str) -> datetime:
    """Raises ValueError."""
    if pattern == _ISO:
        return datetime.fromisoformat(text if _ISO_DATE.fullmatch(text) else "")
    if not (match := _TIME.search(text)):
        return datetime.strptime(text, pattern)
    hour = int(match[1]) % 12 + 12 * (match[4] == "P") if match[4] else int(match[1])
    return datetime.combine(
        datetime.strptime(text[: match.start()], pattern), time(hour, int(match[2]), int(match[3] or 0))
    )
