"""`insitu status`"""

from collections.abc import Mapping
from dataclasses import asdict

import click
from rich.text import Text

from insitu.cli.options import dbt_options, json_option, model_argument
from insitu.cli.output import print_json, print_table
from insitu.errors import InsituError, WarehouseError
from insitu.integrations.dbt.project import Project
from insitu.integrations.dbt.target.audit_log import AuditLog, open_audit_log
from insitu.integrations.dbt.target.run_dbt import DbtOptions
from insitu.integrations.notifications import Destination
from insitu.report.alerts import send_alerts
from insitu.report.finding import STATUSES, Finding, Status, worst
from insitu.report.forecast_tables import ForecastTables
from insitu.report.forecast_verdict import forecast_findings
from insitu.report.tables import ModelTables, chosen_entries
from insitu.report.verdict import findings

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
@click.option(
    "--notify",
    "urls",
    multiple=True,
    metavar="URL",
    help="Where to send a message when a verdict changes. ${NAME} in it is read from the environment.",
)
@dbt_options
@json_option
def command(
    name: str | None, fail_on: Status, urls: tuple[str, ...], options: DbtOptions, as_json: bool
) -> None:
    """Say whether each model and forecast is healthy, from the tables of the last dbt build.

    The exit code is 3 for a warning, 4 when a model is failing, 1 if a message could not be sent, and
    otherwise 0.
    """
    project = Project.open(options.project_dir)
    names, forecasts = chosen_entries(project, name)
    destinations = [Destination(url, number) for number, url in enumerate(urls, 1)]
    with open_audit_log(project, options) as log:
        warehouse = log.warehouse
        found = {model: findings(ModelTables(warehouse, project, model)) for model in names}
        found |= {each: forecast_findings(ForecastTables(warehouse, project, each)) for each in forecasts}
        statuses = {model: worst([finding.status for finding in own]) for model, own in found.items()}
        _print(found, statuses, forecasts, as_json)
        failed = _notify(log, found, destinations) if destinations else []
    if failed:
        raise InsituError(
            f"Could not send to {', '.join(destination.name for destination in failed)}. Check the URL and "
            "the network. The message is kept, and the next `insitu status --notify` sends it."
        )
    overall = worst(list(statuses.values()))
    if STATUSES.index(overall) >= STATUSES.index(fail_on):
        raise click.exceptions.Exit(_EXIT_CODES[overall])


def _print(
    found: Mapping[str, list[Finding]], statuses: Mapping[str, Status], forecasts: list[str], as_json: bool
) -> None:
    if as_json:
        print_json(
            [
                {
                    "model": name,
                    "kind": "forecast" if name in forecasts else "model",
                    "status": statuses[name],
                    "checks": list(map(asdict, own)),
                }
                for name, own in found.items()
            ]
        )
        return
    rows = (
        (model, f.check, Text(f.status, _STYLES[f.status]), f.text)
        for model, own in found.items()
        for f in own
    )
    print_table(("name", "check", "status", "finding"), rows)


def _notify(
    log: AuditLog, found: Mapping[str, list[Finding]], destinations: list[Destination]
) -> list[Destination]:
    """Returns the destinations that could not be told."""
    try:
        told, failed = send_alerts(log, found, destinations)
    except WarehouseError as error:
        raise WarehouseError(
            f"--notify keeps what it has sent in {log.name}, and cannot write there. {error}"
        ) from None
    for destination in dict.fromkeys(told):
        click.echo(f"Told {destination.name}.", err=True)
    return failed
