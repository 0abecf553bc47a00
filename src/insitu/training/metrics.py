"""A model's answers measured against the truth, in memory or in the engine."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from insitu.errors import InsituError
from insitu.ir.evaluate import Values
from insitu.monitoring.metrics.catalog import metrics_of
from insitu.monitoring.metrics.estimates import PARTS, Estimate
from insitu.monitoring.metrics.in_numpy import JudgedRows, estimate
from insitu.monitoring.metrics.in_warehouse import ScoredTable, estimate_in_warehouse
from insitu.monitoring.targets import JudgedTarget
from insitu.monitoring.thresholds import NEEDS_PROBABILITY, Threshold
from insitu.names import snake_case
from insitu.warehouse.connection import Connection
from insitu.warehouse.runner import input_table


def evaluate(
    targets: Sequence[JudgedTarget],
    answers: Mapping[str, Values],
    truth: Any,
    *,
    weights: Values | None = None,
    groups: Any = None,
    wanted: Iterable[str] = (),
    threshold: Threshold | None = None,
) -> dict[str, Estimate]:
    """Returns the usual metrics and the `wanted` ones by name. `truth` is a data frame of the targets.

    Rows with the same value in `groups`, such as one customer's, are not taken to be independent. With
    several predictions a metric is their mean, and stands beside each one's own.
    """
    _require_probability(targets, threshold)
    if (
        truth.empty
        or (weights is not None and not np.sum(weights))
        or not _has_each_target(targets, truth.columns)
    ):
        return {}
    weights = np.ones(len(truth)) if weights is None else np.asarray(weights, np.float64)
    parts, wanted, each = _parts(len(truth), groups), list(wanted), []
    for target in targets:
        actual, predicted = truth.iloc[:, target.column], answers[target.prediction]
        scores = np.column_stack([answers[name] for name in target.scores or [target.prediction]])
        rows = JudgedRows(
            target=target,
            actual=_numbers(actual, target),
            predicted=(scores[:, 0] >= threshold.value) * 1.0 if threshold else _numbers(predicted, target),
            scores=scores,
            weights=weights,
            parts=parts,
            bounds=answers,
            threshold=threshold,
        )
        each.append(estimate(rows, metrics_of(target, answers, wanted, threshold)))
    return _together(targets, truth.columns, each)


def evaluate_in_sql(
    connection: Connection,
    relation: str,
    targets: Sequence[JudgedTarget],
    truth: Sequence[str],
    *,
    groups: Sequence[str],
    weight: str | None = None,
    wanted: Iterable[str] = (),
    threshold: Threshold | None = None,
) -> dict[str, Estimate]:
    """Does what `evaluate` does for a table that holds the outputs, and fetches only aggregates.

    `truth`, `weight` and `groups` name its other columns. `groups` is the key, or the entity's part of it.
    """
    _require_probability(targets, threshold)
    if not _has_each_target(targets, truth):
        return {}
    table, wanted, each = input_table(connection, relation, "the scored rows"), list(wanted), []
    outputs = [name.lower() for name in table.families or () if name not in (*truth, *groups, weight)]
    for target in targets:
        scored = ScoredTable(table, target, truth[target.column], groups, weight, threshold)
        metrics = metrics_of(target, outputs, wanted, threshold)
        each.append(estimate_in_warehouse(connection, scored, metrics))
    return _together(targets, truth, each)


def chosen(figures: Mapping[str, float], wanted: Sequence[str], best: str | None) -> dict[str, float]:
    """Returns the figures to record. The one that promotion goes by must be among them."""
    if best and best not in figures:
        raise InsituError(
            f"`promote` goes by {best}, which cannot be measured for this model on this hold-out. "
            f"Choose from: {', '.join(figures) or 'none; use `promote: manual`'}."
        )
    return {name: value for name, value in figures.items() if not wanted or name in (*wanted, best)}


def _require_probability(targets: Sequence[JudgedTarget], threshold: Threshold | None) -> None:
    if threshold and not (len(targets) == 1 and targets[0].task == "binary" and targets[0].has_probabilities):
        raise InsituError(f"The model cannot follow `threshold`. {NEEDS_PROBABILITY}")


def _has_each_target(targets: Sequence[JudgedTarget], columns: Sequence[str]) -> bool:
    return bool(targets) and len({target.column for target in targets}) == len(columns)


def _parts(size: int, groups: Any) -> Values:
    """Deals the rows, or their groups, into parts in a way that depends on nothing but their order."""
    import pandas as pd

    numbers = (
        np.arange(size) if groups is None else pd.factorize(np.asarray(groups), use_na_sentinel=False)[0]
    )
    return np.asarray(np.random.default_rng(0).permutation(numbers.max() + 1)[numbers] % PARTS)


def _numbers(values: Any, target: JudgedTarget) -> Values:
    """Returns numbers as they are, and a class as its position. A new class is -1, and so is never right."""
    import pandas as pd

    if not target.classes:
        return np.asarray(values, np.float64)
    positions = {label: position for position, label in enumerate(target.classes)}
    codes, labels = pd.factorize(np.asarray(values), use_na_sentinel=False)
    return np.asarray(np.array([positions.get(label, -1) for label in labels], np.float64)[codes])


def _together(
    targets: Sequence[JudgedTarget], columns: Sequence[str], each: Sequence[Mapping[str, Estimate]]
) -> dict[str, Estimate]:
    if len(each) == 1:
        return dict(each[0])
    shared = [name for name in each[0] if all(name in own for own in each)]
    # The mean coverage of several quantiles says nothing.
    found = {name: _mean([own[name] for own in each]) for name in shared if name != "coverage"}
    for target, own in zip(targets, each, strict=True):
        suffix = target.prediction.removeprefix("prediction_")
        suffix = suffix if target.task == "quantile" else snake_case(columns[target.column])
        found |= {f"{name}_{suffix}": estimated for name, estimated in own.items()}
    return found


def _mean(estimates: Sequence[Estimate]) -> Estimate:
    baselines = [each.baseline for each in estimates if each.baseline is not None]
    return replace(
        estimates[0],
        value=float(np.mean([each.value for each in estimates])),
        baseline=float(np.mean(baselines)) if len(baselines) == len(estimates) else None,
        parts=tuple(np.mean([each.parts for each in estimates], axis=0).tolist()),
    )
