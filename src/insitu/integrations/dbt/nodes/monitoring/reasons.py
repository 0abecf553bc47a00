"""The nodes that give each prediction its reasons and keep them, and the macro that explains any relation."""

from insitu.explain.program import SETTINGS_COLUMN
from insitu.explain.settings import Reasons
from insitu.integrations.dbt.nodes.configs import append_only
from insitu.integrations.dbt.nodes.jinja import (
    Expression,
    assigned,
    call,
    either,
    literal,
    macro,
    one_line,
    printed,
    returning,
)
from insitu.integrations.dbt.nodes.model_nodes import (
    INPUT,
    PLAN,
    VERSION,
    ModelNodes,
    applied,
    kept,
    outputs,
    passing_rows,
)
from insitu.integrations.dbt.nodes.monitoring.tables import TABLE
from insitu.integrations.dbt.nodes.scoring.history import THIS, appended, growing_select, time_column
from insitu.integrations.dbt.project import Files
from insitu.scoring.history import unrecorded_sql
from insitu.sql.plan import PROBLEM, RESULT, VERSION_COLUMNS

EXPLAINED_AT = "explained_at"


def reasons_models(nodes: ModelNodes, reasons: Reasons) -> dict[str, str]:
    if nodes.config.runtime == "python":
        raise nodes.project.error(
            ("models", nodes.name, "reasons"),
            "reasons are computed in SQL, so they cannot go with `runtime: python`. Remove one of the two.",
        )
    log = {"reasons_log": _log_model(nodes)} if nodes.config.history else {}
    return {"reasons": _reasons_model(nodes, reasons), **log}


def explain_macro(nodes: ModelNodes, reasons: Reasons) -> Files:
    name, config = nodes.name, nodes.config
    plan = call("insitu_with_reasons", Expression(f"bundle or {name}__bundle()"), reasons.digest)
    explained = call("insitu_score", plan, call("insitu_table", Expression("relation")), Expression("keep"))
    text = macro(
        f"{name}__explain(relation, keep={literal(config.key)}, bundle=none)",
        "Explains any relation or CTE: the `keep` columns, the reasons, the contributions and model_version.",
        f"    {{%- do insitu_require_engine() %}}\n{returning(explained)}",
    )
    return {nodes.project.folder("macro") / "models" / f"{name}__explain.sql": text}


def _reasons_model(nodes: ModelNodes, reasons: Reasons) -> str:
    """A row whose key, inputs, version and settings are unchanged is copied from the table as it stands."""
    key = nodes.config.key
    same = [
        "insitu_hash = old_hash",
        *(f"{alias} = old_{number}" for number, alias in enumerate(kept(key), 1)),
    ]
    # The settings' digest is the last of the outputs.
    digest = printed("previous.outputs.split(', ')[-1]")
    stored = (
        f"SELECT * FROM ({printed('previous.rows')}) AS insitu_stored WHERE {digest} = '{reasons.digest}'"
    )
    join = f"JOIN ({stored}) AS insitu_previous ON {' AND '.join(same)}"
    current = f"FROM ({passing_rows(key)}) AS insitu_current"
    # ClickHouse gives 0, not NULL, where an outer join finds nothing.
    changed = f"SELECT insitu_current.* {current}" + either(
        "previous", f"\n  LEFT {join}\n  WHERE COALESCE(old_found, 0) = 0"
    )
    copied = [*kept(key), printed("previous.outputs"), printed("plan.version_sql"), "insitu_hash"]
    # A misspelt name would otherwise leave a barred column to be cited.
    named = [f"{{%- do {call('insitu_require', INPUT, reasons.columns)} %}}"] if reasons.columns else []
    return nodes.model(
        TABLE,
        nodes.opening(),
        *named,
        assigned(plan=call("insitu_with_reasons", PLAN, reasons.digest)),
        assigned(previous=call("insitu_previous", PLAN, INPUT, key)) + nodes.joining_by_hash,
        applied("score", changed, [*kept(key), "insitu_hash"], table=INPUT),
        f"SELECT {nodes.named(key)}, {outputs('score', key)}, {VERSION}, insitu_hash AS input_hash",
        f"FROM {RESULT} WHERE {PROBLEM} = 0",
        either("previous", f"UNION ALL SELECT {', '.join(copied)} {current}\n  INNER {join}"),
        after=["predictions"],
    )


def _log_model(nodes: ModelNodes) -> str:
    key, dialect = nodes.config.key, nodes.dialect
    reasons = call("insitu_table", nodes.ref("reasons"))
    columns = Expression(f"{reasons}.columns + {one_line([time_column(EXPLAINED_AT, dialect)])}")
    quoted, compared = list(map(dialect.identifier, key)), [*VERSION_COLUMNS, SETTINGS_COLUMN]
    unrecorded = unrecorded_sql(printed("recorded"), THIS, quoted, compared, EXPLAINED_AT)
    recorded = growing_select(nodes.table("reasons"), columns, key)
    return nodes.model(append_only(dialect), appended(recorded, unrecorded))
