"""`by`: one model for each group of rows that is large enough, and a shared one for all other rows."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from insitu.errors import InsituError, TooLargeError
from insitu.readers.sklearn.groups import OTHER_GROUPS, PerGroup
from insitu.training.fitting import FittedInMemory

MOST_GROUPS = 1_000
_LEAST_ROWS, _LEAST_ROWS_PER_FEATURE, _LEAST_ROWS_PER_CLASS = 30, 5, 5


def fit_groups(
    shared: FittedInMemory, by: str, sample: pd.DataFrame, counts: pd.DataFrame, fit: Callable[[Any], Any]
) -> FittedInMemory:
    """Returns the `shared` model joined with the estimator that `fit` gives for each large group.

    `counts` has the rows of each group, with a column for each class, or with one column if there are none.
    `sample` holds the rows of `shared.sample` with all their columns.
    """
    large, models = _large_groups(counts, by, shared.sample.shape[1]), {}
    for group in large:
        try:
            models[group] = fit(group)
        except InsituError as error:
            raise type(error)(f"For the {by} {group!r}: {error}") from None
    description = (
        f"{len(large):,} of the {len(counts):,} values of {by} have a model of their own. "
        "The model of all rows serves the others, and new ones."
    )

    def typed(rows: pd.DataFrame) -> pd.DataFrame:
        features = shared.typed(rows)
        return features if by in features else features.assign(**{by: rows[by]})

    return replace(
        shared,
        estimator=PerGroup(by, {**models, OTHER_GROUPS: shared.estimator}),
        sample=shared.sample if by in shared.sample else shared.sample.assign(**{by: sample[by]}),
        typed=typed,
        parameters=shared.parameters
        | {"groups": {"by": by, "own": len(large), "of": len(counts), "description": description}},
    )


def _large_groups(counts: pd.DataFrame, by: str, features: int) -> Sequence[Any]:
    """A group that lacks a class could never be given it, so it too is left to the shared model."""
    least = max(_LEAST_ROWS, _LEAST_ROWS_PER_FEATURE * features)
    large = counts.index[(counts.sum(axis=1) >= least) & (counts.min(axis=1) >= _LEAST_ROWS_PER_CLASS)]
    if large.empty:
        of_classes = f", with {_LEAST_ROWS_PER_CLASS} of each class" * (counts.shape[1] > 1)
        raise InsituError(
            f"No value of '{by}' has the {least} training rows{of_classes} that a model of its own needs. "
            "Group by a coarser column, or take `by` out."
        )
    if len(large) > MOST_GROUPS:
        raise TooLargeError(
            f"'{by}' has {len(large):,} groups, and `by` takes {MOST_GROUPS:,} at most. Group by a coarser "
            "column, or make this one a feature."
        )
    return sorted(large.tolist())
