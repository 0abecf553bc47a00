"""The nodes that score today's input."""

from insitu.integrations.dbt.nodes.jinja import Expression, assigned, call, either, one_line, printed
from insitu.integrations.dbt.nodes.model_nodes import (
    ACTIVE_GUARDS,
    CAUSES,
    INPUT,
    PLAN,
    TIME_INPUTS,
    VERSION,
    ModelNodes,
    applied,
    kept,
    outputs,
    passing_rows,
    rows,
)
from insitu.sql.plan import PROBLEM, RESULT, THRESHOLD_COLUMN, Plan
from insitu.sql.scoring import CAUSE

_SCORED = f"FROM {RESULT}\nWHERE {PROBLEM} = 0"


def checked_node(nodes: ModelNodes) -> str:
    """A build's one read of the input. Later nodes all see these rows, already converted and hashed."""
    keep = Expression(f"({one_line(nodes.config.key + nodes.config.keep)} + {TIME_INPUTS}) | unique | list")
    return nodes.model(
        {"materialized": "table", **nodes.reporting("checked", "insitu_flagged > 0")},
        # `__computed` reads this node, which therefore must not depend on it.
        assigned(plan=f"{nodes.name}__bundle(computed=this)", input=nodes.live_input)
        + printed("insitu_tune()"),
        printed(call("insitu_rows", PLAN, INPUT, keep, ACTIVE_GUARDS, to_store=True)),
    )


def predictions_node(nodes: ModelNodes) -> str:
    config = nodes.config
    keep, source, carried_over = config.key + config.keep, passing_rows(config.key + config.keep), []
    preamble = [nodes.opening(), printed(call(f"{nodes.name}__gates", PLAN, INPUT))]
    if config.materialized == "incremental":
        preamble.append(
            assigned(previous=call("insitu_previous", PLAN, INPUT, config.key)) + nodes.joining_by_hash
        )
        source, unchanged = _incremental(nodes, source)
        carried_over = [either("previous", f"UNION ALL\n{unchanged}")]
    return nodes.model(
        {**config.config, "materialized": _kind(nodes)},
        *preamble,
        applied("score", source, [*kept(keep), "insitu_hash"], table=INPUT),
        _predictions(nodes),
        *carried_over,
        after=["rejected", *["volume"] * (config.guards.volume == "block")],
    )


def _predictions(nodes: ModelNodes) -> str:
    keep = nodes.config.key + nodes.config.keep
    columns = [nodes.named(keep), outputs("score", keep), *_threshold(nodes), VERSION]
    return _select(*columns, "insitu_hash AS input_hash") + _SCORED


def _threshold(nodes: ModelNodes) -> list[str]:
    """With this column, the history shows why one version gave two answers for the same inputs."""
    threshold, dialect = nodes.config.decision_threshold, nodes.dialect
    return [f"{dialect.number(threshold.value)} AS {THRESHOLD_COLUMN}"] if threshold else []


def _select(*columns: str) -> str:
    return "SELECT\n  " + ",\n  ".join(columns) + "\n"


def _incremental(nodes: ModelNodes, passing: str) -> tuple[str, str]:
    """Returns the rows to score, and a SELECT of the predictions whose key, inputs and version are unchanged.

    dbt then swaps the whole table in, so deleted and rejected keys go, and a failed run changes nothing.
    """
    key, keep = nodes.config.key, nodes.config.key + nodes.config.keep
    same = " AND ".join(
        ["insitu_hash = old_hash", *(f"{alias} = old_{n}" for n, alias in enumerate(kept(key), 1))]
    )
    current = f"FROM ({passing}) AS insitu_current"
    join = f"JOIN ({printed('previous.rows')}) AS insitu_previous ON {same}"
    # ClickHouse gives 0, not NULL, where an outer join finds nothing.
    changed = f"SELECT insitu_current.* {current}\n  LEFT {join}\n  WHERE COALESCE(old_found, 0) = 0"
    columns = [
        *kept(keep),
        printed("previous.outputs"),
        *_threshold(nodes),
        printed("plan.version_sql"),
        "insitu_hash",
    ]
    unchanged = f"SELECT {', '.join(columns)}\n{current}\nINNER {join}"
    return either("previous", changed, passing), unchanged


def rejected_node(nodes: ModelNodes) -> str:
    key = nodes.config.key
    shown = f"({CAUSES}) | map(attribute='alias') | select | unique | list"
    return nodes.model(
        {"materialized": _kind(nodes), **(nodes.reporting("rejected") if nodes.has_checked else {})},
        nodes.opening(),
        assigned(guards=call("insitu_guards", PLAN, INPUT)),
        applied("checks", rows(key), Expression(f"{[*kept(key), 'insitu_guard']} + {shown}"), table=INPUT),
        _select(nodes.named(key, "insitu_failed"), explained(nodes, CAUSES, "insitu_cause"), VERSION)
        + f"FROM (SELECT *, {CAUSE} AS insitu_cause FROM {RESULT}) AS insitu_failed\nWHERE insitu_cause <> 0",
    )


def explained(nodes: ModelNodes, causes: Expression, number: str) -> str:
    """Returns the columns reason, column_name and value, for the cause that the column `number` names."""
    return ",\n  ".join(
        f"{nodes.dialect('to_text', printed(call('insitu_case', causes, field, number)))} AS {field}"
        for field in ("reason", "column_name", "value")
    )


def prepared_node(nodes: ModelNodes, plan: Plan | None) -> str:
    """A view, or a table for a large `file:` model. It is empty where a champion is too large for a view."""
    key = nodes.config.key
    is_staged = plan is not None and "prepared" in plan.programs and len(plan.programs["prepared"].stages) > 1
    fits = "plan.programs.prepared is defined" + " and not plan.programs.prepared.stages[1:]" * (
        not is_staged
    )
    features = _select(nodes.named(key), outputs("prepared", key)) + _SCORED
    nothing = f"SELECT {nodes.named(key, 'insitu_rows')} FROM ({rows(key, [])}) AS insitu_rows WHERE 1 = 0"
    return nodes.model(
        {"materialized": "table" if is_staged else "view"},
        nodes.opening(live=not is_staged),
        *([printed("insitu_cleans_up()")] if is_staged else []),
        either(fits, f"\n{applied('prepared', rows(key, []), kept(key))}\n{features}\n", f"\n{nothing}\n"),
    )


def shadow_node(nodes: ModelNodes) -> str:
    """The challenger's predictions. No gate applies, and one that cannot read the input scores nothing."""
    keep = nodes.config.key + nodes.config.keep
    return nodes.model(
        {"materialized": "table"},
        nodes.opening("challenger", live=True),
        assigned(plan=call("insitu_if_readable", PLAN, INPUT)),
        applied("score", passing_rows(keep), [*kept(keep), "insitu_hash"], table=INPUT),
        _predictions(nodes),
    )


def _kind(nodes: ModelNodes) -> str:
    return "view" if nodes.config.materialized == "view" else "table"
