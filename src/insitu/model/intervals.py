"""Prediction intervals for any regression, by split conformal prediction.

Each error is divided by the size that is expected for its row. A quantile of those ratios then says how many
such sizes an interval must span, so it widens where errors do and still covers the stated share.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from insitu.errors import InsituError
from insitu.frames import read_columns, take_rows
from insitu.ir import Column, Graph, Input, Level, Node, Output, by_target, op
from insitu.ir.evaluate import Values, evaluate
from insitu.ir.graph import rewrite
from insitu.model.columns import known_levels
from insitu.model.scorer import Scorer
from insitu.model.spread import fit_spread

# The input of a graph of bounds that stands for the model's prediction.
PREDICTION = "insitu_prediction"
# More rows would move the coverage by under 0.3 points.
MOST_ROWS = 20_000

_FOLDS = 5
_MOST_LEVELS = 200
# How many outcomes must be expected outside an interval for its ends to be told.
_LEAST_OUTSIDE = 2
# The shares of an interval's width that may lie above the prediction, from the most even.
_UPPER_SHARES = (0.5, 0.4, 0.6, 0.3, 0.7, 0.2, 0.8, 0.1, 0.9)
_POWERS = (2.0, 1.75, 1.5, 1.25, 1.0)


@dataclass(frozen=True)
class Intervals:
    """`graph` computes the bounds. `unseen` has those of each calibrating row, learned without its fold."""

    graph: Graph
    unseen: dict[str, Values]


def require_regression(model: Scorer) -> None:
    targets = by_target(model.outputs)
    if model.task != "regression" or len(targets) != 1:
        found = f"has {len(targets)} predictions" if model.task == "regression" else f"is for {model.task}"
        raise InsituError(
            f"Intervals need a regression with one prediction, and this model {found.replace('_', ' ')}."
        )


def fit_intervals(
    model: Scorer, rows: Any, predicted: Values, actual: Values, levels: Sequence[int], groups: Any = None
) -> Intervals:
    """Returns bounds for `model`, from predictions on rows that were not fitted on. All must be finite.

    `predicted` may come from an earlier fit of the same estimator. Rows of one of the `groups` share a fold.
    """
    levels = _checked(levels, len(actual))
    columns = read_columns(rows, model.inputs)[0] | {PREDICTION: predicted}
    errors, folds = actual - predicted, _folds(len(actual), groups)
    spread = fit_spread(Input(PREDICTION), _features(model), columns, errors, folds)
    power, never_negative = _power(errors, spread.unseen, levels), bool(actual.min() >= 0)
    ratios = errors / spread.unseen**power
    outputs = _bounds(spread.node**power, ratios, levels, never_negative)
    unseen = {output.name: np.empty(len(actual)) for output in outputs}
    for fold in folds:
        bounds = _bounds(Input("spread"), ratios[~fold], levels, never_negative)
        given = {PREDICTION: predicted[fold], "spread": spread.unseen[fold] ** power}
        for output, values in zip(
            bounds, evaluate([each.node for each in bounds], given, fold.sum()), strict=True
        ):
            unseen[output.name][fold] = values
    return Intervals(Graph((*model.inputs, Column(PREDICTION)), ()).giving(outputs), unseen)


def intervals_from(model: Scorer, rows: Any, outcomes: Any, levels: Sequence[int]) -> Graph:
    """Returns bounds from rows that the model was not fitted on. Rows that it refuses are left out."""
    require_regression(model)
    predicted = model.predict(rows)[by_target(model.outputs)[0].prediction.name]
    try:
        actual = np.asarray(outcomes, np.float64).reshape(len(predicted))
    except (TypeError, ValueError):
        raise InsituError(
            f"The outcomes must be one number for each of the {len(predicted):,} rows."
        ) from None
    usable = np.flatnonzero(np.isfinite(actual - predicted))
    usable = np.sort(np.random.default_rng(0).permutation(usable)[:MOST_ROWS])
    return fit_intervals(model, take_rows(rows, usable), predicted[usable], actual[usable], levels).graph


def with_bounds(graph: Graph, bounds: Graph) -> Graph:
    """Returns a model's graph with these bounds in place of any that it had."""
    prediction = by_target(graph.outputs)[0].prediction.node
    joined = rewrite(
        bounds, lambda node: prediction if isinstance(node, Input) and node.name == PREDICTION else node
    )
    return replace(graph, outputs=(*without_bounds(graph.outputs), *joined.outputs))


def without_bounds(outputs: Sequence[Output]) -> tuple[Output, ...]:
    return tuple(output for output in outputs if output.role not in ("lower", "upper"))


def computed_bounds(graph: Graph, columns: Mapping[str, Values], predicted: Values) -> dict[str, Values]:
    """Evaluates a graph of bounds with NumPy. A row with no prediction has none."""
    nodes = [output.node for output in graph.outputs]
    values = evaluate(nodes, {**columns, PREDICTION: predicted}, len(predicted))
    return {output.name: own for output, own in zip(graph.outputs, values, strict=True)}


def _checked(levels: Sequence[int], rows: int) -> list[int]:
    if not levels or not all(isinstance(level, int | np.integer) and 0 < level < 100 for level in levels):
        raise InsituError(
            f"Give intervals as whole percentages from 1 to 99, such as [80, 95], not {levels!r}."
        )
    needed = max(math.ceil(_LEAST_OUTSIDE * 100 / (100 - max(levels))), 4 * _FOLDS)
    if rows < needed:
        raise InsituError(
            f"The {max(levels)}% interval needs {needed} scored rows that the model was not fitted on, and "
            f"there are {rows}. Hold out more rows, or ask for a lower percentage."
        )
    return sorted(set(map(int, levels)))


def _folds(rows: int, groups: Any) -> list[Values]:
    numbers = np.arange(rows)
    if groups is not None:
        _, grouped, sizes = np.unique(np.asarray(groups, str), return_inverse=True, return_counts=True)
        # A few large groups would leave some fold too little to learn from.
        numbers = grouped if sizes.max() <= rows / _FOLDS else numbers
    dealt = np.random.default_rng(0).permutation(numbers.max() + 1)[numbers] % _FOLDS
    return [dealt == fold for fold in range(_FOLDS)]


def _features(model: Scorer) -> list[Node]:
    """A text counts only by the levels that the model holds already, so that no further text is stored."""
    features: list[Node] = []
    for column, levels in known_levels(model.graph, model.profile).items():
        if column.kind in ("number", "boolean"):
            features.append(Input(column.name))
        elif column.kind == "text" and 0 < len(levels) <= _MOST_LEVELS:
            features.append(Level((Input(column.name),), tuple(map(str, levels))))
    return features


def _bounds(spread: Node, ratios: Values, levels: Sequence[int], never_negative: bool) -> list[Output]:
    """Each interval holds the prediction, and the narrower intervals."""
    prediction, outputs, below, above = Input(PREDICTION), [], 0.0, 0.0
    for level in levels:
        width, upper_share = _narrowest(ratios, level)
        below, above = max(below, width * (1 - upper_share)), max(above, width * upper_share)
        lower = prediction - below * spread
        if never_negative:
            lower = op("if", lower < 0, op("if", prediction < 0, prediction, 0), lower)
        outputs += [
            Output(f"lower_{level}", lower, role="lower"),
            Output(f"upper_{level}", prediction + above * spread, role="upper"),
        ]
    return outputs


def _power(errors: Values, roots: Values, levels: Sequence[int]) -> float:
    """Returns how closely the width follows the expected error, where 2 is in proportion.

    That covers easy and hard rows alike, but costs width on average unless they differ clearly. So it follows
    them as closely as it can while staying narrower than an interval of one width for all.
    """
    # A width must be lower by more than its own noise.
    ceilings = [2 * _quantile(np.abs(errors), level) * (1 - 1 / math.sqrt(len(errors))) for level in levels]
    for power in _POWERS:
        widths = [_narrowest(errors / roots**power, level)[0] * np.mean(roots**power) for level in levels]
        if np.all(np.less_equal(widths, ceilings)):
            break
    return power


def _narrowest(ratios: Values, level: int) -> tuple[float, float]:
    """Returns the width that covers the level, and its share above the prediction, which skew moves."""
    widths = [_quantile(np.maximum(ratios / share, -ratios / (1 - share)), level) for share in _UPPER_SHARES]
    # The narrowest of several is partly luck, so a more even one stands unless it is clearly wider.
    chosen = int(np.argmax(np.array(widths) <= min(widths) * (1 + 1 / math.sqrt(len(ratios)))))
    return widths[chosen], _UPPER_SHARES[chosen]


def _quantile(scores: Values, level: int) -> float:
    """Returns the conformal quantile, which a new row's score stays within with at least this chance."""
    return float(np.sort(scores)[min(math.ceil((len(scores) + 1) * level / 100), len(scores)) - 1])
