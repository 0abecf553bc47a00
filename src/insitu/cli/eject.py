import os
from pathlib import Path

import click

from insitu.atomic import write_all
from insitu.cli.options import dbt_options, model_argument, output_option
from insitu.cli.output import path_in
from insitu.errors import InsituError
from insitu.integrations.dbt.project import Project
from insitu.integrations.dbt.target.registry import open_registry
from insitu.integrations.dbt.target.run_dbt import DbtOptions
from insitu.training.choice.leaderboard import Leaderboard


@click.command()
@model_argument()
@click.argument("version", default="champion")
@output_option("The file. By default ml/NAME.py.")
@dbt_options
def command(name: str, version: str, output: Path | None, options: DbtOptions) -> None:
    """Write the model that insitu chose for VERSION, by default the champion, as an estimator file."""
    project = Project.open(options.project_dir)
    path = output or project.root / "ml" / f"{name}.py"
    if path.suffix != ".py":
        raise InsituError(f"{path} is no Python file. Give --output a name that ends in .py.")
    if os.path.lexists(path):
        raise InsituError(f"{path} is there already. Name another file with --output.")
    with open_registry(project, name, options) as (registry, _):
        found = registry.history().find(version)
    if (leaderboard := Leaderboard.among(found.parameters)) is None:
        raise InsituError(
            f"insitu did not choose the model of version {found.version}, so it has none to write. "
            f"Name a version that was trained with no `estimator`; `insitu versions {name}` lists them."
        )
    winner = leaderboard.winner.candidate
    about = f'"""The model that insitu chose, yours to edit. `insitu train {name}` adds a version."""\n\n'
    write_all({path: (about + winner.source(leaderboard.problem)).encode()})
    shown = path_in(project.root, path)
    click.echo(
        f"{leaderboard}\nWrote the chosen model to {shown}.\n"
        f"To train from it, add `estimator: {shown}:build` under `train` in insitu.yml, "
        "and run `insitu generate`."
    )
