"""The names of a model's output columns, and where in the library's answers each one is."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from insitu.frames import dense
from insitu.ir import Label, Node, Output
from insitu.ir.graph import Role
from insitu.names import Names, snake_case
from insitu.readers.values import Frame, Prediction, Target

# Signs that tell levels apart: -1 from 1, A+ from A-, <50 from >50.
_SIGNS = {r"(?<![^\W_])-(?=\.?\d)|(?<=\w)-$": " minus ", r"\+": " plus ", "<": " lt ", ">": " gt "}


@dataclass(frozen=True)
class Method:
    """An output is a column of what a method returns for one of `targets` targets."""

    name: str
    column: int = 0
    target: int = 0
    targets: int = 1

    def pick(self, answer: Any) -> Any:
        if isinstance(answer, list) and self.targets > 1 and self.name != "predict":
            return np.asarray(answer[self.target])[:, self.column]
        array = dense(answer)
        return array.reshape(len(array), -1)[:, self.target if self.targets > 1 else self.column]


def feature_outputs(frame: Frame) -> list[Output]:
    return list(map(Output, _distinct([feature.name for feature in frame]), frame.nodes))


def prediction_outputs(prediction: Prediction) -> tuple[list[Output], dict[str, Method]]:
    """Returns the outputs of each target in turn, and by name the method that gives each."""
    names, outputs, methods = Names(), [], {}
    scoring = "score_samples" if prediction.task == "outlier_detection" else "decision_function"
    for number, (predicted, target) in enumerate(_predictions(prediction)):
        own, ways = [predicted], [("predict", 0)]
        if target.probabilities:
            # Of two classes, only the second has a column.
            skipped = int(len(target.probabilities) == 2)
            own += _per_class("probability", target.probabilities[skipped:], predicted)
            ways += [("predict_proba", column) for column in range(skipped, len(target.probabilities))]
        elif prediction.task in ("classification", "outlier_detection"):
            own += _per_class("score", target.scores, predicted)
            ways += [(scoring, column) for column in range(len(target.scores))]
        for output, (method, column) in zip(own, ways, strict=True):
            outputs.append(replace(output, name=names.claim(output.name)))
            methods[outputs[-1].name] = Method(method, column, number, len(prediction.targets))
    return outputs, methods


def margin_outputs(prediction: Prediction) -> list[Output]:
    names = Names()
    return [
        replace(margin, name=names.claim(margin.name))
        for predicted, target in _predictions(prediction)
        for margin in _per_class("margin", target.margins, predicted)
    ]


def _predictions(prediction: Prediction) -> Iterator[tuple[Output, Target]]:
    """Several predictions are the quantiles of one target, such as `prediction_q10`, or else are numbered."""
    targets = prediction.targets
    are_quantiles = len({target.quantile for target in targets} - {None}) == len(targets)
    for number, target in enumerate(targets):
        mark = f"q{100 * (target.quantile or 0):.6g}" if are_quantiles else number
        name = f"prediction_{mark}" if targets[1:] else "prediction"
        about = 0 if are_quantiles else number
        yield Output(name, target.value, target.labels, "prediction", about, target.quantile), target


def _per_class(role: Role, nodes: tuple[Node, ...], predicted: Output) -> list[Output]:
    """Returns an output for each node, about the same target as `predicted`. Several are named by class."""
    stem = predicted.name.replace("prediction", role)
    labels = (
        predicted.labels if predicted.labels and len(predicted.labels) == len(nodes) else range(len(nodes))
    )
    spelled = [_label_text(label) for label in labels]
    wanted = [f"{stem}_{text if snake_case(text) else number}" for number, text in enumerate(spelled)]
    pairs = zip([stem] if len(nodes) == 1 else _distinct(wanted), nodes, strict=True)
    return [replace(predicted, name=name, node=node, labels=None, role=role) for name, node in pairs]


def _label_text(label: Label) -> str:
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)


def _distinct(wanted: list[str]) -> list[str]:
    """Clean names. One that is clean already keeps its spelling, so that it never means another column."""
    names, claimed = Names(), {}
    for position in sorted(range(len(wanted)), key=lambda at: snake_case(wanted[at]) != wanted[at]):
        name = wanted[position]
        for sign, word in _SIGNS.items():
            name = re.sub(sign, word, name)
        claimed[position] = names.claim(name)
    return [claimed[position] for position in range(len(wanted))]
