"""`insitu backtest`"""

from typing import Any

import click

from insitu.cli.options import dbt_options, json_option, model_argument
from insitu.cli.output import print_json, print_table
from insitu.config.monitoring import PERIODS
from insitu.integrations.dbt.project import Project
from insitu.integrations.dbt.target import connect
from insitu.integrations.dbt.target.run_dbt import DbtOptions
from insitu.monitoring.metrics.catalog import named_metrics
from insitu.phrases import counted
from insitu.report.backtest import Backtest, run_backtest
from insitu.report.tables import ModelTables
from insitu.report.wording import moment, number


@click.command()
@model_argument()
@click.argument("version", default="champion")
@click.option("--input", help="The past rows.  [default: the training input, or else the model's]")
@click.option("--label", help="Their column of outcomes.  [default: the target, or else `monitor.labels`]")
@click.option("--time", help="Their column of cutoffs.  [default: `monitor.time`, or else the hold-out's]")
@click.option("--period", type=click.Choice(PERIODS), help="[default: `monitor.period`]")
@dbt_options
@json_option
def command(name: str, options: DbtOptions, as_json: bool, **wanted: Any) -> None:
    """Score past rows with any version, and show its metrics for each period.

    Nothing that the model serves or has recorded changes. The rows go to NAME__backtested, and the metrics,
    by segment too, to NAME__backtest. Rows that the version was fitted on are left out.
    """
    project = Project.open(options.project_dir)
    with connect(options) as warehouse:
        tables = ModelTables(warehouse, project, name)
        rows = run_backtest(tables, Backtest(**wanted))
        if tables.history and rows[0]["model_version"] not in tables.history:
            click.echo(
                "This version was fitted on all these rows, so it is measured as before its refit.", err=True
            )
    if as_json:
        print_json(rows)
        return
    period = wanted["period"] or project.model_config(name).monitor.period
    whole = [row for row in rows if row["segment_column"] is None]
    metrics = [
        each.name for each in named_metrics(whole[0]) if any(row[each.name] is not None for row in whole)
    ]
    print_table(
        ["version", "period", "rows", *metrics],
        (
            [row["model_version"], moment(row["period"], period) or "all", f"{row['row_count']:,}"]
            + [number(row[metric]) for metric in metrics]
            for row in whole
        ),
    )
    total = next(row for row in whole if row["period"] is None)
    if total["positive_class"] is not None:
        click.echo(f"Precision, recall and F1 are of the class {total['positive_class']}.")
    if total["fitted_rows"]:
        click.echo(f"Left out: {counted(total['fitted_rows'], 'row')} that this version was fitted on.")
    if total["unverified_rows"]:
        click.echo("There is no record of what this version was fitted on. Any such rows here flatter it.")
