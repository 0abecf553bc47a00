"""Draws each case's speed-ups on DuckDB."""

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from benchmarks.scoring.cases import CASES

PEERS = {"over_orbital": ("orbital 0.6", "#2b6cb0"), "over_python": ("a Python round trip", "#dd8a2b")}


def draw(figures, path):
    found = {
        each["case"]: each for each in figures if (each["engine"], each["rows"]) == ("duckdb:1", "1000000")
    }
    shown = [case for case in CASES if case.name in found]
    chart = Figure(figsize=(8, 0.3 * len(shown) + 1.2), layout="constrained")
    axes = chart.subplots()
    for offset, (peer, (name, colour)) in zip((-0.2, 0.2), PEERS.items(), strict=True):
        ratios = {place: found[case.name][peer] for place, case in enumerate(shown)}
        ratios = {place + offset: float(ratio) for place, ratio in ratios.items() if ratio}
        # Bars start at 1, so that a loss points to the left.
        widths = [ratio - 1 for ratio in ratios.values()]
        bars = axes.barh(list(ratios), widths, 0.38, left=1, color=colour, label=f"against {name}")
        axes.bar_label(bars, [f"{ratio:.2g}x" for ratio in ratios.values()], padding=3, fontsize=7)
    axes.set_yticks(range(len(shown)), [case.name + " (held out)" * case.held_out for case in shown])
    axes.set(xscale="log", xlim=(0.25, 45), ylim=(len(shown) - 0.4, -0.6))
    axes.set_xticks([0.5, 1, 2, 5, 10, 20], ["0.5x", "1x", "2x", "5x", "10x", "20x"])
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_title("insitu's speed-up: 1M rows, DuckDB, one thread")
    axes.spines[["top", "right"]].set_visible(False)
    chart.legend(frameon=False, loc="outside lower center", ncols=2)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "insitu"}):
        chart.savefig(path, metadata={"Date": None, "Creator": None})
