"""What `__training`, `__retraining` and `__computed` do, once launcher.py has made insitu importable.

nodes/registry/python_models.py writes the job, and macros/registry_python.sql adds what it knows of the run.
"""

import json
import uuid
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from insitu.errors import InsituError
from insitu.model.project_code import ProjectCode
from insitu.registry.records import Run
from insitu.registry.store import Registry
from insitu.sql.dialects import find_dialect
from insitu.training.computing import computed_frame
from insitu.training.estimator import Code
from insitu.training.input_table import InputTable
from insitu.training.provenance import ACTOR_VARIABLES, COMMIT_VARIABLES, this_run
from insitu.training.settings import TrainingSettings
from insitu.training.train import train
from insitu.training.upkeep import bring_up_to_date
from insitu.warehouse.sessions import Session, open_session

Job = Mapping[str, Any]


def run_job(session: Any, job: Job) -> Any:
    """Returns the node's rows, as the kind of data frame that the session's adapter stores."""
    connection = open_session(session, find_dialect(job["engine"]))
    if job["task"] == "compute":
        try:
            return computed_frame(connection, None if job["file"] else _registry(connection, job), job)
        except InsituError as error:  # dbt shows it without a traceback.
            return _outcome(connection, "failed", str(error))
    registry = _registry(connection, job)
    try:
        return _outcome(connection, *_train(registry, job))
    except Exception as error:  # It is recorded too.
        message = str(error) if isinstance(error, InsituError) else f"{type(error).__name__}: {error}"
        registry.record_failure(message)
        return _outcome(connection, "failed", message)


def _registry(connection: Session, job: Job) -> Registry:
    return Registry(job["name"], connection, job["relations"], _run(job), _project_code(job))


def _outcome(connection: Session, outcome: str, message: str) -> Any:
    row = pa.table({"outcome": [outcome], "message": [message]})
    return connection.frame(row.schema, iter([row]))


def _train(registry: Registry, job: Job) -> tuple[str, str]:
    """Compiles the served versions again where they need it, and trains if that is the task."""
    upstream = [node_id.split(".")[2] for node_id in job["ancestors"] if not node_id.startswith("source.")]
    settings = TrainingSettings.from_json(json.loads(job["settings"])).downstream_of(upstream)
    inputs = {purpose: InputTable(registry.connection, *names) for purpose, names in job["inputs"].items()}
    updates = bring_up_to_date(
        registry, settings.serving, settings.feature_tables, (inputs["training"], settings)
    )
    if job["task"] == "recompile":
        return "recompiled", "\n".join(updates)
    outcome = train(
        registry,
        inputs["training"],
        settings,
        _code(job, settings.recipe.estimator),
        scored=inputs.get("scoring"),
        built=inputs,
        only_if_due=job["task"] != "demanded",
    )
    return "trained" if outcome else "not due", "\n".join(map(str, filter(None, [*updates, outcome])))


def _code(job: Job, estimator: str | None) -> Code:
    """Reads the project's own file where dbt runs Python in its own process, and otherwise the job's copy."""
    if estimator and "project_copy" in job:
        return Code.read(Path(job["project_copy"]), f"{job['estimator_path']}:")
    return Code.read(Path(job["project_dir"]).resolve(), estimator) if estimator else Code("")


def _project_code(job: Job) -> ProjectCode:
    if "project_copy" in job:
        return ProjectCode(Path(job["project_copy"]), job["estimator_path"] or None)
    return ProjectCode.of(Path(job["project_dir"]).resolve(), job.get("estimator"))


def _run(job: Job) -> Run:
    if "project_copy" in job:
        actor, commit = (
            next(filter(None, map(job.get, names)), None)
            for names in ((*ACTOR_VARIABLES, "USER"), COMMIT_VARIABLES)
        )
        run = Run(actor or "dbt", job["target"], uuid.uuid4().hex, commit)
    else:
        run = this_run(job["target"], Path(job["project_dir"]).resolve())
    return replace(run, dbt_invocation_id=job["invocation_id"])
