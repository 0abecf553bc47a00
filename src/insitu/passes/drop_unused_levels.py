"""Levels that the model treats like any unseen value are not looked for.

Trees over a one-hot column with thousands of levels often test only a few of them.
"""

from collections import defaultdict
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from insitu.ir import Graph, Level, Lookup, Node, Trees, rewrite, walk
from insitu.ir.functions import lookup_from_table, table_of


def drop_unused_levels(graph: Graph) -> Graph:
    smaller: dict[Node, Level] = {}
    new_positions: dict[Node, dict[int, int]] = {}
    for level, positions in _telling_positions(graph).items():
        kept = sorted(positions - {level.other, level.missing})
        # One that reads other levels is left alone, since those may be replaced under it.
        if 0 < len(kept) < len(level.keys) and not any(isinstance(node, Level) for node in walk(level.args)):
            keys: Any = tuple(level.keys[at - 1] for at in kept)
            smaller[level] = replace(level, keys=keys)
            new_positions[level] = {
                old: new for new, old in enumerate([*kept, level.other, level.missing], 1)
            }

    @cache
    def renumbered(feature: Node, codes: tuple[int, ...]) -> tuple[int, ...]:
        moved = new_positions.get(feature)
        return tuple(moved[code] for code in codes if code in moved) if moved else codes

    def drop(node: Node) -> Node:
        if isinstance(node, Lookup) and node.level in smaller:
            table = table_of(node)[np.array(list(new_positions[node.level])) - 1]
            return lookup_from_table(smaller[node.level], table)
        if not isinstance(node, Trees) or not any(feature in smaller for feature in node.args):
            return node
        trees = []
        for tree in node.trees:
            sets = {
                at: renumbered(node.args[tree.feature[at]], codes) for at, codes in tree.categories.items()
            }
            trees.append(replace(tree, categories=sets))
        features = tuple(smaller.get(feature, feature) for feature in node.args)
        return replace(node, args=features, trees=tuple(trees))

    return rewrite(graph, drop)


def _telling_positions(graph: Graph) -> dict[Level, set[int]]:
    """Per level, the positions that something treats otherwise than `other`."""
    telling: dict[Level, set[int]] = defaultdict(set)
    nodes = graph.nodes
    as_numbers = [a for node in nodes if not isinstance(node, Lookup | Trees) for a in node.args]
    for level in (*graph.roots(), *as_numbers):
        if isinstance(level, Level):
            telling[level].update(range(1, level.other))
    for node in nodes:
        if isinstance(node, Lookup):
            table = table_of(node)
            other = table[node.level.other - 1]
            alike = np.isnan(table) if np.isnan(other) else table == other
            telling[node.level].update((np.flatnonzero(~alike) + 1).tolist())
        elif isinstance(node, Trees):
            tests = {
                (tree.feature[at], codes) for tree in node.trees for at, codes in tree.categories.items()
            }
            for feature, codes in tests:
                level = node.args[feature]
                assert isinstance(level, Level)
                left = set(map(int, codes))
                telling[level] |= set(range(1, level.other)) - left if level.other in left else left
    return telling
