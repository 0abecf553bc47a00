"""How `runtime: python` joins the SQL nodes.

A dbt Python model, `<name>__computed`, holds the library's answer for each distinct row of inputs. The
version's SQL looks its rows up there, so guards, rejections, history and drift work as they do for any model.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import pyarrow as pa

from insitu.ir import Column, Output
from insitu.model.plan import core_plan, output_family, with_decision
from insitu.monitoring.parts import monitoring_parts
from insitu.scoring.guards import training_guards
from insitu.sql.dialects import Dialect
from insitu.sql.lowering import label_sql
from insitu.sql.plan import PROBLEM, RESULT, SOURCE, Cause, Plan, PlannedCte, PlannedOutput, PlannedProgram

if TYPE_CHECKING:
    from insitu.scoring.runtimes.python_model import PythonModel


def lookup_plan(model: "PythonModel", dialect: Dialect) -> Plan:
    """Returns a plan that reads and guards the inputs as any does, and looks the answers up."""
    plan = core_plan(model.graph, model.profile, model.version, dialect)
    program = _lookup_program(model, plan, dialect)
    refused = Cause(
        -1, dialect.text("the Python model gave no answer"), "''", dialect("to_text", "NULL"), None
    )
    plan = replace(
        plan, programs={"score": program, "checks": program}, checks=(refused,), joins_computed=True
    )
    monitoring, programs = monitoring_parts(model, plan, dialect)
    guards = training_guards(model, plan, dialect)
    return replace(plan, programs={**plan.programs, **programs}, guards=guards, monitoring=monitoring)


def _lookup_program(model: "PythonModel", plan: Plan, dialect: Dialect) -> PlannedProgram:
    prefix, same = _prefix(plan.version), [f"model_version = {dialect.text(plan.version)}"]
    outputs = tuple(
        PlannedOutput(
            output.name, f"y_{number}", output_family(output, model.graph) if output.labels else "number"
        )
        for number, output in enumerate(model.outputs)
    )
    for number, column in enumerate(plan.inputs):
        ours, theirs = f"x_{number}", f"{prefix}in_{number}"
        theirs, blank = (theirs, "''") if column.kind == "text" else (dialect("read_double", theirs), "0")
        # Plain equalities, which every engine joins by hash.
        same += [
            f"COALESCE({ours}, {blank}) = COALESCE({theirs}, {blank})",
            f"({ours} IS NULL) = ({theirs} IS NULL)",
        ]
    named = "".join(
        f"{_output(output, f'{prefix}out_{number}', dialect)} AS {planned.alias}, "
        for number, (output, planned) in enumerate(zip(model.outputs, outputs, strict=True))
    )
    body = (
        f"{named}CASE WHEN model_version IS NULL THEN 1 ELSE 0 END AS {PROBLEM}\n"
        f"  FROM {SOURCE} LEFT JOIN insitu_computed\n    ON {' AND '.join(same)}"
    )
    return replace(
        plan.programs["score"],
        outputs=with_decision(outputs, model.outputs, dialect),
        source=tuple(f"{column.alias} AS x_{number}" for number, column in enumerate(plan.inputs)),
        stages=((PlannedCte(RESULT, f"{RESULT} AS (\n  SELECT ", body),),),
    )


def computed_schema(models: Sequence["PythonModel"]) -> pa.Schema:
    """Returns the table's columns. A champion and its challenger share it, each with columns of its own."""
    columns = {"model_version": pa.string()}
    for model in models:
        prefix = _prefix(model.version)
        for number, column in enumerate(model.inputs):
            columns[f"{prefix}in_{number}"] = pa.string() if column.kind == "text" else pa.float64()
        columns |= {f"{prefix}out_{number}": pa.float64() for number in range(len(model.outputs))}
    return pa.schema(columns)


def computed_batches(model: "PythonModel", rows: Iterator[pa.Table], schema: pa.Schema) -> Iterator[pa.Table]:
    """Yields the rows that the library scores, with its answers. A label is stored as its position."""
    prefix = _prefix(model.version)
    for batch in rows:
        pairs = zip(model.inputs, batch.columns, strict=True)
        answers = model.numbers(
            pa.table({column.name: _as_input(column, values) for column, values in pairs})
        )
        columns = {f"{prefix}in_{number}": column for number, column in enumerate(batch.columns)}
        for number, values in enumerate(answers.values()):
            columns[f"{prefix}out_{number}"] = pa.array(values, from_pandas=True)
        columns["model_version"] = pa.repeat(model.version, batch.num_rows)
        whole = [columns.get(name, pa.nulls(batch.num_rows)) for name in schema.names]
        yield pa.table(whole, schema.names).cast(schema).filter(columns[f"{prefix}out_0"].is_valid())


def _as_input(column: Column, values: pa.ChunkedArray) -> pa.ChunkedArray:
    """SQL reads a time as its microseconds."""
    return values.cast(pa.int64()).cast(pa.timestamp("us")) if column.kind == "time" else values


def _prefix(version: str) -> str:
    return f"v{version}_"


def _output(output: Output, column: str, dialect: Dialect) -> str:
    if not output.labels:
        return column
    cases = " ".join(
        f"WHEN {position} THEN {label_sql(label, dialect)}" for position, label in enumerate(output.labels)
    )
    return f"CASE {column} {cases} END"
