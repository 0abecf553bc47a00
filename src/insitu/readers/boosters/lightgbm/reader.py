"""From a LightGBM model to its prediction."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from insitu.ir import Const, Node, Tree, Trees, op
from insitu.ir.functions import MISSING, linear, ordered_sum, truncate
from insitu.readers.boosters.documents import reporting_damage
from insitu.readers.boosters.lightgbm.document import LightGBMModel, parse
from insitu.readers.boosters.lightgbm.features import read_features
from insitu.readers.boosters.lightgbm.trees import LinearLeaf, StoredTree
from insitu.readers.boosters.predictions import check_trained, check_width, numbered_labels, position
from insitu.readers.step import Step
from insitu.readers.values import Frame, Prediction, Target, classification, regression

# LightGBM reads any value this close to zero as zero.
_ZERO = float(np.float32(1e-35))


def booster_of(estimator: Any) -> Any:
    """The native booster, or None for a wrapper that is not fitted."""
    if not hasattr(estimator, "fit"):
        return estimator
    return estimator.booster_ if estimator.__sklearn_is_fitted__() else None


def model_of(estimator: Any, rounds: int | None = None) -> LightGBMModel:
    if isinstance(estimator, LightGBMModel):
        return estimator
    # Without `rounds` this stops, like `predict`, at the best iteration where there is one.
    text = booster_of(estimator).model_to_string(rounds)
    with reporting_damage("The LightGBM model"):
        return parse(text)


def is_classifier(estimator: Any, model: LightGBMModel) -> bool:
    if hasattr(estimator, "fit"):
        # With an objective of the user's own, the classifier's `predict` gives raw scores.
        return hasattr(estimator, "predict_proba") and model.objective.name != "custom"
    return model.objective.classifies


def read(estimator: Any, frame: Frame, step: Step) -> Prediction:
    check_trained(booster_of(estimator) is not None, step)
    if getattr(estimator, "pred_early_stop", False):
        step.refuse("pred_early_stop makes it skip trees for some rows", "Set pred_early_stop=False")
    model = model_of(estimator)
    check_width(frame, len(model.names), step)
    forms = _forms(read_features(model, frame, step))
    sums = [
        _sum(model.trees[output :: model.outputs], forms, frame.sparse) for output in range(model.outputs)
    ]
    rounds = len(model.trees) // model.outputs
    margins = [total / rounds for total in sums] if model.averages and rounds else sums
    values = model.objective.apply(margins)
    if not is_classifier(estimator, model):
        return regression(values, margins, model.quantiles)
    if len(values) == 1:
        winner, values = position(values[0] > 0.5), [1 - values[0], values[0]]
    else:
        winner = op("argmax", *values)
    labels = tuple(estimator.classes_.tolist()) if hasattr(estimator, "fit") else numbered_labels(len(values))
    if len(labels) != len(values):
        step.refuse(
            f"it scores {len(values)} classes but was trained on {len(labels)}", "Train it on all of them"
        )
    scores = tuple(sums) if hasattr(estimator, "decision_function") else ()
    return classification(Target(winner, labels, tuple(values), scores, tuple(margins)))


def _forms(features: list[Node]) -> tuple[Node, ...]:
    """Every column as it is, then with zero as missing, then as a category's code."""
    without_zero = [op("if", op("outside", feature, -_ZERO, _ZERO), feature, MISSING) for feature in features]
    return (*features, *without_zero, *map(truncate, features))


def _sum(stored: Sequence[StoredTree], forms: tuple[Node, ...], sparse: bool) -> Node:
    trees = tuple(each.tree if sparse else _with_tiny_values_as_zero(each.tree) for each in stored)
    if not trees:
        return Const(0.0)
    if not any(each.linear for each in stored):
        return Trees(forms, trees).outputs()[0]
    return ordered_sum(
        _linear_tree(tree, each.linear, forms) for tree, each in zip(trees, stored, strict=True)
    )


def _with_tiny_values_as_zero(tree: Tree) -> Tree:
    """Move a threshold that lies among the values read as zero, so that they all go the way zero goes."""
    is_tiny = (tree.threshold >= -_ZERO) & (tree.threshold < 0)
    if not is_tiny.any():
        return tree
    return replace(tree, threshold=np.where(is_tiny, np.nextafter(-_ZERO, -1), tree.threshold))


def _linear_tree(tree: Tree, leaves: list[LinearLeaf], forms: tuple[Node, ...]) -> Node:
    """The tree finds the leaf's number, and a binary search then picks that leaf's formula."""
    if not leaves:
        return Trees(forms, (tree,)).outputs()[0]
    plain_values = tree.value[tree.splits :, 0].tolist()
    formulas = [_linear_leaf(leaf, plain, forms) for leaf, plain in zip(leaves, plain_values, strict=True)]
    numbered = replace(tree, value=np.arange(len(tree.feature), dtype=np.float64) - tree.splits)
    number = Trees(forms, (numbered,)).outputs()[0]

    def choose(low: int, high: int) -> Node:
        middle = (low + high) // 2
        if low == high:
            return formulas[low]
        return op("if", number <= middle, choose(low, middle), choose(middle + 1, high))

    return choose(0, len(formulas) - 1)


def _linear_leaf(leaf: LinearLeaf, plain: float, forms: tuple[Node, ...]) -> Node:
    """A row that lacks any of the leaf's features gets its plain value."""
    if not leaf.columns:
        return Const(leaf.constant)
    return op(
        "coalesce", linear([forms[column] for column in leaf.columns], leaf.weights, leaf.constant), plain
    )
