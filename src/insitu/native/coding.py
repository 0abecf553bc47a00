"""An ensemble whose features are small whole numbers, called codes, in place of doubles.

The loops compare in float32, and differ on gaps, on infinity and on whether a threshold itself goes left.
A code is a value's rank among the thresholds, and every threshold lies between two codes, so all loops reach
the leaf that the doubles would.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from insitu.errors import TooLargeError
from insitu.ir import Lookup, Node, Trees
from insitu.ir.functions import table_of
from insitu.ir.operations import Floats
from insitu.native.division import source_of

Codes = NDArray[np.float32]
Integers = NDArray[np.int32]

_MOST_TABLE_CELLS = 50_000_000


@dataclass(frozen=True)
class CodedTree:
    """Node 0 is the root, and a leaf has a negative `column`.

    A code goes left if it is in `sets[node]` or, at a node with no entry there, if it is below `threshold`.
    """

    column: Integers
    threshold: Codes
    left: Integers
    right: Integers
    value: Floats
    sets: Mapping[int, Integers]


@dataclass(frozen=True)
class Coder:
    """Turns the value at the position `source` into some columns of codes.

    `table` has a row for the values up to each of the `edges`, and a last row for a missing value.
    """

    source: int
    edges: Floats
    table: Codes


@dataclass(frozen=True)
class CodedEnsemble:
    """`start` and `float32` are those of `ir.Trees`. Columns are numbered across all the `coders`."""

    coders: tuple[Coder, ...]
    trees: tuple[CodedTree, ...]
    start: tuple[float, ...]
    float32: bool

    @property
    def width(self) -> int:
        """A loop needs a column even if no tree has a split."""
        return max(1, sum(coder.table.shape[1] for coder in self.coders))

    def codes(self, values: Sequence[Floats]) -> Codes:
        """Returns a row of codes for each row of the `values`, in which NaN is missing and sorts last."""
        blocks = [each.table[each.edges.searchsorted(values[each.source])] for each in self.coders]
        return np.concatenate(blocks, axis=1) if blocks else np.zeros((len(values[0]), 1), np.float32)


def coded(ensemble: Trees, sources: Sequence[Node]) -> CodedEnsemble:
    """`sources` are the values that SQL sends, in order."""
    splits, features, coders = _Splits(ensemble), defaultdict(list), []
    for number, feature in enumerate(ensemble.args):
        features[source_of(feature)].append(number)
    for position, source in enumerate(sources):
        if numbers := features.get(source):
            coders.append(Coder(position, *splits.code(numbers)))
    return CodedEnsemble(tuple(coders), splits.trees(), ensemble.start, ensemble.float32)


class _Splits:
    """All the trees' nodes end to end, so that each feature's splits are coded in one go."""

    def __init__(self, ensemble: Trees) -> None:
        self.ensemble, trees = ensemble, ensemble.trees
        self.starts = np.cumsum([0, *(len(tree.feature) for tree in trees)]).tolist()
        feature = np.concatenate([tree.feature for tree in trees])
        self.threshold = np.concatenate([tree.threshold for tree in trees])
        self.missing_left = np.concatenate([tree.missing_left for tree in trees])
        self.categories = {
            start + node: np.array(keys, np.float64)
            for tree, start in zip(trees, self.starts, strict=False)
            for node, keys in tree.categories.items()
        }
        self.by_set = np.isin(np.arange(len(feature)), list(self.categories))
        order = np.argsort(feature, kind="stable")
        self.of_feature = np.split(order, feature[order].searchsorted(range(len(ensemble.args))))[1:]
        self.width, self.column = 0, np.full(len(feature), -1, np.int32)
        self.coded_threshold = np.zeros(len(feature), np.float32)
        self.sets: dict[int, Integers] = {}

    def code(self, numbers: Sequence[int]) -> tuple[Floats, Codes]:
        """Codes the splits of some features that have one source. Returns its edges and its table."""
        edges, columns = self._edges(numbers), []
        if len(edges) * len(numbers) > _MOST_TABLE_CELLS:
            raise TooLargeError(
                f"The trees test {len(numbers):,} one-hot columns of an input with {len(edges):,} levels, "
                "which is too many for the native runtime. Score in SQL, or encode that input otherwise."
            )
        for number in numbers:
            feature, at = self.ensemble.args[number], self.of_feature[number]
            if isinstance(feature, Lookup):
                values = table_of(feature)[edges[:-1].astype(np.intp) - 1]
                values = np.append(values, [values[-1]] * 2)  # No level is past the last, or missing.
            else:
                values = np.append(edges, np.nan)
            # Splits that send a gap left and those that send it right each get a column of their own.
            gap_goes_left = self.missing_left[at] & np.isnan(values).any()
            for goes_left in np.unique(gap_goes_left).tolist():
                columns.append(self._add_column(at[gap_goes_left == goes_left], values, goes_left))
        return edges, np.stack(columns, axis=1)

    def _edges(self, numbers: Sequence[int]) -> Floats:
        """Returns rising numbers that end in infinity. No split tells two values between neighbours apart."""
        features = [self.ensemble.args[number] for number in numbers]
        at = np.concatenate([self.of_feature[number] for number in numbers])
        if lookups := [each for each in features if isinstance(each, Lookup)]:
            return np.append(np.arange(1.0, lookups[0].level.missing + 1), np.inf)
        keys = np.concatenate([[], *(self.categories[split] for split in at[self.by_set[at]].tolist())])
        thresholds = self.threshold[at[~self.by_set[at]]]
        return np.unique(np.concatenate([thresholds, keys, np.nextafter(keys, -np.inf), [np.inf]]))

    def _add_column(self, at: NDArray[np.intp], values: Floats, gap_goes_left: bool) -> Codes:
        """Moves some splits to a new column, and returns its code for each of the feature's `values`."""
        distinct = np.unique(values[~np.isnan(values)])
        self.column[at], self.width = self.width, self.width + 1
        self.coded_threshold[at] = distinct.searchsorted(self.threshold[at], "right") + 0.5
        for split in at[self.by_set[at]].tolist():
            is_member = np.append(gap_goes_left, np.isin(distinct, self.categories[split]))
            self.sets[split] = np.flatnonzero(is_member).astype(np.int32)
        codes = distinct.searchsorted(values) + 1
        return np.where(np.isnan(values) & gap_goes_left, 0, codes).astype(np.float32)

    def trees(self) -> tuple[CodedTree, ...]:
        return tuple(
            CodedTree(
                self.column[start:end],
                self.coded_threshold[start:end],
                tree.left.astype(np.int32),
                tree.right.astype(np.int32),
                tree.value,
                {node: self.sets[start + node] for node in tree.categories},
            )
            for tree, start, end in zip(self.ensemble.trees, self.starts, self.starts[1:], strict=False)
        )
