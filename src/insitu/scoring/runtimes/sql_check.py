"""Runs a model's SQL in the warehouse, and compares it with the library before the model is registered."""

from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any

import numpy as np
import pyarrow as pa

from insitu.errors import InsituError
from insitu.ir import Column
from insitu.ir.evaluate import Values
from insitu.model import Model
from insitu.model.scorer import scored_rows
from insitu.model.verification import compare
from insitu.registry.store import SCRATCH, Registry
from insitu.scoring.runtimes.interface import Package, RealRows
from insitu.sql.dialects import Dialect
from insitu.warehouse.runner import fetch_scores, input_table

CHECKED_ROWS = 5_000
_PROBE_CELLS = 600

Finish = Callable[[pa.Table, pa.Table], dict[str, Values]]
"""Gives a model's outputs from its inputs and from what a plan has computed, where that is only a part."""


def check_in_warehouse(
    registry: Registry, package: Package[Model], rows: RealRows, finish: Finish | None = None
) -> int:
    """Scores some rows with the plan that will be stored. Returns their number, once all of them match.

    The inputs come back beside the outputs, so both sides see the same rows. The library gets them as they
    are in the table. Where there is no library, the compiled model gets them as the plan has converted them.
    """
    connection, model, plan = registry.connection, package.model, package.plan
    table = input_table(connection, f"({rows.select} LIMIT {CHECKED_ROWS})", "the rows to check")
    copies, readable = {}, ["1 = 1"]
    for number, each in enumerate(plan.inputs):
        (column, family), unparsed = table.find(each.name), plan.readers.get(f"unparsed {each.reader}", {})
        converted = table.read(each.name, plan.readers[each.reader], each.kind)
        # Under other names, since a feature may be called what an output is.
        copies[f"insitu_kept_{number}"] = column if rows.as_fitted else converted
        if family in unparsed:  # A guard rejects text that is no number, whatever the model would say.
            readable.append(f"{table.read(each.name, unparsed, each.kind)} IS NULL")
    listed = ", ".join(f"{sql} AS {connection.dialect.identifier(copy)}" for copy, sql in copies.items())
    source = f"{table.relation} AS insitu_input WHERE {' AND '.join(readable)}"
    relation = f"(SELECT insitu_input.*, {listed} FROM {source})"
    result = fetch_scores(
        connection,
        plan,
        input_table(connection, relation, table.name),
        list(copies),
        lambda name: registry.relations["scratch"].replace(SCRATCH, name),
    )
    if not result.num_rows:
        return 0
    inputs = result.select(range(len(copies))).rename_columns([each.name for each in plan.inputs])
    inputs = inputs if rows.as_fitted else _with_times(model, inputs)
    computed = result.select(range(len(copies), result.num_columns))
    if finish:
        actual = finish(inputs, computed)
    else:
        actual = {
            output.name: np.array(column.to_pylist(), dtype=object)
            for output, column in zip(model.outputs, computed.columns, strict=True)
        }
    expected, source = _expected(model, inputs, rows)
    check = compare(expected, actual, model.tolerance, (source, connection.dialect.name))
    if not check.ok:
        raise InsituError(
            f"Nothing was registered, because the SQL does not give the model's answers.\n{check}\n"
            "Check that the columns have the types that the model was fitted on. If they do, this is a fault "
            "in insitu; please report it."
        )
    return check.rows


def probe_rows(model: Model, dialect: Dialect) -> str:
    """Returns a SELECT of the model's made-up rows, or nothing if it has none."""
    most = max(3, _PROBE_CELLS // len(model.inputs))
    columns = [
        [_cell(value, column, dialect) for value in model.probes.inputs[column.name][:most]]
        for column in model.inputs
    ]
    rows = " UNION ALL ".join(f"SELECT {', '.join(row)}" for row in zip(*columns, strict=True))
    return rows and f"SELECT * FROM ({rows}) AS probes"


def _cell(value: Any, column: Column, dialect: Dialect) -> str:
    if column.kind == "text":
        typed = dialect("to_text", "NULL" if value is None else dialect.text(value))
    elif column.kind == "time" and value is not None:
        moment = datetime(1970, 1, 1) + timedelta(microseconds=value)
        typed = dialect("utc_timestamp", dialect.text(moment.isoformat(" ")))
    elif column.kind == "time":
        typed = dialect("to_timestamp", "NULL")
    else:
        typed = dialect("to_double", "NULL" if value is None else dialect.number(value))
    return f"{typed} AS {dialect.identifier(column.name)}"


def _with_times(model: Model, inputs: pa.Table) -> pa.Table:
    """A plan reads a time as its microseconds."""
    for place, column in enumerate(model.inputs):
        if column.kind == "time":
            times = inputs[place].cast(pa.int64(), safe=False).cast(pa.timestamp("us"))
            inputs = inputs.set_column(place, column.name, times)
    return inputs


def _expected(model: Model, inputs: pa.Table, rows: RealRows) -> tuple[dict[str, Values], str]:
    """Refused rows are kept from the library, since one unknown category makes XGBoost refuse them all."""
    expected, source = model.predict(inputs), "the model"
    if rows.as_fitted and (accepted := scored_rows(model.outputs, expected)).any():
        answers, source = model.expected(rows.as_fitted(inputs.filter(accepted)))
        for name, values in answers.items():
            expected[name][accepted] = values
    return expected, source
