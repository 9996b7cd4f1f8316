"""Per-cell provenance: an imputed label is written in double quotes, which ARFF readers ignore.

The mark is part of its row, so it survives filtering and sorting. It applies only if the header declares it.
"""

import re
from enum import Enum

import numpy as np

from mlincomplete.formats.arff.quoting import quote_value
from mlincomplete.numerics.arrays import UNKNOWN, Array

# A cell code is a label state, plus IMPUTED_OFFSET if the cell is imputed.
IMPUTED_OFFSET = 2
CODE_COUNT = 5

_RELATION_SUFFIX = re.compile(r"-mlinc\.(imputed|predicted)")


class Provenance(Enum):
    """Which known label cells of a file are imputed."""

    NONE = "none"
    QUOTED = "imputed"  # those in double quotes
    QUOTED_OR_OMITTED = "predicted"  # also those that a sparse row omits
    ALL = "all"  # a file with no per-cell marks; it is read, but never written


def split_relation(relation: str) -> tuple[str, Provenance]:
    """Return the relation name without its provenance suffix, and the provenance that the suffix declares."""
    match = _RELATION_SUFFIX.search(relation)
    return (_RELATION_SUFFIX.sub("", relation), Provenance(match[1])) if match else (relation, Provenance.NONE)


def add_relation_suffix(relation: str, provenance: Provenance) -> str:
    """Declare `provenance` in the relation name, which outlives the comments. MEKA's options stay last."""
    name, colon, options = relation.partition(":")
    return relation if provenance is Provenance.NONE else f"{name}-mlinc.{provenance.value}{colon}{options}"


def encode_cells(labels: Array, imputed_labels: Array | None) -> Array:
    """Return int8 cell codes for the arrays of a Dataset. An observed value replaces an imputed one."""
    labels = labels.astype(np.int8, copy=False)
    if imputed_labels is None:
        return labels
    is_imputed = (labels == UNKNOWN) & (imputed_labels != UNKNOWN)
    return np.where(is_imputed, imputed_labels.astype(np.int8, copy=False) + IMPUTED_OFFSET, labels)


def get_states(codes: Array) -> Array:
    """Return the label state of each cell code, whether observed or imputed."""
    return codes - (codes >= IMPUTED_OFFSET) * np.int8(IMPUTED_OFFSET)


def mark_imputed(codes: Array) -> Array:
    """Return `codes` with every known cell imputed."""
    return np.where(codes == UNKNOWN, codes, get_states(codes) + IMPUTED_OFFSET)


def format_cell_tokens(negative: str = "0", positive: str = "1") -> list[bytes]:
    """Return the text of each cell code, indexed by code + 1."""
    observed = [quote_value(value) for value in (negative, positive)]
    imputed = [quote_value(value, '"', always=True) for value in (negative, positive)]
    return [token.encode() for token in ("?", *observed, *imputed)]
