"""What the champion would have found, and what its errors would have cost, at each threshold."""

from collections.abc import Sequence
from dataclasses import dataclass

from insitu.monitoring.batches import ENOUGH_ROWS
from insitu.monitoring.bins import MIN_LEVEL_ROWS
from insitu.report.charts import Chart, Line, by_threshold
from insitu.report.tables import ModelTables, Row

_TOP_SHARES = (0.1, 0.25, 0.5)


@dataclass(frozen=True)
class Thresholds:
    """`choices` are a few steps of the curve by name. With no `costs`, either kind of error costs 1."""

    costs: Sequence[float] | None
    choices: dict[str, Row]
    charts: Sequence[Chart]


def threshold_section(tables: ModelTables) -> Thresholds | None:
    """Returns None unless a model of two classes has enough labelled rows, of both."""
    curve = tables.threshold_curve
    if not curve or curve[-1]["flagged"] < ENOUGH_ROWS or not curve[-1]["true_positives"]:
        return None
    costs = threshold.costs if (threshold := tables.config.decision_threshold) else None
    steps = _steps(curve, costs or (1, 1))
    in_use = [step for step in steps if step["in_use"]]
    # A step has the lowest probability that it flags, so the threshold itself lies a little lower.
    value = threshold.value if threshold else 0.5
    for step in in_use:
        if step["flagged"] == max((row["flagged"] for row in curve if row["threshold"] >= value), default=0):
            step["threshold"] = value
    choices = {"In use": in_use[0]} if in_use else {}
    choices["Lowest cost" if costs else "Fewest errors"] = min(steps, key=lambda step: step["cost"])
    for share in _TOP_SHARES:
        choices[f"About the top {share:.0%}"] = min(steps, key=lambda step: abs(step["share"] - share))

    def line(name: str, colour: str, measure: str) -> Line:
        flagging = [step for step in steps if step["flagged"]]
        return Line(name, colour, *([step[axis] for step in flagging] for axis in ("threshold", measure)))

    gains = [
        line("gain: positives found", "champion", "gain"),
        line("precision", "third", "precision"),
        line("rows flagged", "former", "share"),
    ]
    title, marks = "Cost per row" if costs else "Errors per row", [step["threshold"] for step in in_use]
    charts = [
        by_threshold("Gain by threshold", gains, marks),
        by_threshold(f"{title}, by threshold", [line("", "fourth", "cost")], marks),
    ]
    return Thresholds(costs, choices, charts)


def _steps(curve: Sequence[Row], costs: Sequence[float]) -> list[Row]:
    """Starts with flagging nobody. A step of only a few rows would show their outcomes, and is left out."""
    rows, positives = curve[-1]["flagged"], curve[-1]["true_positives"]
    steps: list[Row] = [{"threshold": 1.0, "flagged": 0, "true_positives": 0, "in_use": 0}]
    for step in curve:
        if step["in_use"] or step["flagged"] - steps[-1]["flagged"] >= MIN_LEVEL_ROWS:
            steps.append(dict(step))
    for step in steps:
        flagged, found = step["flagged"], step["true_positives"]
        step["share"], step["gain"] = flagged / rows, found / positives
        step["precision"] = found / flagged if flagged else None
        step["cost"] = (costs[0] * (flagged - found) + costs[1] * (positives - found)) / rows
    return steps
