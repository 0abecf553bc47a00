"""Options and arguments that several commands share."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from insitu.errors import InsituError
from insitu.integrations.dbt.project import Project
from insitu.integrations.dbt.target.options import DbtOptions, parse_variables

Command = Callable[..., Any]

_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def dbt_options(command: Command) -> Command:
    """Adds the options that are passed on to dbt. The command receives them as `options`."""

    @click.option("--project-dir", type=_FOLDER, envvar="DBT_PROJECT_DIR", help="The dbt project's folder.")
    @click.option("--profiles-dir", type=_FOLDER, help="The folder that holds profiles.yml.")
    @click.option("--target", "-t", help="The target in profiles.yml.")
    @click.option(
        "--vars", "variables", default="", metavar="YAML", help="Variables for dbt: '{year: 2016}'."
    )
    @functools.wraps(command)
    def with_options(
        project_dir: Path | None, profiles_dir: Path | None, target: str | None, variables: str, **rest: Any
    ) -> Any:
        options = DbtOptions(project_dir, profiles_dir, target, parse_variables(variables))
        return command(options=options, **rest)

    return with_options


def output_option(help: str) -> Callable[[Command], Command]:
    """Adds the option that the command receives as `output`: the file to write, or None."""
    return click.option("--output", "-o", type=click.Path(dir_okay=False, path_type=Path), help=help)


def model_argument(required: bool = True) -> Callable[[Command], Command]:
    """Adds the argument NAME, a model of insitu.yml, with tab completion."""
    return click.argument("name", required=required, shell_complete=_model_names)


def _model_names(context: click.Context, _: click.Parameter, start: str) -> list[str]:
    try:
        models = Project.open(context.params.get("project_dir")).config.models
    except InsituError:
        return []
    return [name for name in models if name.startswith(start)]
