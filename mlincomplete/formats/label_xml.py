"""Mulan's XML format, which lists the labels and their hierarchy."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

lazy from defusedxml import DefusedXmlException
lazy from defusedxml.ElementTree import ParseError, XMLParser

from mlincomplete.formats import limits
from mlincomplete.formats.streams import (
    FilePath,
    check_writable,
    get_file_stem,
    get_input_name,
    is_stream,
    open_input,
    open_output,
)
from mlincomplete.support.errors import DataError
from mlincomplete.support.logging import format_list, log

MULAN_NAMESPACE = "http://mulan.sourceforge.net/labels"

_INVALID_XML_CHARACTER = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_XML_ESCAPES = str.maketrans(
    {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "\t": "&#9;", "\n": "&#10;", "\r": "&#13;"}
)


@dataclass(frozen=True)
class LabelTree:
    """Label names, and the parent of each label that has one."""

    names: tuple[str, ...]
    parents: Mapping[str, str] = field(default_factory=dict)
    has_namespace: bool = field(default=True, compare=False)  # whether the XML declares MULAN_NAMESPACE

    def select_labels(self, names: Iterable[str]) -> LabelTree:
        """Return the tree of `names`, in which each label's parent is its nearest ancestor in `names`."""
        names = tuple(names)
        selected_names = set(names)
        parents = {}
        for name in names:
            if parent := next((ancestor for ancestor in self.list_ancestors(name) if ancestor in selected_names), None):
                parents[name] = parent
        return LabelTree(names, parents)

    def list_ancestors(self, name: str) -> list[str]:
        """Return the ancestors, parent first. A cycle is truncated at MAX_HIERARCHY_DEPTH."""
        ancestors: list[str] = []
        while name in self.parents and len(ancestors) < limits.MAX_HIERARCHY_DEPTH:
            name = self.parents[name]
            ancestors.append(name)
        return ancestors

    def describe_difference(self, other: LabelTree) -> str | None:
        """Return text for an error message, or None if the trees differ at most in label order."""
        if unshared_names := sorted(set(self.names) ^ set(other.names)):
            return f"only one of them has {format_list(unshared_names)}"
        return None if dict(self.parents) == dict(other.parents) else "their label hierarchies differ"


class _LabelCollector:
    """An XMLParser target that records the parent of each `<label>` element."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.parents: dict[str, str | None] = {}
        self.has_namespace = False
        self._label_stack: list[str | None] = []

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        if len(self._label_stack) > limits.MAX_HIERARCHY_DEPTH:
            raise DataError(f"{self.source} nests more than {limits.MAX_HIERARCHY_DEPTH} levels deep; flatten it")
        self.has_namespace |= tag == f"{{{MULAN_NAMESPACE}}}labels"
        name = parent = self._label_stack[-1] if self._label_stack else None
        if tag.rpartition("}")[2].lower() == "label":
            if not (name := attributes.get("name")):
                raise DataError(f'{self.source}: label {len(self.parents) + 1} has no name; write <label name="..."/>')
            if name in self.parents:
                raise DataError(f"{self.source} names the label {name!r} twice; remove one")
            self.parents[name] = parent
        self._label_stack.append(name)

    def end(self, tag: str) -> None:
        self._label_stack.pop()


def read_label_xml(path: FilePath) -> LabelTree:
    source = get_input_name(path)
    with open_input(path) as stream:
        content = stream.read(limits.MAX_XML_BYTES + 1)
    if len(content) > limits.MAX_XML_BYTES:
        raise DataError(f"{source} is over {limits.MAX_XML_BYTES // limits.MIB} MiB, too large to be a label file")
    collector = _LabelCollector(source)
    parser = XMLParser(target=collector)
    try:
        parser.feed(content)
        parser.close()
    except DataError:
        raise
    except DefusedXmlException:
        raise DataError(f"{source} declares XML entities, which are not expanded; write the names literally") from None
    except (ParseError, ValueError, LookupError) as error:
        raise DataError(f"{source} is not valid XML ({error}); correct it, and save it as UTF-8") from None
    if not collector.parents:
        raise DataError(f'{source} names no label; expected <label name="..."/> elements')
    parents = {name: parent for name, parent in collector.parents.items() if parent}
    return LabelTree(tuple(collector.parents), parents, collector.has_namespace)


def write_label_xml(tree: LabelTree, path: FilePath) -> None:
    children: dict[str | None, list[str]] = {}
    for name in tree.names:
        children.setdefault(tree.parents.get(name), []).append(name)

    def iter_element_lines(parent: str | None, indent: str) -> Iterator[str]:
        for name in children[parent]:
            start_tag = f'{indent}<label name="{name.translate(_XML_ESCAPES)}">'
            if name in children:
                yield from (start_tag, *iter_element_lines(name, indent + "  "), f"{indent}</label>")
            else:
                yield f"{start_tag}</label>"

    lines = [
        '<?xml version="1.0" encoding="utf-8"?>',
        f'<labels xmlns="{MULAN_NAMESPACE}">',
        *iter_element_lines(None, "  "),
        "</labels>\n",
    ]
    with open_output(path) as stream:
        stream.write("\n".join(lines).encode())


def strip_arff_extension(path: FilePath) -> str | None:
    """Return DIRECTORY/NAME for DIRECTORY/NAME.arff or DIRECTORY/NAME.arff.gz, and None for any other path."""
    extensions = os.path.basename(path).removeprefix(get_file_stem(path))
    return os.fspath(path).removesuffix(extensions) if extensions.lower().startswith(".arff") else None


def find_sidecar_xml(arff_path: FilePath) -> str | None:
    """Return the existing NAME.xml for NAME.arff[.gz], falling back to it for NAME-train.arff and NAME-test.arff."""
    if not (base_path := strip_arff_extension(arff_path)):
        return None
    base_paths = base_path, re.sub(r"(?i)-(train|test)$", "", base_path)
    candidates = (base + extension for base in base_paths for extension in (".xml", ".XML"))
    return next(filter(os.path.isfile, candidates), None)


def prepare_sidecar_path(data_path: FilePath, tree: LabelTree, base_path: str | None = None) -> str | None:
    """Return the path of the XML to write with `data_path`, or None if none is to be written.

    Raise DataError if the path is not writable, or if an existing XML differs from `tree`.
    base_path: the XML's path without its extension, for a data file that is not ARFF.
    """
    if is_stream(data_path) or not (base_path := base_path or strip_arff_extension(data_path)):
        return None
    xml_path = f"{base_path}.xml"
    if os.path.exists(xml_path):
        if difference := read_label_xml(xml_path).describe_difference(tree):
            raise DataError(
                f"{xml_path} exists and does not match the labels of the new {os.fspath(data_path)}: {difference}; "
                "delete it, or choose another output name"
            )
        return None
    if invalid_names := [name for name in tree.names if _INVALID_XML_CHARACTER.search(name)]:
        log.warning(
            "%s is not written, because XML cannot represent the control characters in %s.",
            xml_path,
            format_list(invalid_names),
        )
        return None
    check_writable(xml_path)
    return xml_path
