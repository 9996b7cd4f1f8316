"""Date values whose format is a Java `SimpleDateFormat` pattern. A date without a time zone is in UTC."""

import re
from datetime import UTC, datetime, timedelta
from functools import lru_cache

DEFAULT_PATTERN = "yyyy-MM-dd'T'HH:mm:ss"
DEFAULT_YEAR = 1900  # Changing it would shift the feature values that stored models were trained on.
FIRST_TWO_DIGIT_YEAR = 1947  # Java's window starts 80 years before today; a fixed one keeps results reproducible.
MAX_PATTERN_LENGTH = 200

_ISO_PATTERN = re.compile(r"yyyy-MM-dd(?:(?: |'T')HH:mm(?::ss)?)?")
_PATTERN_TOKEN = re.compile(r"'(?:[^']|'')+'|''|([A-Za-z])\1*|.", re.DOTALL)
_DIRECTIVE_BY_TOKEN = {"y": "%y", "yy": "%y", "MMM": "%b", "MMMM": "%B", "EEEE": "%A"}
_DIRECTIVE_BY_LETTER = {java: f"%{python}" for java, python in zip("yMdDEHhmsSaZXz", "YmdjaHIMSfpzzz")}
_FIELD_DIRECTIVES = {*_DIRECTIVE_BY_TOKEN.values(), *_DIRECTIVE_BY_LETTER.values()}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_MONTH_NUMBERS = {name[:length]: number for number, name in enumerate(_MONTH_NAMES, 1) for length in (3, None)}
# Abbreviations that name several zones, such as IST, are absent. CST and BST are read as Java reads them.
_ZONE_HOURS = {
    **dict.fromkeys(("z", "utc", "gmt", "wet"), 0),
    "bst": 1,
    "west": 1,
    "cet": 1,
    "cest": 2,
    "eet": 2,
    "eest": 3,
    "msk": 3,
    "sast": 2,
    "hkt": 8,
    "sgt": 8,
    "jst": 9,
    "kst": 9,
    "awst": 8,
    "acst": 9.5,
    "acdt": 10.5,
    "aest": 10,
    "aedt": 11,
    "nzst": 12,
    "nzdt": 13,
    "hst": -10,
    "akst": -9,
    "akdt": -8,
    "pst": -8,
    "pdt": -7,
    "mst": -7,
    "mdt": -6,
    "cst": -6,
    "cdt": -5,
    "est": -5,
    "edt": -4,
}
_ZONE_OFFSET = re.compile(r"(?:gmt|utc)?([-+])([01]?[0-9]|2[0-3])(?::?([0-5][0-9]))?")
_TEXT_EXPRESSIONS = {
    **dict.fromkeys(("%b", "%B"), "|".join(sorted(_MONTH_NUMBERS, key=len, reverse=True))),
    **dict.fromkeys(("%a", "%A"), "(?:mon|tue|wed|thu|fri|sat|sun)(?:(?:s|nes|rs|ur)?day)?"),
    "%p": "am|pm",
    "%z": "(?:gmt|utc)?[-+][0-9]{1,2}(?::?[0-9]{2})?|" + "|".join(_ZONE_HOURS),
}


class DateFormat:
    """A pattern, with the `strftime` directive of each token. An unsupported pattern raises ValueError."""

    def __init__(self, pattern: str) -> None:
        if len(pattern) > MAX_PATTERN_LENGTH:
            raise ValueError(f"the date format is over {MAX_PATTERN_LENGTH} characters long; check its quotes")
        self.pattern = pattern
        matches = list(_PATTERN_TOKEN.finditer(pattern))
        self.directives = [self._translate_token(match) for match in matches]
        self._tokens = {directive: match[0] for directive, match in zip(self.directives, matches) if match[1]}
        if len(self._tokens) < sum(directive in _FIELD_DIRECTIVES for directive in self.directives):
            raise ValueError(f"the date format {pattern!r} has a field twice; months are MM, and minutes mm")
        self._expression = re.compile("".join(map(self._build_expression, self.directives, [*self.directives[1:], ""])))
        # `fromisoformat` and `isoformat` are many times as fast as the general code.
        self._iso_length = len(pattern.replace("'", "")) if _ISO_PATTERN.fullmatch(pattern) else None

    def _translate_token(self, match: re.Match[str]) -> str:
        token, letter = match.group(0, 1)
        if not letter:
            return re.sub("'('?)", r"\1", token).replace("%", "%%")
        if letter not in _DIRECTIVE_BY_LETTER:
            raise ValueError(
                f"{letter!r} in the date format {self.pattern!r} is not supported; declare a string column"
            )
        return _DIRECTIVE_BY_TOKEN.get(token, _DIRECTIVE_BY_LETTER[letter])

    def _build_expression(self, directive: str, next_directive: str) -> str:
        if directive not in _FIELD_DIRECTIVES:
            return r"\s*+" if directive.isspace() else re.escape(directive.replace("%%", "%").lower())
        if directive in _TEXT_EXPRESSIONS:
            return f"({_TEXT_EXPRESSIONS[directive]})"
        # As in Java, the letter count limits a number only if another number follows directly.
        has_fixed_width = next_directive in _FIELD_DIRECTIVES and next_directive not in _TEXT_EXPRESSIONS
        return f"([0-9]{{1,{len(self._tokens[directive]) if has_fixed_width else 9}}}+)"

    def parse_timestamp(self, text: str) -> float:
        """Return the Unix timestamp of `text`. Raise ValueError if it does not match the pattern."""
        if len(text) == self._iso_length:
            date = datetime.fromisoformat(text)
            return (date.replace(tzinfo=date.tzinfo or UTC) - _EPOCH).total_seconds()
        if not (match := self._expression.fullmatch(text.lower())):
            raise ValueError(f"{text!r} does not match {self.pattern!r}")
        fields = dict(zip(self._tokens, match.groups()))
        date = _build_date(fields) + _build_time(fields) - _parse_zone_offset(fields.get("%z", "z"))
        return (date - _EPOCH).total_seconds()

    def format_timestamp(self, timestamp: float) -> str:
        date = _EPOCH + timedelta(seconds=timestamp)
        if self._iso_length:
            return date.isoformat("T" if "T" in self.pattern else " ")[: self._iso_length]
        has_two_digit_year = FIRST_TWO_DIGIT_YEAR <= date.year < FIRST_TWO_DIGIT_YEAR + 100
        overrides = {
            "%Y": f"{date.year:04}",
            "%y": "%y" if has_two_digit_year else f"{date.year:04}",
            "%f": f"{date.microsecond // 1000:0{len(self._tokens.get('%f', ''))}}",
            "%z": {"X": "Z", "z": "UTC"}.get(self._tokens.get("%z", "")[:1], "+0000"),
        }
        return date.strftime("".join(overrides.get(directive, directive) for directive in self.directives))


def _build_date(fields: dict[str, str]) -> datetime:
    year = int(fields.get("%Y") or fields.get("%y") or DEFAULT_YEAR)
    if len(fields.get("%y", "")) == 2:
        year = FIRST_TWO_DIGIT_YEAR + (year - FIRST_TWO_DIGIT_YEAR) % 100
    if "%j" in fields:
        date = datetime(year, 1, 1, tzinfo=UTC) + timedelta(int(fields["%j"]) - 1)
        if date.year != year:
            raise ValueError(f"{year} has no day {fields['%j']}")
        return date
    month_name = fields.get("%b") or fields.get("%B")
    month = _MONTH_NUMBERS[month_name] if month_name else int(fields.get("%m", 1))
    return datetime(year, month, int(fields.get("%d", 1)), tzinfo=UTC)


def _build_time(fields: dict[str, str]) -> timedelta:
    hour, minute, second, clock_hour = (int(fields.get(directive, 0)) for directive in ("%H", "%M", "%S", "%I"))
    if hour > 23 or minute > 59 or second > 59 or clock_hour > 12:
        raise ValueError("the time is out of range")
    if "%H" not in fields:
        hour = clock_hour % 12 + 12 * (fields.get("%p") == "pm")
    # Java reads `S` as a count of milliseconds, and rejects one above 999, which can only be a decimal fraction.
    fraction = fields.get("%f", "0")
    milliseconds = int(fraction) if int(fraction) < 1000 else 1000 * float(f"0.{fraction}")
    return timedelta(hours=hour, minutes=minute, seconds=second, milliseconds=milliseconds)


def _parse_zone_offset(zone: str) -> timedelta:
    if zone in _ZONE_HOURS:
        return timedelta(hours=_ZONE_HOURS[zone])
    if not (match := _ZONE_OFFSET.fullmatch(zone)):
        raise ValueError(f"the time zone offset {zone!r} is out of range")
    offset = timedelta(hours=int(match[2]), minutes=int(match[3] or 0))
    return -offset if match[1] == "-" else offset


@lru_cache(maxsize=64)
def get_date_format(pattern: str | None) -> DateFormat:
    return DateFormat(pattern or DEFAULT_PATTERN)
