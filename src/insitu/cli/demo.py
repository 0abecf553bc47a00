import shlex
import shutil
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from insitu.cli.output import console, print_table
from insitu.starter.requirements import require_duckdb_extra


@click.command()
@click.argument(
    "folder", metavar="[DIR]", default="insitu-demo", type=click.Path(file_okay=False, path_type=Path)
)
def command(folder: Path) -> None:
    """Build a complete example on DuckDB in DIR (default: insitu-demo), offline and on synthetic data."""
    require_duckdb_extra("insitu demo")
    from insitu.demo import story
    from insitu.demo.folder import write_demo

    root = folder.resolve()
    with _step(1, "Make up a listening service. All its data is synthetic."):
        write_demo(root)
    with story.inside(root) as project:
        with _step(2, "April: dbt builds five features, trains a logistic regression and scores in SQL."):
            story.launch(project)
        with _step(3, "Train boosted trees as a challenger."):
            story.challenge(project)
        with _step(4, "July: dbt scores three more months, with planted drift and bad rows."):
            statuses = Counter(story.catch_up(project).statuses.values())
        click.echo(
            f"    {statuses['success']} nodes built; {statuses['pass']} tests pass, {statuses['warn']} warn."
        )
        with _step(5, "Write the report."):
            found = story.report(project)
    click.echo()
    print_table(["check", "status", "finding"], ((f.check, f.status, f.text) for f in found))
    click.echo(_what_to_look_at(folder, folder / story.REPORT))


@contextmanager
def _step(number: int, text: str) -> Iterator[None]:
    click.echo(f"{number}/5 {text}")
    with console(stderr=True).status(""):
        yield


def _what_to_look_at(folder: Path, report: Path) -> str:
    # Under `make demo` the environment is not activated.
    scripts = shlex.quote(str(Path(sys.executable).parent))
    activate = "" if shutil.which("insitu") else f'  export PATH={scripts}:"$PATH"\n'
    return (
        "\nWhat to look at:\n"
        f"  {report}\n      Open it in a browser: the drift, the rejected rows, champion beside challenger.\n"
        f"  {folder / 'insitu.yml'}\n      All that defines the features, the model and its monitoring.\n"
        f"  {folder / 'README.md'}\n      What was planted, and which table holds what.\n"
        f"\nThen try:\n{activate}  cd {shlex.quote(str(folder))}\n"
        "  dbt show --select churn__rejected\n"
        "  insitu compare churn\n"
        "  insitu promote churn newest && dbt build"
    )
