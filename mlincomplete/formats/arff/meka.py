"""MEKA's `-C n` in the relation name: the first n columns are labels, or with `-C -n` the last n."""

import re
from collections.abc import Sequence

_OPTION = re.compile(r"(?<!\S)-[Cc]\s+(-?[0-9]{1,9})(?!\S)")
_COLUMN_FILTER = re.compile(r"weka\.filters\.\w+\.attribute\.(?:Remove|Reorder|Add|Copy|AttributeSelection)")


def parse_label_count(relation: str) -> int | None:
    match = _OPTION.search(relation.partition(":")[2])
    return int(match[1]) if match else None


def compute_label_count(label_indices: Sequence[int], attribute_count: int) -> int | None:
    """Return the `-C` value that selects the ascending `label_indices`, or None if no value does."""
    if label_indices[-1] == len(label_indices) - 1:
        return len(label_indices)
    return -len(label_indices) if label_indices[0] == attribute_count - len(label_indices) else None


def has_repeated_option(relation: str) -> bool:
    """Return whether `-C` occurs twice, as after Weka joins the columns of two files."""
    return len(_OPTION.findall(relation.partition(":")[2])) > 1


def has_later_column_filter(relation: str) -> bool:
    """Return whether Weka recorded a filter that can move columns after `-C` was written."""
    options = relation.partition(":")[2]
    return bool((match := _OPTION.search(options)) and _COLUMN_FILTER.search(options, match.end()))


def correct_label_count(relation: str, label_indices: Sequence[int], attribute_count: int) -> str:
    """Return the relation name with its `-C`, if any, selecting the ascending `label_indices` or else removed."""
    if (stated_count := parse_label_count(relation)) is None or not label_indices:
        return relation
    label_count = compute_label_count(label_indices, attribute_count)
    is_correct = stated_count == label_count and not has_repeated_option(relation)
    return relation if is_correct else replace_label_count(relation, label_count)


def replace_label_count(relation: str, label_count: int | None) -> str:
    """Return the relation name with `-C label_count`, or without `-C` if `label_count` is None."""
    if label_count is None and parse_label_count(relation) is None:
        return relation
    name, _, options = relation.partition(":")
    options = " ".join([*([] if label_count is None else [f"-C {label_count}"]), *_OPTION.sub("", options).split()])
    return f"{name}: {options}" if options else name
