"""Fits the steps of a pipeline one after another, each on the SQL that the compiler writes for those before.

A small sample passes through the same steps in the library. It gives each step the names and types of its
columns, and no statistic.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import _safe_indexing

from insitu.errors import UnsupportedError
from insitu.frames import Table
from insitu.ir import Input
from insitu.readers import sklearn as readers
from insitu.readers.sklearn.arrays import pick
from insitu.readers.step import Reading, Step, class_key
from insitu.readers.values import Feature, Frame
from insitu.readers.whole_model import PREDICTORS, TRANSFORMERS
from insitu.training.trainers.warehouse.stored_rows import StoredRows
from insitu.training.trainers.warehouse.transformers import FITTERS, STATELESS, unsupported_setting

_PIPELINE, _COLUMNS, _UNION = "sklearn.Pipeline", "sklearn.ColumnTransformer", "sklearn.FeatureUnion"


@dataclass(frozen=True)
class StepInput:
    """The columns that a step receives: as the compiler's `frame`, and as the library has the `sample`."""

    frame: Frame
    sample: Any


def cannot_fit(path: Sequence[str], step: Any, cause: str) -> UnsupportedError:
    place = f"step '{' > '.join(path)}' ({type(step).__name__})" if path else type(step).__name__
    return UnsupportedError(
        f"Cannot fit {place} in the warehouse: {cause}. Change it, or take `fit: warehouse` out to fit on a "
        "sample."
    )


def split_pipeline(estimator: Any) -> tuple[list[tuple[tuple[str, ...], Any]], tuple[str, ...], Any]:
    """Returns the transformers with their paths, and then the path of the last step and that step."""
    transformers, path = [], tuple[str, ...]()
    while class_key(estimator) == _PIPELINE:
        *before, (last, estimator) = estimator.steps
        transformers += [((*path, name), step) for name, step in before if not isinstance(step, str | None)]
        path = (*path, last)
    return transformers, path, estimator


def refuse_unsupported(path: tuple[str, ...], step: Any) -> None:
    """Raises an error that names the first transformer which aggregates cannot fit."""
    key = class_key(step)
    if key in (_PIPELINE, _COLUMNS, _UNION):
        for name, inner in _members(step):
            refuse_unsupported((*path, name), inner)
    elif key not in FITTERS and key not in STATELESS:
        known = ", ".join(name.removeprefix("sklearn.") for name in sorted([*FITTERS, *STATELESS]))
        raise cannot_fit(path, step, f"only these transformers can be fitted there: {known}")
    elif key in FITTERS and (setting := unsupported_setting(step)):
        raise cannot_fit(path, step, f"{setting}={getattr(step, setting)!r} is not supported there")


def _members(step: Any) -> Iterator[tuple[str, Any]]:
    listed = getattr(step, "steps", None) or getattr(step, "transformers", None) or step.transformer_list
    for name, inner, *_ in [*listed, ("remainder", getattr(step, "remainder", None))]:
        if not isinstance(inner, str | None):
            yield name, inner


class PipelineFitter:
    """Fits transformers in place. `reader.reading.checks` gathers the rows that they would refuse."""

    def __init__(self, rows: StoredRows, sample: pd.DataFrame) -> None:
        reading = Reading(TRANSFORMERS, PREDICTORS, readers.check_fitted, readers.OWN_TRANSFORMER, sample)
        reading.table = table = Table(sample)
        self._rows, self.reader = rows, Step(reading)
        features = (Feature(name, Input(name), table.dtype(name)) for name in table.names)
        self.first_input = StepInput(Frame(tuple(features), named=True), sample)

    def fit_transform(self, path: tuple[str, ...], step: Any, given: StepInput) -> StepInput:
        self._fit(path, step, given)
        frame = replace(self.reader, path=path[:-1]).transform(step, given.frame, path[-1])
        return StepInput(frame, step.transform(given.sample))

    def _fit(self, path: tuple[str, ...], step: Any, given: StepInput) -> None:
        key = class_key(step)
        if key == _PIPELINE:
            members = list(_members(step))
            for name, inner in members[:-1]:
                given = self.fit_transform((*path, name), inner, given)
            for name, inner in members[-1:]:
                self._fit((*path, name), inner, given)
        elif key == _UNION:
            for name, inner in _members(step):
                self._fit((*path, name), inner, given)
        elif key == _COLUMNS:
            self._fit_columns(path, step, given)
        elif key in FITTERS:
            takes_text = key.endswith(("Encoder", "Indicator")) or getattr(step, "strategy", "") in (
                "most_frequent",
                "constant",
            )
            texts = [feature.name for feature in given.frame if self._rows.is_text(feature.node)]
            if texts and not takes_text:
                raise cannot_fit(path, step, f"it needs numbers, and {texts[0]} is text")
            FITTERS[key](step, given.frame.nodes, self._rows, partial(_fit_on_columns, step, given.sample))
        else:
            step.fit(given.sample)

    def _fit_columns(self, path: tuple[str, ...], columns: Any, given: StepInput) -> None:
        """Fits each branch, and lets the ColumnTransformer do its own bookkeeping with them frozen."""
        own = {"transformers": columns.transformers, "remainder": columns.remainder}
        branches = dict(_members(columns))

        def swapped(replacements: dict[str, Any]) -> dict[str, Any]:
            listed = [
                (name, replacements.get(name, step), chosen) for name, step, chosen in own["transformers"]
            ]
            return {"transformers": listed, "remainder": replacements.get("remainder", own["remainder"])}

        idle = clone(columns).set_params(**swapped(dict.fromkeys(branches, "drop")), n_jobs=None)
        positions, fitted = idle.fit(given.sample)._transformer_to_input_indices, {}
        for name, step in branches.items():
            if len(chosen := positions[name]):
                fitted[name] = clone(step)
                part = StepInput(
                    pick(given.frame, chosen), _safe_indexing(given.sample, list(chosen), axis=1)
                )
                self._fit((*path, name), fitted[name], part)
        columns.set_params(**swapped({name: FrozenEstimator(step) for name, step in fitted.items()}))
        columns.fit(given.sample).set_params(**own)
        columns.transformers_ = [
            (name, fitted.get(name, step), at) for name, step, at in columns.transformers_
        ]


def _fit_on_columns(step: Any, sample: Any, columns: Sequence[Sequence[Any]]) -> None:
    """Fits on these values, held as the sample is. Integers that have a gap or a fraction become doubles."""
    length, is_frame = max(map(len, columns)), isinstance(sample, pd.DataFrame)
    made_up = {}
    for number, values in enumerate(columns):
        dtype = sample.dtypes.iloc[number] if is_frame else sample.dtype
        series = pd.Series(np.resize(np.array(values, dtype=object), length), dtype=object)
        is_exact = dtype.kind not in "biu" or all(float(value).is_integer() for value in values)
        made_up[number] = series.astype(dtype if is_exact else "float64")
    frame = pd.DataFrame(made_up)
    step.fit(frame.set_axis(sample.columns, axis=1) if is_frame else frame.to_numpy())
