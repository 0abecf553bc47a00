"""A model's raw scores, taken apart into a base value and a contribution for each input."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NoReturn

import numpy as np

from insitu.errors import UnsupportedError
from insitu.explain.contributions import Decomposer, Decomposition, Source, TreeTerm
from insitu.explain.leaves import Leaves
from insitu.explain.settings import ReasonMethod
from insitu.explain.shap_values import shap_totals
from insitu.ir import Const, Node, TargetOutputs, by_target, op
from insitu.ir.evaluate import Values, evaluate
from insitu.ir.functions import linear
from insitu.ir.operations import Floats
from insitu.model import Model
from insitu.names import Names
from insitu.phrases import listed

# A product or ratio of a few columns is a reason that a person can read. A mix of more is not.
_MAX_JOINT_COLUMNS = 3


@dataclass(frozen=True)
class Contribution:
    """The output `name` is `direct`, if there is one, plus some of TreeSHAP's totals, each times a weight."""

    name: str
    source: Source
    direct: Node | None
    totals: Mapping[int, float]

    @property
    def label(self) -> str:
        return " & ".join(self.source)


@dataclass(frozen=True)
class ExplainedTarget:
    """With more than two classes, everything is about a row's predicted class."""

    suffix: str
    raw_score: Contribution
    base_value: Contribution
    contributions: tuple[Contribution, ...]


@dataclass(frozen=True)
class Explanation:
    targets: tuple[ExplainedTarget, ...]
    leaves: Leaves

    @property
    def contributions(self) -> list[Contribution]:
        return [each for target in self.targets for each in target.contributions]

    @property
    def sums(self) -> list[Contribution]:
        """Returns each target's raw score and base value, then all the contributions."""
        return [
            *(each for own in self.targets for each in (own.raw_score, own.base_value)),
            *self.contributions,
        ]

    def evaluate(self, columns: Mapping[str, Values], rows: int) -> dict[str, Floats]:
        """Returns each raw score, base value and contribution by name, computed in NumPy."""
        nodes = {each.name: Const(0.0) if each.direct is None else each.direct for each in self.sums}
        found = dict(zip(nodes, evaluate(list(nodes.values()), columns, rows), strict=True))
        bins = evaluate([each.node for each in self.leaves.bins], columns, rows)
        totals = shap_totals(self.leaves, bins, rows)
        for each in self.sums:
            found[each.name] = found[each.name] + np.dot(
                list(each.totals.values()), totals[list(each.totals)]
            )
        return found


def explain(model: Model, method: ReasonMethod = "shap") -> Explanation:
    """Raises an `InsituError` for a model whose score is no sum, or whose trees are too large."""
    outputs = [target for target in by_target(model.outputs, model.graph.margins) if target.margins]
    if not outputs:
        _refuse(model, "it has no raw score that is a sum")
    decomposer = Decomposer(model.graph, model.profile, method)
    splits = [[decomposer.split(margin.node) for margin in target.margins] for target in outputs]
    leaves = Leaves.of(
        [
            (number, term)
            for number, (target, own) in enumerate(zip(outputs, splits, strict=True))
            for term in _trees_of_class(target.prediction.node, own)
        ]
    )
    names = Names()
    targets = (
        _explained(model, target, own, _totals_by_source(leaves, number), names)
        for number, (target, own) in enumerate(zip(outputs, splits, strict=True))
    )
    return Explanation(tuple(targets), leaves)


def _explained(
    model: Model,
    target: TargetOutputs,
    splits: Sequence[Decomposition],
    totals: Mapping[Source, Mapping[int, float]],
    names: Names,
) -> ExplainedTarget:
    def summed(name: str, source: Source, by_class: Sequence[Node] | None) -> Contribution:
        node = _of_class(target.prediction.node, by_class) if by_class else None
        return Contribution(names.claim(name), source, node, totals.get(source, {}))

    suffix, direct = target.suffix, dict.fromkeys(source for split in splits for source in split.terms)
    raw_score = summed(f"raw_score{suffix}", (), [margin.node for margin in target.margins])
    # What a split on a constant contributes belongs to no column, so the base value takes it.
    base_value = summed(f"base_value{suffix}", (), [split.base + split.contribution(()) for split in splits])
    contributions = tuple(
        summed(
            f"contribution{suffix}_{' & '.join(source)}",
            source,
            [split.contribution(source) for split in splits] if source in direct else None,
        )
        for source in _sources(model, [source for source in {**direct, **totals} if source])
    )
    return ExplainedTarget(suffix, replace(raw_score, totals={}), base_value, contributions)


def _trees_of_class(position: Node, splits: Sequence[Decomposition]) -> list[TreeTerm]:
    """Returns the trees of every class, each gated by its class being the predicted one."""
    if len(splits) == 1:
        return splits[0].trees
    gates = [op("equal", position, number) for number in range(len(splits))]
    return [term.only_if(gate) for gate, split in zip(gates, splits, strict=True) for term in split.trees]


def _totals_by_source(leaves: Leaves, target: int) -> dict[Source, dict[int, float]]:
    used = {condition.total for leaf in leaves.leaves for condition in leaf.conditions}
    found: dict[Source, dict[int, float]] = {}
    for total, number in leaves.totals.items():
        for source in total.sources if total.target == target and number in used else ():
            found.setdefault(source, {})[number] = total.weight
    return found


def _sources(model: Model, found: Sequence[Source]) -> list[Source]:
    """Returns every input, also one that the score ignores, then the combinations that cannot be parted."""
    joint = [source for source in found if len(source) > 1]
    for source in joint:
        if len(source) > _MAX_JOINT_COLUMNS or len(found) == 1:
            mixed = listed(source, 5)
            _refuse(
                model, f"it mixes {mixed} in a way that is not a sum, as a network or PCA before trees does"
            )
    return [*((column.name,) for column in model.inputs), *joint]


def _of_class(position: Node, nodes: Sequence[Node]) -> Node:
    if len(nodes) == 1:
        return nodes[0]
    chosen = [op("if", op("equal", position, number), node, 0) for number, node in enumerate(nodes)]
    return linear(chosen, [1.0] * len(chosen))


def _refuse(model: Model, cause: str) -> NoReturn:
    remedy = "Remove `reasons` from insitu.yml, or use such a model."
    if "Calibrated" in model.description:
        remedy += (
            " A calibrated model is explained by its base model, which an earlier release of insitu did not "
            "mark: if one saved this model, compile or train it again."
        )
    raise UnsupportedError(
        f"Cannot give reasons for {model.description}: {cause}. Reasons are defined for linear models and "
        f"sums of trees. {remedy}"
    )
