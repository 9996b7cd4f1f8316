"""The spelling of new label cells, which follows that of the table's own cells."""

from collections import Counter
from collections.abc import Sequence

from mlincomplete.formats.label_values import LabelValues
from mlincomplete.formats.table.cells import Cell, format_cell
from mlincomplete.numerics.arrays import NEGATIVE, POSITIVE, UNKNOWN

type Spelling = dict[int, Cell]  # by label state

_PAIRS = (("1", "0"), ("1.0", "0.0"), ("1,0", "0,0"), ("yes", "no"), ("y", "n"), ("true", "false"))
_OPPOSITES = {
    change_case(first): change_case(second)
    for pair in _PAIRS
    for first, second in (pair, pair[::-1])
    for change_case in (str.lower, str.upper, str.title)
}


def find_spellings(columns: Sequence[Sequence[Cell]], label_values: LabelValues) -> list[Spelling]:
    """Return a spelling for each column of label cells.

    It is the column's most common one, else the opposite of its other value, else that of the other columns.
    """
    counts = list(map(Counter, columns))
    total_counts: Counter[Cell] = Counter()
    for column_counts in counts:
        total_counts.update(column_counts)
    defaults = [
        *label_values.positive,
        *label_values.negative,
        *label_values.unknown,
        1,
        0,
        None,
        "yes",
        "no",
        "?",
        "NA",
    ]
    shared = _select_first(defaults, label_values) | _find_spelling(total_counts, label_values)
    return [shared | _find_spelling(column_counts, label_values) for column_counts in counts]


def _find_spelling(counts: Counter[Cell], label_values: LabelValues) -> Spelling:
    cells = [cell for cell, _ in counts.most_common()]
    return _select_first([*cells, *(opposite for cell in cells for opposite in _list_opposites(cell))], label_values)


def _list_opposites(cell: Cell) -> list[Cell]:
    if isinstance(cell, str):
        return [_OPPOSITES[cell]] if cell in _OPPOSITES else []
    return [type(cell)(not cell)] if cell in (0, 1) else []


def _select_first(cells: Sequence[Cell], label_values: LabelValues) -> Spelling:
    states = [label_values.parse_state(format_cell(cell)) for cell in cells]
    return {state: cells[states.index(state)] for state in (POSITIVE, NEGATIVE, UNKNOWN) if state in states}
