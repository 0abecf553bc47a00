from collections.abc import Iterator
from typing import Any

import click

from insitu.cli.options import dbt_options, json_option, model_argument
from insitu.cli.output import print_json, print_table
from insitu.cli.registry_access import settings_in
from insitu.errors import InsituError
from insitu.integrations.dbt.project import Project
from insitu.integrations.dbt.target import Warehouse
from insitu.integrations.dbt.target.registry import open_registry, source_in
from insitu.integrations.dbt.target.run_dbt import DbtOptions
from insitu.model.relabel import label_text
from insitu.readers.extras import require
from insitu.registry.figures import Figure
from insitu.registry.records import Version
from insitu.registry.store import Registry
from insitu.training.choice.leaderboard import LEADERBOARD
from insitu.training.outcome import figure, with_interval

_FACTS = (
    "description",
    "runtime",
    "origin",
    "target_columns",
    "training_rows",
    "data_fingerprint",
    "git_commit",
)


@click.command()
@model_argument()
@click.argument("first", default="champion")
@click.argument("second", required=False)
@dbt_options
@json_option
def command(name: str, first: str, second: str | None, options: DbtOptions, as_json: bool) -> None:
    """Show two versions side by side: their metrics on today's hold-out, and all that differs.

    One version is compared with the champion, and with none the newest is.
    """
    project = Project.open(options.project_dir)
    wanted = (first, second) if second else ("champion", "newest" if first == "champion" else first)
    with open_registry(project, name, options) as (registry, warehouse):
        history = registry.history()
        pair = [history.find(version) for version in wanted]
        if pair[0] is pair[1]:
            raise InsituError(
                f"Both are {pair[0].version}. Name two versions; `insitu versions {name}` lists them."
            )
        try:
            metrics, gains, basis = _on_holdout(project, registry, warehouse, pair)
        except InsituError as error:
            recorded = registry.headline_metrics(history)
            metrics, gains = [recorded[version.version] for version in pair], {}
            basis = f"Metrics are as recorded, each on its own rows, and may not be comparable. {error}"
    if as_json:
        sides = [
            {"version": row.version, "champion": row is history.champion, "metrics": figures, **vars(row)}
            for row, figures in zip(pair, metrics, strict=True)
        ]
        print_json(
            {"versions": sides, "gains": {name: vars(gain) for name, gain in gains.items()}, "basis": basis}
        )
        return
    headers = [f"{row.version}{' (champion)' * (row is history.champion)}" for row in pair]
    print_table(
        ["", *headers, "gain (95% interval)", "better"],
        [*_metric_rows(pair, metrics, gains), *_differences(*pair)],
    )
    click.echo(basis)


def _on_holdout(
    project: Project, registry: Registry, warehouse: Warehouse, pair: list[Version]
) -> tuple[list[dict[str, float]], dict[str, Figure], str]:
    config = project.model_config(registry.name)
    if not config.train or not config.train.target:
        raise InsituError("The model has no `train` with a `target` to measure them on.")
    require("pandas")
    from insitu.training.comparison import figure_of, measure_on_holdout
    from insitu.training.labels import positive_classes
    from insitu.training.serving import load_scorer

    settings = settings_in(project, registry.name, warehouse)
    source = source_in(warehouse, config.train.input)
    models = [load_scorer(registry, version, settings.serving) for version in pair]
    measured = measure_on_holdout(registry, models, pair, source, settings)
    basis = f"Metrics are on the same {measured[0].rows:,} held-out rows of {source.name}."
    if positive := positive_classes(models[0]):
        named = settings.serving.positive
        basis += (
            f" The positive class is {', '.join(positive.values()) if named is None else label_text(named)}."
        )
    for version, each in zip(pair, measured, strict=True):
        basis += f" {version.version} refuses {each.refused:,} others." * bool(each.refused)
        basis += f" {version.version} was trained elsewhere, perhaps on them." * (
            not version.data_fingerprint and version.version not in registry.with_fitted_rows()
        )
        basis += f" {version.version} is measured as it was before its refit." * (
            registry.measured_version(version.version) != version.version
        )
    first, second = (each.estimates for each in measured)
    gains = {
        name: figure_of(second[name].gain_over(first[name]), measured[0].rows)
        for name in first
        if name in second and first[name].metric.better
    }
    return [each.metrics for each in measured], gains, basis


def _metric_rows(
    pair: list[Version], metrics: list[dict[str, float]], gains: dict[str, Figure]
) -> Iterator[list[Any]]:
    """A version is called better only where the whole interval of the gain is on its side."""
    for name in metrics[0] | metrics[1]:
        values = [figure(own[name]) if name in own else None for own in metrics]
        if (gain := gains.get(name)) is None:
            yield [name, *values, "", ""]
            continue
        is_clear = gain.low is not None and gain.high is not None and (gain.low > 0 or gain.high < 0)
        yield [
            name,
            *values,
            with_interval(gain),
            pair[gain.value > 0].version if is_clear else "within noise",
        ]


def _differences(left: Version, right: Version) -> Iterator[list[Any]]:
    only = [
        [name for name in a.features if name not in b.features] for a, b in ((left, right), (right, left))
    ]
    if any(only):
        yield ["features of its own", *map(", ".join, only), "", ""]
    sides = [
        {fact: getattr(row, fact) for fact in _FACTS} | row.libraries | row.parameters
        for row in (left, right)
    ]
    for name in sides[0]:
        if name in sides[1] and sides[0][name] != sides[1][name] and name != LEADERBOARD:
            yield [name, *(_brief(side[name]) for side in sides), "", ""]


def _brief(value: Any) -> str:
    """Shows a search by what it chose, and cuts any value to fit a column."""
    return str(value.get("chosen", value) if isinstance(value, dict) else value)[:60]
