from dataclasses import asdict
from datetime import UTC, date, datetime, time
from typing import Any

import click

from insitu.cli.options import dbt_options, json_option, model_argument
from insitu.cli.output import print_json, print_table
from insitu.explain.shown_values import MISSING
from insitu.integrations.dbt.project import Project
from insitu.integrations.dbt.target import connect
from insitu.integrations.dbt.target.run_dbt import DbtOptions
from insitu.report.past_prediction import PastPrediction, past_prediction, typed_key
from insitu.report.tables import ModelTables
from insitu.sql.key_values import parse_pairs

_METHODS = {"shap": "exact", "path": "by path attribution"}


def _moment(_context: click.Context, _parameter: click.Parameter, typed: str | None) -> datetime | None:
    """A date alone means the end of that day, and a time with no zone is in UTC."""
    if typed is None:
        return None
    try:
        if len(typed := typed.strip()) <= len("2026-03-01"):
            return datetime.combine(date.fromisoformat(typed), time.max, UTC)
        given = datetime.fromisoformat(typed)
        # A time that this command printed has no fraction, and must find the prediction that it belongs to.
        given = given.replace(microsecond=given.microsecond or time.max.microsecond)
        return given.replace(tzinfo=given.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        raise click.BadParameter(f"write 2026-03-01 or '2026-03-01 14:30', not {typed!r}.") from None


@click.command()
@model_argument()
@click.argument("pairs", metavar="COLUMN=VALUE...", nargs=-1, required=True)
@click.option(
    "--at", metavar="TIME", callback=_moment, help="A time in UTC, or a date for the end of that day."
)
@json_option
@dbt_options
def command(
    name: str, pairs: tuple[str, ...], at: datetime | None, as_json: bool, options: DbtOptions
) -> None:
    """Show one prediction with its version, its inputs and its reasons, as they were.

    Name the row by the model's key: insitu explain churn customer_id=42 --at 2026-03-01
    """
    project = Project.open(options.project_dir)
    key = typed_key(name, project.model_config(name), parse_pairs(pairs))
    with connect(options) as warehouse:
        found = past_prediction(ModelTables(warehouse, project, name), key, at)
    if as_json:
        print_json(asdict(found))
    else:
        _print(found)


def _print(found: PastPrediction) -> None:
    key = ", ".join(f"{name} = {value}" for name, value in found.key.items())
    click.echo(f"{found.model} scored {key} at {_shown(found.predicted_at)}, with version {found.version}.\n")
    print_table(["output", "value"], [(name, _shown(value)) for name, value in found.outputs.items()])
    if found.method:
        when = f"as recorded at {_shown(found.explained_at)}"
        when = when if found.explained_at else "worked out now from the recorded inputs, since none were kept"
        click.echo(f"\nReasons, {_METHODS[found.method]}, {when}:")
        width = 4 if any(each.code for each in found.reasons.values()) else 3
        cited = [
            (n, _shown(each.text), f"{each.contribution:+.4g}", each.code)
            for n, each in found.reasons.items()
        ]
        print_table(["rank", "reason", "contribution", "code"][:width], [row[:width] for row in cited])
        sums = {
            name: value for name, value in found.contributions.items() if not name.startswith("contribution")
        }
        click.echo(", ".join(f"{name} {value:.4g}" for name, value in sums.items()))
    if found.inputs:
        parts = {name: found.contribution_of(name) for name in found.inputs}
        width = 2 if set(parts.values()) == {None} else 3
        rows = [
            (n, _shown(v), "" if parts[n] is None else f"{parts[n]:+.4g}") for n, v in found.inputs.items()
        ]
        click.echo()
        print_table(["input", "value", "contribution"][:width], [row[:width] for row in rows])
    for note in found.notes:
        click.echo(f"\n{note}")


def _shown(value: Any) -> str:
    if value is None:
        return MISSING
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M:%S} UTC"
    text = f"{value:.15g}" if isinstance(value, float) else str(value)
    # A row's text must not move the cursor or start a line of its own.
    return text if text.isprintable() else repr(text)
