"""One model per group of rows, such as a model for each region."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from numbers import Real
from typing import Any

import numpy as np

from insitu.frames import is_gap
from insitu.ir import Const, Graph, Label, Level, Node, Output, Tree, Trees, op, rewrite
from insitu.ir.functions import lookup
from insitu.readers.sklearn.arrays import pick
from insitu.readers.sklearn.fitted import fitted_columns, is_transformer
from insitu.readers.step import Step
from insitu.readers.values import Frame, Prediction, Target

OTHER_GROUPS = ...


@dataclass(frozen=True)
class PerGroup:
    """`models` maps each value of the column `by` to its model.

    The key None serves rows where the column is NULL, and the key `...` all rows that have no other model.
    """

    by: str
    models: Mapping[Any, Any]

    def columns(self, sample_names: Sequence[str] | None) -> list[str] | None:
        own = [fitted_columns(model, sample_names) for model in self.models.values()]
        names = [name for columns in own if isinstance(columns, list) for name in columns]
        has_unnamed = not all(isinstance(columns, list) for columns in own)
        return None if has_unnamed else list(dict.fromkeys([self.by, *names]))

    def positions_for(self, model: Any, names: Sequence[str]) -> list[int]:
        """Where a model's own columns are. One that has no names takes all, or all but the group's."""
        own = fitted_columns(model, names)
        if isinstance(own, list):
            return [names.index(name) for name in own if name in names]
        return [at for at, name in enumerate(names) if name != self.by or own == len(names)]


def read_per_group(groups: PerGroup, frame: Frame, step: Step) -> Prediction:
    names = [feature.name for feature in frame]
    if groups.by not in names:
        step.refuse(f"the sample has no column {groups.by!r}", "Pass a sample that holds the group's column")
    level = Level((frame.nodes[names.index(groups.by)],), _keys(groups, step))
    if OTHER_GROUPS not in groups.models:
        step.reject(lookup(level, {level.other: 1}, default=0), "unseen")
    listed, has_null = iter(range(1, level.other)), any(map(is_gap, groups.models))
    others = [level.other] + [level.missing] * (not has_null)
    positions = [
        others if key is OTHER_GROUPS else [level.missing if is_gap(key) else next(listed)]
        for key in groups.models
    ]
    predictions = []
    for position, (key, model) in zip(positions, groups.models.items(), strict=True):
        if is_transformer(model):
            step.refuse(f"the model for {key!r} only transforms", "Give each group a model that predicts")
        own = lookup(level, dict.fromkeys(position, 1), default=0)
        columns = pick(frame, groups.positions_for(model, names))
        predictions.append(_only_for(own, replace(step, only_when=own).predict(model, columns, str(key))))
    if not has_null and OTHER_GROUPS not in groups.models:
        step.reject(lookup(level, {level.missing: 1}, default=0), "null")
    if len({_shape(prediction) for prediction in predictions}) > 1:
        step.refuse("its models give different kinds of answer", "Give every group the same kind of model")
    by_target = zip(*(prediction.targets for prediction in predictions), strict=True)
    return Prediction(predictions[0].task, tuple(_merge(level, positions, own, step) for own in by_target))


def _keys(groups: PerGroup, step: Step) -> tuple[str, ...] | tuple[float, ...]:
    keys = [key for key in groups.models if key is not OTHER_GROUPS and not is_gap(key)]
    if not groups.models or sum(map(is_gap, groups.models)) > 1:
        step.refuse("it has no models, or two for NULL", "Map each group to one fitted model")
    if all(isinstance(key, str) for key in keys):
        return tuple(map(str, keys))
    if not all(isinstance(key, Real | np.bool_) and abs(float(key)) < 2**53 for key in keys):
        step.refuse(
            "its groups are not all text, or all numbers below 2^53",
            "Make one column of text that names the group, and use its values as the keys",
        )
    return tuple(map(float, keys))


def _shape(prediction: Prediction) -> object:
    return prediction.task, *((t.labels is None, not t.probabilities) for t in prediction.targets)


def _only_for(condition: Node, prediction: Prediction) -> Prediction:
    """Let other groups' rows leave each tree at once, so that a row pays for its own model alone."""
    parts = [(target.value, *target.probabilities, *target.scores) for target in prediction.targets]

    def gate(node: Node) -> Node:
        if not isinstance(node, Trees):
            return node
        trees = tuple(_behind_gate(tree, len(node.args)) for tree in node.trees)
        return replace(node, args=(*node.args, condition), trees=trees)

    graph = rewrite(Graph((), tuple(Output("", node) for part in parts for node in part)), gate)
    nodes = (output.node for output in graph.outputs)
    targets = [
        replace(
            target,
            value=next(nodes),
            probabilities=tuple(next(nodes) for _ in target.probabilities),
            scores=tuple(next(nodes) for _ in target.scores),
        )
        for target in prediction.targets
    ]
    return replace(prediction, targets=tuple(targets))


def _behind_gate(tree: Tree, feature: int) -> Tree:
    """A new root, then a leaf of zeros on its left, then the old tree on its right."""
    return Tree(
        np.concatenate([[feature, -1], tree.feature]),
        np.concatenate([[0.5, 0], tree.threshold]),
        np.concatenate([[True, True], tree.missing_left]),
        np.concatenate([[1, -1], tree.left + 2]),
        np.concatenate([[2, -1], tree.right + 2]),
        np.vstack([np.zeros((2, tree.value.shape[1])), tree.value]),
        np.concatenate([[2 * tree.cover[0], tree.cover[0]], tree.cover]),
        {node + 2: codes for node, codes in tree.categories.items()},
    )


def all_labels(label_sets: Sequence[Sequence[Label]]) -> tuple[Label, ...]:
    """A group's training rows may lack some classes."""
    if len(set(map(tuple, label_sets))) == 1:
        return tuple(label_sets[0])
    return tuple(sorted({label for labels in label_sets for label in labels}))


def _merge(level: Level, positions: Sequence[list[int]], targets: Sequence[Target], step: Step) -> Target:
    def merged(part: Callable[[Target], Sequence[Node]]) -> tuple[Node, ...]:
        parts = [part(target) for target in targets]
        if len(set(map(len, parts))) > 1:
            return ()
        return tuple(_choose(level, positions, nodes) for nodes in zip(*parts, strict=True))

    label_sets = [target.labels for target in targets if target.labels is not None]
    if len({isinstance(labels[0], str) for labels in label_sets}) > 1:
        step.refuse("some of its models have labels of text and some of numbers", "Fit them on one column")
    labels = all_labels(label_sets) if label_sets else None
    if labels and any(own != labels for own in label_sets):
        targets = [_relabelled(target, labels) for target in targets]
    return Target(
        merged(lambda target: [target.value])[0],
        labels,
        merged(lambda target: target.probabilities),
        merged(lambda target: target.scores),
        merged(lambda target: target.margins),
        targets[0].quantile if len({target.quantile for target in targets}) == 1 else None,
    )


def _relabelled(target: Target, labels: tuple[Label, ...]) -> Target:
    own = target.labels or ()
    level = Level((target.value,), tuple(map(float, range(len(own)))))
    value = lookup(level, {at: labels.index(label) for at, label in enumerate(own, 1)}, default=0)
    chances = dict(zip(own, target.probabilities, strict=False))
    probabilities = tuple(chances.get(label, Const(0.0)) for label in labels) if chances else ()
    return Target(value, labels, probabilities)


def _choose(level: Level, positions: Sequence[list[int]], nodes: Sequence[Node]) -> Node:
    """By halves, so that a thousand groups nest ten deep."""
    if len(nodes) == 1:
        return nodes[0]
    half = len(nodes) // 2
    first, second = (
        _choose(level, positions[part], nodes[part]) for part in (slice(half), slice(half, None))
    )
    return op("if", lookup(level, dict.fromkeys(chain(*positions[:half]), 1), default=0), first, second)
