from pathlib import Path

import click

from insitu.cli.options import dbt_options, model_argument, output_option
from insitu.cli.output import path_in
from insitu.errors import InsituError
from insitu.integrations.dbt.project import Project
from insitu.integrations.dbt.target.registry import open_registry
from insitu.integrations.dbt.target.run_dbt import DbtOptions
from insitu.model.saved_model import is_saved_model


@click.command()
@model_argument()
@click.argument("version", default="champion")
@output_option("The file. By default ml/NAME.json.")
@dbt_options
def command(name: str, version: str, output: Path | None, options: DbtOptions) -> None:
    """Write VERSION, by default the champion, as a model file, to review in git and score with `file:`."""
    project = Project.open(options.project_dir)
    path = output or project.root / "ml" / f"{name}.json"
    if path.exists() and not is_saved_model(path.read_bytes()[:200]):
        raise InsituError(f"{path} is there already, and is no saved model. Name another file with --output.")
    with open_registry(project, name, options) as (registry, _):
        model = registry.model(registry.history().find(version).version)
    model.save(path)
    shown = path_in(project.root, path)
    click.echo(
        f"Wrote version {model.version} to {shown}.\n"
        f"To score with it, give '{name}' `file: {shown}` in insitu.yml, in place of `train` and the other "
        "registry keys, and run `insitu generate`. The registry's tables stay in the warehouse."
    )
