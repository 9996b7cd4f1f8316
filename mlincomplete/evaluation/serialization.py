"""Write an evaluation as JSON, and read paired samples from two such files.

Every key is part of format 1, as are the metric names and the keys of `counts` and `per_label`.
"""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
import orjson

from mlincomplete.dataset.hashing import compute_content_digest
from mlincomplete.evaluation.metrics import METRICS, MetricResults, compute_metrics, validate_metric
from mlincomplete.evaluation.scoring import Evaluation
from mlincomplete.formats.streams import open_input
from mlincomplete.numerics.arrays import Array
from mlincomplete.support.errors import DataError, UsageError
from mlincomplete.support.parameters import format_parameter

FORMAT = "mlincomplete evaluation"
FORMAT_VERSION = 1
ROW_GROUP_COUNT = 20
MAX_FILE_BYTES = 2 << 30


@dataclass(frozen=True, eq=False)
class PairedSamples:
    """One metric's values for each pairing `unit`: `first` and `second` are (pair_count,)."""

    metric: str
    unit: str
    first: Array
    second: Array


def serialise_evaluation(evaluation: Evaluation, per_label: bool) -> bytes:
    """Return the evaluation as one line of ASCII JSON."""
    document = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "headline": evaluation.headline,
        "metrics": evaluation.metrics,
        "reasons": evaluation.reasons,
        "rows": len(evaluation.data),
        "counts": evaluation.pooled.counts,
        **({"per_label": evaluation.per_label} if per_label else {}),
    }
    head = json.dumps(document, allow_nan=False).encode()
    return b'%s, "pairing": %s}\n' % (
        head[:-1],
        orjson.dumps(_serialise_pairing(evaluation), option=orjson.OPT_SERIALIZE_NUMPY),
    )


def _serialise_pairing(evaluation: Evaluation) -> dict[str, Any]:
    """Return the data digest and each metric by fold or by row; metrics that are not row means use row groups."""
    pairing: dict[str, Any] = {"data": compute_content_digest(evaluation.data)}
    if evaluation.folds:
        split = {"folds": len(evaluation.folds), "seed": evaluation.seed, "assignment": evaluation.fold_digest}
        return pairing | {"split": split, "values": {"folds": _group_by_metric(evaluation.folds, METRICS)}}
    by_row = evaluation.pooled.by_row
    labelled_rows = np.flatnonzero(~np.isnan(by_row["recall"]))
    groups = [labelled_rows[start::ROW_GROUP_COUNT] for start in range(min(ROW_GROUP_COUNT, len(labelled_rows)))]
    group_results = tuple(_measure_rows(evaluation, row_indices) for row_indices in groups)
    pooled = tuple(name for name in METRICS if name not in by_row)
    return pairing | {
        "split": None,
        "values": {"rows": by_row, "groups of rows": _group_by_metric(group_results, pooled)},
    }


def _measure_rows(evaluation: Evaluation, row_indices: Array) -> MetricResults:
    scores = None if evaluation.scores is None else evaluation.scores[row_indices]
    weights = None if evaluation.weights is None else evaluation.weights[row_indices]
    return compute_metrics(evaluation.y_true[row_indices], evaluation.predicted[row_indices], scores, weights)


def _group_by_metric(fold_results: tuple[MetricResults, ...], names: tuple[str, ...]) -> dict[str, list[float | None]]:
    return {name: [result.metrics[name] for result in fold_results] for name in names}


def read_pairs(first_path: str, second_path: str, metric: str | None) -> PairedSamples:
    """Return the values of `metric`, by default the primary metric, in two serialised evaluations."""
    if metric is not None:
        validate_metric(metric)
    first = _StoredEvaluation(first_path)
    second = _StoredEvaluation(second_path)
    problem = None
    if first.data_digest != second.data_digest:
        problem = "they were scored on different rows or labels; evaluate both on one file"
    elif (first.split is None) != (second.split is None):
        problem = "only one of them is a cross-validation; evaluate both in the same way"
    elif first.split != second.split:
        problem = (
            f"their folds differ; evaluate both with one release and the same {format_parameter('folds')}, "
            f"{format_parameter('seed')} and {format_parameter('ignore')}"
        )
    if problem:
        raise DataError(f"{first_path} and {second_path} are not paired: {problem}")
    if metric is None and first.primary_metric != second.primary_metric:
        raise UsageError(
            f"the primary metrics are {first.primary_metric} and {second.primary_metric}; "
            f"choose one with {format_parameter('metric')}"
        )
    metric = metric or first.primary_metric
    (unit, first_values) = first.get_values(metric)
    (other_unit, second_values) = second.get_values(metric)
    if (unit, first_values.shape) != (other_unit, second_values.shape):
        raise DataError(f"{first_path} and {second_path} are not paired: their lengths differ; evaluate both again")
    is_defined = np.isfinite(first_values) & np.isfinite(second_values)
    if not is_defined.any():
        raise DataError(
            f"{metric} is defined for none of the {unit} in both results; choose another {format_parameter('metric')}"
        )
    return PairedSamples(metric, unit, first_values[is_defined], second_values[is_defined])


class _StoredEvaluation:
    def __init__(self, path: str) -> None:
        self.path = path
        with open_input(path) as file:
            content = b"".join(
                chunk for _, chunk in zip(range(MAX_FILE_BYTES >> 20), iter(lambda: file.read(1 << 20), b""))
            )
        try:
            document = orjson.loads(content.decode("utf-8-sig"))
            if document["format"] != FORMAT:
                raise ValueError
            is_newer = document["format_version"] > FORMAT_VERSION
            if not is_newer:
                self.primary_metric = METRICS[METRICS.index(document["headline"])]
                pairing = document["pairing"]
                self.data_digest = pairing["data"]
                self.split = pairing["split"]
                self.undefined_reasons = dict(document["reasons"])
                self.values = {
                    name: (unit, by_metric[name]) for unit, by_metric in pairing["values"].items() for name in by_metric
                }
        except ValueError, LookupError, TypeError, AttributeError:
            raise self._make_format_error() from None
        if is_newer:
            raise DataError(f"{path} has a newer format than this release reads; upgrade mlincomplete")

    def get_values(self, metric: str) -> tuple[str, Array]:
        if metric in self.undefined_reasons:
            raise DataError(
                f"{self.path} has no {metric}: {self.undefined_reasons[metric]}; "
                f"choose another {format_parameter('metric')}"
            )
        try:
            unit, values = self.values[metric]
            array = np.array(values, np.float64).reshape(len(values))
        except ValueError, LookupError, TypeError:
            raise self._make_format_error() from None
        if (np.abs(array) > 1e30).any():
            raise self._make_format_error()
        return unit, array

    def _make_format_error(self) -> DataError:
        return DataError(f"{self.path} is not a whole result of `mlinc evaluate --json`; write it again with that")
