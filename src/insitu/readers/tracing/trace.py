"""From a function of rows to the frame that it gives: run it on stand-ins, then confirm the record."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from insitu.frames import Table
from insitu.ir import Graph, Input, Node, Output, rewrite, walk
from insitu.ir.graph import input_names
from insitu.readers.step import Step
from insitu.readers.tracing.blocks import Block, TracedBlock, typed_like
from insitu.readers.tracing.confirmation import Confirmation
from insitu.readers.tracing.dummies import named_dummy
from insitu.readers.tracing.nested_steps import frame_of
from insitu.readers.tracing.rebinding import rebound, unwrapped
from insitu.readers.tracing.state import Rejection, Trace, Unknown, Untraceable, quoted_line
from insitu.readers.tracing.traced import Traced
from insitu.readers.tracing.trial_rows import as_given, edge_rows, trial_columns
from insitu.readers.tracing.values import Value, kind_of
from insitu.readers.values import Frame

_REMEDY = "Use the operations in docs/pandas.md, do this in SQL upstream, or score with `runtime: python`"

Restated = Callable[[Any, Any], Any]


@dataclass(frozen=True)
class TracedCode:
    """`level_rows` are rows that have every level of the code's dummies, in the form in which it takes
    rows.
    """

    frame: Frame
    level_rows: Any = None


def trace(
    function: Callable[[Any], Any],
    frame: Frame,
    step: Step,
    wanted: Sequence[str] | None = None,
    *,
    restated: Restated | None = None,
) -> TracedCode:
    """Traces a function of the frame.

    `wanted` are the columns of its result that are read, if they are known. For a library's code that cannot
    be traced, `restated(pandas, rows)` is traced instead, and is confirmed against the function.
    """
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        try:
            return _trace(function, frame, step, wanted, restated)
        except Untraceable as problem:
            cause = str(problem)
    step.refuse(cause, _REMEDY)


def _trace(
    function: Callable[[Any], Any],
    frame: Frame,
    step: Step,
    wanted: Sequence[str] | None,
    restated: Restated | None,
) -> TracedCode:
    columns, has_sample, place = (
        trial_columns(frame, step),
        step.reading.table is not None,
        _place_of(function),
    )
    # The code is traced over columns of its own, so that made-up rows can be given to it directly.
    inputs = [_input(name, column) for name, column in columns.items()]
    table = Table(columns) if has_sample else None
    reading = replace(
        step.reading, checks=[], rare_levels={}, sample=columns if has_sample else None, table=table
    )
    state = Trace(replace(step, reading=reading, only_when=None), len(columns), has_sample)
    with state.active():
        try:
            code = partial(restated, rebound(pd)) if restated else rebound(function)
            result = state.run(lambda: code(Traced(typed_like(as_given(columns, frame), inputs))))
            if state.problems and not isinstance(result, TracedBlock):
                raise state.problems[0]  # The code went on with real rows, which is no further fault.
            block = _result_block(result, wanted, place)
        except Untraceable as problem:
            raise _joined(state.problems, [problem]) from None
    rejections = _rejections_in_force(state, block)
    roots = [value.node for value in block.values] + [rejection.condition for rejection in rejections]
    unknown = [node.problem for node in walk(roots) if isinstance(node, Unknown)]
    if state.problems or unknown:
        raise _joined(state.problems, unknown)
    by_label = block.is_frame and (state.dummies or wanted is not None)
    Confirmation(
        lambda rows: function(as_given(rows, frame)),
        place,
        [feature.name for feature in frame],
        inputs,
        dict(zip(block.real.columns, block.values, strict=True)) if by_label else block.values,
        rejections,
        [rows for rows in state.untried if not any(isinstance(node, Unknown) for node in walk([rows]))],
        1e-5 if reading.float32 else 1e-9,
    ).confirm(
        columns,
        edge_rows(columns, inputs, roots, [text for _, text in state.examples]),
        is_real=has_sample,
        singly=state.tests_all_rows and not state.dummies,
    )
    level_rows = as_given(columns.iloc[sorted(state.rows_with_each_level)], frame) if state.dummies else None
    return TracedCode(_placed(block, rejections, state, frame, step), level_rows)


def _joined(noted: Sequence[Untraceable], others: Sequence[Untraceable]) -> Untraceable:
    """Lists the problems. One on the line of a noted problem most likely follows from that."""
    places = {problem.place for problem in noted}
    problems = [*noted, *(problem for problem in others if problem.place not in places)]
    return Untraceable(".\nAlso ".join(dict.fromkeys(map(str, problems))), place=None)


def _input(name: str, column: Any) -> Value:
    kind, gaps = kind_of(column), column[column.isna()]
    if kind in ("unknown", "duration") and not (kind == "duration" and column.dtype.kind == "m"):
        problem = Untraceable(
            "it reads a column that holds neither numbers, text nor times alone", place=None
        )
        return Value(Unknown((), problem), "unknown", column.dtype)
    gap = gaps.astype(object).iloc[0] if len(gaps) else pd.NaT if column.dtype.kind in "Mm" else np.nan
    return Value(Input(name), kind, column.dtype, getattr(column.dtype, "na_value", gap))


def _place_of(function: Any) -> str:
    code = getattr(
        unwrapped(getattr(function, "func", getattr(function, "__func__", function))), "__code__", None
    )
    return quoted_line(code.co_filename, code.co_firstlineno) if code else getattr(function, "__name__", "")


def _result_block(result: Any, wanted: Sequence[str] | None, place: str) -> Block:
    if not isinstance(result, TracedBlock):
        raise Untraceable(f"it returns a {type(result).__name__}, and not the prepared rows", place)
    block = result.insitu_block
    if block.rows is not None:
        raise Untraceable("it drops rows, and a model scores each row as it comes. Filter upstream", place)
    if wanted is None or not block.is_frame:
        return block
    if not block.real.columns.is_unique:
        raise Untraceable("it gives two columns of the same name", place)
    given = {
        str(label): (label, value) for label, value in zip(block.real.columns, block.values, strict=True)
    }
    picked = [given.get(name) or (name, named_dummy(name)) for name in wanted]
    if missing := [label for label, value in picked if value is None]:
        raise Untraceable(f"it gives no column {missing[0]!r}, on which the model was fitted", place)
    real = block.real.reindex(columns=[label for label, _ in picked], fill_value=False)
    return typed_like(real, [value for _, value in picked if value])


def _rejections_in_force(state: Trace, block: Block) -> list[Rejection]:
    """Drops the rejections that guard a value which nothing reads."""
    nested = [
        Rejection(check.condition, check.kind, "a step in it takes no such row")
        for check in state.step.reading.checks
    ]
    raised = [rejection.condition for rejection in [*state.rejections, *nested] if rejection.subject is None]
    read = set(walk([*(value.node for value in block.values), *raised]))
    return [
        rejection
        for rejection in [*state.rejections, *nested]
        if rejection.subject in {None} or rejection.subject in read
    ]


def _placed(block: Block, rejections: Sequence[Rejection], state: Trace, frame: Frame, step: Step) -> Frame:
    """Returns the result over the step's real columns, and hands on what the trace learned."""
    sources, result = frame.nodes, frame_of(block)

    def source_names(own: Sequence[Node]) -> list[str]:
        return input_names(sources[int(name)] for name in input_names(own))

    roots = [*result.nodes, *(rejection.condition for rejection in rejections)]
    graph = Graph((), tuple(Output("", root) for root in roots))
    nodes = rewrite(graph, lambda node: sources[int(node.name)] if isinstance(node, Input) else node).roots()
    for rejection, condition in zip(rejections, nodes[len(result) :], strict=True):
        step.reject(condition, rejection.kind)
    reading, inner = step.reading, state.step.reading
    for node, example in state.examples:
        for name in source_names([node]):
            reading.examples.setdefault(name, []).append(example)
    for own, levels in inner.rare_levels.items():
        for name in source_names([Input(own)]):
            reading.rare_levels.setdefault(name, set()).update(levels)
    reading.float32 |= inner.float32
    reading.stored_zeros |= inner.stored_zeros or (result.sparse and not block.real.data.all())
    return result.holding(replace(feature, node=node) for feature, node in zip(result, nodes, strict=False))
