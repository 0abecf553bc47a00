"""Branches that no row can take go, as do splits between equal leaves and features that nothing tests."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from insitu.ir import Graph, Level, Node, Tree, Trees, rewrite
from insitu.ir.missing import may_be_missing, required_by

# What a feature can still be, on the way down a tree. For a Level, a bit per position. Otherwise
# (low, high, may be missing), for values above `low` and up to `high`; a `low` of NaN excludes nothing.
_Domain = Any


def prune_trees(graph: Graph) -> Graph:
    if not any(isinstance(node, Trees) for node in graph.nodes):
        return graph
    never_missing = set(graph.nodes) - may_be_missing(graph.roots(), required_by(graph.checks))

    def prune(node: Node) -> Node:
        if not isinstance(node, Trees):
            return node
        domains = [
            (1 << (feature.missing + 1)) - 2
            if isinstance(feature, Level)
            else (math.nan, math.inf, feature not in never_missing)
            for feature in node.args
        ]
        return replace(
            node, trees=tuple(_Pruner(tree, domains).pruned() for tree in node.trees)
        ).without_unused_features()

    return rewrite(graph, prune)


class _Pruner:
    def __init__(self, tree: Tree, domains: Sequence[_Domain]) -> None:
        self.tree, self.domains = tree, domains
        self.feature, self.threshold = tree.feature.tolist(), tree.threshold.tolist()
        self.missing_left = tree.missing_left.tolist()
        self.children = [tree.left.tolist(), tree.right.tolist()]

    def pruned(self) -> Tree:
        live = self._skip_decided_splits()
        feature, (left, right), value = self.feature, self.children, self.tree.value.tolist()
        merged = False
        for node in reversed(live):
            between_leaves = feature[node] >= 0 > max(feature[left[node]], feature[right[node]])
            if between_leaves and value[left[node]] == value[right[node]]:
                feature[node], value[node], merged = -1, value[left[node]], True
        if not merged and len(live) == len(feature):
            return self.tree
        return self.tree.subtree(live[0], feature, left, right, value)

    def _skip_decided_splits(self) -> list[int]:
        """Link parents past splits whose outcome is known. Returns the live nodes, each after its parent."""
        live: list[int] = []
        stack: list[tuple[int, dict[int, _Domain], int, int]] = [(0, {}, -1, 0)]
        while stack:
            node, known, parent, side = stack.pop()
            while (feature := self.feature[node]) >= 0:
                low, high = self._sides(node, known.get(feature) or self.domains[feature])
                if low and high:
                    stack.append((self.children[0][node], {**known, feature: low}, node, 0))
                    stack.append((self.children[1][node], {**known, feature: high}, node, 1))
                    break
                node = self.children[0 if low else 1][node]
            if parent >= 0:
                self.children[side][parent] = node
            live.append(node)
        return live

    def _sides(self, node: int, domain: _Domain) -> tuple[_Domain, _Domain]:
        """What is left of a domain on each side of a split; something false where nothing is."""
        if isinstance(domain, int):
            goes_left = _bits(tuple(self.tree.categories[node]))
            return domain & goes_left, domain & ~goes_left
        low, high, nullable = domain
        threshold, missing_left = self.threshold[node], self.missing_left[node]
        left = (low, min(high, threshold), nullable and missing_left)
        right = (low if low > threshold else threshold, high, nullable and not missing_left)
        return (left[2] or not left[0] >= left[1]) and left, (right[2] or right[0] < right[1]) and right


@lru_cache(maxsize=4096)
def _bits(positions: tuple[float, ...]) -> int:
    return sum(1 << int(position) for position in positions)
