"""The nodes that every model has: predictions, rejected rows, prepared features, history and their tests."""

from insitu.config.schema import ModelConfig
from insitu.integrations.dbt.nodes.jinja import BlockFile, plain_dialect
from insitu.integrations.dbt.nodes.model_nodes import ModelNodes
from insitu.integrations.dbt.nodes.scoring import history, predictions, tests
from insitu.integrations.dbt.nodes.scoring.docs import scoring_docs
from insitu.integrations.dbt.nodes.scoring.gates import gates_macro
from insitu.integrations.dbt.nodes.scoring.macros import model_macros
from insitu.integrations.dbt.nodes.scoring.settings import check_settings
from insitu.integrations.dbt.project import Files, Project
from insitu.sql.dialects import Dialect


def scoring_files(name: str, config: ModelConfig, project: Project, dialect: Dialect) -> Files:
    nodes, plan = ModelNodes(name, config, project, dialect), None
    if config.file:
        plan = project.file_plan(name, plain_dialect(dialect))
        check_settings(name, plan, project)
    models = {
        "predictions": predictions.predictions_node(nodes),
        "rejected": predictions.rejected_node(nodes),
        "prepared": predictions.prepared_node(nodes, plan),
    }
    if nodes.has_checked:
        models["checked"] = predictions.checked_node(nodes)
    if config.shadow:
        models["shadow"] = predictions.shadow_node(nodes)
    if config.guards.volume != "ignore":
        models["volume"] = history.volume_node(nodes)
    if config.history:
        models |= {"rejections": history.rejections_node(nodes), "history": history.history_node(nodes)}
    files = model_macros(name, config, project, plain_dialect(dialect))
    files[project.folder("macro") / "models" / f"{name}__gates.sql"] = gates_macro(nodes)
    for node, text in models.items():
        folder = project.folder("snapshot") if isinstance(text, BlockFile) else project.folder("model") / name
        files[folder / f"{name}__{node}.sql"] = text
    for node, text in tests.test_nodes(nodes).items():
        files[project.folder("test") / name / f"{name}__{node}.sql"] = text
    model = project.file_model(name) if config.file else None
    return files | {project.folder("model") / name / f"{name}.yml": scoring_docs(name, config, model)}
