"""What the commands that delete things share."""

import click

from insitu.cli.options import Command
from insitu.errors import InsituError


def deleting_options(command: Command) -> Command:
    """Adds the options that the command receives as `yes`, `dry_run`, `schemas` and `note`."""
    options = (
        click.option("--yes", "-y", is_flag=True, help="Do not ask first."),
        click.option("--dry-run", is_flag=True, help="Show the plan, and delete nothing."),
        click.option("--schema", "schemas", multiple=True, metavar="SCHEMA", help="Search this schema too."),
        click.option("--note", "-m", help="Why, for the record, such as the number of a request."),
    )
    for option in reversed(options):
        command = option(command)
    return command


def confirm(question: str) -> None:
    """Returns only if the user agrees. Where nobody can answer, that is a no."""
    try:
        agreed = click.confirm(question, err=True)
    except click.Abort:
        agreed = False
    if not agreed:
        raise InsituError("Nothing was deleted. To go ahead without being asked, pass --yes.")
