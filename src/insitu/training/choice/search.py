"""Cross-validates linear models and boosted trees, and picks the cheapest that is as good as the best."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import cycle

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import ParameterSampler
from threadpoolctl import threadpool_limits

from insitu.errors import InsituError
from insitu.ir.evaluate import Values
from insitu.training.choice.candidates import Candidate, Problem
from insitu.training.choice.leaderboard import Leaderboard, Standing
from insitu.training.choice.trials import TREE_COUNTS, FoldData, best_stage, log_loss
from insitu.training.folds import FoldRule, some_rows
from insitu.training.rows import Progress

# The search takes about as long on any larger table. Only the winner is fitted on every row.
_MOST_ROWS, _MOST_CELLS = 60_000, 2_000_000
# On a smaller table, the trees' threads spend more time waiting for each other than they save.
_THREADED_CELLS = 500_000
_ENOUGH_VALIDATION_ROWS, _SCREENED_ROWS = 5_000, 8_000
_MOST_TRIALS, _ROWS_PER_TRIAL = 8, 250
_PENALTIES = (0.1, 1.0, 10.0, 100.0)
_TREE_SPACE = {
    "learning_rate": [0.05, 0.1],
    "max_leaf_nodes": [4, 8, 16, 32, 64],
    "min_samples_leaf": [3, 10, 30],
    "max_features": [0.2, 0.4, 0.7],
    "l2_regularization": [0.1, 1.0, 10.0],
}
# These are tried first, so that even a search of two trials has small trees and large ones.
_FIRST_TREES = [
    dict(zip(_TREE_SPACE, values, strict=True))
    for values in [(0.1, 4, 10, 0.7, 1.0), (0.1, 16, 3, 0.4, 1.0), (0.1, 64, 10, 0.4, 1.0)]
]


@dataclass
class _Entrant:
    """A candidate with its losses so far: for each fold, a row for each number of trees."""

    candidate: Candidate
    folds: list[Values] = field(default_factory=list)


@dataclass(frozen=True)
class _Result:
    """A candidate at its best number of trees, with its loss on every validation row and their mean."""

    candidate: Candidate
    losses: Values
    mean: float


def choose(
    problem: Problem,
    features: pd.DataFrame,
    target: pd.Series,
    weights: Values | None,
    rule: FoldRule,
    *,
    trials: int | None,
    may_calibrate: bool,
    say: Progress,
) -> Leaderboard:
    """Returns the finalists and the winner. The same rows always give the same answer."""
    folds, groups = _folds(problem, features, target, weights, rule)
    entrants = [_Entrant(each) for each in _candidates(problem, folds[0].target, trials)]
    tried = len(entrants)
    if (stride := len(folds[0].fold[0]) // _SCREENED_ROWS) > 1:
        say(f"Choosing a model: screening {tried} candidates on fewer rows")
        entrants = _screened(entrants, folds[0], stride)
    for number, fold in enumerate(folds, 1):
        say(f"Choosing a model: fold {number} of {len(folds)}, {len(entrants)} candidates")
        entrants = _run(entrants, fold)
        results = [_result(each, folds[:number]) for each in entrants]
        if number < len(folds):
            entrants = _best_third(entrants, results)
    results.sort(key=lambda result: result.mean)
    if may_calibrate and problem.task == "classification" and folds[0].target.max() == 1:
        results += _calibrated(results[0], folds)
    return _leaderboard(problem, results, folds, groups, tried)


def _folds(
    problem: Problem, features: pd.DataFrame, target: pd.Series, weights: Values | None, rule: FoldRule
) -> tuple[list[FoldData], Values]:
    """Returns the folds of the rows that the search uses, and the group of each row that they validate on."""
    most = min(_MOST_ROWS, max(_MOST_CELLS // features.shape[1], 5_000))
    rows, stands_for = some_rows(len(target), most, rule.classes)
    if weights is not None or np.ptp(stands_for):
        weights = stands_for / stands_for.mean() * (1 if weights is None else weights[rows])
        rows, weights = rows[weights > 0], weights[weights > 0]
    rule, features = rule.take(rows), features.iloc[rows]
    numbers = target.to_numpy(np.float64)[rows] if rule.classes is None else rule.classes
    folds = [
        fold
        for fold in rule.folds(3 if rule.times is not None or len(rows) < 1_000 else 5)[::-1]
        if rule.can_fit(fold[0])
    ]
    if not folds:
        raise InsituError(
            f"{len(target):,} rows are too few to compare models on. Add rows, or name an `estimator`."
        )
    sizes = np.cumsum([len(validated) for _, validated in folds])
    folds = folds[: np.searchsorted(sizes, _ENOUGH_VALIDATION_ROWS) + 1]
    groups = np.concatenate([rule.groups[validated] for _, validated in folds])
    return [FoldData(problem, features, numbers, weights, fold) for fold in folds], groups


def _candidates(problem: Problem, target: Values, trials: int | None) -> list[Candidate]:
    logs: list[str | None] = [None]
    if problem.task == "regression" and target.min() >= 0 and np.mean(target) > np.median(target):
        logs.append("log" if target.min() > 0 else "log1p")
    linear = [
        {"alpha": penalty} if problem.task == "regression" else {"C": 1 / penalty, "max_iter": 1000}
        for penalty in _PENALTIES
    ]
    trials = trials or min(max(len(target) // _ROWS_PER_TRIAL, 2), _MOST_TRIALS)
    drawn = ParameterSampler(_TREE_SPACE, trials, random_state=0)
    trees = [*_FIRST_TREES, *(each for each in drawn if each not in _FIRST_TREES)][:trials]
    return [
        *(Candidate(family="linear", settings=each, log=log) for each in linear for log in logs),
        *(Candidate(family="trees", settings=trees[0], log=log) for log in logs[1:]),
        *(Candidate(family="trees", settings=each, log=log) for each, log in zip(trees, cycle(logs))),
    ]


def _run(entrants: Sequence[_Entrant], fold: FoldData) -> list[_Entrant]:
    """Returns the entrants that can be fitted on the fold. A linear model takes no infinity, for one."""
    fitted, cause = [], "its errors are not finite"
    threads = 1 if len(fold.fold[0]) * fold.features.shape[1] < _THREADED_CELLS else None
    for entrant in entrants:
        try:
            with warnings.catch_warnings(), threadpool_limits(threads, "openmp"):
                warnings.simplefilter("ignore")
                losses = fold.losses(entrant.candidate)
        except ValueError as error:
            cause = str(error).partition("\n")[0]
            continue
        if np.isfinite(losses).all():
            fitted.append(_Entrant(entrant.candidate, [*entrant.folds, losses]))
    if not fitted:
        raise InsituError(f"No model could be fitted: {cause}. Correct the rows, or name an `estimator`.")
    return fitted


def _screened(entrants: Sequence[_Entrant], fold: FoldData, stride: int) -> list[_Entrant]:
    """Returns those that do best on some rows of a large fold, which keep some of every class."""
    classes = fold.target if fold.problem.task == "classification" else np.zeros(len(fold.target))
    fitted, validated = fold.fold
    some = np.sort(fitted[np.argsort(classes[fitted], kind="stable")][::stride])
    some = np.union1d(some, fitted[np.unique(classes[fitted], return_index=True)[1]])
    small = FoldData(
        fold.problem, fold.features, fold.target, fold.weights, (some, validated[:_ENOUGH_VALIDATION_ROWS])
    )
    entrants = _run(entrants, small)
    return [
        _Entrant(each.candidate)
        for each in _best_third(entrants, [_result(each, [small]) for each in entrants])
    ]


def _weights(folds: Sequence[FoldData]) -> Values:
    return np.concatenate([fold.validation_weights for fold in folds])


def _trivial(folds: Sequence[FoldData]) -> float:
    return float(np.average(np.concatenate([fold.trivial_losses for fold in folds]), weights=_weights(folds)))


def _result(entrant: _Entrant, folds: Sequence[FoldData]) -> _Result:
    # A fold whose trees stopped growing keeps its last losses.
    stages, weights = max(map(len, entrant.folds)), _weights(folds)
    losses = np.hstack([np.pad(each, [(0, stages - len(each)), (0, 0)], "edge") for each in entrant.folds])
    stage, candidate = best_stage(losses, weights, _trivial(folds)), entrant.candidate
    if candidate.family == "trees":
        candidate = replace(candidate, settings={**candidate.settings, "max_iter": TREE_COUNTS[stage]})
    return _Result(candidate, losses[stage], float(np.average(losses[stage], weights=weights)))


def _best_third(entrants: Sequence[_Entrant], results: Sequence[_Result]) -> list[_Entrant]:
    """Thins each family out on its own, so that a linear model is still there to be preferred in the end."""
    ranked = [entrants[place] for place in np.argsort([result.mean for result in results], kind="stable")]
    kept = []
    for family in ("linear", "trees"):
        members = [each for each in ranked if each.candidate.family == family]
        kept += members[: max(2, len(members) // 3)]
    return kept


def _calibrated(best: _Result, folds: Sequence[FoldData]) -> list[_Result]:
    """Tries a sigmoid on top of the best model. It is fitted on one half of the answers, for the other."""
    truth, weights = np.concatenate([fold.target[fold.fold[1]] for fold in folds]), _weights(folds)
    chances = np.exp(-np.maximum(best.losses, 1e-12))
    log_odds = (np.log(chances / (1 - chances)) * (2 * truth - 1))[:, None]
    is_early = np.arange(len(truth)) < len(truth) // 2
    losses = np.empty(len(truth))
    for own in (is_early, ~is_early):
        if np.bincount(truth[~own], minlength=2).min() < 100:  # With fewer, a curve is mostly noise.
            return []
        sigmoid = LogisticRegression().fit(log_odds[~own], truth[~own], sample_weight=weights[~own])
        losses[own] = log_loss(sigmoid.predict_proba(log_odds[own])[np.arange(own.sum()), truth[own]])
    mean = float(np.average(losses, weights=weights))
    return [_Result(replace(best.candidate, calibrated=True), losses, mean)]


def _leaderboard(
    problem: Problem, results: list[_Result], folds: Sequence[FoldData], groups: Values, tried: int
) -> Leaderboard:
    results, weights = sorted(results, key=lambda result: result.mean), _weights(folds)
    is_regression, standings = problem.task == "regression", []
    shown = math.sqrt if is_regression else float
    for result in results:
        # Both are judged on the same rows, so the noise that counts is that of their difference.
        noise = _standard_error(result.losses - results[0].losses, weights, groups)
        spread = shown(result.mean + _standard_error(result.losses, weights, groups)) - shown(result.mean)
        standings.append(
            Standing(
                candidate=result.candidate,
                value=_rounded(shown(result.mean)),
                spread=_rounded(spread),
                cost=_cost(result.candidate, problem, folds[0].trees_per_round),
                within_noise=result.mean - results[0].mean <= noise,
            )
        )
    return Leaderboard(
        problem=problem,
        metric="rmse" if is_regression else "log_loss",
        trivial=_rounded(shown(_trivial(folds))),
        tried=tried,
        rows=len(weights),
        standings=standings,
    )


def _standard_error(values: Values, weights: Values, groups: Values) -> float:
    """Returns that of the weighted mean. The rows of a group count as one observation."""
    deviations = weights * (values - np.average(values, weights=weights))
    return float(np.linalg.norm(np.bincount(groups, deviations)) / weights.sum())


def _cost(candidate: Candidate, problem: Problem, trees_per_round: int) -> int:
    """Returns about how many terms or tests it takes to score a row."""
    if candidate.family == "linear":
        steps: float = len(problem.columns)
    else:
        steps = candidate.settings["max_iter"] * math.log2(candidate.settings["max_leaf_nodes"])
    return round(steps * trees_per_round) + bool(candidate.log) + candidate.calibrated


def _rounded(value: float) -> float:
    return float(f"{value:.6g}")
