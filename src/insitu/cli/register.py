import math
from dataclasses import asdict
from pathlib import Path

import click

from insitu.cli.options import dbt_options, json_option, model_argument
from insitu.cli.output import print_json
from insitu.cli.registry_access import readable_source, upstream_features, writing_to
from insitu.config.training_settings import policy_of, serving_of
from insitu.errors import UnsupportedError
from insitu.integrations.dbt.project import Project
from insitu.integrations.dbt.target.registry import source_in
from insitu.integrations.dbt.target.run_dbt import DbtOptions
from insitu.model import compile
from insitu.model.project_code import ProjectCode
from insitu.model.scorer import Scorer
from insitu.readers.files import open_model_file
from insitu.training.adopt import adopt, from_file, in_python, like_the_champion
from insitu.training.fitted_rows import whole_table


def _metrics(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, float]:
    metrics = {}
    for pair in given:
        name, _equals, value = pair.partition("=")
        try:
            number = float(value)
        except ValueError:
            number = math.nan
        if not name.strip() or not math.isfinite(number):
            raise click.BadParameter(f"write a name and a number, as auc=0.84, not '{pair}'.")
        metrics[name.strip().lower()] = number
    return metrics


@click.command()
@model_argument()
@click.argument("file", type=click.Path(path_type=Path))
@click.option(
    "--metric", "metrics", multiple=True, callback=_metrics, metavar="NAME=VALUE", help="A figure to record."
)
@click.option("--promote", is_flag=True, help="Make it the champion.")
@click.option("--note", "-m", help="Why, for the record.")
@click.option("--trust", is_flag=True, help="Open a pickle or joblib file, which runs the code in it.")
@click.option(
    "--allow-identifiers",
    multiple=True,
    metavar="COLUMN",
    help="A column whose near-unique text the model may store.",
)
@click.option(
    "--fitted-on",
    metavar="TABLE",
    help="The dbt model or source with the rows that it was fitted on. It is never judged on them.",
)
@dbt_options
@json_option
def command(
    name: str,
    file: Path,
    metrics: dict[str, float],
    promote: bool,
    note: str | None,
    trust: bool,
    allow_identifiers: tuple[str, ...],
    fitted_on: str | None,
    options: DbtOptions,
    as_json: bool,
) -> None:
    """Register a model that was trained elsewhere. FILE is any file that `insitu sql` reads.

    With `runtime: python`, an estimator that has no SQL is stored for its library to score.
    """
    project = Project.open(options.project_dir)
    config = project.model_config(name)
    serving = serving_of(config)
    # A pickle may hold classes of the project's own modules.
    with ProjectCode.of(project.root, config.train.estimator if config.train else None).running():
        try:
            model: Scorer | None = compile(file, trust=trust, allow_identifiers=allow_identifiers)
        except UnsupportedError:
            model, estimator = None, open_model_file(file, trust) if config.runtime == "python" else None
            if not hasattr(estimator, "predict"):
                raise
    with writing_to(project, name, options) as (registry, warehouse):
        rows = readable_source(warehouse, config.input)
        seen = source_in(warehouse, fitted_on) if fitted_on else None
        fitted_rows = whole_table(seen, config.key) if seen else None
        model = model or in_python(estimator, source_in(warehouse, config.input), seen, config.key)
        model = like_the_champion(registry, model, serving, rows)
        candidate = from_file(
            registry, model, metrics, note, upstream_features(project, name, warehouse), fitted_rows
        )
        outcome = adopt(registry, candidate, rows, serving, policy_of(config), promote)
    if as_json:
        print_json(asdict(outcome))
    else:
        click.echo(outcome)
