"""Fetches the rows, or a sample of them, and fits the estimator on this machine."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from insitu.ir import Label
from insitu.model import Model
from insitu.model.profile import SCORED_ROWS
from insitu.model.scorer import Scorer
from insitu.scoring.runtimes import runtime_named
from insitu.scoring.runtimes.interface import FittedEstimator
from insitu.training.columns import own_features
from insitu.training.comparison import Measured, measure_together
from insitu.training.dataset import Dataset, read_dataset
from insitu.training.estimator import Code, build_estimator
from insitu.training.fitting import FittedInMemory, Fitter
from insitu.training.groups import fit_groups
from insitu.training.holdout import HELD_OUT
from insitu.training.input_table import as_frame
from insitu.training.labels import Precedent, choose_classes, keep_cluster_numbers
from insitu.training.memory import row_capacity
from insitu.training.rows import Progress, TrainingRows
from insitu.training.sampling import columns_read, draw_sample
from insitu.training.scratch import ScratchTables
from insitu.training.settings import TrainingSettings
from insitu.training.trainers.interface import Fit
from insitu.training.weights import can_undo_sampling
from insitu.training.whole_holdout import measure_whole_holdout

# Fewer rows would make a noisier reference for drift than the training rows do.
_LEAST_PROFILED_ROWS = 200
# Enough to show overfitting, without scoring a large input again.
_MEASURED_TRAINING_ROWS = 20_000
# A target with more values is not taken for classes. Where no estimator says that they are, the bar is lower.
MOST_SAMPLED_CLASSES, _MOST_GUESSED_CLASSES = 1_000, 20


class InMemoryTrainer:
    """The trainer for any estimator with scikit-learn's interface. Past the budget, it fits a sample."""

    def __init__(self, settings: TrainingSettings, code: Code, say: Progress) -> None:
        self._settings, self._say, self._fitter = settings, say, Fitter(settings, code, say)
        self._estimator = build_estimator(code, settings.recipe) if settings.recipe.estimator else None
        self._fetched: tuple[TrainingRows, Dataset] | None = None
        self.parameters, self.picked_columns = self._fitter.parameters, self._fitter.picked_columns

    def draw(self, rows: TrainingRows, scratch: ScratchTables) -> TrainingRows:
        recipe, self._scratch = self._settings.recipe, scratch
        size = row_capacity(rows.table, columns_read(rows, recipe), recipe, self._estimator)
        if not (sample := draw_sample(rows, recipe, scratch, size, self._most_classes())):
            return rows
        self._say(f"Drew {sample.record['description']}. To fit on more, raise `memory` under `train`")
        return replace(rows, table=sample.table, sample=sample)

    def fingerprint(self, rows: TrainingRows) -> str:
        return self._read(rows).fingerprint

    def fit(self, rows: TrainingRows, before: Precedent) -> Fit:
        data, fitted = self._read(rows), self._fitted(rows)
        # The check reads only the columns that the model uses, and the library wants all that it was given.
        typed, first = fitted.typed, data.train[rows.features].iloc[0].to_dict()

        def as_fitted(features: Any) -> pd.DataFrame:
            frame = as_frame(features)
            return typed(frame.assign(**{name: value for name, value in first.items() if name not in frame}))

        return Fit(
            model=self._scorer(fitted, rows, before),
            parameters=fitted.parameters | ({"sample": rows.sample.record} if rows.sample else {}),
            libraries=fitted.libraries,
            training_rows=len(data.train),
            as_fitted=as_fitted,
        )

    def measure(self, model: Scorer, rows: TrainingRows, side: int) -> Measured:
        # A model that runs in Python has no SQL, and is measured on the sample's part of the hold-out.
        if rows.sample and side == HELD_OUT and rows.target and isinstance(model, Model):
            return measure_whole_holdout(model, rows, self._settings, self._scratch)
        data = self._read(rows)
        some = min(len(data.train), _MEASURED_TRAINING_ROWS)
        measured = data.holdout if side == HELD_OUT else data.train.sample(some, random_state=0)
        return measure_together([model], measured, self._settings, data.weights(measured))[0]

    def _fitted(self, rows: TrainingRows) -> FittedInMemory:
        data, recipe = self._read(rows), self._settings.recipe
        held_out = "" if rows.split.is_whole else f", with {len(data.holdout):,} held out"
        self._say(f"Fitting on {len(data.train):,} rows{held_out}")
        features = own_features(rows.features, recipe, self.picked_columns)
        shared = self._fitter.fit(data.train, features, rows.split, data.weights(data.train))
        if not (by := self._by(rows)):
            return shared
        # Every group gets the categories of all rows, since one table of rows is scored by all the models.
        typed = data.train.astype(shared.sample.dtypes.to_dict())
        positions = data.train.groupby(by).indices

        def fit(group: Any) -> Any:
            own = typed.take(positions[group])
            return self._fitter.fit(own, features, rows.split, data.weights(own)).estimator

        classes = data.train[recipe.target[0]] if hasattr(shared.estimator, "classes_") else 0
        labelled = pd.DataFrame({"group": data.train[by], "label": classes})
        return fit_groups(shared, by, data.train, labelled.value_counts().unstack(fill_value=0), fit)

    def _by(self, rows: TrainingRows) -> str | None:
        """Returns the column of `by` as the features spell it."""
        wanted = (self._settings.recipe.by or "").lower()
        return next((name for name in rows.features if name.lower() == wanted), None)

    def _most_classes(self) -> int:
        """Returns how many classes a sample may treat apart, or 0 if it must draw all rows alike."""
        if self._estimator is None:
            return _MOST_GUESSED_CLASSES
        return MOST_SAMPLED_CLASSES * can_undo_sampling(self._estimator)

    def _scorer(self, fitted: FittedInMemory, rows: TrainingRows, before: Precedent) -> Scorer:
        data, recipe, serving = self._read(rows), self._settings.recipe, self._settings.serving
        model, runtime = self._compiled(fitted, rows), runtime_named(serving.runtime, serving)

        def count(target: int, label: Label) -> int:
            return int((data.train[recipe.target[target]] == label).sum())

        classes = choose_classes(model, serving.positive, before, count)
        return runtime.relabel(model, {**classes, **keep_cluster_numbers(model, before, rows.table)})

    def _compiled(self, fitted: FittedInMemory, rows: TrainingRows) -> Scorer:
        data, serving = self._read(rows), self._settings.serving
        # Many models are surer of their training rows than of any others, so drift would see a change in all.
        unseen = data.holdout if len(data.holdout) >= _LEAST_PROFILED_ROWS else data.train
        unseen = unseen.loc[data.typical(unseen), data.features]
        unseen = unseen.sample(min(len(unseen), SCORED_ROWS), random_state=0)
        # Drift is judged against the profile, so it must not show the sample's surplus of rare classes.
        is_typical = data.typical(data.train)
        sample = fitted.sample if is_typical.all() else fitted.sample[is_typical]
        return runtime_named(serving.runtime, serving).from_estimator(
            FittedEstimator(
                fitted.estimator, sample, unseen, self._allowed_identifiers(), self._fitter.prepare
            )
        )

    def _allowed_identifiers(self) -> Sequence[str]:
        return self._settings.recipe.allow_identifiers

    def _read(self, rows: TrainingRows) -> Dataset:
        if self._fetched is None or self._fetched[0] is not rows:
            self._fetched = None  # The earlier rows are freed before the new ones arrive.
            self._fetched = rows, read_dataset(rows, self._settings, self._say)
        return self._fetched[1]
