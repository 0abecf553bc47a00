"""Calibrated probabilities, isotonic regression, and classifiers with a threshold of their own."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from insitu.ir import Const, Label, Node, Op, TreeOutput, op
from insitu.ir.functions import MISSING, clip, ordered_sum, softmax
from insitu.readers.sklearn.arrays import floats, library_is_at_least, numbered
from insitu.readers.sklearn.piecewise import interpolate
from insitu.readers.sklearn.targets import (
    both_classes,
    by_probability,
    labels_of,
    only_target,
    response,
    shares,
)
from insitu.readers.step import Step
from insitu.readers.values import Frame, Prediction, Target, classification, regression


def transform_isotonic(model: Any, frame: Frame, step: Step) -> Frame:
    knots, heights = model.X_thresholds_, model.y_thresholds_
    narrow = knots.dtype == np.float32
    (x,) = floats(frame, step, dtype=knots.dtype.name).nodes
    value = interpolate(x, knots, heights)
    if narrow:
        step.computes_in_float32()
    if len(knots) > 1 and model.out_of_bounds == "raise":
        step.reject(op("outside", x, knots[0], knots[-1]), "range")
    elif len(knots) > 1 and model.out_of_bounds == "nan":
        value = op("if", op("outside", x, knots[0], knots[-1]), MISSING, value)
    return numbered("isotonic", [op("float32", value) if narrow else value], knots.dtype.name)


def predict_isotonic(model: Any, frame: Frame, step: Step) -> Prediction:
    return regression(transform_isotonic(model, frame, step).nodes)


def read_calibrated(model: Any, frame: Frame, step: Step) -> Prediction:
    labels = labels_of(model.classes_, step)
    bases, folds = [], []
    for fold in model.calibrated_classifiers_:
        bases.append(only_target(step.predict(fold.estimator, frame, "estimator"), step))
        folds.append(_read_fold(fold, bases[-1], step))
    means = [ordered_sum(chances) / len(folds) for chances in zip(*folds, strict=True)]
    return classification(by_probability(means, labels, _mean_margins(bases, labels)))


def _mean_margins(bases: Sequence[Target], labels: tuple[Label, ...]) -> list[Node]:
    """Reasons explain the base models. A fold that lacked a class has too few scores, and is left out."""
    whole = [base.margins for base in bases if base.margins and len(base.labels or ()) == len(labels)]
    return [ordered_sum(margins) / len(whole) for margins in zip(*whole, strict=True)]


def _read_fold(fold: Any, target: Target, step: Step) -> Sequence[Node]:
    scores = _calibrators_input(fold, target, step)
    if fold.method == "temperature":
        logits = [-scores[0], scores[0]] if len(scores) == 1 else scores
        return softmax([fold.calibrators[0].beta_ * logit for logit in logits])
    chances = [_calibrate(one, score, step) for one, score in zip(fold.calibrators, scores, strict=False)]
    if len(fold.classes) == 2:
        return both_classes(chances[0])
    # A fold's training rows may lack some classes.
    by_label = dict(zip(target.labels or (), chances, strict=False))
    return shares([by_label.get(label, Const(0.0)) for label in labels_of(fold.classes, step)])


def _calibrators_input(fold: Any, target: Target, step: Step) -> Sequence[Node]:
    """From scikit-learn 1.10, probabilities come before scores and most calibrators take their logits."""
    takes_logits = library_is_at_least(1, 10)
    methods = (
        ["predict_proba", "decision_function"] if takes_logits else ["decision_function", "predict_proba"]
    )
    method, scores = response(fold.estimator, target, methods, step)
    if method == "decision_function" or fold.method == "isotonic":
        return scores
    tiny = float(np.finfo(np.float32 if _is_rounded_as_the_library_does(scores[0]) else np.float64).eps)
    if takes_logits and step.reading.float32 and not _is_rounded_as_the_library_does(scores[0]):
        step.refuse("its logits magnify the rounding of a float32 model", "Fit the model on float64 columns")
    chances = [clip(chance, tiny, 1 - tiny) for chance in scores] if takes_logits else scores
    if fold.method == "sigmoid":
        return [op("ln", chance / (1 - chance)) for chance in chances] if takes_logits else chances
    chances = both_classes(chances[0]) if len(chances) == 1 else chances
    return [op("ln", chance if takes_logits else chance + 1e-12) for chance in chances]


def _calibrate(calibrator: Any, score: Node, step: Step) -> Node:
    if not hasattr(calibrator, "X_thresholds_"):
        return op("sigmoid", -(calibrator.a_ * score + calibrator.b_))
    knots, heights = calibrator.X_thresholds_, calibrator.y_thresholds_
    if knots.dtype == np.float32 and not _is_rounded_as_the_library_does(score):
        wobble = np.diff(heights) / np.diff(knots) * np.spacing(np.abs(knots).max())
        if wobble.max(initial=0) > 1e-5:
            step.refuse(
                "its isotonic curve is steep enough to magnify the rounding of a float32 model",
                "Use method='sigmoid', or fit the model on float64 columns",
            )
    return transform_isotonic(calibrator, numbered("score", [score]), step).nodes[0]


def _is_rounded_as_the_library_does(score: Node) -> bool:
    is_tree_sum = isinstance(score, TreeOutput) and score.trees.float32
    return is_tree_sum or (isinstance(score, Op) and score.name == "float32")


def read_fixed_threshold(model: Any, frame: Frame, step: Step) -> Prediction:
    return _cut(model, model.threshold, model.pos_label, frame, step)


def read_tuned_threshold(model: Any, frame: Frame, step: Step) -> Prediction:
    return _cut(model, model.best_threshold_, model._curve_scorer._get_pos_label(), frame, step)


def _cut(model: Any, threshold: Any, positive: Any, frame: Frame, step: Step) -> Prediction:
    inner = getattr(model, "estimator_", model.estimator)
    target = only_target(step.predict(inner, frame, "estimator"), step)
    if len(inner.classes_) != 2:
        step.refuse("its model does not have two classes", "Use the model without a threshold")
    wanted = model.response_method
    methods = ("predict_proba", "decision_function") if wanted == "auto" else (wanted,)
    method, (score,) = response(inner, target, methods, step)
    if isinstance(threshold, str):
        threshold = 0.5 if method == "predict_proba" else 0.0
    elif _is_rounded_as_the_library_does(score):
        # NumPy compares float32 with a Python number in float32.
        threshold = np.result_type(np.float32, threshold).type(threshold)
    if positive is None or positive != inner.classes_[0]:
        return classification(replace(target, value=score >= threshold))
    for_first = target.probabilities[0] if method == "predict_proba" else -score
    return classification(replace(target, value=for_first < threshold))
