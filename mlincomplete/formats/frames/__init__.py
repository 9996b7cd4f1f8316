"""pandas, polars and pyarrow tables, through narwhals. Arrays never import it."""

from mlincomplete.formats.frames.arrays import build_dataset, build_label_matrix, take_rows
from mlincomplete.formats.frames.series import has_named_columns, is_frame

__all__ = ["build_dataset", "build_label_matrix", "has_named_columns", "is_frame", "take_rows"]
