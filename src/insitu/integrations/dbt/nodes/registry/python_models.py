"""The nodes that submit Python, and the jobs that tell their materialization what to submit and when."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict
from importlib import resources
from typing import Any

from insitu.config.schema import ModelConfig
from insitu.config.training_settings import serving_of, training_settings
from insitu.errors import InsituError
from insitu.integrations.dbt.nodes.jinja import (
    Expression,
    call,
    config_call,
    literal,
    macro,
    plain_text,
    printed,
    returning,
)
from insitu.integrations.dbt.nodes.model_nodes import ModelNodes
from insitu.integrations.dbt.nodes.registry.archives import (
    EstimatorCode,
    estimator_code,
    insitu_archive,
    pack,
)
from insitu.integrations.dbt.nodes.registry.python_platforms import (
    PLATFORMS,
    PythonPlatform,
    install_cells,
    packages,
    required_modules,
)
from insitu.integrations.dbt.nodes.scoring.macros import registry_refs
from insitu.integrations.dbt.project import Files, Project
from insitu.scoring.runtimes.native import require_engine
from insitu.sql.dialects import Dialect
from insitu.training.alarms import alarms_node
from insitu.training.estimator import Code
from insitu.training.provenance import ACTOR_VARIABLES, COMMIT_VARIABLES
from insitu.training.serving import plan_settings

# Each node's tasks, with what to say when dbt cannot run one. The launcher or a macro fills in the reason.
_TRAIN = "dbt cannot train {name}, because {{}}. Run `insitu train {name}"
_ADVICE = {
    "training": {
        "first": _TRAIN + "`, then build again.",
        "demanded": _TRAIN + "`, then build again.",
        "recompile": "dbt cannot compile {name} again, because {{}}. Run `insitu recompile {name}`.",
    },
    "retraining": {"policy": _TRAIN + " --if-due` on a schedule."},
    "computed": {
        "compute": (
            "dbt cannot score {name}, which has `runtime: {runtime}`, because {{}}. "
            "Build where dbt runs Python models, or {in_sql}."
        )
    },
}
_IN_SQL = {"native": "take `runtime` out", "python": "promote a version that runs as SQL"}
# The node fails when it cannot run one of these. Any other leaves the build to go on.
_REQUIRED = ("demanded", "compute")


def python_nodes(name: str, config: ModelConfig, project: Project, dialect: Dialect) -> Files:
    """Returns the files of `__training`, `__retraining` and `__computed`, as far as the model has them."""
    roles = ["training"] * bool(config.train)
    roles += ["retraining"] * bool(config.train and config.train.retrain.by_policy)
    roles += ["computed"] * (config.runtime != "sql")
    if not roles:
        return {}
    if config.runtime == "native":
        _check_native(name, config, project, dialect)
    platform, macros = PLATFORMS.get(dialect.name), project.folder("macro")
    launcher = resources.files("insitu.training").joinpath("launcher.py").read_text("utf-8")
    about = "The Python script that trains, or that scores with `runtime: native` or `python`."
    files: Files = {macros / "launcher.sql": macro("insitu_launcher()", about, plain_text(launcher.rstrip()))}
    if platform and platform.is_remote:
        about = "insitu's own code for the warehouse's Python runtime: JSON, in bzip2 and base64."
        files[macros / "archive.sql"] = macro("insitu_archive()", about, insitu_archive())
    for role in roles:
        node = f"{name}__{role}"
        settings, job = _job(name, role, config, project, dialect)
        reads = [*job["inputs"].values(), *job["tables"].values()]
        reads += [call("ref", f"{name}__predictions")] * (role == "retraining")
        # The call lets state:modified see a change in the job.
        lines = [config_call(settings), f"-- depends_on: {' '.join(map(printed, dict.fromkeys(reads)))}"]
        lines += [f"{{%- do {node}__job() %}}", "SELECT 1 AS unused"]
        files[project.folder("model") / name / f"{node}.sql"] = "\n".join(lines) + "\n"
        about = f"What {node} submits, and what that takes on this target."
        body = returning(literal(job, "    "))
        files[macros / "models" / f"{node}__job.sql"] = macro(f"{node}__job()", about, body)
    return files


def _check_native(name: str, config: ModelConfig, project: Project, dialect: Dialect) -> None:
    try:
        require_engine(dialect)
        if config.file and PLATFORMS[dialect.name].is_remote:
            raise InsituError(
                f"Python on {dialect.name} cannot read {config.file}. For `runtime: native` there, "
                f"take `file` out and run `insitu register {name} {config.file}`."
            )
    except InsituError as error:
        raise project.error(("models", name, "runtime"), str(error)) from None


def _job(
    name: str, role: str, config: ModelConfig, project: Project, dialect: Dialect
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Returns the node's dbt config, and its job."""
    platform = PLATFORMS.get(dialect.name, PythonPlatform(is_remote=False))
    code = _with_trusted_modules(_estimator_code(name, config, project), config, project)
    libraries = code.libraries | ({"skops"} if config.runtime == "python" else set())
    settings, first_cells = _dbt_config(role, config, platform, libraries)
    inputs = {"scoring": project.ref(config.input, ("models", name, "input"))}
    if role == "computed" and ModelNodes(name, config, project, dialect).has_checked:
        inputs["checked"] = call("ref", f"{name}__checked")
    if config.train and role != "computed":
        inputs["training"] = project.ref(config.train.input, ("models", name, "train", "input"))
        inputs |= {f"{table}__built": f"ref('{table}__built')" for table in project.config.features}
        if role == "retraining" and config.train.retrain.when:
            inputs[alarms_node(name)] = call("ref", alarms_node(name))
        given = training_settings(name, config, project.config.features, project.root).to_json()
    else:
        given = asdict(serving_of(config))
    archive = Expression("insitu_archive() | trim") if platform.is_remote else None
    return settings, {
        "name": name,
        "role": role,
        "served": ["champion", *filter(None, ["challenger" if config.shadow is True else config.shadow])],
        "current_manifest": json.dumps(plan_settings(serving_of(config)), sort_keys=True),
        "inputs": {purpose: Expression(ref) for purpose, ref in inputs.items()},
        "tables": registry_refs(name) if role == "computed" and not config.file else {},
        "tasks": _tasks(name, role, config, dialect),
        "needs": platform.needs,
        "first_cells": first_cells,
        "staged": archive if platform.stages_archive else None,
        "variables": [*ACTOR_VARIABLES, "USER", *COMMIT_VARIABLES] if platform.is_remote else [],
        "run": {
            "name": name,
            "engine": dialect.name,
            "file": config.file and config.file.replace("\\", "/"),
            "packages": settings.get("packages", []),
            "requires": required_modules(platform),
            "archive": None if platform.stages_archive else archive,
            "archive_digest": archive and _digest(insitu_archive()),
            "settings": json.dumps(given, default=str),
            "estimator": config.train.estimator if config.train else None,
            "estimator_path": code.path,
            # Where dbt reads the project itself, a digest is enough for state:modified to see an edit.
            "files": pack(code.files) if platform.is_remote else _digest(pack(code.files)),
        },
    }


def _dbt_config(
    role: str, config: ModelConfig, platform: PythonPlatform, libraries: set[str]
) -> tuple[dict[str, Any], str]:
    """Returns the node's config, in which the user's own settings win, and the script's first cells."""
    given = config.shared_config | (config.train.config if config.train else {})
    settings = {**platform.config, **given, "materialized": "insitu_python"}
    if role != "computed":
        settings["tags"] = [*_listed(given, "tags"), "insitu_training"]
    if not platform.is_remote:
        return settings, ""
    settings["packages"] = packages(libraries, _listed(given, "packages"))
    if platform.is_notebook:
        cells = install_cells(settings.pop("packages"), given.get("index_url"))
        return settings, cells
    return settings, ""


def _tasks(name: str, role: str, config: ModelConfig, dialect: Dialect) -> dict[str, dict[str, Any]]:
    obstacle = None
    if dialect.name not in PLATFORMS:
        obstacle = f"it has no Python models on {dialect.name}"
    elif role != "computed" and config.train and not config.train.in_dbt:
        obstacle = "`in_dbt` is false"
    words = {"name": name, "runtime": config.runtime, "in_sql": _IN_SQL.get(config.runtime)}
    return {
        task: {"obstacle": obstacle, "required": task in _REQUIRED, "advice": advice.format(**words)}
        for task, advice in _ADVICE[role].items()
    }


def _estimator_code(name: str, config: ModelConfig, project: Project) -> EstimatorCode:
    if not (config.train and config.train.estimator):
        return EstimatorCode()
    try:
        Code.read(project.root, config.train.estimator)
    except InsituError as error:
        raise project.error(("models", name, "train", "estimator"), str(error)) from None
    return estimator_code(project.root, config.train.estimator.rpartition(":")[0])


def _with_trusted_modules(code: EstimatorCode, config: ModelConfig, project: Project) -> EstimatorCode:
    """Adds the project's modules that `trusted_types` names, which a registered estimator may need."""
    for name in config.trusted_types:
        if (project.root / (file := "/".join(name.split(".")[:-1]) + ".py")).is_file():
            module = estimator_code(project.root, file)
            code.files |= module.files
            code.libraries |= module.libraries
    return code


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _listed(config: Mapping[str, Any], key: str) -> list[str]:
    value = config.get(key) or []
    return [value] if isinstance(value, str) else list(value)
