"""Divides a graph into the SQL before its tree ensembles, the ensembles, and the SQL after them."""

from dataclasses import dataclass, replace

from insitu.ir import Column, Const, Graph, Input, Lookup, Node, Output, TreeOutput, Trees, rewrite, walk
from insitu.passes.fold_constants import fold_constants
from insitu.passes.merge_duplicates import merge_duplicates

# A single tree with fewer splits is a step such as binning, which SQL does faster.
_LARGE_TREE = 500


@dataclass(frozen=True)
class Division:
    """`before` has the checks, and an output for each value that the `ensembles` read.

    `after` gives the model's outputs. It reads the `sums` of the ensembles, in order, and perhaps some of the
    model's own inputs.
    """

    before: Graph
    ensembles: tuple[Trees, ...]
    sums: tuple[str, ...]
    after: Graph


def divide(graph: Graph) -> Division | None:
    """Returns None for a model that has no ensemble."""
    graph = merge_duplicates(fold_constants(merge_duplicates(graph.giving(graph.outputs))))
    if not (found := ensembles_of(graph)):
        return None
    parts = [(trees, index) for trees in found for index in range(len(trees.start))]
    sums = {part: f"insitu_sum_{number}" for number, part in enumerate(parts, 1)}

    def as_input(node: Node) -> Node:
        if isinstance(node, TreeOutput) and (node.trees, node.index) in sums:
            return Input(sums[node.trees, node.index])
        return node

    after = rewrite(Graph((*graph.inputs, *map(Column, sums.values())), graph.outputs), as_input)
    ensembles = tuple(trees.without_unused_features() for trees in found)
    sources = dict.fromkeys(source_of(feature) for trees in ensembles for feature in trees.args)
    values = (Output(f"value_{number}", node) for number, node in enumerate(sources or [Const(0.0)], 1))
    return Division(graph.giving(values), ensembles, tuple(sums.values()), after.giving(after.outputs))


def ensembles_of(graph: Graph) -> list[Trees]:
    """Returns the ensembles that a loop can take. One that reads another, or that a check reads, stays."""
    checked = set(walk(check.condition for check in graph.checks))
    found, downstream = [], set[Node]()
    for node in walk(output.node for output in graph.outputs):
        if not downstream.isdisjoint(node.args):
            downstream.add(node)
        elif isinstance(node, Trees) and node not in checked and _is_large(node):
            found.append(node)
            downstream.add(node)
    return found


def source_of(feature: Node) -> Node:
    """Returns what SQL sends for a feature. All the one-hot columns of an input travel as its level."""
    return feature.level if isinstance(feature, Lookup) else feature


def with_positions(graph: Graph) -> Graph:
    """Returns a graph that gives each label as its position among the labels."""
    return replace(graph, outputs=tuple(replace(output, labels=None) for output in graph.outputs))


def _is_large(node: Trees) -> bool:
    return len(node.trees) > 1 or any(tree.splits >= _LARGE_TREE for tree in node.trees)
