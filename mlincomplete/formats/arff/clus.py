"""Clus's `hierarchical` attribute, which is expanded to one {0,1} attribute per class."""

import numpy as np

from mlincomplete.formats import limits
from mlincomplete.formats.arff.quoting import ArffSyntaxError, unquote_token
from mlincomplete.formats.arff.rows import find_row_spans
from mlincomplete.formats.label_xml import LabelTree
from mlincomplete.formats.text.buffers import ByteBuffer
from mlincomplete.formats.text.value_formatter import format_label_rows
from mlincomplete.numerics.arrays import POSITIVE, UNKNOWN

_ROOT = "root"
_EMPTY_SET_TOKENS = ("", "n", "none", _ROOT)


class ClassHierarchy:
    """The classes of a declaration: paths (`a,a/b,a/b/c`), or the edges of a graph (`root/a,a/b,root/b`).

    attribute_index: the index of the hierarchical attribute, and of its first class after expansion.
    labels: the classes. Of several parents only the first is kept, but a row's classes imply all of them.
    """

    def __init__(self, declaration: str, attribute_index: int) -> None:
        self.attribute_index = attribute_index
        paths = [entry.strip().split("/") for entry in declaration.split(",") if entry.strip()]
        if not paths or not all(map(all, paths)):
            raise ArffSyntaxError("list the classes after `hierarchical`, as in a,a/b,c")
        if max(map(len, paths)) > limits.MAX_HIERARCHY_DEPTH:
            raise ArffSyntaxError(f"the classes nest more than {limits.MAX_HIERARCHY_DEPTH} levels deep")
        is_graph = all(len(path) == 2 for path in paths) and any(path[0] == _ROOT for path in paths)
        self._parents: dict[str, list[str]] = {}
        for path in paths:
            names = path if is_graph else ["/".join(path[:depth]) for depth in range(1, len(path) + 1)]
            if is_graph and names[0] == _ROOT:
                names = names[1:]
            for parent, name in zip([None, *names], names):
                parents = self._parents.setdefault(name, [])
                if parent and parent not in parents:
                    parents.append(parent)
        self._indices = {name: index for index, name in enumerate(self._parents)}
        self.labels = LabelTree(
            tuple(self._parents), {name: parents[0] for name, parents in self._parents.items() if parents}
        )
        for name in self.labels.parents:
            if len(self.labels.list_ancestors(name)) >= limits.MAX_HIERARCHY_DEPTH:
                raise ArffSyntaxError(f"the ancestors of the class {name!r} form a cycle, or are too many")

    def expand_rows(self, text: bytes, expanded_attribute_count: int) -> bytes:
        """Return the complete lines `text` with each `a/b@c` cell replaced by one cell per class."""
        buffer = ByteBuffer(text)
        spans = find_row_spans(buffer, expanded_attribute_count - len(self._indices) + 1)
        if len(spans.sparse.row_indices):
            raise ArffSyntaxError(
                "a file with a hierarchical attribute must have dense rows", spans.sparse.left_braces[0]
            )
        starts = spans.dense.starts[:, self.attribute_index].tolist()
        ends = spans.dense.ends[:, self.attribute_index].tolist()
        labels = np.zeros((len(starts), len(self._indices)), np.int8)
        for row, start, end in zip(labels, starts, ends):
            try:
                if text[start:end] == b"?":
                    row[:] = UNKNOWN
                else:
                    row[self._find_class_indices(unquote_token(text[start:end]))] = POSITIVE
            except ArffSyntaxError as error:
                raise ArffSyntaxError(error.message, start) from None
        cells = [*format_label_rows(labels), b""]
        return b"".join(text[start:end] + cell for start, end, cell in zip([0, *ends], [*starts, len(text)], cells))

    def _find_class_indices(self, cell: str) -> list[int]:
        pending = [name for name in cell.split("@") if name in self._indices or name not in _EMPTY_SET_TOKENS]
        found: set[str] = set()
        while pending:
            if (name := pending.pop()) not in self._indices:
                raise ArffSyntaxError(f"the class {name[:80]!r} is not declared; add it to the hierarchical attribute")
            if name not in found:
                found.add(name)
                pending += self._parents[name]
        return [self._indices[name] for name in found]
