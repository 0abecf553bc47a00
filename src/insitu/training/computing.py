"""What `__computed` does: it scores the rows of each served version that runs in Python or natively."""

import json
from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from insitu.errors import InsituError
from insitu.model import Model, compile
from insitu.model.project_code import ProjectCode
from insitu.model.relabel import with_positive
from insitu.registry.artifacts import ESTIMATOR, MODEL
from insitu.registry.store import Registry
from insitu.scoring.runtimes.computed import StoredColumns, computed_schema, computed_select
from insitu.scoring.runtimes.native import computed_natively
from insitu.scoring.runtimes.python_answers import PythonAnswers
from insitu.training.settings import Serving
from insitu.warehouse.mapping import MAPPERS
from insitu.warehouse.sessions import Session


def computed_frame(connection: Session, registry: Registry | None, job: Mapping[str, Any]) -> Any:
    """Returns the node's rows. `job["queries"]` selects each version's inputs. A file has no registry."""
    serving, queries = Serving(**json.loads(job["settings"])), job["queries"]
    scorers = {
        version: _stored(registry, version, serving, job) if registry else _from_file(version, serving, job)
        for version in queries
    }
    if not (mapper := MAPPERS.get(connection.dialect.name)):
        answers = [each for each in scorers.values() if isinstance(each, PythonAnswers)]
        schema = computed_schema([StoredColumns.of(each.model) for each in answers])
        batches = (
            each.in_this_process(connection.batches(queries[each.version]), schema) for each in answers
        )
        return connection.frame(schema, chain.from_iterable(batches))
    # dbt reads the frame after this has returned. What the mapper leaves goes with the session.
    map_rows, parts = partial(mapper, connection.session, ExitStack(), packages=job["packages"]), []
    for version, scorer in scorers.items():
        if isinstance(scorer, Model):
            parts += computed_natively(scorer, queries[version], connection, map_rows)
        else:
            parts.append(scorer.in_engine(queries[version], map_rows))
    return connection.session.sql(computed_select(parts, connection.dialect))


def _stored(
    registry: Registry, version: str, serving: Serving, job: Mapping[str, Any]
) -> Model | PythonAnswers:
    if registry.history().find(version).runtime != "python":
        return registry.model(version)
    artifacts = {name: registry.artifact(version, name) for name in (MODEL, ESTIMATOR)}
    copy = job.get("project_copy")
    paths = Path(copy).rglob("*.py") if copy else ()
    files = {path.relative_to(str(copy)).as_posix(): path.read_text("utf-8") for path in paths}
    return PythonAnswers(version, artifacts, serving.trusted_types, registry.code or ProjectCode(), files)


def _from_file(version: str, serving: Serving, job: Mapping[str, Any]) -> Model:
    model = with_positive(compile(Path(job["project_dir"], job["file"])), serving.positive)
    if model.version != version:
        raise InsituError(
            f"{job['file']} holds version {model.version}, but the SQL of {job['name']} is for {version}. "
            "Run `insitu generate`."
        )
    return model
