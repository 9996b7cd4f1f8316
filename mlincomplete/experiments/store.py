"""A results directory. Files are JSON and written atomically, so concurrent commands may share the directory.

format.json         {"format": 1}
grids/N-DIGEST.json {"runs": [RunRecord, ...], "version": ...}, the runs of the Nth study
runs/KEY.json       {"metrics": ..., "headline": ..., "seconds": ...} of a finished run
failed/KEY.json     {"error": ...} of a failed run, until it succeeds
"""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from mlincomplete.experiments.records import RECORD_FIELDS, RESULT_FIELDS, RunRecord, RunResult, compute_digest
from mlincomplete.formats.streams import check_writable, open_output
from mlincomplete.support.errors import DataError

FORMAT_VERSION = 1
FIRST_RESULT_VERSION = "0.1.0"  # its grids have no "version" key
MAX_FILE_BYTES = 64 << 20
GRID_NAME_PATTERN = re.compile(r"([0-9]{1,18})-[0-9a-f]{32}\.json")


@dataclass(frozen=True)
class Grid:
    """The runs that one command asked for. `version` is from `runs.get_result_version`."""

    records: list[RunRecord]
    version: str


class ResultStore:
    def __init__(self, directory: str | Path) -> None:
        self.directory = Path(directory)
        format_path = self.directory / "format.json"
        if not format_path.is_file():
            raise DataError(
                f"{directory} is not a results directory; create one with `mlinc experiment -o {directory}`"
            )
        version = read_json(format_path, lambda stored: stored["format"] + 0)
        if version > FORMAT_VERSION:
            raise DataError(
                f"{directory} has results format {version}, newer than {FORMAT_VERSION}; upgrade mlincomplete"
            )
        if version != FORMAT_VERSION:
            raise DataError(f"{format_path} is damaged: it names no known format")

    @classmethod
    def create(cls, directory: str | Path) -> Self:
        """Open the directory for writing, creating it if necessary."""
        Path(directory).mkdir(parents=True, exist_ok=True)
        if not (format_path := Path(directory, "format.json")).exists():
            write_json(format_path, {"format": FORMAT_VERSION})
        store = cls(directory)
        (store.directory / "runs").mkdir(exist_ok=True)
        check_writable(store.directory / "runs" / "trial")
        return store

    def add_grid(self, grid: Grid) -> None:
        """Store `grid` as the newest."""
        stored: dict[str, Any] = {"runs": [serialise_fields(record, RECORD_FIELDS) for record in grid.records]}
        if grid.version != FIRST_RESULT_VERSION:
            stored["version"] = grid.version
        digest = compute_digest(stored)
        sequence_number, newest = max(self._list_grid_files(), default=(0, Path()))
        sequence_number += digest not in newest.name  # running a study again adds no file
        write_json(self.directory / "grids" / f"{sequence_number}-{digest}.json", stored)

    def read_grids(self) -> list[Grid]:
        """Return the grids, newest first."""
        return [read_json(path, _parse_grid) for _, path in sorted(self._list_grid_files(), reverse=True)]

    def save_result(self, key: str, result: RunResult) -> None:
        finished_path, failed_path = self._get_run_paths(key)
        if result.error is None:
            stored = serialise_fields(result, RESULT_FIELDS)
            del stored["error"]
            write_json(finished_path, stored)
            failed_path.unlink(missing_ok=True)
        else:
            write_json(failed_path, {"error": result.error})

    def read_result(self, key: str) -> RunResult | None:
        """Return the result of a run, or None if it has not ended."""
        for path in self._get_run_paths(key):
            try:
                return read_json(path, lambda stored: RunResult(**deserialise_fields(stored, RESULT_FIELDS)))
            except FileNotFoundError:
                continue
        return None

    def _get_run_paths(self, key: str) -> tuple[Path, Path]:
        return self.directory / "runs" / f"{key}.json", self.directory / "failed" / f"{key}.json"

    def _list_grid_files(self) -> list[tuple[int, Path]]:
        paths = (self.directory / "grids").glob("*.json")
        return [(int(match[1]), path) for path in paths if (match := GRID_NAME_PATTERN.fullmatch(path.name))]


def _parse_grid(stored: Any) -> Grid:
    records = [RunRecord(**deserialise_fields(run, RECORD_FIELDS)) for run in stored["runs"]]
    version = stored.get("version", FIRST_RESULT_VERSION)
    if not re.fullmatch(r"[\w.+-]+", version):
        raise ValueError("'version' is not a version")
    return Grid(records, version)


def serialise_fields(record: RunRecord | RunResult, field_names: dict[str, str]) -> dict[str, Any]:
    return {key: getattr(record, name) for key, name in field_names.items()}


def deserialise_fields(stored: object, field_names: dict[str, str]) -> dict[str, Any]:
    """Return the values by field name. An unknown storage key raises KeyError."""
    if not isinstance(stored, dict):
        raise TypeError("expected a JSON object")
    return {field_names[key]: value for key, value in stored.items()}


def write_json(path: Path, value: Any) -> None:
    path.parent.mkdir(exist_ok=True)
    with open_output(path) as file:
        file.write(json.dumps(value, allow_nan=False).encode() + b"\n")


def read_json[Record](
    path: Path, build: Callable[[Any], Record], hint: str = "delete it and run the study again"
) -> Record:
    try:
        if path.stat().st_size > MAX_FILE_BYTES or not path.is_file():
            raise ValueError(f"it is not a file of at most {MAX_FILE_BYTES >> 20} MiB")
        return build(json.loads(path.read_bytes()))
    except DataError:
        raise
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise DataError(f"{path} is damaged ({str(error)[:100]}); {hint}") from None
