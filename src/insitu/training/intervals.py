"""Adds `intervals` to a trained regression, from its errors on the held-out rows."""

from typing import Any

import numpy as np

from insitu.ir import by_target
from insitu.model.intervals import MOST_ROWS, fit_intervals, require_regression
from insitu.model.scorer import Scorer
from insitu.monitoring.metrics.catalog import interval_names
from insitu.monitoring.metrics.estimates import Estimate
from insitu.monitoring.targets import targets_of
from insitu.training.dataset import GROUP
from insitu.training.holdout import HELD_OUT
from insitu.training.input_table import as_frame, distinct_names
from insitu.training.metrics import evaluate
from insitu.training.rows import TrainingRows
from insitu.training.settings import Recipe

# So many features tell rows apart well enough to draw some, and cost little to hash.
_HASHED_FEATURES = 20
_ORDER = "insitu_order"


def add_intervals(
    served: Scorer, measured: Scorer, rows: TrainingRows, recipe: Recipe
) -> tuple[Scorer, dict[str, Estimate]]:
    """Returns the `served` model with its intervals, and their coverage and width on unseen rows.

    `measured` was fitted on the training side alone. After a refit the served model has seen the held-out
    rows, so its own errors there would be too small.
    """
    require_regression(served)
    frame, name = _held_out(rows, recipe), by_target(measured.outputs)[0].prediction.name
    predicted = measured.predict(frame[[column.name for column in measured.inputs]])[name]
    actual = frame[rows.target[0]].to_numpy(np.float64)
    usable = np.isfinite(actual - predicted)
    frame, predicted, groups = (
        frame[usable],
        predicted[usable],
        frame[GROUP][usable] if GROUP in frame else None,
    )
    intervals = fit_intervals(served, frame, predicted, actual[usable], recipe.intervals, groups)
    targets, answers = targets_of(measured.task, measured.outputs), {name: predicted, **intervals.unseen}
    estimates = evaluate(targets, answers, frame[list(rows.target)], groups=groups)
    return served.with_bounds(intervals.graph), {
        key: estimates[key] for key in interval_names(recipe.intervals)
    }


def _held_out(rows: TrainingRows, recipe: Recipe) -> Any:
    """Fetches a repeatable draw of the held-out rows, in an order that no engine decides."""
    table, names = rows.table, distinct_names([*rows.features, *rows.target])
    hashed = [*filter(table.find, recipe.key), *rows.target, *rows.features[:_HASHED_FEATURES]]
    further = {_ORDER: table.row_hash(hashed)} | ({GROUP: rows.split.group} if rows.split.group else {})
    select = table.selecting(names, *(f"{sql} AS {alias}" for alias, sql in further.items()))
    fetched = table.connection.fetch(
        f"{select} WHERE {rows.on_side(HELD_OUT)} ORDER BY {_ORDER} LIMIT {MOST_ROWS}"
    )
    return as_frame(fetched.rename_columns([*names, *further]).sort_by(_ORDER))
