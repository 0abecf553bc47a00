"""The nodes that only grow: the history of predictions, of rejections, and of the input's size."""

from collections.abc import Sequence
from typing import Any

from insitu.integrations.dbt.nodes.configs import CHECKS_LOCATION, IF_RECORDING, append_only
from insitu.integrations.dbt.nodes.jinja import (
    BlockFile,
    Expression,
    assigned,
    call,
    either,
    named_block,
    one_line,
    plain_dialect,
    printed,
)
from insitu.integrations.dbt.nodes.model_nodes import INPUT, PLAN, TIME_INPUTS, ModelNodes, kept, rows
from insitu.scoring.history import changed_batch_sql, open_rows_repair, unrecorded_sql
from insitu.scoring.volume import ACCEPTING_VARIABLE, no_volume_sql, volume_sql
from insitu.sql.clauses import joined
from insitu.sql.dialects import Dialect
from insitu.sql.plan import VERSION_COLUMNS

THIS = printed("this")
# When this invocation began, in UTC.
STARTED_AT = printed(
    call("insitu_sql", "to_timestamp", call("run_started_at.strftime", "'%Y-%m-%d %H:%M:%S.%f'"))
)
_RECORDED, _AS_IS = printed("recorded"), Expression("as_is")


def history_node(nodes: ModelNodes) -> str:
    """A snapshot where the engine has them, and otherwise a model that adds the same rows and ends none."""
    config, dialect, plain = nodes.config, nodes.dialect, plain_dialect(nodes.dialect)
    # A row that moves to another period or segment is another prediction, even with the same inputs.
    monitored = [name for name in config.monitor.columns if name.lower() not in map(str.lower, config.key)]
    identifying, is_snapshot = [*config.key, *monitored], "keeps_snapshots" in dialect.traits
    added = [
        time_column("predicted_at", plain),
        *([] if is_snapshot else _snapshot_columns(config.key, plain)),
    ]
    keep = [*config.key, *config.keep]
    scored = Expression("scored")
    opening = nodes.opening() + assigned(
        as_is=f"{one_line(config.key)} + {TIME_INPUTS}", scored=call("insitu_table", nodes.ref("predictions"))
    )
    opening += printed("insitu_tune()") + nodes.joining_by_hash
    # dbt would find the unchanged rows too, but only after it has gathered all their columns.
    changed = printed(call("insitu_unless_open", scored, [*identifying, *VERSION_COLUMNS]))
    source = changed if is_snapshot else nodes.table("predictions")
    real = call("insitu_real_columns", PLAN, scored, [*keep, *VERSION_COLUMNS], INPUT, _AS_IS)
    columns = Expression(f"{real}\n    + {one_line(added)}")
    repair = open_rows_repair(list(map(plain.identifier, config.key))) if is_snapshot else None
    key = list(map(dialect.identifier, config.key))
    same_row = " AND ".join(
        f"insitu_input.{column} = {alias}" for column, alias in zip(key, kept(key), strict=True)
    )
    recorded = f"""{growing_select(source, columns, identifying, not is_snapshot, repair)}
-- An input row that has changed since it was scored is not the one that the model saw, so it is left out.
LEFT JOIN ({rows(_AS_IS, [])}) AS insitu_current
  ON insitu_input.input_hash = insitu_hash AND {same_row}"""
    if not is_snapshot:
        compared = [*VERSION_COLUMNS, *map(dialect.identifier, monitored)]
        unrecorded = unrecorded_sql(_RECORDED, THIS, key, compared)
        return nodes.model(append_only(dialect), opening, appended(recorded, unrecorded))
    settings = {
        "strategy": "check",
        "unique_key": list(map(plain.identifier, config.key)),
        "check_cols": [*VERSION_COLUMNS, *map(plain.identifier, monitored)],
        "hard_deletes": "ignore",
        **CHECKS_LOCATION,
        "post_hook": _granting(nodes),
    }
    body = nodes.model(settings, opening, recorded).rstrip()
    return BlockFile(f"{{% snapshot {nodes.name}__history %}}", body, "{% endsnapshot %}")


def _granting(nodes: ModelNodes) -> str:
    """Returns a hook that gives the snapshot the predictions' grants, since `models:` does not reach it.

    Grants under `snapshots:` in dbt_project.yml were chosen for it, and stand alone unless the entry has any.
    """
    node = f"graph.nodes['model.' ~ model.package_name ~ '.{nodes.name}__predictions']"
    has_own = "grants" in nodes.config.config
    granted = call("apply_grants", Expression("this"), Expression(f"{node}.config.grants"), not has_own)
    return f"{{% do {granted} if execute" + " and not config.get('grants')" * (not has_own) + " %}"


def time_column(name: str, dialect: Dialect, sql: str = "insitu_started_at") -> dict[str, Any]:
    """Returns a timestamp column for `insitu_growing_columns`."""
    return {"name": name, "family": "timestamp", "type": dialect("timestamp_type"), "sql": sql}


def _snapshot_columns(key: Sequence[str], dialect: Dialect) -> list[dict[str, Any]]:
    """Returns the columns that dbt adds to a snapshot. No row is ever updated, so dbt_valid_to stays NULL."""
    parts = ["insitu_started_at", *(f"insitu_input.{dialect.identifier(name)}" for name in key)]
    identity = dialect("md5", joined([dialect("to_text", part) for part in parts], "|", dialect))
    return [
        {"name": "dbt_scd_id", "family": "text", "sql": identity},
        time_column("dbt_updated_at", dialect),
        time_column("dbt_valid_from", dialect),
        time_column("dbt_valid_to", dialect, dialect("to_timestamp", "NULL")),
    ]


def rejections_node(nodes: ModelNodes) -> str:
    key, dialect = nodes.config.key, nodes.dialect
    rejected = call("insitu_table", nodes.ref("rejected"))
    columns = Expression(f"{rejected}.columns + {one_line([time_column('rejected_at', dialect)])}")
    recorded = growing_select(nodes.table("rejected"), columns, key)
    compared = [*map(dialect.identifier, key), "reason", "value", "model_version"]
    changed = changed_batch_sql(_RECORDED, THIS, compared, "rejected_at")
    return nodes.model(append_only(dialect), appended(recorded, changed))


def growing_select(relation: str, *arguments: Any) -> str:
    """Selects a relation's rows in the shape of the node's own table. See `insitu_growing_columns`."""
    return f"""SELECT {printed(call("insitu_growing_columns", *arguments))}
FROM (SELECT *, {STARTED_AT} AS insitu_started_at FROM {relation} WHERE {IF_RECORDING}) AS insitu_input"""


def appended(recorded: str, unrecorded: str) -> str:
    """Selects all of `recorded` in a first build, and later only what `unrecorded` picks from it."""
    return f"{named_block('recorded', recorded)}\n{either('is_incremental()', unrecorded, _RECORDED)}"


def volume_node(nodes: ModelNodes) -> str:
    guards, dialect = nodes.config.guards, nodes.dialect
    accepted = assigned(
        accepted=f"'TRUE' if {call('insitu_var_names', ACCEPTING_VARIABLE, nodes.name)} else 'FALSE'"
    )
    earlier = either("is_incremental()", THIS, no_volume_sql(dialect))
    counted = printed(f"{nodes.checked_input}.relation")
    sql = volume_sql(counted, earlier, STARTED_AT, printed("accepted"), guards.max_shrink, dialect)
    return nodes.model(append_only(dialect), accepted, f"{sql} AND {IF_RECORDING}")
