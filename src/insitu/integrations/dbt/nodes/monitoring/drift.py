"""The nodes that measure drift."""

from insitu.config.monitoring import Drift
from insitu.integrations.dbt.nodes.configs import IF_RECORDING, append_only
from insitu.integrations.dbt.nodes.jinja import Expression, assigned, call, one_line, printed
from insitu.integrations.dbt.nodes.model_nodes import INPUT, PLAN, ModelNodes, applied
from insitu.integrations.dbt.nodes.monitoring.tables import TABLE, MacroTable, earlier
from insitu.monitoring.batches import period_of, segment_aliases
from insitu.monitoring.drift import (
    DriftRules,
    drift_log_sql,
    drift_sql,
    latest_drift_sql,
    segment_baselines_sql,
)
from insitu.monitoring.growth import RecordedInputs, recency_features, trending_features
from insitu.monitoring.histograms import counts_sql, histograms_sql
from insitu.section import suggestion
from insitu.sql.query import aliased, select


def measures_drift(nodes: ModelNodes, drift: Drift) -> bool:
    """Says whether there is a training profile to measure from, and refuses settings that cannot work."""
    config, project, place = nodes.config, nodes.project, ("models", nodes.name, "monitor", "drift")
    if not config.file:
        return True
    model = project.file_model(nodes.name)
    if not model.profile and "drift" in config.monitor.model_fields_set:
        raise project.error(
            place,
            f"{config.file} has no training profile to measure drift from. "
            "Save it again from `insitu.compile(model, sample=X_train)`.",
        )
    known = [*(column.name for column in model.inputs), *(output.name for output in model.outputs)]
    for column in drift.ignore:
        if column.lower() not in map(str.lower, known):
            message = f"the model has no column '{column}'. {suggestion(column, known)}"
            raise project.error((*place, "ignore"), message)
    return model.profile is not None


def drift_models(nodes: ModelNodes, drift: Drift) -> dict[str, str]:
    dialect, monitor, histograms = nodes.dialect, nodes.config.monitor, nodes.table("histograms")
    models = {"histograms": _histograms(nodes)}
    if monitor.segments:
        first_periods = segment_baselines_sql(histograms, earlier, dialect)
        models["segment_baselines"] = nodes.model(append_only(dialect), f"{first_periods} AND {IF_RECORDING}")
    models["drift"] = _drift(nodes, drift)
    if nodes.config.history:
        changed = drift_log_sql(
            nodes.table("drift"), earlier(nodes.ref("drift")), bool(monitor.time), dialect
        )
        models["drift_log"] = nodes.model(append_only(dialect), f"{changed} AND {IF_RECORDING}")
    return models


def drift_tests(nodes: ModelNodes, drift: Drift) -> dict[str, str]:
    drifted = f"{latest_drift_sql(nodes.table('drift'))} AND drifted"
    return {"no_drift": nodes.test({"severity": drift.severity}, drifted)}


def _drift(nodes: ModelNodes, drift: Drift) -> str:
    monitor, features = nodes.config.monitor, nodes.project.config.features.values()
    trending, history, opening = trending_features(features), None, []
    rules = DriftRules(
        drift.threshold, drift.false_alarm_rate, drift.ignore, trending, recency_features(features)
    )
    if nodes.config.history and 1 in trending.values():
        history = RecordedInputs(MacroTable("recorded"), monitor.time, monitor.period)
        opening = [
            assigned(plan=call(f"{nodes.name}__bundle"), recorded=call("insitu_table", nodes.ref("history")))
        ]
    baselines = nodes.table("segment_baselines") if monitor.segments else None
    return nodes.model(
        TABLE, *opening, drift_sql(nodes.table("histograms"), rules, nodes.dialect, baselines, history)
    )


def _histograms(nodes: ModelNodes) -> str:
    scored = Expression("scored")
    of_inputs = _counts(nodes, Expression("part.program"), INPUT, PLAN, "plan.inputs[part.start:part.end]")
    of_scores = _counts(
        nodes, "output_cells", scored, Expression("plan.monitoring"), "plan.monitoring.scores"
    )
    counts = f"{{% for part in insitu_slices(plan) %}}{of_inputs}\nUNION ALL {{% endfor %}}{of_scores}"
    baseline = _staged(printed("plan.monitoring.baseline"))
    version, segments = printed("plan.version_sql"), nodes.config.monitor.segments
    return nodes.model(
        TABLE,
        nodes.opening(),
        assigned(scored=call("insitu_table", nodes.ref("predictions"))),
        histograms_sql(counts, baseline, version, segments, nodes.dialect),
    )


def _counts(nodes: ModelNodes, program: str, variable: Expression, readers: Expression, inputs: str) -> str:
    """Counts the cells of a table's columns `inputs`. `readers` is the part of the plan that reads them."""
    monitor, dialect, table = nodes.config.monitor, nodes.dialect, MacroTable(variable)
    batch = ["batch_period", *segment_aliases(monitor.segments)]
    time = table.read(monitor.time, "time") if monitor.time else dialect("instant", dialect("present"))
    values = [
        period_of(time, monitor.period, dialect),
        *(table.read(name, "text") for name in monitor.segments),
    ]
    columns = [
        *aliased(values, batch),
        printed(call("insitu_inputs", readers, variable, Expression(inputs), [])),
    ]
    rows = select(columns, f"FROM {printed(call('insitu_aliasable', variable))} AS insitu_input")
    cells = printed(f"plan.monitoring.cells[{one_line(program)}]")
    counts = _staged(counts_sql(applied(program, rows, batch), cells, monitor.segments, dialect))
    return f"SELECT * FROM ({counts}) AS counted"


def _staged(sql: str) -> str:
    """Where the pieces of a wide model are too long for one statement together, each is stored first."""
    return f"{{% call insitu_stage_if(plan.monitoring.is_large) %}}{sql}{{% endcall %}}"
