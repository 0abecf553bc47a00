"""Learns how large a regression's errors are for each row, as nodes of a graph.

The size is a curve in the prediction, times a few small trees on the inputs. No tree tests the prediction,
since an engine may compute its last digit otherwise and would then take another branch.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from insitu.ir import Const, Input, Node, op
from insitu.ir.evaluate import Values, evaluate
from insitu.ir.functions import clip, linear
from insitu.ir.graph import rewrite
from insitu.readers.extras import require
from insitu.readers.whole_model import read_model

_PIECES = 6
_MOST_TREES = 60
_LEAF_ROWS = 40


@dataclass(frozen=True)
class Spread:
    """`node` gives the expected root of a row's absolute error, which a few huge errors cannot sway.

    `unseen` holds the same for each row, as learned without its fold.
    """

    node: Node
    unseen: Values


def fit_spread(
    prediction: Node,
    features: Sequence[Node],
    columns: Mapping[str, Values],
    errors: Values,
    folds: Sequence[Values],
) -> Spread:
    """`features` are inputs or their levels, `columns` holds the inputs, and a fold is a mask of rows."""
    rows, sizes = len(errors), np.sqrt(np.abs(errors))
    unit = float(sizes.mean()) or 1.0
    # The gamma loss takes no zero.
    sizes = sizes / unit + 1e-3
    knots = np.unique(np.quantile(evaluate([prediction], columns, rows)[0], np.linspace(0, 1, _PIECES + 1)))
    ramps = [(clip(prediction, low, high) - low) / (high - low) for low, high in pairwise(knots.tolist())]
    ramps = ramps or [Const(0.0)]
    along = np.column_stack(evaluate(ramps, columns, rows))
    varied = {
        node: values
        for node, values in zip(features, evaluate(features, columns, rows), strict=True)
        if _can_split(values)
    }
    inputs = np.column_stack([*varied.values()] or [np.zeros(rows)])
    are_levels = np.array([not isinstance(node, Input) for node in varied] or [False])

    # Column n holds each row's size by the curve and n trees.
    unseen = np.empty((rows, _MOST_TREES + 1))
    for fold in folds:
        curve = _curve(along[~fold], sizes[~fold])
        trees = _trees(inputs[~fold], sizes[~fold] / curve.predict(along[~fold]), are_levels, _MOST_TREES)
        factors = np.column_stack([np.ones(fold.sum()), *trees.staged_predict(inputs[fold])])
        unseen[fold] = curve.predict(along[fold])[:, None] * factors
    count = _tree_count(np.log(unseen) + sizes[:, None] / unseen)

    curve = _curve(along, sizes)
    node = unit * op("exp", linear(ramps, curve.coef_, curve.intercept_))
    if count:
        node *= _as_node(_trees(inputs, sizes / curve.predict(along), are_levels, count), list(varied))
    return Spread(node, unit * unseen[:, count])


def _can_split(values: Values) -> bool:
    _, counts = np.unique(values, return_counts=True)
    return bool(len(values) - max(counts) >= _LEAF_ROWS and np.isfinite(values).sum() >= _LEAF_ROWS)


def _curve(ramps: Values, sizes: Values) -> Any:
    """The penalty keeps the curve flat where few rows speak for a slope."""
    return require("sklearn.linear_model").GammaRegressor(alpha=5 / len(sizes)).fit(ramps, sizes)


def _trees(inputs: Values, sizes: Values, are_levels: Values, count: int) -> Any:
    trees = require("sklearn.ensemble").HistGradientBoostingRegressor(
        loss="gamma",
        max_iter=count,
        max_leaf_nodes=8,
        min_samples_leaf=_LEAF_ROWS,
        categorical_features=are_levels,
        early_stopping=False,
        random_state=0,
    )
    return trees.fit(inputs, sizes)


def _tree_count(losses: Values) -> int:
    """Returns the fewest trees whose loss is within a standard error of the best."""
    excess = losses - losses[:, [losses.mean(axis=0).argmin()]]
    return int(np.argmax(excess.mean(axis=0) <= excess.std(axis=0) / np.sqrt(len(losses))))


def _as_node(trees: Any, features: Sequence[Node]) -> Node:
    read = read_model(trees, None)
    by_name = {column.name: feature for column, feature in zip(read.columns, features, strict=True)}
    graph = rewrite(read.graph, lambda node: by_name[node.name] if isinstance(node, Input) else node)
    return graph.outputs[0].node
