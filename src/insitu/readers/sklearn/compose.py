"""Steps that arrange other steps: Pipeline, ColumnTransformer, FeatureUnion and plain wrappers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from insitu.errors import UnsupportedError
from insitu.readers.later_refusals import refusals_after
from insitu.readers.sklearn.arrays import pick, side_by_side, stored, unchecked_floats
from insitu.readers.sklearn.fitted import SEARCHES, gives_data_frames, pipeline_steps
from insitu.readers.sklearn.targets import labels_of
from insitu.readers.step import Result, Step, class_key, each_or_refuse
from insitu.readers.values import Frame, Prediction

Steps = Sequence[tuple[str, Any]]


def transform_pipeline(pipeline: Any, frame: Frame, step: Step) -> Frame:
    return _through(pipeline_steps(pipeline), frame, step, lambda frame, _: frame)


def predict_pipeline(pipeline: Any, frame: Frame, step: Step) -> Prediction:
    steps = pipeline_steps(pipeline)
    if not steps:
        step.refuse("it has no step that predicts", "End the pipeline with a fitted model")
    name, predictor = steps[-1]
    return _through(
        steps[:-1], frame, step, lambda frame, step: step.predict(predictor, frame, name), steps[-1:]
    )


def _through(
    steps: Steps, frame: Frame, step: Step, finish: Callable[[Frame, Step], Result], last: Steps = ()
) -> Result:
    """Reads the steps, and then calls `finish`, which reads `last`. A refusal names the later faults too."""
    for position, (name, transformer) in enumerate(steps):
        try:
            frame = step.transform(transformer, frame, name)
        except UnsupportedError as refusal:
            rest = steps[position + 1 :]
            later = refusals_after(
                getattr(transformer, "transform", None),
                frame,
                step,
                partial(_through, rest, finish=finish, last=last),
            )
            later = list(_without_readers([*rest, *last], step)) if later is None else later
            raise UnsupportedError("\n".join([str(refusal), *later])) from refusal.__cause__
    return finish(frame, step)


def _without_readers(steps: Sequence[tuple[Any, ...]], step: Step) -> Iterator[str]:
    for name, estimator, *_ in steps:
        if isinstance(estimator, str | None):
            continue
        inner = step.entered(estimator, name)
        if not (step.reading.transformer_for(estimator) or step.reading.predictor_for(estimator)):
            yield str(inner.no_reader(estimator))
        for members in ("steps", "transformers_", "transformer_list"):
            yield from _without_readers(getattr(estimator, members, ()), inner)


def read_column_transformer(columns: Any, frame: Frame, step: Step) -> Frame:
    parts = [
        (name, transformer, replace(pick(frame, positions), is_column=isinstance(chosen, str | int)))
        for name, transformer, chosen in columns.transformers_
        if transformer != "drop" and len(positions := columns._transformer_to_input_indices[name])
    ]
    return _join(columns, _read_blocks(columns, parts, step), sparse=bool(columns.sparse_output_))


def read_feature_union(union: Any, frame: Frame, step: Step) -> Frame:
    parts = [
        (name, transformer, frame) for name, transformer in union.transformer_list if transformer != "drop"
    ]
    blocks = _read_blocks(union, parts, step)
    return _join(union, blocks, sparse=any(block.sparse for block in blocks))


def _read_blocks(parent: Any, parts: Sequence[tuple[str, Any, Frame]], step: Step) -> list[Frame]:
    return each_or_refuse(partial(_read_block, parent, *part, step) for part in parts)


def _read_block(parent: Any, name: str, transformer: Any, frame: Frame, step: Step) -> Frame:
    block = frame if transformer == "passthrough" else step.transform(transformer, frame, name)
    if (weight := (parent.transformer_weights or {}).get(name)) is not None:
        block = _weighted(block, weight, step)
    if not getattr(parent, "verbose_feature_names_out", True):
        return block
    return block.holding(replace(feature, name=f"{name}__{feature.name}") for feature in block)


def _weighted(block: Frame, weight: Any, step: Step) -> Frame:
    if np.ndim(weight):
        step.refuse(
            "a transformer's weight is not a single number", "Scale the columns in a step of their own"
        )
    unchecked_floats(block, step)
    if block.sparse and weight == 0:
        step.reading.stored_zeros = True
    features = []
    for feature in block:
        # NumPy's rules decide: a Python number takes on the column's type, a NumPy double does not.
        dtype = np.result_type("float64" if feature.dtype == "object" else feature.dtype, weight)
        features.append(replace(feature, node=feature.node * float(dtype.type(weight)), dtype=dtype.name))
    return stored(block.holding(features))


def _join(parent: Any, blocks: list[Frame], *, sparse: bool) -> Frame:
    named = not sparse and gives_data_frames(parent) and all(block.named for block in blocks)
    return side_by_side(blocks, named=named, sparse=sparse)


def _inner(wrapper: Any) -> Any:
    return wrapper.best_estimator_ if class_key(wrapper) in SEARCHES else wrapper.estimator


def predict_wrapped(wrapper: Any, frame: Frame, step: Step) -> Prediction:
    """A search or a FrozenEstimator answers with the model that it holds."""
    return step.predict(_inner(wrapper), frame)


def predict_numbered_classes(wrapper: Any, frame: Frame, step: Step) -> Prediction:
    """Training's wrapper gives their labels back to the classes 0, 1, 2... of the model that it holds."""
    inner = step.predict(wrapper.estimator, frame)
    return replace(inner, targets=(replace(inner.targets[0], labels=labels_of(wrapper.classes_, step)),))


def transform_wrapped(wrapper: Any, frame: Frame, step: Step) -> Frame:
    return step.transform(_inner(wrapper), frame)
