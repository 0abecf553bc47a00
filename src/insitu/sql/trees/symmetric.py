"""A tree that asks the same few questions on every path, as CatBoost's do, as a position in a table."""

import numpy as np

from insitu.ir import Tree
from insitu.ir.tree import Indices
from insitu.sql.steps import Sql, combine
from insitu.sql.trees.split_tests import Split, SplitTests, splits_of

_MOST_TESTS = 10


def is_symmetric(tree: Tree) -> bool:
    """Whether the table is small, and its tests far fewer than the tree's splits."""
    tests = len(_digits(tree))
    return tests <= _MOST_TESTS and tree.splits >= max(2 * tests, 2**tests // 4)


def tree_index(tree: Tree, tests: SplitTests) -> tuple[Sql, Indices]:
    """A position from 1, with a binary digit per test, and the leaf at each."""
    splits, digits = splits_of(tree), _digits(tree)
    digit_at = np.array([digits.get(split, 0) for split in splits])
    positions = np.arange(2 ** len(digits))
    nodes = np.zeros_like(positions)
    while (walking := tree.feature[nodes] >= 0).any():
        goes_left = (positions >> digit_at[nodes]) & 1
        nodes = np.where(walking, np.where(goes_left, tree.left[nodes], tree.right[nodes]), nodes)
    lefts = [tests.goes(split, left=True) for split in digits]
    terms = (f"CASE WHEN {test} THEN {2**digit} ELSE 0 END" for digit, test in enumerate(lefts))
    return combine(f"(1 + {' + '.join(terms)})", *lefts, cost=len(lefts), depth=len(lefts)), nodes


def _digits(tree: Tree) -> dict[Split, int]:
    distinct = dict.fromkeys(split for split in splits_of(tree) if split[0] >= 0)
    return {split: digit for digit, split in enumerate(distinct)}
