"""A raw score as a base value plus one contribution per input column."""

import heapq
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from insitu.errors import TooLargeError
from insitu.explain.settings import ReasonMethod
from insitu.explain.typical_values import typical_values
from insitu.ir import Const, Graph, Input, Linear, Node, Op, Tree, TreeOutput, Trees, op, walk
from insitu.ir.evaluate import evaluate
from insitu.ir.functions import linear
from insitu.ir.operations import Floats
from insitu.model.columns import known_levels
from insitu.model.profile import Profile

MAX_LEAF_VALUES = 10_000_000

Source = tuple[str, ...]
"""The inputs that a value is computed from, in the model's order."""


@dataclass(frozen=True)
class TreeTerm:
    """One output of some trees, times `weight`, whose contributions are left to TreeSHAP.

    With a `gate`, they count only where it holds.
    """

    ensemble: Trees
    output: int
    weight: float
    source_of: Callable[[Node], Source]
    gate: Node | None = None

    def only_if(self, condition: Node) -> "TreeTerm":
        return replace(self, gate=condition if self.gate is None else op("and", condition, self.gate))


@dataclass
class Decomposition:
    """`base`, plus a weighted sum of terms for each source, plus the SHAP values of the `trees`."""

    base: float = 0.0
    terms: dict[Source, list[tuple[Node, float]]] = field(default_factory=lambda: defaultdict(list))
    trees: list[TreeTerm] = field(default_factory=list)

    def contribution(self, source: Source) -> Node:
        terms = self.terms.get(source, [])
        return linear([node for node, _ in terms], (weight for _, weight in terms)) if terms else Const(0.0)


class Decomposer:
    """Follows sums down from a raw score. What is no sum, and no sum of trees, stays whole."""

    def __init__(self, graph: Graph, profile: Profile | None, method: ReasonMethod) -> None:
        self._method = method
        self._inputs = {column.name: column for column in graph.inputs}
        self._levels = known_levels(graph, profile)
        self._profile, self._order = profile, {name: place for place, name in enumerate(self._inputs)}
        self._nodes = walk(margin.node for margin in graph.margins)
        self._places = {node: place for place, node in enumerate(self._nodes)}
        self._sources: dict[Node, frozenset[str]] = {}
        for node in self._nodes:
            own = frozenset([node.name] if isinstance(node, Input) else [])
            self._sources[node] = own.union(*(self._sources[argument] for argument in node.args))

    def source(self, node: Node) -> Source:
        return tuple(sorted(self._sources[node], key=self._order.__getitem__))

    def split(self, score: Node) -> Decomposition:
        # Latest first, so that a node's weight is complete before it is passed on to its terms.
        split, weights, waiting = Decomposition(), {score: 1.0}, [-self._places[score]]
        while waiting:
            node = self._nodes[-heapq.heappop(waiting)]
            for term, factor in self._expand(node, weights[node], split):
                if factor and term not in weights:
                    weights[term] = 0.0
                    heapq.heappush(waiting, -self._places[term])
                if factor:
                    weights[term] += weights[node] * factor
        return split

    def _expand(self, node: Node, weight: float, split: Decomposition) -> list[tuple[Node, float]]:
        """Returns a sum's terms with their factors. Any other node is added to `split`."""
        if not self._sources[node]:
            split.base += weight * float(evaluate([node], {}, 1)[0][0])
            return []
        mixed = len(self._sources[node]) > 1
        match node:
            case TreeOutput():
                self._add_trees(node, weight, split)
            case Linear():
                split.base += weight * node.bias
                return list(zip(node.args, node.weights, strict=True))
            case Op(name="add" | "subtract", args=(first, second)) if self._is_sum(node):
                return [(first, 1.0), (second, 1.0 if node.name == "add" else -1.0)]
            case Op(name="negative" | "float32", args=(inner,)) if self._is_sum(node):
                return [(inner, -1.0 if node.name == "negative" else 1.0)]
            case Op(name="multiply", args=(inner, Const(value=by)) | (Const(value=by), inner)):
                return [(inner, by)]
            case Op(name="divide", args=(inner, Const(value=by))) if by:
                return [(inner, 1 / by)]
            case Op(name="if", args=(test, yes, no)) if mixed and len(self._sources[test]) == 1:
                self._add_choice(test, self.split(yes), self.split(no), weight, split)
            case _:
                self._add_whole(node, self.source(node), weight, split)
        return []

    def _is_sum(self, node: Node) -> bool:
        """One column's `x - mean` stays whole: taken apart, a large mean would cancel digits."""
        return len(self._sources[node]) > 1 or any(isinstance(part, Trees) for part in walk([node]))

    def _add_whole(self, node: Node, source: Source, weight: float, split: Decomposition) -> None:
        typical = self._typical(node, source)
        split.base += weight * typical
        split.terms[source] += [(node, weight), (Const(typical), -weight)]

    def _typical(self, node: Node, source: Source) -> float:
        """Returns a value's mean in training by the profile, or 0 without one or for a mixed value."""
        if self._profile is None or len(source) > 1:
            return 0.0
        name, column = source[0], self._inputs[source[0]]
        values, counts = typical_values(column, self._profile.inputs[name], self._levels[column])
        results = evaluate([node], {name: values}, len(values))[0]
        counted = np.isfinite(results) & (counts > 0)
        return float(np.average(results[counted], weights=counts[counted])) if counted.any() else 0.0

    def _add_choice(
        self, test: Node, yes: Decomposition, no: Decomposition, weight: float, split: Decomposition
    ) -> None:
        """One model per group: the column that picks the model answers for the difference in their bases."""
        split.base += weight * no.base
        self._add_whole(op("if", test, yes.base - no.base, 0), self.source(test), weight, split)
        for source in dict.fromkeys([*yes.terms, *no.terms]):
            chosen = op("if", test, yes.contribution(source), no.contribution(source))
            split.terms[source].append((chosen, weight))
        for side, condition in ((yes, test), (no, op("not", test))):
            split.trees += [
                replace(term, weight=weight * term.weight).only_if(condition) for term in side.trees
            ]

    def _add_trees(self, node: TreeOutput, weight: float, split: Decomposition) -> None:
        ensemble = node.trees
        sources = tuple(map(self.source, ensemble.args))
        means = {tree: _node_means(tree, node.index) for tree in ensemble.trees}
        split.base += weight * math.fsum([ensemble.start[node.index], *(means[t][0] for t in ensemble.trees)])
        by_path, by_shap = list[Tree](), list[Tree]()
        for tree in ensemble.trees:
            # For a tree that reads one column the two methods agree, and the path is far cheaper.
            columns = {column for feature in _tested([tree]) for column in sources[feature]}
            (by_path if self._method == "path" or len(columns) <= 1 else by_shap).append(tree)
        if by_shap:
            split.trees.append(
                TreeTerm(replace(ensemble, trees=tuple(by_shap)), node.index, weight, self.source)
            )
        for source, total in _path_attribution(replace(ensemble, trees=tuple(by_path)), sources, means):
            split.terms[source].append((total, weight))


def _tested(trees: Iterable[Tree]) -> list[int]:
    return sorted({feature for tree in trees for feature in tree.feature.tolist() if feature >= 0})


def _path_attribution(
    ensemble: Trees, sources: Sequence[Source], means: Mapping[Tree, list[float]]
) -> list[tuple[Source, Node]]:
    """Gives each split's source the change in the expected value across that split."""
    tested = _tested(ensemble.trees)
    used = list(dict.fromkeys(sources[feature] for feature in tested))
    places = {feature: used.index(sources[feature]) for feature in tested}
    _limit_size(ensemble, len(used))
    # Each leaf holds a value per source, so that a tree is walked once for them all.
    trees = (
        replace(tree, value=_path_totals(tree, means[tree], places, len(used))) for tree in ensemble.trees
    )
    return list(zip(used, Trees(ensemble.args, tuple(trees), (0.0,) * len(used)).outputs(), strict=True))


def _limit_size(ensemble: Trees, sources: int) -> None:
    leaves = sum(tree.splits + 1 for tree in ensemble.trees)
    if leaves * sources > MAX_LEAF_VALUES:
        raise TooLargeError(
            f"Reasons need a value for each of {leaves:,} leaves and {sources:,} inputs, and insitu takes "
            f"{MAX_LEAF_VALUES:,} at most. Train fewer or shallower trees, or remove `reasons`."
        )


def cover_share(own: float, other: float) -> float:
    """Returns the share of a split's training rows that took one side. If none came, it is a half."""
    return own / (own + other) if own + other > 0 else 0.5


def _node_means(tree: Tree, output: int) -> list[float]:
    """Returns the mean leaf under each node, weighted by the training rows that reached it."""
    means, cover = tree.value[:, output].tolist(), tree.cover.tolist()
    feature, left, right = tree.feature.tolist(), tree.left.tolist(), tree.right.tolist()
    for node in reversed(tree.top_down()):
        if feature[node] >= 0:
            share = cover_share(cover[left[node]], cover[right[node]])
            means[node] = share * means[left[node]] + (1 - share) * means[right[node]]
    return means


def _path_totals(tree: Tree, means: list[float], places: dict[int, int], width: int) -> Floats:
    """Returns, for each node, the changes in the mean on the way to it, added up by each split's source."""
    feature, left, right = tree.feature.tolist(), tree.left.tolist(), tree.right.tolist()
    totals = np.zeros((len(feature), width))
    for node in tree.top_down():
        for child in (left[node], right[node]) if feature[node] >= 0 else ():
            totals[child] = totals[node]
            totals[child, places[feature[node]]] += means[child] - means[node]
    return totals
