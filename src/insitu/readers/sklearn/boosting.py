"""GradientBoosting and HistGradientBoosting."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from insitu.ir import Node, Tree, Trees, op
from insitu.ir.functions import clip, ordered_sum
from insitu.ir.graph import limit_tree_nodes
from insitu.readers.sklearn.arrays import floats, library_is_at_least, pick, unchecked_floats
from insitu.readers.sklearn.targets import by_score, labels_of, logistic
from insitu.readers.sklearn.trees import copy_tree, limit_size
from insitu.readers.step import Step, class_key
from insitu.readers.values import Frame, Prediction, classification, regression


def read_gradient_boosting(model: Any, frame: Frame, step: Step) -> Prediction:
    limit_size(model.estimators_.ravel())
    frame = floats(frame, step, dtype="float32")
    margins = []
    for members, start in zip(model.estimators_.T, _starting_scores(model, frame, step), strict=True):
        trees = tuple(copy_tree(one, model.learning_rate * one.tree_.value[:, 0, 0]) for one in members)
        total = Trees(tuple(frame.nodes), trees, (0.0 if isinstance(start, Node) else start,)).outputs()[0]
        margins.append(start + total if isinstance(start, Node) else total)
    if not hasattr(model, "classes_"):
        return regression(margins, quantiles=[model.alpha] if model.loss == "quantile" else ())
    probabilities = logistic([2 * margins[0]] if model.loss == "exponential" else margins)
    target = by_score(margins, labels_of(model.classes_, step), probabilities)
    # Unlike the library's other classifiers, it gives a score of exactly zero to the second class.
    return classification(replace(target, value=margins[0] >= 0) if len(margins) == 1 else target)


def _starting_scores(model: Any, frame: Frame, step: Step) -> Sequence[float | Node]:
    first = model.init_
    is_constant = class_key(first).startswith("sklearn.Dummy") and first.strategy != "stratified"
    if isinstance(first, str) or is_constant:
        return model._raw_predict_init(np.zeros((1, len(frame)), dtype=np.float32))[0].tolist()
    target = step.predict(first, frame, "init").targets[0]
    if not hasattr(model, "classes_"):
        return [target.value]
    tiny = float(np.finfo(np.float64 if library_is_at_least(1, 8) else np.float32).eps)
    chances = [clip(chance, tiny, 1 - tiny) for chance in target.probabilities]
    if len(chances) == 2:
        log_odds = op("ln", chances[1] / (1 - chances[1]))
        return [0.5 * log_odds if model.loss == "exponential" else log_odds]
    logs = [op("ln", chance) for chance in chances]
    mean = ordered_sum(logs) / len(logs)
    return [log - mean for log in logs]


def read_hist_gradient_boosting(model: Any, frame: Frame, step: Step) -> Prediction:
    limit_tree_nodes(sum(len(tree.nodes) for stage in model._predictors for tree in stage))
    known_levels = []
    if model._preprocessor is not None:
        # The library's own encoder runs first, and moves its columns to the front.
        encoder = model._preprocessor.named_transformers_["encoder"]
        codes = step.transform(encoder, pick(frame, np.flatnonzero(model.is_categorical_)))
        frame = frame.holding([*codes, *pick(frame, np.flatnonzero(~model.is_categorical_))])
        known_levels = [len(categories) for categories in encoder.categories_]
    features = tuple(unchecked_floats(frame, step, "float64").nodes)
    columns = zip(zip(*model._predictors, strict=True), model._baseline_prediction.ravel(), strict=True)
    margins = [
        Trees(
            features, tuple(_copy_hist_tree(tree, known_levels) for tree in trees), (float(start),)
        ).outputs()[0]
        for trees, start in columns
    ]
    if hasattr(model, "classes_"):
        _require_link(model, ("LogitLink", "MultinomialLogit"), step)
        return classification(by_score(margins, labels_of(model.classes_, step), logistic(margins)))
    link = _require_link(model, ("IdentityLink", "LogLink"), step)
    values = [op("exp", margins[0])] if link == "LogLink" else margins
    return regression(values, margins, [model.quantile] if model.loss == "quantile" else ())


def _require_link(model: Any, known: tuple[str, ...], step: Step) -> str:
    link = type(model._loss.link).__name__
    if link not in known:
        step.refuse(f"its loss has the link {link}", "Use one of the losses that it offers by name")
    return link


def _copy_hist_tree(predictor: Any, known_levels: list[int]) -> Tree:
    nodes = predictor.nodes.copy()
    splits = nodes["is_leaf"] == 0
    categories = {}
    for at in np.flatnonzero(splits & (nodes["is_categorical"] == 1)).tolist():
        words = predictor.raw_left_cat_bitsets[nodes["bitset_idx"][at]].tolist()
        codes = range(known_levels[nodes["feature_idx"][at]])
        categories[at] = tuple(float(code) for code in codes if words[code // 32] >> (code % 32) & 1)
    return Tree(
        np.where(splits, nodes["feature_idx"].astype(np.intp), -1),
        nodes["num_threshold"],
        nodes["missing_go_to_left"],
        nodes["left"],
        nodes["right"],
        nodes["value"],
        nodes["count"],
        categories,
    )
