"""A model's registry in a dbt target."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from insitu.errors import ConfigError
from insitu.integrations.dbt.project import Project
from insitu.integrations.dbt.target.connection import Warehouse, connect
from insitu.integrations.dbt.target.deletion import finish_deletions
from insitu.integrations.dbt.target.run_dbt import DbtOptions, run_dbt
from insitu.model.project_code import ProjectCode
from insitu.registry.records import TABLES
from insitu.registry.store import SCRATCH, Registry
from insitu.training.provenance import this_run

if TYPE_CHECKING:
    from insitu.training.input_table import InputTable

# Two first runs may both try to create a table. The one that loses finds it there next time.
_ATTEMPTS = 3


def registry_in(warehouse: Warehouse, project: Project, name: str) -> Registry:
    """Returns the registry for reading. Tables that are not built read as empty."""
    return _registry(warehouse, project, name, writing=False)


@contextmanager
def open_registry(
    project: Project, name: str, options: DbtOptions, *, writing: bool = False
) -> Iterator[tuple[Registry, Warehouse]]:
    """Connects to a registry. With `writing`, dbt first creates any missing table as configured."""
    _require_registry(project, name)
    options = replace(options, project_dir=project.root)
    for attempt in range(_ATTEMPTS + 1):
        with connect(options) as warehouse:
            registry = _registry(warehouse, project, name, writing)
            missing = [f"{name}__{table}" for table in TABLES if table not in registry.relations]
            if not writing or not missing:
                # What is added to a half-overwritten table would be lost when that is finished.
                finish_deletions(warehouse, [warehouse.node(f"{name}__fitted_rows")] * writing)
                yield registry, warehouse
                return
        # Where the environment turns --defer on, the first attempt only makes views.
        insisting = options.with_variables({"insitu_own_registry": True}) if attempt else options
        created = run_dbt(["run", "--no-write-json", "--select", *missing], insisting, echo=False)
        if attempt == _ATTEMPTS - 1 or "`insitu move" in created.log:
            created.check()
    raise ConfigError(
        f"dbt did not create {', '.join(missing)}. Run `insitu generate`, and enable these models."
    )


def source_in(warehouse: Warehouse, name: str) -> "InputTable":
    """Returns an input of insitu.yml, which must be built."""
    from insitu.training.input_table import InputTable

    warehouse.columns(name)
    return InputTable(warehouse, name, warehouse.relation(name))


def built_source_in(warehouse: Warehouse, name: str) -> "InputTable | None":
    built = not warehouse.node(name).is_ephemeral and warehouse.exists(name)
    return source_in(warehouse, name) if built else None


def _require_registry(project: Project, name: str) -> None:
    if file := project.model_config(name).file:
        raise ConfigError(
            f"'{name}' is scored from {file}, so its versions are in git and it has no registry. "
            "To give it one, take `file` out of insitu.yml."
        )
    folder = project.root / project.folder("model") / name
    if not all((folder / f"{name}__{table}.sql").is_file() for table in TABLES):
        raise ConfigError(f"Some dbt files of '{name}' are not written yet. Run `insitu generate` first.")


def _registry(warehouse: Warehouse, project: Project, name: str, writing: bool) -> Registry:
    _require_registry(project, name)
    # `dbt clone` and `--defer` leave views, which would pass inserts on to another target's tables.
    is_usable = warehouse.is_table if writing else warehouse.exists
    nodes = {table: warehouse.node(f"{name}__{table}") for table in TABLES}
    relations = {table: node.relation_name for table, node in nodes.items() if is_usable(node.name)}
    versions = nodes["versions"]
    relations["scratch"] = versions.at(versions.database, versions.schema, SCRATCH).relation_name
    run = this_run(warehouse.target, project.root)
    train = project.model_config(name).train
    return Registry(
        name, warehouse, relations, run, ProjectCode.of(project.root, train.estimator if train else None)
    )
