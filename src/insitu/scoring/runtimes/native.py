"""`runtime: native`. The model is the compiled one, and only its plan differs: a loop adds up its trees."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from insitu.errors import InsituError
from insitu.explain.settings import Reasons
from insitu.frames import read_columns
from insitu.ir import Const, Output
from insitu.ir.evaluate import Values, score
from insitu.model import Model
from insitu.model.native import NativeScoring
from insitu.model.plan import core_plan, planned_inputs
from insitu.model.scorer import Scorer
from insitu.native.division import Division, divide, ensembles_of, with_positions
from insitu.native.sums import EnsembleSums
from insitu.registry.store import Registry
from insitu.scoring.planning import plan_model
from insitu.scoring.runtimes.computed import Computed, StoredColumns, answers_program, lookup_program
from insitu.scoring.runtimes.interface import Package, RealRows
from insitu.scoring.runtimes.sql import SqlRuntime
from insitu.scoring.runtimes.sql_check import check_in_warehouse
from insitu.sql.dialects import Dialect
from insitu.sql.plan import PROBLEM, Plan, PlannedOutput
from insitu.warehouse.mapping import MAPPERS, MapRows
from insitu.warehouse.runner import input_table
from insitu.warehouse.sessions import Session

# From this many splits on, a loop took less time than SQL. benchmarks/runtimes.py measures that.
_PAYS_FROM_SPLITS = 20_000
NATIVE_ADVICE = (
    "trees this large score a large table faster with `runtime: native`, and give the same answers."
)
_UNANSWERED = (
    "insitu: a row has no answer in the __computed table of its model. With runtime native, "
    "only the rows that this table was built from can be scored. Build it first."
)


@dataclass(frozen=True)
class NativeRuntime(SqlRuntime):
    def require(self, dialect: Dialect) -> None:
        require_engine(dialect)

    def plan(self, model: Model, dialect: Dialect) -> Plan:
        reasons = self.settings.reasons
        return native_plan(model, dialect, Reasons(**reasons) if reasons else None)

    def check_rows(self, registry: Registry, package: Package[Model], rows: RealRows) -> int:
        """The warehouse prepares the rows, and the rest is done here, as the connection runs no Python."""
        model = package.model
        if not (division := divide(model.graph)):
            return check_in_warehouse(registry, package, rows)
        part = replace(division.before, outputs=(*division.before.outputs, Output("passes", Const(1.0))))
        plan = core_plan(model.graph, model.profile, model.version, registry.connection.dialect, part)
        return check_in_warehouse(
            registry, replace(package, plan=plan), rows, lambda *given: _finished(model, division, *given)
        )


def require_engine(dialect: Dialect) -> None:
    if dialect.name not in MAPPERS:
        remedy = ' Without dbt, `model.score(spark, ..., runtime="native")` does run.' * (
            dialect.name == "spark"
        )
        raise InsituError(
            f"`runtime: native` runs in dbt on DuckDB, Databricks and Snowflake, and not on {dialect.name}. "
            f"Take `runtime` out: the same version then scores in SQL, with the same answers.{remedy}"
        )


def would_pay(model: Scorer, dialect: Dialect, runtime: str) -> bool:
    """Whether a model with this `runtime` would score a large table faster with the native one."""
    return runtime == "sql" and dialect.name in MAPPERS and splits_of(model) >= _PAYS_FROM_SPLITS


def splits_of(model: Scorer) -> int:
    """Counts the splits that a loop would take over."""
    return sum(tree.splits for each in ensembles_of(model.graph) for tree in each.trees)


def native_plan(model: Model, dialect: Dialect, reasons: Reasons | None = None) -> Plan:
    """Returns a plan whose `score` looks its answers up. A model with no ensemble gets its usual plan.

    The program `known` finds what an earlier build has computed for a row, so that no loop runs for it again.
    """
    if not divide(model.graph):
        return plan_model(model, dialect, reasons)
    plan = core_plan(model.graph, model.profile, model.version, dialect, model.graph.giving([]))
    stored = StoredColumns.of(model)
    # To leave such a row out would lose its prediction without a word.
    problem = dialect("fail_if_null", stored.failed, dialect.text(_UNANSWERED))
    known = [PlannedOutput(name, name, "number") for name in (stored.failed, *stored.outputs)]
    programs = {
        "score": answers_program(model, plan, problem, dialect),
        "known": lookup_program(
            model, plan, known, [*stored.outputs, stored.failed, f"0 AS {PROBLEM}"], dialect
        ),
    }
    return plan_model(model, dialect, reasons, replace(plan, programs=programs, joins_computed=True))


def computed_natively(model: Model, rows: str, connection: Session, map_rows: MapRows) -> list[Computed]:
    """`rows` selects distinct inputs, perhaps with the outputs of the program `known`."""
    division, stored, dialect = (
        divide(with_positions(model.graph)),
        StoredColumns.of(model),
        connection.dialect,
    )
    assert division
    inputs = planned_inputs(model.graph, {column.name: column.kind for column in model.inputs})
    aliases, parts = [each.alias for each in inputs], []
    read, given = dict(zip(stored.inputs, aliases, strict=True)), [stored.failed, *stored.outputs]
    if stored.failed in map(str.lower, input_table(connection, f"({rows})", "").families or ()):
        known = f"SELECT * FROM ({rows}) AS insitu_known WHERE {stored.failed} IS"
        parts.append(Computed(stored, read | {name: name for name in given}, f"{known} NOT NULL"))
        rows = f"{known} NULL"
    # The node's frame is made after this has returned, so a stage is a subquery and not a table.
    answers = NativeScoring(division, dialect, map_rows).answers(
        inputs, rows, aliases, "({}) AS stage".format
    )
    found = ["insitu_failed", *(f"out_{number}" for number in range(len(stored.outputs)))]
    return [*parts, Computed(stored, read | dict(zip(given, found, strict=True)), answers)]


def _finished(model: Model, division: Division, inputs: pa.Table, values: pa.Table) -> dict[str, Values]:
    """Returns the outputs for values that SQL has prepared. The last is NULL for a rejected row."""
    sums = EnsembleSums.of(division)(values.select(range(values.num_columns - 1)))
    columns = read_columns(inputs, model.inputs)[0] | dict(
        zip(division.sums, map(np.array, sums), strict=True)
    )
    outputs, passes = score(division.after, columns, values.num_rows)[0], np.array(values[-1].is_valid())
    return {name: np.where(passes, column.astype(object), np.array(None)) for name, column in outputs.items()}
