"""Bar charts of measured seconds, for docs/benchmarks.md."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

OURS, OTHERS = "#0b6e99", "#a9b1b7"


def save(panels: dict[str, dict[str, float]], path: Path) -> None:
    """One small panel for each comparison. Bars whose label starts with tabdelta stand out."""
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "tabdelta", "font.size": 9})
    rows, bars = (len(panels) + 1) // 2, max(map(len, panels.values()))
    figure = Figure(figsize=(9, rows * (0.5 + 0.22 * bars)), layout="constrained")
    for number, (title, values) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(rows, 2, number)
        colours = [OURS if label.startswith("tabdelta") else OTHERS for label in values]
        drawn = axes.barh(list(values), list(values.values()), color=colours)
        axes.bar_label(drawn, fmt="%.2f s", padding=3)
        axes.set_title(title, loc="left", fontweight="bold", fontsize=9)
        axes.invert_yaxis()
        axes.margins(x=0.2)
        axes.set_xticks([])
        axes.tick_params(left=False)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None})
