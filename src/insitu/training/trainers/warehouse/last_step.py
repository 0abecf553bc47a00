"""What the model at the end of a pipeline is fitted on, whichever library it is from."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import _safe_indexing

from insitu.errors import InsituError, UnsupportedError
from insitu.ir import Const, Input, Label, Level, Node
from insitu.ir.evaluate import Values
from insitu.ir.functions import lookup
from insitu.readers.sklearn.arrays import library_is_at_least
from insitu.readers.step import Step
from insitu.training.estimator import is_classifier
from insitu.training.labels import positive_last
from insitu.training.rows import SAMPLE_WEIGHT, Progress
from insitu.training.trainers.warehouse.pipelines import PipelineFitter, StepInput, cannot_fit, split_pipeline
from insitu.training.trainers.warehouse.stored_rows import StoredRows

Typed = Callable[[pd.DataFrame], pd.DataFrame]


@dataclass(frozen=True, kw_only=True)
class LastStep:
    """The `rows`, and the columns that are `given` to the `model` at `path` by the fitted `transformers`.

    `raw_sample` holds the sample's own columns, and `sample_weights` undoes the way in which it was drawn.
    `typed` turns such rows into the pipeline's input. `classes` is empty for a regressor.
    """

    model: Any
    rows: StoredRows
    path: tuple[str, ...]
    transformers: list[Any]
    typed: Typed
    given: StepInput
    reader: Step
    raw_sample: pd.DataFrame
    sample_weights: Values
    classes: Values
    say: Progress

    def outcome(self) -> Node:
        """Returns the target, or the position of its class from 0."""
        if len(self.classes):
            return self._by_class(np.arange(len(self.classes)))
        return Input(self.rows.target)

    def weight(self) -> Node:
        """Returns the user's weight, times the model's `class_weight`."""
        weight = Input(self.rows.weight) if self.rows.weight else Const(1.0)
        by_class = self.class_weights()
        return weight if by_class is None else weight * self._by_class(by_class)

    def class_weights(self) -> Values | None:
        wanted = getattr(self.model, "class_weight", None) if len(self.classes) else None
        if wanted != "balanced":
            return (
                None
                if wanted is None
                else np.array([wanted.get(label, 1) for label in self.classes.tolist()])
            )
        # LightGBM balances the rows, as scikit-learn did until it came to balance their weights.
        weighted = type(self.model).__module__.startswith("sklearn") and library_is_at_least(1, 7)
        totals = self.rows.class_totals(weighted).to_numpy()
        return np.asarray(totals.sum() / len(totals) / totals)

    def _by_class(self, values: Values) -> Node:
        target = Input(self.rows.target)
        keys: Any = tuple(map(str if self.rows.is_text(target) else float, self.classes))
        return lookup(Level((target,), keys), dict(enumerate(values, 1)), default=0)

    def fit_on_a_few_rows(self, numbered: bool = False) -> None:
        """Lets the library check its settings and the target's range, and note its columns and classes."""
        outcomes = np.arange(len(self.classes)) if numbered else self.classes
        if not len(outcomes):
            (extent,) = self.rows.extents([self.outcome()])
            outcomes = np.array([extent.high, extent.low])
        count = 2 * len(outcomes)
        some = np.resize(np.arange(min(count, len(self.raw_sample))), count)
        self.model.fit(_safe_indexing(self.given.sample, some), np.resize(outcomes, count))

    def cannot_fit(self, cause: str) -> UnsupportedError:
        return cannot_fit(self.path, self.model, cause)


def last_step_of(
    estimator: Any,
    rows: StoredRows,
    sample: pd.DataFrame,
    typed: Typed,
    positive: Label | None,
    say: Progress,
) -> LastStep:
    """Fits all the steps before the last, in place."""
    transformers, path, model = split_pipeline(estimator)
    classes, fitter = _classes(model, rows), PipelineFitter(rows, typed(sample))
    # XGBoost is given numbers for the classes, and `scale_pos_weight` is about the number 1.
    is_numbered = hasattr(model, "get_xgb_params") and len(classes) == 2 and classes.tolist() != [0, 1]
    if is_numbered and positive_last(sample[rows.target], positive)[-1] == classes[0]:
        classes = classes[::-1]
    given = fitter.first_input
    for step_path, step in transformers:
        given = fitter.fit_transform(step_path, step, given)
    return LastStep(
        model=model,
        rows=rows,
        path=path,
        transformers=[step for _, step in transformers],
        typed=typed,
        given=given,
        reader=replace(fitter.reader, path=path, class_name=type(model).__name__),
        raw_sample=sample,
        sample_weights=sample[SAMPLE_WEIGHT].to_numpy() if SAMPLE_WEIGHT in sample else np.ones(len(sample)),
        classes=classes,
        say=say,
    )


def _classes(model: Any, rows: StoredRows) -> Values:
    """Returns the classes of the training rows in the library's order, or none for a regressor."""
    if is_classifier(model):
        return np.asarray(rows.class_totals(weighted=False).index)
    if rows.is_text(Input(rows.target)):
        raise InsituError(
            f"The target '{rows.target}' is text, and {type(model).__name__} predicts numbers. "
            "Use a classifier, or cast the column in SQL."
        )
    return np.array([])
