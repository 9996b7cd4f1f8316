"""The spellings of positive, negative and unknown label cells."""

import re
from dataclasses import dataclass, field

from mlincomplete.formats.text.normalisation import normalise_text
from mlincomplete.numerics.arrays import NEGATIVE, POSITIVE, UNKNOWN
from mlincomplete.support.errors import UsageError
from mlincomplete.support.parameters import format_parameter

_DEFAULT_STATES = {
    **dict.fromkeys(("1", "yes", "y", "true", "x"), POSITIVE),
    **dict.fromkeys(("0", "no", "n", "false"), NEGATIVE),
    **dict.fromkeys(("", "?", "na", "n/a", "nan", "<na>", "#n/a", "null"), UNKNOWN),
}
_PARAMETER_NAMES = {POSITIVE: "positive_value", NEGATIVE: "negative_value", UNKNOWN: "unknown_value"}
_INTEGER = re.compile(r"(?:\+|(-))?([0-9]+)(?:[.,]0{1,2}|\.0*)?")


def _normalise_value(text: str) -> str:
    """Apply `normalise_text`, and reduce `+1`, `1.0` and `1,0` to `1`."""
    text = normalise_text(text).replace("\N{MINUS SIGN}", "-")
    match = _INTEGER.fullmatch(text)
    return (match[1] or "") + match[2] if match else text


@dataclass(frozen=True)
class LabelValues:
    """Spellings that extend the default ones, and take precedence over them. Letter case is ignored."""

    positive: tuple[str, ...] = ()
    negative: tuple[str, ...] = ()
    unknown: tuple[str, ...] = ()
    _states: dict[str, int] = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        states: dict[str, int] = {}
        for state, values in ((POSITIVE, self.positive), (NEGATIVE, self.negative), (UNKNOWN, self.unknown)):
            for value in [values] if isinstance(values, str) else values:
                if (first_state := states.setdefault(_normalise_value(str(value)), state)) != state:
                    first, second = (format_parameter(_PARAMETER_NAMES[key]) for key in (first_state, state))
                    raise UsageError(f"{first} and {second} both have the value {value!r}; remove one")
        object.__setattr__(self, "_states", _DEFAULT_STATES | states)

    @property
    def is_default(self) -> bool:
        return not (self.positive or self.negative or self.unknown)

    def parse_state(self, text: str) -> int | None:
        """Return POSITIVE, NEGATIVE or UNKNOWN, or None if `text` is not a label value."""
        return self._states.get(_normalise_value(text))


DEFAULT_LABEL_VALUES = LabelValues()


def format_value_hint() -> str:
    """Return the fix for an unrecognised label value, for an error message."""
    positive, negative, unknown = map(format_parameter, _PARAMETER_NAMES.values())
    return (
        "write 1, yes, y, x or true; 0, no, n or false; or for unknown ?, NA or nothing; "
        f"or name other spellings with {positive}, {negative} and {unknown}"
    )
