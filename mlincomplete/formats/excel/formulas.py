"""Shared formulas, which a sheet stores once, in the first cell of a range that was filled down or across."""

import re

from mlincomplete.formats.excel.archive import MAX_COLUMNS, MAX_ROWS, format_column_letters, parse_column_letters

_FORMULA = re.compile(r"<((?:\w+:)?f)\b([^>]*?)(?:/>|>([^<]*)</\1>)")
_SHARED_INDEX = re.compile(r"""\ssi=["']([0-9]+)""")
_ARRAY_RANGE = re.compile(r"""\st=["'](?:array|dataTable)["']""")
_LITERAL = r"""&quot;.*?&quot;|&apos;.*?&apos;|"[^"]*"|'[^']*'|\[[^\]]*\]"""  # strings, sheet names and table columns
_COLUMN = r"\$?[A-Z]{1,3}"
_ROW = r"\$?[0-9]{1,7}"
_TOKEN = re.compile(rf"{_LITERAL}|(?<![\w.$])({_COLUMN}{_ROW}|{_COLUMN}:{_COLUMN}|{_ROW}:{_ROW})(?![\w.(!\[])")
_COORDINATE = re.compile(r"(\$?)(?:([A-Z]+)|([0-9]+))")


class SharedFormulas:
    """Gives each cell its own copy of a shared formula whose first cell was overwritten. Visit the cells in order."""

    def __init__(self) -> None:
        self._removed: dict[str, tuple[str, int, int]] = {}  # by shared index: the formula, its column index and row

    def __bool__(self) -> bool:
        return bool(self._removed)

    def remove_formula(self, content: str, column_index: int, row_number: int) -> bool:
        """Record that the cell with this XML `content` is overwritten. Return False if other cells need its result."""
        match = _FORMULA.search(content)
        assert match
        if match[3] and (shared_index := _SHARED_INDEX.search(match[2])):
            self._removed[shared_index[1]] = match[3], column_index, row_number
        return not (_ARRAY_RANGE.search(match[2]) and ":" in match[2])

    def expand_formula(self, content: str, column_index: int, row_number: int) -> str:
        """Return a cell's XML `content`, with its formula written out if it refers to a removed one."""
        match = _FORMULA.search(content)
        if not match or not (shared_index := _SHARED_INDEX.search(match[2])) or shared_index[1] not in self._removed:
            return content
        formula, first_column_index, first_row_number = self._removed[shared_index[1]]
        formula = shift_references(formula, column_index - first_column_index, row_number - first_row_number)
        return f"{content[: match.start()]}<{match[1]}>{formula}</{match[1]}>{content[match.end() :]}"


def shift_references(formula: str, column_offset: int, row_offset: int) -> str:
    """Return `formula` as if copied by these offsets. References wrap around the sheet's edges, as in Excel."""

    def shift_coordinate(match: re.Match[str]) -> str:
        if match[1]:
            return match[0]
        if match[2]:
            return format_column_letters((parse_column_letters(match[2]) + column_offset) % MAX_COLUMNS)
        return str((int(match[3]) - 1 + row_offset) % MAX_ROWS + 1)

    return _TOKEN.sub(lambda match: _COORDINATE.sub(shift_coordinate, match[1]) if match[1] else match[0], formula)
