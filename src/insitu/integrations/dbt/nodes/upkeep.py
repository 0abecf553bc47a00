"""The nodes that act on what a model's other nodes have recorded and measured."""

from insitu.config.schema import ModelConfig
from insitu.integrations.dbt.nodes.alarms import alarm_files
from insitu.integrations.dbt.nodes.model_nodes import ModelNodes
from insitu.integrations.dbt.nodes.retention import retention_files
from insitu.integrations.dbt.project import Files, Project
from insitu.sql.dialects import Dialect


def upkeep_files(name: str, config: ModelConfig, project: Project, dialect: Dialect, files: Files) -> Files:
    """Returns further files of a model, and replacements for some of the `files` that it has so far."""
    nodes = ModelNodes(name, config, project, dialect)
    return alarm_files(nodes) | retention_files(nodes, files)
