"""The two comments in every ARFF file that `mlinc` writes: label metadata first, and an end marker last."""

import json
import re
from dataclasses import dataclass

from mlincomplete.formats import limits
from mlincomplete.formats.arff.provenance import Provenance
from mlincomplete.formats.arff.quoting import ArffSyntaxError
from mlincomplete.formats.label_values import DEFAULT_LABEL_VALUES, LabelValues
from mlincomplete.formats.label_xml import LabelTree
from mlincomplete.support.parameters import format_parameter

HEADER_PREFIX = b"% mlinc: {"
END_MARKER = b"% mlinc: end"
_VALUE_KEYS = ("positive", "negative", "unknown")
_END_MARKER_LINE = re.compile(rb"^%s[ \t\r]*\n" % END_MARKER, re.MULTILINE)


@dataclass(frozen=True)
class FileMetadata:
    labels: LabelTree
    provenance: Provenance = Provenance.NONE
    label_values: LabelValues = DEFAULT_LABEL_VALUES

    def format_comment(self) -> bytes:
        fields = {
            "labels": self.labels.names,
            "parents": dict(self.labels.parents),
            "values": {key: values for key in _VALUE_KEYS if (values := getattr(self.label_values, key))},
            "inferred": self.provenance is not Provenance.NONE,  # the only mark that earlier releases know
            "provenance": self.provenance is not Provenance.NONE and self.provenance.value,
        }
        return HEADER_PREFIX + json.dumps({key: value for key, value in fields.items() if value})[1:].encode()


def parse_metadata(line: bytes) -> FileMetadata:
    """Parse a line that starts with HEADER_PREFIX. Unknown keys are ignored, for forward compatibility."""
    try:
        fields = json.loads(line[len(HEADER_PREFIX) - 1 :])
        names = fields["labels"]
        parents = fields.get("parents", {})
        tree = LabelTree(tuple(names), parents)
        if (
            isinstance(names, list)
            and set(map(type, names)) == {str}
            and {*parents.keys(), *parents.values()} <= set(names)
            and all(len(tree.list_ancestors(name)) < limits.MAX_HIERARCHY_DEPTH for name in parents)
        ):
            provenance = Provenance(fields.get("provenance", "all" if fields.get("inferred") else "none"))
            values = (tuple(map(str, fields.get("values", {}).get(key, ()))) for key in _VALUE_KEYS)
            return FileMetadata(tree, provenance, LabelValues(*values))
    except ValueError, LookupError, TypeError, AttributeError, RecursionError:
        pass
    raise ArffSyntaxError(
        "the mlinc comment is invalid; delete the line, "
        f"and name the labels with {format_parameter('xml')} or {format_parameter('labels')}"
    )


def has_end_marker(text: bytes) -> bool:
    return b"%" in text and END_MARKER in text and bool(_END_MARKER_LINE.search(text))


def remove_end_marker(text: bytes) -> bytes:
    return _END_MARKER_LINE.sub(b"", text) if has_end_marker(text) else text
