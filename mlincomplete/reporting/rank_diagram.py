"""Draw a critical-difference diagram. The x coordinate is the mean rank; y counts text lines below the rank axis."""

from typing import Any

from mlincomplete.reporting.ranks import MethodRanking

LINE_HEIGHT_INCHES = 0.22
CLIQUE_SPACING = 0.45
TOP = -3.4
MAX_TICK_COUNT = 15
_LINE_STYLE = {"color": "black", "linewidth": 0.8, "clip_on": False}


def compute_diagram_height(ranking: MethodRanking) -> float:
    """Return the height in inches, including the title."""
    return 0.6 + LINE_HEIGHT_INCHES * (_compute_bottom(ranking) - TOP)


def draw_rank_diagram(axes: Any, ranking: MethodRanking) -> None:
    method_count = len(ranking.mean_ranks)
    ranks = [*ranking.mean_ranks.values()]
    margin = 0.05 * (method_count - 1)
    right_edge = max(method_count, 1 + ranking.critical_difference) + margin
    axes.set(xlim=(1 - margin, right_edge), ylim=(_compute_bottom(ranking), TOP))
    axes.set_axis_off()

    axes.plot([1, method_count], [0, 0], **_LINE_STYLE)
    for tick in range(1, method_count + 1, -(-method_count // MAX_TICK_COUNT)):
        axes.plot([tick, tick], [0, -0.3], **_LINE_STYLE)
        axes.text(tick, -0.45, str(tick), ha="center", va="bottom")
    axes.plot([1, 1 + ranking.critical_difference], [-2, -2], marker="|", **_LINE_STYLE)
    axes.text(1, -2.3, f"critical difference {ranking.critical_difference:.2f}", va="bottom")

    for clique_index, (first, last) in enumerate(ranking.find_cliques()):
        extent = [ranks[first] - margin / 5, ranks[last] + margin / 5]
        axes.plot(extent, [CLIQUE_SPACING * (clique_index + 1)] * 2, color="black", linewidth=3, solid_capstyle="butt")
    for index, (name, rank) in enumerate(ranking.mean_ranks.items()):
        is_left = index < method_count / 2
        y = _compute_first_label_offset(ranking) + (index if is_left else method_count - 1 - index)
        x = 1 - margin if is_left else method_count + margin
        axes.plot([rank, rank, x], [0, y, y], **_LINE_STYLE)
        text = f"{name} ({rank:.2f}) " if is_left else f" ({rank:.2f}) {name}"
        axes.text(x, y, text, ha="right" if is_left else "left", va="center")


def _compute_first_label_offset(ranking: MethodRanking) -> float:
    return CLIQUE_SPACING * len(ranking.find_cliques()) + 0.9


def _compute_bottom(ranking: MethodRanking) -> float:
    return _compute_first_label_offset(ranking) + (len(ranking.mean_ranks) + 1) // 2
