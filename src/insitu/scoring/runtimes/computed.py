"""How `runtime: python` and `runtime: native` join the SQL nodes.

A dbt Python model, `<name>__computed`, holds the answer for each distinct row of inputs. The version's SQL
looks its rows up there, so guards, rejections, history and drift work as they do for any model.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from insitu.ir import Output
from insitu.model import Model
from insitu.model.plan import core_plan, output_family, with_decision
from insitu.model.scorer import Scorer
from insitu.monitoring.parts import monitoring_parts
from insitu.scoring.guards import training_guards
from insitu.sql.dialects import Dialect
from insitu.sql.lowering import label_sql
from insitu.sql.plan import (
    PROBLEM,
    RESULT,
    REVISION,
    SOURCE,
    Cause,
    Plan,
    PlannedCte,
    PlannedOutput,
    PlannedProgram,
)


@dataclass(frozen=True)
class StoredColumns:
    """A version's columns in the table, which its challenger shares. A label is stored as its position.

    A compiled model has the column `failed`, which is above 0 for a row that the library would refuse. Its
    name holds the compiler's revision, so that no answer of an earlier one is used again.
    """

    version: str
    inputs: Mapping[str, pa.DataType]
    outputs: Sequence[str]
    failed: str

    @staticmethod
    def of(model: Scorer) -> "StoredColumns":
        prefix = f"v{model.version}_"
        inputs = {
            f"{prefix}in_{number}": pa.string() if column.kind == "text" else pa.float64()
            for number, column in enumerate(model.inputs)
        }
        outputs = [f"{prefix}out_{number}" for number in range(len(model.outputs))]
        failed = f"{prefix}failed_{REVISION}" if isinstance(model, Model) else ""
        return StoredColumns(model.version, inputs, outputs, failed)


@dataclass(frozen=True)
class Computed:
    """Some of a version's rows: a SELECT, and which of its columns goes in each of the stored ones."""

    stored: StoredColumns
    columns: Mapping[str, str]
    select: str


def lookup_plan(model: Scorer, dialect: Dialect) -> Plan:
    """Returns the plan of a model that runs in Python. It reads and guards the inputs as any does."""
    plan = core_plan(model.graph, model.profile, model.version, dialect)
    program = answers_program(model, plan, "CASE WHEN model_version IS NULL THEN 1 ELSE 0 END", dialect)
    refused = Cause(
        -1, dialect.text("the Python model gave no answer"), "''", dialect("to_text", "NULL"), None
    )
    plan = replace(
        plan, programs={"score": program, "checks": program}, checks=(refused,), joins_computed=True
    )
    monitoring, programs = monitoring_parts(model, plan, dialect)
    guards = training_guards(model, plan, dialect)
    return replace(plan, programs={**plan.programs, **programs}, guards=guards, monitoring=monitoring)


def answers_program(model: Scorer, plan: Plan, problem: str, dialect: Dialect) -> PlannedProgram:
    """Returns a program that looks up the model's outputs. `problem` is the SQL for `insitu_problem`."""
    outputs = [
        PlannedOutput(
            output.name, f"y_{number}", output_family(output, model.graph) if output.labels else "number"
        )
        for number, output in enumerate(model.outputs)
    ]
    columns = [
        f"{_output(output, column, dialect)} AS {planned.alias}"
        for output, column, planned in zip(
            model.outputs, StoredColumns.of(model).outputs, outputs, strict=True
        )
    ]
    decided = with_decision(outputs, model.outputs, dialect)
    return lookup_program(model, plan, decided, [*columns, f"{problem} AS {PROBLEM}"], dialect)


def lookup_program(
    model: Scorer, plan: Plan, outputs: Sequence[PlannedOutput], columns: Sequence[str], dialect: Dialect
) -> PlannedProgram:
    """Returns a program that joins each row to the stored one with its inputs, and selects `columns`."""
    same = [f"model_version = {dialect.text(plan.version)}"]
    for number, (column, stored) in enumerate(zip(plan.inputs, StoredColumns.of(model).inputs, strict=True)):
        ours = f"x_{number}"
        theirs, blank = (stored, "''") if column.kind == "text" else (dialect("read_double", stored), "0")
        # Plain equalities, which every engine joins by hash.
        same += [
            f"COALESCE({ours}, {blank}) = COALESCE({theirs}, {blank})",
            f"({ours} IS NULL) = ({theirs} IS NULL)",
        ]
    body = f"{', '.join(columns)}\n  FROM {SOURCE} LEFT JOIN insitu_computed\n    ON {' AND '.join(same)}"
    return replace(
        plan.programs["score"],
        outputs=tuple(outputs),
        source=tuple(f"{column.alias} AS x_{number}" for number, column in enumerate(plan.inputs)),
        stages=((PlannedCte(RESULT, f"{RESULT} AS (\n  SELECT ", body),),),
    )


def computed_schema(versions: Sequence[StoredColumns]) -> pa.Schema:
    columns = {"model_version": pa.string()}
    for stored in versions:
        columns |= {
            **stored.inputs,
            **dict.fromkeys(filter(None, [*stored.outputs, stored.failed]), pa.float64()),
        }
    return pa.schema(columns)


def computed_select(parts: Sequence[Computed], dialect: Dialect) -> str:
    """Returns the SELECT of the whole table."""
    schema, selects = computed_schema([part.stored for part in parts]), []
    for part in parts:
        given = {**part.columns, "model_version": dialect.text(part.stored.version)}
        casts = {field.name: "to_text" if field.type == pa.string() else "to_double" for field in schema}
        columns = (f"{dialect(cast, given.get(name, 'NULL'))} AS {name}" for name, cast in casts.items())
        selects.append(f"SELECT {', '.join(columns)} FROM ({part.select}) AS insitu_answers")
    return "\nUNION ALL ".join(selects)


def _output(output: Output, column: str, dialect: Dialect) -> str:
    if not output.labels:
        return column
    cases = " ".join(
        f"WHEN {position} THEN {label_sql(label, dialect)}" for position, label in enumerate(output.labels)
    )
    return f"CASE {column} {cases} END"
