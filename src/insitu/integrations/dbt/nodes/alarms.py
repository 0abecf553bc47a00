"""The node that tells `retrain: {when: ...}` of drift and of lost performance."""

from insitu.integrations.dbt.nodes.model_nodes import ModelNodes
from insitu.integrations.dbt.nodes.monitoring.performance import model_limits_sql
from insitu.integrations.dbt.nodes.properties import properties_file
from insitu.integrations.dbt.project import Files
from insitu.monitoring.drift import latest_drift_sql
from insitu.sql.query import union
from insitu.training.alarms import alarms_node


def alarm_files(nodes: ModelNodes) -> Files:
    """Returns `<name>__alarms`, which has a row where the test `no_drift` or `meets_limits` has any."""
    config, dialect, node = nodes.config, nodes.dialect, alarms_node(nodes.name)
    if not config.train or not config.train.retrain.when:
        return {}
    selects = [
        f"SELECT DISTINCT model_version, {dialect('to_text', dialect.text(alarm))} AS alarm\n"
        f"FROM ({_raised(nodes, alarm)}) AS raised"
        for alarm in dict.fromkeys(config.train.retrain.when)
    ]
    about = f"Whether {nodes.name} has drifted or missed a limit, which makes it due for training."
    folder = nodes.project.folder("model") / nodes.name
    return {
        folder / f"{node}.sql": nodes.model({"materialized": "table"}, union(selects)),
        folder / f"{node}.yml": properties_file({node: (about, {"alarm": "`drift` or `performance`."})}),
    }


def _raised(nodes: ModelNodes, alarm: str) -> str:
    """Returns the rows that raise an alarm, and refuses settings under which it could never be heard."""
    monitor, place = nodes.config.monitor, ("models", nodes.name, "train", "retrain", "when")
    check = monitor.drift if alarm == "drift" else monitor.labels and monitor.expect
    if not check:
        remedy = "Take out `drift: false`" if alarm == "drift" else "Add `labels`"
        raise nodes.project.error(place, f"{alarm} is not measured. {remedy} under `monitor`.")
    if check.severity == "error":
        key = "drift" if alarm == "drift" else "expect"
        message = f"`severity: error` under `monitor.{key}` stops the build before it can retrain. Remove it."
        raise nodes.project.error(place, message)
    if alarm == "drift":
        return f"{latest_drift_sql(nodes.table('drift'))} AND drifted"
    return model_limits_sql(nodes.config, nodes.table, nodes.dialect, only_missed=True)
