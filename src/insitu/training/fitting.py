"""Fits the estimator on rows that are in memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from insitu.errors import InsituError
from insitu.ir.evaluate import Values
from insitu.readers.step import class_key
from insitu.training.choice.leaderboard import LEADERBOARD, Leaderboard
from insitu.training.choice.problem import problem_of, task_of
from insitu.training.choice.search import choose
from insitu.training.estimator import (
    Code,
    build_estimator,
    fit_failure,
    held_by,
    is_classifier,
    is_pipeline,
    load_prepare,
    named_columns,
)
from insitu.training.folds import FoldRule
from insitu.training.holdout import RowSplit
from insitu.training.labels import positive_last
from insitu.training.leaks import refuse_leaks
from insitu.training.numbered_classes import NumberedClasses
from insitu.training.parameters import library_versions, parameters_of
from insitu.training.rows import Progress
from insitu.training.settings import Recipe, TrainingSettings
from insitu.training.validation import validating
from insitu.training.weights import fit_weighted

_SCORERS_OF_CLASS_ONE = ("f1", "precision", "recall", "jaccard", "average_precision", "neg_brier_score")


@dataclass(frozen=True, kw_only=True)
class FittedInMemory:
    """A fitted estimator, and the `sample` that it was fitted on, before any `prepare`.

    `typed` gives other rows the columns and types of that sample.
    """

    estimator: Any
    sample: pd.DataFrame
    typed: Callable[[pd.DataFrame], pd.DataFrame]
    parameters: dict[str, Any]
    libraries: dict[str, str]


class Fitter:
    """Fits the estimator of one model. Without one, the first fit chooses it and later ones keep it."""

    def __init__(self, settings: TrainingSettings, code: Code, say: Progress) -> None:
        self._recipe, self._serving, self._code, self._say = settings.recipe, settings.serving, code, say
        self._leaderboard: Leaderboard | None = None
        estimator = build_estimator(code, settings.recipe) if settings.recipe.estimator else None
        self._is_classifier = None if estimator is None else is_classifier(estimator)
        self._unchecked_targets = list(settings.recipe.target)
        self.prepare = load_prepare(code, settings.recipe)
        self.parameters = parameters_of(estimator)
        # After `prepare`, a pipeline names the prepared columns and not the table's.
        self.picked_columns = None if self.prepare else named_columns(estimator)

    def fit(
        self, rows: pd.DataFrame, features: Sequence[str], split: RowSplit, weights: Values | None = None
    ) -> FittedInMemory:
        """Fits a new estimator on rows as a `Dataset` has them: with their target, and time or group."""
        recipe, rows = self._recipe, rows.reset_index(drop=True)
        estimator = build_estimator(self._code, recipe) if recipe.estimator else None
        labels = rows[recipe.target[0]] if len(recipe.target) == 1 and self._has_classes(rows) else None
        rule = FoldRule.of(rows, split, labels)
        self.refuse_leaks(rows, features, split)
        if estimator is None:
            estimator = self._choose(rows[list(features)], rows[recipe.target[0]], weights, rule)
        typed = as_fitted(rows[list(features)], as_categories=not self.prepare and not is_pipeline(estimator))
        sample, served = typed(rows), estimator
        if labels is not None and _needs_numbered_classes(estimator, labels):
            served = NumberedClasses(estimator, positive_last(labels, self._serving.positive))
        with validating(served, rule):
            _fit(served, self._prepared(sample), rows, recipe, weights)
        choice = {LEADERBOARD: self._leaderboard.to_json()} if self._leaderboard else {}
        return FittedInMemory(
            estimator=served,
            sample=sample,
            typed=typed,
            parameters=parameters_of(estimator, fitted=True) | choice,
            libraries=library_versions(estimator),
        )

    def _has_classes(self, rows: pd.DataFrame) -> bool:
        if self._is_classifier is None:
            self._is_classifier = task_of(rows[self._recipe.target[0]], self._recipe) == "classification"
        return self._is_classifier

    def refuse_leaks(self, rows: pd.DataFrame, features: Sequence[str], split: RowSplit) -> None:
        """Stops if a feature gives the label away. Only the first call looks, so a refit does not."""
        while self._unchecked_targets:
            target = rows[self._unchecked_targets.pop()]
            has_classes = self._has_classes(rows) or target.dtype.kind not in "iuf"
            rule = FoldRule.of(rows, split, target if has_classes else None)
            refuse_leaks(rows[list(features)], target, rule, self._recipe.allow_leaks)

    def _choose(
        self, features: pd.DataFrame, target: pd.Series, weights: Values | None, rule: FoldRule
    ) -> Any:
        problem = problem_of(features, "regression" if rule.classes is None else "classification")
        if self._leaderboard is None:
            if unused := [name for name in features if name not in problem.columns]:
                self._say(f"Leaving out what is constant, or text that hardly repeats: {', '.join(unused)}")
            # Reasons add up to a model's raw score, which a calibrator hides.
            trials, may_calibrate = self._recipe.trials, not self._serving.reasons
            self._leaderboard = choose(
                problem,
                features,
                target,
                weights,
                rule,
                trials=trials,
                may_calibrate=may_calibrate,
                say=self._say,
            )
            self._say(f"Chose {self._leaderboard.winner.candidate.description}")
        self._leaderboard = replace(self._leaderboard, problem=problem)
        if self._leaderboard.winner.candidate.log == "log" and target.min() == 0:
            self._leaderboard = self._leaderboard.allowing_zeros()  # The refit's rows have the first zeros.
        return self._leaderboard.winner.candidate.build(problem)

    def _prepared(self, sample: pd.DataFrame) -> Any:
        try:
            return self.prepare(sample.copy()) if self.prepare else sample
        except Exception as error:  # It is the user's own code.
            raise InsituError(
                f"{self._recipe.prepare} failed: {type(error).__name__}: {error}. "
                f"Its columns were: {', '.join(sample.columns)}."
            ) from None


def as_fitted(features: pd.DataFrame, as_categories: bool) -> Callable[[pd.DataFrame], pd.DataFrame]:
    """Returns a function that gives rows the types of training. Boosters take text only as categories."""
    names = list(features.columns)
    types: dict[str, Any] = dict.fromkeys(features.select_dtypes("float"), "float64")
    if as_categories:
        types |= dict.fromkeys(features.select_dtypes(exclude=["number", "bool", "datetime"]), "category")
    return lambda rows: rows[names].astype(types)


def _needs_numbered_classes(estimator: Any, labels: pd.Series) -> bool:
    """XGBoost takes only the classes 0, 1, 2..., and a scorer such as `f1` looks for the class 1."""
    classes = sorted(labels.unique().tolist())
    if classes == list(range(len(classes))):
        return False
    parts = list(held_by(estimator, set()))
    scorings = [vars(part).get("scoring") for part in parts]
    scorers = [
        each for one in scorings for each in (one.values() if isinstance(one, dict) else np.ravel([one]))
    ]
    asks_for_one = len(classes) == 2 and any(str(scorer) in _SCORERS_OF_CLASS_ONE for scorer in scorers)
    return asks_for_one or any(class_key(part).startswith("xgboost.") for part in parts)


def _fit(
    estimator: Any, inputs: pd.DataFrame, rows: pd.DataFrame, recipe: Recipe, weights: Values | None
) -> None:
    target = list(recipe.target)
    truth = [rows[target if target[1:] else target[0]]] if target else []
    try:
        if weights is not None:
            fit_weighted(estimator, weights, inputs, *truth)
        else:
            estimator.fit(inputs, *truth)
    except (InsituError, MemoryError):
        raise
    except Exception as error:  # every library has its own
        remedy = _remedy(str(error), pd.DataFrame(inputs).rename(columns=str), bool(target))
        raise fit_failure(recipe, error, remedy) from None


def _remedy(message: str, inputs: pd.DataFrame, has_target: bool) -> str:
    gaps = list(inputs.columns[inputs.isna().any()])
    texts = list(inputs.select_dtypes(exclude=["number", "bool"]))
    if "NaN" in message and gaps:
        return f"These columns have NULLs: {', '.join(gaps)}. Add an imputer, or fill them in SQL."
    if "time" in message.lower() and (times := list(inputs.select_dtypes("datetime"))):
        return (
            f"These columns are times: {', '.join(times)}. Derive numbers from them, in SQL or in `prepare`."
        )
    if "string" in message and texts:
        return f"These columns are text: {', '.join(texts)}. Encode them, or list them under `exclude`."
    if "enable_metadata_routing" in message:
        return "This wrapper passes weights on only by metadata routing. Set that up in the estimator's file."
    if not has_target:
        return "If it learns from labels, name their column as `target` under `train`."
    return f"Its features were: {', '.join(inputs.columns)}. Correct the estimator or the training input."
