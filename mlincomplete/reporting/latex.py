"""Render a table as LaTeX floats in booktabs style."""

import re

from mlincomplete.reporting.tables import ReportTable

PREAMBLE_COMMENT = "% Requires \\usepackage{booktabs,graphicx}\n"
MAX_FLOAT_ROWS = 36  # a float cannot break across pages
MAX_UNSCALED_WIDTH = 66  # in characters: the text width of the article class

_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "#$%&_{}"}
    | {character: "{" + character + "}" for character in "[*"}  # after the end of a row, they would be its argument
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)


def render_latex(table: ReportTable) -> str:
    """Return one float, or several if `table` has more than MAX_FLOAT_ROWS rows."""
    return "\n".join(
        _render_float(table, row_indices, part_index) for part_index, row_indices in enumerate(_partition_rows(table))
    )


def _partition_rows(table: ReportTable) -> list[range]:
    """Return the rows of each float. A row group is split only if it exceeds a float by itself."""
    parts = []
    start = 0
    while len(table.rows) - start > MAX_FLOAT_ROWS:
        limit = start + MAX_FLOAT_ROWS
        stop = max((index for index in table.group_starts if start < index <= limit), default=limit)
        parts.append(range(start, stop))
        start = stop
    return [*parts, range(start, len(table.rows))]


def _render_float(table: ReportTable, row_indices: range, part_index: int) -> str:
    column_indices = range(len(table.headings))
    alignments = "".join("r" if index in table.numeric_columns else "l" for index in column_indices)
    headings = " & ".join(heading.translate(_ESCAPES) for heading in table.headings)
    tabular = [rf"\begin{{tabular}}{{{alignments}}}", r"\toprule", headings + r" \\"]
    for row_index in row_indices:
        if row_index == row_indices.start or row_index in table.group_starts:
            tabular.append(r"\midrule")
        tabular.append(" & ".join(_format_cell(table, row_index, index) for index in column_indices) + r" \\")
    tabular += [r"\bottomrule", r"\end{tabular}"]
    if sum(max(map(len, column)) + 2 for column in zip(table.headings, *table.rows)) > MAX_UNSCALED_WIDTH:
        tabular = [r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%", *tabular]
        tabular[-1] += "}"

    sentences = [table.title + (" (continued)." if part_index else ".")]
    sentences += ["The best values are in bold."] * bool(table.best_cells) + [*table.notes]
    label = re.sub("[^a-z0-9]+", "-", table.label) + (f"-{part_index + 1}" if part_index else "")
    caption = [rf"\caption{{{' '.join(sentences).translate(_ESCAPES)}}}", rf"\label{{tab:{label}}}"]
    return "\n".join([r"\begin{table}[tbp]", r"\centering", *caption, *tabular, r"\end{table}", ""])


def _format_cell(table: ReportTable, row_index: int, column_index: int) -> str:
    text = table.rows[row_index][column_index].translate(_ESCAPES)
    if column_index in table.numeric_columns:
        text = "--" if text == "-" else re.sub("^[-+]", r"$\g<0>$", text)
    return rf"\textbf{{{text}}}" if (row_index, column_index) in table.best_cells else text
