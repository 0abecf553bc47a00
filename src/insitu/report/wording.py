"""Numbers and dates as the page and the terminal write them."""

import re
from collections.abc import Mapping, Sequence
from datetime import date, datetime
from typing import Any

from markupsafe import Markup

from insitu.monitoring.metrics.catalog import MetricDefinition, named_metrics
from insitu.phrases import counted

_LONGEST_LEVEL = 100
# A longer word may not fit a column on a phone. Its parts end at punctuation, or where camel case rises.
_LONGEST_WORD = 24
_PART = re.compile(
    rf".{{1,{_LONGEST_WORD}}}?(?:$|(?<=[_./-])(?![_./-])|(?<=[a-z])(?=[A-Z]))|.{{{_LONGEST_WORD}}}"
)

_DIRECTIONS = {"higher": "higher is better", "lower": "lower is better", "nearer_zero": "nearer 0 is better"}


def metric_name(metric: str, positive_class: str | None = None) -> str:
    """Returns a metric's title, with the class that it is about where that matters."""
    [definition] = named_metrics([metric])
    is_of_class = positive_class is not None and metric in ("precision", "recall", "f1")
    return f"{definition.title} of class {positive_class}" if is_of_class else definition.title


def direction(metric: MetricDefinition) -> str:
    if metric.formula == "coverage" and metric.number:
        return f"{metric.number / 100:g} is right"
    return _DIRECTIONS.get(str(metric.better), "")


def number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}" if abs(value) >= 10 else _small(value)


def signed(value: float) -> str:
    return f"{'-' if value < 0 else '+'}{number(abs(value))}"


def _small(value: float) -> str:
    return f"{value:.2g}" if 0 < abs(value) < 0.001 else f"{value:.3f}"


def percent(share: float | None) -> str:
    if share is None:
        return ""
    return "<0.1%" if 0 < share < 0.001 else f"{share:.1%}".replace(".0%", "%")


def levels(rows: Sequence[Mapping[str, Any]]) -> str:
    """Writes the rows of `unseen_levels_sql`, as in: "student" in 36 rows, 2 rarer levels in 3 rows."""

    def named(row: Mapping[str, Any]) -> str:
        level = row["unseen_level"]
        if level is None:
            return counted(row["level_count"], "rarer level" if rows[1:] else "rare level")
        if not isinstance(level, str):
            return f"{level:.15g}"
        return f'"{level[:_LONGEST_LEVEL]}{"…" * (len(level) > _LONGEST_LEVEL)}"'

    return ", ".join(f"{named(row)} in {counted(int(row['row_count']), 'row')}" for row in rows)


def breakable(text: str) -> Markup:
    """Returns text as HTML in which a line may end between the parts of a long name, but not inside one."""
    pieces = [""]
    for word in re.split(r"(\s+)", text):
        first, *others = _PART.findall(word) if len(word) > _LONGEST_WORD and word.strip() else [word]
        pieces[-1:] = [pieces[-1] + first, *others]
    return Markup("<wbr>").join(pieces)


def segment(row: Mapping[str, Any]) -> str:
    return f"{row['segment_column']} is {'NULL' if row['segment'] is None else row['segment']}"


def during(start: date | None, period: str) -> str:
    """Returns the end of a sentence, such as " in Mar 2026"."""
    lead = {"day": "on", "week": "in the week of"}.get(period, "in")
    return f" {lead} {moment(start, period)}" if start else ""


def moment(time: date | None, period: str = "day") -> str:
    """Writes a period by its name, or a build by its minute."""
    if time is None or isinstance(time, datetime):
        return f"{time:%Y-%m-%d %H:%M}" if time else ""
    names = {"year": f"{time:%Y}", "quarter": f"{time:%Y} Q{(time.month + 2) // 3}", "month": f"{time:%b %Y}"}
    return names.get(period, time.isoformat())
