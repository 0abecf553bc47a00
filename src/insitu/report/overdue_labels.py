"""Whether a model's labels have stopped arriving while it went on scoring."""

from datetime import date, timedelta

from insitu.config.monitoring import Labels
from insitu.config.training_settings import feature_summaries
from insitu.features.durations import parse_duration
from insitu.monitoring.overdue import Judged, Scored, overdue_period
from insitu.monitoring.reading import PythonTable
from insitu.report.tables import ModelTables, fetch_rows


def scored_without_labels(tables: ModelTables, judged: date | None) -> date | None:
    """Returns the newest period that was scored, if the labels after the `judged` one are overdue."""
    monitor, node = tables.config.monitor, "history" if tables.config.history else "predictions"
    assert monitor.labels
    # Outcomes that an earlier release built do not say when their labels came.
    outcomes = tables.typed(f"{tables.name}__outcomes")
    if not tables.has(node) or "label_seen_at" not in map(str.lower, outcomes.families or ()):
        return None
    recorded, delay = PythonTable(tables.typed(f"{tables.name}__{node}")), monitor.labels.delay
    return overdue_period(
        lambda sql: next(iter(fetch_rows(tables.warehouse, sql)), None),
        outcomes.relation,
        Judged(judged, monitor.expect.min_rows),
        Scored(recorded, monitor.time, monitor.period, is_history=node == "history"),
        timedelta(microseconds=parse_duration(delay).micros) if delay else None,
        tables.warehouse.dialect,
        _window(tables, monitor.labels),
    )


def _window(tables: ModelTables, labels: Labels) -> timedelta:
    """Returns the label's window if a feature table computes it, and otherwise no time."""
    project = tables.project
    summary = feature_summaries(project.config.features, project.root).get(project.table_name(labels.input))
    windows = {name.lower(): micros for name, micros in summary.label_windows.items()} if summary else {}
    return timedelta(microseconds=windows.get(labels.column.lower(), 0))
