"""Plot a learning curve with its extrapolation."""

import io
from collections.abc import Sequence
from typing import Any

lazy import matplotlib.style
lazy from matplotlib.figure import Figure

from mlincomplete.evaluation.extrapolation import CONFIDENCE_LEVEL, Interval
from mlincomplete.evaluation.learning_curve import LearningCurve
from mlincomplete.reporting.plots import COLOURS, REPRODUCIBLE_METADATA, STYLE
from mlincomplete.reporting.requirements import require_matplotlib


def render_learning_curve(curve: LearningCurve, output_format: str) -> bytes:
    """Return a png, svg or pdf image."""
    require_matplotlib()
    image = io.BytesIO()
    cell_counts = (*curve.cell_counts, 2 * curve.observed_cell_count)
    with matplotlib.style.context(["default", STYLE]):
        figure = Figure(figsize=(6.4, 4), layout="constrained")
        axes = figure.subplots()
        _draw_series(axes, cell_counts[-2:], (curve.points[-1], curve.extrapolated), "--o", COLOURS[1], "extrapolated")
        _draw_series(axes, curve.cell_counts, curve.points, "-o", COLOURS[0], "cross-validated")
        axes.axvline(curve.observed_cell_count, color="#555555", linestyle=":", label="all observed cells")
        axes.set(xscale="log", xlabel="observed training cells", ylabel=curve.metric)
        axes.set_xticks(cell_counts, [f"{count:,}" for count in cell_counts])
        axes.minorticks_off()
        axes.set_title(f"Learning curve, with {CONFIDENCE_LEVEL:.0%} intervals", loc="left")
        axes.legend(frameon=False)
        figure.savefig(image, format=output_format, metadata=REPRODUCIBLE_METADATA[output_format])
    return image.getvalue()


def _draw_series(
    axes: Any, cell_counts: Sequence[int], points: Sequence[Interval], line_format: str, colour: str, label: str
) -> None:
    axes.plot(cell_counts, [point.value for point in points], line_format, color=colour, label=label)
    bounds = [point.lower for point in points], [point.upper for point in points]
    axes.fill_between(cell_counts, *bounds, color=colour, alpha=0.15, linewidth=0)
