"""`insitu status`"""

from dataclasses import asdict

import click
from rich.text import Text

from insitu.cli.options import dbt_options, json_option, model_argument
from insitu.cli.output import print_json, print_table
from insitu.integrations.dbt.project import Project
from insitu.integrations.dbt.target import connect
from insitu.integrations.dbt.target.run_dbt import DbtOptions
from insitu.report.forecast_tables import ForecastTables
from insitu.report.forecast_verdict import forecast_findings
from insitu.report.tables import ModelTables, chosen_entries
from insitu.report.verdict import STATUSES, Status, findings, worst

# 1 and 2 are taken by errors and by wrong usage.
_EXIT_CODES = {"unmeasured": 3, "warning": 3, "failing": 4}
_STYLES = {"unmeasured": "dim", "healthy": "green", "warning": "yellow", "failing": "bold red"}


@click.command()
@model_argument(required=False)
@click.option(
    "--fail-on",
    type=click.Choice(list(_EXIT_CODES)),
    default="warning",
    show_default=True,
    help="The mildest status that gives an exit code other than 0.",
)
@dbt_options
@json_option
def command(name: str | None, fail_on: Status, options: DbtOptions, as_json: bool) -> None:
    """Say whether each model and forecast is healthy, from the tables of the last dbt build.

    The exit code is 3 for a warning, 4 when a model is failing, and otherwise 0.
    """
    project = Project.open(options.project_dir)
    names, forecasts = chosen_entries(project, name)
    with connect(options) as warehouse:
        found = {model: findings(ModelTables(warehouse, project, model)) for model in names}
        found |= {each: forecast_findings(ForecastTables(warehouse, project, each)) for each in forecasts}
    statuses = {model: worst([finding.status for finding in own]) for model, own in found.items()}
    if as_json:
        print_json(
            [
                {"model": m, "status": statuses[m], "checks": list(map(asdict, own))}
                for m, own in found.items()
            ]
        )
    else:
        rows = (
            (model, f.check, Text(f.status, _STYLES[f.status]), f.text)
            for model, own in found.items()
            for f in own
        )
        print_table(("model", "check", "status", "finding"), rows)
    overall = worst(list(statuses.values()))
    if STATUSES.index(overall) >= STATUSES.index(fail_on):
        raise click.exceptions.Exit(_EXIT_CODES[overall])
