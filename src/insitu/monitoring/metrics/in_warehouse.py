"""Estimates for a table of scored rows, of which only aggregates are fetched."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from insitu.monitoring.batches import flag, subquery
from insitu.monitoring.judging import judging_of, plan_target
from insitu.monitoring.metrics.catalog import MetricDefinition
from insitu.monitoring.metrics.estimates import PARTS, Estimate
from insitu.monitoring.metrics.in_numpy import JudgedRows, baselines_of
from insitu.monitoring.metrics.in_sql import Totals, metric_sql
from insitu.monitoring.reading import PythonTable
from insitu.monitoring.targets import JudgedTarget
from insitu.monitoring.thresholds import Threshold
from insitu.sql.clauses import hashed, numbers
from insitu.sql.query import Cte, Query, select
from insitu.sql.reading import number_reader
from insitu.sql.scoring import TypedTable
from insitu.warehouse.connection import Connection

# The batches that are no part of the rows: all of them, and all of them with a guess for a prediction.
_WHOLE, _GUESS = -1, -2


@dataclass(frozen=True)
class ScoredTable:
    """A table with a model's outputs. Rows are dealt into parts by a hash of the columns `groups`."""

    table: TypedTable
    target: JudgedTarget
    truth: str
    groups: Sequence[str]
    weight: str | None = None
    threshold: Threshold | None = None


def estimate_in_warehouse(
    connection: Connection, scored: ScoredTable, metrics: Sequence[MetricDefinition]
) -> dict[str, Estimate]:
    """Returns those of the metrics that are defined on these rows. Each part is measured alone."""
    query = Query(scored.table.dialect)
    rows = _rows(query, scored, metrics)
    guess = _guess(connection, rows, scored.target)
    if not guess:
        return {}
    totals = Totals(_batched(rows, scored, guess[0]), ["_batch"], weighted=True)
    portion = f"CASE WHEN _batch < 0 THEN 1 ELSE {query.dialect.number(1 / PARTS)} END"
    columns = [
        f"{metric_sql(totals, metric, scored.threshold, portion)} AS metric_{number}"
        for number, metric in enumerate(metrics)
    ]
    by_batch = {
        int(batch): values for batch, *values in _fetch(connection, query.write(totals.select(columns)))
    }
    baselines = _class_baselines(scored, guess, metrics) if scored.target.classes else {}
    found = {}
    for number, metric in enumerate(metrics):
        value, blind, *parts = (
            by_batch[batch][number] if batch in by_batch else math.nan
            for batch in (_WHOLE, _GUESS, *range(PARTS))
        )
        # As in scikit-learn, these are 0 where there is nothing to divide by.
        value = 0.0 if math.isnan(value) and metric.name in ("precision", "recall", "f1") else value
        has_baseline = math.isfinite(blind) and metric.needs != "interval"
        if math.isfinite(value):
            baseline = blind if has_baseline else baselines.get(metric.name)
            found[metric.name] = Estimate(metric, value, baseline, tuple(parts))
    return found


def _rows(query: Query, scored: ScoredTable, metrics: Sequence[MetricDefinition]) -> Cte:
    table, dialect = scored.table, query.dialect
    planned = plan_target(scored.target, "text", dialect)
    readable = PythonTable(table, planned)

    def double(column: str) -> str:
        return table.read(column, number_reader(dialect), "numbers")

    levels = dict.fromkeys(metric.number for metric in metrics if metric.needs == "interval")
    part = f"ABS(MOD({hashed([table.find(name)[0] for name in scored.groups], dialect)}, {PARTS}))"
    columns = [
        f"{readable.truth(scored.truth)} AS _agreed",
        readable.answers(),
        f"{double(scored.weight) if scored.weight else dialect.number(1)} AS _weight",
        f"{dialect('to_integer', part)} AS _part",
        *(f"{double(f'{end}_{level}')} AS _{end}_{level}" for level in levels for end in ("lower", "upper")),
    ]
    read = select(columns, f"FROM {subquery(table.relation, 'insitu_input')}")
    judging = judging_of(scored.target, dialect)
    return query.cte(
        "rows",
        "A row for each prediction and class.",
        ["given.*", judging.columns],
        f"FROM ({read}) AS given{judging.join}",
        large=True,
    )


def _guess(connection: Connection, rows: Cte, target: JudgedTarget) -> list[float]:
    """Returns the mean outcome, the quantile, or each class's share. Returns nothing for no rows."""
    if target.quantile is not None:
        running = "SUM(_weight) OVER (ORDER BY actual ROWS UNBOUNDED PRECEDING) AS _reached"
        counted = f"(SELECT actual, {running}, SUM(_weight) OVER () AS _all FROM {rows}) AS counted"
        level = rows.query.dialect.number(target.quantile)
        sql = f"SELECT MIN(actual) AS guess FROM {counted} WHERE _reached >= {level} * _all"
    else:
        classes = target.classes[target.task == "binary" :]
        tests = [f"class_label = {rows.query.dialect.text(str(label))}" for label in classes] or ["1 = 1"]
        means = [
            f"SUM({flag(test)} * _weight * actual) / NULLIF(SUM({flag(test)} * _weight), 0)" for test in tests
        ]
        sql = select([f"{mean} AS guess_{number}" for number, mean in enumerate(means)], f"FROM {rows}")
    [found] = _fetch(connection, rows.query.write(sql))
    return [] if math.isnan(found[0]) else found


def _batched(rows: Cte, scored: ScoredTable, guess: float) -> Cte:
    dialect, has_classes = rows.query.dialect, bool(scored.target.classes)
    centre = dialect.number(guess)
    predicted, score = (
        f"CASE copies.n WHEN 2 THEN {centre} ELSE {name} END" for name in ("predicted", "score")
    )
    if scored.threshold:
        predicted = scored.threshold.predicted_sql(dialect)
    columns = [
        f"{rows}.*",
        f"CASE copies.n WHEN 0 THEN _part WHEN 1 THEN {_WHOLE} ELSE {_GUESS} END AS _batch",
        # An outcome of a new class is of none of the known ones.
        f"{'COALESCE(actual, 0)' if has_classes else 'actual'} AS _actual",
        f"{predicted} AS _predicted",
        f"{score} AS _score",
        "probability AS _probability",
        f"{centre} AS _centre",
    ]
    copies = numbers(2 if has_classes else 3, "copies", "n")
    comment = "Each row in its part and in the whole. A number is there once more, beside the blind guess."
    return rows.query.cte("batched", comment, columns, f"FROM {rows} CROSS JOIN {copies}", large=True)


def _class_baselines(
    scored: ScoredTable, shares: Sequence[float], metrics: Sequence[MetricDefinition]
) -> dict[str, float]:
    """One row for each class, weighted by its share, stands for the whole table."""
    weights = np.array([1 - shares[0], shares[0]] if scored.target.task == "binary" else shares)
    classes = np.flatnonzero(weights)
    rows = JudgedRows(
        target=scored.target,
        actual=classes,
        predicted=classes,
        scores=classes[:, None],
        weights=weights[classes],
        parts=np.zeros_like(classes),
        threshold=scored.threshold,
    )
    return baselines_of(
        rows, [metric for metric in metrics if metric.family != "recall_at" or metric.is_percentage]
    )


def _fetch(connection: Connection, sql: str) -> list[list[Any]]:
    rows = connection.fetch(sql).to_pylist()
    return [[math.nan if value is None else float(value) for value in row.values()] for row in rows]
