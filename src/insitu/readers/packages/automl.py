"""FLAML's AutoML: its own preprocessing, and then the best model that it found."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from insitu.ir import Choice, Level
from insitu.ir.functions import lookup_from_table
from insitu.readers.sklearn.targets import labels_of
from insitu.readers.step import Step
from insitu.readers.values import Feature, Frame, Prediction

# The wrappers whose `model` is a plain estimator.
LEARNERS = (
    *(
        "CatBoostEstimator",
        "ElasticNetEstimator",
        "ExtraTreesEstimator",
        "LassoLarsEstimator",
        "LGBMEstimator",
    ),
    *("LRL1Classifier", "LRL2Classifier", "RandomForestEstimator", "SGDEstimator"),
    *("XGBoostLimitDepthEstimator", "XGBoostSklearnEstimator"),
)
# FLAML's category for a gap, and for a level that training did not have.
_NO_LEVEL = "__NAN__"
_ORDINAL_OF_1970 = 719_163


def read_automl(automl: Any, frame: Frame, step: Step) -> Prediction:
    if (learner := getattr(automl, "_trained_estimator", None)) is None:
        step.refuse("it is not fitted", "Call fit, with enough time for one model")
    if (task := automl._state.task.name) not in ("binary", "multiclass", "classification", "regression"):
        step.refuse(f"its task is {task}", "Use it for classification or regression")
    if automl._transformer and frame.named:
        frame = _prepared(automl._transformer, frame, step)
    prediction = step.predict(learner, frame, automl.best_estimator)
    if not automl._label_transformer:
        return prediction
    (target,), classes = prediction.targets, labels_of(automl.classes_, step)
    labels = tuple(classes[int(number)] for number in target.labels or ())
    return replace(prediction, targets=(replace(target, labels=labels),))


def read_learner(learner: Any, frame: Frame, step: Step) -> Prediction:
    if any(parent.__name__ == "SKLearnEstimator" for parent in type(learner).__mro__):
        frame = frame.holding(map(_as_code, frame))
    if hasattr(learner, "normalizer"):
        frame = step.transform(learner.normalizer, frame, "normalizer")
    return step.predict(learner.model, frame)


def _as_code(feature: Feature) -> Feature:
    is_category = feature.dtype == "category" and isinstance(feature.node, Choice)
    return Feature(feature.name, feature.node.args[0], "int8") if is_category else feature


def _prepared(transformer: Any, frame: Frame, step: Step) -> Frame:
    features = {feature.name: feature for feature in frame}
    for name in transformer._datetime_columns:
        features |= {feature.name: feature for feature in _time_parts(features[str(name)], step)}
    if absent := [
        n for n in (*transformer._cat_columns, *transformer._num_columns) if str(n) not in features
    ]:
        step.refuse(f"it reads the column {absent[0]!r}, which it does not receive", "Add it to `sample`")
    encoder: Any = getattr(transformer, "_ordinal_encoder", None)
    if transformer._cat_columns and encoder is None:
        step.refuse(
            "its categories are numbered anew for each batch of rows", "Fit it with FLAML 2.8 or later"
        )
    prepared = [
        _as_category(features[str(name)], encoder.categories_[at].tolist(), step)
        for at, name in enumerate(transformer._cat_columns)
    ]
    if numbers := [features[str(name)] for name in transformer._num_columns]:
        filled = step.transform(transformer.transformer, Frame(tuple(numbers), named=True), "imputer")
        prepared += [replace(new, name=old.name) for old, new in zip(numbers, filled, strict=True)]
    return Frame(tuple(prepared), named=True)


def _as_category(feature: Feature, categories: list[Any], step: Step) -> Feature:
    if not all(isinstance(category, str) for category in categories):
        step.refuse(
            f"the categories of {feature.name} are not all text", "Cast the column to text or numbers"
        )
    texts = tuple(dict.fromkeys([*categories, _NO_LEVEL]))
    codes = np.array([*range(len(categories)), *[texts.index(_NO_LEVEL)] * 2], dtype=np.float64)
    code = lookup_from_table(Level((feature.node,), tuple(categories)), codes)
    return Feature(feature.name, Choice((code,), texts), "category")


def _time_parts(feature: Feature, step: Step) -> Frame:
    import pandas as pd

    from insitu.readers.tracing.trace import trace

    def parts(pandas: Any, times: Any) -> Any:
        names = ("year", "month", "day", "hour", "minute", "second", "dayofweek", "dayofyear", "quarter")
        days = (times.dt.tz_localize(None) - pd.Timestamp(0)).dt.days
        columns = {f"{name}_{feature.name}": getattr(times.dt, name) for name in names}
        return pandas.DataFrame({**columns, feature.name: days + _ORDINAL_OF_1970})

    return trace(
        partial(parts, pd), Frame((feature,), named=True, is_column=True), step, restated=parts
    ).frame
