"""Scores past rows with any version, and measures it on them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from insitu.config.training_settings import serving_of
from insitu.errors import ConfigError, InsituError
from insitu.integrations.dbt.nodes.monitoring.performance import fitted_rows
from insitu.integrations.dbt.target import Warehouse
from insitu.integrations.dbt.target.serving import served_plan
from insitu.monitoring.outcomes import LabelTable, Predictions, outcomes_sql
from insitu.monitoring.performance import measurements_sql, performance_sql
from insitu.monitoring.reading import PythonTable
from insitu.monitoring.targets import PlannedTarget
from insitu.report.tables import ModelTables, Row, fetch_rows
from insitu.sql.plan import Plan
from insitu.sql.scoring import TypedTable
from insitu.training.serving import load_scorer
from insitu.warehouse.runner import input_table, store_scores


@dataclass(frozen=True)
class Backtest:
    """What is None follows the model's settings."""

    version: str = "champion"
    input: str | None = None
    label: str | None = None
    time: str | None = None
    period: str | None = None


def run_backtest(tables: ModelTables, wanted: Backtest) -> list[Row]:
    """Returns the metrics by period and segment, with those of all time last.

    A version that was fitted again on all these rows is measured as it was before that.
    """
    for plan in _plans(tables, wanted.version):
        rows = _measure(tables, wanted, plan)
        if any(row["row_count"] for row in rows):
            break
    _require_judged_rows(rows, tables.name)
    return sorted(
        rows, key=lambda row: (str(row["period"]), row["segment_column"] or "", row["segment"] or "")
    )


def _measure(tables: ModelTables, wanted: Backtest, plan: Plan) -> list[Row]:
    config, warehouse, dialect = tables.config, tables.warehouse, tables.warehouse.dialect
    monitor, train = config.monitor, config.train
    past = tables.typed(wanted.input or (train.input if train else config.input))

    def present(*names: str | None) -> list[str]:
        return [name for name in names if name and name.lower() in map(str.lower, past.families or ())]

    targets = present(*train.target) if train and len(train.target) == 1 else []
    label = wanted.label or next(iter(targets), None)
    time = wanted.time or next(iter(present(monitor.time, train.holdout.time if train else None)), None)
    target = _target(tables, plan)
    labels = label or _label_table(tables, target, past)
    kept = {name.lower(): name for name in (*config.key, *present(*monitor.segments), time, label) if name}
    nodes = ("backtested", "backtest_outcomes", "backtest")
    scored, matched, measured = (_beside(tables, f"{tables.name}__{node}") for node in nodes)
    warehouse.create_schema(f"{tables.name}__rejected")
    store_scores(warehouse, plan, past, list(kept.values()), lambda name: _beside(tables, name), scored, True)

    versioned = f"(SELECT *, {plan.version_sql} AS model_version FROM {scored})"
    families = input_table(warehouse, scored, past.name).families
    table = PythonTable(TypedTable(f"{versioned} AS scored", past.name, dialect, families), target)
    period, now = wanted.period or monitor.period, dialect("instant", dialect("present"))
    outcomes = outcomes_sql(
        Predictions([table], config.key, time, period, monitor.segments, {"backtest": plan.version_sql}, now),
        labels,
        target.judging,
        dialect,
        fitted=fitted_rows(config, tables.relation("fitted_rows")) if tables.has("fitted_rows") else None,
        measuring=config.measuring,
    )
    try:
        _replace(warehouse, matched, outcomes)
        metrics = (
            f"({measurements_sql(matched, monitor.segments, dialect, config.measuring)}) AS measurements"
        )
        _replace(warehouse, measured, performance_sql(metrics, dialect, config.measuring))
    finally:
        warehouse.execute(dialect("drop_table", matched))
    return [row for row in fetch_rows(warehouse, f"SELECT * FROM {measured}") if time or not row["period"]]


def _plans(tables: ModelTables, wanted: str) -> Iterator[Plan]:
    """Yields the version's plan, and then that of the model from before its refit, if it had one."""
    config, name = tables.config, tables.name
    if config.runtime == "python":
        raise ConfigError(
            f"A backtest scores in SQL, and {name} has `runtime: python`. Try `insitu compare`."
        )
    if registry := tables.registry:
        version = registry.history().find(wanted)
        for each in dict.fromkeys([version.version, registry.measured_version(version.version)]):
            model = load_scorer(registry, replace(version, version=each), serving_of(config))
            yield served_plan(tables.warehouse, tables.project, name, model, in_sql=True)
    elif wanted == "champion" or str(tables.champion).startswith(wanted):
        yield served_plan(
            tables.warehouse, tables.project, name, tables.project.file_model(name), in_sql=True
        )
    else:
        raise ConfigError(
            f"{name} has only the version in {config.file}, {tables.champion}. "
            "To test another, point `file` at it and run `insitu generate`."
        )


def _target(tables: ModelTables, plan: Plan) -> PlannedTarget:
    output, targets = tables.config.monitor.output, plan.monitoring.targets
    if output not in targets:
        advice = f"Set `monitor.labels.output` to one of: {', '.join(targets)}."
        raise ConfigError(
            f"{tables.name} has no prediction called '{output}' to compare outcomes with. "
            + (advice if targets else "It is neither a classifier nor a regressor.")
        )
    return targets[output]


def _label_table(tables: ModelTables, target: PlannedTarget, past: TypedTable) -> LabelTable:
    labels = tables.config.monitor.labels
    if not labels:
        raise ConfigError(f"A backtest needs true outcomes. Name their column in {past.name} with --label.")
    return LabelTable(
        PythonTable(tables.typed(labels.input), target), tables.config.key, labels.column, labels.time
    )


def _beside(tables: ModelTables, name: str) -> str:
    """Returns the SQL name of a table in the model's schema."""
    last_part = r"[^.]*$"
    quoted = tables.warehouse.dialect.identifier(name.lower())
    return re.sub(last_part, lambda _: quoted, tables.relation("rejected"), count=1)


def _replace(warehouse: Warehouse, table: str, sql: str) -> None:
    warehouse.execute(
        warehouse.dialect("drop_table", table), warehouse.dialect("create_table_as", table, sql)
    )


def _require_judged_rows(rows: list[Row], name: str) -> None:
    if not rows:
        raise InsituError(
            f"No scored row has an outcome that {name} could have predicted. Look at {name}__backtested, "
            "and check --input and --label."
        )
    if not any(row["row_count"] for row in rows):
        raise InsituError(
            "This version was fitted on every one of these rows, so they cannot show how good it is. "
            "Name later rows with --input."
        )
