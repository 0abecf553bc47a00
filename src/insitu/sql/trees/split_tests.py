"""The condition of each split of an ensemble. One that many splits share is computed once, as a column."""

import math
import re
import sys
from collections import Counter
from collections.abc import Callable, Sequence

from insitu.ir import Level, Node, Tree, Trees
from insitu.sql.dialects.record import literal
from insitu.sql.levels import is_among
from insitu.sql.steps import Sql, Steps, combine

# A shared test costs every row a comparison, and spares the planner and the text one per use.
_SHARED_FROM = 8
_MOST_SHARED = 120

_WORDS = {"<=": "le", ">=": "ge", "<>": "ne", "<": "lt", ">": "gt", "=": "eq"}

# A feature, its threshold or the positions that go left, and whether a missing value goes left.
Split = tuple[int, float | Sequence[float], bool]

# A number, and whether values below it, at it and above it go left.
Pivot = tuple[float, tuple[bool, bool, bool]]

# The column to compare for a feature, given the infinity that a NULL must count as, or None.
ColumnFor = Callable[[int, float | None], Sql]


def splits_of(tree: Tree) -> list[Split]:
    """An entry per node; those of leaves mean nothing."""
    conditions: list[float | Sequence[float]] = list(tree.threshold.tolist())
    for node, positions in tree.categories.items():
        conditions[node] = positions
    return list(zip(tree.feature.tolist(), conditions, tree.missing_left.tolist(), strict=True))


def pivot_of(split: Split, features: Sequence[Node]) -> Pivot | None:
    """None for a split that no single number decides, such as one by a scattered set of levels."""
    index, condition, _ = split
    if isinstance(condition, float):
        return (condition, (True, True, False)) if math.isfinite(condition) else None
    level, chosen = features[index], set(map(int, condition))
    assert isinstance(level, Level)
    first, last = 1 in chosen, level.missing in chosen
    unlike_first = chosen if not first else set(range(1, level.missing + 1)) - chosen
    at = min(unlike_first, default=1)
    if len(unlike_first) == (1 if first == last else level.missing + 1 - at):
        return float(at), (first, not first, last)
    return None


class SplitTests:
    def __init__(self, node: Trees, column_for: ColumnFor, steps: Steps, shares: bool) -> None:
        self._features, self._column_for, self._steps = node.args, column_for, steps
        trees = node.trees if shares else ()
        counts = Counter(split for tree in trees for split in splits_of(tree) if split[0] >= 0)
        self._shared = {split for split, count in counts.most_common(_MOST_SHARED) if count >= _SHARED_FROM}
        self._written: dict[tuple[Split, bool], Sql] = {}

    def goes(self, split: Split, left: bool) -> Sql:
        """True for the rows that go that way; false or NULL for the rest."""
        test = self._written.get((split, left))
        if test is None:
            test = self._write(split, left)
            if split in self._shared:
                test = self._steps.share(combine(f"({test})", test), _name(test.text)) or test
            self._written[split, left] = test
        return test

    def forget(self) -> None:
        """Makes `goes` ask for each shared test's column again."""
        self._written.clear()

    def as_comparison(self, split: Split) -> tuple[Sql, Pivot]:
        """A number to compare with a pivot. It is NULL only in a row that fails a check."""
        index, _, missing_left = split
        if pivot := pivot_of(split, self._features):
            is_level = isinstance(self._features[index], Level)
            return self._column_for(
                index, None if is_level else -math.inf if missing_left else math.inf
            ), pivot
        test = self.goes(split, left=True)
        return combine(f"CASE WHEN {test} THEN 0 ELSE 1 END", test), (0.0, (True, True, False))

    def _write(self, split: Split, left: bool) -> Sql:
        index, condition, missing_left = split
        if not isinstance(condition, float):
            level, column = self._features[index], self._column_for(index, None)
            assert isinstance(level, Level)
            chosen = condition if left else set(range(1, level.missing + 1)).difference(condition)
            return Sql(is_among(column.text, chosen, level.missing), column.reads)
        if condition == math.inf:
            column = self._column_for(index, None)
            return Sql(f"{column} IS {'NOT ' * left}NULL", column.reads)
        # A NULL fails any comparison. Where it must pass, it is an infinity: cheaper than OR ... IS NULL.
        column = self._column_for(index, (-math.inf if left else math.inf) if missing_left == left else None)
        if condition == -math.inf:
            return Sql(f"{column} {'<' if left else '>='} {literal(-sys.float_info.max)}", column.reads)
        return Sql(f"{column.text} {'<=' if left else '>'} {literal(condition)}", column.reads)


def _name(test: str) -> str:
    """Such as is_tenure_le_10_5."""
    column, *words = test.split()[:5]
    rounded = (f"{float(word):.4g}" if re.fullmatch(r"-?[\d.]+e-?\d+", word) else word for word in words)
    kept = (_WORDS.get(word, word).replace("-", "minus ") for word in rounded if word != column)
    return f"is_{column.partition('_')[2]} {' '.join(kept)}"
