"""Options for reading a table."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class TableOptions:
    """Each field corresponds to the command-line option of the same name."""

    tags: str | None = None
    tag_separator: str | None = None
    unlisted: str | None = None
    text: Sequence[str] = ()
    nominal: Sequence[str] = ()
    weights: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None


DEFAULT_TABLE_OPTIONS = TableOptions()
