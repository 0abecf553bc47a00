"""One tree as an expression that gives a row's leaf."""

from collections.abc import Sequence
from typing import Any

from insitu.ir import Tree
from insitu.sql.dialects import Dialect
from insitu.sql.steps import Sql
from insitu.sql.trees.split_tests import SplitTests, splits_of

# Trino compiles an expression into one Java method, of 64 KB at most.
_SPLITS_PER_METHOD = 200
_NESTING_BY_COVER = 24
_DEEPEST_IFS = 40


def tree_branches(
    tree: Tree, leaves: Sequence[str], tests: SplitTests, dialect: Dialect, indented: bool = False
) -> Sql:
    if "computes_all_branches" in dialect.traits and tree.heights()[0] <= _DEEPEST_IFS:
        return _ifs(tree, leaves, tests, dialect)
    return _case(tree, leaves, tests, dialect, indented)


def _case(tree: Tree, leaves: Sequence[str], tests: SplitTests, dialect: Dialect, indented: bool) -> Sql:
    """The rarer branch goes under THEN, and the other carries on as further WHENs of the same CASE.

    Most rows then stay in one flat CASE, and the engine copies no result up through nested ones.
    """
    splits, left, right = splits_of(tree), tree.left.tolist(), tree.right.tolist()
    sizes = tree.split_counts()
    by_cover = list(zip(tree.cover.tolist(), sizes, strict=True))
    reads: set[str] = set()

    def write(node: int, nesting: int, inside_large: bool) -> str:
        if not (size := sizes[node]):
            return leaves[node]
        # Nesting the smaller subtree bounds the depth, whatever the covers say.
        weight: Sequence[Any] = by_cover if nesting < _NESTING_BY_COVER else sizes
        gap = "\n" + "  " * (nesting + 3) if indented and size > 1 else " "
        parts = ["CASE"]
        while sizes[node]:
            to_left = weight[left[node]] <= weight[right[node]]
            test = tests.goes(splits[node], to_left)
            reads.update(test.reads)
            taken, node = (left[node], right[node]) if to_left else (right[node], left[node])
            parts.append(f"WHEN {test.text} THEN {write(taken, nesting + 1, size > _SPLITS_PER_METHOD)}")
        text = f"{gap.join(parts)}{gap}ELSE {leaves[node]} END"
        return dialect("isolated", f"\n{text}") if inside_large and size > 8 else text

    text = write(0, 0, inside_large=False)
    return Sql(text, frozenset(reads), cost=sizes[0], depth=1)


def _ifs(tree: Tree, leaves: Sequence[str], tests: SplitTests, dialect: Dialect) -> Sql:
    """A two-way choice for every split."""
    splits, left, right = splits_of(tree), tree.left.tolist(), tree.right.tolist()
    reads: set[str] = set()

    def write(node: int) -> str:
        if splits[node][0] < 0:
            return leaves[node]
        # A missing value fails the test, so it goes the other way without any filling in.
        to_left = not splits[node][2]
        test = tests.goes(splits[node], to_left)
        reads.update(test.reads)
        taken, other = (left[node], right[node]) if to_left else (right[node], left[node])
        return dialect("either", test.text, write(taken), write(other))

    text = write(0)
    return Sql(text, frozenset(reads), cost=tree.splits, depth=1)
