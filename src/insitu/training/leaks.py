"""Stops training on a feature that gives the label away."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from insitu.errors import InsituError
from insitu.ir.evaluate import Values
from insitu.training.folds import Fold, FoldRule, some_rows

# The share of the target's variance that one feature must explain, on rows that it was not fitted on.
# An honest number, such as last week's sales, often follows a numeric target closely, so that bar is higher.
_OF_CLASSES, _OF_NUMBERS = 0.95, 0.99
# Among fewer rows, or fewer outside the commonest value, a feature can match by chance.
_FEWEST_ROWS, _FEWEST_OTHERS = 50, 15
_MOST_ROWS = 5_000


def refuse_leaks(features: pd.DataFrame, target: pd.Series, rule: FoldRule, allowed: Sequence[str]) -> None:
    """Raises an error that names each feature that predicts the target almost perfectly by itself.

    The target is classes if the rule has any. A model's only feature is never suspected.
    """
    rows, _ = some_rows(len(target), _MOST_ROWS, rule.classes)
    rule, target = rule.take(rows), target.iloc[rows]
    others = len(rows) - target.value_counts().max()
    if features.shape[1] < 2 or len(rows) < _FEWEST_ROWS or others < _FEWEST_OTHERS:
        return
    # By ranks, any increasing function of the target is found, and a few outliers hide nothing.
    truth = (
        target.rank().to_numpy()[:, None]
        if rule.classes is None
        else pd.get_dummies(rule.classes).to_numpy(float)
    )
    folds, bar = rule.folds(3), _OF_NUMBERS if rule.classes is None else _OF_CLASSES
    suspects = [name for name in features if name.lower() not in map(str.lower, allowed)]
    shares = {name: _explained(features[name].iloc[rows], truth, folds) for name in suspects}
    if leaks := {name: share for name, share in shares.items() if share >= bar}:
        found = ", ".join(f"'{name}' ({share:.1%})" for name, share in leaks.items())
        raise InsituError(
            f"Training stopped, because a feature gives '{target.name}' away. By itself, it explains nearly "
            f"all of the target's variance: {found}. If it is filled in after the outcome, the model would "
            "look perfect and be useless.\nTake it out with `exclude` under `train`, or in your estimator. "
            f"If it is known at the time of prediction, add `allow_leaks: [{', '.join(leaks)}]` there."
        )


def _explained(column: pd.Series, truth: Values, folds: Sequence[Fold]) -> float:
    """Returns the cross-validated R squared of a tree that sees only this column."""
    from sklearn.tree import DecisionTreeRegressor

    is_ordered = column.dtype.kind in "iufbM"
    values = (
        column.rank().fillna(0).to_numpy() if is_ordered else pd.factorize(column, use_na_sentinel=False)[0]
    )
    error = total = 0.0
    for fitted, validated in folds:
        places = values if is_ordered else _by_mean(values, truth, fitted)
        tree = DecisionTreeRegressor(max_leaf_nodes=32 + truth.shape[1], min_samples_leaf=2, random_state=0)
        answers = tree.fit(places[fitted, None], truth[fitted]).predict(places[validated, None])
        error += ((answers.reshape(len(validated), -1) - truth[validated]) ** 2).sum()
        total += ((truth[fitted].mean(axis=0) - truth[validated]) ** 2).sum()
    return 1 - error / total if total else 0.0


def _by_mean(levels: Values, truth: Values, fitted: Values) -> Values:
    """Orders the levels of a text by their mean target. Those seen once or never count as one level."""
    levels = np.where(np.bincount(levels[fitted], minlength=levels.max() + 1)[levels] > 1, levels + 1, 0)
    position = truth[fitted] @ np.arange(1, truth.shape[1] + 1)
    sums, counts = (np.bincount(levels[fitted], weights, levels.max() + 1) for weights in (position, None))
    return np.where(counts > 0, sums / np.maximum(counts, 1), position.mean())[levels]
