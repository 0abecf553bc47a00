from typing import Any

import click

from insitu.cli.options import dbt_options, json_option
from insitu.cli.output import console, print_json, print_table
from insitu.errors import InsituError
from insitu.integrations.dbt.engines import engines_of
from insitu.integrations.dbt.generate import pending_changes
from insitu.integrations.dbt.project import Project
from insitu.integrations.dbt.target.run_dbt import DbtOptions
from insitu.integrations.sqlmesh.generate import sqlmesh_changes
from insitu.integrations.writer import Changes, apply_changes
from insitu.scoring.runtimes.native import NATIVE_ADVICE, would_pay
from insitu.sql.dialects import DIALECTS

_NEXT = {"dbt": "dbt build", "sqlmesh": "sqlmesh plan"}


@click.command()
@click.option("--check", is_flag=True, help="Write nothing, and fail if any file is out of date.")
@click.option("--force", is_flag=True, help="Overwrite generated files that were edited by hand.")
@click.option("--sizes", is_flag=True, help="Show each model against each engine's budget for one statement.")
@click.option("--format", "tool", type=click.Choice(list(_NEXT)), default="dbt", show_default=True)
@click.option(
    "--dialect", type=click.Choice(list(DIALECTS)), help="The engine, for SQLMesh only.  [default: duckdb]"
)
@dbt_options
@json_option
def command(
    check: bool, force: bool, sizes: bool, tool: str, dialect: str | None, options: DbtOptions, as_json: bool
) -> None:
    """Write the dbt files for insitu.yml. They serve the targets of its `engines`; commit them."""
    if dialect and tool == "dbt":
        raise click.UsageError("--dialect is for --format sqlmesh. With dbt, list `engines` in insitu.yml.")
    with console(stderr=True).status("Writing SQL"):
        if tool == "sqlmesh":
            models: dict[str, Any] = {}
            root, changes = sqlmesh_changes(options.project_dir, dialect or "duckdb")
        else:
            project = Project.open(options.project_dir)
            root, changes = project.root, pending_changes(project, options.profiles_dir)
            models = {
                name: _size(project, name, options)
                for name, model in project.config.models.items()
                if model.file
            }
    if not check:
        apply_changes(root, changes, force=force)
    if as_json:
        files = {"written": list(changes.write), "removed": changes.remove, "unchanged": changes.unchanged}
        print_json(files | {"models": models})
    if check and (stale := [*changes.write, *changes.remove]):
        listed = "".join(f"\n  {path}" for path in stale)
        raise InsituError(f"These files are out of date. Run the same command without --check.{listed}")
    if not as_json:
        (_print_budgets if sizes else _print_summaries)(models)
        click.echo(_outcome(changes, tool))


def _size(project: Project, name: str, options: DbtOptions) -> dict[str, Any]:
    engines = {}
    for engine in engines_of(project, options.profiles_dir):
        program, budget = project.file_plan(name, engine).programs["score"], engine.budget
        engines[engine.name] = {
            "text_bytes": program.text_bytes,
            "tree_splits": program.tree_splits,
            "statements": len(program.stages),
            "budget_used": max(
                program.text_bytes / budget.text_bytes, program.tree_splits / budget.tree_splits
            ),
        }
    model, runtime = project.file_model(name), project.model_config(name).runtime
    native = [engine for engine in engines if would_pay(model, DIALECTS[engine], runtime)]
    return {"version": model.version, "engines": engines, "native_would_pay": native}


def _print_summaries(models: dict[str, Any]) -> None:
    for name, model in models.items():
        engines = model["engines"]
        tightest = max(engines, key=lambda engine: engines[engine]["budget_used"])
        split = [f"{size['statements']} on {e}" for e, size in engines.items() if size["statements"] > 1]
        fit = f"{engines[tightest]['budget_used']:.0%} of the tightest budget ({tightest})"
        statements = f"statements: {', '.join(split)}" if split else "one statement on every engine"
        kilobytes = min(size["text_bytes"] for size in engines.values()) / 1000
        click.echo(f"{name}: version {model['version']}, {kilobytes:,.0f} kB of SQL, {fit}; {statements}")
        if native := model["native_would_pay"]:
            click.echo(f"  On {', '.join(native)}, {NATIVE_ADVICE}")


def _print_budgets(models: dict[str, Any]) -> None:
    rows = [
        (
            name,
            engine,
            f"{size['text_bytes']:,} of {DIALECTS[engine].budget.text_bytes:,}",
            f"{size['tree_splits']:,} of {DIALECTS[engine].budget.tree_splits:,}",
            size["statements"],
        )
        for name, model in models.items()
        for engine, size in model["engines"].items()
    ]
    print_table(["model", "engine", "bytes of SQL", "splits and terms", "statements"], rows)


def _outcome(changes: Changes, tool: str) -> str:
    if changes.write or changes.remove:
        counts = (
            f"{len(changes.write)} written, {len(changes.remove)} removed, {len(changes.unchanged)} unchanged"
        )
        return f"Files: {counts}. Next: {_NEXT[tool]}"
    if changes.unchanged:
        return f"All {len(changes.unchanged)} files are up to date."
    return "insitu.yml has no models, features or forecasts yet, so there is nothing to write."
