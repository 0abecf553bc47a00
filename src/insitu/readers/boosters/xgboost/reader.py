"""From an XGBoost model to its prediction."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from insitu.ir import Const, Node, Tree, Trees, op
from insitu.ir.functions import linear
from insitu.readers.boosters.documents import reporting_damage
from insitu.readers.boosters.predictions import check_trained, check_width, numbered_labels, position
from insitu.readers.boosters.xgboost.document import XGBoostModel, gap_marker, parse
from insitu.readers.boosters.xgboost.features import read_features
from insitu.readers.boosters.xgboost.objectives import LOGISTIC
from insitu.readers.boosters.xgboost.ubjson import decode_ubjson
from insitu.readers.step import Step
from insitu.readers.values import Frame, Prediction, Target, classification, regression

# The largest margin whose float32 probability is still exactly one half, which counts as the first class.
_LAST_TIE = 1.5 * 2**-24
_FLOAT32_MAX = float(np.finfo(np.float32).max)


def booster_of(estimator: Any) -> Any:
    """The native booster, or None for a model that is not fitted."""
    if isinstance(estimator, XGBoostModel):
        return estimator
    try:
        booster = estimator.get_booster() if hasattr(estimator, "get_booster") else estimator
        return booster if booster.num_features() else None
    except ValueError:
        return None


def model_of(estimator: Any, with_trees: bool = True) -> XGBoostModel:
    if isinstance(estimator, XGBoostModel):
        return estimator
    content = bytes(booster_of(estimator).save_raw("ubj"))
    with reporting_damage("The XGBoost model"):
        model = parse(decode_ubjson(content), content, with_trees)
    if not hasattr(estimator, "get_booster"):
        return model
    is_classifier = hasattr(estimator, "predict_proba")
    return replace(model, is_classifier=is_classifier, missing=gap_marker(estimator.missing))


def read(estimator: Any, frame: Frame, step: Step) -> Prediction:
    check_trained(booster_of(estimator) is not None, step)
    model = model_of(estimator)
    check_width(frame, model.features, step)
    step.computes_in_float32()
    features = read_features(model, frame, step)
    if model.coefficients is None:
        scores = margins = _tree_margins(model, features)
    else:
        scores, margins = _linear_margins(model.coefficients, model.start[0], features, step)
    values = model.objective.link(scores, model.version)
    if not model.is_classifier:
        if model.objective.choice == "margin":
            return regression([op("argmax", *scores)], [op("max", *margins)])
        return regression(values, margins, model.quantiles)
    if model.objective.choice:
        winner = op("argmax", *(scores if model.objective.choice == "margin" else values))
        return classification(
            Target(winner, numbered_labels(len(values)), tuple(values), margins=tuple(margins))
        )
    targets = []
    for score, value, margin in zip(scores, values, margins, strict=True):
        is_second = score > _LAST_TIE if model.objective is LOGISTIC else value > 0.5
        targets.append(
            Target(position(is_second), (0, 1), (op("float32", 1 - value), value), margins=(margin,))
        )
    return classification(*targets)


def _tree_margins(model: XGBoostModel, features: list[Node]) -> list[Node]:
    # A code is cut to a whole number, and a negative one is in no set.
    arguments = (*features, *(op("floor", feature) for feature in features))
    start = tuple(model.start.tolist())
    if any(tree.value.shape[1] > 1 for _, tree in model.trees):
        trees = tuple(_widened(tree, output, len(start)) for output, tree in model.trees)
        return Trees(arguments, trees, start, float32=True).outputs()
    groups: list[list[Tree]] = [[] for _ in start]
    for output, tree in model.trees:
        groups[output].append(tree)
    return [
        Trees(arguments, tuple(trees), (first,), float32=True).outputs()[0] if trees else Const(first)
        for trees, first in zip(groups, start, strict=True)
    ]


def _widened(tree: Tree, output: int, outputs: int) -> Tree:
    """Training can be continued under another `multi_strategy`, which mixes the two kinds of leaf."""
    return (
        tree if tree.value.shape[1] > 1 else replace(tree, value=tree.value * (np.arange(outputs) == output))
    )


def _linear_margins(
    coefficients: NDArray[np.float32], start: np.float32, features: list[Node], step: Step
) -> tuple[list[Node], list[Node]]:
    """Each output as XGBoost rounds it, term by term, and as a plain weighted sum for reasons.

    The linear booster starts every output from the first one's starting score.
    """
    for feature in features:
        step.reject(op("outside", feature, -_FLOAT32_MAX, _FLOAT32_MAX), "range")
    terms = [op("coalesce", feature, 0) for feature in features]
    rounded, plain = [], []
    for weights, bias in zip(coefficients[:-1].T.tolist(), (coefficients[-1] + start).tolist(), strict=True):
        total: Node = Const(bias)
        for term, weight in zip(terms, weights, strict=True):
            if weight:
                total = op("float32", total + op("float32", term * weight))
        rounded.append(total)
        plain.append(linear(terms, weights, bias))
    return rounded, plain
