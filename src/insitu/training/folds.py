"""Cross-validation that keeps apart the same rows as the hold-out does: by time with its gap, or by group."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from insitu.errors import InsituError
from insitu.ir.evaluate import Values
from insitu.readers.step import class_key
from insitu.training.dataset import GROUP, TIME
from insitu.training.holdout import RowSplit

Fold = tuple[Values, Values]
"""The positions of the rows to fit on, and of those to validate on."""


@dataclass(frozen=True)
class FoldRule:
    """Each training row's group and, under a split by time, its time. `classes` numbers the rows' labels."""

    groups: Values
    times: Values | None = None
    gap: int = 0
    classes: Values | None = None

    @staticmethod
    def of(rows: pd.DataFrame, split: RowSplit, labels: pd.Series | None = None) -> "FoldRule":
        """Returns the rule for the rows of a `Dataset`. With `labels`, every fold gets some of each class."""
        return FoldRule(
            groups=pd.factorize(rows[GROUP])[0] if GROUP in rows else np.arange(len(rows)),
            times=rows[TIME].to_numpy() if TIME in rows else None,
            gap=split.gap,
            classes=None if labels is None else pd.factorize(labels)[0],
        )

    @property
    def rows_are_independent(self) -> bool:
        return self.times is None and len(np.unique(self.groups)) == len(self.groups)

    def take(self, positions: Values) -> "FoldRule":
        times, classes = (None if each is None else each[positions] for each in (self.times, self.classes))
        return FoldRule(self.groups[positions], times, self.gap, classes)

    def folds(self, count: int, *, covering: bool = False) -> list[Fold]:
        """Returns up to `count` folds. If they are `covering`, they validate on every row once.

        Rows with too few times to leave the gap between them are folded by group, and those of a single group
        one by one.
        """
        by_time = (
            (self._blocks(count) if covering else self._forward(count)) if self.times is not None else []
        )
        return (
            by_time
            or self._by_group(self.groups, count)
            or self._by_group(np.arange(len(self.groups)), count)
        )

    def _forward(self, count: int) -> list[Fold]:
        """Validates on the later half of the rows in `count` periods, each after fitting on all before it."""
        assert self.times is not None
        times, folds = self.times, []
        for period in self._periods(np.linspace(0.5, 1, count + 1)[:-1]):
            first = times[period].min()
            fitted = np.flatnonzero((times < first) & (times <= first - self.gap))
            if self.can_fit(fitted):
                folds.append((fitted, period))
        return folds

    def _blocks(self, count: int) -> list[Fold]:
        """Validates on every period, after fitting on the rows that are at least the gap away from it."""
        assert self.times is not None
        times, folds = self.times, []
        for period in self._periods(np.linspace(0, 1, count + 1)[:-1]):
            away = np.maximum(times[period].min() - times, times - times[period].max())
            folds.append((np.flatnonzero((away > 0) & (away >= self.gap)), period))
        return folds if all(self.can_fit(fitted) for fitted, _ in folds) else []

    def _periods(self, shares: Values) -> Iterator[Values]:
        """Yields the rows from each quantile of time to the next. Rows of one time stay together."""
        assert self.times is not None
        starts = np.unique(np.quantile(self.times, shares, method="higher"))
        for start, end in pairwise([*starts, None]):
            yield np.flatnonzero((self.times >= start) & (True if end is None else self.times < end))

    def _by_group(self, groups: Values, count: int) -> list[Fold]:
        """Deals the shuffled groups out in turn, one class after another."""
        _, first_rows, group_of_row = np.unique(groups, return_index=True, return_inverse=True)
        order = np.random.default_rng(0).permutation(len(first_rows))
        if self.classes is not None:
            order = order[np.argsort(self.classes[first_rows[order]], kind="stable")]
        fold_of_row = (np.argsort(order) % count)[group_of_row]
        folds = [
            (np.flatnonzero(fold_of_row != fold), np.flatnonzero(fold_of_row == fold))
            for fold in range(min(count, len(first_rows)))
        ]
        return folds if folds[1:] else []

    def can_fit(self, positions: Values) -> bool:
        return len(positions) > 1 and (self.classes is None or np.ptp(self.classes[positions]) > 0)

    def within(self, X: Any, y: Any) -> "FoldRule | None":
        """Returns the rule for the rows that an inner estimator was given, or None if they cannot be told.

        An outer search gives it only some rows, which keep their positions as the index of a frame or series.
        """
        size = X.shape[0] if hasattr(X, "shape") else len(X)
        for data in (y, X):
            index = getattr(data, "index", None)
            # A step that builds a new frame numbers its rows afresh.
            if not isinstance(index, pd.Index) or index.equals(pd.RangeIndex(size)):
                continue
            if index.dtype.kind == "i" and 0 <= index.min() <= index.max() < len(self.groups):
                return self.take(index.to_numpy())
        if size == len(self.groups):
            return self
        is_start = isinstance(getattr(y, "index", None), pd.Index) and size < len(self.groups)
        return self.take(np.arange(size)) if is_start else None


@dataclass(frozen=True)
class RuleSplitter:
    """Stands in for the `cv` of a user's estimator during its fit, which is `given`."""

    rule: FoldRule
    given: Any
    covering: bool

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Fold]:
        rule = self.rule.within(X, y)
        if hasattr(self.given, "split"):
            if rule is None:
                raise InsituError(
                    f"{type(self.given).__name__} is inside another search or a sampler, which hides the "
                    "rows' groups from it. Move it to the outermost search."
                )
            return self.given.split(X, y, rule.groups)
        if rule is None:
            # The rows are still in the order of their times, so periods can be had without knowing those.
            places = np.arange(X.shape[0])
            classes = None if self.rule.classes is None else pd.factorize(np.ravel(y))[0]
            rule = FoldRule(places, None if self.rule.times is None else places, classes=classes)
        return iter(rule.folds(self.given or 5, covering=self.covering))

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return len(list(self.split(self.rule.groups if X is None else X, y)))


def splitter_for(estimator: Any, rule: FoldRule) -> RuleSplitter | None:
    """Returns what an estimator's `cv` is to be during the fit, or None if the user's own choice stands."""
    from sklearn.model_selection._split import GroupsConsumerMixin

    given = estimator.cv
    # These RidgeCV options work only with its own leave-one-out.
    is_fixed = any(getattr(estimator, name, False) for name in ("store_cv_results", "alpha_per_target"))
    # Other libraries, and this encoder in older releases, may take only a number.
    is_fixed |= (
        not class_key(estimator).startswith("sklearn.") or class_key(estimator) == "sklearn.TargetEncoder"
    )
    is_open = (given is None or isinstance(given, int)) and not is_fixed and not rule.rows_are_independent
    if not is_open and not isinstance(given, GroupsConsumerMixin):
        return None
    # These learn from a prediction for every row, where a search only compares.
    covering = type(estimator).__name__.startswith(
        ("Stacking", "Calibrated", "ClassifierChain", "RegressorChain")
    )
    return RuleSplitter(rule, given, covering)


def some_rows(count: int, most: int, classes: Values | None) -> tuple[Values, Values]:
    """Returns the positions of about `most` rows, with rare classes whole, and how many each stands for."""
    classes = np.zeros(count, np.intp) if classes is None else classes
    sizes = np.bincount(classes)
    chances = np.minimum(1, np.maximum(most / count, most / 10 / len(sizes) / np.maximum(sizes, 1)))[classes]
    positions = np.flatnonzero(np.random.default_rng(0).random(count) < chances)
    return positions, 1 / chances[positions]
