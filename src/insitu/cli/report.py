"""`insitu report`"""

from pathlib import Path

import click

from insitu.atomic import write_all
from insitu.cli.options import dbt_options, model_argument, output_option
from insitu.integrations.dbt.project import Project
from insitu.integrations.dbt.target import connect
from insitu.integrations.dbt.target.run_dbt import DbtOptions
from insitu.report.forecast_tables import ForecastTables
from insitu.report.tables import ModelTables, chosen_entries


@click.command()
@model_argument(required=False)
@output_option("The file to write.  [default: target/insitu_report.html in the project]")
@dbt_options
def command(name: str | None, output: Path | None, options: DbtOptions) -> None:
    """Write one offline HTML page about a model or forecast, or all of them, from the last dbt build."""
    from insitu.report.page import render_page

    project = Project.open(options.project_dir)
    names, forecasts = chosen_entries(project, name)
    with connect(options) as warehouse:
        page = render_page(
            [ModelTables(warehouse, project, model) for model in names],
            [ForecastTables(warehouse, project, each) for each in forecasts],
        )
    path = (output or project.root / "target" / "insitu_report.html").resolve()
    write_all({path: page.encode()})
    click.echo(f"Wrote {path}")
