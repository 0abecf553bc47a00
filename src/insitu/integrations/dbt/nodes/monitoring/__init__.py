"""The nodes for drift, performance and reasons, and their tests."""

from insitu.config.schema import ModelConfig
from insitu.integrations.dbt.nodes.model_nodes import ModelNodes
from insitu.integrations.dbt.nodes.monitoring.docs import monitoring_docs
from insitu.integrations.dbt.nodes.monitoring.drift import drift_models, drift_tests, measures_drift
from insitu.integrations.dbt.nodes.monitoring.performance import performance_models, performance_tests
from insitu.integrations.dbt.nodes.monitoring.reasons import explain_macro, reasons_models
from insitu.integrations.dbt.project import Files, Project
from insitu.sql.dialects import Dialect


def monitoring_files(name: str, config: ModelConfig, project: Project, dialect: Dialect) -> Files:
    nodes, monitor = ModelNodes(name, config, project, dialect), config.monitor
    models: dict[str, str] = {}
    tests: dict[str, str] = {}
    if monitor.drift and measures_drift(nodes, monitor.drift):
        models |= drift_models(nodes, monitor.drift)
        tests |= drift_tests(nodes, monitor.drift)
    if monitor.labels:
        models |= performance_models(nodes, monitor.labels)
        tests |= performance_tests(nodes)
    if config.reasons:
        models |= reasons_models(nodes, config.reasons)
    files = {
        project.folder(kind) / name / f"{name}__{node}.sql": text
        for kind, texts in (("model", models), ("test", tests))
        for node, text in texts.items()
    }
    if models:
        files[project.folder("model") / name / f"{name}__monitoring.yml"] = monitoring_docs(
            name, list(models)
        )
    return files | (explain_macro(nodes, config.reasons) if config.reasons else {})
