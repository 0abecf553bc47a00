"""Trees as TreeSHAP sees them: a list of leaves, each with what its path asks of each feature.

A leaf's SHAP values depend only on which of its features a row satisfies. Every split becomes a question
about a bin, which is a small whole number that says where a row's value falls among all the splits.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, NoReturn

import numpy as np

from insitu.errors import TooLargeError
from insitu.explain.catboost import as_catboost_explains, categorical_columns, is_catboost
from insitu.explain.contributions import Source, TreeTerm, cover_share
from insitu.ir import Graph, Level, Node, Output, Tree, Trees, op
from insitu.ir.functions import lookup_from_table
from insitu.ir.search_tree import search_tree
from insitu.passes.fold_splits import fold_splits

MAX_LEAVES = 100_000
# A row's answers to the questions of a path must fit in one integer, beside the number of their piece.
MAX_QUESTIONS = 40
# The formula divides by a share, and CatBoost has leaves that no training row reached.
_SMALLEST_SHARE = 1e-30
# A leaf of 0 contributes nothing, and a product with one this small would underflow, which Postgres refuses.
_SMALLEST_LEAF = 1e-100


class Bin(NamedTuple):
    """A node that gives a whole number from 1 to `last`."""

    node: Node
    last: int


class Question(NamedTuple):
    """Whether the bin of this number is one of `values`."""

    bin: int
    values: Sequence[int]


class Total(NamedTuple):
    """A sum of SHAP values, which counts `weight` times towards each of one target's `sources`."""

    target: int
    sources: tuple[Source, ...]
    weight: float


class Condition(NamedTuple):
    """The questions that a path asks of one feature, each with its answer, and the share that follows.

    The answers may contradict each other and still have a share, since CatBoost's counters take other
    values in training.
    """

    total: int
    share: float
    answers: tuple[tuple[int, bool], ...]


@dataclass(frozen=True)
class Leaf:
    """With a `gate`, the leaf counts only in rows that answer yes to that question."""

    value: float
    conditions: tuple[Condition, ...]
    gate: int | None

    @property
    def questions(self) -> set[int]:
        asked = {question for condition in self.conditions for question, _ in condition.answers}
        return asked if self.gate is None else asked | {self.gate}


_Splits = dict[tuple[int, int], tuple[int, bool]]
"""For a tree's number and a node of it, the node's question, and whether a yes goes left."""


@dataclass
class Leaves:
    """All the leaves of a model. Questions and totals map to their numbers."""

    leaves: list[Leaf] = field(default_factory=list)
    bins: list[Bin] = field(default_factory=list)
    questions: dict[Question, int] = field(default_factory=dict)
    totals: dict[Total, int] = field(default_factory=dict)

    @staticmethod
    def of(terms: Sequence[tuple[int, TreeTerm]]) -> "Leaves":
        """Returns the leaves of some trees, each of which comes after the number of its target."""
        count = sum(tree.splits + 1 for _, term in terms for tree in term.ensemble.trees)
        if count > MAX_LEAVES:
            _refuse(f"its trees have {count:,} leaves, and exact reasons take {MAX_LEAVES:,} at most")
        found, by_catboost = Leaves(), [is_catboost(term.ensemble) for _, term in terms]
        ensembles = [
            as_catboost_explains(term.ensemble) if catboost else term.ensemble
            for (_, term), catboost in zip(terms, by_catboost, strict=True)
        ]
        splits = found._bin_features(ensembles)
        gates = dict.fromkeys(term.gate for _, term in terms if term.gate is not None)
        asked = {gate: found._ask(found._add_bin(op("if", gate, 2, 1), 2), (2,)) for gate in gates}
        for (target, term), ensemble, own, catboost in zip(
            terms, ensembles, splits, by_catboost, strict=True
        ):
            features = _features(target, term, catboost)
            gate = None if term.gate is None else asked[term.gate]
            for number, tree in enumerate(ensemble.trees):
                values = (tree.value[:, term.output] * term.weight).tolist()
                for node, conditions in found._paths(tree, number, own, features):
                    if conditions and abs(values[node]) > _SMALLEST_LEAF:
                        found.leaves.append(Leaf(values[node], conditions, gate))
        if (longest := max((len(leaf.questions) for leaf in found.leaves), default=0)) > MAX_QUESTIONS:
            _refuse(f"its trees are {longest} splits deep, and exact reasons take {MAX_QUESTIONS} at most")
        return found

    def _paths(
        self, tree: Tree, number: int, splits: _Splits, features: Sequence[tuple[Hashable, Total]]
    ) -> Iterator[tuple[int, tuple[Condition, ...]]]:
        """Yields each leaf's node with the conditions on the way to it."""
        feature, cover = tree.feature.tolist(), tree.cover.tolist()
        left, right = tree.left.tolist(), tree.right.tolist()
        waiting: list[tuple[int, dict[Hashable, Condition]]] = [(0, {})]
        while waiting:
            node, path = waiting.pop()
            if feature[node] < 0:
                yield node, tuple(path.values())
                continue
            (question, yes_goes_left), (player, total) = splits[number, node], features[feature[node]]
            so_far = path.get(player) or Condition(self.totals.setdefault(total, len(self.totals)), 1.0, ())
            sides = (right[node], left[node], not yes_goes_left), (left[node], right[node], yes_goes_left)
            for child, other, answer in sides:
                share = max(so_far.share * cover_share(cover[child], cover[other]), _SMALLEST_SHARE)
                condition = Condition(so_far.total, share, (*so_far.answers, (question, answer)))
                waiting.append((child, path | {player: condition}))

    def _bin_features(self, ensembles: Sequence[Trees]) -> list[_Splits]:
        """Makes a bin of each raw column that the ensembles test, and returns the questions of each."""
        # Folding leaves every node its number, and lets all the one-hot features of a column share a bin.
        folded = fold_splits(Graph((), tuple(Output("", ensemble) for ensemble in ensembles)))
        tests: dict[Node, dict[Hashable, list[tuple[int, int, int, bool]]]] = defaultdict(dict)
        for position, (ensemble, output) in enumerate(zip(ensembles, folded.outputs, strict=True)):
            assert isinstance(output.node, Trees)
            for number, (original, tree) in enumerate(zip(ensemble.trees, output.node.trees, strict=True)):
                for node in np.flatnonzero(tree.feature >= 0).tolist():
                    by_value = float(tree.threshold[node]), bool(tree.missing_left[node])
                    test = tuple(tree.categories[node]) if node in tree.categories else by_value
                    users = tests[output.node.args[tree.feature[node]]].setdefault(test, [])
                    users.append((position, number, node, bool(tree.left[node] != original.left[node])))
        splits: list[_Splits] = [{} for _ in ensembles]
        for feature, own in tests.items():
            binned = _bin_levels if isinstance(feature, Level) else _bin_numbers
            binning, count, sides = binned(feature, list(own))  # type: ignore[arg-type]
            number = self._add_bin(binning, count)
            for users, (values, go_left) in zip(own.values(), sides, strict=True):
                question = self._ask(number, values)
                for position, tree_number, split, is_swapped in users:
                    splits[position][tree_number, split] = question, go_left != is_swapped
        return splits

    def _add_bin(self, node: Node, count: int) -> int:
        self.bins.append(Bin(node, count))
        return len(self.bins) - 1

    def _ask(self, number: int, values: Sequence[int]) -> int:
        return self.questions.setdefault(Question(number, values), len(self.questions))


def _features(target: int, term: TreeTerm, by_catboost: bool) -> list[tuple[Hashable, Total]]:
    """Returns, for each feature, the player that it is in the Shapley game, and where its values go."""
    features: list[tuple[Hashable, Total]] = []
    for number, node in enumerate(term.ensemble.args):
        if by_catboost and (levels := categorical_columns(node)):
            # To CatBoost, all that it derives from the same categorical columns is one player, and the
            # columns of a combination share its value equally.
            sources = tuple(term.source_of(level) for level in levels)
            features.append((frozenset(levels), Total(target, sources, 1 / len(levels))))
        else:
            features.append((number, Total(target, (term.source_of(node),), 1.0)))
    return features


_Binned = tuple[Node, int, list[tuple[Sequence[int], bool]]]
"""A bin's node and count, and for each test some of its values, with whether it is those that go left."""


def _bin_levels(level: Level, tests: Sequence[tuple[float, ...]]) -> _Binned:
    """Levels that no split tells apart share a bin."""
    goes_left = np.array([np.isin(np.arange(1, level.missing + 1), test) for test in tests])
    distinct, bins = np.unique(goes_left, axis=1, return_inverse=True)
    sides = [(tuple((np.flatnonzero(row != row[0]) + 1).tolist()), not row[0]) for row in distinct]
    return lookup_from_table(level, bins.ravel().astype(np.float64) + 1), distinct.shape[1], list(sides)


def _bin_numbers(feature: Node, tests: Sequence[tuple[float, bool]]) -> _Binned:
    """There is a bin up to each threshold, one above them all, and a last one for a missing value."""
    thresholds = sorted({threshold for threshold, _ in tests})
    up_to, missing = {threshold: n for n, threshold in enumerate(thresholds, 1)}, len(thresholds) + 2
    sides = [
        (
            range(up_to[threshold] + 1, missing) if missing_left else range(1, up_to[threshold] + 1),
            not missing_left,
        )
        for threshold, missing_left in tests
    ]
    search = Trees((feature,), (search_tree(thresholds, np.arange(1.0, missing)),)).outputs()[0]
    return op("if", op("is_missing", feature), missing, search), missing, list(sides)


def _refuse(cause: str) -> NoReturn:
    raise TooLargeError(
        f"The model is too large for TreeSHAP: {cause}. Write `reasons: {{top: 3, method: path}}` for a "
        "cheap approximation, or train fewer or shallower trees."
    )
