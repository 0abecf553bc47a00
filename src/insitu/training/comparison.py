"""Measures versions on the same rows, which none of them was fitted on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from insitu.errors import InsituError
from insitu.model.relabel import class_pairs
from insitu.model.scorer import Scorer, scored_rows
from insitu.monitoring.targets import targets_of
from insitu.registry.records import Version
from insitu.registry.store import Registry
from insitu.training.dataset import without_nan_labels
from insitu.training.fitted_rows import recorded_or_inferred, unseen_holdout
from insitu.training.holdout import choose_split
from insitu.training.input_table import InputTable, as_frame, distinct_names
from insitu.training.labels import Precedent, choose_classes
from insitu.training.memory import read_within_memory
from insitu.training.metrics import measure
from insitu.training.serving import relabelled
from insitu.training.settings import TrainingSettings


@dataclass(frozen=True)
class Measured:
    """A version's metrics on a number of `rows`. `refused` counts the other rows that it does not score."""

    version: str
    metrics: dict[str, float]
    rows: int
    refused: int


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
    inputs = [column.name for model in models for column in model.inputs]
    table.require(recipe.target, "which is the target")
    table.require(inputs, "which a version reads")
    fitted = [recorded_or_inferred(registry, version, table, settings) for version in versions]
    names = distinct_names([*inputs, *recipe.target])
    unseen = unseen_holdout(fitted, table, recipe, choose_split(table, settings), names)
    rows = without_nan_labels(
        as_frame(read_within_memory(table, unseen, [*inputs, *recipe.target], recipe)), recipe
    )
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
    measured = measure_together(aligned, rows, recipe.target)
    return [replace(each, version=version.version) for each, version in zip(measured, versions, strict=True)]


def measure_together(models: Sequence[Scorer], rows: Any, target: Sequence[str]) -> list[Measured]:
    """Measures each model on those rows of a data frame that all of them score."""
    answers = [model.predict(rows[[column.name for column in model.inputs]]) for model in models]
    scored = [scored_rows(model.outputs, own) for model, own in zip(models, answers, strict=True)]
    shared = np.logical_and.reduce(scored)
    truth, measured = rows.loc[shared, list(target)], []
    for model, own, accepted in zip(models, answers, scored, strict=True):
        targets = targets_of(model.task, model.outputs)
        figures = measure(targets, {name: values[shared] for name, values in own.items()}, truth)
        measured.append(Measured(model.version, figures, int(shared.sum()), int((~accepted).sum())))
    return measured
