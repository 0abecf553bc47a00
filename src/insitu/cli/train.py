import sys
from contextlib import redirect_stdout
from dataclasses import asdict

import click

from insitu.cli.options import dbt_options, json_option, model_argument
from insitu.cli.output import console, print_json
from insitu.cli.registry_access import readable_source, settings_in, writing_to
from insitu.config.training_settings import training_of
from insitu.integrations.dbt.project import Project
from insitu.integrations.dbt.target.registry import source_in
from insitu.integrations.dbt.target.run_dbt import DbtOptions
from insitu.readers.extras import require
from insitu.training.estimator import Code


@click.command()
@model_argument()
@click.option("--if-due", is_flag=True, help="Train only if there is no version, or `retrain` says so.")
@click.option("--note", "-m", help="Why, for the record.")
@dbt_options
@json_option
def command(name: str, if_due: bool, note: str | None, options: DbtOptions, as_json: bool) -> None:
    """Train a model on this machine, check its SQL in the warehouse, and register the version."""
    project = Project.open(options.project_dir)
    config = project.model_config(name)
    training = training_of(name, config)
    code = Code.read(project.root, training.estimator)
    require("pandas")
    from insitu.training.alarms import alarms_node
    from insitu.training.train import train

    with writing_to(project, name, options) as (registry, warehouse):
        source = source_in(warehouse, training.input)
        settings = settings_in(project, name, warehouse)
        scored, say = readable_source(warehouse, config.input), console(stderr=True).print
        records = [f"{table}__built" for table in settings.feature_tables] + [alarms_node(name)]
        built = {node: table for node in records if (table := readable_source(warehouse, node))}
        with redirect_stdout(sys.stderr):  # what the library prints is no part of the result
            outcome = train(
                registry,
                source,
                settings,
                code,
                scored=scored,
                built=built,
                only_if_due=if_due,
                note=note,
                say=say,
            )
    if as_json:
        print_json(outcome and asdict(outcome))
    else:
        click.echo(outcome or f"{name} is not due for training.")
