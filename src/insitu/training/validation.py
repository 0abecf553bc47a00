"""Gives an estimator the validation rows that it asks for, chosen by the hold-out's rule.

Searches and ensembles get folds. A booster that stops early becomes, for the time of the fit, a subclass that
keeps the last fold of its rows back. It then gets them as the steps before it have prepared them.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from inspect import signature
from typing import Any

import numpy as np

from insitu.readers.extras import require
from insitu.training.estimator import held_by
from insitu.training.folds import FoldRule, RuleSplitter, splitter_for

_STOPPING_SETTINGS = {
    "xgboost": ("early_stopping_rounds",),
    "lightgbm": ("early_stopping_round", "early_stopping_rounds", "early_stopping", "n_iter_no_change"),
    "catboost": ("early_stopping_rounds", "od_wait", "od_pval", "od_type", "use_best_model"),
}
_COUNT_SETTINGS = ("n_estimators", "max_iter", "iterations", "num_iterations", "num_boost_round", "num_trees")
_AUTOMATIC_STOPPING_ROWS = 10_000  # From here on, scikit-learn's boosters stop early by default.


@contextmanager
def validating(estimator: Any, rule: FoldRule) -> Iterator[None]:
    """Makes a fit inside this block follow the rule. Nothing of it stays in the fitted estimator."""
    for model in list(held_by(estimator, set())):
        if "cv" in vars(model) and (splitter := splitter_for(model, rule)):
            model.cv = splitter
        if _needs_rows(model, rule):
            model.__class__ = _keeping_rows_back(type(model), rule)
    with warnings.catch_warnings():
        # LightGBM 4.7 asks for `eval_y` instead, but does not encode the labels that it is given there.
        warnings.filterwarnings("ignore", "The argument 'eval_set' is deprecated")
        yield
    for part in list(held_by(estimator, set())):
        if isinstance(splitter := vars(part).get("cv"), RuleSplitter):
            part.cv = splitter.given
        if original := vars(type(part)).get("_unvalidated_class"):
            part.__class__ = original


def _library(model: Any) -> str | None:
    modules = (cls.__module__.partition(".")[0] for cls in type(model).__mro__)
    return next((module for module in modules if module in _STOPPING_SETTINGS), None)


def _needs_rows(model: Any, rule: FoldRule) -> bool:
    """A search may turn stopping on, so every booster gets the subclass, and its own fit decides."""
    # scikit-learn draws its own rows at random, which is right where they are independent.
    takes_rows = type(model).__name__.startswith("HistGradientBoosting") and not rule.rows_are_independent
    return hasattr(model, "fit") and (
        bool(_library(model)) or (takes_rows and "X_val" in signature(model.fit).parameters)
    )


def _stops_early(model: Any, rows: int) -> bool:
    settings = model.get_params()
    if library := _library(model):
        callbacks = [type(callback).__name__ for callback in settings.get("callbacks") or ()]
        return any(map(settings.get, _STOPPING_SETTINGS[library])) or "EarlyStopping" in callbacks
    is_on = rows > _AUTOMATIC_STOPPING_ROWS if model.early_stopping == "auto" else model.early_stopping
    return bool(is_on and model.validation_fraction)


def _keeping_rows_back(original: Any, rule: FoldRule) -> type:
    from sklearn.utils import _safe_indexing

    def fit(self: Any, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Any:
        if "eval_set" in params or not _stops_early(self, len(y)):
            return original.fit(self, X, y, sample_weight=sample_weight, **params)
        fitted, validated = list(RuleSplitter(rule, given=None, covering=False).split(X, y))[-1]
        if rule.classes is not None:  # A library cannot validate on a class that it was not fitted on.
            is_new = ~np.isin(np.asarray(y)[validated], np.asarray(y)[fitted])
            fitted, validated = np.concatenate([fitted, validated[is_new]]), validated[~is_new]
        fitted_on, kept_back = (
            [None if data is None else _safe_indexing(data, rows) for data in (X, y, sample_weight)]
            for rows in (fitted, validated)
        )
        stopped = self if rule.times is None else deepcopy(self)
        arguments = _as_arguments(self, *kept_back)
        original.fit(stopped, *fitted_on[:2], sample_weight=fitted_on[2], **arguments, **params)
        if stopped is self:
            return self
        # The rows that were kept back are the latest, which the model must not miss.
        self.set_params(**_settings_to_repeat(stopped))
        return original.fit(self, X, y, sample_weight=sample_weight, **params)

    return type(original.__name__, (original,), {"fit": fit, "_unvalidated_class": original})


def _settings_to_repeat(stopped: Any) -> dict[str, Any]:
    """Returns the settings under which a booster grows as many trees as this one did, with no validation."""
    settings, library = stopped.get_params(), _library(stopped)
    counts = [name for name in _COUNT_SETTINGS if settings.get(name)] or ["n_estimators"]
    others: dict[str, Any]
    match library:
        case "xgboost":
            callbacks = [each for each in stopped.callbacks or () if type(each).__name__ != "EarlyStopping"]
            rounds, others = (
                stopped.best_iteration + 1,
                {"early_stopping_rounds": None, "callbacks": callbacks or None},
            )
        case "lightgbm":
            rounds = stopped.best_iteration_ or stopped.n_iter_
            others = {name: None for name in _STOPPING_SETTINGS[library] if name in settings}
        case "catboost":
            # Its default rate of learning depends on the number of trees.
            rounds, others = stopped.tree_count_, {"use_best_model": False}
            others |= {} if "eta" in settings else {"learning_rate": stopped.learning_rate_}
        case _:
            rounds, others = stopped.n_iter_, {"early_stopping": False}
    return dict.fromkeys(counts, rounds) | others


def _as_arguments(model: Any, X: Any, y: Any, weights: Any) -> dict[str, Any]:
    """Returns the validation rows as the library's `fit` takes them."""
    listed = None if weights is None else [weights]
    match _library(model):
        case "xgboost":
            return {"eval_set": [(X, y)], "sample_weight_eval_set": listed, "verbose": False}
        case "lightgbm":
            return {"eval_set": [(X, y)], "eval_sample_weight": listed}
        case "catboost":
            categories = model.get_params().get("cat_features")
            return {"eval_set": require("catboost").Pool(X, y, weight=weights, cat_features=categories)}
    return {"X_val": X, "y_val": y, "sample_weight_val": weights}
