"""Splits test raw columns: scalers, imputers, encoders and the float32 cast move into the thresholds."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from insitu.ir import Graph, Level, Lookup, Node, Tree, Trees, rewrite
from insitu.ir.functions import table_of
from insitu.ir.operations import Floats
from insitu.ir.tree import Indices
from insitu.passes.monotone import trace

_MOST_RUNS = 6
_LONGEST_SET = 200


def fold_splits(graph: Graph) -> Graph:
    return rewrite(graph, lambda node: _fold(node) if isinstance(node, Trees) and node.trees else node)


def _fold(node: Trees) -> Trees:
    splits = _Splits(node.trees)
    for (feature, categorical), at in splits.grouped():
        source = node.args[feature]
        if isinstance(source, Lookup) and (categorical or _has_short_sets(source)):
            splits.move_to_levels(at, source.level, table_of(source))
        elif isinstance(source, Level):
            splits.move_to_levels(at, source, np.arange(1.0, source.missing + 1))
        elif categorical:
            keys = sorted({float(key) for split in at.tolist() for key in splits.categories[split]})
            # Any other value is in no set. Infinity stands for them all, since it is never a category.
            splits.move_to_levels(at, Level((source,), tuple(keys)), np.array([*keys, math.inf, math.nan]))
        else:
            splits.move_to_base(at, source)
    return replace(node, args=tuple(splits.sources), trees=splits.trees())


def _has_short_sets(node: Lookup) -> bool:
    """A target encoding's thresholds would each list many levels; it is cheaper to look its number up."""
    table = np.nan_to_num(table_of(node))
    return int(np.count_nonzero(table[1:] != table[:-1])) <= _MOST_RUNS


class _Splits:
    """All the trees' nodes end to end, so that each feature's thresholds are searched in one go."""

    def __init__(self, trees: Sequence[Tree]) -> None:
        self.originals = trees
        self.starts = np.cumsum([0, *(len(tree.feature) for tree in trees)]).tolist()
        self.feature = np.concatenate([tree.feature for tree in trees])
        self.threshold = np.concatenate([tree.threshold for tree in trees])
        self.missing_left = np.concatenate([tree.missing_left for tree in trees])
        self.swapped = np.zeros(len(self.feature), dtype=bool)
        self.categories = {
            start + node: codes
            for tree, start in zip(trees, self.starts, strict=False)
            for node, codes in tree.categories.items()
        }
        self.sources: dict[Node, int] = {}

    def grouped(self) -> list[tuple[tuple[int, int], Indices]]:
        """The splits of each feature, with splits by threshold apart from splits by category."""
        keys = self.feature * 2
        keys[list(self.categories)] += 1
        order = np.argsort(keys, kind="stable")
        distinct, firsts = np.unique(keys[order], return_index=True)
        groups = zip(distinct.tolist(), np.split(order, firsts[1:]), strict=True)
        return [(divmod(key, 2), at) for key, at in groups if key >= 0]

    def move_to_base(self, at: Indices, source: Node) -> None:
        chain = trace(source)
        distinct, inverse = np.unique(self.threshold[at], return_inverse=True)
        boundaries = chain.boundaries(distinct)[inverse]
        # With no value on the low side, every value is "at most infinity" on the other.
        swapped = np.isnan(boundaries) ^ chain.falling
        filled = chain.of_missing
        missing_left = self.missing_left[at] if math.isnan(filled) else filled <= self.threshold[at]
        self.feature[at] = self.sources.setdefault(chain.base, len(self.sources))
        self.threshold[at] = np.where(np.isnan(boundaries), math.inf, boundaries)
        self.missing_left[at] = missing_left ^ swapped
        self.swapped[at] = swapped

    def move_to_levels(self, at: Indices, level: Level, table: Floats) -> None:
        """`table` holds the feature's value at each of the level's positions."""
        known: dict[object, tuple[tuple[float, ...], bool]] = {}
        tests = zip(at.tolist(), self.threshold[at].tolist(), self.missing_left[at].tolist(), strict=True)
        for split, threshold, missing_left in tests:
            codes = self.categories.get(split)
            key = (threshold if codes is None else tuple(codes), missing_left)
            if key not in known:
                goes_left = table <= threshold if codes is None else np.isin(table, codes)
                goes_left[np.isnan(table)] = missing_left
                # A one-hot split sends all levels but one to the left, and would have to list them.
                swaps = np.count_nonzero(goes_left) > max(len(table) / 2, _LONGEST_SET)
                known[key] = tuple((np.flatnonzero(goes_left ^ swaps) + 1).tolist()), bool(swaps)
            self.categories[split], self.swapped[split] = known[key]
        self.feature[at] = self.sources.setdefault(level, len(self.sources))

    def trees(self) -> tuple[Tree, ...]:
        categories: list[dict[int, Sequence[float]]] = [{} for _ in self.originals]
        owners = np.searchsorted(self.starts, list(self.categories), side="right") - 1
        for owner, (split, codes) in zip(owners.tolist(), self.categories.items(), strict=True):
            categories[owner][split - self.starts[owner]] = codes
        trees = []
        for index, tree in enumerate(self.originals):
            own = slice(self.starts[index], self.starts[index + 1])
            left = np.where(self.swapped[own], tree.right, tree.left)
            right = np.where(self.swapped[own], tree.left, tree.right)
            splits = self.feature[own], self.threshold[own], self.missing_left[own]
            trees.append(Tree(*splits, left, right, tree.value, tree.cover, categories[index]))
        return tuple(trees)
