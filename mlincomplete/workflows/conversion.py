"""Convert a data file to another format, one block of rows at a time."""

from dataclasses import replace
from itertools import chain

import numpy as np

from mlincomplete.formats.arff import ArffHeader, ArffReader, meka
from mlincomplete.formats.extensions import TABLE_FORMATS, get_output_format
from mlincomplete.formats.readers import DataSource, open_data
from mlincomplete.formats.streams import FilePath
from mlincomplete.formats.writers import check_sparse_output, write_blocks


def convert_file(
    source: DataSource, output: FilePath, output_format: str | None = None, sparse: bool | None = None
) -> None:
    """output_format: one of `extensions.OUTPUT_FORMATS`, by default that of the extension of `output`.

    The format arff keeps the dialect, Mulan or MEKA, of an ARFF source.
    """
    output_format = get_output_format(output, output_format)
    is_table = output_format in TABLE_FORMATS
    check_sparse_output(output_format, sparse)
    with open_data(source, replayable=is_table) as reader:
        comments = []
        is_weighted = reader.schema.weights is not None
        if isinstance(native := reader.native, ArffReader):
            comments = [line for line in native.header.declarations.lines if line.lstrip().startswith(b"%")]
            if output_format == "arff" and _is_meka(native.header):
                output_format = "meka"
            if is_table:  # any row may be the first with a weight, so this costs an extra pass
                is_weighted = sum(block.row_spans.weights is not None for block in native.iter_blocks()) > 0
        blocks = (block.data for block in reader.iter_blocks())
        first_block = next(blocks)
        while not len(first_block) and (next_block := next(blocks, None)) is not None:
            first_block = next_block
        schema = replace(first_block, weights=np.ones(len(first_block)) if is_weighted else None)
        write_blocks(schema, chain([first_block], blocks), output, output_format, sparse, comments)


def _is_meka(header: ArffHeader) -> bool:
    label_count = meka.parse_label_count(header.relation)
    label_indices = header.label_attribute_indices.tolist()
    return label_count is not None and label_count == meka.compute_label_count(label_indices, header.attribute_count)
