"""Notes on written files that are valid ARFF, but that Mulan refuses to load."""

import os
from collections.abc import Sequence

import numpy as np

from mlincomplete.dataset.dataset import Column
from mlincomplete.dataset.hierarchy import Hierarchy
from mlincomplete.formats.arff.provenance import get_states
from mlincomplete.formats.label_xml import MULAN_NAMESPACE, LabelTree, read_label_xml, strip_arff_extension
from mlincomplete.formats.streams import FilePath, get_output_name, is_stream
from mlincomplete.numerics.arrays import POSITIVE, Array
from mlincomplete.support.logging import format_count, format_list, log


class MulanChecker:
    """Collects the reasons for which Mulan would refuse the file at `path`."""

    def __init__(self, path: FilePath, tree: LabelTree, label_columns: Sequence[Column]) -> None:
        self._path = path
        self._label_columns = label_columns
        self._children, self._parents = np.array(Hierarchy(tree.names, tree.parents).edges, np.intp).reshape(-1, 2).T
        self._orphan_row_count = 0

    def add_rows(self, codes: Array) -> None:
        """codes: int8 (rows, labels), the cell codes of written rows."""
        child_states = get_states(codes[:, self._children])
        parent_states = get_states(codes[:, self._parents])
        self._orphan_row_count += int(((child_states == POSITIVE) & (parent_states != POSITIVE)).any(axis=1).sum())

    def log_notes(self) -> None:
        reasons = []
        if not is_stream(self._path) and (base_path := strip_arff_extension(self._path)):
            if len(self._label_columns) == 1:
                reasons.append("it has one label, and Mulan needs two")
            if names := [column.name for column in self._label_columns if set(column.values) != {"0", "1"}]:
                reasons.append(f"it does not declare {format_list(names)} as {{0,1}}")
            xml_path = f"{base_path}.xml"
            if os.path.isfile(xml_path) and not read_label_xml(xml_path).has_namespace:
                reasons.append(f'<labels> in {xml_path} lacks xmlns="{MULAN_NAMESPACE}"')
        if self._orphan_row_count:
            rows_text = format_count(self._orphan_row_count, "row")
            reasons.append(f"in {rows_text} a positive label has an unknown or negative parent")
        if reasons:
            log.info("Mulan will refuse %s: %s.", get_output_name(self._path), "; ".join(reasons))
