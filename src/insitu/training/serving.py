"""Turns a model into the artifacts that dbt scores with, and back, through the runtime that it has."""

import json
from dataclasses import asdict
from typing import Any

from insitu.model.relabel import Labels
from insitu.model.scorer import Scorer
from insitu.registry.artifacts import PLAN, Artifact
from insitu.registry.records import Version
from insitu.registry.store import Registry
from insitu.scoring.runtimes import runtime_named
from insitu.scoring.runtimes.interface import Package, Runtime
from insitu.sql.dialects import Dialect
from insitu.sql.plan import PARTS, REVISION, Plan
from insitu.training.settings import Serving


def runtime_of(model: Scorer, serving: Serving) -> Runtime[Any]:
    """Returns the runtime of a loaded model. A compiled `Model` names none, and runs as SQL."""
    return runtime_named(getattr(model, "runtime", "sql"), serving)


def load_scorer(registry: Registry, version: Version, serving: Serving) -> Scorer:
    return runtime_named(version.runtime, serving).load(registry, version.version)


def relabelled(model: Scorer, labels: Labels, serving: Serving) -> Scorer:
    return runtime_of(model, serving).relabel(model, labels)


def plan_of(model: Scorer, dialect: Dialect, serving: Serving) -> Plan:
    """Returns a version's plan for one engine."""
    return runtime_of(model, serving).plan(model, dialect)


def package(model: Scorer, dialect: Dialect, serving: Serving) -> Package[Any]:
    """Returns a model with its plan for one engine, and with all the artifacts that the registry keeps."""
    runtime = runtime_of(model, serving)
    runtime.require(dialect)
    plan = runtime.plan(model, dialect)
    return Package(model, plan, {**runtime.store(model), PLAN: _plan_artifact(plan, serving)})


def make_servable(registry: Registry, version: Version, serving: Serving) -> bool:
    """Compiles a version again if its plan is missing, damaged or out of date. Returns whether it did."""
    dialect = registry.connection.dialect
    runtime_named(version.runtime, serving).require(dialect)
    if registry.holds(version.version, PLAN, plan_settings(serving)):
        return False
    rebuilt = _plan_artifact(plan_of(load_scorer(registry, version, serving), dialect, serving), serving)
    registry.replace_artifact(version.version, PLAN, rebuilt, "its SQL was missing, damaged or out of date")
    return True


def plan_settings(serving: Serving) -> dict[str, Any]:
    """Returns what the manifest of an up-to-date plan holds, as JSON with sorted keys."""
    native = {"runtime": "native"} if serving.runtime == "native" else {}
    return {"revision": REVISION, "parts": PARTS, "reasons": serving.reasons, **native}


def _plan_artifact(plan: Plan, serving: Serving) -> Artifact:
    return Artifact(json.dumps(asdict(plan), separators=(",", ":")), plan_settings(serving))
