"""Fits the user's pipeline on every row, from aggregates that the warehouse computes."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from insitu.errors import InsituError
from insitu.ir import Input
from insitu.model import Model
from insitu.model.profile import ColumnProfile
from insitu.model.rounding import rounded_outwards
from insitu.model.scorer import Scorer
from insitu.readers.boosters.categories import with_categories
from insitu.readers.step import class_key
from insitu.training.columns import own_features
from insitu.training.dataset import read_dataset
from insitu.training.estimator import Code, build_estimator, fit_failure, is_classifier, is_pipeline
from insitu.training.fitting import FittedInMemory, as_fitted
from insitu.training.groups import fit_groups
from insitu.training.holdout import TRAINED_ON, RowSplit
from insitu.training.labels import Precedent
from insitu.training.memory import row_capacity
from insitu.training.numbered_classes import NumberedClasses
from insitu.training.parameters import library_versions, parameters_of
from insitu.training.rows import Progress, TrainingRows
from insitu.training.sampling import columns_read, draw_sample
from insitu.training.scratch import ScratchTables
from insitu.training.settings import TrainingSettings
from insitu.training.trainers.in_memory import MOST_SAMPLED_CLASSES, InMemoryTrainer
from insitu.training.trainers.interface import Fit
from insitu.training.trainers.warehouse import boosters, linear
from insitu.training.trainers.warehouse.last_step import Typed, last_step_of
from insitu.training.trainers.warehouse.pipelines import cannot_fit, refuse_unsupported, split_pipeline
from insitu.training.trainers.warehouse.stored_rows import Extent, StoredRows

SAMPLE_ROWS = 50_000
# A batch of a booster's rows gets this part of the budget, and its matrix the rest.
_BATCHES_IN_MEMORY = 8
# Each batch is a scan of the stored rows.
_MOST_BATCHES = 200


class WarehouseTrainer(InMemoryTrainer):
    """The trainer for `fit: warehouse`.

    It reads a sample of a fixed size, as the trainer in memory would. That gives the profile, the check
    against the library and the solver's start, and the fitted values do not depend on it.
    """

    def __init__(self, settings: TrainingSettings, code: Code, say: Progress) -> None:
        super().__init__(settings, code, say)
        self._code, self._extents = code, dict[str, Extent]()
        transformers, path, model = split_pipeline(self._estimator)
        for step_path, step in transformers:
            refuse_unsupported(step_path, step)
        self._is_booster = class_key(model) in boosters.BOOSTERS
        if not self._is_booster and class_key(model) not in linear.LINEAR_MODELS:
            known = sorted(name.partition(".")[2] for name in linear.LINEAR_MODELS | boosters.BOOSTERS)
            raise cannot_fit(path, model, f"only these models can be fitted there: {', '.join(known)}")
        if setting := (boosters if self._is_booster else linear).unsupported_setting(model):
            raise cannot_fit(path, model, f"{setting}={model.get_params()[setting]!r} is not supported there")

    def draw(self, rows: TrainingRows, scratch: ScratchTables) -> TrainingRows:
        recipe, self._scratch = self._settings.recipe, scratch
        self._capacity = row_capacity(rows.table, columns_read(rows, recipe), recipe, self._estimator)
        return self._with_sample(rows)

    def fingerprint(self, rows: TrainingRows) -> str:
        """Adds up a hash of each row. A new release of the engine may hash otherwise, and train again."""
        table, split, recipe = rows.table, rows.split, self._settings.recipe
        names = [*columns_read(rows, recipe), *split.by, *filter(None, [split.time, split.column])]
        total = f"SUM(MOD({table.quick_hash(names)}, 1000000007)) AS total"
        select = f"{table.selecting([], 'COUNT(*) AS size', total)} WHERE {table.labelled(recipe.target)}"
        found = [str(value) for value in table.first_row(select)]
        return hashlib.sha256(repr([names, split.description, found]).encode()).hexdigest()[:16]

    def fit(self, rows: TrainingRows, before: Precedent) -> Fit:
        fit = super().fit(rows, before)
        parameters = {name: value for name, value in fit.parameters.items() if name != "sample"}
        return replace(fit, parameters=parameters | {"fit": "warehouse"}, training_rows=self._fitted_rows)

    def _fitted(self, rows: TrainingRows) -> FittedInMemory:
        recipe, sample = self._settings.recipe, self._read(rows).train
        features = own_features(rows.features, recipe, self.picked_columns)
        self._fitter.refuse_leaks(sample, features, rows.split)
        with self._scratch.scope():
            stored = self._stored(rows)
            self._say(f"Fitting on {stored.count:,} rows in the warehouse")
            numbers = [each.name for each in stored.inputs if each.kind == "number" and each.name in features]
            self._extents = dict(zip(numbers, stored.extents(list(map(Input, numbers))), strict=True))
            with_gaps = [name for name, extent in self._extents.items() if extent.present < stored.count]
            whole_types = sample[features].astype(dict.fromkeys(with_gaps, "float64"))
            fitted = self._fit(stored, sample, _as_all_rows(stored, whole_types, self._estimator), self._say)
            self._fitted_rows, self._common_columns = stored.count, stored.columns_of_common_levels()
            if not (by := self._by(rows)):
                return fitted
            counts = stored.group_counts(by, by_class=is_classifier(self._estimator))
            return fit_groups(fitted, by, sample, counts, partial(self._fit_group, rows, stored, fitted, by))

    def _fit_group(
        self, rows: TrainingRows, stored: StoredRows, shared: FittedInMemory, by: str, group: Any
    ) -> Any:
        self._say(f"Fitting the {by} {group}")
        every_row = RowSplit(side=str(TRAINED_ON), description="none", is_whole=True)
        with self._scratch.scope():
            own = replace(rows, table=stored.of_group(by, group), split=every_row)
            own = self._with_sample(own)
            sample = read_dataset(own, self._settings, _quiet).train
            return self._fit(self._stored(own), sample, shared.typed, _quiet).estimator

    def _with_sample(self, rows: TrainingRows) -> TrainingRows:
        size = min(self._capacity, SAMPLE_ROWS)
        sample = draw_sample(rows, self._settings.recipe, self._scratch, size, self._most_classes())
        return replace(rows, sample=sample)

    def _stored(self, rows: TrainingRows) -> StoredRows:
        batches = (
            math.ceil(rows.table.count() * _BATCHES_IN_MEMORY / self._capacity) if self._is_booster else 0
        )
        return StoredRows(rows, self._settings.recipe, self._scratch, min(batches, _MOST_BATCHES))

    def _fit(self, rows: StoredRows, sample: pd.DataFrame, typed: Typed, say: Progress) -> FittedInMemory:
        recipe = self._settings.recipe
        estimator = build_estimator(self._code, recipe)
        try:
            last = last_step_of(estimator, rows, sample, typed, self._settings.serving.positive, say)
            if self._is_booster:
                boosters.fit_booster(last, recipe.memory)
            else:
                linear.fit_linear(last)
        except (InsituError, MemoryError):
            raise
        except Exception as error:  # Every library has its own, and so has every dbt session.
            raise fit_failure(recipe, error, "Correct the estimator or the training input.") from None
        return FittedInMemory(
            estimator=_with_labels(estimator, last.classes),
            sample=typed(sample),
            typed=typed,
            parameters=parameters_of(estimator),
            libraries=library_versions(estimator),
        )

    def _most_classes(self) -> int:
        """The estimator never sees the sample's weights, so any classifier's may keep rare classes."""
        return MOST_SAMPLED_CLASSES * is_classifier(self._estimator)

    def _allowed_identifiers(self) -> Sequence[str]:
        """The sample makes a level look rare that many rows of the whole table share."""
        return [*super()._allowed_identifiers(), *self._common_columns]

    def _compiled(self, fitted: FittedInMemory, rows: TrainingRows) -> Scorer:
        """Widens the sample's profile, or the guards would warn of rows that the model was fitted on."""
        model = super()._compiled(fitted, rows)
        if isinstance(model, Model) and (profile := model.profile):
            inputs = {
                name: _widened(summary, self._extents.get(name), self._fitted_rows)
                for name, summary in profile.inputs.items()
            }
            model.profile = replace(profile, inputs=inputs)
        return model


def _quiet(_: str) -> None:
    """Shows no progress."""


def _as_all_rows(rows: StoredRows, sample: pd.DataFrame, estimator: Any) -> Typed:
    """Is like `as_fitted`, but a bare booster's categories are those of all the rows."""
    typed, categories = as_fitted(sample, as_categories=False), {}
    for position, name in enumerate(sample.columns):
        if not is_pipeline(estimator) and rows.is_text(Input(name)):
            categories[position] = rows.level_counts(Input(name)).index.dropna().sort_values()
    return lambda frame: with_categories(typed(frame), categories) if categories else typed(frame)


def _with_labels(estimator: Any, classes: Any) -> Any:
    """Gives their labels back to classes that were fitted as 0, 1, 2..."""
    if not len(classes) or repr(estimator.classes_.tolist()) == repr(classes.tolist()):
        return estimator
    labelled = NumberedClasses(estimator, classes.tolist())
    labelled.classes_ = classes
    return labelled


def _widened(summary: ColumnProfile, extent: Extent | None, rows: int) -> ColumnProfile:
    if extent is None:
        return summary
    if extent.present < rows and not summary.nulls:
        summary = replace(summary, rows=summary.rows + 1, nulls=1)
    spread = extent.high - extent.low
    if summary.low is None or summary.high is None or not math.isfinite(spread):
        return summary
    low = summary.low if summary.low <= extent.low else rounded_outwards(extent.low, -1, spread)
    high = summary.high if summary.high >= extent.high else rounded_outwards(extent.high, 1, spread)
    return replace(summary, low=low, high=high)
