"""Adds `intervals` to a trained regression, from its errors on the held-out rows."""

import numpy as np

from insitu.ir import by_target
from insitu.model.intervals import MOST_ROWS, fit_intervals, require_regression
from insitu.model.scorer import Scorer
from insitu.monitoring.metrics.catalog import interval_names
from insitu.monitoring.metrics.estimates import Estimate
from insitu.monitoring.targets import targets_of
from insitu.training.dataset import GROUP
from insitu.training.held_out_rows import draw_held_out
from insitu.training.metrics import evaluate
from insitu.training.rows import TrainingRows
from insitu.training.settings import Recipe


def add_intervals(
    served: Scorer, measured: Scorer, rows: TrainingRows, recipe: Recipe
) -> tuple[Scorer, dict[str, Estimate]]:
    """Returns the `served` model with its intervals, and their coverage and width on unseen rows.

    `measured` was fitted on the training side alone. After a refit the served model has seen the held-out
    rows, so its own errors there would be too small.
    """
    require_regression(served)
    frame, name = draw_held_out(rows, recipe, MOST_ROWS), by_target(measured.outputs)[0].prediction.name
    predicted = measured.predict(frame[[column.name for column in measured.inputs]])[name]
    actual = frame[rows.target[0]].to_numpy(np.float64)
    usable = np.isfinite(actual - predicted)
    frame, predicted, groups = (
        frame[usable],
        predicted[usable],
        frame[GROUP][usable] if GROUP in frame else None,
    )
    # After a split by time the same entities are scored again, so what is learned of each one holds.
    apart = None if rows.split.time else groups
    intervals = fit_intervals(served, frame, predicted, actual[usable], recipe.intervals, apart)
    targets, answers = targets_of(measured.task, measured.outputs), {name: predicted, **intervals.unseen}
    estimates = evaluate(targets, answers, frame[list(rows.target)], groups=groups)
    return served.with_bounds(intervals.graph), {
        key: estimates[key] for key in interval_names(recipe.intervals)
    }
