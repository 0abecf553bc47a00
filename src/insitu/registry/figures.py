"""A version's figures with their noise, and how they are kept as rows of the table of metrics.

The row `auc` holds the value. `auc.low` and `auc.high` hold its 95% interval, and `auc.baseline` the value
for a guess that uses no input. After a contest, `auc.gain` holds how much better than the champion it was.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from insitu.registry.records import Metric

GAIN = ".gain"
THRESHOLD = "threshold"  # The row that says at which probability precision and the like were measured.

_PARTS = ("low", "high", "baseline")
_MAIN_METRICS = ("rmse", "pinball", "auc", "accuracy", "silhouette")


@dataclass(frozen=True)
class Figure:
    """A metric's value on a number of `rows`. What was not measured is None."""

    value: float
    low: float | None = None
    high: float | None = None
    baseline: float | None = None
    rows: int | None = None

    def by_row(self, name: str) -> dict[str, float]:
        """Returns the values to store, by the name of each one's row."""
        parts = {f"{name}.{part}": getattr(self, part) for part in _PARTS}
        return {name: self.value} | {row: value for row, value in parts.items() if value is not None}


@dataclass(frozen=True)
class ContestResult:
    """How a version fared against a `champion`. A positive `gain` in the `metric` is for the better."""

    champion: str
    metric: str
    gain: Figure


def figures_in(rows: Iterable[Metric]) -> dict[str, Figure]:
    """Returns the figures, gains included, that the rows of one version and one run hold."""
    by_name = {row.metric: row for row in rows}
    values = {name: row.metric_value for name, row in by_name.items()}
    parts = {f"{name}.{part}" for name in values for part in _PARTS}
    return {
        name: Figure(
            row.metric_value, **{part: values.get(f"{name}.{part}") for part in _PARTS}, rows=row.row_count
        )
        for name, row in by_name.items()
        if name not in parts
    }


def own_figures(rows: Iterable[Metric]) -> dict[str, Figure]:
    """Returns the metrics of a version itself, on its hold-out or as reported."""
    figures = figures_in(row for row in rows if row.split != "train")
    return {name: each for name, each in figures.items() if name != THRESHOLD and not name.endswith(GAIN)}


def main_metric(figures: Mapping[str, object]) -> str | None:
    """Returns the metric to lead with, among those that were recorded."""
    return next((name for name in (*_MAIN_METRICS, *figures) if name in figures), None)
