"""Label names that a spreadsheet program converts to numbers, dates or booleans, such as `1.10` and `007`."""

import re
from decimal import Decimal

from mlincomplete.formats.text.normalisation import normalise_text

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_NUMBER_OR_DATE = re.compile(rf"(?=.*[0-9])(?:[-+0-9\s.,:/%$€£()et]|[ap]m|{_MONTH})++")
_NUMBER = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]{1,4})?")
_BOOLEANS = {"true": True, "false": False}
_MISSING_VALUES = ("", "na", "n/a", "#n/a", "nan", "null", "none")


def is_retypable(text: str) -> bool:
    """Return whether `text` may be the input or the output of such a conversion."""
    text = normalise_text(text)
    return text in _BOOLEANS or text in _MISSING_VALUES or bool(_NUMBER_OR_DATE.fullmatch(text))


def parse_typed_value(text: str) -> Decimal | None:
    """Return the number that `text` is converted to, with 1 and 0 for booleans, or None if it is neither."""
    text = normalise_text(text).replace(",", ".")
    if text in _BOOLEANS:
        return Decimal(_BOOLEANS[text])
    return Decimal(f"{float(text):.15g}") if _NUMBER.fullmatch(text) else None  # spreadsheets keep 15 digits
