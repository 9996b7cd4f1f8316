"""Read a TOML file and validate the values of its tables. Each error names the file and the key."""

import difflib
import tomllib
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from mlincomplete.support.errors import DataError
from mlincomplete.support.parameters import format_parameter

MAX_FILE_CHARACTERS = 1 << 20
MAX_LINE_LENGTH = 4_000  # tomllib takes quadratic time over a dotted key
TYPE_DESCRIPTIONS = {
    str: "a quoted string",
    int: "an integer",
    float: "a number",
    bool: "true or false",
    dict: "a table",
}


@dataclass(frozen=True)
class TomlTable:
    """`prefix` is the dotted name of the table with a trailing dot, or empty for the root table."""

    values: dict[str, Any]
    path: str
    prefix: str = ""

    def make_error(self, key: str, problem: str) -> DataError:
        return DataError(f"{self.path}: {self.prefix}{key}: {problem}")

    def validate_keys(self, keys: Collection[str]) -> TomlTable:
        """Return the table with normalised keys (`Batch-Size` becomes `batch_size`); reject any not in `keys`."""
        values = {}
        for raw_key, value in self.values.items():
            key = raw_key.lower().replace("-", "_")
            if key not in keys:
                close_matches = difflib.get_close_matches(key, keys, 1)
                hint = f"did you mean {close_matches[0]}?" if close_matches else f"use {', '.join(keys)}"
                raise self.make_error(raw_key, f"there is no such key; {hint}")
            if key in values:
                raise self.make_error(raw_key, "is given twice; keep one")
            values[key] = value
        return TomlTable(values, self.path, self.prefix)

    def get_value(self, key: str, value_type: type, default: Any = None) -> Any:
        return self._validate_type(key, self.values[key], value_type) if key in self.values else default

    def get_list(self, key: str, value_type: type) -> tuple[Any, ...]:
        """Return a list's values. A single value is accepted as a list of one."""
        raw_value = self.values.get(key, [])
        return tuple(
            self._validate_type(key, value, value_type)
            for value in (raw_value if isinstance(raw_value, list) else [raw_value])
        )

    def get_table(self, key: str) -> TomlTable:
        return TomlTable(self.get_value(key, dict, {}), self.path, f"{self.prefix}{key}.")

    def get_tables(self) -> dict[str, TomlTable]:
        return {key: self.get_table(key) for key in self.values}

    def _validate_type(self, key: str, value: Any, value_type: type) -> Any:
        if type(value) is not value_type and not (value_type is float and type(value) is int):
            raise self.make_error(key, f"must be {TYPE_DESCRIPTIONS[value_type]}, not {str(value)[:60]!r}")
        if isinstance(value, str) and "\0" in value:
            raise self.make_error(key, "holds a null character; remove it")
        return value


def read_toml(path: str) -> TomlTable:
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read(MAX_FILE_CHARACTERS + 1)
        if len(text) > MAX_FILE_CHARACTERS or max(map(len, text.split("\n"))) > MAX_LINE_LENGTH:
            raise ValueError(f"the limits are {MAX_FILE_CHARACTERS:,} characters, and {MAX_LINE_LENGTH:,} a line")
        return TomlTable(tomllib.loads(text), path)
    except (ValueError, RecursionError) as error:
        raise DataError(
            f"{path} is not a study in TOML: {error}; pass a data set with {format_parameter('data')}"
        ) from None
