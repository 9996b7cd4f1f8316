"""The report of `explain`: the features behind one score with similar labelled rows, or a label's main features."""

from collections import defaultdict
from typing import Any

import numpy as np

from mlincomplete.dataset.dataset import Dataset
from mlincomplete.formats.csv.fields import format_column
from mlincomplete.formats.table.header import NameIndex
from mlincomplete.model.config import TrainingConfig
from mlincomplete.model.explanation import Explainer, Feature
from mlincomplete.model.model import Model
from mlincomplete.model.training import train_model
from mlincomplete.numerics.arrays import NEGATIVE, POSITIVE, UNKNOWN, Array, compute_squared_norms, is_sparse, to_dense
from mlincomplete.numerics.scaling import Scaler
from mlincomplete.support.errors import DataError, UsageError
from mlincomplete.support.logging import format_count, format_list
from mlincomplete.support.parallel import limit_blas_threads
from mlincomplete.support.parameters import format_parameter

ROW_QUANTILE_COUNT = 16
RANKING_QUANTILE_COUNT = 4
RANKING_ROW_COUNT = 32  # of the highest scores, and as many at random
MAX_RANKING_CANDIDATES = 4096
MIN_BACKGROUND_ROWS = 10
SIMILAR_ROW_COUNT = 5
MIN_EFFECT = 5e-5  # smaller ones round to 0
_STATE_NAMES = {POSITIVE: "yes", NEGATIVE: "no"}


@limit_blas_threads()
def explain_label(
    data: Dataset,
    learner: Model | TrainingConfig,
    label: str,
    row: int | None = None,
    count: int = 10,
    reference: Dataset | None = None,
) -> dict[str, Any]:
    """Return the JSON of `explain`, with `count` features. `row` counts from 1; without it, rank the features.

    reference: the rows that give the columns' usual values and the similar rows; by default `data`.
    """
    label_names = (learner if isinstance(learner, Model) else reference or data).label_names
    label_index = NameIndex(label_names).find_index(label)
    if label_index is None:
        raise DataError(f"there is no label {label!r} to explain; the labels are {format_list(label_names, 20)}")
    if count < 1:
        raise UsageError(f"{format_parameter('count')} must be >= 1, not {count!r}")
    if not len(data) or (row is not None and not 1 <= row <= len(data)):
        raise DataError(
            f"there is no row {1 if row is None else row}; "
            f"{data.source} has {format_count(len(data), 'row')}, counted from 1"
        )
    reference = data if reference is None else reference
    model = learner if isinstance(learner, Model) else train_model(reference, learner)
    if len(reference) < min(MIN_BACKGROUND_ROWS, model.training_row_count) and model.encoding.table_input_count:
        raise DataError(
            f"{reference.source} has {format_count(len(reference), 'row')}, too few to show the columns' usual values; "
            f"name the training file with {format_parameter('reference')}"
        )
    report: dict[str, Any] = {"label": label_names[label_index]}
    if row is None:
        explainer = Explainer(model, data, label_index, reference, RANKING_QUANTILE_COUNT)
        return report | {"features": _rank_features(explainer, len(data), count)}
    explainer = Explainer(model, data, label_index, reference, ROW_QUANTILE_COUNT)
    effects = {key: effect for key, effect in explainer.compute_effects(row - 1).items() if abs(effect) >= MIN_EFFECT}
    row_data = data.take(np.array([row - 1]))
    return report | {
        "row": row,
        "score": round(float(explainer.score_rows(np.array([row - 1]))[0]), 4),
        "features": [
            _describe_feature(feature, _format_value(row_data, feature)) | {"effect": round(effects[feature], 4)}
            for feature in sorted(effects, key=lambda feature: -abs(effects[feature]))[:count]
        ],
        "similar_rows": _find_similar_rows(
            model, row_data, reference, report["label"], row - 1 if reference is data else None
        ),
    }


def _describe_feature(feature: Feature, value: str | None) -> dict[str, Any]:
    return {"kind": feature.kind, "name": feature.name, "value": value}


def _format_value(row_data: Dataset, feature: Feature) -> str | None:
    if feature.kind == "label":
        return _STATE_NAMES[row_data.select_labels([feature.name])[0, 0]]
    if feature.word or all(column.name != feature.name for column in row_data.columns):
        return feature.word or "0"  # a LIBSVM file omits the columns that are 0 in every row
    return format_column(row_data, feature.name)[0] or None


def _rank_features(explainer: Explainer, row_count: int, count: int) -> list[dict[str, Any]]:
    """The rows with the highest scores are explained beside random ones, since a rare label is absent from those."""
    candidates = np.random.default_rng(0).permutation(row_count)[:MAX_RANKING_CANDIDATES]
    top_count = min(RANKING_ROW_COUNT, max(row_count // 4, 1))
    top_rows = candidates[np.argsort(-explainer.score_rows(candidates), kind="stable")[:top_count]].tolist()
    rows = dict.fromkeys([*top_rows, *candidates[:RANKING_ROW_COUNT].tolist()])
    importances: defaultdict[Feature, float] = defaultdict(float)
    top_effects: defaultdict[Feature, float] = defaultdict(float)
    for row in rows:
        for feature, effect in explainer.compute_effects(row).items():
            importances[feature] += abs(effect) / len(rows)
            top_effects[feature] += (row in top_rows) * effect / top_count
    return [
        _describe_feature(feature, feature.word or None)
        | {"importance": round(importances[feature], 4), "effect": round(top_effects[feature], 4)}
        for feature in sorted(importances, key=lambda feature: -importances[feature])[:count]
        if importances[feature] >= MIN_EFFECT
    ]


def _find_similar_rows(
    model: Model, row_data: Dataset, reference: Dataset, label: str, own_index: int | None
) -> list[dict[str, Any]]:
    """Return the nearest rows of `reference` in which `label` is observed."""
    states = reference.select_labels([label])[:, 0]
    candidates = np.flatnonzero((states != UNKNOWN) & (np.arange(len(states)) != own_index))
    if not len(candidates):
        return []
    distances = _compute_distances(model, row_data, reference.take(candidates))
    order = np.argsort(distances, kind="stable")[:SIMILAR_ROW_COUNT]
    nearest = reference.take(candidates[order])
    columns = {
        column.name: format_column(nearest, column.name)
        for column in nearest.columns
        if column.name in model.display_columns
    }
    return [
        {
            "row": int(candidates[index]) + 1,
            "value": _STATE_NAMES[states[candidates[index]]],
            "distance": round(float(distances[index]), 4),
            "columns": {name: cells[rank] for name, cells in columns.items()},
        }
        for rank, index in enumerate(order)
    ]


def _compute_distances(model: Model, row_data: Dataset, candidates: Dataset) -> Array:
    """Return (len(candidates),): the cosine distance for sparse inputs, else the RMS of standardised differences."""
    inputs = model.encode_inputs(candidates)
    scaler = Scaler.fit_standard(inputs, model.encoding.compute_block_indices())
    scaled = scaler(inputs)
    query = to_dense(scaler(model.encode_inputs(row_data)))[0]
    if not is_sparse(scaled):
        return np.sqrt(compute_squared_norms(scaled - query) / max(len(query), 1))
    norms = np.sqrt(compute_squared_norms(scaled)) * np.linalg.norm(query)
    return np.maximum(1 - scaled @ query / np.maximum(norms, 1e-12), 0)
