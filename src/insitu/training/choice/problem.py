"""Reads from the training rows what is to be predicted, and how each feature is to be encoded."""

import pandas as pd

from insitu.errors import InsituError
from insitu.training.choice.candidates import Problem
from insitu.training.settings import MOST_CLASSES, Recipe, are_few_enough_for_classes

# The trees take up to 255 levels as they are. Rare levels say little, and may point to a person.
_MOST_LEVELS, _FEW_LEVELS, _COMMON_ROWS = 250, 50, 20


def task_of(target: pd.Series, recipe: Recipe) -> str:
    """Returns the `task` that is set. By default, text, booleans and a few whole numbers are classes."""
    name, distinct = target.name, target.nunique()
    is_number = target.dtype.kind in "iuf"
    is_whole = not is_number or bool((target % 1 == 0).all())
    is_few = is_whole and are_few_enough_for_classes(distinct, len(target))
    task = recipe.task or ("regression" if is_number and not is_few else "classification")
    if distinct < 2:
        raise InsituError(
            f"The target '{name}' has the same value in every training row, so there is nothing to learn. "
            "Add rows, or change `holdout`."
        )
    if target.dtype.kind == "M" or (task == "regression" and not (is_number and target.abs().max() < 1e150)):
        raise InsituError(f"The target '{name}' does not hold finite numbers. Correct it in SQL.")
    if task == "classification" and (distinct > MOST_CLASSES or not is_whole):
        raise InsituError(
            f"The target '{name}' has {distinct:,} different values, which are not classes: those are "
            f"texts or whole numbers, {MOST_CLASSES} at most. Group its values or cast them to numbers in "
            "SQL, or set `task`."
        )
    return task


def problem_of(features: pd.DataFrame, task: str) -> Problem:
    """Sorts the features by their encoding. Constant columns, and text that hardly repeats, are left out."""
    numbers, categories, many_levels = [], [], []
    for name, column in features.items():
        if column.dtype.kind == "M":
            raise InsituError(
                f"The feature '{name}' is a time. Derive numbers from it in SQL, such as its month or an age."
            )
        counts = column.value_counts(dropna=False)
        if len(counts) < 2:
            continue
        if column.dtype.kind in "iufb":
            numbers.append(str(name))
        elif len(counts) <= min(_MOST_LEVELS, max(_FEW_LEVELS, len(column) / _COMMON_ROWS)):
            categories.append(str(name))
        elif counts.max() >= _COMMON_ROWS:
            many_levels.append(str(name))
    if not (numbers or categories or many_levels):
        raise InsituError(
            f"No feature can be learned from: each of {', '.join(features.columns[:20])} is constant, or "
            "is text that hardly repeats. Add features to the training input."
        )
    return Problem(task=task, numbers=numbers, categories=categories, many_levels=many_levels)
