"""Every class that insitu reads, and the way from a fitted model to its graph."""

import numbers
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np

from insitu.errors import InsituError, UnsupportedError
from insitu.frames import Table, is_sparse
from insitu.ir import Column, Graph, Input, Level, Node, Output, Trees, rewrite, walk
from insitu.ir.consistency import check_consistency, text_inputs
from insitu.ir.graph import ColumnKind, Task
from insitu.ir.terms import Terms
from insitu.readers import boosters, packages, sklearn
from insitu.readers.later_refusals import refusals_after
from insitu.readers.outputs import Method, feature_outputs, margin_outputs, prediction_outputs
from insitu.readers.preparation import Preparation, prepared_for_names, read_preparation
from insitu.readers.step import Reading, Step
from insitu.readers.values import Feature, Frame

TRANSFORMERS = {**sklearn.TRANSFORMERS, **packages.TRANSFORMERS}
PREDICTORS = {**sklearn.PREDICTORS, **boosters.PREDICTORS, **packages.PREDICTORS}


@dataclass(frozen=True)
class ReadModel:
    """`columns` are all that the model was fitted on; `methods` tell where the library gives each output."""

    graph: Graph
    task: Task
    columns: Frame
    methods: dict[str, Method]
    reading: Reading
    preparation: Preparation | None = None


def read_model(
    model: Any,
    sample: Any = None,
    assumed_dtype: str = "float64",
    prepare: Callable[[Any], Any] | None = None,
) -> ReadModel:
    """Reads a fitted model. Columns that no sample shows are taken to be of `assumed_dtype`."""
    reading = Reading(TRANSFORMERS, PREDICTORS, sklearn.check_fitted, sklearn.OWN_TRANSFORMER, sample)
    step = Step(reading, class_name=type(model).__name__)
    raw, table = _input_frame(None if prepare else model, step, assumed_dtype)
    frame, preparation, reading.table = raw, None, table
    if prepare is not None:
        known = sklearn.input_columns(model, Table(prepared_for_names(prepare, sample)).names)
        try:
            frame, preparation = read_preparation(
                prepare, known if isinstance(known, list) else None, raw, step
            )
        except UnsupportedError as refusal:
            read = Step.transform if _is_transformer(model, reading) else Step.predict
            later = refusals_after(prepare, raw, step, lambda frame, step: read(step, model, frame))
            raise UnsupportedError("\n".join([str(refusal), *(later or ())])) from None
    margins: list[Output] = []
    if _is_transformer(model, reading):
        task: Task = "transformation"
        outputs = features = feature_outputs(step.transform(model, frame))
        methods = {output.name: Method("transform", column=n) for n, output in enumerate(outputs)}
    else:
        prediction = step.predict(model, frame)
        task, margins = prediction.task, margin_outputs(prediction)
        outputs, methods = prediction_outputs(prediction)
        features = feature_outputs(reading.prepared or frame)
    graph = Graph((), tuple(outputs), tuple(reading.checks), tuple(features), tuple(margins))
    if any(isinstance(node, Terms) for node in walk(graph.roots())):
        graph = _without_unread_terms(graph)
    graph = replace(graph, inputs=_inputs(graph, raw, reading))
    try:
        check_consistency(graph)
        _check_columns(graph, table)
    except ValueError as error:
        step.refuse(str(error), "Change the training data to suit, and fit the model again")
    return ReadModel(graph, task, raw, methods, reading, preparation)


def columns_read_by(nodes: Iterable[Node]) -> set[str]:
    """The columns that are arguments of these nodes. Any other input is only passed through."""
    return {source.name for node in nodes for source in node.args if isinstance(source, Input)}


def _without_unread_terms(graph: Graph) -> Graph:
    """Drops the thousands of columns of a vocabulary that no tree tests and no sum reads on their own."""
    return rewrite(
        replace(graph, features=()),
        lambda node: node.without_unused_features() if isinstance(node, Trees) else node,
    )


def _is_transformer(model: Any, reading: Reading) -> bool:
    if reading.predictor_for(model) is None:
        return not hasattr(model, "predict") or reading.transformer_for(model) not in (
            None,
            reading.own_transformer,
        )
    return bool(sklearn.is_transformer(model))


def _input_frame(model: Any, step: Step, assumed_dtype: str) -> tuple[Frame, Table | None]:
    sample = step.reading.sample
    spelled = None if sample is None else Table(sample).names
    known = sklearn.input_columns(model, spelled)
    names = None if known is None or isinstance(known, int) else [str(name) for name in known]
    table = None if sample is None else Table(sample, names)
    if names is None and table is not None:
        if known not in (None, len(table.names)):
            raise InsituError(
                f"The model takes {known} unnamed columns, and the sample has {len(table.names)}. "
                "Pass the columns that it was fitted on, in the same order."
            )
        names = table.names
    elif names is None and isinstance(known, int):
        names = [f"x{position}" for position in range(known)]
    if names is None:
        _refuse_without_columns(model, step)
    present = set(table.names if table else ())
    features = (
        Feature(name, Input(name), table.dtype(name) if table and name in present else assumed_dtype)
        for name in names
    )
    named = table.is_frame if table else not isinstance(known, int)
    return Frame(
        tuple(features), named, sparse=is_sparse(sample), is_column=bool(table and table.is_column)
    ), table


def _refuse_without_columns(model: Any, step: Step) -> NoReturn:
    """Most often the model is not fitted or not supported, and its reader says so best."""
    reading = step.reading
    if reading.predictor_for(model) is None and reading.transformer_for(model) is None:
        step.predict(model, Frame(()))
    reading.check_fitted(model, step)
    for name, inner in getattr(model, "steps", ()):
        if not isinstance(inner, str | None):
            reading.check_fitted(inner, Step(reading, (name,), type(inner).__name__))
    step.refuse("it does not record its input columns", "Fit it, and pass some training rows as `sample`")


def _inputs(graph: Graph, frame: Frame, reading: Reading) -> tuple[Column, ...]:
    nodes, table = walk(graph.roots()), reading.table
    used = dict.fromkeys(node.name for node in nodes if isinstance(node, Input))
    text = text_inputs(graph.roots())
    # A Level without keys only asks whether a value is missing, which text can be too.
    computed_on = columns_read_by(node for node in nodes if not isinstance(node, Level) or node.keys)
    order = {feature.name: position for position, feature in enumerate(frame)}
    present = set(table.names if table else ())

    def kind(name: str) -> ColumnKind:
        if name in text:
            return "text"
        if table is None or name not in present or table.dtype(name) not in ("bool", "object", "category"):
            return "number"
        if name in computed_on and table.holds_times(name):
            return "time"
        return _kind_of_objects(table.objects(name), is_passed_through=name not in computed_on)

    return tuple(
        Column(name, kind(name), examples=tuple(reading.examples.get(name, ())))
        for name in sorted(used, key=lambda name: order.get(name, -1))
    )


def _check_columns(graph: Graph, table: Table | None) -> None:
    """Raises ValueError for columns that SQL would mix up or change."""
    spellings: dict[str, str] = {}
    for column in graph.inputs:
        if (other := spellings.setdefault(column.name.lower(), column.name)) != column.name:
            raise ValueError(f"most engines take the columns {other!r} and {column.name!r} for one")
    for node in (output.node for output in graph.outputs):
        if table and isinstance(node, Input) and node.name in table.names:
            for value in table.objects(node.name):
                too_long = isinstance(value, int) and abs(value) > 2**53
                if too_long or not isinstance(value, str | numbers.Number | np.bool_ | None):
                    raise ValueError(
                        f"it passes the column {node.name!r} through, whose value {value} is neither "
                        "text nor a double. Drop it from the pipeline and name it in `keep`"
                    )


def _kind_of_objects(values: Sequence[Any], is_passed_through: bool) -> ColumnKind:
    types = {type(value).__name__ for value in values if value is not None}
    if types == {"bool"}:
        return "boolean"
    return "text" if is_passed_through and not types <= {"int", "float", "Decimal"} else "number"
