"""Parsing and formatting of the ARFF header: the lines up to `@data`."""

import codecs
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import IO

from mlincomplete.dataset.dataset import Column, ColumnKind
from mlincomplete.formats import limits
from mlincomplete.formats.arff import metadata_comments
from mlincomplete.formats.arff.clus import ClassHierarchy
from mlincomplete.formats.arff.provenance import Provenance, split_relation
from mlincomplete.formats.arff.quoting import (
    QUOTED_TOKEN,
    TOKEN,
    ArffSyntaxError,
    format_excerpt,
    quote_name,
    quote_value,
    unquote_token,
)
from mlincomplete.formats.text.dates import get_date_format
from mlincomplete.support.errors import DataError
from mlincomplete.support.parameters import format_parameter

BARE_CARRIAGE_RETURN_MESSAGE = "lines end in a bare carriage return; save the file with LF or CRLF line ends"
LONG_LINE_MESSAGE = (
    f"the line is longer than {limits.MAX_LINE_BYTES // limits.MIB} MiB; check that each row ends in a line feed"
)

_FLAGS = re.IGNORECASE | re.DOTALL
_LINE_END = rb"\s*+(?:%.*)?"
_RELATION = re.compile(rb"\s*@relation(?![^\s'\"])\s*+(%s|[^%%]*+)%s" % (QUOTED_TOKEN, _LINE_END), _FLAGS)
_ATTRIBUTE = re.compile(rb"\s*@attribute(?![^\s'\"])\s*+(%s)\s*+(.*)" % TOKEN, _FLAGS)
_DATA = re.compile(rb"\s*@data" + _LINE_END, _FLAGS)
_TYPE_END = rb"\s*+(?:\{\s*+[-+]?[0-9.]++(?:e[-+]?[0-9]+)?\s*+\})?" + _LINE_END  # Weka's attribute weight is ignored
_NUMERIC = re.compile(rb"(?:numeric|real|integer)\s*+(?:[\[(][^%]*+)?" + _TYPE_END, _FLAGS)
_STRING = re.compile(rb"(?:string|key)" + _TYPE_END, _FLAGS)  # `key` is Clus's identifier type
_DATE = re.compile(rb"date(?![^\s'\"%%{])\s*+(%s)?%s" % (TOKEN, _TYPE_END), _FLAGS)
_NOMINAL = re.compile(rb"\{((?:[\s,]++|%s)*+)\}%s" % (TOKEN, _TYPE_END), _FLAGS)
_HIERARCHICAL = re.compile(rb"hierarchical(?!\S)([^%]*+)" + _LINE_END, _FLAGS)
_TOKEN = re.compile(TOKEN)

type _AttributeType = tuple[ColumnKind, tuple[str, ...], str | None]


@dataclass(frozen=True)
class ArffDeclarations:
    """`lines` is the verbatim header without the byte order mark and the mlinc comment; its last line is `@data`.

    In `lines` and `attributes`, the attribute of `class_hierarchy` is expanded. `relation` has no provenance suffix.
    """

    lines: list[bytes]
    line_count: int
    relation: str
    relation_line_index: int
    attributes: tuple[Column, ...]
    attribute_line_indices: list[int]
    metadata: metadata_comments.FileMetadata | None
    provenance: Provenance
    class_hierarchy: ClassHierarchy | None


def read_declarations(stream: IO[bytes], source: str) -> ArffDeclarations:
    lines: list[bytes] = []
    attributes: dict[str, Column] = {}
    type_cache: dict[bytes, _AttributeType] = {}
    relation = "data"
    relation_line_index = -1
    attribute_line_indices: list[int] = []
    metadata = class_hierarchy = None
    line_number = 0
    byte_count = 0
    nominal_value_count = 0
    try:
        while line := stream.readline(limits.MAX_LINE_BYTES + 1):
            line_number += 1
            byte_count += len(line)
            if line_number == 1:
                line = line.removeprefix(codecs.BOM_UTF8)
            if len(line) > limits.MAX_LINE_BYTES:
                raise ArffSyntaxError(LONG_LINE_MESSAGE)
            if byte_count > limits.MAX_HEADER_BYTES or line_number > 4 * limits.MAX_COLUMN_COUNT:
                raise ArffSyntaxError("the header is too long; check that the file has a @data line")
            if line.startswith(metadata_comments.HEADER_PREFIX):
                metadata = metadata_comments.parse_metadata(line)
                continue
            lines.append(line)
            if match := _ATTRIBUTE.match(line):
                if hierarchical := _HIERARCHICAL.fullmatch(match[2]):
                    if class_hierarchy:
                        raise ArffSyntaxError("there are two hierarchical attributes; keep one")
                    class_hierarchy = ClassHierarchy(unquote_token(hierarchical[1].strip() or b" "), len(attributes))
                    lines.pop()
                    for column in map(make_label_column, class_hierarchy.labels.names):
                        _add_attribute(attributes, column)
                        attribute_line_indices.append(len(lines))
                        lines.append(format_declaration(column).encode() + line[len(line.rstrip(b"\r\n")) :])
                    continue
                name = unquote_token(match[1])
                if match[2] not in type_cache:
                    type_cache[match[2]] = _parse_type(match[2], name)
                    nominal_value_count += len(type_cache[match[2]][1])
                    if nominal_value_count > limits.MAX_NOMINAL_VALUE_COUNT:
                        raise ArffSyntaxError(
                            f"over {limits.MAX_NOMINAL_VALUE_COUNT:,} nominal values are declared; "
                            "declare identifier columns as string"
                        )
                _add_attribute(attributes, Column(name, *type_cache[match[2]]))
                attribute_line_indices.append(len(lines) - 1)
            elif _DATA.fullmatch(line):
                if not attributes:
                    raise ArffSyntaxError("@data comes before any @attribute; declare the columns first")
                relation, provenance = split_relation(relation)
                if metadata and metadata.provenance is not Provenance.NONE:
                    provenance = metadata.provenance
                return ArffDeclarations(
                    lines,
                    line_number,
                    relation,
                    relation_line_index,
                    tuple(attributes.values()),
                    attribute_line_indices,
                    metadata,
                    provenance,
                    class_hierarchy,
                )
            elif b"\r" in line.strip():
                raise ArffSyntaxError(_describe_invalid_line(line, bool(attributes)))
            elif relation_line_index < 0 and (match := _RELATION.fullmatch(line)):
                relation = unquote_token(match[1].strip() or b"data")
                relation_line_index = len(lines) - 1
            elif line.strip()[:1] not in b"%":
                raise ArffSyntaxError(_describe_invalid_line(line, bool(attributes)))
    except ArffSyntaxError as error:
        raise DataError(f"{source}, line {line_number}: {error.message}") from None
    if not line_number:
        raise DataError(f"{source} is empty; check the command that should have written it")
    raise DataError(f"{source} ends at line {line_number} with no @data line; it is truncated, or is not ARFF")


def _add_attribute(attributes: dict[str, Column], column: Column) -> None:
    if column.name in attributes:
        raise ArffSyntaxError(f"the attribute {column.name!r} is declared twice; rename one")
    if len(attributes) == limits.MAX_COLUMN_COUNT:
        raise ArffSyntaxError(f"there are more than {limits.MAX_COLUMN_COUNT:,} columns; select features first")
    attributes[column.name] = column


def _describe_invalid_line(line: bytes, after_attributes: bool) -> str:
    if b"\0" in line:
        return "this is not UTF-8 text; give an ARFF file, saved as UTF-8"
    if b"\r" in line.strip():
        return BARE_CARRIAGE_RETURN_MESSAGE
    hint = "start a comment with %, and the rows with @data"
    if not after_attributes:
        hint = f"for CSV, name the file .csv or pass {format_parameter('input_format', 'csv')}"
    return f"expected @relation NAME, @attribute NAME TYPE or @data, but found {format_excerpt(line.strip())}; {hint}"


def _parse_type(text: bytes, name: str) -> _AttributeType:
    if _NUMERIC.fullmatch(text):
        return "numeric", (), None
    if _STRING.fullmatch(text):
        return "string", (), None
    if match := _DATE.fullmatch(text):
        pattern = unquote_token(match[1]) if match[1] else None
        try:
            get_date_format(pattern)
        except ValueError as error:
            raise ArffSyntaxError(str(error)) from None
        return "date", (), pattern
    if match := _NOMINAL.fullmatch(text):
        values = tuple(map(unquote_token, _TOKEN.findall(match[1])))
        if len(set(values)) < len(values):
            duplicate = Counter(values).most_common(1)[0][0]
            raise ArffSyntaxError(
                f"{name!r} declares the value {duplicate!r} twice; remove one, or quote values with spaces"
            )
        return "nominal", values, None
    raise ArffSyntaxError(
        f"{name!r} has the type {format_excerpt(text.strip())}; "
        "use numeric, string, date or {a,b}, and quote a name that contains spaces"
    )


def format_declaration(column: Column) -> str:
    """Return the column's `@attribute` line, without a line terminator."""
    name = quote_name(column.name)
    type_text: str = column.kind
    if column.kind == "nominal":
        quote_char = '"' if name[0] == "'" else "'"
        type_text = "{" + ",".join(quote_value(value, quote_char) for value in column.values) + "}"
        if name != column.name:  # liac-arff ends a quoted name at the line's last such quote before a space
            type_text = type_text.replace(f"{name[0]} ", f"{name[0]}\\040")
    elif column.date_format:
        type_text = f"date {quote_name(column.date_format)}"
    return f"@attribute {name} {type_text}"


def add_nominal_values(line: bytes, values: Sequence[str]) -> bytes:
    """Return the `@attribute` line of a nominal column with `values` appended to its declared values."""
    attribute = _ATTRIBUTE.match(line)
    nominal = attribute and _NOMINAL.fullmatch(line, attribute.start(2))
    if not nominal:
        raise ValueError(f"{line!r} does not declare a nominal attribute")
    end = nominal.end(1)
    return b",".join([line[:end], *(quote_value(value).encode() for value in values)]) + line[end:]


def make_label_column(name: str) -> Column:
    return Column(name, "nominal", ("0", "1"))
