"""The program of a plan that gives each row its contributions and its reasons."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce

from insitu.explain.chain import Chain
from insitu.explain.citing import Reason, ValueOf, citable
from insitu.explain.explanation import Contribution, ExplainedTarget, Explanation, explain
from insitu.explain.settings import Reasons
from insitu.explain.shap_sql import add_shap_totals
from insitu.explain.shown_values import shown_sql
from insitu.ir import Column, Graph, Input, Output
from insitu.ir.graph import ColumnKind
from insitu.model import Model
from insitu.model.plan import core_plan, planned_program
from insitu.sql.dialects import Dialect
from insitu.sql.plan import PROBLEM, RESULT, Plan, PlannedInput, PlannedOutput, PlannedProgram
from insitu.sql.program import lower
from insitu.sql.reading import Family

SETTINGS_COLUMN = "reasons_settings"

_Results = dict[str, tuple[str, Family]]
"""The SQL and the family of each output."""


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
    results: _Results = {}
    columns = {column.name: (aliases[name], column) for name, column in values.items()}
    for target, own in zip(explanation.targets, reasons, strict=True):
        results |= {each.name: (each.name, "number") for each in (target.raw_score, target.base_value)}
        results |= _Ranking(chain, target, own, settings).cited(columns)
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


class _Ranking:
    """Picks a target's largest reasons. A pick is a reason's number from 1, or 0 once none counts."""

    def __init__(self, chain: Chain, target: ExplainedTarget, reasons: Sequence[Reason], settings: Reasons):
        self._chain, self._dialect, self._settings = chain, chain.dialect, settings
        self._suffix, self._reasons = target.suffix, list(enumerate(reasons, 1))
        self._ranks = range(1, 1 + min(settings.top, len(target.contributions)))

    def cited(self, values: Mapping[str, tuple[str, Column]]) -> _Results:
        """Adds the steps that pick, and returns the outputs. `values` has each input's column."""
        dialect, results = self._dialect, _Results()
        for rank, pick in zip(self._ranks, self._picks(), strict=True):
            name = f"reason{self._suffix}_{rank}"
            results[name] = self._chosen(pick, [dialect.text(each.name) for _, each in self._reasons])
            results[f"{name}_text"] = self._described(pick, values)
            if self._settings.codes:
                codes = [dialect.text(each.code) if each.code else "NULL" for _, each in self._reasons]
                results[f"{name}_code"] = self._chosen(pick, codes)
            sums = [_sum(each) for _, each in self._reasons]
            results[f"{name}_contribution"] = self._chosen(pick, sums, "number")
        return results

    def _picks(self) -> list[str]:
        chain, zero, picks = self._chain, self._dialect.number(0), list[str]()
        if not self._reasons:
            return ["0" for _ in self._ranks]
        size = {"any": "ABS({})", "up": "({})", "down": "-({})"}[self._settings.direction]
        sizes = [f"COALESCE({size.format(_sum(each))}, {zero})" for _, each in self._reasons]
        for rank in self._ranks:
            name = f"rank{self._suffix}_{rank}"
            own = {f"{name}_size_{number}": sql for number, sql in enumerate(sizes, 1)}
            earlier = [
                column
                for column in chain.columns
                if column.startswith(f"rank{self._suffix}_{rank - 1}_size_")
            ]
            chain.add(f"{name}_sizes", own, dropped=earlier)
            # The zero comes first, so that it wins where no reason counts.
            cases = " ".join(f"WHEN {sql} THEN {number}" for number, sql in enumerate([zero, *own]))
            picks.append(pick := f"{name}_pick")
            chain.add(
                name, {pick: f"CASE GREATEST({zero}, {', '.join(own)}) {cases} ELSE 0 END"}, cost=len(own)
            )
            sizes = [f"CASE WHEN {pick} = {n} THEN {zero} ELSE {sql} END" for n, sql in enumerate(own, 1)]
        return picks

    def _chosen(self, pick: str, choices: Sequence[str], family: Family = "text") -> tuple[str, Family]:
        cases = " ".join(f"WHEN {number} THEN {sql}" for number, sql in enumerate(choices, 1))
        cast = "to_text" if family == "text" else "to_double"
        return self._dialect(cast, f"CASE {pick} {cases} END" if cases else "NULL"), family

    def _described(self, pick: str, values: Mapping[str, tuple[str, Column]]) -> tuple[str, Family]:
        """Adds a step that fetches the picked reason's values, so that only those are turned into text."""
        dialect, holders, texts = self._dialect, dict[tuple[ColumnKind, int], dict[int, str]](), []
        for number, reason in self._reasons:
            parts = []
            for part in reason.text:
                if isinstance(part, str):
                    parts.append(dialect.text(part))
                    continue
                alias, column = values[part.column]
                place = sum(number in held for (kind, _), held in holders.items() if kind == column.kind)
                holders.setdefault((column.kind, place), {})[number] = alias
                parts.append(f"{pick}_{column.kind}_{place}_shown")
            texts.append(reduce(lambda left, right: dialect("concat", left, right), parts))
        fetched, shown = {}, {}
        for (kind, place), held in holders.items():
            name = f"{pick}_{kind}_{place}"
            fetched[name] = f"CASE {pick} {' '.join(f'WHEN {n} THEN {sql}' for n, sql in held.items())} END"
            shown[f"{name}_shown"] = shown_sql(name, kind, dialect)
        if holders:
            self._chain.add(f"{pick}_values", fetched, cost=len(texts))
            self._chain.add(f"{pick}_texts", shown, dropped=list(fetched))
        return self._chosen(pick, texts)


def _sum(reason: Reason) -> str:
    return " + ".join(each.name for each in reason.contributions)


def reasons_plan(model: Model, settings: Reasons, dialect: Dialect) -> Plan:
    """Returns a plan that gives reasons where another gives scores, for the Python runner."""
    plan = core_plan(model.graph, model.profile, model.version, dialect)
    return replace(plan, programs={"score": reasons_program(model, settings, plan.inputs, dialect)})
