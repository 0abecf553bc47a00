"""The nodes of `history: {keep: ...}`, which delete old predictions and keep the figures made from them.

A monitoring node whose rows would be lost is renamed `recent_...`. Under its own name goes one that adds what
`past_...` has copied, so all that read it see no difference.
"""

from collections.abc import Mapping

from insitu.config.history import History
from insitu.integrations.dbt.nodes.configs import IF_RECORDING, append_only
from insitu.integrations.dbt.nodes.jinja import (
    Expression,
    assigned,
    call,
    call_block,
    literal,
    named_block,
    plain_dialect,
    printed,
)
from insitu.integrations.dbt.nodes.model_nodes import ModelNodes
from insitu.integrations.dbt.nodes.monitoring.tables import TABLE, MacroTable, earlier
from insitu.integrations.dbt.nodes.properties import Description, properties_file
from insitu.integrations.dbt.nodes.scoring.history import STARTED_AT, growing_select
from insitu.integrations.dbt.project import Files
from insitu.scoring.retention import (
    Log,
    Retention,
    archived_periods_sql,
    closing_labels_sql,
    closing_sql,
    expired_sql,
    row_id,
    unarchived_sql,
    with_past_sql,
    without_rematched_sql,
)
from insitu.scoring.volume import latest_volume_sql
from insitu.sql.query import select, union

# The nodes that have figures by version and period.
_ARCHIVED = ("performance", "calibration")
# Each log's time, the node that has today's rows, and what besides the key its rows follow each other by.
_LOGS = {
    "history": ("predicted_at", "predictions", ()),
    "shadow_log": ("predicted_at", "shadow", ("model_version",)),
    "rejections": ("rejected_at", "rejected", ()),
    "reasons_log": ("explained_at", "predictions", ()),
}
_JUDGED_LOGS = ("history", "shadow_log")
_ABOUT = {
    "pruned": "How many rows each build deleted from each table, under `history.keep`.",
    "closed_periods": "Each version's periods whose figures are final, and whose predictions may be deleted.",
    "closed_labels": "Digests of the labels of closed periods, so that none is matched a second time.",
    "recent": "What the recorded predictions give. Read the node without `recent_` instead.",
    "past": "The figures of closed periods, as they were before their predictions were deleted.",
}


def retention_files(nodes: ModelNodes, files: Files) -> Files:
    """Returns the further files of a model that has the `files` so far, and replacements for some."""
    config, dialect, history = nodes.config, nodes.dialect, nodes.config.history
    if not history or not history.keep:
        return {}
    folder, prefix = nodes.project.folder("model") / nodes.name, f"{nodes.name}__"
    own = {path.stem.removeprefix(prefix): text for path, text in files.items() if path.parent == folder}
    horizon = f"({dialect('instant', STARTED_AT)} - {history.keep_micros})"
    retention = Retention(config.key, config.monitor.time, config.monitor.period, horizon, dialect)
    logs = [log for log in _LOGS if log in own or log == "history"]
    archived = [node for node in _ARCHIVED if node in own]
    models = _closing(nodes, own, logs, retention, history) if archived else {}
    for node in archived:
        models |= {
            f"recent_{node}": own[node],
            f"past_{node}": _past(nodes, node),
            node: _with_past(nodes, node),
        }
    models["pruned"] = _pruned(nodes, logs, archived, retention)
    described: dict[str, Description] = {
        prefix + node: (_ABOUT.get(node) or _ABOUT[node.partition("_")[0]], {})
        for node in models
        if node not in own
    }
    texts = {folder / f"{prefix}{node}.sql": text for node, text in models.items()}
    return texts | {folder / f"{prefix}retention.yml": properties_file(described)}


def _opening(nodes: ModelNodes, *read: str) -> str:
    """Sets `plan`, and a variable for each of these nodes' tables."""
    tables = {node: call("insitu_table", nodes.ref(node)) for node in read}
    return assigned(plan=call(f"{nodes.name}__bundle"), **tables)


def _columns(variable: str) -> str:
    return f"{variable}.columns | map(attribute='quoted') | join(', ')"


def _closing(
    nodes: ModelNodes, own: Mapping[str, str], logs: list[str], retention: Retention, history: History
) -> dict[str, str]:
    config, appending = nodes.config, append_only(nodes.dialect)
    labels_recur = bool("labels" in own or (config.monitor.labels and config.monitor.labels.time))
    # A key that holds the time has only one row, so its label cannot fall to another.
    may_rematch = not labels_recur and (config.monitor.time or "").lower() not in map(str.lower, config.key)
    judged, recorded = "recent_" * may_rematch + "outcomes", [log for log in logs if log in _JUDGED_LOGS]
    outcomes, opening = MacroTable(judged), _opening(nodes, judged)
    tables = list(map(MacroTable, recorded))
    periods = closing_sql(tables, outcomes, retention, history.wait_micros, labels_recur, earlier)
    models = {
        "closed_periods": nodes.model(
            appending, _opening(nodes, judged, *recorded), f"{periods} AND {IF_RECORDING}"
        )
    }
    if not may_rematch:
        return models
    labels = closing_labels_sql(outcomes, nodes.table("closed_periods"), retention, earlier)
    unclosed = without_rematched_sql(
        outcomes, printed(_columns(judged)), nodes.table("closed_labels"), retention
    )
    return models | {
        judged: own["outcomes"],
        "closed_labels": nodes.model(appending, opening, f"{labels} AND {IF_RECORDING}"),
        "outcomes": nodes.model(TABLE, opening, unclosed),
    }


def _past(nodes: ModelNodes, node: str) -> str:
    recent = f"recent_{node}"
    new = unarchived_sql(
        nodes.table(recent), nodes.table("closed_periods"), earlier(nodes.ref(recent)), nodes.dialect
    )
    columns = Expression(f"{call('insitu_table', nodes.ref(recent))}.columns")
    return nodes.model(append_only(nodes.dialect), growing_select(f"({new}) AS insitu_new", columns, []))


def _with_past(nodes: ModelNodes, node: str) -> str:
    """A past figure gets the role that its version has today."""
    recent, dialect = f"recent_{node}", plain_dialect(nodes.dialect)
    roles = {"champion": "plan"}
    if nodes.config.shadow:
        roles["challenger"] = call(f"{nodes.name}__bundle", "challenger")
    cases = " ".join(f"WHEN {printed(f'{plan}.version_sql')} THEN '{role}'" for role, plan in roles.items())
    role = named_block("role", dialect("to_text", f"CASE model_version {cases} ELSE 'former' END"))
    with_role = f"{_columns(recent)} | replace({literal(dialect.identifier('version_role'))}, role)"
    sql = with_past_sql(
        nodes.table(recent),
        nodes.table(f"past_{node}"),
        printed(_columns(recent)),
        printed(with_role),
        nodes.dialect,
    )
    return nodes.model(TABLE, _opening(nodes, recent), role, sql)


def _pruned(nodes: ModelNodes, logs: list[str], archived: list[str], retention: Retention) -> str:
    """Stores which rows have expired, deletes those, and records how many they were."""
    dialect, statements, counts = nodes.dialect, [], []
    pairs = [(nodes.table(f"recent_{node}"), nodes.table(f"past_{node}")) for node in archived]
    periods = archived_periods_sql(nodes.table("closed_periods"), pairs, dialect) if archived else None
    for log in logs:
        recorded_at, current, within = _LOGS[log]
        rows = Log(MacroTable(log), recorded_at, MacroTable(current), within)
        sql = expired_sql(rows, retention, _input_is_whole(nodes), periods if log in _JUDGED_LOGS else None)
        expired = f"expired_{log}"
        is_listed = f"{row_id(nodes.config.key, recorded_at, plain_dialect(dialect))} IN ("
        deletion = call(
            "insitu_delete", f"{nodes.name}__{log}", Expression(f"{literal(is_listed)} ~ {expired} ~ ')'")
        )
        statements += [
            named_block(expired, call_block("insitu_stage_if(true)", f"{sql} AND {IF_RECORDING}")),
            f"{{%- do {deletion} %}}",
        ]
        counts.append(
            f"SELECT {dialect('to_text', dialect.text(log))} AS node, "
            f"{dialect('to_integer', 'COUNT(*)')} AS row_count FROM ({printed(expired)}) AS expired"
        )
    read = dict.fromkeys([*logs, *(_LOGS[log][1] for log in logs)])
    columns = [f"{STARTED_AT} AS pruned_at", "node", "row_count"]
    counted = select(columns, f"FROM (\n{union(counts)}\n) AS counted WHERE row_count > 0")
    return nodes.model(append_only(dialect), _opening(nodes, *read), *statements, counted)


def _input_is_whole(nodes: ModelNodes) -> str:
    """Returns a condition that fails after a bad load, when a missing key has not really left."""
    conditions = [f"(SELECT COUNT(*) FROM {nodes.table('predictions')}) > 0"]
    if nodes.config.guards.volume != "ignore":
        conditions.append(
            f"(SELECT COUNT(*) FROM ({latest_volume_sql(nodes.table('volume'))}) AS latest WHERE shrunk) = 0"
        )
    return " AND ".join(conditions)
