"""Fits a candidate on one fold, and gives its loss on each of the fold's validation rows."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from insitu.ir.evaluate import Values
from insitu.training.choice.candidates import Candidate, Problem
from insitu.training.folds import Fold

# The numbers of trees at which a model is measured. It grows to every fourth of them while it improves.
TREE_COUNTS = (5, 10, 20, 30, 40, 50, 60, 80, 100, 120, 150, 200, 250, 300, 400, 500)
# A larger model would be slow to fit, and its SQL slow to run.
_MOST_TREES, _MOST_LEAVES = 1_000, 16_000
_BINS = 254
_SMALLEST_CHANCE = 1e-6


@dataclass(frozen=True)
class FoldData:
    """One fold of the rows. A classifier's `target` numbers the classes from 0."""

    problem: Problem
    features: pd.DataFrame
    target: Values
    weights: Values | None
    fold: Fold
    _encoded: dict[str, tuple[Any, Any]] = field(default_factory=dict)

    def losses(self, candidate: Candidate) -> Values:
        """Returns a row of losses for a linear model, or one for each of `TREE_COUNTS` that trees reach."""
        columns, model = replace(candidate, log=None).build(self.problem)
        fitted_on, validated_on = self._inputs(candidate.family, columns)
        target = self.target[self.fold[0]]
        target = getattr(np, candidate.log)(target) if candidate.log else target
        weights = None if self.weights is None else self.weights[self.fold[0]]
        is_regression = self.problem.task == "regression"
        if candidate.family == "linear":
            model.fit(fitted_on, target, sample_weight=weights)
            answers = model.predict(validated_on) if is_regression else model.predict_proba(validated_on)
            return self._loss(answers, model, candidate.log)[None]
        trees = min(_MOST_TREES, _MOST_LEAVES / candidate.settings["max_leaf_nodes"]) / self.trees_per_round
        counts = [count for count in TREE_COUNTS if count <= max(trees, TREE_COUNTS[0])]
        for most in [*counts[4:-1:4], counts[-1]]:
            model.set_params(max_iter=most, warm_start=True).fit(fitted_on, target, sample_weight=weights)
            stages = (model.staged_predict if is_regression else model.staged_predict_proba)(validated_on)
            losses = np.array(
                [
                    self._loss(each, model, candidate.log)
                    for count, each in enumerate(stages, 1)
                    if count in counts
                ]
            )
            if counts[best_stage(losses, self.validation_weights, self._trivial_loss)] <= 0.6 * most:
                break
        return losses

    @cached_property
    def validation_weights(self) -> Values:
        return np.ones(len(self.fold[1])) if self.weights is None else self.weights[self.fold[1]]

    @cached_property
    def trivial_losses(self) -> Values:
        """Returns the losses of answering with the fitted rows' mean, or with their shares of the classes."""
        fitted, truth = (self.target[rows] for rows in self.fold)
        weights = None if self.weights is None else self.weights[self.fold[0]]
        if self.problem.task == "regression":
            return (truth - np.average(fitted, weights=weights)) ** 2
        shares = np.bincount(fitted, weights, minlength=self.target.max() + 1)
        return log_loss((shares / shares.sum())[truth])

    @property
    def _trivial_loss(self) -> float:
        return float(np.average(self.trivial_losses, weights=self.validation_weights))

    @property
    def trees_per_round(self) -> int:
        classes = 1 if self.problem.task == "regression" else int(self.target.max()) + 1
        return classes if classes > 2 else 1

    def _inputs(self, family: str, columns: Any) -> tuple[Any, Any]:
        """Encodes the fold once for all the candidates of a family."""
        if family not in self._encoded:
            fitted_on, validated_on = (self.features.iloc[rows] for rows in self.fold)
            pair = columns.fit_transform(fitted_on), columns.transform(validated_on)
            self._encoded[family] = _binned(*pair) if family == "trees" else pair
        return self._encoded[family]

    def _loss(self, answers: Values, model: Any, log: str | None) -> Values:
        truth = self.target[self.fold[1]]
        if self.problem.task == "regression":
            return ((np.exp(answers) - (log == "log1p") if log else answers) - truth) ** 2
        # A class that the fold was not fitted on gets no chance at all.
        return log_loss((answers * (truth[:, None] == model.classes_)).sum(axis=1))


def log_loss(chances: Values) -> Values:
    return -np.log(np.maximum(chances, _SMALLEST_CHANCE))


def best_stage(losses: Values, weights: Values, trivial: float) -> int:
    """Returns the first row of losses that further trees hardly improve on."""
    means = np.average(losses, axis=1, weights=weights)
    return int(np.argmax(means <= means.min() * 1.001 + trivial * 1e-5))


def _binned(fitted_on: Any, validated_on: Any) -> tuple[Values, Values]:
    """Puts each number in one of the trees' bins, which they would otherwise find again in every fit."""
    pair = np.array(fitted_on, np.float64), np.array(validated_on, np.float64)
    for fitted, validated in zip(pair[0].T, pair[1].T, strict=True):
        finite = fitted[np.isfinite(fitted)]
        if np.isnan(fitted).all():  # The library cannot bin a column that has no value.
            fitted[:] = 0
        elif len(np.unique(finite)) > _BINS:
            edges = np.quantile(finite, np.linspace(0, 1, _BINS + 1)[1:-1])
            for column in (fitted, validated):
                column[:] = np.where(np.isnan(column), np.nan, np.searchsorted(edges, column))
    return pair
