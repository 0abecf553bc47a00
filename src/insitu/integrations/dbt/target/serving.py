"""The version that a model serves in a dbt target, and its plan."""

from dataclasses import replace

from insitu.config.training_settings import serving_of
from insitu.integrations.dbt.project import Project
from insitu.integrations.dbt.target.connection import Warehouse
from insitu.integrations.dbt.target.registry import registry_in
from insitu.model.scorer import Scorer
from insitu.sql.plan import Plan
from insitu.sql.scoring import TypedTable
from insitu.training.serving import load_scorer, plan_of
from insitu.warehouse.runner import input_table


def served_model(warehouse: Warehouse, project: Project, name: str) -> Scorer:
    """Returns the model in `file`, or else the registry's champion."""
    config = project.model_config(name)
    if config.file:
        return project.file_model(name)
    registry = registry_in(warehouse, project, name)
    return load_scorer(registry, registry.history().find("champion"), serving_of(config))


def served_plan(
    warehouse: Warehouse, project: Project, name: str, model: Scorer, in_sql: bool = False
) -> Plan:
    """Returns the plan that `<name>__bundle()` gives for that model. `in_sql` sets `runtime` aside."""
    config, dialect = project.model_config(name), warehouse.dialect
    serving = serving_of(config)
    return replace(
        plan_of(model, dialect, replace(serving, runtime="sql") if in_sql else serving),
        settings=config.plan_settings(name, dialect, project.config.features),
    )


def typed_table(warehouse: Warehouse, project: Project, given: str) -> TypedTable:
    """Returns any node or source with the types of its columns. It must be built."""
    warehouse.columns(given)
    return input_table(warehouse, warehouse.relation(given), project.table_name(given))
