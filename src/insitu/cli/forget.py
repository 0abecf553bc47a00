"""`insitu forget`"""

import sys
from contextlib import nullcontext, redirect_stdout

import click

from insitu.cli.confirmation import confirm, deleting_options
from insitu.cli.options import dbt_options, json_option
from insitu.cli.output import print_json, print_table
from insitu.errors import InsituError
from insitu.integrations.dbt.project import Project
from insitu.integrations.dbt.target.audit_log import open_audit_log
from insitu.integrations.dbt.target.forget import ErasurePlan, erase, open_inventory, plan_erasure
from insitu.integrations.dbt.target.forget.unreached import mentions
from insitu.integrations.dbt.target.options import DbtOptions
from insitu.phrases import counted
from insitu.sql.key_values import parse_pairs


@click.command()
@click.argument("pairs", nargs=-1, required=True, metavar="COLUMN=VALUE...")
@deleting_options
@dbt_options
@json_option
def command(
    pairs: tuple[str, ...],
    yes: bool,
    dry_run: bool,
    schemas: tuple[str, ...],
    note: str | None,
    options: DbtOptions,
    as_json: bool,
) -> None:
    """Remove one person from every table that insitu made in a target, as in: insitu forget customer_id=42

    With several pairs, a row must match them all. Run it while no build does. If it is interrupted, run it
    again.
    """
    values, project = parse_pairs(pairs), Project.open(options.project_dir)
    if note and mentions(note, values):
        raise InsituError("The note is kept for good, so it must not hold the value. Word it otherwise.")
    with (
        open_audit_log(project, options) as log,
        redirect_stdout(sys.stderr) if as_json else nullcontext(),
    ):
        warehouse = log.warehouse
        plan = plan_erasure(open_inventory(warehouse, project, schemas), values)
        rows = counted(sum(deletion.rows for deletion in plan.deletions), "row")
        _show(plan, warehouse.target)
        if not dry_run:
            if (plan.deletions or plan.stages) and not yes:
                confirm(f"Delete {rows} from the target '{warehouse.target}'? This cannot be undone.")
            erase(plan, log, note)
            removed = f"Removed {rows} from {counted(len(plan.deletions), 'table')}"
            click.echo(f"{removed}. {log.name} records it, without the key.")
    if as_json:
        tables = [
            {"table": each.table.name, "rows": each.rows, "found_by": each.found_by}
            for each in plan.deletions
        ]
        stages = [stage.name for stage in plan.stages]
        print_json({"done": not dry_run, "tables": tables, "stages": stages, "unreached": plan.unreached})


def _show(plan: ErasurePlan, target: str) -> None:
    found = f"{len(plan.deletions) or 'none'} of them" + " hold" + "s" * (len(plan.deletions) <= 1)
    click.echo(
        f"insitu made {counted(plan.searched, 'table')} in the target '{target}', and {found} the person."
    )
    rows = [[each.table.name, f"{each.rows:,}", each.found_by] for each in plan.deletions]
    rows += [[stage.name, "all", "left by a killed build, and dropped"] for stage in plan.stages]
    if rows:
        print_table(["table", "rows", "found by"], sorted(rows))
    click.echo("\nOut of insitu's reach:\n" + "".join(f"- {sentence}\n" for sentence in plan.unreached))
