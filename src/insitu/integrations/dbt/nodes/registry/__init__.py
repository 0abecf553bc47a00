"""The nodes that run Python, and the registry's tables of a model without `file`."""

from insitu.config.schema import ModelConfig
from insitu.integrations.dbt.nodes.jinja import BlockFile, config_call, literal, macro, returning
from insitu.integrations.dbt.nodes.registry.docs import registry_docs
from insitu.integrations.dbt.nodes.registry.python_models import python_nodes
from insitu.integrations.dbt.project import Files, Project
from insitu.registry.records import TABLES
from insitu.registry.tables import empty_select
from insitu.sql.dialects import Dialect

# Snowflake's tables are transient under dbt, and so have no fail-safe.
_KEPT = {"materialized": "insitu_registry", "full_refresh": False, "transient": False}


def registry_files(name: str, config: ModelConfig, project: Project, dialect: Dialect) -> Files:
    models, macros, shared = project.folder("model") / name, project.folder("macro"), config.shared_config
    if config.file:
        docs = (
            {models / f"{name}__computed.yml": registry_docs(name, config)} if config.runtime != "sql" else {}
        )
        return python_nodes(name, config, project, dialect) | docs
    nodes = {}
    after = f"-- depends_on: {{{{ ref('{name}__training') }}}}\n" if config.train else ""
    for table in TABLES:
        columns = f"{{{{ insitu_registry_columns('{table}') }}}}\n"
        nodes[f"{table}.sql"] = f"{config_call(shared | _KEPT)}\n{after}{columns}"
    nodes["registry.yml"] = registry_docs(name, config)
    return {
        macros / "registry_columns.sql": _columns_macro(dialect),
        **python_nodes(name, config, project, dialect),
        **{models / f"{name}__{node}": text for node, text in nodes.items()},
    }


def _columns_macro(dialect: Dialect) -> BlockFile:
    selects = {table: " ".join(empty_select(record, dialect).split()) for table, record in TABLES.items()}
    about = "No rows, and the columns of one of a registry's tables."
    return macro("insitu_registry_columns(table)", about, returning(f"{literal(selects)}[table]"))
