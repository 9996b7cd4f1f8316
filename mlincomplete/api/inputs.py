"""The `data` argument of the public functions: a Dataset, a data frame or a path, with its reading options."""

import os
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, fields, replace
from numbers import Integral
from typing import Any

from mlincomplete.dataset.dataset import Dataset
from mlincomplete.formats.data_source import DataSource
from mlincomplete.formats.frames import is_frame
from mlincomplete.formats.label_values import DEFAULT_LABEL_VALUES, LabelValues
from mlincomplete.formats.readers import open_data
from mlincomplete.formats.streams import FilePath
from mlincomplete.formats.table.options import TableOptions
from mlincomplete.formats.writers import rewrite_data, write_data
from mlincomplete.model.model import Model
from mlincomplete.numerics.arrays import Array
from mlincomplete.support.errors import UsageError
from mlincomplete.support.locking import lock_in_place_update
from mlincomplete.support.logging import format_list, suppress_logging
lazy from mlincomplete.formats.frames.rewriter import FrameRewriter

_TABLE_OPTIONS = tuple(option.name for option in fields(TableOptions))
_LABEL_VALUE_OPTIONS = ("positive_value", "negative_value", "unknown_value")

type _Origin = FrameRewriter | DataSource | None


@dataclass(frozen=True, eq=False)
class InputData:
    """dataset: the rows to learn from or score. stored: the same with their provenance, even if it is trusted."""

    dataset: Dataset
    stored: Dataset
    origin: _Origin = None
    model_labels: tuple[str, ...] | None = None
    label_values: LabelValues = DEFAULT_LABEL_VALUES

    @property
    def frame(self) -> FrameRewriter | None:
        return None if self.origin is None or isinstance(self.origin, DataSource) else self.origin

    def build_output(
        self,
        path: FilePath | None,
        label_names: Sequence[str],
        labels: Array,
        imputed_labels: Array | None = None,
        scores: Array | None = None,
    ) -> Any:
        """Return a copy of the input with new cells for `label_names`, and write it to `path` unless that is None.

        The arrays are (rows, len(label_names)). By default, a cell that stays unknown keeps its imputed value.
        The caller holds `lock_output` from before the input is read.
        """
        result = _replace_labels(self.stored, label_names, labels, imputed_labels)
        if path is not None and isinstance(self.origin, DataSource):
            with (
                suppress_logging(),
                open_data(self.origin, self.model_labels, own_labels=True, replayable=True) as reader,
                rewrite_data(reader, path, label_names, imputed=imputed_labels is not None) as rewriter,
            ):
                rewriter.write_all_rows(labels, imputed_labels, scores)
        elif path is not None:
            write_data(result, path)
        return self.frame.rewrite(result, label_names, scores) if self.frame else result


def _replace_labels(data: Dataset, label_names: Sequence[str], labels: Array, imputed_labels: Array | None) -> Dataset:
    data = data.with_label_names(list(dict.fromkeys([*data.label_names, *label_names])))
    index_by_name = {name: index for index, name in enumerate(data.label_names)}
    columns = [index_by_name[name] for name in label_names]
    if imputed_labels is not None:
        all_imputed_labels = data.completed_labels.copy()
        all_imputed_labels[:, columns] = imputed_labels
        data = replace(data, imputed_labels=all_imputed_labels)
    all_labels = data.labels.copy()
    all_labels[:, columns] = labels
    return data.with_labels(all_labels)


def lock_output(data: Any, output: FilePath | None) -> AbstractContextManager[None]:
    """Return a lock that is held if `data` is the path `output`, so that concurrent updates lose no cell."""
    return lock_in_place_update(data, output) if output and isinstance(data, str | os.PathLike) else nullcontext()


def load_input(
    data: Any, options: dict[str, Any], model: Model | None = None, model_labels: tuple[str, ...] | None = None
) -> InputData:
    """Read `data`, and remove the reading options from `options`."""
    trust_imputed = options.pop("trust_imputed", False)
    model_labels = model.label_names if model else model_labels
    origin: _Origin = None
    source = DataSource("")
    if isinstance(data, Dataset):
        stored = data
    elif isinstance(data, str | os.PathLike):
        origin = source = _build_data_source(data, options, trust_imputed)
        with open_data(origin, model_labels, own_labels=model_labels is not None) as reader:
            stored = reader.read_stored()
    elif is_frame(data):
        labels = options.get("labels")
        separate_labels = options.pop("labels") if is_frame(labels) or getattr(labels, "ndim", None) == 2 else None
        source = _build_data_source("", options, trust_imputed)
        origin = FrameRewriter(data, source, separate_labels, model_labels, model.encoding.columns if model else ())
        stored = origin.data
    else:
        raise UsageError(
            f"data must be a Dataset, a data frame or a path, not {type(data).__name__}; "
            "for arrays, use dataset_from_arrays"
        )
    return InputData(
        stored.trust_imputed() if trust_imputed else stored, stored, origin, model_labels, source.label_values
    )


def _build_data_source(path: FilePath, options: dict[str, Any], trust_imputed: bool) -> DataSource:
    table_options = {name: options.pop(name) for name in _TABLE_OPTIONS if name in options}
    table_options |= {name: list_strings(table_options.get(name)) for name in ("text", "nominal")}
    return DataSource(
        path,
        options.pop("xml", None),
        _list_label_specs(options.pop("labels", None)),
        table_options=TableOptions(**table_options),
        label_values=pop_label_values(options),
        trust_imputed=trust_imputed,
        format=options.pop("format", None),
    )


def pop_label_values(options: dict[str, Any]) -> LabelValues:
    return LabelValues(*(list_strings(options.pop(name, None)) for name in _LABEL_VALUE_OPTIONS))


def _list_label_specs(labels: Any) -> tuple[str, ...]:
    """An integer is a count of last columns, but a list of integers names columns; the comma makes each a name."""
    if hasattr(labels, "__iter__") and not isinstance(labels, str):
        return tuple(f"{label}," if isinstance(label, Integral) else str(label) for label in labels)
    return list_strings(labels)


def reject_unused_options(options: Mapping[str, Any], function_name: str) -> None:
    if options:
        raise UsageError(f"{function_name} takes no {format_list(list(options))} for this kind of data")


def list_strings(value: Any) -> tuple[str, ...]:
    """Accept one value in place of a sequence of them."""
    is_sequence = hasattr(value, "__iter__") and not isinstance(value, str)
    return () if value is None else tuple(map(str, value if is_sequence else [value]))
