"""Trains XGBoost and LightGBM on every row, by streaming batches into the library's own compact matrix.

That matrix holds each value as the number of its bin, in about a byte. The libraries read their input several
times to build it, so each batch is fetched and transformed once, and waits in a temporary file.
"""

import math
import pickle
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from insitu.errors import TooLargeError
from insitu.frames import dense
from insitu.ir.evaluate import Values
from insitu.training.trainers.warehouse.last_step import LastStep
from insitu.training.trainers.warehouse.spark import spark_session, train_on_spark

BOOSTERS = {
    f"{prefix}{task}" for prefix in ("xgboost.XGB", "lightgbm.LGBM") for task in ("Classifier", "Regressor")
}
# Beside its bins, a row has a label and a weight, and for each class a score, a gradient and a curvature.
_BYTES_PER_VALUE, _BYTES_PER_ROW, _BYTES_PER_ROW_AND_CLASS = 4, 32, 20
_DENSE_ROWS = 4_096


@dataclass(frozen=True)
class Batches:
    """The transformed features in files, with the outcomes and weights of each file's rows."""

    files: Sequence[Path]
    outcomes: Sequence[Values]
    weights: Sequence[Values] | None

    def features(self, number: int) -> Any:
        return pickle.loads(self.files[number].read_bytes())  # This process wrote it, in a private folder.


def unsupported_setting(model: Any) -> str | None:
    settings = model.get_params()
    unsupported = {
        **{name: value for name, value in settings.items() if name.startswith("early_stopping")},
        "objective": callable(settings["objective"]),
        "booster": settings.get("booster") == "gblinear",
        "tree_method": settings.get("tree_method") in ("exact", "approx"),
    }
    return next((name for name, is_set in unsupported.items() if is_set), None)


def fit_booster(last: LastStep, memory: int) -> None:
    """Fits in place. XGBoost gets its classes as 0, 1, 2..., since it takes no others."""
    model = last.model
    is_xgboost, rounds = hasattr(model, "get_xgb_params"), model.n_estimators
    last.rows.refuse_rows_that_fail(last.reader.reading.checks)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # This fit is only for the library's checks and bookkeeping.
        model.set_params(n_estimators=1)
        last.fit_on_a_few_rows(numbered=is_xgboost)
    model.set_params(n_estimators=rounds)
    if is_xgboost and (session := spark_session(last.rows.table.relation)):
        model._Booster = train_on_spark(model, last, session)
        return
    _refuse_too_large(last, memory)
    with TemporaryDirectory(prefix="insitu-") as folder:
        batches = _fetched(last, Path(folder))
        last.say(f"Training {type(model).__name__}")
        model._Booster = (_train_xgboost if is_xgboost else _train_lightgbm)(model, batches)


def _refuse_too_large(last: LastStep, memory: int) -> None:
    sample, classes = last.given.sample, len(last.classes)
    values = sample.nnz / sample.shape[0] if hasattr(sample, "nnz") else sample.shape[1]
    size = (
        _BYTES_PER_VALUE * values
        + _BYTES_PER_ROW
        + _BYTES_PER_ROW_AND_CLASS * (classes if classes > 2 else 1)
    )
    if (needed := size * last.rows.count) > memory:
        raise TooLargeError(
            f"Boosted trees on all {last.rows.count:,} training rows need about "
            f"{math.ceil(needed / 10**6):,}MB, and `memory` is {memory / 10**6:,.0f}MB. Raise that under "
            "`train`, or take `fit: warehouse` out to fit on a sample."
        )


def _fetched(last: LastStep, folder: Path) -> Batches:
    rows, by_class = last.rows, last.class_weights()
    files, outcomes, weights = list[Path](), [], []
    last.say(f"Reading {rows.count:,} rows in batches")
    for batch in rows.batches():
        features = reduce(lambda data, step: step.transform(data), last.transformers, last.typed(batch))
        files.append(folder / str(len(files)))
        files[-1].write_bytes(pickle.dumps(features))
        truth = batch[rows.target]
        outcomes.append(pd.Index(last.classes).get_indexer(truth) if len(last.classes) else truth.to_numpy())
        weight = pd.to_numeric(batch[rows.weight]).to_numpy() if rows.weight else 1
        weights.append(np.asarray(weight * (1 if by_class is None else by_class[outcomes[-1]]), np.float32))
        outcomes[-1] = outcomes[-1].astype(np.float32)
    return Batches(files, outcomes, weights if rows.weight or by_class is not None else None)


def _train_xgboost(model: Any, batches: Batches) -> Any:
    import xgboost

    class Reader(xgboost.DataIter):
        number = 0

        def next(self, input_data: Callable[..., None]) -> bool:
            if (number := self.number) == len(batches.files):
                return False
            weights = batches.weights and batches.weights[number]
            input_data(data=batches.features(number), label=batches.outcomes[number], weight=weights)
            self.number += 1
            return True

        def reset(self) -> None:
            self.number = 0

    matrix = xgboost.QuantileDMatrix(
        Reader(),
        missing=model.missing,
        nthread=model.n_jobs,
        max_bin=model.max_bin,
        enable_categorical=model.enable_categorical,
    )
    if (feature_weights := getattr(model, "feature_weights", None)) is not None:
        matrix.set_info(feature_weights=feature_weights)
    classes = {"num_class": model.n_classes_} if getattr(model, "n_classes_", 0) > 2 else {}
    settings = model.get_xgb_params() | classes
    return xgboost.train(settings, matrix, model.get_num_boosting_rounds(), callbacks=model.callbacks)


def _train_lightgbm(model: Any, batches: Batches) -> Any:
    import lightgbm

    loaded = lru_cache(1)(lambda number: _with_codes(batches.features(number)))

    @lru_cache(1)
    def dense_rows(number: int, start: int) -> Values:
        return np.asarray(dense(loaded(number)[start : start + _DENSE_ROWS]), np.float64)

    class Reader(lightgbm.Sequence):
        batch_size = _DENSE_ROWS

        def __init__(self, number: int) -> None:
            self.number = number

        def __len__(self) -> int:
            return len(batches.outcomes[self.number])

        def __getitem__(self, at: Any) -> Values:
            if isinstance(at, slice):
                return dense_rows(self.number, at.start)[: at.stop - at.start]
            return np.asarray(dense_rows(self.number, at - at % _DENSE_ROWS)[at % _DENSE_ROWS])

    first, trial = batches.features(0), model.booster_
    kinds = first.dtypes if isinstance(first, pd.DataFrame) else []
    settings = {name: value for name, value in trial.params.items() if name != "categorical_column"}
    settings["num_iterations"] = model.n_estimators
    data = lightgbm.Dataset(
        list(map(Reader, range(len(batches.files)))),
        np.concatenate(batches.outcomes),
        weight=batches.weights and np.concatenate(batches.weights),
        feature_name=trial.feature_name(),
        categorical_feature=[number for number, kind in enumerate(kinds) if kind == "category"],
        params=settings,
    )
    booster = lightgbm.train(settings, data)
    booster.pandas_categorical = trial.pandas_categorical
    return booster


def _with_codes(features: Any) -> Any:
    """Returns rows that can be sliced, in which a category is its code and a gap is NaN."""
    if not isinstance(features, pd.DataFrame):
        return features.tocsr() if hasattr(features, "tocsr") else features
    codes = {name: features[name].cat.codes for name in features.select_dtypes("category")}
    return features.assign(**{name: code.where(code >= 0) for name, code in codes.items()}).to_numpy(
        "float64"
    )
