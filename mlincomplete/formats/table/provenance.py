"""The reserved columns of a table, and the cells that list label states, such as `beach=1; sunset=0`."""

from collections.abc import Sequence
from functools import cache
lazy from urllib.parse import unquote

import numpy as np

from mlincomplete.formats.csv.block import CsvFields, FieldParseError
from mlincomplete.formats.csv.fields import format_excerpt, normalise_tag, unescape_formula
from mlincomplete.formats.table.cells import factorise_values, make_cell_array
from mlincomplete.formats.table.header import NameIndex
from mlincomplete.numerics.arrays import NEGATIVE, POSITIVE, UNKNOWN, Array, iter_row_blocks

SCORE_PREFIX = "score:"
WEIGHT_COLUMN = "mlinc_weight"
IMPUTED_COLUMN = "mlinc_imputed"  # the imputed cells of a row, with the imputed values
UNLISTED_COLUMN = "mlinc_unlisted"  # the states of unlisted tags that differ from the default
INFERRED_COLUMN = "mlinc_inferred"  # of earlier releases: 1 if any cell of the row may be imputed
RESERVED_COLUMNS = (WEIGHT_COLUMN, IMPUTED_COLUMN, UNLISTED_COLUMN, INFERRED_COLUMN)

NOT_LISTED = 2
_STATES = {"0": NEGATIVE, "1": POSITIVE, "?": UNKNOWN}
_ESCAPES = str.maketrans({"%": "%25", ";": "%3B"})


def format_states(label_names: Sequence[str], states: Array, is_listed: Array) -> list[str]:
    """Return a cell for each row. states: int8, and is_listed: bool, both (row_count, label_count)."""
    entries = make_cell_array([f"{name.translate(_ESCAPES)}={text}" for name in label_names for text in "?01"])
    cells = []
    for rows in iter_row_blocks(*states.shape):
        row_indices, label_indices = np.nonzero(is_listed[rows])
        texts = entries[3 * label_indices + states[rows][row_indices, label_indices] + 1].tolist()
        ends = is_listed[rows].sum(axis=1).cumsum().tolist()
        cells += ["; ".join(texts[start:end]) for start, end in zip([0, *ends], ends)]
    return cells


class StateListParser:
    """Parses a column that `format_states` wrote. `names` has the label names seen so far."""

    def __init__(self) -> None:
        self.names: dict[str, int] = {}
        self._entry_codes: dict[str, int] = {}  # 3 * name index + state + 1

    def add_block(self, fields: CsvFields) -> Array:
        """Return int32 (2, entry_count): the row and the code of each entry. Raises FieldParseError."""
        rows = [unescape_formula(field).split(";") if field.strip() else [] for field in fields.to_strings()]
        row_indices = np.repeat(np.arange(len(rows)), list(map(len, rows)))
        entries, entry_indices = factorise_values([entry for row in rows for entry in row])
        for index, entry in enumerate(entries):
            if entry not in self._entry_codes:
                name, _, state = entry.strip().rpartition("=")
                if not name or state not in _STATES:
                    raise FieldParseError(
                        f"{format_excerpt(entry)} is not of the form LABEL=1 or LABEL=0; restore the cell, or clear it",
                        int(row_indices[(entry_indices == index).argmax()]),
                    )
                name_index = self.names.setdefault(unquote(name), len(self.names))
                self._entry_codes[entry] = 3 * name_index + _STATES[state] + 1
        codes = np.array([self._entry_codes[entry] for entry in entries], np.int32)
        return np.array([row_indices, codes[entry_indices]], np.int32)


def build_states(entries: Array, label_indices: Array, shape: tuple[int, int]) -> Array:
    """Return int8 of `shape` with the states of `entries`, and NOT_LISTED elsewhere.

    label_indices: int (name_count,), the label of each of the parser's `names`, or -1.
    """
    row_indices, codes = entries
    states = np.full((shape[0], shape[1] + 1), NOT_LISTED, np.int8)
    states[row_indices, label_indices[codes // 3]] = codes % 3 - 1
    return states[:, :-1]


def select_other_entries(cells: Sequence[str], label_names: Sequence[str]) -> list[str]:
    """Return each of `cells` without its entries for `label_names`."""
    name_index = NameIndex(label_names, normalise_tag)

    @cache
    def is_other(entry: str) -> bool:
        return bool(entry) and name_index.find_index(unquote(entry.rpartition("=")[0])) is None

    return ["; ".join(filter(is_other, map(str.strip, unescape_formula(cell).split(";")))) for cell in cells]
