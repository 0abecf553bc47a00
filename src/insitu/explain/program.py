"""The program of a plan that gives each row its contributions and its reasons."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from insitu.explain.chain import Chain
from insitu.explain.citing import ValueOf, citable
from insitu.explain.explanation import Contribution, Explanation, explain
from insitu.explain.ranking import Ranking, Results
from insitu.explain.settings import Reasons
from insitu.explain.shap_sql import add_shap_totals
from insitu.ir import Column, Graph, Input, Output
from insitu.model import Model
from insitu.model.plan import core_plan, planned_program
from insitu.sql.dialects import Dialect
from insitu.sql.plan import PROBLEM, RESULT, Plan, PlannedInput, PlannedOutput, PlannedProgram
from insitu.sql.program import lower

SETTINGS_COLUMN = "reasons_settings"


def reasons_program(
    model: Model, settings: Reasons, inputs: Sequence[PlannedInput], dialect: Dialect
) -> PlannedProgram:
    explanation = explain(model, settings.method)
    reasons = [citable(target.contributions, settings) for target in explanation.targets]
    shown = {
        part.column for own in reasons for each in own for part in each.text if isinstance(part, ValueOf)
    }
    values = {f"value_{n}": column for n, column in enumerate(model.inputs) if column.name in shown}
    graph = _graph(model, explanation, values)
    program = lower(graph, dialect)
    chain, aliases = Chain(program, dialect), program.outputs
    _add_contributions(chain, explanation, aliases)
    results: Results = {}
    columns = {column.name: (aliases[name], column) for name, column in values.items()}
    for number, (target, own) in enumerate(zip(explanation.targets, reasons, strict=True), 1):
        results |= {each.name: (each.name, "number") for each in (target.raw_score, target.base_value)}
        results |= Ranking(chain, own, settings, columns).cite(target, f"target_{number}_rank")
        results |= {each.name: (each.name, "number") for each in target.contributions}
    results[SETTINGS_COLUMN] = dialect("to_text", dialect.text(settings.digest)), "text"
    # dbt tells by the last alias whether a stored plan was made with today's settings.
    named = {name: f"r_{name}" for name in results} | {SETTINGS_COLUMN: settings.digest}
    outputs = tuple(PlannedOutput(name, named[name], family) for name, (_, family) in results.items())
    dropped = [column for column in chain.columns if column != PROBLEM]
    chain.add(RESULT, {named[name]: sql for name, (sql, _) in results.items()}, dropped=dropped)
    whole = replace(program, stages=chain.stages, text_bytes=chain.text_bytes, tree_splits=chain.cost)
    return replace(planned_program(whole, graph, inputs, dialect), outputs=outputs)


def _graph(model: Model, explanation: Explanation, values: Mapping[str, Column]) -> Graph:
    """Returns all that can be computed from a row alone."""
    nodes = {each.name: each.direct for each in explanation.sums if each.direct is not None}
    if explanation.leaves.leaves:
        nodes |= {f"bin_{number}": each.node for number, each in enumerate(explanation.leaves.bins)}
    nodes |= {name: Input(column.name) for name, column in values.items()}
    return model.graph.giving(Output(name, node) for name, node in nodes.items())


def _add_contributions(chain: Chain, explanation: Explanation, aliases: Mapping[str, str]) -> None:
    """Adds steps that end with each contribution under its own name."""
    leaves, dialect, kept = explanation.leaves, chain.dialect, set(chain.columns)
    bins = [aliases[f"bin_{number}"] for number in range(len(leaves.bins))] if leaves.leaves else []
    totals = add_shap_totals(chain, leaves, bins) if bins else {}

    def summed(each: Contribution) -> str:
        terms = [totals[n] + f" * {dialect.number(by)}" * (by != 1) for n, by in each.totals.items()]
        return " + ".join(terms if each.direct is None else [aliases[each.name], *terms]) or dialect.number(0)

    kept -= {aliases.get(each.name) for each in explanation.sums}
    dropped = [column for column in chain.columns if column not in kept]
    chain.add("contributions", {each.name: summed(each) for each in explanation.sums}, dropped=dropped)


def reasons_plan(model: Model, settings: Reasons, dialect: Dialect) -> Plan:
    """Returns a plan that gives reasons where another gives scores, for the Python runner."""
    plan = core_plan(model.graph, model.profile, model.version, dialect)
    return replace(plan, programs={"score": reasons_program(model, settings, plan.inputs, dialect)})
