"""A sum of trees as columns: one per tree, then running sums in the library's own order.

The order decides the last bit, and the last bit decides a tied vote.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from insitu.ir import Tree, Trees
from insitu.ir.operations import Floats
from insitu.ir.tree import Indices
from insitu.sql.dialects import Dialect
from insitu.sql.dialects.record import literal
from insitu.sql.levels import element
from insitu.sql.steps import STEP_COST, Sql, Steps, combine
from insitu.sql.trees.arrays import TreeArrays, share_of_statement
from insitu.sql.trees.branches import tree_branches
from insitu.sql.trees.split_tests import ColumnFor, SplitTests
from insitu.sql.trees.symmetric import is_symmetric, tree_index

# A sum in order nests once per tree, and three times where every partial sum is rounded.
_TREES_PER_SUM = 128
_FLOAT32_TREES_PER_SUM = 50


class TreeSums:
    def __init__(
        self,
        node: Trees,
        column_for: ColumnFor,
        steps: Steps,
        dialect: Dialect,
        compact: bool,
        in_arrays: bool,
    ):
        self._node, self._steps, self._dialect, self._in_arrays = node, steps, dialect, in_arrays
        # An engine that pays for every split pays as well for each column that a walk's many steps carry.
        shares = not (in_arrays and "pays_per_split" in dialect.traits)
        self._tests = SplitTests(node, column_for, steps, shares)
        self._is_small = sum(tree.splits for tree in node.trees) <= STEP_COST
        self._indented = self._is_small and not compact

    def totals(self, outputs: Sequence[int]) -> list[Sql]:
        """Each of these outputs' totals. The last additions stay expressions, so a CASE can skip them."""
        starts = [self._leaf(start) if self._node.trees else start for start in self._node.start]
        totals = [Sql(f"({literal(starts[output])})") for output in outputs]
        groups, first_step = list(self._groups(outputs)), self._steps.block_start
        block_ends = self._block_ends(groups)
        for number, group in enumerate(groups, 1):
            if self._in_arrays:
                terms = self._through_arrays(group, outputs, first_step)
            else:
                alone = self._is_small and len(groups) == 1
                terms = [self._terms(tree, outputs, first_step, alone) for tree in group]
            totals = [self._add(list(row)) for row in zip(totals, *terms, strict=True)]
            if number < len(groups):
                totals = [self._steps.store(total, "running_sum_", "sums") for total in totals]
                # The next trees start beside these sums, so few columns are alive at a time. Arrays start
                # after them, which leaves a place to end a statement.
                first_step = self._steps.after(totals) - (not self._in_arrays)
            if number in block_ends:
                first_step = self._steps.after(totals)
                self._steps.start_block(first_step)
                self._tests.forget()
        return totals

    def _block_ends(self, groups: Sequence[Sequence[Tree]]) -> set[int]:
        """Returns the groups, from 1, after which a new block starts."""
        budget, sizes = self._dialect.budget, [sum(tree.splits for tree in group) for group in groups]
        if not budget.block_splits or self._in_arrays or sum(sizes) <= 2 * budget.block_splits:
            return set()
        ends, filled = set(), 0
        for before, size in enumerate(sizes):
            if filled and filled + size > budget.block_splits:
                ends.add(before)
                filled = 0
            filled += size
        return ends

    def _groups(self, outputs: Sequence[int]) -> Iterator[list[Tree]]:
        most = _FLOAT32_TREES_PER_SUM if self._node.float32 else _TREES_PER_SUM
        group: list[Tree] = []
        filled = 0.0
        for tree in self._node.trees:
            if self._in_arrays:
                share = share_of_statement(tree, outputs, self._dialect)
            else:
                share = (tree.splits + 1) / (STEP_COST * self._steps.scale - most)
            if group and (len(group) == most or filled + share > 1):
                yield group
                group, filled = [], 0.0
            group.append(tree)
            filled += share
        if group:
            yield group

    def _terms(self, tree: Tree, outputs: Sequence[int], first_step: int, alone: bool) -> list[Sql]:
        """What one tree adds to each output. It is walked once, however many there are."""
        values = np.where(tree.feature[:, None] < 0, tree.value[:, outputs], 0.0)
        if not tree.splits:
            return [Sql(f"({literal(self._leaf(value))})") for value in values[0].tolist()]
        if "pays_per_split" in self._dialect.traits and is_symmetric(tree):
            position, ends = tree_index(tree, self._tests)
            return self._elements(values[ends], self._steps.store(position, "tree_", "trees", first_step))
        if "computes_all_branches" in self._dialect.traits:
            return self._looked_up(tree, values, first_step)
        exceptions = None
        if len(outputs) == 2 and not self._node.float32:
            exceptions = _exceptions_to_one_minus(values[tree.feature < 0])
        if len(outputs) == 1 or exceptions == {} or (exceptions and alone):
            leaves = [literal(self._leaf(value)) for value in values[:, -1].tolist()]
            walked = self._walk(tree, leaves, first_step)
            return [walked] if exceptions is None else [_one_minus(walked, exceptions), walked]
        return self._looked_up(tree, values, first_step)

    def _looked_up(self, tree: Tree, values: Floats, first_step: int) -> list[Sql]:
        """The tree gives a small whole number, and each output has an array of its leaves."""
        distinct, numbers = _numbered_leaves(tree, values)
        return self._elements(distinct, self._walk(tree, list(map(str, numbers.tolist())), first_step))

    def _through_arrays(self, trees: list[Tree], outputs: Sequence[int], first_step: int) -> list[list[Sql]]:
        distinct, numbers = zip(
            *(_numbered_leaves(tree, tree.value[:, outputs]) for tree in trees), strict=True
        )
        arrays = TreeArrays(self._tests, self._steps, self._dialect, first_step)
        return list(map(self._elements, distinct, arrays.leaf_numbers(trees, numbers)))

    def _elements(self, leaves: Floats, position: Sql) -> list[Sql]:
        return [
            element(list(map(self._leaf, column)), position, self._dialect) if any(column) else Sql("0e0")
            for column in leaves.T.tolist()
        ]

    def _walk(self, tree: Tree, leaves: list[str], first_step: int) -> Sql:
        branches = tree_branches(tree, leaves, self._tests, self._dialect, self._indented)
        return self._steps.store(branches, "tree_", "trees", first_step)

    def _leaf(self, value: float) -> float:
        if value and self._node.float32:
            # Nine digits name a float32, and the sum rounds them back to it.
            short = float(str(np.float32(value)))
            value = short if np.float32(short) == np.float32(value) else value
        return value

    def _add(self, terms: list[Sql]) -> Sql:
        terms = [term for term in terms if term.text not in ("0e0", "(0e0)")] or [Sql("0e0")]
        texts = [term.text for term in terms]
        text = self._dialect.sum_float32(texts) if self._node.float32 else " + ".join(texts)
        return combine(f"({text})", *terms, cost=len(terms) // 2, depth=len(terms))


def _numbered_leaves(tree: Tree, values: Floats) -> tuple[Floats, Indices]:
    """The different rows of `values` among the leaves, and for each leaf its row among those, from 1."""
    distinct, inverse = np.unique(values[tree.feature < 0], axis=0, return_inverse=True)
    numbers = np.zeros(len(values), dtype=np.intp)
    numbers[tree.feature < 0] = inverse.ravel() + 1
    return distinct, numbers


def _exceptions_to_one_minus(leaves: Floats) -> dict[float, float] | None:
    """For two class shares: where the first is not, to the last bit, one minus the second.

    None when the leaves are not shares, or the second does not tell the first.
    """
    first_of = {second: first for first, second in leaves.tolist()}
    if any(first_of[second] != first or abs(first + second - 1) > 1e-12 for first, second in leaves.tolist()):
        return None
    return {second: first for second, first in first_of.items() if first != 1 - second}


def _one_minus(share: Sql, exceptions: dict[float, float]) -> Sql:
    if not exceptions:
        return combine(f"(1e0 - {share})", share, cost=0)
    cases = " ".join(f"WHEN {literal(second)} THEN {literal(first)}" for second, first in exceptions.items())
    return combine(f"CASE {share} {cases} ELSE 1e0 - {share} END", share, cost=len(exceptions))
