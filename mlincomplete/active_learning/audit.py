"""Audit imputed cells: sample them for a person to answer, and report precision and recall from the answers."""

import hashlib
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mlincomplete.active_learning.annotations import locate_annotations
from mlincomplete.active_learning.audit_design import (
    Answers,
    draw_sample,
    estimate_label_metrics,
    estimate_overall_metrics,
)
from mlincomplete.active_learning.suggestion import find_model_label_indices, list_display_columns
from mlincomplete.dataset.dataset import Dataset
from mlincomplete.formats.csv.annotation_file import AUDIT_KEY_COLUMN, Annotation, Queries
from mlincomplete.model.config import TrainingConfig
from mlincomplete.model.imputation import score_unknown_cells
from mlincomplete.model.imputation_quality import CONFIDENCE
from mlincomplete.model.model import Model
from mlincomplete.numerics.arrays import POSITIVE, UNKNOWN, Array
from mlincomplete.support.errors import DataError, UsageError
from mlincomplete.support.logging import format_count, log
from mlincomplete.support.parameters import format_parameter

_KEY_PREFIX = "k"  # stops spreadsheet programs from parsing a key as a number
_KEY_LAYOUT = struct.Struct(">?BII")
_CHECKSUM_SIZE = 4


class AuditKey(NamedTuple):
    """How a cell was sampled. It is scrambled in the sheet, where it would reveal the model's answer."""

    is_predicted: bool
    stratum: int
    stratum_size: int
    class_size: int

    def format_text(self, row: int, label: str) -> str:
        payload = _KEY_LAYOUT.pack(*self)
        checksum = hashlib.shake_128(payload + f"{row},{label}".encode()).digest(_CHECKSUM_SIZE)
        return _KEY_PREFIX + (checksum + _scramble_bytes(payload, checksum)).hex()

    @classmethod
    def parse_text(cls, text: str, row: int, label: str) -> AuditKey | None:
        """Return None unless `text` is the key of this cell."""
        try:
            content = bytes.fromhex(text.removeprefix(_KEY_PREFIX))
            key = cls(*_KEY_LAYOUT.unpack(_scramble_bytes(content[_CHECKSUM_SIZE:], content[:_CHECKSUM_SIZE])))
        except ValueError, struct.error:
            return None
        return key if key.format_text(row, label) == text else None


def _scramble_bytes(payload: bytes, seed: bytes) -> bytes:
    return bytes(left ^ right for left, right in zip(payload, hashlib.shake_128(seed).digest(len(payload))))


def sample_audit_cells(
    data: Dataset, learner: Model | TrainingConfig, count: int, show: Sequence[str] = (), seed: int = 0
) -> Queries:
    """Return `count` cells that are not observed, in random order. `learner` gives the scores that stratify them."""
    if count < 2:
        raise UsageError(f"{format_parameter('count')} must be >= 2, not {count!r}")
    display_columns = list_display_columns(data, show)
    if not data.imputed_cell_count:
        raise DataError(
            f"{data.source} has no imputed cell to audit; "
            f"pass the output of infer, without {format_parameter('trust_imputed')}"
        )
    rows, label_indices = np.nonzero(data.labels == UNKNOWN)
    is_predicted = data.completed_labels[rows, label_indices] == POSITIVE
    if len(rows) < count:
        log.warning("%s has only %s to audit.", data.source, format_count(len(rows), "cell"))
    scores = _score_cells(data, learner)[rows, label_indices].astype(np.float64)
    sample = draw_sample(scores, is_predicted, label_indices, min(count, len(rows)), np.random.default_rng(seed))
    class_sizes = np.bincount(is_predicted, minlength=2).tolist()
    rows = rows[sample.indices]
    label_indices = label_indices[sample.indices]
    designs = zip(is_predicted[sample.indices].tolist(), sample.strata.tolist(), sample.stratum_sizes.tolist())
    keys = [
        AuditKey(*design, class_sizes[design[0]]).format_text(row + 1, data.label_names[label])
        for row, label, design in zip(rows.tolist(), label_indices, designs)
    ]
    return Queries(rows, label_indices, None, display_columns, {AUDIT_KEY_COLUMN: keys})


def _score_cells(data: Dataset, learner: Model | TrainingConfig) -> Array:
    """Return (rows, labels). With nothing to fit on, a cell's score follows from its imputed value alone."""
    if isinstance(learner, TrainingConfig) and (data.labels == UNKNOWN).all():
        log.info("No cell is observed, so without %s the strata ignore the scores.", format_parameter("model"))
        return np.where(data.completed_labels == POSITIVE, 0.8, 0.05)
    label_indices = find_model_label_indices(data, learner)
    return np.nan_to_num(score_unknown_cells(learner, data)[:, label_indices], nan=0.5)


def report_audit(data: Dataset, annotations: Sequence[Annotation], blank_count: int, source: str) -> dict[str, Any]:
    """Return the JSON of `audit --answers`. `data` is the audited table, before or after these answers were merged."""
    if not annotations:
        raise DataError(f"{source} has no answers; write yes or no in its answer column")
    cells = locate_annotations(data, annotations, source, "pass the file that audit read")
    keys = [_parse_key(annotation, data.label_names[label], source) for (_, label), annotation in cells.items()]
    rows, label_indices = np.array(list(cells)).T
    is_predicted, strata, stratum_sizes, stated_class_sizes = np.array(keys, np.int64).T

    classes = np.where(data.labels == UNKNOWN, data.completed_labels == POSITIVE, UNKNOWN)
    has_changed = classes[rows, label_indices] == 1 - is_predicted
    classes[rows, label_indices] = is_predicted
    class_sizes = np.array([np.count_nonzero(classes == value, axis=0) for value in (0, 1)])
    if has_changed.any() or (class_sizes.sum(axis=1)[is_predicted] != stated_class_sizes).any():
        raise DataError(
            f"the imputed cells of {data.source} are not those from which {source} was sampled; "
            "pass the file that audit read, or draw a new sample"
        )
    if blank_count:
        message = "%s left blank; the estimates assume that skipping a cell does not depend on its value."
        log.warning(message, format_count(blank_count, "answer"))
    is_positive = np.array([annotation.state == POSITIVE for annotation in cells.values()])
    answers = Answers(is_positive, is_predicted == 1, label_indices, strata, stratum_sizes)
    return {
        "estimate": estimate_overall_metrics(answers, class_sizes.sum(axis=1)),
        "per_label": {
            name: estimate_label_metrics(answers, index, class_sizes[:, index])
            for index, name in enumerate(data.label_names)
        },
        "confidence": CONFIDENCE,
    }


def _parse_key(annotation: Annotation, label: str, source: str) -> AuditKey:
    if key := AuditKey.parse_text(annotation.audit_key, annotation.row, label):
        return key
    raise DataError(
        f"{source}, line {annotation.line}: {AUDIT_KEY_COLUMN} is missing or is not that of row {annotation.row}, "
        f"label {label!r}; use the sheet that audit wrote, and change only its answer column"
    )
