"""Checks the predictions in the warehouse against the model's own answers for the same rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow.compute as pc

from insitu.errors import InsituError
from insitu.integrations.dbt.project import Project
from insitu.integrations.dbt.target.connection import Warehouse
from insitu.integrations.dbt.target.serving import served_model, served_plan, typed_table
from insitu.model.columns import model_rows
from insitu.model.verification import Verification, compare
from insitu.sql import scoring
from insitu.sql.plan import Plan
from insitu.sql.scoring import TypedTable


@dataclass(frozen=True)
class WarehouseCheck:
    """`changed` counts rows whose inputs are no longer those that were scored. They are not compared."""

    version: str
    verification: Verification
    changed: int
    worst: list[dict[str, Any]]


def verify_predictions(warehouse: Warehouse, project: Project, name: str, limit: int) -> WarehouseCheck:
    """Read up to `limit` rows, chosen by their hash, or all of them for 0."""
    config, model = project.model_config(name), served_model(warehouse, project, name)
    table, predictions = typed_table(warehouse, project, config.input), f"{name}__predictions"
    _require_current(warehouse, predictions, model.version, bool(config.file))
    plan = served_plan(warehouse, project, name, model)
    fetched = warehouse.fetch(
        _beside_predictions(plan, table, config.key, warehouse.relation(predictions), limit)
    )
    fetched = fetched.rename_columns([column.lower() for column in fetched.column_names])
    rows = fetched.filter(pc.equal(fetched["insitu_changed"], 0))
    inputs = model_rows(model.inputs, rows.select([each.alias for each in plan.inputs]))
    actual = {
        output.name: np.array(rows[f"output_{n}"].to_pylist(), dtype=object)
        for n, output in enumerate(model.outputs, 1)
    }
    verification = compare(
        model.predict(inputs), actual, model.tolerance, ("the model", warehouse.dialect.name)
    )
    worst = [
        {
            "key": {key: rows[f"kept_{n}"][found.row].as_py() for n, key in enumerate(config.key, 1)},
            "output": found.output,
            "model": found.expected,
            "warehouse": found.actual,
            "inputs": inputs.slice(found.row, 1).to_pylist()[0],
        }
        for found in verification.worst
    ]
    return WarehouseCheck(model.version, verification, fetched.num_rows - rows.num_rows, worst)


def _beside_predictions(
    plan: Plan, table: TypedTable, key: Sequence[str], predictions: str, limit: int
) -> str:
    """Selects input rows that no guard rejects, each beside its stored prediction."""
    quoted, kept = table.dialect.identifier, [f"kept_{number}" for number in range(1, len(key) + 1)]
    rows = scoring.rows(plan, table, [table.find(name)[0] for name in key], scoring.guards(plan, table))
    # ClickHouse gives 0, not NULL, where an outer join finds nothing.
    outputs = [
        f"CASE WHEN insitu_found = 1 THEN insitu_stored.{quoted(output.name)} END AS output_{number}"
        for number, output in enumerate(plan.programs["score"].outputs, 1)
    ]
    same_key = (f"insitu_stored.{quoted(name)} = {alias}" for name, alias in zip(key, kept, strict=True))
    some = f" ORDER BY insitu_hash LIMIT {limit}" if limit else ""
    return f"""SELECT {", ".join([*kept, *(each.alias for each in plan.inputs), *outputs])},
  CASE WHEN insitu_found = 1 AND insitu_stored.input_hash <> insitu_hash THEN 1 ELSE 0 END AS insitu_changed
FROM (SELECT * FROM ({rows}) AS insitu_guarded WHERE insitu_guard = 0{some}) AS insitu_current
LEFT JOIN (SELECT *, 1 AS insitu_found FROM {predictions}) AS insitu_stored ON {" AND ".join(same_key)}"""


def _require_current(warehouse: Warehouse, predictions: str, version: str, is_file: bool) -> None:
    warehouse.columns(predictions)
    stored = warehouse.fetch(f"SELECT DISTINCT model_version FROM {warehouse.relation(predictions)}")
    if others := set(stored.column(0).to_pylist()) - {version}:
        remedy = "`insitu generate` and `dbt build`" if is_file else "`dbt build`"
        raise InsituError(
            f"{predictions} is from version {min(others)}, but the model is {version}. Run {remedy}."
        )
