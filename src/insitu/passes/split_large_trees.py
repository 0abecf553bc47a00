"""A tree too large for one expression becomes several, each giving 0 outside its own part.

Adding 0 changes no bit, so the sum stays the library's.
"""

from dataclasses import replace

import numpy as np

from insitu.ir import Tree, Trees

# About 130 KB of SQL, which leaves room in the smallest statement that an engine allows.
MAX_SPLITS = 1500


def split_large_trees(node: Trees, most_splits: int = MAX_SPLITS) -> Trees:
    return replace(node, trees=tuple(piece for tree in node.trees for piece in _pieces(tree, most_splits)))


def _pieces(tree: Tree, most_splits: int) -> list[Tree]:
    if tree.splits <= most_splits:
        return [tree]
    feature, left, right = tree.feature.tolist(), tree.left.tolist(), tree.right.tolist()
    # Leaves from left to right: a run of them shares most of its ancestors.
    leaves, parents, stack = [], {0: 0}, [0]
    while stack:
        node = stack.pop()
        if feature[node] < 0:
            leaves.append(node)
        else:
            parents[left[node]] = parents[right[node]] = node
            stack += (right[node], left[node])
    pieces = []
    for run in np.array_split(leaves, -(-len(leaves) // (most_splits - 100))):
        kept = [-1] * len(feature)
        for node in run.tolist():
            while kept[node := parents[node]] < 0:
                kept[node] = feature[node]
        value = np.zeros_like(tree.value)
        value[run] = tree.value[run]
        pieces.append(tree.subtree(0, kept, left, right, value))
    return pieces
