import codecs
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from insitu.cli.output import console, print_table
from insitu.config.load import CONFIG_FILE
from insitu.errors import InsituError
from insitu.forecasts.method import METHODS
from insitu.integrations.dbt.project import DBT_FILE, find_root
from insitu.starter.files import (
    add_config,
    model_name,
    staging_name,
    starter_files,
    with_generated,
    write_new,
)
from insitu.starter.location import locate
from insitu.starter.request import Request
from insitu.starter.requirements import require_duckdb_extra

if TYPE_CHECKING:
    from insitu.starter.baseline import Baseline


def _encoding(_context: click.Context, _option: click.Parameter, name: str | None) -> str | None:
    """Returns one spelling for each encoding, which is DuckDB's where it has one."""
    if name is None:
        return None
    try:
        "a".encode(name)
    except LookupError:
        raise click.BadParameter(f"'{name}' is no text encoding. Try windows-1252 or utf-16.") from None
    standard = codecs.lookup(name).name
    return "latin-1" if standard == "iso8859-1" else standard


@click.command()
@click.argument("files", metavar="[FILE]", nargs=-1, type=click.Path(path_type=Path))
@click.option(
    "--key",
    multiple=True,
    help="The column that identifies a row. Repeat it for several; leave it out to number the rows.",
)
@click.option("--label", help="The column to predict.")
@click.option("--time", help="The date or timestamp column. With it, the project is a forecast.")
@click.option("--value", help="The number to forecast. Leave it out to count the rows.")
@click.option("--series", multiple=True, help="The column that tells series apart. Repeat it for several.")
@click.option("--period", type=click.Choice(list(METHODS)), help="By default, what suits the file's times.")
@click.option("--horizon", type=click.IntRange(min=1), help="How many periods to forecast.")
@click.option(
    "--aggregate",
    type=click.Choice(["sum", "mean"]),
    help="`mean` is for measurements, whose missing periods are gaps and not zeros.  [default: sum]",
)
@click.option("--name", help="The model's name.  [default: the label's]")
@click.option(
    "--task",
    type=click.Choice(["classification", "regression"]),
    help="By default, text and up to 10 whole numbers are classes.",
)
@click.option(
    "--decimal", type=click.Choice([".", ","]), help="The decimal mark, where the file does not show it."
)
@click.option(
    "--dates",
    type=click.Choice(["day-first", "month-first", "year-first"]),
    help="The order in dates, where the file does not show it.",
)
@click.option("--missing", multiple=True, help="A value that stands for no value, such as -999.")
@click.option("--text", multiple=True, help="A column to take as written, as categories.")
@click.option(
    "--encoding",
    callback=_encoding,
    help="Any that Python knows, such as windows-1252, latin-1 or utf-16.  [default: utf-8]",
)
@click.option(
    "--project-dir",
    type=click.Path(file_okay=False, path_type=Path),
    help="The project's folder.  [default: this one]",
)
def command(files: tuple[Path, ...], project_dir: Path | None, **settings: Any) -> None:
    """Start a DuckDB dbt project from FILE, with a model or a forecast.

    FILE is CSV, JSON Lines or Parquet, or a folder or a quoted pattern of Parquet files.

    With no FILE, add an insitu.yml to the dbt project here. No file is ever overwritten.
    """
    given = {option: value for option, value in settings.items() if value}
    if len(files) > 1:
        raise click.UsageError("Name one file or folder, or put the pattern in quotes: 'data/*.parquet'")
    if not files and given:
        raise click.UsageError(
            f"--{min(given)} describes a data file. Name one: insitu init FILE --label LABEL"
        )
    if not files:
        _add_to_project(find_root(project_dir))
    elif "time" in given and (other := given.keys() & {"label", "key", "task"}):
        raise click.UsageError(f"--{min(other)} is for a model, and --time for a forecast. Leave one out.")
    elif "time" not in given and given.keys() & {"value", "series", "period", "horizon", "aggregate"}:
        raise click.UsageError("A forecast needs the date or timestamp column. Name it with --time.")
    elif "label" not in given and "time" not in given:
        raise click.UsageError(
            "Name the column to predict with --label, or forecast with --time and --value."
        )
    else:
        _start_project(Request(locate(files[0]), **given), (project_dir or Path()).resolve())


def _add_to_project(root: Path) -> None:
    done = "Wrote" if add_config(root) else "Changed nothing: there already is"
    click.echo(f"{done} {root / CONFIG_FILE}. Describe your models in it, then run: insitu generate")


def _start_project(request: Request, root: Path) -> None:
    require_duckdb_extra("insitu init FILE")
    from insitu.starter.baseline import plan_baseline

    if (root / DBT_FILE).exists():
        raise InsituError(
            f"{root} is a dbt project already. Run `insitu init` with no file to add insitu to it, "
            "or start in another folder with --project-dir."
        )
    if request.time:
        _start_forecast(request, root)
        return
    with console(stderr=True).status("Reading the file"):
        baseline = plan_baseline(request)
        write_new(root, with_generated(starter_files(request, baseline, root)))
    _describe(request, baseline, root)


def _start_forecast(request: Request, root: Path) -> None:
    from insitu.starter.forecast import plan_forecast

    with console(stderr=True).status("Reading the file"):
        plan = plan_forecast(request)
        write_new(root, with_generated(starter_files(request, plan.staged, root, plan.settings)))
    click.echo(f"The forecast {model_name(request)} {plan.summary}")
    _lead_on(request, root)
    click.echo(f"  dbt build        # forecasts into {model_name(request)}__forecast")
    click.echo("  insitu report    # the forecasts, their accuracy and any anomalies on one page")


def _describe(request: Request, baseline: "Baseline", root: Path) -> None:
    rows = ((column.name, column.kind, column.role, column.note) for column in baseline.columns)
    print_table(["column", "type", "role", "note"], rows)
    name = model_name(request)
    task = f"one of {baseline.classes} classes" if baseline.classes else "a number"
    click.echo(
        f"\nThe model {name} predicts {task}. {baseline.labelled:,} of {baseline.rows:,} rows have a label."
    )
    if baseline.keyless:
        click.echo(f"Rows without a key ({baseline.keyless:,}) are left out, and a dbt test warns of them.")
    _lead_on(request, root)
    click.echo(f"  dbt build        # chooses and trains a model, and scores into {name}__predictions")
    click.echo("  insitu report    # metrics and drift on one page")
    click.echo(
        "\ndbt may warn of a few held-out rows with values that training did not see. They are scored."
    )


def _lead_on(request: Request, root: Path) -> None:
    """Prints what comes before the commands to run next."""
    click.echo(f"Yours to edit: models/{staging_name(request)}.sql, {CONFIG_FILE}. Next:\n")
    if root != Path.cwd():
        click.echo(f"  cd {shlex.quote(str(root))}")
