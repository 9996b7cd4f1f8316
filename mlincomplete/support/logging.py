"""The package logger and message formatting. The command line installs the handler."""

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

log = logging.getLogger("mlincomplete")
_is_suppressed = ContextVar("is_suppressed", default=False)
log.addFilter(lambda record: not _is_suppressed.get())

# Control characters, line separators, bidirectional overrides and lone surrogates.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def escape_control_characters(text: str) -> str:
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


@contextmanager
def suppress_logging() -> Iterator[None]:
    """Discard log records in this context, for example in each fold of a cross-validation."""
    token = _is_suppressed.set(True)
    try:
        yield
    finally:
        _is_suppressed.reset(token)


def format_list(items: Sequence[object], max_count: int = 5) -> str:
    """Return text such as `'a', 'b' and 3 more`."""
    text = ", ".join(repr(item) for item in items[:max_count])
    return text if len(items) <= max_count else f"{text} and {len(items) - max_count} more"


def format_count(count: int, noun: str) -> str:
    """Return text such as `1 row` or `1,200 rows`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
