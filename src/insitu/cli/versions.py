from collections import defaultdict
from dataclasses import asdict
from typing import Any

import click

from insitu.cli.options import dbt_options, json_option, model_argument
from insitu.cli.output import print_json, print_table
from insitu.integrations.dbt.project import Project
from insitu.integrations.dbt.target.registry import open_registry
from insitu.integrations.dbt.target.run_dbt import DbtOptions
from insitu.monitoring.metrics.catalog import METRICS
from insitu.registry.figures import Figure
from insitu.registry.history import VersionHistory
from insitu.training.outcome import figure, with_interval

_MOST_METRICS = 3
_LEADING = ("rmse", "mae", "r2", "pinball", "auc", "log_loss", "accuracy", "f1")


@click.command()
@model_argument()
@click.option("--events", is_flag=True, help="List who did what, when and why, instead.")
@dbt_options
@json_option
def command(name: str, events: bool, options: DbtOptions, as_json: bool) -> None:
    """List a model's versions in one target, oldest first, with their metrics on their own hold-out."""
    project = Project.open(options.project_dir)
    with open_registry(project, name, options) as (registry, _):
        history = registry.history()
        figures = registry.figures(history)
        positive: dict[str, dict[str, str]] = defaultdict(dict)
        for recorded in registry.definitions():
            if recorded.kind == "positive_class":
                positive[recorded.version][recorded.column_name] = recorded.meaning
    champion = history.champion
    if as_json and events:
        print_json([asdict(event) for event in history.events])
    elif as_json:
        print_json(
            [
                {
                    "version": row.version,
                    "champion": row is champion,
                    "metrics": {name: each.value for name, each in figures[row.version].items()},
                    "figures": {name: asdict(each) for name, each in figures[row.version].items()},
                    "positive": positive[row.version],
                    **vars(row),
                }
                for row in history.versions
            ]
        )
    elif events:
        _print_events(history)
    elif champion:
        _print_versions(history, figures, positive, project.model_config(name).promote.best)
    else:
        click.echo(
            f"{name} has no version in target '{history.target}'. "
            "Add one with `insitu train` or `insitu register`."
        )


def _print_versions(
    history: VersionHistory,
    figures: dict[str, dict[str, Figure]],
    positive: dict[str, dict[str, str]],
    best: str | None,
) -> None:
    recorded = dict.fromkeys(name for own in figures.values() for name in own)
    names = [name for name in dict.fromkeys([best, *_LEADING, *METRICS, *recorded]) if name in recorded]
    names, champion = names[:_MOST_METRICS], history.champion
    has_classes = any(positive.values())
    rows: list[list[Any]] = [
        [
            row.version_number,
            row.version,
            "yes" if row is champion else "",
            f"{row.registered_at:%Y-%m-%d %H:%M}",
            *_cells(figures[row.version], names),
            *[", ".join(positive[row.version].values())] * has_classes,
            row.description.rpartition(" > ")[2],
            row.note,
        ]
        for row in history.versions
    ]
    print_table(
        [
            "#",
            "version",
            "champion",
            "registered (UTC)",
            *(f"{name} (95% interval)" for name in names[:1]),
            *["trivial"] * bool(names),
            *map(str, names[1:]),
            *["positive"] * has_classes,
            "model",
            "note",
        ],
        rows,
    )


def _cells(figures: dict[str, Figure], names: list[Any]) -> list[str]:
    """Shows the leading metric with its interval and its trivial baseline, and the others plainly."""
    if not names:
        return []
    lead = figures.get(names[0])
    baseline = "" if lead is None or lead.baseline is None else figure(lead.baseline)
    others = (figure(figures[name].value) if name in figures else "" for name in names[1:])
    return [with_interval(lead) if lead else "", baseline, *others]


def _print_events(history: VersionHistory) -> None:
    print_table(
        ["when (UTC)", "event", "version", "replaces", "who", "why"],
        (
            [
                f"{row.occurred_at:%Y-%m-%d %H:%M}",
                row.event,
                row.version,
                row.previous_version,
                row.actor,
                row.reason,
            ]
            for row in history.events
        ),
    )
