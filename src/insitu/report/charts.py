"""Line charts as inline SVG. Their colours are the page's CSS variables, so they follow its theme."""

import io
import re
from collections.abc import Sequence
from dataclasses import dataclass

from markupsafe import Markup
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

COLOURS = ("champion", "challenger", "third", "fourth", "fifth", "former")

# Matplotlib takes only real colours, so each variable has a stand-in that is replaced in the SVG.
_STAND_INS = {name: f"#0102{index:02x}" for index, name in enumerate((*COLOURS, "muted", "line", "failing"))}
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "insitu",
    "font.size": 9,
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.edgecolor": _STAND_INS["line"],
    "grid.color": _STAND_INS["line"],
    "axes.labelcolor": _STAND_INS["muted"],
    "xtick.color": _STAND_INS["muted"],
    "ytick.color": _STAND_INS["muted"],
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "xtick.major.pad": 6,
}


@dataclass(frozen=True)
class Line:
    name: str
    colour: str
    x: Sequence[float]
    y: Sequence[float]


@dataclass(frozen=True)
class Chart:
    title: str
    svg: Markup
    lines: Sequence[Line]


@dataclass(frozen=True)
class Band:
    lower: Sequence[float]
    upper: Sequence[float]


def with_bands(
    title: str,
    periods: Sequence[str],
    *,
    actual: Sequence[float],
    marked: Sequence[int],
    forecast: Sequence[float],
    bands: Sequence[Band],
) -> Chart:
    """Draws the `actual` values with dots at the `marked` positions, and then a forecast in its bands."""
    ahead, colour = range(len(actual), len(periods)), _STAND_INS["champion"]
    with style.context(["default", _STYLE]):
        axes = Figure(figsize=(5.6, 2.3), layout="tight").subplots()
        axes.plot(actual, color=_STAND_INS["muted"], linewidth=1.1, marker=".", markersize=1.5)
        axes.plot(marked, [actual[at] for at in marked], "o", color=_STAND_INS["failing"], markersize=4)
        for band in bands:
            # A band of one period would have no width.
            edges = [ahead[0] - 0.3, *ahead, ahead[-1] + 0.3]
            lower, upper = ([side[0], *side, side[-1]] for side in (band.lower, band.upper))
            axes.fill_between(edges, lower, upper, color=colour, alpha=0.16, linewidth=0)
        axes.plot(ahead, forecast, color=colour, linewidth=1.6, marker=".", markersize=3)
        _label_periods(axes, periods)
        _label_values(axes)
        return Chart(title, _svg(axes), [])


def over_time(title: str, lines: Sequence[Line], periods: Sequence[str], limits: Sequence[float]) -> Chart:
    """Draws lines whose `x` are positions among `periods`, and a dashed red one at each limit."""
    with style.context(["default", _STYLE]):
        axes = _plotted(lines)
        _label_periods(axes, periods)
        for limit in limits:
            axes.axhline(limit, color=_STAND_INS["failing"], linestyle=(0, (3, 3)), linewidth=1)
        # A scale that fits the line would blow the last digit up into a trend.
        low, high = axes.get_ylim()
        padding = max(0.0, 0.04 * max(abs(low), abs(high)) - (high - low)) / 2
        axes.set_ylim(low - padding, high + padding)
        return Chart(title, _svg(axes), lines)


def against(
    title: str, lines: Sequence[Line], labels: tuple[str, str], neutral: Sequence[Sequence[float]]
) -> Chart:
    """`neutral` is the x and y of a dashed line to compare with."""
    with style.context(["default", _STYLE]):
        axes = _plotted(lines)
        axes.plot(*neutral, color=_STAND_INS["muted"], linestyle=(0, (3, 3)), linewidth=1, zorder=1)
        axes.set(xlabel=labels[0], ylabel=labels[1])
        axes.xaxis.set(major_locator=MaxNLocator(5), major_formatter=FuncFormatter(_tick))
        return Chart(title, _svg(axes), lines)


def by_threshold(title: str, lines: Sequence[Line], in_use: Sequence[float]) -> Chart:
    """Draws lines whose `x` are thresholds, and a dashed one at the threshold in use."""
    with style.context(["default", _STYLE]):
        axes = _plotted(lines, width=4.6, marker="")
        for threshold in in_use:
            axes.axvline(threshold, color=_STAND_INS["muted"], linestyle=(0, (3, 3)), linewidth=1)
        axes.set(xlabel="Threshold", xlim=(0, None), ylim=(0, None))
        return Chart(title, _svg(axes), lines)


def _plotted(lines: Sequence[Line], width: float = 3.7, marker: str = "o") -> Axes:
    axes = Figure(figsize=(width, 2.2), layout="tight").subplots()
    for line in reversed(lines):
        axes.plot(line.x, line.y, color=_STAND_INS[line.colour], linewidth=1.6, marker=marker, markersize=3.5)
    _label_values(axes)
    return axes


def _label_periods(axes: Axes, periods: Sequence[str]) -> None:
    step = -(-len(periods) // 4)
    axes.set_xticks(range(len(periods))[::-step], periods[::-step])
    axes.set_xlim(-0.4, len(periods) - 0.6)


def _label_values(axes: Axes) -> None:
    axes.margins(y=0.12)
    axes.yaxis.set(
        major_locator=MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]), major_formatter=FuncFormatter(_tick)
    )


def _tick(value: float, _: int) -> str:
    for size, mark in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= size * 10:
            return f"{value / size:.4g}{mark}"
    return f"{value:.4g}"


def _svg(axes: Axes) -> Markup:
    text, figure = io.StringIO(), axes.get_figure(root=True)
    assert figure is not None
    unsigned = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    figure.savefig(text, format="svg", transparent=True, metadata=unsigned)
    svg = text.getvalue()
    # Inside HTML, the prologue and namespaces are not needed, and a style sheet would apply to the page.
    svg = re.sub(
        r'<style.*?</style>| xmlns(:\w+)?="[^"]*"| id="\w+_\d+"', "", svg[svg.index("<svg") :], flags=re.S
    )
    svg = re.sub(r"font-family: [^;\"]*;?", "", re.sub(r"\s+", " ", svg))
    for name, stand_in in _STAND_INS.items():
        svg = svg.replace(stand_in, f"var(--{name})")
    return Markup(svg)
