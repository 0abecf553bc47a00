"""The metrics of rows in memory.

A formula gives an array: its value on all rows, and then its value without each part of them in turn. That
is the jackknife, which works for fewer rows than measuring each part alone would.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from insitu.ir.evaluate import Values
from insitu.monitoring.metrics.catalog import MetricDefinition
from insitu.monitoring.metrics.estimates import Estimate
from insitu.monitoring.targets import JudgedTarget
from insitu.monitoring.thresholds import Threshold


@dataclass(frozen=True, kw_only=True)
class JudgedRows:
    """Outcomes beside predictions. A class is its position among the target's, or -1 if it is new.

    `scores` has a column for each of the target's. `parts` numbers each row's part from 0. `bounds` holds
    the outputs `lower_80`, `upper_80` and so on.
    """

    target: JudgedTarget
    actual: Values
    predicted: Values
    scores: Values
    weights: Values
    parts: Values
    bounds: Mapping[str, Values] = field(default_factory=dict)
    threshold: Threshold | None = None

    def total(self, values: Values | float = 1.0) -> Values:
        """Returns the weighted sum over all rows, and then without each part."""
        by_part = np.bincount(self.parts, self.weights * values)
        return by_part.sum() - np.append(0, by_part)

    def mean(self, values: Values) -> Values:
        return self.total(values) / self._weight

    @cached_property
    def _weight(self) -> Values:
        return self.total()

    @cached_property
    def errors(self) -> Values:
        return self.predicted - self.actual

    @property
    def judged_classes(self) -> Sequence[int]:
        """Returns the classes that `scores` are about."""
        return [1] if self.target.task == "binary" else range(len(self.target.classes))

    def by_score(self, outcomes: Values, scores: Values) -> Iterator[tuple[Values, Values]]:
        """Yields the weight and the sum of outcomes at each score from the highest, as `total` would."""
        _, ranks = np.unique(-scores, return_inverse=True)
        terms = self.weights, self.weights * outcomes
        weights, sums = (np.bincount(ranks, term) for term in terms)
        yield weights, sums
        for part in range(self.parts.max() + 1):
            inside = np.flatnonzero(self.parts == part)
            weight, total = (np.bincount(ranks[inside], term[inside], len(weights)) for term in terms)
            yield weights - weight, sums - total


def estimate(rows: JudgedRows, metrics: Sequence[MetricDefinition]) -> dict[str, Estimate]:
    """Returns those of the metrics that are defined on these rows."""
    baselines, found = baselines_of(rows, metrics), {}
    for metric in metrics:
        value, *without = _computed(rows, metric)
        parts = tuple(value + (len(without) - 1) * (value - each) for each in without)
        if math.isfinite(value):
            found[metric.name] = Estimate(metric, value, baselines.get(metric.name), parts)
    return found


def baselines_of(rows: JudgedRows, metrics: Sequence[MetricDefinition]) -> dict[str, float]:
    """Measures the guess that uses no input: the mean, the quantile, or the classes' shares."""
    target, size = rows.target, len(rows.actual)
    if target.classes:
        shares = np.average(rows.actual[:, None] == range(len(target.classes)), 0, rows.weights)
        guess, scores = float(shares.argmax()), shares[list(rows.judged_classes)]
        if rows.threshold:
            guess = float(shares[1] >= rows.threshold.value)
    else:
        guess = float(np.average(rows.actual, weights=rows.weights))
        if target.quantile is not None:
            guess = weighted_quantile(rows.actual, rows.weights, target.quantile)
        scores = np.array([guess])
    blind = replace(
        rows, predicted=np.full(size, guess), scores=np.tile(scores, (size, 1)), parts=np.zeros(size, np.intp)
    )
    values = {each.name: _computed(blind, each)[0] for each in metrics if each.needs != "interval"}
    return {name: value for name, value in values.items() if math.isfinite(value)}


def weighted_quantile(values: Values, weights: Values, level: float) -> float:
    """Returns the lowest value at or below which that share of the weight lies."""
    order = np.argsort(values)
    reached = np.cumsum(weights[order])
    return float(values[order][np.searchsorted(reached, level * reached[-1])])


def _computed(rows: JudgedRows, metric: MetricDefinition) -> list[float]:
    with np.errstate(all="ignore"):  # What is undefined on these rows becomes NaN.
        return list(map(float, _FORMULAS[metric.formula](rows, metric)))


def _mape(rows: JudgedRows) -> Values:
    """An outcome of 0 has no percentage error, and is left out."""
    counted = rows.actual != 0
    return rows.total(np.where(counted, np.abs(rows.errors / rows.actual), 0)) / rows.total(counted)


def _r2(rows: JudgedRows) -> Values:
    centred = rows.actual - np.median(rows.actual)
    return 1 - rows.mean(rows.errors**2) / (rows.mean(centred**2) - rows.mean(centred) ** 2)


def _pinball(rows: JudgedRows) -> Values:
    return rows.mean(rows.errors * ((rows.errors >= 0) - np.float64(rows.target.quantile)))


def _coverage(rows: JudgedRows, level: int) -> Values:
    """With no `level` it is a quantile's: the share of outcomes at or below the prediction."""
    if not level:
        return rows.mean(rows.errors >= 0)
    lower, upper = rows.bounds[f"lower_{level}"], rows.bounds[f"upper_{level}"]
    return rows.mean((lower <= rows.actual) & (rows.actual <= upper))


def _mean_of_known(each_class: Sequence[Values]) -> Values:
    known = np.isfinite(each_class)
    return np.asarray(np.where(known, each_class, 0).sum(axis=0) / known.sum(axis=0))


def _by_class(rows: JudgedRows, of_outcomes: int, of_predictions: int) -> Values:
    """Divides the hits by a mix of outcomes and predictions, as precision, recall and F1 do.

    With over two classes it is the mean over those that occur or are predicted, as in scikit-learn.
    """
    shares = []
    for label in [1] if rows.target.task == "binary" else np.union1d(rows.actual, rows.predicted):
        is_actual, is_predicted = rows.actual == label, rows.predicted == label
        hits = rows.total(is_actual & is_predicted) * (of_outcomes + of_predictions)
        share = hits / (of_outcomes * rows.total(is_actual) + of_predictions * rows.total(is_predicted))
        shares.append(np.where(np.isfinite(share), share, 0))
    return np.asarray(np.mean(shares, axis=0))


def _balanced_accuracy(rows: JudgedRows) -> Values:
    right, classes = rows.errors == 0, (rows.actual == label for label in np.unique(rows.actual))
    return _mean_of_known([rows.total(among & right) / rows.total(among) for among in classes])


def _cost(rows: JudgedRows) -> Values:
    assert rows.threshold and rows.threshold.costs
    false_positive, false_negative = rows.threshold.costs
    return rows.mean(false_positive * (rows.errors > 0) + false_negative * (rows.errors < 0))


def _probability_given(rows: JudgedRows) -> Values:
    """Returns the probability that each row's own class got."""
    is_class = rows.actual[:, None] == rows.judged_classes
    given = np.where(is_class, rows.scores, 1 - rows.scores if rows.target.task == "binary" else 0)
    return np.asarray(np.maximum(given.sum(axis=1), np.finfo(np.float64).eps))


def _one_against_rest(rows: JudgedRows, area: Callable[[Values, Values], float]) -> Values:
    each_class = [np.full(rows.parts.max() + 2, np.nan)]
    for label, scores in zip(rows.judged_classes, rows.scores.T, strict=True):
        if 0 < np.mean(outcomes := rows.actual == label) < 1:
            each_class.append(np.array([area(*totals) for totals in rows.by_score(outcomes, scores)]))
    return _mean_of_known(each_class)


def _auc(weights: Values, positives: Values) -> float:
    """Tied scores count a half."""
    negatives = weights - positives
    return float(negatives @ (np.cumsum(positives) - positives / 2) / positives.sum() / negatives.sum())


def _average_precision(weights: Values, positives: Values) -> float:
    precisions = np.cumsum(positives) / np.cumsum(weights)
    return float(positives @ np.where(weights > 0, precisions, 0) / positives.sum())


def _top(rows: JudgedRows, metric: MetricDefinition) -> Values:
    """Rows that tie at the cut share the places that are left."""
    share = min(metric.number / (100 if metric.is_percentage else len(rows.actual)), 1)
    outcomes = rows.actual == 1 if rows.target.classes else rows.actual
    found = []
    for weights, sums in rows.by_score(outcomes, rows.scores[:, 0]):
        reached = np.cumsum(weights)
        found.append(np.interp(share * reached[-1], np.append(0, reached), np.append(0, np.cumsum(sums))))
    whole = rows.total() if metric.family == "precision_at" else rows.total(outcomes)
    return np.asarray(found / whole / (1 if metric.family == "recall_at" else share))


_FORMULAS: dict[str, Callable[[JudgedRows, MetricDefinition], Values]] = {
    "rmse": lambda rows, _: np.sqrt(rows.mean(rows.errors**2)),
    "mse": lambda rows, _: rows.mean(rows.errors**2),
    "mae": lambda rows, _: rows.mean(np.abs(rows.errors)),
    "mape": lambda rows, _: _mape(rows),
    "r2": lambda rows, _: _r2(rows),
    "bias": lambda rows, _: rows.mean(rows.errors),
    "pinball": lambda rows, _: _pinball(rows),
    "coverage": lambda rows, metric: _coverage(rows, metric.number),
    "coverage_error": lambda rows, _: np.abs(_coverage(rows, 0) - np.float64(rows.target.quantile)),
    "width": lambda rows, metric: rows.mean(
        rows.bounds[f"upper_{metric.number}"] - rows.bounds[f"lower_{metric.number}"]
    ),
    "auc": lambda rows, _: _one_against_rest(rows, _auc),
    "average_precision": lambda rows, _: _one_against_rest(rows, _average_precision),
    "log_loss": lambda rows, _: rows.mean(-np.log(_probability_given(rows))),
    "brier": lambda rows, _: rows.mean(
        ((rows.scores - (rows.actual[:, None] == rows.judged_classes)) ** 2).sum(axis=1)
    ),
    "accuracy": lambda rows, _: rows.mean(rows.errors == 0),
    "balanced_accuracy": lambda rows, _: _balanced_accuracy(rows),
    "precision": lambda rows, _: _by_class(rows, 0, 1),
    "recall": lambda rows, _: _by_class(rows, 1, 0),
    "f1": lambda rows, _: _by_class(rows, 1, 1),
    "cost": lambda rows, _: _cost(rows),
    **dict.fromkeys(("precision_at", "recall_at", "lift_at"), _top),
}
