"""Turns a model into the whole plan that dbt's nodes need."""

from contextlib import suppress
from dataclasses import replace

from insitu.errors import TooLargeError
from insitu.explain.program import reasons_program
from insitu.explain.settings import Reasons
from insitu.ir import Const, Graph, Output
from insitu.model import Model
from insitu.model.plan import core_plan, planned_program
from insitu.monitoring.parts import monitoring_parts
from insitu.scoring.guards import training_guards
from insitu.scoring.parity import parity_check
from insitu.sql.dialects import Dialect
from insitu.sql.plan import Plan, PlannedProgram
from insitu.sql.program import lower


def plan_model(
    model: Model, dialect: Dialect, reasons: Reasons | None = None, core: Plan | None = None
) -> Plan:
    """`reasons` is the model's setting of that name. `core` is the plan to complete, if not the usual one."""
    plan = core or core_plan(model.graph, model.profile, model.version, dialect)

    def planned(graph: Graph) -> PlannedProgram:
        return planned_program(lower(graph, dialect), graph, plan.inputs, dialect)

    programs = {**plan.programs, "checks": planned(model.graph.giving([]))}
    if reasons:
        programs["reasons"] = reasons_program(model, reasons, plan.inputs, dialect)
    # Features are only for inspection, so too many for a table must not stop a model that can be scored.
    if 0 < len(model.graph.features) < dialect.budget.columns:
        with suppress(TooLargeError):
            programs["prepared"] = planned(model.graph.giving(model.graph.features))
    monitoring, monitoring_programs = monitoring_parts(model, plan, dialect)
    return replace(
        plan,
        programs=programs | monitoring_programs,
        guards=training_guards(model, plan, dialect),
        parity=parity_check(model, plan, dialect),
        monitoring=monitoring,
    )


def placeholder_plan(dialect: Dialect) -> Plan:
    """Returns the plan that stands in while dbt parses, and while there is no version. It reads no rows.

    Nodes then need no special case, and their tables get the columns that most models have.
    """
    outputs = (
        Output("prediction", Const(0.0), role="prediction"),
        Output("probability", Const(0.0), role="probability"),
    )
    graph = Graph((), outputs, margins=(Output("margin", Const(0.0), role="margin"),))
    plan = plan_model(Model(graph, "regression", ""), dialect, Reasons())
    return replace(plan, version="", version_sql=dialect("to_text", "NULL"), parity=None)
