"""The values that CatBoost's trees test, with one-hot features and counters as lookups."""

import math

import numpy as np

from insitu.ir import Level, Node, op
from insitu.ir.functions import linear, lookup, lookup_from_table
from insitu.ir.tree import Indices
from insitu.readers.boosters.catboost.counters import AnyLevel, Counter, Element, IsAbove, IsLevel
from insitu.readers.boosters.catboost.document import CatBoostModel
from insitu.readers.boosters.catboost.levels import combinations, refuse_partial_sample, sample_columns
from insitu.readers.step import Step
from insitu.readers.values import Frame


def read_features(model: CatBoostModel, frame: Frame, step: Step) -> list[Node]:
    """The columns, then the one-hot tests, then each counter's bin."""
    builder = _Builder(model, frame, step)
    return [*builder.numbers, *map(builder.test, model.one_hots), *map(builder.bin, model.counters)]


class _Builder:
    def __init__(self, model: CatBoostModel, frame: Frame, step: Step) -> None:
        self.model, self.step = model, step
        self.columns = sample_columns(model, frame, step)
        self.numbers = [
            op("float32", 0 if at in self.columns else node) for at, node in enumerate(frame.nodes)
        ]
        # Counters over the same elements know the same combinations, unless models were summed.
        distinct = {_identity(counter): counter for counter in model.counters}
        self.known = {key: combinations(counter, self.columns, step) for key, counter in distinct.items()}
        self.used = self._used_levels()
        self.levels = {at: self._level(at, frame.features[at].node) for at in self.columns}
        self.combined = {key: self._combined(key[0], found) for key, (found, _) in self.known.items()}

    def test(self, element: IsLevel | IsAbove) -> Node:
        if isinstance(element, IsAbove):
            number = self.numbers[element.column]
            if element.column in self.model.missing_is_high:
                return op("not", number <= element.border)
            return number > element.border
        column = self.columns[element.column]
        matches = np.flatnonzero(column.hashes[self.used[element.column]] == element.hash)
        if not len(matches):
            refuse_partial_sample(1, [column], self.step)
        return lookup(self.levels[element.column], dict.fromkeys(matches + 1, 1), default=0)

    def bin(self, counter: Counter) -> Node:
        level, positions = self.combined[_identity(counter)]
        table = np.full(level.missing, float(counter.unseen_bin))
        table[positions] = counter.bins[self.known[_identity(counter)][1]]
        # A counter that is the same for every level still counts for its columns in CatBoost's SHAP values.
        return lookup_from_table(level, table) if np.ptp(table) else lookup(level, {}, default=table[0])

    def _used_levels(self) -> dict[int, Indices]:
        """The sample may hold levels that the model never met. Those stay out of the SQL."""
        tested = [test.hash for test in self.model.one_hots]
        used = {at: np.isin(column.hashes, tested) for at, column in self.columns.items()}
        for (elements, _), (found, _) in self.known.items():
            for element, numbers in zip(elements, found.T, strict=True):
                if isinstance(element, AnyLevel):
                    used[element.column][numbers] = True
        return {at: np.flatnonzero(flags) for at, flags in used.items()}

    def _level(self, at: int, node: Node) -> Level:
        column = self.columns[at]
        keys = tuple(column.levels[self.used[at]].tolist())
        if not (column.is_text and node.may_be_text):
            self.step.reject_missing([node])
            return Level((node,), keys)
        # With no key, nothing would say that the column is text.
        level = Level((node,), keys or ("",))
        self.step.reject(lookup(level, {level.missing: 1}, default=0), "null")
        return level

    def _combined(self, elements: tuple[Element, ...], found: Indices) -> tuple[Level, Indices]:
        """A level for the whole combination, and where each one in `found` stands in it, from 0."""
        terms: list[Node] = []
        digits, sizes = [], []
        for element, numbers in zip(elements, found.T, strict=True):
            if isinstance(element, AnyLevel):
                terms.append(self.levels[element.column])
                digits.append(np.searchsorted(self.used[element.column], numbers) + 1)
                sizes.append(self.levels[element.column].missing + 1)
            else:
                terms.append(self.test(element))
                digits.append(numbers)
                sizes.append(2)
        if len(terms) == 1:
            return self.levels[elements[0].column], digits[0] - 1
        if math.prod(sizes) > 2**53:
            self.step.refuse(
                "it combines columns with too many levels", "Train it with a lower max_ctr_complexity"
            )
        strides = [math.prod(sizes[:at]) for at in range(len(sizes))]
        keys, positions = np.unique(np.column_stack(digits) @ strides, return_inverse=True)
        return Level((linear(terms, strides),), tuple(map(float, keys))), positions


def _identity(counter: Counter) -> tuple[tuple[Element, ...], bytes]:
    return counter.elements, counter.keys.tobytes()
