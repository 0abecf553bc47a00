"""The bins that drift is measured on, made from the training profile.

Every bin of every column has a number, its cell, so that one GROUP BY counts all the columns.
"""

import math
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal

from insitu.ir import Column, Const, Graph, Input, Label, Level, Node, Output, op
from insitu.ir.functions import lookup
from insitu.model.columns import known_levels
from insitu.model.intervals import without_bounds
from insitu.model.profile import ColumnProfile
from insitu.model.scorer import Scorer

Role = Literal["input", "output"]
BinKind = Literal["below", "range", "above", "level", "rare", "unseen", "null"]

CELLS_PER_COLUMN = 100
MAX_LEVELS = 50
MAX_KNOWN_LEVELS = 200
# Rarer levels share a bin with the unseen ones. A fresh sample brings new rare levels about as often as it
# lacks old ones, so that bin holds steady where each level's own would not.
MIN_LEVEL_ROWS = 10
# A vectorised engine pays for each nested CASE, and a row engine for each comparison. This suits both.
_BRANCHES = 5


@dataclass(frozen=True)
class Bin:
    kind: BinKind
    label: str
    training_rows: int


@dataclass(frozen=True)
class BinnedColumn:
    """`cell` computes `number * CELLS_PER_COLUMN` plus a value's position among `bins`, from `source`."""

    number: int
    name: str
    role: Role
    source: Column
    bins: tuple[Bin, ...]
    cell: Node


def binned_columns(model: Scorer) -> list[BinnedColumn]:
    """Returns the inputs, then the scores. A model without a profile has none."""
    found, known = [], known_levels(model.graph, model.profile)
    for number, (name, role, source, profile) in enumerate(_profiled(model), 1):
        first = number * CELLS_PER_COLUMN
        if profile.levels is None:
            bins, cell = _ranges(Input(source.name), profile, first)
        else:
            bins, cell = _levels(source, profile, known.get(source, []) if role == "input" else [], first)
        found.append(BinnedColumn(number, name, role, source, (*bins, Bin("null", "", profile.nulls)), cell))
    return found


def cells_graph(columns: Sequence[BinnedColumn]) -> Graph:
    """Returns a graph of each column's cell. Every row is also in cell 0, which shows the batches."""
    cells = [Output(f"cell_{column.number}", column.cell) for column in columns]
    return Graph(tuple(column.source for column in columns), (Output("batch", Const(0.0)), *cells))


def _profiled(model: Scorer) -> Iterator[tuple[str, Role, Column, ColumnProfile]]:
    if model.profile is None:
        return
    for column in model.inputs:
        yield column.name, "input", column, model.profile.inputs[column.name]
    outputs = without_bounds(model.outputs)
    scores = [output for output in outputs if output.labels is None] or outputs
    for output in () if model.task == "transformation" else scores:
        is_text = output.labels and isinstance(output.labels[0], str)
        source = Column(output.name, "text" if is_text else "number")
        yield output.name, "output", source, model.profile.outputs[output.name]


def _ranges(value: Node, profile: ColumnProfile, first: int) -> tuple[list[Bin], Node]:
    """Returns the profile's bins, closed at its lowest and highest values, and an open bin beyond each."""
    if profile.low is None or profile.high is None:
        rows = sum(profile.counts)
        return [Bin("range" if rows else "above", "any value", rows)], _search(value, [], first)
    low, edges, counts = profile.low, list(profile.edges or ()), list(profile.counts)
    if edges and edges[-1] == profile.high:
        counts[-2:] = [sum(counts[-2:])]
    else:
        edges.append(profile.high)
    # A probability that ends just short of 1 must not be shown as 1, since nothing is above that.
    shown = _distinct_texts([low, *edges, *[1.0] * (edges[-1] < 1)])[: len(edges) + 1]
    bins = [Bin("below", f"< {shown[0]}", 0)]
    for index, count in enumerate(counts):
        start, end = shown[index : index + 2]
        label = end if start == end else f"{'(' if index else '['}{start}, {end}]"
        bins.append(Bin("range", label, count))
    # Not every engine reads a subnormal constant.
    under = min(math.nextafter(low, -math.inf), low - sys.float_info.min)
    return [*bins, Bin("above", f"> {shown[-1]}", 0)], _search(value, [under, *edges], first)


def _search(value: Node, edges: Sequence[float], first: int) -> Node:
    """Gives `first` plus the number of edges under the value. NULL fails every test, and so comes last."""

    def among(low: int, high: int) -> Node:
        if low == high == len(edges):
            return op("if", op("is_missing", value), first + low + 1, first + low)
        if low == high:
            return Const(float(first + low))
        *starts, last = range(low, high + 1, math.ceil((high + 1 - low) / _BRANCHES))
        found = among(last, high)
        for start, following in reversed(list(pairwise([*starts, last]))):
            found = op("if", value <= edges[following - 1], among(start, following - 1), found)
        return found

    return among(0, len(edges))


def _levels(
    source: Column, profile: ColumnProfile, known: Sequence[Label], first: int
) -> tuple[list[Bin], Node]:
    """`known` are all the levels of training, where an encoder lists them."""
    value, levels = Input(source.name), profile.levels or ()
    common = min(MAX_LEVELS, sum(count >= MIN_LEVEL_ROWS for count in profile.counts))
    pairs = zip(levels[:common], profile.counts, strict=False)
    bins = [Bin("level", _level_text(level, source), count) for level, count in pairs]
    bins.append(Bin("rare", "", sum(profile.counts[common:]) + profile.others))
    # Without a list of every level, an unseen one cannot be told from a rare one.
    if profile.others and not 0 < len(known) <= MAX_KNOWN_LEVELS:
        levels = levels[:common]
    else:
        levels = tuple(dict.fromkeys([*levels, *known]))
        bins.append(Bin("unseen", "", 0))
    keys: Any = tuple(str(level) if source.kind == "text" else float(level) for level in levels)
    if not keys and source.kind == "text":
        return bins, _only_missing_or_not(value, first + len(bins))
    level = Level((value,), keys)
    cells = {position: first + position - 1 for position in range(1, common + 1)}
    cells |= {level.other: first + len(bins) - 1, level.missing: first + len(bins)}
    return bins, lookup(level, cells, default=first + common)


def _only_missing_or_not(text: Node, null_cell: int) -> Node:
    level = Level((text,), ("",))
    return lookup(level, {level.missing: null_cell}, default=null_cell - 1)


def _level_text(level: Label, source: Column) -> str:
    if source.kind == "boolean":
        return str(bool(level)).lower()
    return level if isinstance(level, str) else repr(float(level)).removesuffix(".0")


def _distinct_texts(numbers: Sequence[float]) -> list[str]:
    """Writes the numbers with as few digits as tell them apart."""
    for digits in range(3, 18):
        texts = [f"{float(f'{number:.{digits}g}'):.{max(digits, 10)}g}" for number in numbers]
        if len(set(texts)) == len(set(numbers)):
            break
    return texts
