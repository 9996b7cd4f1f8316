"""Resolution of the `labels` parameter to column names."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from mlincomplete.support.errors import DataError
from mlincomplete.support.logging import format_list
from mlincomplete.support.parameters import format_parameter


def match_labels(
    label_specs: Sequence[str], column_names: Sequence[str], source: str, optional_names: Sequence[str] = ()
) -> list[str]:
    """Return the columns that `label_specs` select, in the order of `column_names`.

    Each spec is a name, or names and glob patterns separated by commas. A single integer n selects the last n columns.
    A pattern that matches neither a column nor one of `optional_names` raises DataError.
    """
    parameter = format_parameter("labels")
    if len(label_specs) == 1 and (spec := label_specs[0]).isdecimal() and len(spec) < 10:
        if 0 < int(spec) <= len(column_names):
            return list(column_names[-int(spec) :])
        if spec not in column_names:
            raise DataError(f"{parameter} {spec} counts last columns, so for {source} give 1 to {len(column_names)}")
    valid_names = {*column_names, *optional_names}
    selected_names: set[str] = set()
    for spec in label_specs:
        for pattern in [spec] if spec in valid_names else filter(None, map(str.strip, spec.split(","))):
            if pattern in valid_names:
                selected_names.add(pattern)
            elif matches := [name for name in valid_names if fnmatchcase(name, pattern)]:
                selected_names.update(matches)
            else:
                raise DataError(
                    f"{parameter} {pattern!r} matches no column of {source}, which has {format_list(column_names)}"
                )
    if not selected_names:
        raise DataError(f"{parameter} is empty; give names, glob patterns or a count of last columns")
    return [name for name in column_names if name in selected_names]
