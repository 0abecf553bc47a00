"""The report: one HTML page that needs no network and runs no script."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from insitu.errors import InsituError
from insitu.monitoring.bins import MIN_LEVEL_ROWS
from insitu.phrases import counted
from insitu.report import wording
from insitu.report.comparison_section import comparisons
from insitu.report.drift_section import drift_section
from insitu.report.finding import worst
from insitu.report.forecast_section import forecast_section
from insitu.report.forecast_tables import ForecastTables
from insitu.report.importance import effects, importance
from insitu.report.performance_section import performance_section
from insitu.report.scores import holdout_scores
from insitu.report.tables import ModelTables, Row
from insitu.report.threshold_section import threshold_section
from insitu.report.verdict import findings
from insitu.training.choice.leaderboard import Leaderboard

_FILTERS = (
    "number",
    "signed",
    "percent",
    "moment",
    "during",
    "levels",
    "segment",
    "breakable",
    "direction",
    "metric_name",
)
_CHARTED_INPUTS = 6


def render_page(models: Sequence[ModelTables], forecasts: Sequence[ForecastTables] = ()) -> str:
    first = (models or forecasts)[0]
    pages = Environment(
        loader=PackageLoader("insitu.report"),
        autoescape=True,
        undefined=StrictUndefined,
        lstrip_blocks=True,
    )
    pages.filters.update({name: getattr(wording, name) for name in _FILTERS}, counted=counted)
    pages.globals["fewest_rows"] = MIN_LEVEL_ROWS
    return pages.get_template("page.html").render(
        project=first.project.dbt.get("name", ""),
        target=first.warehouse.target,
        written_at=datetime.now(UTC),
        models=[_sections(tables) for tables in models],
        forecasts=[forecast_section(tables) for tables in forecasts],
    )


def _sections(tables: ModelTables) -> dict[str, Any]:
    found, built_for = findings(tables), _built_for(tables)
    registry, record = tables.registry, tables.champion_record
    drifted = [row for row in tables.drift if row["drifted"] and row["column_role"] == "input"]
    return {
        "name": tables.name,
        "tables": tables,
        "findings": found,
        "status": worst([finding.status for finding in found]),
        "built_for": built_for,
        "performance": performance_section(tables),
        "thresholds": threshold_section(tables),
        "comparisons": comparisons(tables),
        "importance": importance(tables),
        "effects": effects(tables, _CHARTED_INPUTS),
        "drift": drift_section(tables),
        "drifted_inputs": [] if built_for["drift"] else [row["column_name"] for row in drifted],
        "guarded": _guarded(tables),
        "versions": _versions(tables),
        "is_refitted": bool(
            registry and record and registry.measured_version(record.version) != record.version
        ),
        "leaderboard": Leaderboard.among(record.parameters) if record else None,
    }


def _built_for(tables: ModelTables) -> dict[str, str | None]:
    """Returns the version that each part was built for, or None where that is the champion."""
    built = {
        "rejected": [*tables.scored, *(row["model_version"] for row in tables.rejected)],
        "drift": [row["model_version"] for row in tables.drift],
        "performance": filter(None, [tables.performance_built_for]),
    }
    return {
        part: next((tables.version_name(each) for each in versions if each != tables.champion), None)
        for part, versions in built.items()
    }


def _guarded(tables: ModelTables) -> list[Row]:
    """Returns each reason that rows met, with their number, what became of them, and any unseen levels."""
    results, unseen = {"rejected": {row["reason"]: row["found"] for row in tables.rejected}}, {}
    # The finding says why the guards cannot be run, where they cannot.
    with suppress(InsituError):
        if tables.has("rejected") and tables.champion:
            guards = tables.guard_counts
            results = {"stop the build": guards.blocked, **results, "scored, with a warning": guards.warned}
            unseen = guards.unseen
    return [
        {"reason": reason, "found": found, "result": result, "levels": unseen.get(reason)}
        for result, counts in results.items()
        for reason, found in counts.items()
    ]


def _versions(tables: ModelTables) -> list[Row]:
    """Returns those in the registry or the model's file, and any other that has predicted, newest first."""
    blank = dict.fromkeys(("description", "note", "registered_at", "first_at", "found", "score"))
    versions: dict[str, Row] = {row["model_version"]: blank | row for row in tables.served}
    if not tables.history:
        model = tables.project.file_model(tables.name)
        versions[model.version] = versions.pop(model.version, blank) | {"description": model.description}
    for version in tables.history.versions if tables.history else ():
        versions[version.version] = versions.pop(version.version, blank) | {
            "description": version.description,
            "note": version.note,
            "registered_at": version.registered_at,
            "score": next(iter(holdout_scores(tables, version.version).values()), None),
        }
    return [row | {"model_version": name} for name, row in reversed(versions.items())]
