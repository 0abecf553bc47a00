"""The dbt models, tests and documentation of one entry of the `forecasts:` section."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from insitu.config.forecasts import Forecast
from insitu.forecasts.anomalies import latest_anomalies_sql
from insitu.forecasts.context import Context
from insitu.forecasts.definition import KnownAhead
from insitu.forecasts.periods import defects_sql
from insitu.forecasts.results import history_sql
from insitu.forecasts.tables import forecast_tables
from insitu.integrations.dbt.nodes.configs import IF_RECORDING, append_only, tests_config
from insitu.integrations.dbt.nodes.forecasts_docs import forecast_docs
from insitu.integrations.dbt.nodes.jinja import (
    Expression,
    assigned,
    call,
    config_call,
    either,
    one_line,
    printed,
)
from insitu.integrations.dbt.nodes.scoring.history import STARTED_AT, THIS, time_column
from insitu.integrations.dbt.project import Files, Project
from insitu.section import shared_config
from insitu.sql.dialects import Dialect
from insitu.sql.reading import NUMBERS, TIMES, Family

# Postgres would spend longer compiling these queries than running them.
_NO_JIT = '{{ config(pre_hook="{{ insitu_tune() }}") }}'


def forecast_files(name: str, forecast: Forecast, project: Project, dialect: Dialect) -> Files:
    refs = _refs(name, forecast, project)
    context = Context(
        forecast,
        dialect,
        input=lambda table: printed(refs[table]),
        # Under --empty, a plain ref is a subquery with an alias, to which no second alias can be added.
        table=lambda kind: printed(f"{call('ref', f'{name}__{kind}')}.render()"),
        now=printed("insitu_as_of()"),
        started_at=STARTED_AT,
    )
    folder, shared, checks = (
        project.folder("model") / name,
        shared_config(forecast.config),
        _checks(forecast, refs),
    )
    tables = forecast_tables(context)
    files: Files = {folder / f"{name}.yml": forecast_docs(name, forecast, list(tables))}
    for kind, sql in tables.items():
        config = {**(forecast.config if kind == "forecast" else shared), "materialized": "table"}
        is_large = kind.startswith(("seasons", "fit", "backtest", "anomalies"))
        parts = [*checks.get(kind, ()), *[_NO_JIT] * is_large, sql]
        if kind == "history":
            config, parts = shared | append_only(dialect), _history(name, context)
        files[folder / f"{name}__{kind}.sql"] = _node(config, parts)
    for test, action, sql in (
        ("usable_rows", "warn", defects_sql(context)),
        ("no_anomalies", forecast.anomalies.action, latest_anomalies_sql(context)),
    ):
        if action != "ignore":
            config = tests_config(forecast.config) | {"severity": "warn" if action == "warn" else "error"}
            files[project.folder("test") / name / f"{name}__{test}.sql"] = _node(config, [sql])
    return files


def _node(config: Mapping[str, Any], parts: Sequence[str]) -> str:
    return "\n".join([config_call(config), *parts]) + "\n"


def _known_ahead(forecast: Forecast) -> dict[str, KnownAhead]:
    tables = {"events": forecast.events, "regressors": forecast.regressors}
    return {key: table for key, table in tables.items() if table}


def _refs(name: str, forecast: Forecast, project: Project) -> dict[str, Expression]:
    """Returns the `ref` or `source` call of each table that the forecast names."""
    places: dict[str, tuple[str, ...]] = {
        table.input: (key,) for key, table in _known_ahead(forecast).items()
    }
    refs = {}
    for table, section in (places | {forecast.input: ()}).items():
        place = ("forecasts", name, *section, "input")
        if table.startswith(f"{name}__"):
            raise project.error(place, f"{name} cannot read one of its own nodes.")
        refs[table] = Expression(project.ref(table, place))
    return refs


def _checks(forecast: Forecast, refs: Mapping[str, Expression]) -> dict[str, list[str]]:
    """Returns, for each node that reads a user's table, the calls that stop it if a column does not fit."""

    def checked(
        table: Forecast | KnownAhead,
        others: Sequence[str],
        numbers: Sequence[str],
        families: Sequence[Family],
    ) -> Iterator[str]:
        source = Expression("input")
        keys = forecast.series if table.series is None else table.series
        yield assigned(input=call("insitu_table", refs[table.input]))
        yield f"{{%- do {call('insitu_require', source, [*keys, table.time, *others, *numbers])} %}}"
        wanted = [(table.time, TIMES, "a date or a timestamp"), *((n, families, "a number") for n in numbers)]
        for column, allowed, kind in wanted:
            reader = dict.fromkeys((*allowed, "unknown"), "")
            needs = f"a forecast needs {kind} there. Convert it in a model, and name that as the `input`."
            yield f"{{%- do {call('insitu_read', source, column, reader, needs)} %}}"

    checks = {"observed": checked(forecast, [], [forecast.value] if forecast.value else [], NUMBERS)}
    if events := forecast.events:
        checks["events"] = checked(events, [events.name] if events.name else [], [], ())
    if regressors := forecast.regressors:
        checks["regressors"] = checked(regressors, [], regressors.columns, (*NUMBERS, "boolean"))
    return {kind: list(calls) for kind, calls in checks.items()}


def _history(name: str, context: Context) -> list[str]:
    """Returns the parts of the history's model, whose table gains any column that the forecast gains."""
    added = [
        {"name": "period_unit", "family": "text", "sql": "insitu_input.period_unit"},
        time_column("made_at", context.dialect, "insitu_input.made_at"),
    ]
    columns = Expression(
        f"{call('insitu_table', call('ref', f'{name}__forecast'))}.columns + {one_line(added)}"
    )
    identifying = [*context.definition.series, context.definition.time]
    first, later = (history_sql(context, table, printed("kept"), IF_RECORDING) for table in (None, THIS))
    return [
        assigned(kept=call("insitu_growing_columns", columns, identifying)),
        either("is_incremental()", f"\n{later}\n", f"\n{first}\n"),
    ]
