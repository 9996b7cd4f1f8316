"""The summary of a data file that `info` prints, in one pass and bounded memory."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from mlincomplete.dataset.builder import collect_blocks
from mlincomplete.dataset.dataset import Dataset
from mlincomplete.dataset.summary import LabelSummary
from mlincomplete.formats.arff import ArffBlock
from mlincomplete.formats.readers import DataBlock, DataSource, open_data
from mlincomplete.numerics.arrays import NEGATIVE, POSITIVE, Array
from mlincomplete.support.errors import DataError
from mlincomplete.support.logging import suppress_logging
from mlincomplete.support.parallel import limit_blas_threads
lazy from mlincomplete.dataset.identifiers import find_unlearnable_columns
lazy from mlincomplete.features.column_mapper import ColumnMapper
lazy from mlincomplete.features.fitting import fit_encoding
lazy from mlincomplete.methods.observation.standalone import estimate_observation_model

MAX_SAMPLE_ROWS = 4_000
MAX_SAMPLE_CELLS = 2_000_000  # label cells
_NO_OBSERVATION_MODEL = dict.fromkeys(("missing", "skipped_rows", "observation_rates"))


class RowReservoir:
    """A uniform sample of a stream's rows: those with the `size` smallest random keys."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._rng = np.random.default_rng(0)
        self._smallest_keys = np.empty(0)
        self._max_key = 1.0
        self._candidates: list[tuple[Array, Callable[[], Dataset]]] = []  # size * ln(row_count / size) rows

    def add_block(self, block: DataBlock) -> None:
        keys = self._rng.random(len(block))
        self._smallest_keys = np.sort(np.concatenate([self._smallest_keys, keys[keys < self._max_key]]))[: self._size]
        if len(self._smallest_keys) == self._size:
            self._max_key = self._smallest_keys[-1]
        self._candidates = [candidate for candidate in self._candidates if candidate[0].min() <= self._max_key]
        if len(rows := np.flatnonzero(keys <= self._max_key)):
            self._candidates.append((keys[rows], _defer_rows(block, rows)))

    def build_sample(self) -> Dataset:
        """Return the sampled rows in file order. At least one row must have been added."""
        return collect_blocks(load().take(np.flatnonzero(keys <= self._max_key)) for keys, load in self._candidates)


def _defer_rows(block: DataBlock, rows: Array) -> Callable[[], Dataset]:
    """Return a function that loads `rows` of `block`. ARFF rows stay text until then, so sparse ones need no scipy."""
    if not isinstance(block.native, ArffBlock):
        data = block.data.take(rows)
        return lambda: data
    header = block.native.header
    spans = block.native.row_spans
    text = b"".join(block.native.buffer.get_slices(spans.line_starts[rows], spans.line_ends[rows]))
    return lambda: ArffBlock(header, text).data


def describe_file(source: DataSource) -> dict[str, Any]:
    """Return the summary that `info --json` prints."""
    sparse_row_count = 0
    missing_count = 0
    is_weighted = False
    with open_data(source) as reader:
        schema = reader.schema
        label_summary = LabelSummary(schema.label_names)
        reservoir = RowReservoir(min(MAX_SAMPLE_ROWS, MAX_SAMPLE_CELLS // len(schema.label_names) + 1))
        for block in reader.iter_blocks():
            label_summary.add_block(block.labels, block.imputed_labels)
            reservoir.add_block(block)
            if isinstance(block.native, ArffBlock):
                sparse_row_count += len(block.native.row_spans.sparse.row_indices)
                missing_count += block.native.count_missing_features()
                is_weighted |= block.native.row_spans.weights is not None
            else:
                missing_count += _count_missing_features(block.data)
                is_weighted |= block.data.weights is not None
    label_statistics = label_summary.to_dict()
    is_partly_known = label_statistics["missing_pattern"] not in ("none", "all")
    kinds = Counter(column.kind for column in schema.columns)
    return {
        "relation": schema.relation,
        "rows": label_summary.row_count,
        "sparse_rows": sparse_row_count,
        "weighted": is_weighted,
        "features": len(schema.columns),
        "feature_types": {kind: kinds[kind] for kind in ("numeric", "nominal", "date", "string")},
        "missing_feature_cells": missing_count,
        "inferred": label_statistics["imputed_cells"] > 0,
        "parents": dict(schema.parents),
        **label_statistics,
        **(describe_observation(reservoir.build_sample()) if is_partly_known else _NO_OBSERVATION_MODEL),
    }


def _count_missing_features(data: Dataset) -> int:
    values = data.features if isinstance(data.features, np.ndarray) else data.features.data
    return int(np.isnan(values).sum()) + sum(cells.tolist().count(None) for cells in data.texts.values())


@limit_blas_threads()
def describe_observation(sample: Dataset) -> dict[str, Any]:
    """Return the observation rates and, if the known cells are a biased sample, a corrected cardinality and density."""
    try:
        with suppress_logging():
            encoding = fit_encoding(sample, find_unlearnable_columns(sample))
            inputs = ColumnMapper(encoding, sample).encode_inputs(sample)
    except DataError:  # no column can be learnt from
        inputs = np.empty((len(sample), 0), np.float32)
    observation = estimate_observation_model(inputs, sample.labels)
    description = observation.describe(sample.label_names)
    if observation.is_random:
        return description
    positive_counts = np.count_nonzero(sample.labels == POSITIVE, axis=0)
    totals = positive_counts + np.count_nonzero(sample.labels == NEGATIVE, axis=0) * np.exp(observation.log_ratios)
    if observation.is_positive_only.any() or not totals.all():
        return description | {"cardinality": None, "density": None}
    priors = positive_counts / totals
    return description | {"cardinality": float(priors.sum()), "density": float(priors.mean())}
