"""Chooses the feature columns of a training input."""

from collections.abc import Sequence

from insitu.errors import InsituError
from insitu.training.holdout import RowSplit
from insitu.training.input_table import InputTable
from insitu.training.rows import Progress
from insitu.training.settings import Recipe, TrainingSettings


def choose_features(
    table: InputTable,
    settings: TrainingSettings,
    split: RowSplit,
    picked: Sequence[str] | None,
    say: Progress,
) -> list[str]:
    """Returns the features that are listed, else those `picked` by the pipeline, else all free columns.

    The column that `by` names is among them, since scoring reads it.
    """
    recipe = settings.recipe
    features = _named_or_free_columns(table, settings, split, picked, say)
    if not recipe.by or recipe.by.lower() in map(str.lower, features):
        return features
    return [*features, recipe.by]


def own_features(features: Sequence[str], recipe: Recipe, picked: Sequence[str] | None) -> list[str]:
    """Returns the features that the estimator gets. The column of `by` is one only if it is asked for."""
    return list(recipe.features or picked or (name for name in features if name != recipe.by))


def _named_or_free_columns(
    table: InputTable,
    settings: TrainingSettings,
    split: RowSplit,
    picked: Sequence[str] | None,
    say: Progress,
) -> list[str]:
    recipe = settings.recipe
    if recipe.by:
        _check_groups(table, recipe.by, recipe.target, split)
    table.require(filter(None, [recipe.weight]), "which is the weight")
    table.require(recipe.exclude, "which `exclude` lists", "Take it out of `exclude`.")
    by_role = {
        "is listed under `exclude`": recipe.exclude,
        "picks the hold-out": [split.time, split.column],
        "is the weight": [recipe.weight],
        "is part of the key": recipe.key,
        "is the target": recipe.target,
    }
    roles = {name.lower(): role for role, names in by_role.items() for name in names if name}
    if named := list(recipe.features or picked or ()):
        _check_named(table, named, roles)
        return named
    labels = {
        label.lower(): name for name, each in settings.feature_tables.items() for label in each.label_windows
    }
    features = []
    for name in table.columns:
        # An estimator takes no times, so they are read only when they are asked for or may be prepared.
        if name.lower() in (*roles, (recipe.by or "").lower()) or not (
            table.can_be_feature(name) or (recipe.prepare and table.is_time(name))
        ):
            continue
        # A label is of the future, so a model that reads one would look perfect and be useless.
        if owner := labels.get(name.lower()):
            say(f"Leaving out {name}, a label of {owner}. To learn from it, list it under `features`")
        else:
            features.append(name)
    if not features:
        raise InsituError(
            "The training input has no number, boolean or text column beside the key and the target. "
            "Add the features to it."
        )
    return features


def _check_groups(table: InputTable, by: str, target: Sequence[str], split: RowSplit) -> None:
    table.require([by], "which `by` names")
    if by.lower() in map(str.lower, target) or not table.can_be_feature(by):
        raise InsituError(
            f"`by` needs a column of text or numbers other than the target, and '{by}' is none."
        )
    if [name.lower() for name in split.by] == [by.lower()]:
        raise InsituError(
            f"The hold-out takes whole values of {by}, so no group's own model would be measured. Set "
            "`holdout` to a `time`, or `by` another column."
        )


def _check_named(table: InputTable, named: Sequence[str], roles: dict[str, str]) -> None:
    for name in named:
        if role := roles.get(name.lower()):
            copy = f", or select it a second time under another name ({name} AS {name}_id)" * ("key" in role)
            raise InsituError(f"'{name}' {role}, so it cannot be a feature. Take it out{copy}.")
    table.require(named, "which is a feature")
    for name in named:
        if not table.can_be_feature(name) and not table.is_time(name):
            raise InsituError(
                f"The feature '{name}' is a {table.type_of(name)}, and a model reads only numbers, "
                "booleans, text and times. Derive such a column from it in SQL."
            )
