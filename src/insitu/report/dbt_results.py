"""What dbt said of a model's nodes, in the `run_results.json` of its last run in this folder."""

import json
import os
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from insitu.integrations.dbt.project import Project
from insitu.integrations.dbt.settings import rendered
from insitu.report.forecast_tables import ForecastTables
from insitu.report.tables import ModelTables

_BUILDING = ("build", "run", "test", "snapshot", "retry")
_BAD = ("error", "fail", "warn", "skipped")
# The time of the last build is by the warehouse's clock, and that of the results by this machine's.
_CLOCK_SKEW = timedelta(minutes=2)


@dataclass(frozen=True)
class SavedResult:
    name: str
    status: str
    message: str


def bad_results(tables: ModelTables | ForecastTables, result: str = "predictions") -> list[SavedResult]:
    """Returns the entry's nodes that did not succeed, and those upstream of its `result` that failed.

    A run on another target says nothing about this one, and nor does a run from before its last build.
    """
    try:
        run = json.loads((_target_folder(tables.project) / "run_results.json").read_bytes())
    except (OSError, ValueError):
        return []
    finished = datetime.fromisoformat(run["metadata"]["generated_at"]).replace(tzinfo=None)
    if run["args"].get("which") not in _BUILDING or finished + _CLOCK_SKEW < (tables.built_at or finished):
        return []
    results = {each["unique_id"].split(".")[2]: each for each in run["results"]}
    if not _is_this_target(tables, run["args"].get("target"), results):
        return []
    upstream = tables.warehouse.upstream(f"{tables.name}__{result}")
    return [
        SavedResult(name, each["status"], _first_words(each.get("message") or ""))
        for name, each in results.items()
        if each["status"]
        in (_BAD if name.startswith(f"{tables.name}__") else ("error",) * (name in upstream))
    ]


def _target_folder(project: Project) -> Path:
    return project.root / (
        os.environ.get("DBT_TARGET_PATH") or rendered(project.dbt.get("target-path", "target"))
    )


def _is_this_target(tables: ModelTables | ForecastTables, named: str | None, results: dict[str, Any]) -> bool:
    """dbt 2 does not record the target's name, but a table's name shows which it was."""
    for node in ("predictions", "rejected", "history"):
        if relation := results.get(f"{tables.name}__{node}", {}).get("relation_name"):
            return relation == tables.relation(node) and named in (None, tables.warehouse.target)
    return (named or tables.warehouse.default_target) == tables.warehouse.target


def _first_words(message: str) -> str:
    """Returns insitu's own message, or else the line after the heading in which dbt names the node."""
    lines = [line.strip() for line in message.splitlines() if line.strip()] or [""]
    own = [line.partition("insitu: ")[2] for line in lines if "insitu: " in line]
    return (own or lines[1:] or lines)[0].removesuffix(".")[:400]
