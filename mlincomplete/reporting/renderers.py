"""Render a table as CSV, tab-separated text, Markdown or HTML, escaping user-supplied names."""

import html
import re
from collections.abc import Iterable

from mlincomplete.formats.csv.fields import format_csv_line
from mlincomplete.reporting.tables import ReportTable

# An underscore between alphanumeric characters is not emphasis, so metric names need no escaping.
_MARKDOWN_SPECIAL_PATTERN = re.compile(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])")


def render_csv(table: ReportTable) -> str:
    return "".join(map(format_csv_line, [table.headings, *table.rows]))


def render_text(table: ReportTable) -> str:
    """A RunRecord has no control character in its names, so no cell contains a tab or a line break."""
    rows = map("\t".join, [table.headings, *table.rows])
    return "".join(f"{line}\n" for line in (table.title, *rows, *table.notes))


def render_markdown(table: ReportTable) -> str:
    def escape_markdown(text: str) -> str:
        return _MARKDOWN_SPECIAL_PATTERN.sub(r"\\\g<0>", text)

    rule = ["--:" if column in table.numeric_columns else "---" for column in range(len(table.headings))]
    rows = [map(escape_markdown, table.headings), rule, *table.format_rows(escape_markdown, "**{}**")]
    return (
        f"**{escape_markdown(table.title)}**\n\n"
        + "".join(f"| {' | '.join(row)} |\n" for row in rows)
        + "".join(f"\n{escape_markdown(note)}\n" for note in table.notes)
    )


def render_html(table: ReportTable) -> str:
    def format_row(tag: str, cells: Iterable[str]) -> str:
        elements = (
            f"<{tag}{' class="figure"' * (index in table.numeric_columns)}>{cell}</{tag}>"
            for index, cell in enumerate(cells)
        )
        return f"<tr>{''.join(elements)}</tr>\n"

    head = format_row("th", map(html.escape, table.headings))
    body = "".join(format_row("td", row) for row in table.format_rows(html.escape, "<strong>{}</strong>"))
    notes = "".join(f"<p>{html.escape(note)}</p>\n" for note in table.notes)
    return f"<table>\n<thead>{head}</thead>\n<tbody>\n{body}</tbody>\n</table>\n{notes}"
