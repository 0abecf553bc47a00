"""skrub's TableVectorizer and Cleaner, whose steps have a transformer for each column, and its scaler."""

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from insitu.ir import Choice, Const, Level, Node, TextOp, op
from insitu.ir.functions import MISSING, lookup, lookup_from_table
from insitu.readers.sklearn.arrays import pick, stored, unchecked_floats
from insitu.readers.sklearn.fitted import as_fitted
from insitu.readers.step import Step, Transformer, each_or_refuse
from insitu.readers.values import Feature, Frame


def read_table_vectorizer(vectorizer: Any, frame: Frame, step: Step) -> Frame:
    if not hasattr(vectorizer, "_pipeline"):
        step.refuse("it is not fitted", "Call fit before compiling")
    if step.reading.table is None:
        step.refuse("what it does depends on the columns' types", "Pass training rows as `sample`")
    (_, checker), *stages = vectorizer._pipeline.steps
    frame = _named(as_fitted(checker, frame, step), checker.feature_names_out_)
    for _, stage in stages:
        blocks = each_or_refuse(partial(_read_column, stage, feature, step) for feature in frame)
        frame = _named(frame.holding(feature for block in blocks for feature in block), stage.all_outputs_)
    return frame


def _read_column(stage: Any, feature: Feature, step: Step) -> Frame:
    column = Frame((feature,), named=True)
    if (transformer := stage.transformers_.get(feature.name)) is None:
        return column
    takes_series = hasattr(transformer, "__single_column_transformer__")
    return step.transform(transformer, replace(column, is_column=takes_series), feature.name)


def _named(frame: Frame, names: list[str]) -> Frame:
    return Frame(tuple(replace(each, name=name) for each, name in zip(frame, names, strict=True)), named=True)


def _restated(code: Callable[[Any, Any, Any], Any]) -> Transformer:
    """Makes a reader from `code(pandas, transformer, column)`, which is confirmed against skrub's own."""

    def read(transformer: Any, frame: Frame, step: Step) -> Frame:
        from insitu.readers.tracing.trace import trace

        return trace(
            transformer.transform, frame, step, restated=lambda pd, x: code(pd, transformer, x)
        ).frame

    return read


def _holds_text(frame: Frame, step: Step) -> bool:
    from insitu.readers.tracing.trial_rows import trial_columns
    from insitu.readers.tracing.values import kind_of

    return frame.nodes[0].gives_text or kind_of(trial_columns(frame, step)["0"]) == "text"


def _read_null_strings(cleaner: Any, frame: Frame, step: Step) -> Frame:
    """Blank text, and words such as `N/A`, become missing."""
    from insitu.readers.tracing.patterns import ANY_WHITESPACE

    if not _holds_text(frame, step):
        return frame
    text, words = frame.nodes[0], tuple(dict.fromkeys(cleaner.null_strings_))
    is_word = lookup(Level((text,), words), dict.fromkeys(range(1, len(words) + 1), 1), default=0)
    is_null = op("or", is_word, TextOp((text,), "matches", (f"^{ANY_WHITESPACE}*$",)))
    return frame.map(lambda _: TextOp((is_null, Choice((Const(0.0),), ()), text), "choose"))


def _read_to_float(converter: Any, frame: Frame, step: Step) -> Frame:
    if frame.features[0].dtype not in ("object", "category"):
        return unchecked_floats(frame, step, "float32")
    if getattr(converter, "parentheses", False):
        step.refuse("it reads numbers in parentheses", "Convert the column upstream")
    return _restated(_as_float)(converter, frame, step)


def _as_float(pd: Any, converter: Any, column: Any) -> Any:
    if getattr(converter, "_needs_str_replace", False):
        column = column.str.replace(converter._thousand, "") if converter._thousand else column
        column = column.str.replace(converter.decimal, ".")
    return pd.to_numeric(column, errors="coerce").astype("float32")


def _read_to_text(converter: Any, frame: Frame, step: Step) -> Frame:
    if _holds_text(frame, step):
        return frame
    return _restated(lambda _, __, column: column.astype(str).where(column.notna()))(converter, frame, step)


def _read_to_category(_: Any, frame: Frame, __: Step) -> Frame:
    return frame.holding(replace(feature, dtype="category", pandas_dtype=None) for feature in frame)


def _read_to_time(converter: Any, frame: Frame, step: Step) -> Frame:
    if type(converter.output_dtype_).__module__.startswith("polars"):
        # The check runs on pandas, whatever kind of frame it was fitted on.
        converter, zone = copy.copy(converter), converter.output_time_zone_
        converter.output_dtype_ = f"datetime64[us, {zone}]" if zone else "datetime64[us]"
    return _restated(_as_time)(converter, frame, step)


def _as_time(pd: Any, converter: Any, column: Any) -> Any:
    is_time = column.dtype.kind == "M"
    return column if is_time else pd.to_datetime(column, format=converter.format_, errors="coerce")


def _read_time_parts(encoder: Any, frame: Frame, step: Step) -> Frame:
    plain = copy.copy(encoder)
    plain._periodic_encoders = {}
    parts = dict(zip(encoder.extracted_features_, _restated(_time_parts)(plain, frame, step), strict=True))
    periodic = {
        name: encoder._periodic_encoders[name] for name in parts if name in encoder._periodic_encoders
    }
    curves = [each for name, curve in periodic.items() for each in _tabulated_curves(curve, parts[name])]
    return Frame((*(part for name, part in parts.items() if name not in periodic), *curves), named=True)


def _tabulated_curves(encoder: Any, part: Feature) -> list[Feature]:
    """A part of a time is a small whole number, so the encoder is asked for its curves at every one."""
    import pandas as pd

    values = range(encoder.period + 2)
    level = Level((part.node,), tuple(map(float, values)))
    return [
        Feature(name, lookup_from_table(level, np.append(curve, [np.nan, np.nan])))
        for name, curve in encoder.transform(pd.Series(values)).items()
    ]


def _time_parts(pd: Any, encoder: Any, column: Any) -> Any:
    def part(name: str) -> Any:
        if name == "total_seconds":
            return (
                column - pd.Timestamp(0, tz="UTC" if getattr(column.dtype, "tz", None) else None)
            ).dt.total_seconds()
        return column.dt.day_of_week + 1 if name == "weekday" else getattr(column.dt, name)

    return pd.DataFrame({name: part(name).astype("float32") for name in encoder.extracted_features_})


def read_squashing_scaler(scaler: Any, frame: Frame, step: Step) -> Frame:
    """Scales each column in one of three ways, and then squashes it smoothly into a range."""
    frame, most = unchecked_floats(frame, step), float(scaler.max_absolute_value)
    finite = frame.map(lambda x: op("if", op("abs", x) < np.inf, x, MISSING))
    scaled = dict(enumerate(finite.map(lambda x: x * 0)))
    if len(robust := np.flatnonzero(scaler.robust_cols_)):
        scaled |= zip(robust, step.transform(scaler.robust_scaler_, pick(finite, robust)), strict=True)
    if len(narrow := np.flatnonzero(scaler.minmax_cols_)):
        centred = stored(pick(finite, narrow).map(Node.__sub__, scaler.minmax_scaler_.median_))
        scaled |= zip(narrow, stored(centred.map(Node.__mul__, scaler.minmax_scaler_.scale_)), strict=True)
    values = result = frame.holding(scaled.values())
    # Each of these results is rounded if the columns are float32.
    for change in (lambda x: x / most, lambda x: x * x, lambda x: 1 + x, lambda x: op("sqrt", x)):
        result = stored(result.map(change))
    return stored(
        values.map(
            lambda x, spread, raw: op("if", raw >= np.inf, most, op("if", raw <= -np.inf, -most, x / spread)),
            result.nodes,
            frame.nodes,
        )
    )


def _refuse_embedding(_: Any, __: Frame, step: Step) -> Frame:
    step.refuse(
        "this encoder of skrub has no exact SQL",
        "Give the TableVectorizer another `high_cardinality`, such as TargetEncoder() or "
        'OneHotEncoder(min_frequency=20, handle_unknown="infrequent_if_exist", sparse_output=False)',
    )


# The steps inside, by their class names.
COLUMN_READERS: dict[str, Transformer] = {
    "CleanCategories": _read_to_text,
    "CleanNullStrings": _read_null_strings,
    "DatetimeEncoder": _read_time_parts,
    "Drop": lambda _, frame, __: frame.holding(()),
    "DropUninformative": lambda dropper, frame, _: frame.holding(()) if dropper.drop_ else frame,
    "DurationToFloat": _restated(lambda _, __, column: column.dt.total_seconds()),
    "PassThrough": lambda _, frame, __: frame,
    "ToCategorical": _read_to_category,
    "ToDatetime": _read_to_time,
    "ToFloat": _read_to_float,
    "ToStr": _read_to_text,
    **dict.fromkeys(("GapEncoder", "MinHashEncoder", "StringEncoder", "TextEncoder"), _refuse_embedding),
}
