"""Fit a model to a dataset and select the most informative queries."""

from collections.abc import Sequence

import numpy as np

from mlincomplete.active_learning.selection import select_cells, select_rows
from mlincomplete.active_learning.similarity import RbfKernel
from mlincomplete.dataset.dataset import Dataset
from mlincomplete.dataset.hierarchy import Hierarchy
from mlincomplete.dataset.identifiers import find_display_columns
from mlincomplete.formats.csv.annotation_file import Queries
from mlincomplete.model.config import TrainingConfig
from mlincomplete.model.imputation_scoring import TableScorer
from mlincomplete.model.model import Model
from mlincomplete.model.training import score_without_labels
from mlincomplete.numerics.arrays import UNKNOWN, Array, Matrix
from mlincomplete.numerics.logistic import logit, sigmoid
from mlincomplete.support.errors import DataError, UsageError
from mlincomplete.support.logging import format_count, format_list, log
from mlincomplete.support.parallel import limit_blas_threads
from mlincomplete.support.parameters import format_parameter

# Queries of only the texts that are most like a label's name would not show whether that similarity predicts the label.
NAME_SCORE_SHRINKAGE = 0.5


@limit_blas_threads()
def suggest_queries(
    data: Dataset,
    learner: Model | TrainingConfig,
    count: int,
    by: str = "cells",
    show: Sequence[str] = (),
    seed: int = 0,
) -> Queries:
    """Return `count` unknown cells, or those of `count` rows, best first. `show` names extra columns to display."""
    if count < 1 or by not in ("cells", "rows"):
        raise UsageError(
            f"{format_parameter('count')} must be >= 1 and {format_parameter('by')} must be cells or rows; "
            f"got {count!r} and {by!r}"
        )
    if not data.label_names:
        raise DataError(f"{data.source} has no label column to ask about; add the columns, filled with ?")
    display_columns = list_display_columns(data, show)
    weighted_rows = np.arange(len(data)) if data.weights is None else np.flatnonzero(data.weights)
    data = data if len(weighted_rows) == len(data) else data.take(weighted_rows)
    implied_labels = data.labels.copy()
    Hierarchy(data.label_names, data.parents).add_implied_labels(implied_labels)
    unknown = implied_labels == UNKNOWN
    available_count = int(np.count_nonzero(unknown if by == "cells" else unknown.any(axis=1)))
    if available_count < count:
        log.warning("%s has only %s left to ask about.", data.source, format_count(available_count, by[:-1]))
    if not available_count:
        return Queries(np.empty(0, int), np.empty(0, int), np.empty(0), display_columns)

    inputs, scores = _compute_inputs_and_scores(data, learner)
    select = select_cells if by == "cells" else select_rows
    rows, labels = select(
        scores, implied_labels, RbfKernel(inputs), min(count, available_count), np.random.default_rng(seed)
    )
    return Queries(weighted_rows[rows], labels, scores[rows, labels], display_columns)


def _compute_inputs_and_scores(data: Dataset, learner: Model | TrainingConfig) -> tuple[Matrix, Array]:
    """Return the encoded inputs and the scores, (row_count, label_count), which are NaN if no label is known."""
    if isinstance(learner, TrainingConfig) and (data.labels == UNKNOWN).all():
        basis = (
            "come from each text's similarity to the label names"
            if learner.embeddings
            else "are spread over representative rows"
        )
        log.info("No label is known yet, so the queries %s.", basis)
        inputs, scores = score_without_labels(data, learner)
        logits = logit(scores)
        return inputs, sigmoid(logits.mean() + NAME_SCORE_SHRINKAGE * (logits - logits.mean()))
    label_indices = find_model_label_indices(data, learner)
    scorer = TableScorer(data, learner)
    return scorer.inputs, scorer.score_blank_cells()[:, label_indices]


def list_display_columns(data: Dataset, show: Sequence[str]) -> tuple[str, ...]:
    """Return the columns that identify a row to an annotator, followed by those in `show`."""
    if unknown_columns := sorted(set(show) - {column.name for column in data.columns}):
        raise DataError(
            f"{data.source} has no feature column {format_list(unknown_columns)} to show; check the spelling"
        )
    return tuple(dict.fromkeys([*find_display_columns(data), *show]))


def find_model_label_indices(data: Dataset, learner: Model | TrainingConfig) -> list[int]:
    """Return the index of each label of `data` among the learner's labels."""
    index_by_name = {
        name: index for index, name in enumerate((learner if isinstance(learner, Model) else data).label_names)
    }
    if unseen_labels := [name for name in data.label_names if name not in index_by_name]:
        raise DataError(
            f"the model has not learnt {format_list(unseen_labels)} of {data.source}; "
            f"update it, or omit {format_parameter('model')}"
        )
    return [index_by_name[name] for name in data.label_names]
