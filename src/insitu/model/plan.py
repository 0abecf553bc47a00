"""The core of a model's plan: how its inputs are read, and the program that scores them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from insitu.ir import Graph, Output, by_target
from insitu.ir.consistency import is_text
from insitu.model.columns import input_readers
from insitu.model.profile import Profile
from insitu.names import snake_case
from insitu.sql.clauses import joined
from insitu.sql.dialects import Dialect
from insitu.sql.lowering import label_sql
from insitu.sql.plan import (
    HISTORY_COLUMNS,
    RESULT,
    REVISION,
    VERSION_COLUMNS,
    Cause,
    Guard,
    Plan,
    PlannedInput,
    PlannedOutput,
    PlannedProgram,
    Rule,
)
from insitu.sql.program import RESERVED_BYTES, Program, lower
from insitu.sql.reading import Family, unparsed_reader


def core_plan(
    graph: Graph, profile: Profile | None, version: str, dialect: Dialect, part: Graph | None = None
) -> Plan:
    """Returns a plan with the program `score`, whose only guards are those against text that is no number.

    With `part`, the program computes only that part of the graph.
    """
    names, readers = input_readers(graph, profile, dialect)
    inputs, graph = planned_inputs(graph, names), part or graph
    numeric = [each for each in inputs if each.kind in ("number", "boolean")]
    readers |= {f"unparsed {each.reader}": unparsed_reader(readers[each.reader], dialect) for each in numeric}
    guards = [
        guard_of(number, each, "type", f"is not a {each.kind}", f"text_{each.alias} IS NOT NULL", dialect)
        for number, each in enumerate(numeric, 1)
    ]
    program = lower(graph, dialect)
    before, _, after = dialect("hash_row", "\0").partition("\0")
    hashed = [dialect("hashable_text", each.alias) if each.kind == "text" else each.alias for each in inputs]
    # A later revision may answer otherwise, so rows that an earlier one scored must count as changed.
    hashed += [dialect("to_integer", str(REVISION))] * (REVISION > 1)
    parts = "".join(dialect("hash_separator") + dialect("hash_part", part) for part in hashed)
    return Plan(
        version=version,
        version_sql=dialect("to_text", dialect.text(version)),
        inputs=inputs,
        readers=readers,
        programs={"score": planned_program(program, graph, inputs, dialect)},
        guards=tuple(guards),
        checks=check_causes(program, inputs, dialect),
        hashed=(before, parts + after),
    )


def planned_inputs(graph: Graph, readers: Mapping[str, str]) -> tuple[PlannedInput, ...]:
    """`readers` has the name of each input's reader."""
    # The history has these columns too, so an input of such a name is recorded under another.
    taken = {*(output.name.lower() for output in graph.outputs), *HISTORY_COLUMNS, *VERSION_COLUMNS}
    inputs = []
    for number, column in enumerate(graph.inputs, 1):
        recorded_as = column.name + "__input" * (column.name.lower() in taken)
        taken.add(recorded_as.lower())
        alias = f"in_{number}_{snake_case(column.name)}".rstrip("_")
        inputs.append(PlannedInput(column.name, column.kind, alias, readers[column.name], recorded_as))
    return tuple(inputs)


def planned_program(
    program: Program, graph: Graph, inputs: Sequence[PlannedInput], dialect: Dialect
) -> PlannedProgram:
    """`program` is `graph` lowered, and reads some of the `inputs`."""
    aliases = {each.name: each.alias for each in inputs}
    first_stage = sum(len(cte.sql().encode(errors="replace")) for cte in program.stages[0])
    outputs = [
        PlannedOutput(output.name, program.outputs[output.name], output_family(output, graph))
        for output in graph.outputs
    ]
    return PlannedProgram(
        source=tuple(f"{aliases[column.name]} AS {alias}" for column, alias in program.inputs.items()),
        stages=program.stages,
        outputs=with_decision(outputs, graph.outputs, dialect),
        room=dialect.budget.text_bytes - RESERVED_BYTES // 2 - first_stage,
        text_bytes=program.text_bytes,
        tree_splits=program.tree_splits,
        optional_cuts=program.optional_cuts,
    )


def with_decision(
    planned: Sequence[PlannedOutput], outputs: Sequence[Output], dialect: Dialect
) -> tuple[PlannedOutput, ...]:
    """Lets a model's only prediction follow a threshold, if it has two classes and a probability."""
    targets, by_name = by_target(outputs), {output.name: output for output in planned}
    if len(targets) == 1 and len(targets[0].prediction.labels or ()) == 2 and targets[0].probabilities:
        prediction, probability = (
            by_name[targets[0].prediction.name],
            by_name[targets[0].probabilities[-1].name],
        )
        negative, positive = (label_sql(label, dialect) for label in targets[0].prediction.labels or ())
        # The last branch is never taken. It gives the column the type that it has with no threshold.
        decision = (
            f"CASE WHEN {RESULT}.{probability.alias} >= ",
            f" THEN {positive} WHEN {RESULT}.{probability.alias} < ",
            f" THEN {negative} ELSE {RESULT}.{prediction.alias} END",
        )
        by_name[prediction.name] = replace(prediction, decision=decision)
    return tuple(by_name.values())


def output_family(output: Output, graph: Graph) -> Family:
    families: dict[type, Family] = {bool: "boolean", int: "integer", str: "text"}
    if output.labels:
        return families.get(type(output.labels[0]), "number")
    return "text" if is_text(output.node, graph) else "number"


def check_causes(program: Program, inputs: Sequence[PlannedInput], dialect: Dialect) -> tuple[Cause, ...]:
    """Returns a cause for each of the library's own checks. A check of one column shows its value."""
    aliases: dict[tuple[str, ...], str] = {(each.name,): each.alias for each in inputs}
    shown: dict[tuple[str, ...], str] = {(each.name,): _as_text(each, dialect) for each in inputs}
    return tuple(
        Cause(
            -number,
            dialect.text(check.reason),
            dialect.text(", ".join(check.columns)),
            shown.get(check.columns, dialect("to_text", "NULL")),
            aliases.get(check.columns),
        )
        for number, check in enumerate(program.checks, 1)
    )


def guard_of(
    number: int, tested: PlannedInput, rule: Rule, problem: str, condition: str, dialect: Dialect
) -> Guard:
    """The `type` guard applies only to a column that holds text, and shows that text."""
    alias = f"text_{tested.alias}" if rule == "type" else tested.alias
    return Guard(
        number=number,
        reason=dialect.text(f"{tested.name} {problem}"),
        column_name=dialect.text(tested.name),
        value=dialect("to_text", alias) if rule == "type" else _as_text(tested, dialect),
        alias=alias,
        input=tested.name,
        rule=rule,
        condition=condition,
        family="text" if rule == "type" else None,
    )


def _as_text(read: PlannedInput, dialect: Dialect) -> str:
    """A time has been read as microseconds since 1970, and is shown as a date and time in UTC."""
    if read.kind != "time":
        return dialect("to_text", read.alias)
    days, hours, minutes, seconds = (
        dialect("floor_divide", read.alias, str(unit * 10**6)) for unit in (86_400, 3_600, 60, 1)
    )
    clock = [
        f"SUBSTR({dialect('to_text', f'100 + {count} - {within} * {whole}')}, 2, 2)"
        for count, within, whole in ((hours, 24, days), (minutes, 60, hours), (seconds, 60, minutes))
    ]
    date = dialect("to_text", dialect("add_days", dialect("to_date", "'1970-01-01'"), days))
    return joined([date, joined(clock, ":", dialect)], " ", dialect)
