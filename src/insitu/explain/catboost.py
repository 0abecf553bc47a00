"""Where CatBoost's own SHAP values differ from those of its trees as they are stored."""

from dataclasses import replace

import numpy as np

from insitu.ir import Level, Linear, Lookup, Node, Op, Tree, Trees


def is_catboost(ensemble: Trees) -> bool:
    """A saved model does not name the library of each part, so this goes by the marks of CatBoost's reader.

    No other reader adds doubles over float32 columns, in trees whose splits hold no value and whose
    children are neighbours.
    """
    first = ensemble.args[0]
    return (
        not ensemble.float32
        and isinstance(first, Op)
        and first.name == "float32"
        and all(
            not tree.value[tree.feature >= 0].any() and (tree.right == tree.left + 1)[tree.feature >= 0].all()
            for tree in ensemble.trees
        )
    )


def categorical_columns(feature: Node) -> list[Node]:
    """Returns the levels that a one-hot test or a counter reads. A counter's other tests do not count."""
    if not isinstance(feature, Lookup):
        return []
    combined = feature.level.args[0]
    levels: list[Node] = [term for term in combined.args if isinstance(term, Level)]
    return levels if isinstance(combined, Linear) and levels else [feature.level]


def as_catboost_explains(ensemble: Trees) -> Trees:
    """Returns the same sum, with the levels of symmetric trees in the opposite order.

    The order changes no prediction. It does change each split's cover, and CatBoost explains a symmetric
    tree from its last split to its first.
    """
    if not all(map(_is_symmetric, ensemble.trees)):
        return ensemble
    return replace(ensemble, trees=tuple(map(_upside_down, ensemble.trees)))


def _levels(tree: Tree) -> tuple[int, list[int]]:
    """Returns the depth of a full tree that is stored level by level, and the level of each node."""
    depth = tree.splits.bit_length()
    return depth, np.repeat(np.arange(depth + 1), 2 ** np.arange(depth + 1)).tolist()


def _is_symmetric(tree: Tree) -> bool:
    _, levels = _levels(tree)
    firsts = 2 ** np.array(levels) - 1
    return len(levels) == len(tree.feature) and all(
        np.array_equal(array, array[firsts]) for array in (tree.feature, tree.threshold)
    )


def _upside_down(tree: Tree) -> Tree:
    depth, levels = _levels(tree)
    splits = 2 ** (depth - 1 - np.array(levels[: tree.splits])) - 1
    leaves = tree.splits + np.arange(2**depth).reshape((2,) * depth).T.ravel()
    order = np.concatenate([splits, leaves])
    cover = np.concatenate(
        [tree.cover[leaves].reshape(2**level, -1).sum(axis=1) for level in range(depth + 1)]
    )
    tests = tree.feature[order], tree.threshold[order], tree.missing_left[order]
    return Tree(*tests, tree.left, tree.right, tree.value[order], cover)
