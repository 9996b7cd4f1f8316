"""The parts of a workbook's ZIP archive."""

import io
import posixpath
import re
import zipfile
import zlib
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import BinaryIO, NamedTuple
from xml.dom.minidom import Document, Element
from xml.parsers.expat import ExpatError

from defusedxml import DefusedXmlException, minidom

from mlincomplete.formats import limits
from mlincomplete.support.errors import DataError

MAX_ROWS = 1_048_576
MAX_COLUMNS = 16_384
MAX_CELL_LENGTH = 32_767

_CHUNK_BYTES = 1 << 20
_OVERLAP_BYTES = 256  # on each side of the boundary between two chunks
_MERGED_RANGE = re.compile(rb'mergeCell ref="([A-Z0-9:]+)"')
_REFERENCE = re.compile(r"\$?([A-Z]{1,3})\$?([0-9]{1,7})")
_DIMENSION = re.compile(rb'<(?:\w+:)?dimension ref="[A-Z]{1,3}[0-9]{1,7}:([A-Z]{1,3}[0-9]{1,7})"')
_UNCALCULATED_FORMULA = re.compile(
    rb'<c (?![^>]*t="str")[^>]*?\br="([A-Z]{1,3})([0-9]{1,7})"[^>]*><f[^>]*>[^<]*</f>(?:<v ?/>|<v></v>|</c>)'
)
_NON_EMPTY_CELL = re.compile(rb' r="([A-Z]{1,3})([0-9]{1,7})"[^<>]*+(?<!/)>')


def format_column_letters(index: int) -> str:
    """Return A for 0, and AA for 26."""
    quotient, remainder = divmod(index, 26)
    return (format_column_letters(quotient - 1) if quotient else "") + chr(ord("A") + remainder)


def parse_column_letters(letters: str) -> int:
    return sum((ord(letter) - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters))) - 1


def parse_range(reference: str) -> tuple[int, int, int, int]:
    """Return the first column index, first row number, last column index and last row number of `A1:C9`."""
    corners = [(parse_column_letters(letters), int(row)) for letters, row in _REFERENCE.findall(reference)] or [(0, 0)]
    return *corners[0], *corners[-1]


def format_range(first_column: int, first_row: int, last_column: int, last_row: int) -> str:
    return f"{format_column_letters(first_column)}{first_row}:{format_column_letters(last_column)}{last_row}"


def _exceeds_cell_limit(last_column: int, last_row: int) -> bool:
    """The reader allocates the whole rectangle around a sheet's values."""
    return (last_column + 1) * last_row > limits.MAX_WORKBOOK_CELLS


def _get_relationships_part(part: str) -> str:
    directory, name = posixpath.split(part)
    return posixpath.join(directory, "_rels", f"{name}.rels")


def find_elements(parent: Document | Element, name: str) -> list[Element]:
    return list(parent.getElementsByTagNameNS("*", name))


def append_element(parent: Element, name: str, /, **attributes: str) -> Element:
    """Append an element in the namespace of `parent`."""
    assert parent.ownerDocument
    element = parent.ownerDocument.createElementNS(
        parent.namespaceURI, f"{parent.prefix}:{name}" if parent.prefix else name
    )
    for key, value in attributes.items():
        element.setAttribute(key, value)
    parent.appendChild(element)
    return element


@contextmanager
def translate_archive_errors(source: str, *other_errors: type[BaseException]) -> Iterator[None]:
    errors = zipfile.BadZipFile, zlib.error, EOFError, LookupError, NotImplementedError, ExpatError, DefusedXmlException
    try:
        yield
    except (*errors, UnicodeError, *other_errors) as error:
        raise DataError(
            f"{source} is not a readable workbook ({error}); save it as .xlsx, without a password"
        ) from None


class SheetScan(NamedTuple):
    """merged_ranges: as `parse_range` returns them.

    uncalculated_rows: by column index, the last row number in which a formula has no stored result.
    """

    merged_ranges: list[tuple[int, int, int, int]]
    uncalculated_rows: dict[int, int]


class WorkbookArchive:
    """Rejects an archive that unpacks beyond the limits."""

    def __init__(self, content: bytes, source: str) -> None:
        self.source = source
        self._zip = zipfile.ZipFile(io.BytesIO(content))
        limits.check_unpacked_size(source, sum(info.file_size for info in self._zip.infolist()), len(content))
        self._is_small = len(content) < limits.MAX_INSPECTED_ARCHIVE_BYTES
        self.workbook_part = self.find_related_parts("", "officeDocument")[0]
        sheet_parts = self.find_related_parts(self.workbook_part, "worksheet")
        for name in set(self._zip.namelist()).difference(sheet_parts):  # `scan_sheet` reads the others
            deque(self.iter_chunks(name), 0)

    def iter_chunks(self, part: str) -> Iterator[bytes]:
        """A part that is longer than declared fails its checksum."""
        with self._zip.open(part) as stream:
            yield from iter(lambda: stream.read(_CHUNK_BYTES), b"")

    def parse_part(self, part: str) -> Document:
        return minidom.parseString(self._zip.read(part))

    def _read_relationships(self, part: str) -> dict[str, tuple[str, str]]:
        """Return the type and the target part of each relationship of `part`, by ID."""
        directory = posixpath.dirname(part)
        if (path := _get_relationships_part(part)) not in self._zip.namelist():
            return {}
        return {
            element.getAttribute("Id"): (
                posixpath.basename(element.getAttribute("Type")),
                posixpath.normpath(posixpath.join(directory, element.getAttribute("Target"))).lstrip("/"),
            )
            for element in find_elements(self.parse_part(path), "Relationship")
        }

    def find_related_parts(self, part: str, relationship_type: str) -> list[str]:
        return [target for kind, target in self._read_relationships(part).values() if kind == relationship_type]

    def find_sheet_part(self, sheet_name: str) -> str:
        sheets = {
            sheet.getAttribute("name"): sheet for sheet in find_elements(self.parse_part(self.workbook_part), "sheet")
        }
        attributes = {name.rpartition(":")[2]: value for name, value in sheets[sheet_name].attributes.items()}
        return self._read_relationships(self.workbook_part)[attributes["id"]][1]

    def has_safe_dimension(self, sheet_name: str) -> bool:
        """Return whether the sheet declares an extent within the limit, and is too large to measure cheaply."""
        dimension = _DIMENSION.search(next(self.iter_chunks(self.find_sheet_part(sheet_name)), b""))
        return not (self._is_small or dimension is None or _exceeds_cell_limit(*parse_range(dimension[1].decode())[2:]))

    def scan_sheet(self, sheet_name: str) -> SheetScan:
        """Check the sheet against the limits, and return what the reading library does not report."""
        merged_references: set[bytes] = set()
        extent = 0, 0
        needs_extent = not self.has_safe_dimension(sheet_name)
        uncalculated_rows: dict[int, int] = {}
        previous_end = b""
        for chunk in self.iter_chunks(self.find_sheet_part(sheet_name)):
            for text in (previous_end + chunk[:_OVERLAP_BYTES], chunk):
                merged_references.update(_MERGED_RANGE.findall(text, text.rfind(b"</c>") + 1))  # they follow the cells
                if b"</f><" in text:
                    for column, row in dict(_UNCALCULATED_FORMULA.findall(text)).items():
                        uncalculated_rows[parse_column_letters(column.decode())] = int(row)
                if needs_extent and (cells := _NON_EMPTY_CELL.findall(text)):
                    letters, rows = map(set, zip(*cells))
                    indices = (parse_column_letters(column.decode()) for column in letters)
                    extent = max(extent[0], *indices), max(extent[1], *map(int, rows))
            previous_end = chunk[-_OVERLAP_BYTES:]
        if _exceeds_cell_limit(*extent):
            raise DataError(
                f"{self.source}: the values of sheet {sheet_name!r} span {format_range(0, 1, *extent)}, "
                f"over {limits.MAX_WORKBOOK_CELLS:,} cells; delete stray cells far from the table, or export it as CSV"
            )
        return SheetScan(
            [parse_range(reference.decode()) for reference in sorted(merged_references)], uncalculated_rows
        )

    def _remove_references(self, part: str, removed_parts: Sequence[str]) -> bytes:
        """Return a list of content types or of relationships without the entries for `removed_parts`."""
        document = self.parse_part(part)
        file_names = set(map(posixpath.basename, removed_parts))
        for element in (*find_elements(document, "Override"), *find_elements(document, "Relationship")):
            if posixpath.basename(element.getAttribute("PartName") or element.getAttribute("Target")) in file_names:
                find_elements(document, "*")[0].removeChild(element)
        return document.toxml("utf-8")

    def write_copy(
        self, stream: BinaryIO, replacements: Mapping[str, Iterable[bytes]], removed_parts: Sequence[str]
    ) -> None:
        """Write the archive with some parts replaced. These are consumed last, in order. No clock time is stored."""
        parts: dict[str, Iterable[bytes]] = {
            name: self.iter_chunks(name)
            for name in self._zip.namelist()
            if name not in replacements and name not in removed_parts
        }
        if removed_parts:
            for name in ("[Content_Types].xml", _get_relationships_part(self.workbook_part)):
                parts[name] = [self._remove_references(name, removed_parts)]
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as output:
            for name, chunks in {**parts, **replacements}.items():
                info = zipfile.ZipInfo(name)
                info.compress_type = zipfile.ZIP_DEFLATED
                info.compress_level = 3
                with output.open(info, "w") as part_stream:
                    part_stream.writelines(chunks)
        stream.write(buffer.getbuffer())
