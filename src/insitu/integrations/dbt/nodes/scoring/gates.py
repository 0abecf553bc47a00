"""The macro `<name>__gates`, which the predictions call before they replace anything."""

from insitu.config.training_settings import feature_summaries
from insitu.integrations.dbt.nodes.jinja import (
    BlockFile,
    Expression,
    assigned,
    call,
    macro,
    printed,
    returning,
)
from insitu.integrations.dbt.nodes.model_nodes import (
    CAUSES,
    INPUT,
    PLAN,
    ModelNodes,
    applied,
    read,
    rows,
    stop_if,
)
from insitu.scoring.definitions_gate import features_gate, positive_gate
from insitu.scoring.gates import empty_gate, key_gate, rejection_gate
from insitu.scoring.volume import volume_gate

_RELATION = printed("input.relation")


def gates_macro(nodes: ModelNodes) -> BlockFile:
    about = "Each query here stops the build if it finds a row, and the predictions stay as they were."
    lines = [assigned(guards=call("insitu_guards", PLAN, INPUT)), *_gates(nodes), returning("''")]
    return macro(f"{nodes.name}__gates(plan, input)", about, "\n".join(lines))


def _gates(nodes: ModelNodes) -> list[str]:
    config, dialect, name = nodes.config, nodes.dialect, nodes.name
    table, guards = nodes.project.table_name(config.input), config.guards
    checked = applied("checks", rows([]), ["insitu_guard"], alone=True)
    reason = printed(call("insitu_case", CAUSES, "reason"))
    blocking = printed(call("insitu_case", call("insitu_guards", PLAN, INPUT, ["block"]), "reason"))
    columns, shown = ([read(INPUT, column, reader) for column in config.key] for reader in (None, "text"))
    # Where this build has found no rejected row among the same rows, there is no need to count them.
    none_rejected = f"{call('insitu_seen', name)}.get('rejected') == 'none'"
    gates = [
        *([] if config.file else _definition_gates(nodes)),
        *([] if guards.allow_empty else [stop_if(empty_gate(_RELATION, table, dialect))]),
        stop_if(
            rejection_gate(checked, reason, blocking, name, table, guards.max_rejected, dialect),
            when=Expression(f"not (input.get('flagged') and {none_rejected})"),
        ),
        stop_if(key_gate(config.key, columns, shown, _RELATION, table, dialect)),
    ]
    if guards.volume == "block":
        gate = volume_gate(_RELATION, nodes.table("volume"), name, table, guards.max_shrink, dialect)
        applies = f"execute and not insitu_is_partial() and {call('load_relation', nodes.ref('volume'))}"
        gates.append(stop_if(gate, when=Expression(applies)))
    return gates


def _definition_gates(nodes: ModelNodes) -> list[str]:
    """Returns the gates that compare a version's recorded definitions with those of insitu.yml."""
    project, positive = nodes.project, nodes.config.positive
    tables = feature_summaries(project.config.features, project.root)
    today = {name: table.definitions for name, table in tables.items()}
    record, version = printed("definitions.render()"), printed("plan.version_sql")
    gates = [features_gate(record, version, today, nodes.name, nodes.dialect)] if today else []
    if positive is not None:
        gates.append(positive_gate(record, version, positive, nodes.name, nodes.dialect))
    is_built = Expression("execute and load_relation(definitions)")
    return gates and [
        assigned(definitions=nodes.ref("definitions")),
        *(stop_if(gate, when=is_built) for gate in gates),
    ]
