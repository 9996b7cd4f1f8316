"""Cell styles derived from a workbook's own: shaded, formatted as a date, or protected from becoming a formula."""

from xml.dom.minidom import Document, Element

from mlincomplete.formats.excel.archive import append_element, find_elements

IMPUTED_COLOUR = "FFFFF1C9"  # pale yellow, as ARGB
DATE_FORMAT_ID = 14  # built-in number formats
DATETIME_FORMAT_ID = 22


class StyleSheet:
    def __init__(self, document: Document) -> None:
        self._document = document
        self._fills = find_elements(document, "fills")[0]
        self._parent = find_elements(document, "cellXfs")[0]
        self._styles = find_elements(self._parent, "xf")
        self._index_by_xml = {style.toxml(): index for index, style in enumerate(self._styles)}
        self._derived: dict[tuple[int, bool | None, int | None, bool], int] = {}
        self._shading_ids = [
            str(index)
            for index, fill in enumerate(find_elements(self._fills, "fill"))
            if any(colour.getAttribute("rgb") == IMPUTED_COLOUR for colour in find_elements(fill, "fgColor"))
        ]
        self.has_shading = bool(self._shading_ids)

    def derive_style(self, base: int, is_shaded: bool | None, format_id: int | None, is_quoted: bool) -> int:
        """Return the index of the style `base` with these changes. None leaves a property unchanged.

        is_quoted: keep text that looks like a formula as text, even when it is edited.
        """
        key = base, is_shaded, format_id, is_quoted
        if key not in self._derived:
            style = self._styles[base].cloneNode(True)
            assert style
            if is_shaded or (is_shaded is False and style.getAttribute("fillId") in self._shading_ids):
                style.setAttribute("fillId", self._get_shading_id() if is_shaded else "0")
                style.setAttribute("applyFill", "1")
            if format_id is not None:
                style.setAttribute("numFmtId", str(format_id))
                style.setAttribute("applyNumberFormat", "1")
            if is_quoted:
                style.setAttribute("quotePrefix", "1")
            self._derived[key] = base if style.toxml() == self._styles[base].toxml() else self._add_style(style)
        return self._derived[key]

    def _add_style(self, style: Element) -> int:
        index = self._index_by_xml.setdefault(style.toxml(), len(self._styles))
        if index == len(self._styles):
            self._styles.append(style)
            self._parent.appendChild(style)
            self._parent.setAttribute("count", str(len(self._styles)))
        return index

    def _get_shading_id(self) -> str:
        if not self._shading_ids:
            fill_count = len(find_elements(self._fills, "fill"))
            pattern = append_element(append_element(self._fills, "fill"), "patternFill", patternType="solid")
            append_element(pattern, "fgColor", rgb=IMPUTED_COLOUR)
            self._fills.setAttribute("count", str(fill_count + 1))
            self._shading_ids.append(str(fill_count))
        return self._shading_ids[0]

    def to_bytes(self) -> bytes:
        return self._document.toxml("utf-8")
