"""Fits the estimator on rows that are in memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from insitu.errors import InsituError
from insitu.ir.evaluate import Values
from insitu.training.estimator import Code, build_estimator, is_pipeline, load_prepare, named_columns
from insitu.training.holdout import RowSplit
from insitu.training.parameters import library_versions, parameters_of
from insitu.training.rows import Progress
from insitu.training.settings import Recipe, TrainingSettings
from insitu.training.weights import fit_weighted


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
    """Fits the estimator of one model. Every call of `fit` starts from a new estimator."""

    def __init__(self, settings: TrainingSettings, code: Code, say: Progress) -> None:
        self._recipe, self._code, self._say = settings.recipe, code, say
        estimator = build_estimator(code, settings.recipe)
        self.prepare = load_prepare(code, settings.recipe)
        self.parameters = parameters_of(estimator)
        # After `prepare`, a pipeline names the prepared columns and not the table's.
        self.picked_columns = None if self.prepare else named_columns(estimator)

    def fit(
        self, rows: pd.DataFrame, features: Sequence[str], split: RowSplit, weights: Values | None
    ) -> FittedInMemory:
        """Fits on rows as a `Dataset` has them: with their target, weight, and time or group."""
        estimator = build_estimator(self._code, self._recipe)
        typed = as_fitted(rows[list(features)], as_categories=not self.prepare and not is_pipeline(estimator))
        sample = typed(rows)
        _fit(estimator, self._prepared(sample), rows, self._recipe, weights)
        return FittedInMemory(
            estimator=estimator,
            sample=sample,
            typed=typed,
            parameters=parameters_of(estimator, fitted=True),
            libraries=library_versions(estimator),
        )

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
        cause = str(error).strip().partition("\n")[0]
        raise InsituError(
            f"{recipe.estimator} could not be fitted: {type(error).__name__}: {cause}\n"
            f"{_remedy(str(error), pd.DataFrame(inputs).rename(columns=str), bool(target))}"
        ) from None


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
