"""`insitu drop`"""

import sys
from contextlib import nullcontext, redirect_stdout

import click

from insitu.cli.confirmation import confirm, deleting_options
from insitu.cli.options import dbt_options, json_option, model_argument
from insitu.cli.output import print_json, print_table
from insitu.integrations.dbt.project import Project
from insitu.integrations.dbt.target.audit_log import open_audit_log
from insitu.integrations.dbt.target.drop import drop, tables_to_drop
from insitu.integrations.dbt.target.inventory import Inventory, OwnTable
from insitu.integrations.dbt.target.options import DbtOptions
from insitu.training.input_table import InputTable


@click.command()
@model_argument()
@deleting_options
@dbt_options
@json_option
def command(
    name: str,
    yes: bool,
    dry_run: bool,
    schemas: tuple[str, ...],
    note: str | None,
    options: DbtOptions,
    as_json: bool,
) -> None:
    """Drop every table of a model, forecast or feature table in a target, with its versions and history.

    NAME may have been removed from insitu.yml already. If it is interrupted, run it again.
    """
    project = Project.open(options.project_dir)
    with open_audit_log(project, options) as log, redirect_stdout(sys.stderr) if as_json else nullcontext():
        warehouse = log.warehouse
        inventory, target = Inventory(warehouse, project, schemas), warehouse.target
        rows: dict[OwnTable, int | None] = {
            table: None if table.is_view else InputTable(warehouse, table.name, table.relation).count()
            for table in tables_to_drop(inventory, name)
        }
        if rows:
            shown = (
                [table.name, "a view" if count is None else f"{count:,}"] for table, count in rows.items()
            )
            print_table(["table", "rows"], sorted(shown))
        else:
            click.echo(f"{name} has no tables in the target '{target}'.")
        if rows and not dry_run:
            if not yes:
                confirm(f"Drop these from the target '{target}'? No build brings back a version or history.")
            drop(name, rows, log, note)
            click.echo(f"Dropped {name} from the target '{target}'.")
            if name.lower() in map(str.lower, project.config.names):
                click.echo(
                    "The next build starts it afresh, unless you take it out of insitu.yml and generate."
                )
    if as_json:
        print_json({"done": not dry_run, "tables": [{"table": t.name, "rows": n} for t, n in rows.items()]})
