"""The description of an input file."""

from collections.abc import Sequence
from dataclasses import dataclass

from mlincomplete.formats.label_values import DEFAULT_LABEL_VALUES, LabelValues
from mlincomplete.formats.streams import FilePath
from mlincomplete.formats.table.options import DEFAULT_TABLE_OPTIONS, TableOptions


@dataclass(frozen=True)
class DataSource:
    """A data file and how to read it.

    xml, labels: a label XML, or names, glob patterns or a count of last columns.
    trust_imputed: read imputed cells as observed.
    format: one of `extensions.INPUT_FORMATS`; by default, the extension of `path` decides.
    """

    path: FilePath
    xml: FilePath | None = None
    labels: Sequence[str] = ()
    table_options: TableOptions = DEFAULT_TABLE_OPTIONS
    label_values: LabelValues = DEFAULT_LABEL_VALUES
    trust_imputed: bool = False
    format: str | None = None

    @property
    def label_specs(self) -> Sequence[str]:
        return [self.labels] if isinstance(self.labels, str) else self.labels
