"""A metric's value as the page shows it: with its interval, and beside that of a blind guess."""

from dataclasses import dataclass, replace

from insitu.monitoring.metrics.catalog import METRICS, MetricDefinition, named_metrics
from insitu.report.tables import ModelTables, Row
from insitu.report.wording import metric_name

# The standard errors on each side of a 95% interval.
_REACH = 1.96
_MAIN = ("auc", "rmse", "pinball", "accuracy", "silhouette")


@dataclass(frozen=True)
class Score:
    metric: MetricDefinition
    value: float
    interval: tuple[float, float] | None = None
    baseline: float | None = None

    def side_of(self, other: float, widened: float = 1) -> int:
        """Returns 1 if the whole interval is better than another value, -1 if it is worse, or else 0."""
        ends = [self.value + widened * (end - self.value) for end in self.interval or (self.value,)]
        leads = [self.metric.merit(end) - self.metric.merit(other) for end in ends]
        return (min(leads) > 0) - (max(leads) < 0)


def measured_scores(tables: ModelTables, row: Row) -> dict[str, Score]:
    """Returns the metrics that a row of `__performance` has. The main one is first, and has an interval."""
    scores = _scores(tables, row, row["main_metric"])
    if main := scores.get(row["main_metric"]):
        lowest, highest = main.metric.bounds
        reach = _REACH * (row["standard_error"] or 0)
        interval = (max(main.value - reach, lowest), min(main.value + reach, highest)) if reach else None
        scores[main.metric.name] = replace(main, interval=interval, baseline=row["baseline"])
    return scores


def holdout_scores(tables: ModelTables, version: str) -> dict[str, Score]:
    """Returns a version's metrics on its own hold-out, or those reported with it. The main one is first."""
    figures = tables.registry.headline_metrics(tables.history).get(version, {}) if tables.registry else {}
    return _scores(tables, figures, next((name for name in _MAIN if name in figures), ""))


def _scores(tables: ModelTables, values: Row, main: str) -> dict[str, Score]:
    return {
        metric.name: Score(replace(metric, title=metric_name(metric.name, tables.positive_class)), value)
        for metric in named_metrics([main, *METRICS, *values])
        if (value := values.get(metric.name)) is not None
    }
