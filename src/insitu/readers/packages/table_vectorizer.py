"""skrub's TableVectorizer and Cleaner: pipelines in which each step has a transformer for each column."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from insitu.ir import Choice, Const, Level, TextOp, op
from insitu.ir.functions import lookup
from insitu.readers.sklearn.arrays import unchecked_floats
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


def _as_time(pd: Any, converter: Any, column: Any) -> Any:
    return (
        column
        if column.dtype.kind == "M"
        else pd.to_datetime(column, format=converter.format_, errors="coerce")
    )


def _read_time_parts(encoder: Any, frame: Frame, step: Step) -> Frame:
    if encoder._periodic_encoders:
        step.refuse("it has a `periodic_encoding`", "Leave that out, or put a SplineTransformer after it")
    return _restated(_time_parts)(encoder, frame, step)


def _time_parts(pd: Any, encoder: Any, column: Any) -> Any:
    def part(name: str) -> Any:
        if name == "total_seconds":
            return (
                column - pd.Timestamp(0, tz="UTC" if getattr(column.dtype, "tz", None) else None)
            ).dt.total_seconds()
        return column.dt.day_of_week + 1 if name == "weekday" else getattr(column.dt, name)

    return pd.DataFrame({name: part(name).astype("float32") for name in encoder.extracted_features_})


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
    "ToDatetime": _restated(_as_time),
    "ToFloat": _read_to_float,
    "ToStr": _read_to_text,
    **dict.fromkeys(("GapEncoder", "MinHashEncoder", "StringEncoder", "TextEncoder"), _refuse_embedding),
}
