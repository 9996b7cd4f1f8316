"""`train` and `update`, from a data file to a model file."""

import os
import stat
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from mlincomplete.formats.readers import DataSource, read_data
from mlincomplete.formats.streams import FilePath, get_output_name
from mlincomplete.methods.registry import require_saveable_method
from mlincomplete.model.config import TrainingConfig
from mlincomplete.model.model import Model, load_model
from mlincomplete.model.training import build_update_config, train_model, update_model
from mlincomplete.support.errors import UsageError
from mlincomplete.support.locking import lock_in_place_update
from mlincomplete.support.logging import format_count, log
from mlincomplete.support.parameters import format_parameter

_OWNER_MODE = 0o600


def train_file(source: DataSource, config: TrainingConfig, output: FilePath) -> None:
    require_saveable_method(config.method)
    model = train_model(read_data(source), config)
    _save_model(model, output, _get_file_mode(source.path))
    rows_text = format_count(model.training_row_count, "row")
    cells_text = format_count(model.known_cell_count, "known cell")
    log.info("Trained %s on %s with %s; wrote %s.", model.method_name, rows_text, cells_text, os.fspath(output))


def update_file(
    model_path: FilePath,
    source: DataSource,
    output: FilePath,
    method: str | None,
    options: Mapping[str, Any],
    seed: int,
    jobs: int,
) -> None:
    """`method`, if given, must be that of the model. `output` may be `model_path`."""
    with lock_in_place_update(model_path, output):
        model = load_model(model_path, jobs)
        if method not in (None, model.method_name):
            raise UsageError(
                f"{os.fspath(model_path)} is a {model.method_name} model; "
                f"drop {format_parameter('method')}, or train a new model"
            )
        build_update_config(model, options, seed, jobs)  # validate before reading the data
        data = read_data(source, model.label_names, own_labels=True)
        max_mode = _get_file_mode(source.path)
        if model.stored_row_count:
            max_mode &= _get_file_mode(model_path)
        _save_model(update_model(model, data, options, seed, jobs), output, max_mode)
    log.info("Trained %s further on %s; wrote %s.", model.method_name, format_count(len(data), "row"), output)


def _save_model(model: Model, output: FilePath, max_mode: int) -> None:
    """max_mode: the permission bits of the files whose rows the model may hold."""
    model.save(output, max_mode)
    if model.stored_row_count:
        log.info(
            "The model in %s holds %s, so share it only with those who may read the data.",
            get_output_name(output),
            format_count(model.stored_row_count, "training row"),
        )


def _get_file_mode(path: FilePath) -> int:
    """Return the permission bits of a regular file, with the owner's set. A pipe gets only the owner's."""
    with suppress(OSError, ValueError):
        status = os.fstat(sys.stdin.fileno()) if os.fspath(path) == "-" else os.stat(path)
        if stat.S_ISREG(status.st_mode):
            return stat.S_IMODE(status.st_mode) | _OWNER_MODE
    return _OWNER_MODE
