"""One column that lists each row's labels, such as `beach;sunset` or `['beach', 'sunset']`."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from mlincomplete.dataset.hierarchy import Hierarchy
from mlincomplete.formats.csv.block import CsvFields, FieldParseError
from mlincomplete.formats.csv.fields import format_excerpt, normalise_tag, unescape_formula
from mlincomplete.formats.csv.list_literals import ListStyle, parse_list_literal, strip_quotes
from mlincomplete.formats.label_values import DEFAULT_LABEL_VALUES
from mlincomplete.formats.limits import MAX_LISTED_LABEL_COUNT
from mlincomplete.numerics.arrays import NEGATIVE, POSITIVE, UNKNOWN, Array
from mlincomplete.support.logging import format_list
from mlincomplete.support.parameters import format_parameter

NO_TAG = "-"
_SEPARATORS = ";,|"
_OTHER_SEPARATORS = " #/+&:^~\t\N{BULLET}"
_FULLWIDTH_SEPARATORS = "\N{IDEOGRAPHIC COMMA}\N{FULLWIDTH COMMA}\N{FULLWIDTH SEMICOLON}"
_SQL_NULL = r"\N"  # in MySQL and PostgreSQL exports
_LINE_BREAK = re.compile(r"[\r\n]+")

type TagLists = list[list[int] | None]  # the tag IDs of each row, or None if its field is empty


class TagColumnParser:
    """Tags equal under `normalise_tag` are one label, named by its first occurrence.

    allowed: if not empty, the label names; any other tag is an error.
    parents: the label hierarchy, in which a tag implies its ancestors.
    """

    def __init__(
        self,
        separator: str | None,
        unlisted_are_negative: bool,
        allowed: Sequence[str] = (),
        parents: Mapping[str, str] | None = None,
    ) -> None:
        self._parents = parents or {}
        self._hierarchy_edges: list[tuple[int, int]] = []
        self._list_style: ListStyle | None = None
        self._has_delimited_list = False
        self._separator = separator
        self._has_explicit_separator = separator is not None
        self._unlisted_state = NEGATIVE if unlisted_are_negative else UNKNOWN
        self._names = list(allowed)
        self._has_fixed_labels = bool(allowed)
        self._tag_ids = {normalise_tag(name): tag_id for tag_id, name in enumerate(allowed)}
        self._tag_ids |= {name: tag_id for tag_id, name in enumerate(allowed)}
        self._label_indices = np.empty(0, int)
        self.empty_row_count = 0

    def add_block(self, column: CsvFields | Sequence[str]) -> TagLists:
        """Return the tag IDs of each row. Raises FieldParseError."""
        tag_lists: dict[str, list[int] | None] = {}
        fields = column if isinstance(column, Sequence) else column.to_strings()
        for index, field in enumerate(fields):
            if field not in tag_lists:
                tag_lists[field] = (
                    None
                    if field == _SQL_NULL or DEFAULT_LABEL_VALUES.parse_state(field) == UNKNOWN
                    else self._parse_tags(unescape_formula(field.strip()), index)
                )
        rows = [tag_lists[field] for field in fields]
        self.empty_row_count += rows.count(None)
        return rows

    def finalise_labels(self) -> tuple[str, ...]:
        """Return the label names after the last block. Unless `allowed` fixes the order, they are sorted.

        Raises FieldParseError if the tags are evidently joined by a separator that is not detected.
        """
        if not (self._separator or self._has_delimited_list or self._has_fixed_labels):
            _check_other_separators(self._names)
        elif self._separator == ";" and not (self._has_explicit_separator or self._has_fixed_labels):
            _check_sharepoint_separator(self._names)
        names = self._names if self._has_fixed_labels else sorted(self._names, key=normalise_tag)
        index_by_name = {name: index for index, name in enumerate(names)}
        self._label_indices = np.array([index_by_name[name] for name in self._names], int)
        self._hierarchy_edges = Hierarchy(names, self._parents).edges
        return tuple(names)

    def build_labels(self, tag_lists: TagLists) -> Array:
        """Return the label states, int8 (row_count, label_count)."""
        labels = np.full((len(tag_lists), len(self._label_indices)), self._unlisted_state, np.int8)
        labels[[tags is None for tags in tag_lists]] = UNKNOWN
        rows = np.repeat(np.arange(len(tag_lists)), [len(tags or ()) for tags in tag_lists])
        labels[rows, self._label_indices[[tag for tags in tag_lists for tag in tags or ()]]] = POSITIVE
        for child, parent in reversed(self._hierarchy_edges):
            labels[labels[:, child] == POSITIVE, parent] = POSITIVE
        return labels

    def format_tags(self, names: Sequence[str]) -> str:
        """Return the field for a row with the tags `names`, in the style of the column."""
        if self._list_style:
            return self._list_style.format_list(names)
        separator = self._separator or _SEPARATORS[0]
        has_separator = any(character in name for name in names for character in (separator, *_SEPARATORS))
        if has_separator or any(strip_quotes(name) != name for name in names):
            return ListStyle().format_list(names)
        return separator.join(names) or NO_TAG

    def _parse_tags(self, field: str, index: int) -> list[int]:
        if self._has_fixed_labels and field in self._tag_ids:
            return [self._tag_ids[field]]
        try:
            literal = parse_list_literal(field, self._separator if self._has_explicit_separator else None)
        except ValueError as error:
            raise FieldParseError(f"in {format_excerpt(field)}, {error}", index) from None
        if literal is None:
            tags = [part.strip() for part in self._split_field(field, index)]
            tags = [tag if self._has_fixed_labels and tag in self._tag_ids else strip_quotes(tag) for tag in tags]
        else:
            tags = [item.strip() for item in literal[0]]
            if tags:
                style = literal[1]
                self._list_style = self._list_style or style
                self._has_delimited_list |= len(tags) > 1 or bool(style.quote) or style.prefix != "["
        return [self._get_tag_id(tag, index) for tag in tags if tag not in ("", NO_TAG)]

    def _split_field(self, field: str, index: int) -> list[str]:
        if not self._has_explicit_separator:
            separators = [separator for separator in _SEPARATORS if separator in field or separator == self._separator]
            if len(separators) > 1:
                raise FieldParseError(
                    f"tags are separated by both {format_list(separators)}; "
                    f"name one with {format_parameter('tag_separator')}",
                    index,
                )
            self._separator = separators[0] if separators else None
        lines = _LINE_BREAK.split(field)
        return [tag for line in lines for tag in line.split(self._separator)] if self._separator else lines

    def _get_tag_id(self, tag: str, index: int) -> int:
        if tag not in self._tag_ids:
            if normalise_tag(tag) not in self._tag_ids:
                if self._has_fixed_labels:
                    raise FieldParseError(
                        f"the XML has no label {format_excerpt(tag)}; add it there, correct the tag, "
                        f"or set {format_parameter('tag_separator')}",
                        index,
                    )
                if len(self._names) == MAX_LISTED_LABEL_COUNT:
                    raise FieldParseError(
                        f"there are more than {MAX_LISTED_LABEL_COUNT:,} different tags; is this free text?", index
                    )
                self._tag_ids[normalise_tag(tag)] = len(self._names)
                self._names.append(tag)
            self._tag_ids[tag] = self._tag_ids[normalise_tag(tag)]
        return self._tag_ids[tag]


def _check_sharepoint_separator(names: Sequence[str]) -> None:
    """Raise FieldParseError if a tag occurs both with and without a leading `#`, as when `;#` is split at `;`."""
    if tags := sorted({name[1:] for name in names if name.startswith("#")}.intersection(names)):
        raise FieldParseError(
            f"{format_excerpt(tags[0])} occurs with and without '#'; set {format_parameter('tag_separator')} "
            "to ';#' if that separates the tags, or to ';' to keep both",
            0,
        )


def _check_other_separators(names: Sequence[str]) -> None:
    """Raise FieldParseError if the distinct fields `names` look like combinations of shorter tags."""
    whole_tags = set(map(normalise_tag, names))
    for separator in _FULLWIDTH_SEPARATORS + _OTHER_SEPARATORS:
        compounds = {
            name: parts
            for name in names
            if separator in name and len(parts := list(filter(None, map(normalise_tag, name.split(separator))))) > 1
        }
        if not compounds:
            continue
        all_parts = {part for parts in compounds.values() for part in parts}
        tag_count = len(all_parts | whole_tags.difference(map(normalise_tag, compounds)))
        first_parts, last_parts = ({parts[index] for parts in compounds.values()} for index in (0, -1))
        is_hashtag_list = all(name.startswith("#") and name.count("#") > 1 for name in compounds)
        joins_whole_tags = 2 * sum(whole_tags.issuperset(parts) for parts in compounds.values()) >= len(compounds)
        recombines_parts = tag_count < len(names) or 2 * len(first_parts & last_parts) >= len(first_parts) > 1
        is_fasttext_list = all(part.startswith("__label__") for part in all_parts)
        if (
            separator in _FULLWIDTH_SEPARATORS
            or is_fasttext_list
            or is_hashtag_list
            or joins_whole_tags
            or recombines_parts
        ):
            separator = "#" if is_hashtag_list else separator
            raise FieldParseError(
                f"{format_excerpt(next(iter(compounds)))} looks like several tags; "
                f"set {format_parameter('tag_separator')} to {separator!r} to split it, or to ';' to keep it whole",
                0,
            )
