"""Write a Dataset as a table: the features, the labels, then weights, scores and provenance."""

from collections.abc import Iterable, Sequence

import numpy as np

from mlincomplete.dataset.builder import collect_blocks
from mlincomplete.dataset.dataset import Dataset
from mlincomplete.formats.csv.dataset_writer import CsvRowFormatter
from mlincomplete.formats.csv.fields import format_csv_line
from mlincomplete.formats.csv.output import open_table_output
from mlincomplete.formats.extensions import CSV_SEPARATORS, split_extension
from mlincomplete.formats.label_xml import LabelTree, prepare_sidecar_path, write_label_xml
from mlincomplete.formats.streams import FilePath, is_stream
from mlincomplete.formats.table.cells import convert_timestamp, make_cell_array, round_scores
from mlincomplete.formats.table.files import write_table
from mlincomplete.formats.table.provenance import (
    IMPUTED_COLUMN,
    RESERVED_COLUMNS,
    SCORE_PREFIX,
    WEIGHT_COLUMN,
    format_states,
)
from mlincomplete.numerics.arrays import Array, iter_row_blocks, to_dense
from mlincomplete.support.errors import DataError
from mlincomplete.support.logging import format_list, log

LABEL_CELLS = make_cell_array([0, 1, None])  # indexed by label state
_BLOCK_CELLS = 1 << 16


def write_table_dataset(
    path: FilePath,
    format: str,
    schema: Dataset,
    blocks: Iterable[Dataset],
    score_names: Sequence[str] = (),
    scores: Array | None = None,
) -> None:
    """`schema` has `weights` and `imputed_labels` if any of the `blocks` has. scores: (row_count, len(score_names))."""
    score_headings = [] if scores is None else [SCORE_PREFIX + name for name in score_names]
    header = [*(column.name for column in schema.columns), *schema.label_names]
    if reserved_names := sorted({*RESERVED_COLUMNS, *score_headings}.intersection(header)):
        raise DataError(
            f"{format_list(reserved_names)} is a reserved column name in tables; rename that column of {schema.source}"
        )
    tree = LabelTree(schema.label_names, schema.parents)
    base_path, extension = split_extension(path)
    xml_path = None
    if schema.parents and extension and not is_stream(path):
        xml_path = prepare_sidecar_path(path, tree, base_path)
    elif schema.parents:
        log.warning("A table cannot store the label hierarchy; name the output like NAME.csv to get it in NAME.xml.")
    header += [WEIGHT_COLUMN] * (schema.weights is not None) + score_headings
    header += [IMPUTED_COLUMN] * (schema.imputed_labels is not None)
    if format in CSV_SEPARATORS:
        _write_csv(path, CSV_SEPARATORS[format], header, schema, blocks, scores)
    else:
        _write_typed_table(path, format, header, schema, collect_blocks(blocks), scores)
    if xml_path:
        write_label_xml(tree, xml_path)


def _write_typed_table(
    path: FilePath, format: str, header: list[str], schema: Dataset, data: Dataset, scores: Array | None
) -> None:
    states = data.completed_labels
    is_imputed = states != data.labels
    columns = [*(build_feature_cells(data, index) for index in range(len(data.columns))), *LABEL_CELLS[states.T]]
    if schema.weights is not None:
        columns.append(np.ones(len(data)) if data.weights is None else data.weights)
    if scores is not None:
        columns += map(round_scores, scores.T)
    if schema.imputed_labels is not None:
        columns.append(make_cell_array(format_states(data.label_names, states, is_imputed)))
    write_table(path, header, columns, format=format, is_imputed=dict(zip(data.label_names, is_imputed.T)))


def _write_csv(
    path: FilePath, separator: str, header: list[str], schema: Dataset, blocks: Iterable[Dataset], scores: Array | None
) -> None:
    formatter = CsvRowFormatter(schema, separator)
    with open_table_output(path) as stream:
        stream.write(format_csv_line(header, separator).encode(errors="replace"))
        start = 0
        for block in blocks:
            block_scores = None if scores is None else scores[start : start + len(block)]
            start += len(block)
            for rows in iter_row_blocks(
                len(block), len(schema.columns) + len(schema.label_names) // 8 + 1, _BLOCK_CELLS
            ):
                stream.write(
                    formatter.format_block(block.take(rows), None if block_scores is None else block_scores[rows])
                )


def build_feature_cells(data: Dataset, feature_index: int) -> Array:
    """Return the cells of one feature: float64 if it is numeric, else objects. Shape (row_count,)."""
    column = data.columns[feature_index]
    if column.kind == "string":
        return data.texts[column.name]
    values = to_dense(data.features[:, [feature_index]]).ravel()
    if column.kind == "nominal":
        return make_cell_array([*column.values, None])[np.nan_to_num(values, nan=-1).astype(np.intp)]
    if column.kind == "date":
        return make_cell_array([convert_timestamp(value) if value == value else None for value in values.tolist()])
    return values
