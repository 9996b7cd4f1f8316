"""Render a report as one self-contained HTML page without scripts."""

import base64
from collections.abc import Sequence
from html import escape
from itertools import groupby

from mlincomplete.reporting.plots import render_plots
from mlincomplete.reporting.renderers import render_html
from mlincomplete.reporting.report import ReportSection
from mlincomplete.reporting.results import ProtocolGroup
from mlincomplete.reporting.tables import ReportTable, build_section_tables, build_timings_table
from mlincomplete.support.progress import track_progress

HEAD = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>Study report</title>
<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #222; max-width: 84em; margin: auto; padding: 1em }
h2 { margin-top: 2em; border-bottom: 1px solid #ccc }
nav a { margin-right: .7em; color: #0072b2 }
img { max-width: 100% }
details { margin: .4em 0; overflow-x: auto }
summary { cursor: pointer }
table { border-collapse: collapse; margin: .6em 0; font-variant-numeric: tabular-nums }
th, td { padding: .15em .8em; text-align: left; white-space: pre }
th { border-bottom: 1px solid #888 }
tbody tr:nth-child(even) { background: #f5f5f5 }
.figure { text-align: right }
</style>
</head>
<body>
<h1>Study report</h1>
<p>Each p-value is from a two-sided paired permutation test of a method against a baseline. Holm p corrects for all
the tests in its table. The best values are in bold. In a rank diagram, a bar joins methods that do not differ
significantly.</p>
"""


def render_page(sections: Sequence[ReportSection], timings: bool = False) -> str:
    images = {
        section: render_plots([section], "svg")
        for section in track_progress(sections, "Plots", len(sections))
        if section.comparisons
    }
    parts = [HEAD]
    for group, grouped in groupby(sections, lambda section: section.group):
        group_sections = list(grouped)
        links = " ".join(f'<a href="#{group.name}-{section.metric}">{section.metric}</a>' for section in group_sections)
        parts.append(
            f"<h2>{group.title}</h2>\n<p>Sets: {escape(', '.join(group.dataset_names))}</p>\n<nav>{links}</nav>\n"
        )
        parts += [
            _render_details(table)
            for table in [_build_settings_table(group), *([build_timings_table(group)] if timings else [])]
        ]
        for section in group_sections:
            parts.append(f'<h3 id="{group.name}-{section.metric}">{section.heading}</h3>\n')
            if section in images:
                source = "data:image/svg+xml;base64," + base64.b64encode(images[section]).decode()
                parts.append(f'<img alt="Plots of {section.metric} for each method" src="{source}">\n')
            parts += [_render_details(table, section is group_sections[0]) for table in build_section_tables(section)]
    return "".join(parts) + "</body>\n</html>\n"


def _render_details(table: ReportTable, is_open: bool = False) -> str:
    return f"<details{' open' * is_open}><summary>{escape(table.title)}</summary>\n{render_html(table)}</details>\n"


def _build_settings_table(group: ProtocolGroup) -> ReportTable:
    rows = {
        (record.method_label, record.dataset_name, str(result.fold_count), record.settings)
        for record, result in group.runs.values()
    }
    return ReportTable("Settings", ["method", "set", "folds", "settings"], [list(row) for row in sorted(rows)])
