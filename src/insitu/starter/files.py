"""Fills in the templates, and writes a project whole or not at all."""

import json
import os
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from insitu.atomic import write_all
from insitu.config.document import Document
from insitu.config.load import CONFIG_FILE
from insitu.config.schema import Config
from insitu.errors import ConfigError, InsituError
from insitu.integrations.dbt.engines import engines_of
from insitu.integrations.dbt.generate import pending_changes
from insitu.integrations.dbt.inputs import read_properties
from insitu.integrations.dbt.nodes.jinja import plain_text
from insitu.integrations.dbt.nodes.python_text import python_literal
from insitu.integrations.dbt.project import DBT_FILE, Project
from insitu.names import Names, snake_case
from insitu.section import MAX_NODE_NAME
from insitu.starter.checks import checked_cells
from insitu.starter.location import FileLocation
from insitu.starter.reader import ROW
from insitu.starter.request import Request

if TYPE_CHECKING:
    from insitu.starter.baseline import Baseline

DATABASE = "warehouse.duckdb"


def model_name(request: Request) -> str:
    wanted = request.name or request.label or request.value or request.location.name.partition(".")[0]
    return Names().claim(wanted)[:MAX_NODE_NAME].rstrip("_") if snake_case(wanted) else "model"


def staging_name(request: Request) -> str:
    return f"stg_{snake_case(request.location.name.partition('.')[0]) or 'rows'}"


def starter_files(
    request: Request, baseline: "Baseline", root: Path, forecast: Mapping[str, Any] | None = None
) -> dict[Path, bytes]:
    """Returns the files that are the user's to edit. With a forecast's settings, there is no model."""
    location = request.location.seen_from(root)
    name, staging = model_name(request), staging_name(request)
    copier, copy = f"{staging}_as_utf8", Path("target", f"{staging}.{baseline.reader.format}")
    templates = {
        CONFIG_FILE: "forecast.yml" if forecast else "insitu.yml",
        f"models/{staging}.sql": "staging.sql",
    }
    if baseline.keyless:
        templates |= {
            "models/rows_with_a_key.sql": "keyed.sql",
            "tests/rows_without_a_key.sql": "keyless.sql",
        }
    if baseline.copied:
        templates[f"models/{copier}.py"] = "utf8_copy.py"
    facts = {
        "name": name,
        "staging": staging,
        "input": "rows_with_a_key" if baseline.keyless else staging,
        "baseline": baseline,
        "forecast": forecast,
        "row": ROW,
        "sql": plain_text(_staging_sql(baseline, FileLocation(copy) if baseline.copied else location)),
        "has_key": plain_text(baseline.has_key),
        "copier": copier,
        "source": resources.files("insitu.starter").joinpath("utf8_copy.py").read_text("utf-8"),
        "file": location.path.as_posix(),
        "encoding": request.encoding,
        "copy": copy.as_posix(),
    }
    filled = {Path(place): _filled(template, **facts) for place, template in templates.items()}
    return duckdb_project(f"{name}_project") | filled


def _staging_sql(baseline: "Baseline", location: FileLocation) -> str:
    checks = (check for column in baseline.columns for check in column.checks)
    checked = checked_cells(checks, baseline.reader.ragged_rows(location))
    selected = ",\n".join(f"    {column.selected}" for column in baseline.columns)
    return f"{baseline.reader.cells(location)},\n\n{checked}\n\nselect\n{selected}\nfrom checked"


def duckdb_project(name: str) -> dict[Path, bytes]:
    """Returns an empty dbt project on a DuckDB file in its own folder."""
    files = {"dbt_project.yml": "dbt_project.yml", "profiles.yml": "profiles.yml", ".gitignore": "gitignore"}
    return {Path(path): _filled(template, name=name, database=DATABASE) for path, template in files.items()}


def with_generated(files: Mapping[Path, bytes]) -> dict[Path, bytes]:
    """Returns these files of a project, and those that `insitu generate` would add to them."""
    with TemporaryDirectory() as draft:
        write_all({Path(draft, path): content for path, content in files.items()})
        return {**files, **pending_changes(Project.open(Path(draft))).write}


def write_new(root: Path, files: Mapping[Path, bytes]) -> None:
    """Writes a project into a folder that may hold other things. A `.gitignore` there stays as it is."""
    present = [path for path in (*files, Path(DATABASE)) if os.path.lexists(root / path)]
    if taken := [str(path) for path in present if path.name != ".gitignore"]:
        raise InsituError(
            f"Nothing was written, because {root} already has {', '.join(taken[:5])}. "
            "Start in another folder with --project-dir."
        )
    write_all({root / path: content for path, content in files.items() if path not in present})


def add_config(root: Path) -> bool:
    """Gives a dbt project an `insitu.yml` of examples, unless it has one."""
    if os.path.lexists(root / CONFIG_FILE):
        return False
    write_all({root / CONFIG_FILE: _filled("examples.yml", engines=_profile_engines(root))})
    return True


def _profile_engines(root: Path) -> list[str]:
    """Returns the engines of the project's targets, or none if its profile is not on this machine."""
    try:
        project = Project(root, read_properties(root / DBT_FILE), Document(CONFIG_FILE), Config())
        return [engine.name for engine in engines_of(project)]
    except ConfigError:
        return []


def _filled(template: str, **facts: Any) -> bytes:
    templates = Environment(
        loader=PackageLoader("insitu.starter"),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    # A JSON string is also one in YAML and in Python.
    templates.filters["text"] = lambda value: json.dumps(value, ensure_ascii=False)
    templates.filters["python"] = python_literal
    return templates.get_template(f"{template}.jinja").render(facts).encode()
