"""Changes which class a model's probability is about, and how its clusters are numbered.

Of two classes, `probability` and `score` are always about the second label of the prediction. Putting the
positive class there is therefore all it takes for metrics, reasons and monitoring to follow.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from insitu.errors import InsituError
from insitu.ir import Label, Output, by_target
from insitu.ir.graph import Task
from insitu.model.compiled import Model
from insitu.model.profile import ColumnProfile, Profile
from insitu.readers.outputs import Method

Labels = Mapping[str, tuple[Label, ...]]
"""New labels by the name of a prediction: two classes in the other order, or each cluster's new number."""

YES_WORDS = {"1", "true", "t", "yes", "y", "on", "positive", "pos"}
NO_WORDS = {"0", "-1", "false", "f", "no", "n", "off", "negative", "neg"}


def with_positive(model: Model, positive: Label | None) -> Model:
    """Returns the model with `positive` as the class that its probability is about. None changes nothing."""
    return relabel(model, positive_second(model.task, model.outputs, positive))


def class_pairs(task: Task, outputs: Sequence[Output]) -> dict[str, tuple[Label, ...]]:
    """Returns the labels of each prediction that has two classes."""
    pairs: dict[str, tuple[Label, ...]] = {
        output.name: output.labels for output in outputs if output.labels and len(output.labels) == 2
    }
    return pairs if task == "classification" else {}


def positive_second(task: Task, outputs: Sequence[Output], positive: Label | None) -> Labels:
    """Returns each pair of classes that holds `positive`, with that class second."""
    if positive is None:
        return {}
    pairs = class_pairs(task, outputs)
    places = {name: find_label(pair, positive) for name, pair in pairs.items()}
    labels = {name: (pairs[name][1 - at], pairs[name][at]) for name, at in places.items() if at is not None}
    if not pairs:
        raise InsituError("`positive` is for a model of two classes, and this is not one. Take it out.")
    if not labels:
        classes = ", ".join(dict.fromkeys(label_text(label) for pair in pairs.values() for label in pair))
        raise InsituError(f"`positive` is {label_text(positive)}, which is no class. Choose from: {classes}.")
    return labels


def label_text(label: Label) -> str:
    """Returns a label as users write it, so that 1, 1.0 and '1' are the same."""
    if isinstance(label, bool):
        return str(label).lower()
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)


def spellings_of(label: Label) -> set[str]:
    """Returns the lower-case texts that a label may stand for. YAML reads several words as true or false."""
    text = label_text(label).strip().lower()
    return next((words - {"-1"} for words in (YES_WORDS, NO_WORDS) if text in words - {"-1"}), {text})


def find_label(labels: Sequence[Label], wanted: Label) -> int | None:
    """Returns the position of the label that `wanted` means, preferring one that is written the same."""
    texts = [label_text(label) for label in labels]
    if label_text(wanted) in texts:
        return texts.index(label_text(wanted))
    near = [place for place, text in enumerate(texts) if text.strip().lower() in spellings_of(wanted)]
    return near[0] if len(near) == 1 else None


@dataclass(frozen=True)
class OutputChange:
    """What becomes of one output: its labels are `renamed`, or its number is taken from `mirror`."""

    renamed: Mapping[Label, Label] | None = None
    mirror: float | None = None

    def apply(self, values: Any) -> Any:
        if self.renamed:
            return np.array([self.renamed.get(value, value) for value in values.tolist()], dtype=object)
        return values if self.mirror is None else self.mirror - values.astype(np.float64)


@dataclass(frozen=True)
class _ChangedMethod(Method):
    """Picks the library's answer for an output, and changes it as the output was changed."""

    change: OutputChange = OutputChange()

    def pick(self, answer: Any) -> Any:
        return self.change.apply(super().pick(answer))


def output_changes(task: Task, outputs: Sequence[Output], labels: Labels) -> dict[str, OutputChange]:
    """Returns the change of each output whose values the new labels alter."""
    changes = {}
    for target in by_target(outputs):
        prediction = target.prediction
        old, new = prediction.labels or (), labels.get(prediction.name, prediction.labels)
        if new and new != old and task == "clustering":
            changes[prediction.name] = OutputChange(renamed=dict(zip(old, new, strict=True)))
        elif new and new != old:
            changes |= {each.name: OutputChange(mirror=1.0) for each in target.probabilities}
            changes |= {each.name: OutputChange(mirror=0.0) for each in target.scores}
    return changes


def changed_methods(methods: Mapping[str, Method], changes: Mapping[str, OutputChange]) -> dict[str, Method]:
    """Returns how to get the changed outputs from the library's own answers."""
    changed = dict(methods)
    for name in changes.keys() & methods.keys():
        method = methods[name]
        earlier = method.change if isinstance(method, _ChangedMethod) else None
        plain = Method(method.name, method.column, method.target, method.targets)
        # Mirroring twice gives the library's own number back.
        undone = earlier is not None and earlier == changes[name] and earlier.mirror is not None
        changed[name] = plain if undone else _ChangedMethod(**vars(plain), change=changes[name])
    return changed


def changed_profile(profile: Profile, changes: Mapping[str, OutputChange]) -> Profile:
    """Returns the profile that the changed outputs have on the same rows."""
    changed = {name: _changed_summary(profile.outputs[name], change) for name, change in changes.items()}
    return replace(profile, outputs={**profile.outputs, **changed})


def relabel(model: Model, labels: Labels) -> Model:
    """Returns the model with new labels. It is the same object if they are the labels that it has."""
    if all(labels.get(output.name, output.labels) == output.labels for output in model.outputs):
        return model
    changes = output_changes(model.task, model.outputs, labels)
    outputs = {output.name: output for output in model.outputs}
    margins: list[Output] = []
    for target in by_target(model.outputs, model.graph.margins):
        prediction, own = target.prediction, target.margins
        new = labels.get(prediction.name, prediction.labels)
        if new != prediction.labels and model.task == "classification":
            prediction = replace(prediction, node=1 - prediction.node)
            for score in (*target.probabilities, *target.scores):
                outputs[score.name] = replace(score, node=(changes[score.name].mirror or 0.0) - score.node)
            own = own[::-1] if own[1:] else tuple(replace(margin, node=-margin.node) for margin in own)
        outputs[prediction.name] = replace(prediction, labels=new)
        margins += own
    graph = replace(model.graph, outputs=tuple(outputs.values()), margins=tuple(margins))
    library = model._library and replace(
        model._library, methods=changed_methods(model._library.methods, changes)
    )
    profile = model.profile and changed_profile(model.profile, changes)
    return Model(graph, model.task, model.description, model._float32, profile, library)


def _changed_summary(summary: ColumnProfile, change: OutputChange) -> ColumnProfile:
    if change.mirror is None:
        return replace(summary, levels=tuple(change.apply(np.array(summary.levels or (), dtype=object))))
    mirror = change.mirror
    low, high, mean = (
        None if each is None else mirror - each for each in (summary.high, summary.low, summary.mean)
    )
    # A bin holds its upper edge, so a value on an edge keeps its bin only if the edge moves down a step.
    edges = tuple(math.nextafter(mirror - edge, -math.inf) for edge in reversed(summary.edges or ()))
    return replace(summary, counts=summary.counts[::-1], edges=edges, low=low, high=high, mean=mean)
