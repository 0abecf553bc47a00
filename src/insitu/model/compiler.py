"""From a fitted estimator or a file to a `Model`."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from insitu.errors import InsituError, ModelFileError, TooLargeError
from insitu.frames import Table, read_columns
from insitu.model import saved_model
from insitu.model.compiled import Model
from insitu.model.float32_evidence import refuse_if_fitted_on_float32
from insitu.model.library import Library
from insitu.model.privacy import refuse_identifiers, with_unlisted_levels_marked
from insitu.model.self_check import check_on_made_up_rows, check_on_sample
from insitu.readers import boosters
from insitu.readers.files import MAX_FILE_BYTES, open_model_file
from insitu.readers.releases import naming_both_releases
from insitu.readers.sklearn import PerGroup
from insitu.readers.whole_model import read_model


def compile(
    model: Any,
    sample: Any = None,
    *,
    prepare: Callable[[Any], Any] | None = None,
    by: str | None = None,
    trust: bool = False,
    allow_identifiers: Sequence[str] | str = (),
) -> Model:
    """Compile a fitted estimator, pipeline or booster, or the model in a file.

    `sample` is training rows as a pandas, polars or Arrow table. It gives the input types and the profile
    that guards and drift use. With `by`, `model` maps each value of that column to its own model.
    `prepare` is pandas code that ran before the estimator; `sample` and the SQL then take the raw rows.
    Pickle and joblib files run code when read, so they need `trust=True`. `allow_identifiers` names the
    columns whose near-unique text, such as e-mail addresses, the model may store.

        model = insitu.compile(pipeline, sample=X_train)
        model.sql("customers", dialect="duckdb", keep=["customer_id"])
    """
    if isinstance(model, Mapping) != (by is not None):
        raise InsituError(
            'One model per group takes a mapping and a column: compile({"north": a}, by="region").'
        )
    allowed = [allow_identifiers] if isinstance(allow_identifiers, str) else list(allow_identifiers)
    if by is not None:
        return _compile(PerGroup(by, model), sample, prepare, allowed)
    if not isinstance(model, str | os.PathLike):
        return _compile(model, sample, prepare, allowed)
    if _holds_saved_model(path := Path(model)):
        return _compile(load(path), sample, prepare, allowed)
    with naming_both_releases(path):
        return _compile(open_model_file(path, trust), sample, prepare, allowed)


def _compile(
    model: Any, sample: Any, prepare: Callable[[Any], Any] | None, allowed_identifiers: Sequence[str]
) -> Model:
    if prepare is not None and (isinstance(model, Model) or sample is None or not Table(sample).is_frame):
        raise InsituError("`prepare` needs the fitted estimator, and a data frame of raw rows as `sample`.")
    if isinstance(model, Model):
        return model if sample is None else model.with_profile(sample)
    try:
        return _read_and_check(model, sample, prepare, allowed_identifiers)
    except MemoryError:
        raise TooLargeError(
            f"There is too little memory to compile {describe(model)}. Pass fewer rows as `sample`, or give "
            "the model fewer columns, for example with the encoder's min_frequency or max_categories."
        ) from None


def _read_and_check(
    model: Any, sample: Any, prepare: Callable[[Any], Any] | None, allowed_identifiers: Sequence[str]
) -> Model:
    read = read_model(model, sample, prepare=prepare)
    names = [column.name for column in read.columns]
    columns = None if sample is None else read_columns(Table(sample, names), read.graph.inputs)[0]
    refuse_identifiers(read, columns, allowed_identifiers)
    graph = with_unlisted_levels_marked(read, columns)
    library = Library(model, names, read.methods, read.preparation)
    compiled = Model(graph, read.task, describe(model), read.reading.float32, library=library)
    if sample is None:
        refuse_if_fitted_on_float32(model, read)
        if not read.reading.is_tested:
            check_on_made_up_rows(compiled, read)
        return compiled
    profiled = compiled.with_profile(sample)
    if not boosters.is_file(model):  # Its library may be absent, or too old for it.
        check_on_sample(profiled, sample)
    return profiled


def load(path: str | os.PathLike[str]) -> Model:
    """Read a model written by `Model.save`. This runs no code from the file."""
    try:
        text = Path(path).read_bytes()
    except OSError as error:
        raise ModelFileError(f"Cannot read the model {path}: {error.strerror}. Check the path.") from None
    return Model.from_json(text, str(path))


def _holds_saved_model(path: Path) -> bool:
    """Whatever is wrong with the path, `open_model_file` says."""
    try:
        is_readable = path.is_file() and path.stat().st_size <= MAX_FILE_BYTES
        content = path.read_bytes() if is_readable else b""
    except OSError:
        return False
    return b"{" in content[:20] and saved_model.is_saved_model(content)


def describe(model: Any) -> str:
    """Returns the class names of a model's steps."""
    model = model.estimator if type(model).__name__ == "NumberedClasses" else model
    steps = [step for _, step in getattr(model, "steps", ()) if not isinstance(step, str | None)]
    return " > ".join(type(step).__name__ for step in steps or [model])
