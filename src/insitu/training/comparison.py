"""Measures versions on the same rows, which none of them was fitted on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from insitu.errors import InsituError
from insitu.ir.evaluate import Values
from insitu.model.relabel import class_pairs
from insitu.model.scorer import Scorer, scored_rows
from insitu.monitoring.metrics.estimates import Estimate
from insitu.monitoring.targets import targets_of
from insitu.registry.figures import Figure
from insitu.registry.records import Version
from insitu.registry.store import FittedRecord, Registry
from insitu.training.clusters import evaluate_clusters
from insitu.training.dataset import GROUP, TIME, Dataset, without_nan_labels
from insitu.training.fitted_rows import recorded_or_inferred, unseen_holdout
from insitu.training.holdout import choose_split
from insitu.training.input_table import InputTable, as_frame, distinct_names
from insitu.training.labels import Precedent, choose_classes
from insitu.training.memory import read_within_memory
from insitu.training.metrics import evaluate
from insitu.training.serving import load_scorer, relabelled
from insitu.training.settings import Serving, TrainingSettings

# Under a split by time, fewer entities than this would give too vague a measure of the noise.
_FEWEST_GROUPS = 10


@dataclass(frozen=True)
class Measured:
    """A version's metrics on a number of `rows`. `refused` counts the other rows that it does not score."""

    version: str
    estimates: dict[str, Estimate]
    rows: int
    refused: int

    @property
    def metrics(self) -> dict[str, float]:
        return {name: each.value for name, each in self.estimates.items()}


def measure_on_holdout(
    registry: Registry,
    models: Sequence[Scorer],
    versions: Sequence[Version],
    table: InputTable,
    settings: TrainingSettings,
) -> list[Measured]:
    """Measures the `versions`, loaded as `models`, on those of today's held-out rows that are new to all.

    Their recorded figures would not do, since those are of other days' rows.
    """
    recipe = settings.recipe
    for version in versions:
        if version.target_columns and list(map(str.lower, version.target_columns)) != list(
            map(str.lower, recipe.target)
        ):
            raise InsituError(
                f"{version.version} predicts {', '.join(version.target_columns)}, another target."
            )
    stand_ins = [
        _as_measured(registry, *pair, settings.serving) for pair in zip(models, versions, strict=True)
    ]
    models = [model for model, _ in stand_ins]
    inputs = [column.name for model in models for column in model.inputs]
    table.require(recipe.target, "which is the target")
    table.require(inputs, "which a version reads")
    fitted = [recorded_or_inferred(registry, version, table, settings) for _, version in stand_ins]
    rows = _unseen_rows(fitted, table, inputs, settings)
    if rows.empty:
        raise InsituError(
            f"Every held-out row of {table.name} is one that a version was fitted on, or a near copy of one. "
            "Compare them when newer rows have their labels."
        )
    # Precision and recall are comparable only if they are about the same class.
    first, positive = Precedent(class_pairs(models[0].task, models[0].outputs)), settings.serving.positive
    aligned = [
        relabelled(model, choose_classes(model, positive, first), settings.serving) for model in models
    ]
    measured = measure_together(
        aligned, rows, settings, Dataset(rows, rows, inputs, "", recipe.weight).weights(rows)
    )
    return [replace(each, version=version.version) for each, version in zip(measured, versions, strict=True)]


def _as_measured(
    registry: Registry, model: Scorer, version: Version, serving: Serving
) -> tuple[Scorer, Version]:
    """A refitted version has seen the hold-out, so the model from before its refit stands in for it."""
    if (name := registry.measured_version(version.version)) == version.version:
        return model, version
    stand_in = replace(version, version=name)
    return load_scorer(registry, stand_in, serving), stand_in


def _unseen_rows(
    fitted: Sequence[FittedRecord], table: InputTable, inputs: Sequence[str], settings: TrainingSettings
) -> Any:
    """Fetches the held-out rows that are new to all the records, in an order that no engine decides."""
    recipe, split = settings.recipe, choose_split(table, settings)
    names = [*inputs, *recipe.target, *split.grouped_by, *filter(None, [recipe.weight, split.time])]
    table.require(filter(None, [recipe.weight]), "which is the weight")
    unseen = unseen_holdout(fitted, table, recipe, split, distinct_names(names))
    rows = without_nan_labels(as_frame(read_within_memory(table, unseen, names, recipe)), recipe)
    if split.grouped_by:
        rows[GROUP] = pd.util.hash_pandas_object(rows[list(split.grouped_by)], index=False)
    if split.time:
        rows[TIME] = rows[split.time]
    return rows.take(np.argsort(pd.util.hash_pandas_object(rows, index=False).to_numpy()))


def measure_together(
    models: Sequence[Scorer], rows: Any, settings: TrainingSettings, weights: Values | None
) -> list[Measured]:
    """Measures each model on those rows of a data frame that all of them score."""
    answers = [model.predict(rows[[column.name for column in model.inputs]]) for model in models]
    scored = [scored_rows(model.outputs, own) for model, own in zip(models, answers, strict=True)]
    shared = np.logical_and.reduce(scored)
    truth, measured = rows.loc[shared, list(settings.recipe.target)], []
    for model, own, accepted in zip(models, answers, scored, strict=True):
        estimates = evaluate(
            targets_of(model.task, model.outputs),
            {name: values[shared] for name, values in own.items()},
            truth,
            weights=None if weights is None else weights[shared],
            groups=_groups(rows.loc[shared, rows.columns.intersection([GROUP, TIME])]),
            **measuring(settings),
        )
        estimates |= evaluate_clusters(model, rows.loc[shared], None if weights is None else weights[shared])
        measured.append(Measured(model.version, estimates, int(shared.sum()), int((~accepted).sum())))
    return measured


def measuring(settings: TrainingSettings) -> dict[str, Any]:
    """Returns the arguments of `evaluate` that the settings decide."""
    wanted = [*settings.metrics, *filter(None, [settings.policy.best])]
    return {"wanted": wanted, "threshold": settings.serving.threshold}


def _groups(rows: Any) -> Any:
    """Returns what rows that are not independent share: their entity or, among few entities, their time."""
    enough = _FEWEST_GROUPS if TIME in rows else 2
    return next(
        (rows[name] for name in (GROUP, TIME) if name in rows and rows[name].nunique() >= enough), None
    )


def figure_of(estimate: Estimate, rows: int) -> Figure:
    low, high = estimate.interval or (None, None)
    return Figure(estimate.value, low, high, estimate.baseline, rows)
