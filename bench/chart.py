"""Draws each engine's speed on each model, against the fastest of kiln's peers."""

from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

MARKERS = "os^Dv"
COLOURS = "#0072b2", "#009e73", "#cc79a7", "#7f7f7f", "#222222"


def draw_chart(
    rows: dict[tuple[str, int], dict[str, float]], engines: Sequence[str], path: Path
) -> None:
    """`rows` has each engine's seconds, by model and threads. kiln comes first."""
    own, *peers = engines
    titles = list(dict.fromkeys(title for title, _ in rows))
    counts = list(dict.fromkeys(threads for _, threads in rows))
    size = 2 + 3 * len(counts), 1.3 + 0.32 * len(titles)
    figure = Figure(size, layout="constrained")
    panels = figure.subplots(1, len(counts), sharex=True, sharey=True, squeeze=False)[0]
    for panel, threads in zip(panels, counts, strict=True):
        times = [rows[title, threads] for title in titles]
        best = [min(row[peer] for peer in peers if peer in row) for row in times]
        speeds = {
            engine: [
                fastest / row.get(engine, float("nan"))
                for fastest, row in zip(best, times, strict=True)
            ]
            for engine in engines
        }
        bars = panel.barh(titles, speeds[own], 0.65, color="#f4b066", label=own)
        panel.bar_label(bars, fmt="%.2f", padding=6)
        for peer, marker, colour in zip(peers, MARKERS, COLOURS, strict=True):
            panel.plot(speeds[peer], titles, marker, color=colour, ms=4, label=peer)
        panel.axvline(1, color="black", linewidth=0.6)
        panel.margins(x=0.18)
        panel.spines[["top", "right"]].set_visible(False)
        panel.set_title(f"{threads} thread{'s' * (threads > 1)}", size=10)
        panel.set_xlabel("Speed (the fastest peer is 1)")
    panels[0].invert_yaxis()
    handles = [panels[0].containers[0], *panels[0].lines[: len(peers)]]
    figure.legend(
        handles=handles,
        loc="outside upper center",
        ncols=3 * len(counts),
        frameon=False,
    )
    # Text stays text, and the same figures give the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "kiln"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
    figure.savefig(path.with_suffix(".png"))
