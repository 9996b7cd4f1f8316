"""Terminal output: log messages, tables, JSON and progress bars. User text is never interpreted as markup."""

import json
import logging
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click
lazy from rich import box
lazy from rich.cells import cell_len
lazy from rich.console import Console
lazy from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
lazy from rich.table import Table

from mlincomplete.formats.extensions import get_file_format
from mlincomplete.support.logging import escape_control_characters, log
from mlincomplete.support.progress import ProgressCallback, progress_display
lazy from mlincomplete.formats.csv.fields import format_csv_line
lazy from mlincomplete.formats.streams import open_output

_COLUMN_GAP = 2


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + escape_control_characters(record.getMessage()), file=sys.stderr)


def configure_logging(quiet: bool) -> None:
    log.handlers = [_StderrHandler()]
    log.propagate = False
    log.setLevel(logging.WARNING if quiet else logging.INFO)
    progress_display.set(_open_progress_bar if sys.stderr.isatty() and not quiet else None)


@contextmanager
def _open_progress_bar(description: str, total: float | None) -> Iterator[ProgressCallback]:
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bars:
        task = bars.add_task(escape_control_characters(description), total=total)
        yield lambda increment: bars.advance(task, increment)


def format_json(value: Any) -> str:
    """Return one JSON document, in ASCII so that control characters are escaped."""
    return json.dumps(value, allow_nan=False, indent=2 if sys.stdout.isatty() else None) + "\n"


def format_table_cell(value: object) -> str:
    """Format a table cell: four decimals for a float, and a dash for None."""
    if value is None:
        return "-"
    return f"{value:.4f}" if isinstance(value, float) else escape_control_characters(str(value))


def format_tsv_table(headers: Sequence[str] | None, rows: Iterable[Sequence[object]]) -> str:
    """Return tab-separated lines, for `cut` and `awk`."""
    return "".join("\t".join(map(format_table_cell, row)) + "\n" for row in [*([headers] if headers else []), *rows])


def _format_csv_table(headers: Sequence[str] | None, rows: Iterable[Sequence[object]]) -> str:
    all_rows = [*([headers] if headers else []), *rows]
    return "".join(
        format_csv_line(["" if value is None else format_table_cell(value) for value in row]) for row in all_rows
    )


def print_table(
    headers: Sequence[str] | None, rows: Iterable[Sequence[object]], title: str | None = None, stderr: bool = False
) -> None:
    """Render a table on a terminal; otherwise print tab-separated lines, without `title`."""
    if not (sys.stderr if stderr else sys.stdout).isatty():
        click.echo(format_tsv_table(headers, rows), nl=False, err=stderr)
        return

    rows = list(rows)
    console = Console(markup=False, emoji=False, highlight=False, stderr=stderr)
    header_cells = [escape_control_characters(header) for header in headers or [""] * len(rows[0])]
    row_cells = [[format_table_cell(value) for value in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(header_cells, *row_cells)]
    is_numeric = [all(isinstance(row[index], int | float | None) for row in rows) for index in range(len(widths))]
    for indices in group_columns(widths, is_numeric, console.width):
        table = Table(
            title=title and escape_control_characters(title),
            title_justify="left",
            show_header=bool(headers),
            box=box.SIMPLE,
            show_edge=False,
            collapse_padding=True,
        )
        for index in indices:
            table.add_column(
                header_cells[index],
                justify="right" if is_numeric[index] else "left",
                overflow="fold",
                no_wrap=is_numeric[index],
            )
        for cells in row_cells:
            table.add_row(*(cells[index] for index in indices))
        console.print(table)
        console.line()


def group_columns(widths: Sequence[int], is_numeric: Sequence[bool], terminal_width: int) -> list[list[int]]:
    """Split column indices into tables that fit `terminal_width`. Each table repeats column 0, the row names.

    Row names wrap beyond two thirds of the terminal. A table with another text column is not split, but wraps.
    """
    if not all(is_numeric[1:]):
        return [list(range(len(widths)))]
    required_widths = [
        min(widths[0] + _COLUMN_GAP, 2 * terminal_width // 3),
        *(width + _COLUMN_GAP for width in widths[1:]),
    ]
    groups = [[0]]
    for index in range(1, len(widths)):
        if len(groups[-1]) > 1 and sum(required_widths[member] for member in (*groups[-1], index)) > terminal_width:
            groups.append([0])
        groups[-1].append(index)
    return groups


def write_tables(output: str, *tables: tuple[Sequence[str] | None, Sequence[Sequence[object]]]) -> None:
    """Write tables, each as its headers and its rows, to a file or to standard output."""
    if output == "-" and sys.stdout.isatty():
        for table in tables:
            print_table(*table)
        return
    with open_output(output) as stream:
        format_table = _format_csv_table if get_file_format(output) == "csv" else format_tsv_table
        stream.write("\n".join(format_table(*table) for table in tables).encode())


def write_json(output: str, value: Any) -> None:
    with open_output(output) as stream:
        stream.write(format_json(value).encode())
