"""Split a data file, or mask its labels."""

from collections.abc import Sequence

import numpy as np

from mlincomplete.dataset.identifiers import find_unlearnable_columns
from mlincomplete.dataset.masking import MaskingConfig, StreamingMasker
from mlincomplete.dataset.splits import split_train_test
from mlincomplete.formats.readers import DataReader, DataSource, open_data
from mlincomplete.formats.streams import FilePath, get_output_name
from mlincomplete.formats.writers import rewrite_data, write_row_subsets
from mlincomplete.numerics.arrays import UNKNOWN
from mlincomplete.support.errors import DataError
from mlincomplete.support.locking import lock_in_place_update
from mlincomplete.support.logging import format_count, format_list, log


def split_file(source: DataSource, train: FilePath, test: FilePath, test_rate: float, seed: int) -> None:
    """Shuffle the rows into `train` and `test`. Existing files are replaced only after both are written."""
    with open_data(source, replayable=True) as reader:
        data = reader.read()
        partitions = split_train_test(data, test_rate, np.random.default_rng(seed), find_unlearnable_columns(data))
        subsets = list(zip((train, test), partitions))
        write_row_subsets(reader, subsets)
    train_text, test_text = (f"{format_count(len(rows), 'row')} to {get_output_name(path)}" for path, rows in subsets)
    log.info("Wrote %s and %s.", train_text, test_text)


def remove_labels(
    source: DataSource, output: FilePath, config: MaskingConfig, label_names: Sequence[str], seed: int
) -> None:
    """Mask observed cells of `source` into `output`. A non-empty `label_names` restricts masking to those labels."""
    with lock_in_place_update(source.path, output), open_data(source, replayable=True) as reader:
        _mask_blocks(reader, output, config, label_names, seed)


def _mask_blocks(
    reader: DataReader, output: FilePath, config: MaskingConfig, label_names: Sequence[str], seed: int
) -> None:
    schema = reader.schema
    index_by_name = {name: index for index, name in enumerate(schema.label_names)}
    if unknown_names := [name for name in label_names if name not in index_by_name]:
        raise DataError(
            f"{reader.name} has no label {format_list(unknown_names)}; its labels are {format_list(schema.label_names)}"
        )
    columns = sorted({index_by_name[name] for name in label_names}) or slice(None)
    known_count = 0
    masked_count = 0
    with rewrite_data(reader, output) as writer:
        candidate_count = sum(
            np.count_nonzero(config.find_candidates(block.labels[:, columns])) for block in reader.iter_blocks()
        )
        masker = StreamingMasker(config, int(candidate_count), seed)
        for block in reader.iter_blocks():
            labels = block.labels.copy()
            labels[:, columns] = masker.mask_block(labels[:, columns])
            writer.write(block, labels)
            known_count += int(np.count_nonzero(block.labels != UNKNOWN))
            masked_count += int(np.count_nonzero(labels != block.labels))
    log.info("Masked %s of %s.", f"{masked_count:,}", format_count(known_count, "known cell"))
