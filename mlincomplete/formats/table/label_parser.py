"""The labels of a table, from label columns or a tag column, split into observed and imputed cells."""

from collections.abc import Sequence

import numpy as np

from mlincomplete.formats.csv.block import FieldParseError
from mlincomplete.formats.csv.fields import normalise_tag
from mlincomplete.formats.csv.tags import NO_TAG, TagColumnParser, TagLists
from mlincomplete.formats.data_source import DataSource
from mlincomplete.formats.label_values import DEFAULT_LABEL_VALUES
from mlincomplete.formats.label_xml import LabelTree
from mlincomplete.formats.table.base import Table, TableBlock
from mlincomplete.formats.table.header import NameIndex
from mlincomplete.formats.table.provenance import (
    IMPUTED_COLUMN,
    NOT_LISTED,
    SCORE_PREFIX,
    StateListParser,
    build_states,
)
from mlincomplete.formats.table.roles import ColumnRoles, LabelSource
from mlincomplete.numerics.arrays import NEGATIVE, POSITIVE, UNKNOWN, Array
from mlincomplete.support.errors import DataError
from mlincomplete.support.logging import format_count, format_list, log
from mlincomplete.support.parameters import format_parameter


class LabelParser:
    def __init__(self, table: Table, roles: ColumnRoles, label_source: LabelSource, source: DataSource) -> None:
        self._table = table
        self._roles = roles
        self._label_source = label_source
        self._source = source
        self._unlisted_are_negative = source.table_options.unlisted == "negative"
        tree = label_source.tree or LabelTree(())
        self.tag_parser = TagColumnParser(
            source.table_options.tag_separator, self._unlisted_are_negative, tree.names, tree.parents
        )
        self._imputed_parser = StateListParser()
        self._unlisted_parser = StateListParser()
        self._is_all_imputed = False
        self._has_flagged_rows = False
        self.names: tuple[str, ...] = ()

    @property
    def has_imputed(self) -> bool:
        return self._has_flagged_rows or bool(self._imputed_parser.names)

    def add_block(self, block: TableBlock) -> tuple[list[Array], TagLists]:
        """Return the block's arrays and tags, for `build_labels`."""
        roles = self._roles
        states = block.parse_labels(self._source.label_values, roles.labels)
        tags = [] if roles.tags is None else block.parse_column(self.tag_parser.add_block, roles.tags)
        entries = [
            np.empty((2, 0), np.int32) if index is None else block.parse_column(parser.add_block, index)
            for parser, index in ((self._imputed_parser, roles.imputed), (self._unlisted_parser, roles.unlisted))
        ]
        is_flagged = np.zeros(len(block), bool)
        if roles.inferred is not None:
            is_flagged |= block.parse_labels(DEFAULT_LABEL_VALUES, [roles.inferred]).ravel() == POSITIVE
        self._has_flagged_rows |= bool(is_flagged.any())
        return [states, *entries, is_flagged], tags

    def finalise_labels(self) -> None:
        """Set `names`, after the last block."""
        roles = self._roles
        if roles.tags is None:
            self.names = tuple(roles.names[index] for index in roles.labels)
        else:
            self._finalise_tags(roles.tags)
        # Scores without provenance are the output of `predict`, or of `infer` in an earlier release.
        self._is_all_imputed = roles.imputed is None and bool((self._find_labels(list(roles.scores)) >= 0).any())
        self._has_flagged_rows |= self._is_all_imputed
        self._imputed_indices = self._find_labels(list(self._imputed_parser.names))
        self._unlisted_indices = self._find_labels(list(self._unlisted_parser.names))
        if absent_names := [
            name
            for name, index in zip(self._imputed_parser.names, self._imputed_indices)
            if index < 0 and self._table.names.find_index(name) is None
        ]:
            self._reject_renamed_labels(absent_names)
        if self._has_flagged_rows and not self._source.trust_imputed:
            log.warning(
                "%s holds a model's output but does not say in which cells, so all of them count as imputed; "
                "pass %s to read them as observed.",
                self._table.source,
                format_parameter("trust_imputed", True),
            )

    def _reject_renamed_labels(self, absent_names: list[str]) -> None:
        """A renamed label would lose its provenance, and its imputed cells would pass as observed."""
        covered_indices = set(self._imputed_indices.tolist())
        candidates = [
            name
            for index, name in enumerate(self.names)
            if index not in covered_indices and name not in self._roles.scores
        ]
        if candidates and not self._source.trust_imputed:
            raise DataError(
                f"{self._table.source}: the column {IMPUTED_COLUMN!r} names {format_list(absent_names)}, which the "
                f"table lacks; if that label is now {format_list(candidates)}, replace the name in that column too, "
                f"or pass {format_parameter('trust_imputed', True)}"
            )

    def _finalise_tags(self, column_index: int) -> None:
        """Labels that no cell lists are named by the model, or by the provenance columns."""
        try:
            tags = self.tag_parser.finalise_labels()
        except FieldParseError as error:
            raise DataError(f"{self._table.source}, column {self._roles.names[column_index]!r}: {error}") from None
        names = list(tags)
        if not self._label_source.tree:
            sources = self._imputed_parser.names, self._unlisted_parser.names, tags
            spellings = {normalise_tag(name): name for names in sources for name in names}
            spellings |= {normalise_tag(name): name for name in self._label_source.model_labels}
            names = [spellings[key] for key in sorted(spellings)]
        self.names = tuple(names)
        self._tag_indices = self._find_labels(tags)
        if not names:
            raise DataError(
                f"{self._table.source} has no tag in the column {self._label_source.tags!r}; tag some rows first"
            )
        scores = self._roles.scores
        if others := [SCORE_PREFIX + name for name, index in zip(scores, self._find_labels(list(scores))) if index < 0]:
            log.warning("Not features, because they are named like a model's scores: %s.", format_list(others))
        if self._unlisted_are_negative and self.tag_parser.empty_row_count and self._roles.imputed is None:
            empty = format_count(self.tag_parser.empty_row_count, "row")
            log.warning("The labels of %s with an empty tag cell stay unknown; write %s for no tag.", empty, NO_TAG)

    def _find_labels(self, names: Sequence[str]) -> Array:
        """Return the index of each name in `self.names`, or -1."""
        return NameIndex(self.names, normalise_tag).find_indices(names)

    def build_labels(self, arrays: Sequence[Array], tags: TagLists, rows: slice) -> tuple[Array, Array | None]:
        """Return the observed and imputed labels of `rows` in a block, both int8 (row_count, label_count).

        A cell is imputed only while it holds the value that the provenance column records.
        """
        states, imputed_entries, unlisted_entries, is_flagged = arrays
        states = states[rows] if self._roles.tags is None else self._build_tag_states(tags[rows])
        if self._unlisted_parser.names and self._roles.tags is not None:
            unlisted = build_states(_select_rows(unlisted_entries, rows), self._unlisted_indices, states.shape)
            states = np.where((states != POSITIVE) & (unlisted != NOT_LISTED), unlisted, states)
        if not self.has_imputed:
            return states, None
        recorded = build_states(_select_rows(imputed_entries, rows), self._imputed_indices, states.shape)
        if self._roles.tags is not None:  # the tag is either imputed as negative, or was imputed and then removed
            states[(states == UNKNOWN) & (recorded != NOT_LISTED)] = NEGATIVE
        is_imputed = (states == recorded) | is_flagged[rows, None] | self._is_all_imputed
        unknown = np.int8(UNKNOWN)
        return np.where(is_imputed, unknown, states), np.where(is_imputed, states, unknown)

    def _build_tag_states(self, tags: TagLists) -> Array:
        states = np.full((len(tags), len(self.names)), NEGATIVE if self._unlisted_are_negative else UNKNOWN, np.int8)
        states[[row is None for row in tags]] = UNKNOWN
        states[:, self._tag_indices] = self.tag_parser.build_labels(tags)
        return states


def _select_rows(entries: Array, rows: slice) -> Array:
    start, end = entries[0].searchsorted([rows.start, rows.stop])
    return entries[:, start:end] - np.array([[rows.start], [0]])
