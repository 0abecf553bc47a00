"""Any ensemble, as scikit-learn's compiled trees."""

from collections.abc import Callable
from typing import Any

import numpy as np

from insitu.ir.operations import Floats
from insitu.native.coding import CodedEnsemble, CodedTree, Codes

_Node = tuple[int, float, int, int]


def takes(ensemble: CodedEnsemble) -> bool:
    return True


def loop(ensemble: CodedEnsemble) -> Callable[[Codes], Floats]:
    from sklearn.tree import DecisionTreeRegressor

    # A fitted tree shows how this release of scikit-learn lays one out.
    blank = DecisionTreeRegressor().fit(np.zeros((1, ensemble.width)), [0.0]).tree_
    dtype = np.float32 if ensemble.float32 else np.float64
    trees = [(_compiled(tree, blank), tree.value.astype(dtype, copy=False)) for tree in ensemble.trees]

    def sums(codes: Codes) -> Floats:
        # Next to rows like it, a row takes branches that the processor has guessed, to nodes that it holds.
        order = np.lexsort([tree.apply(codes) for tree, _ in trees[:2]])
        codes, totals = codes[order], np.tile(np.array(ensemble.start, dtype), (len(codes), 1))
        for tree, values in trees:
            totals += values.take(tree.apply(codes), axis=0)
        unsorted = np.empty(totals.shape)
        unsorted[order] = totals
        return unsorted

    return sums


def _compiled(tree: CodedTree, blank: Any) -> Any:
    kind, arguments, state = blank.__reduce__()
    fields = ["feature", "threshold", "left_child", "right_child"]
    added: list[_Node] = []
    roots = {node: _search(tree, node, added) for node in tree.sets}
    nodes = np.zeros(len(tree.column) + len(added), state["nodes"].dtype)
    children = (np.where(tree.column >= 0, side, -1) for side in (tree.left, tree.right))
    for field, values in zip(fields, (tree.column, tree.threshold, *children), strict=True):
        nodes[field][: len(values)] = values
    for node, test in (roots | dict(enumerate(added, len(tree.column)))).items():
        nodes[fields][node] = test
    compiled = kind(*arguments)
    compiled.__setstate__(
        state | {"node_count": len(nodes), "nodes": nodes, "values": np.zeros((len(nodes), 1, 1))}
    )
    return compiled


def _search(tree: CodedTree, node: int, added: list[_Node]) -> _Node:
    """Returns a split by a set as the root of a binary search, whose other nodes go on the end of `added`.

    The codes fall into runs that are outside and inside the set by turns, and the search finds a code's run.
    """
    members = tree.sets[node]
    bounds = np.setxor1d(members - 0.5, members + 0.5).tolist() or [np.inf]

    def test(low: int, high: int) -> _Node:
        middle = (low + high) // 2
        return int(tree.column[node]), bounds[middle], child(low, middle), child(middle + 1, high)

    def child(low: int, high: int) -> int:
        if low == high:
            return int((tree.right, tree.left)[low % 2][node])
        added.append(test(low, high))
        return len(tree.column) + len(added) - 1

    return test(0, len(bounds))
