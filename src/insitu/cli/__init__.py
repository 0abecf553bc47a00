"""The `insitu` command. Each subcommand is the `command` of the module of its name."""

from importlib import import_module
from typing import Any

import click

from insitu.atomic import explain_os_error
from insitu.errors import InsituError

# Summaries stand here so that `insitu --help` and completion import no command.
COMMANDS = {
    "demo": "Build a complete example on DuckDB.",
    "init": "Start a project from a data file, or add insitu to a dbt project.",
    "generate": "Write the dbt files for insitu.yml.",
    "sql": "Print a model as one SQL statement.",
    "verify": "Compare the warehouse's answers with the model's, on real rows.",
    "doctor": "Check that insitu works on your warehouse.",
    "train": "Train a model and register the version.",
    "eject": "Write the model that insitu chose as an estimator file.",
    "register": "Register a model that was trained elsewhere.",
    "versions": "List a model's versions.",
    "promote": "Make a version the champion.",
    "rollback": "Go back to the champion before this one.",
    "accept": "Let a version score with changed feature definitions.",
    "recompile": "Compile the versions in service again.",
    "compare": "Show two versions side by side.",
    "pin": "Write a version out as a model file.",
    "copy": "Copy a version to another target.",
    "move": "Carry a registry and history over to a new name or schema.",
    "forget": "Remove one person from every table that insitu made.",
    "drop": "Drop the tables of a model, with its versions and history.",
    "status": "Say whether each model is healthy.",
    "explain": "Show one prediction with its inputs and reasons, as they were.",
    "report": "Write one offline HTML page.",
    "backtest": "Score a version over past cutoffs.",
    "schema": "Print the JSON Schema of insitu.yml, for editors.",
    "completion": "Print the tab completion script for a shell.",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"{__name__}.{cmd_name}").command if cmd_name in COMMANDS else None

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] not in COMMANDS and not args[0].startswith("-") and not ctx.resilient_parsing:
            from insitu.section import suggestion

            ctx.fail(f"There is no command '{args[0]}'. {suggestion(args[0], COMMANDS)}")
        _, command, rest = super().resolve_command(ctx, args)
        return args[0], command, rest

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def shell_complete(self, ctx: click.Context, incomplete: str) -> Any:
        from click.shell_completion import CompletionItem

        names = [
            CompletionItem(name, help=text) for name, text in COMMANDS.items() if name.startswith(incomplete)
        ]
        return names + click.Command.shell_complete(self, ctx, incomplete)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InsituError as error:
            raise click.ClickException(str(error)) from None
        except BrokenPipeError:
            raise  # click ends quietly, as `insitu sql | head` expects
        except OSError as error:
            raise click.ClickException(explain_os_error(error)) from None
        except KeyboardInterrupt:
            click.echo("\nInterrupted.", err=True)
            ctx.exit(130)


@click.group("insitu", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="insitu")
def main() -> None:
    """Train, score and monitor tabular models inside the warehouse, as ordinary dbt nodes."""
