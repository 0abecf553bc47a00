"""A metric's value as the page shows it: with its interval, and beside that of a blind guess."""

from dataclasses import dataclass, replace

from insitu.monitoring.metrics.catalog import METRICS, MetricDefinition, find_metric, named_metrics
from insitu.registry.figures import Figure, main_metric
from insitu.report.tables import ModelTables, Row
from insitu.report.wording import metric_name

# The standard errors on each side of a 95% interval.
_REACH = 1.96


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
    names = [each.name for each in named_metrics([row["main_metric"], *METRICS, *row])]
    scores = {
        name: Score(_definition(tables, name), row[name]) for name in names if row.get(name) is not None
    }
    if main := scores.get(row["main_metric"]):
        lowest, highest = main.metric.bounds
        reach = _REACH * (row["standard_error"] or 0)
        interval = (max(main.value - reach, lowest), min(main.value + reach, highest)) if reach else None
        scores[main.metric.name] = replace(main, interval=interval, baseline=row["baseline"])
    return scores


def holdout_scores(tables: ModelTables, version: str) -> dict[str, Score]:
    """Returns a version's metrics on its own hold-out, or those reported with it. The main one is first."""
    figures = tables.figures.get(version, {})
    names = dict.fromkeys([main_metric(figures), *METRICS, *figures])
    return {name: stored_score(tables, name, figures[name]) for name in names if name and name in figures}


def stored_score(tables: ModelTables, name: str, figure: Figure) -> Score:
    interval = None if figure.low is None or figure.high is None else (figure.low, figure.high)
    return Score(_definition(tables, name), figure.value, interval, figure.baseline)


def _definition(tables: ModelTables, name: str) -> MetricDefinition:
    """A name that the list lacks, such as one target's `rmse_price`, is its own title."""
    if metric := find_metric(name):
        return replace(metric, title=metric_name(name, tables.positive_class))
    return MetricDefinition(name, name, None, "number")
