"""The nodes that match labels with predictions, and measure performance."""

from collections.abc import Callable

from insitu.config.monitoring import Labels
from insitu.config.schema import ModelConfig
from insitu.integrations.dbt.nodes.configs import IF_RECORDING, append_only
from insitu.integrations.dbt.nodes.jinja import Expression, assigned, call, one_line, plain_dialect, printed
from insitu.integrations.dbt.nodes.model_nodes import PLAN, ModelNodes
from insitu.integrations.dbt.nodes.monitoring.feature_labels import feature_labels
from insitu.integrations.dbt.nodes.monitoring.tables import TABLE, TARGET, MacroTable, earlier
from insitu.integrations.dbt.nodes.scoring.history import STARTED_AT, time_column
from insitu.monitoring.limits import RecordedMetrics, limits_sql
from insitu.monitoring.outcomes import (
    CHAMPION_HASH,
    FittedRows,
    LabelTable,
    Predictions,
    label_log_sql,
    outcomes_sql,
)
from insitu.monitoring.performance import calibration_sql, comparison_sql, measurements_sql, performance_sql
from insitu.monitoring.targets import Judging
from insitu.scoring.history import unrecorded_sql
from insitu.sql.dialects import Dialect
from insitu.sql.query import Query, equal, within

# Postgres would spend longer compiling these queries to machine code than running them.
_TUNED = printed("insitu_tune()")


def performance_models(nodes: ModelNodes, labels: Labels) -> dict[str, str]:
    config, dialect, models = nodes.config, nodes.dialect, {}
    recorded = ["history", "shadow_log"] if config.history else ["predictions", "shadow"]
    recorded = recorded if config.shadow else recorded[:1]
    if "shadow_log" in recorded:
        models["shadow_log"] = _shadow_log(nodes)
    source = nodes.project.ref(labels.input, ("models", nodes.name, "monitor", "labels", "input"))
    key = config.key
    if computed := feature_labels(nodes, labels, recorded):
        models["labels"], source, key = nodes.model(TABLE, computed.sql), nodes.ref("labels"), computed.key
    given = LabelTable(MacroTable("labels"), key, labels.column, labels.time)
    opening = assigned(plan=call(f"{nodes.name}__bundle"), labels=call("insitu_table", Expression(source)))
    if config.history:
        unlogged = f"{label_log_sql(given, earlier, STARTED_AT, dialect)} AND {IF_RECORDING}"
        models["label_log"] = nodes.model(append_only(dialect), opening, unlogged)
    outcomes, segments, measuring = nodes.table("outcomes"), config.monitor.segments, config.measuring
    return models | {
        "outcomes": nodes.model(TABLE, opening, _TUNED, _outcomes(nodes, given, labels.output, recorded)),
        "measurements": nodes.model(TABLE, _TUNED, measurements_sql(outcomes, segments, dialect, measuring)),
        "performance": nodes.model(TABLE, performance_sql(nodes.table("measurements"), dialect, measuring)),
        "comparison": nodes.model(TABLE, comparison_sql(nodes.table("measurements"))),
        "calibration": nodes.model(TABLE, calibration_sql(outcomes, segments, dialect)),
    }


def performance_tests(nodes: ModelNodes) -> dict[str, str]:
    missed = model_limits_sql(nodes.config, nodes.table, nodes.dialect, only_missed=True)
    unusable = f"SELECT * FROM {nodes.table('outcomes')} WHERE actual IS NULL"
    return {
        "usable_labels": nodes.test({"severity": "warn"}, unusable),
        "meets_limits": nodes.test({"severity": nodes.config.monitor.expect.severity}, missed),
    }


def model_limits_sql(
    config: ModelConfig, relation: Callable[[str], str], dialect: Dialect, *, only_missed: bool = False
) -> str:
    """Returns `limits_sql` for a model's settings. `relation` gives the table of one of the model's nodes."""
    expect, recorded = config.monitor.expect, None
    if not config.file and not expect.limits:
        suffix = config.monitor.output.removeprefix("prediction")
        recorded = RecordedMetrics(relation("versions"), relation("metrics"), suffix)
    performance = relation("performance")
    return limits_sql(
        performance,
        expect.limits,
        expect.min_rows,
        recorded,
        dialect,
        levels=config.intervals,
        only_missed=only_missed,
    )


def fitted_rows(config: ModelConfig, relation: str) -> FittedRows:
    return FittedRows(relation, [config.train.holdout.by] if config.train else [])


def _outcomes(nodes: ModelNodes, labels: LabelTable, output: str, recorded: list[str]) -> str:
    config, dialect, monitor = nodes.config, nodes.dialect, nodes.config.monitor
    roles = {"champion": printed("plan.version_sql")}
    if config.shadow:
        roles["challenger"] = printed(f"{call(f'{nodes.name}__bundle', 'challenger')}.version_sql")
    now = None if config.history else dialect("instant", dialect("present"))
    tables = list(map(MacroTable, recorded))
    sql = outcomes_sql(
        Predictions(tables, config.key, monitor.time, monitor.period, monitor.segments, roles, now),
        labels,
        Judging(printed(f"{TARGET}.judging.columns"), printed(f"{TARGET}.judging.join")),
        dialect,
        label_log=nodes.table("label_log") if config.history else None,
        fitted=None if config.file else fitted_rows(config, nodes.table("fitted_rows")),
        measuring=config.measuring,
    )
    variables = {node: call("insitu_table", nodes.ref(node)) for node in recorded}
    return (
        f"{assigned(judged=call('insitu_target', PLAN, output), **variables)}{nodes.joining_by_hash}\n{sql}"
    )


def _shadow_log(nodes: ModelNodes) -> str:
    """Records a challenger's prediction whenever the row has changed, as the history does the champion's."""
    config, dialect, plain = nodes.config, nodes.dialect, plain_dialect(nodes.dialect)
    monitored = [name for name in config.monitor.columns if name.lower() not in map(str.lower, config.key)]
    real = call(
        "insitu_real_columns",
        call(f"{nodes.name}__bundle", "challenger"),
        call("insitu_table", nodes.ref("shadow")),
        [*config.key, *config.keep, "model_version", "input_hash"],
    )
    added = [
        {"name": CHAMPION_HASH, "family": "integer", "sql": "_champion_hash"},
        time_column("predicted_at", plain),
    ]
    columns = call(
        "insitu_growing_columns", Expression(f"{real} + {one_line(added)}"), [*config.key, *monitored]
    )
    key, query = list(map(dialect.identifier, config.key)), Query(dialect)
    aliases = [f"_key_{number}" for number, _ in enumerate(key, 1)]
    champion = ", ".join(f"{column} AS {alias}" for column, alias in zip(key, aliases, strict=True))
    current = query.cte(
        "current",
        "The champion's hash of the same row shows which predictions of the two can be compared.",
        [printed(columns)],
        f"FROM (SELECT *, {STARTED_AT} AS insitu_started_at FROM {nodes.table('shadow')} "
        f"WHERE {IF_RECORDING}) AS insitu_input",
        f"LEFT JOIN (SELECT {champion}, input_hash AS _champion_hash FROM {nodes.table('predictions')}) "
        f"AS champion ON {equal(within('insitu_input', key), aliases)}",
    )
    compared = ["input_hash", CHAMPION_HASH, *map(dialect.identifier, monitored)]
    changed = unrecorded_sql(
        f"SELECT * FROM {current}", earlier(str(current)), [*key, "model_version"], compared
    )
    return nodes.model(append_only(dialect), query.write(changed))
