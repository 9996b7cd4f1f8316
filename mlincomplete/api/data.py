"""Read, write, summarise, split and mask data."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from mlincomplete.api.inputs import list_strings, load_input, lock_output, reject_unused_options
from mlincomplete.dataset.dataset import Dataset
from mlincomplete.dataset.identifiers import find_unlearnable_columns
from mlincomplete.dataset.masking import MaskingConfig, StreamingMasker
from mlincomplete.dataset.splits import split_train_test
from mlincomplete.dataset.summary import LabelSummary
from mlincomplete.formats.frames import build_dataset, take_rows
from mlincomplete.formats.streams import FilePath
from mlincomplete.formats.writers import write_data
from mlincomplete.model.model import Model
from mlincomplete.support.errors import DataError, UsageError
from mlincomplete.support.logging import format_list
from mlincomplete.workflows.description import MAX_SAMPLE_CELLS, MAX_SAMPLE_ROWS, describe_observation


def read(
    path: Any, xml: FilePath | None = None, labels: Any = (), model: Model | None = None, **options: Any
) -> Dataset:
    """Read a file of any format, or a data frame. With `model`, label columns are optional.

    `xml`, `labels` and `options` are as on the command line: `tags="topics"`, `sheet="2024"`, `positive_value="R"`.
    """
    options |= {"xml": xml, "labels": labels}
    data = load_input(path, options, model).dataset
    reject_unused_options(options, "read")
    return data


def write(data: Any, path: FilePath, sparse: bool | None = None, *, format: str | None = None, **options: Any) -> None:
    """Write the format that the extension of `path` names. If `sparse` is None, rows are sparse if the features are."""
    dataset = load_input(data, options).dataset
    reject_unused_options(options, "write")
    write_data(dataset, path, format, sparse)


def dataset_from_arrays(
    X: Any,
    Y: Any = None,
    weights: Any = None,
    feature_names: Sequence[str] | None = None,
    label_names: Sequence[str] | None = None,
) -> Dataset:
    """X: (rows, features), dense, sparse or a data frame. Y: (rows, labels) of 1, 0 and NaN. weights: (rows,)."""
    return build_dataset(X, Y, weights, feature_names, label_names)


def summarise(data: Any, **options: Any) -> dict[str, Any]:
    """Return the label statistics and observation rates of `info --json`."""
    dataset = load_input(data, options).dataset
    reject_unused_options(options, "summarise")
    summary = LabelSummary(dataset.label_names)
    summary.add_block(dataset.labels, dataset.imputed_labels)
    statistics = {"rows": len(dataset), "features": len(dataset.columns), **summary.to_dict()}
    if statistics["missing_pattern"] in ("none", "all"):
        return statistics
    sample_size = min(MAX_SAMPLE_ROWS, MAX_SAMPLE_CELLS // len(dataset.label_names) + 1)
    sample_rows = np.sort(np.argsort(np.random.default_rng(0).random(len(dataset)))[:sample_size])
    return statistics | describe_observation(dataset.take(sample_rows))


def split(data: Any, test_rate: float, *, seed: int = 0, **options: Any) -> tuple[Any, Any]:
    """Return the training rows and the test rows, stratified, with duplicate rows on the same side."""
    source = load_input(data, options)
    reject_unused_options(options, "split")
    excluded_columns = find_unlearnable_columns(source.dataset)
    partitions = split_train_test(source.dataset, test_rate, np.random.default_rng(seed), excluded_columns)
    training, test = (take_rows(data, rows) if source.frame else source.dataset.take(rows) for rows in partitions)
    return training, test


def remove_labels(
    data: Any,
    rate: float | None = None,
    *,
    by: Literal["cells", "rows"] = "cells",
    keep_positives: int | None = None,
    keep_negatives: int | None = None,
    mask: str | None = None,
    label: Sequence[str] = (),
    output: FilePath | None = None,
    seed: int = 0,
    **options: Any,
) -> Any:
    """Return a copy with known cells masked, as `remove-labels` does. `label` restricts masking to those labels."""
    has_limits = keep_positives is not None or keep_negatives is not None
    if (rate is not None) + has_limits + (mask is not None) != 1:
        raise UsageError("remove_labels takes exactly one of rate, mask, and keep_positives or keep_negatives")
    if not 0 <= (rate or 0) <= 1 or by not in ("cells", "rows") or min(keep_positives or 0, keep_negatives or 0) < 0:
        raise UsageError("rate must be from 0 to 1, by 'cells' or 'rows', and keep_positives and keep_negatives >= 0")
    config = MaskingConfig(rate, by, keep_positives, keep_negatives, mask)
    with lock_output(data, output):
        source = load_input(data, options)
        reject_unused_options(options, "remove_labels")
        dataset = source.stored
        names = list_strings(label) or dataset.label_names
        if absent := sorted(set(names) - set(dataset.label_names)):
            raise DataError(f"{dataset.source} has no label {format_list(absent)}")
        columns = np.flatnonzero(np.isin(dataset.label_names, names))
        labels = dataset.labels.copy()
        selected = np.ascontiguousarray(labels[:, columns])
        masker = StreamingMasker(config, int(np.count_nonzero(config.find_candidates(selected))), seed)
        labels[:, columns] = masker.mask_block(selected)
        return source.build_output(output, dataset.label_names, labels)
