"""The Dataset type."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

from mlincomplete.dataset.feature_arrays import DenseFeatures
from mlincomplete.numerics.arrays import UNKNOWN, Array, Matrix, is_sparse, stack_rows
from mlincomplete.support.logging import format_count, log
lazy from mlincomplete.dataset.sparse_features import SparseFeatures

type ColumnKind = Literal["numeric", "nominal", "string", "date"]


@dataclass(frozen=True, slots=True)
class Column:
    """A column that is not a label."""

    name: str
    kind: ColumnKind = "numeric"
    values: tuple[str, ...] = ()  # of a nominal column, in declared order
    date_format: str | None = None  # of a date column, as ARFF declares it
    origin: Column | None = None  # of a numeric column taken from `Dataset.X`: the column whose codes it holds


@dataclass(frozen=True, eq=False)
class Dataset:
    """Rows with features and three-valued labels.

    features: float64 (rows, columns), dense or CSR. NaN is missing. A nominal cell holds the index of its
        value, a date its seconds since 1970, and a string cell 0, with its text in `texts`.
    labels: int8 (rows, labels), the observed cells: 1 positive, 0 negative, -1 unknown or imputed.
    weights: float64 (rows,), or None if every weight is 1.
    texts: for each string column, an object array (rows,) of str, with None for missing.
    parents: the parent of each label in the label hierarchy, by name.
    source: the dataset's name in messages.
    imputed_labels: int8 (rows, labels), a model's output at imputed cells and -1 elsewhere, or None.
    is_in_memory: whether it was built from arrays or a data frame, whose numeric columns are never identifiers.
    """

    columns: tuple[Column, ...]
    features: Matrix
    label_names: tuple[str, ...]
    labels: Array
    weights: Array | None = None
    texts: Mapping[str, Array] = field(default_factory=dict)
    parents: Mapping[str, str] = field(default_factory=dict)
    relation: str = "data"
    source: str = "the data"
    imputed_labels: Array | None = None
    is_in_memory: bool = False

    def __len__(self) -> int:
        return len(self.labels)

    def __repr__(self) -> str:
        return f"<Dataset of {len(self)} rows, {len(self.columns)} columns, {len(self.label_names)} labels>"

    @cached_property
    def X(self) -> Matrix:
        """The features, under the name that estimators use, with the columns that give their codes a meaning."""
        columns = tuple(column.origin or column for column in self.columns)
        if self.is_in_memory and all(column == Column(column.name) for column in self.columns):
            return self.features
        if is_sparse(self.features):
            return SparseFeatures.wrap(self.features, columns)
        return DenseFeatures.wrap(self.features, columns)

    @property
    def Y(self) -> Array:
        """float64 (rows, labels): the observed labels, with NaN for unknown and imputed cells, to fit or score on."""
        if imputed_cell_count := self.imputed_cell_count:
            cells_text = format_count(imputed_cell_count, "imputed cell")
            log.warning("Y has NaN for %s; trust_imputed().Y has the imputed values.", cells_text)
        return np.where(self.labels == UNKNOWN, np.nan, self.labels)

    @property
    def completed_labels(self) -> Array:
        """int8 (rows, labels): the observed labels, and the imputed ones where none was observed."""
        if self.imputed_labels is None:
            return self.labels
        return np.where(self.labels == UNKNOWN, self.imputed_labels, self.labels)

    @property
    def imputed_cell_count(self) -> int:
        return int(np.count_nonzero(self.completed_labels != self.labels))

    def trust_imputed(self) -> Dataset:
        """Return a copy in which the imputed cells count as observed."""
        return replace(self, labels=self.completed_labels, imputed_labels=None)

    def take(self, rows: Array | slice) -> Dataset:
        """Return the rows at the indices `rows`."""
        return replace(
            self,
            features=self.features[rows],
            labels=self.labels[rows],
            imputed_labels=None if self.imputed_labels is None else self.imputed_labels[rows],
            weights=None if self.weights is None else self.weights[rows],
            texts={name: cells[rows] for name, cells in self.texts.items()},
        )

    def with_labels(self, labels: Array) -> Dataset:
        """Return a copy with these observed `labels`, which replace any imputed value of their cells."""
        if self.imputed_labels is None:
            return replace(self, labels=labels)
        return replace(self, labels=labels, imputed_labels=np.where(labels == UNKNOWN, self.imputed_labels, UNKNOWN))

    def with_label_names(self, names: Sequence[str]) -> Dataset:
        """Return a copy with the labels `names` in that order, and their provenance. An absent label is unknown."""
        imputed_labels = self.imputed_labels
        if imputed_labels is not None:
            imputed_labels = replace(self, labels=imputed_labels).select_labels(names)
        present = set(names)
        return replace(
            self,
            label_names=tuple(names),
            labels=self.select_labels(names),
            imputed_labels=imputed_labels,
            parents={child: parent for child, parent in self.parents.items() if {child, parent} <= present},
        )

    def select_labels(self, names: Sequence[str]) -> Array:
        """Return the labels `names` in that order, int8 (row_count, len(names)). An absent label is unknown."""
        if tuple(names) == self.label_names:
            return self.labels
        index_by_name = {name: index for index, name in enumerate(self.label_names)}
        padded = np.pad(self.labels, ((0, 0), (0, 1)), constant_values=UNKNOWN)
        return padded[:, [index_by_name.get(name, -1) for name in names]]


def concatenate_datasets(parts: Sequence[Dataset]) -> Dataset:
    """Concatenate the rows of datasets that have the same columns and labels."""
    weights = None
    if any(part.weights is not None for part in parts):
        weights = np.concatenate([np.ones(len(part)) if part.weights is None else part.weights for part in parts])
    imputed_labels = None
    if any(part.imputed_labels is not None for part in parts):
        imputed_labels = np.concatenate(
            [
                np.full_like(part.labels, UNKNOWN) if part.imputed_labels is None else part.imputed_labels
                for part in parts
            ]
        )
    return replace(
        parts[0],
        imputed_labels=imputed_labels,
        features=stack_rows([part.features for part in parts]),
        labels=np.concatenate([part.labels for part in parts]),
        weights=weights,
        texts={name: np.concatenate([part.texts[name] for part in parts]) for name in parts[0].texts},
    )
