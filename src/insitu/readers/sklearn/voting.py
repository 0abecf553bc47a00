"""Voting and stacking."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from insitu.ir import Node, op
from insitu.ir.functions import ordered_sum
from insitu.readers.sklearn.arrays import numbered, side_by_side
from insitu.readers.sklearn.targets import by_probability, labels_of, only_target, predicted_number, response
from insitu.readers.step import Step, each_or_refuse
from insitu.readers.values import Frame, Prediction, Target, classification, regression


def _read_members(model: Any, frame: Frame, step: Step) -> dict[str, Target]:
    names = [name for name, member in model.estimators if member != "drop"]
    pairs = zip(names, model.estimators_, strict=True)
    predictions = each_or_refuse(partial(step.predict, member, frame, name) for name, member in pairs)
    return {name: only_target(each, step) for name, each in zip(names, predictions, strict=True)}


def _average(values: Sequence[Node], weights: Sequence[float] | None) -> Node:
    if weights is None:
        return ordered_sum(values) / len(values)
    return ordered_sum(value * weight for value, weight in zip(values, weights, strict=True)) / np.sum(
        weights
    )


def read_voting_regressor(model: Any, frame: Frame, step: Step) -> Prediction:
    answers = [member.value for member in _read_members(model, frame, step).values()]
    return regression([_average(answers, model._weights_not_none)])


def read_voting_classifier(model: Any, frame: Frame, step: Step) -> Prediction:
    members = _read_members(model, frame, step).values()
    labels, weights = labels_of(model.classes_, step), model._weights_not_none
    if model.voting == "soft":
        if not all(member.probabilities for member in members):
            step.refuse("one of its models gives no probabilities", "Use voting='hard'")
        by_class = zip(*(member.probabilities for member in members), strict=True)
        return classification(by_probability([_average(chances, weights) for chances in by_class], labels))
    # The members were fitted on each class's position.
    picks = [predicted_number(member, step) for member in members]
    ballots = list(zip(picks, weights or [1] * len(picks), strict=True))
    votes = [
        ordered_sum(op("if", op("equal", pick, position), weight, 0) for pick, weight in ballots)
        for position in range(len(labels))
    ]
    return classification(Target(op("argmax", *votes), labels, margins=tuple(votes)))


def read_stacking(model: Any, frame: Frame, step: Step) -> Prediction:
    if isinstance(getattr(model, "_label_encoder", None), list):
        step.refuse("it predicts several labels per row", "Wrap it in MultiOutputClassifier instead")
    members = zip(
        _read_members(model, frame, step).items(), model.estimators_, model.stack_method_, strict=True
    )
    blocks = [
        numbered(f"{name}_", response(member, target, [method], step)[1])
        for (name, target), member, method in members
    ]
    blocks += [frame] if model.passthrough else []
    stacked = side_by_side(blocks, sparse=model.passthrough and frame.sparse)
    final = step.predict(model.final_estimator_, stacked, "final_estimator")
    if not hasattr(model, "classes_"):
        return final
    return classification(replace(only_target(final, step), labels=labels_of(model.classes_, step)))
