"""LIBSVM's multi-label format: `0,2 1:0.5 3:1` is a row with labels 0 and 2. Unlisted labels are negative."""

import codecs
import re
from array import array
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
lazy from scipy.sparse import csr_array

from mlincomplete.dataset.dataset import Column, Dataset
from mlincomplete.dataset.hierarchy import Hierarchy
from mlincomplete.formats import limits
from mlincomplete.formats.arff.header_parser import BARE_CARRIAGE_RETURN_MESSAGE, LONG_LINE_MESSAGE
from mlincomplete.formats.arff.quoting import format_excerpt
from mlincomplete.formats.label_xml import LabelTree, read_label_xml
from mlincomplete.formats.streams import FilePath, get_input_name, open_input
from mlincomplete.numerics.arrays import POSITIVE, UNKNOWN, Matrix, to_sparse
from mlincomplete.support.errors import DataError
from mlincomplete.support.logging import format_count, log

FEATURE_PREFIX = "libsvm_"
_LABEL = rb"[-+]?[0-9]{1,9}(?:\.0*)?"
_NUMBER = rb"[-+]?+(?:(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)(?:e[-+]?[0-9]++)?+|nan|inf(?:inity)?)"
_ROW = re.compile(
    rb"\s*+(?P<labels>%s(?:\s*,\s*%s(?!:))*+,?+(?!\S))?\s*+(?:qid:[0-9]+\s*+)?(?P<features>(?:[0-9]{1,9}:%s(?!\S)\s*+)*+)"
    % (_LABEL, _LABEL, _NUMBER),
    re.IGNORECASE,
)
_SIZE_HEADER = re.compile(rb"\s*[0-9]+[ \t]+([0-9]{1,9})[ \t]+([0-9]{1,9})\s*")  # rows, features, labels


class _RowCollector:
    """Accumulates rows in compact arrays. `add_line` raises ValueError for an invalid row."""

    def __init__(self) -> None:
        self.row_pointers = array("q", [0])
        self.feature_indices = array("i")
        self.values = array("d")
        self.label_rows = array("q")
        self.label_ids = array("q")

    def add_line(self, line: bytes) -> None:
        match = _ROW.match(line)
        if not match or match.end() < len(line):
            excerpt = format_excerpt(line[match.end() if match else 0 :].strip())
            raise ValueError(
                f"expected LABEL,LABEL INDEX:VALUE ... with integer labels and indices, but found {excerpt}"
            )
        tokens = match["features"].replace(b":", b" ").split()
        indices = list(map(int, tokens[::2]))
        if len(set(indices)) < len(indices):
            raise ValueError("a feature index occurs twice; remove one")
        if max(indices, default=0) >= limits.MAX_COLUMN_COUNT:
            raise ValueError(f"there are more than {limits.MAX_COLUMN_COUNT:,} columns; select features first")
        label_ids = [int(float(token)) for token in (match["labels"] or b"").replace(b",", b" ").split()]
        self.label_rows.extend([len(self.row_pointers) - 1] * len(label_ids))
        self.label_ids.extend(label_ids)
        self.feature_indices.extend(indices)
        self.values.extend(map(float, tokens[1::2]))
        self.row_pointers.append(len(self.values))

    def build_features(self, declared_count: int) -> tuple[tuple[Column, ...], Matrix]:
        """Name each column by its index in the file, so that 0-based and 1-based files need no option."""
        indices = np.asarray(self.feature_indices)
        first_index = 0 if declared_count else int(indices.min(initial=1))
        stop_index = max(int(indices.max(initial=first_index - 1)) + 1, min(declared_count, limits.MAX_COLUMN_COUNT))
        features = csr_array(
            (np.asarray(self.values), indices - first_index, np.asarray(self.row_pointers)),
            shape=(len(self.row_pointers) - 1, stop_index - first_index),
        )
        features.sort_indices()
        features.eliminate_zeros()
        return tuple(Column(f"{FEATURE_PREFIX}{index}") for index in range(first_index, stop_index)), features


def read_libsvm(path: FilePath, xml: FilePath | None = None, model_labels: Sequence[str] | None = None) -> Dataset:
    """Read the whole file. A label is named by its number.

    xml: names the labels, by number if its names are numbers and otherwise by position from 0.
    model_labels: a model's labels. The numbered ones that no row lists are negative, if any row lists a label.
    """
    source = get_input_name(path)
    rows = _RowCollector()
    declared_count = line_number = 0
    with open_input(path) as stream:
        while line := stream.readline(limits.MAX_LINE_BYTES + 1):
            line_number += 1
            if len(line) > limits.MAX_LINE_BYTES:
                raise DataError(f"{source}, line {line_number}: {LONG_LINE_MESSAGE}")
            if b"\r" in line.strip():
                raise DataError(f"{source}, line {line_number}: {BARE_CARRIAGE_RETURN_MESSAGE}")
            content, comment_mark, _ = line.removeprefix(codecs.BOM_UTF8).partition(b"#")
            if line_number == 1 and (sizes := _SIZE_HEADER.fullmatch(content)):
                declared_count = int(sizes[1])
            elif content.strip() or (content.rstrip(b"\r\n") == b" " and not comment_mark):
                try:  # scikit-learn writes a row with no label and no feature as one space
                    rows.add_line(content)
                except ValueError as error:
                    raise DataError(f"{source}, line {line_number}: {error}") from None
    columns, features = rows.build_features(declared_count)
    label_ids, label_positions = np.unique(np.asarray(rows.label_ids), return_inverse=True)
    tree, label_indices = _name_labels(label_ids.tolist(), xml, model_labels, source)
    labels = np.full((features.shape[0], len(tree.names)), 0 if len(label_ids) else UNKNOWN, np.int8)
    labels[np.asarray(rows.label_rows), np.array(label_indices, np.intp)[label_positions]] = POSITIVE
    for child, parent in reversed(Hierarchy(tree.names, tree.parents).edges):
        labels[labels[:, child] == POSITIVE, parent] = POSITIVE
    if len(label_ids):
        log.info("%s: %s; those that a row does not list are negative.", source, format_count(len(tree.names), "label"))
    return Dataset(columns, features, tree.names, labels, parents=tree.parents, source=source)


def add_omitted_columns(data: Dataset, column_names: Sequence[str]) -> Dataset:
    """Append, as zeros, the LIBSVM columns in `column_names` that no row of the LIBSVM file `data` lists."""
    if not all(column.name.startswith(FEATURE_PREFIX) for column in data.columns):
        return data
    listed_names = {column.name for column in data.columns}
    omitted = [Column(name) for name in column_names if name.startswith(FEATURE_PREFIX) and name not in listed_names]
    if not omitted:
        return data
    listed = to_sparse(data.features)
    shape = len(data), len(data.columns) + len(omitted)
    features = csr_array((listed.data, listed.indices, listed.indptr), shape=shape)
    return replace(data, columns=(*data.columns, *omitted), features=features)


def _name_labels(
    label_ids: list[int], xml: FilePath | None, model_labels: Sequence[str] | None, source: str
) -> tuple[LabelTree, list[int]]:
    """Return the labels, and the index among them of each of `label_ids`."""
    if xml is None:
        model_ids = [int(name) for name in model_labels or () if _is_label_id(name)]
        tree = LabelTree(tuple(map(str, sorted({*label_ids, *model_ids}))))
    else:
        tree = read_label_xml(xml)
    if not tree.names and model_labels is None:
        raise DataError(f"{source} lists no label; start a row with its label numbers, as in 0,2 1:0.5")
    if len(tree.names) > limits.MAX_LISTED_LABEL_COUNT:
        raise DataError(f"{source} has more than {limits.MAX_LISTED_LABEL_COUNT:,} labels; select labels first")
    are_numbered = all(map(_is_label_id, tree.names))
    index_by_id = {int(name) if are_numbered else index: index for index, name in enumerate(tree.names)}
    if absent_ids := [label_id for label_id in label_ids if label_id not in index_by_id]:
        raise DataError(f"{source} has the label {absent_ids[0]}, which {xml} lacks; its labels count from 0")
    return tree, [index_by_id[label_id] for label_id in label_ids]


def _is_label_id(name: str) -> bool:
    return bool(re.fullmatch("0|-?[1-9][0-9]{0,8}", name))
