"""Single CSV fields: formula escaping, quoting, normalisation and label parsing."""

import re
import unicodedata
from collections.abc import Iterable
from datetime import datetime, timedelta

from mlincomplete.dataset.dataset import Dataset
from mlincomplete.numerics.arrays import NEGATIVE, POSITIVE, UNKNOWN, to_dense

NUMBER_PATTERN = r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
LABEL_VALUE_HINT = "write 1, yes or true; 0, no or false; or for unknown ?, NA or nothing"

# A formula prefix, except on a plain number. Leading apostrophes match too, so escaping is invertible.
_FORMULA_PREFIX = re.compile(rf"'*(?:[\t\r\n]|\s*(?!{NUMBER_PATTERN}\Z)[-=+@－＝＋＠])")
# An alternation for the leading space would make the search several times slower.
_NEEDS_QUOTES = re.compile(r'[,;\t"\r\n]')
_LABEL_STATES = {
    **dict.fromkeys(("1", "1.0", "1,0", "yes", "true"), POSITIVE),
    **dict.fromkeys(("0", "0.0", "0,0", "no", "false"), NEGATIVE),
    **dict.fromkeys(("", "?", "na", "n/a", "nan"), UNKNOWN),
}


def escape_formula(field: str) -> str:
    """Prefix `field` with an apostrophe if a spreadsheet program would evaluate it as a formula."""
    return "'" + field if _FORMULA_PREFIX.match(field) else field


def unescape_formula(field: str) -> str:
    """Invert `escape_formula`."""
    return field[1:] if field.startswith("'") and _FORMULA_PREFIX.match(field) else field


def format_csv_field(text: str) -> str:
    """Escape formulas in `text`, and quote it if it contains a separator, a quote or a line break."""
    text = escape_formula(text)
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) or text.startswith(" ") else text


def format_csv_line(fields: Iterable[str], separator: str = ",") -> str:
    return separator.join(map(format_csv_field, fields)) + "\n"


def format_column(data: Dataset, name: str) -> list[str]:
    """Return the values of column `name` as unescaped text, with "" for a missing value."""
    if name in data.texts:
        return [field or "" for field in data.texts[name]]
    index, column = next(pair for pair in enumerate(data.columns) if pair[1].name == name)

    def format_value(value: float) -> str:
        if column.kind == "date":
            return (datetime(1970, 1, 1) + timedelta(seconds=value)).isoformat(" ").removesuffix(" 00:00:00")
        return column.values[int(value)] if column.values else repr(value).removesuffix(".0")

    values = to_dense(data.features[:, [index]]).ravel().tolist()
    return [format_value(value) if value == value else "" for value in values]


def normalise_text(text: str) -> str:
    """Normalise letter case, whitespace and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def normalise_tag(tag: str) -> str:
    """Apply `normalise_text` and strip trailing full stops."""
    return normalise_text(tag).rstrip(".")


def parse_label_state(field: str) -> int | None:
    """Return POSITIVE, NEGATIVE or UNKNOWN, or None if `field` is not a label value."""
    return _LABEL_STATES.get(normalise_text(field))


def format_excerpt(field: str) -> str:
    """Return `field` quoted and truncated for an error message."""
    return repr(field if len(field) <= 40 else field[:40] + "...")
