"""Summaries of the training data, for guards and drift.

A profile is committed with the model, so it names a value only if several rows share it.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from insitu.ir import Graph, Label, Level, walk
from insitu.ir.evaluate import Values, score
from insitu.model.rounding import rounded_outwards, roundest_between

BINS = 20
MAX_LEVELS = 200
# A value that fewer rows hold could point to a person.
MIN_SHARED_ROWS = 5
# Enough to place the outputs' bins to about half a percent, without scoring a large sample twice.
SCORED_ROWS = 20_000
_FEWEST_SCORED_ROWS, _MOST_SCORED_VALUES = 100, 10_000_000


@dataclass(frozen=True)
class ColumnProfile:
    """`counts` are of the values that are present: one per level, or one per bin.

    A categorical column has `levels`, commonest first, and `others` counts the rows of unlisted ones.
    A numeric one has `edges`: bin `i` holds `edges[i - 1] < value <= edges[i]`, and the end bins are open.
    No finite training value is under `low` or over `high`.
    """

    rows: int
    nulls: int
    counts: tuple[int, ...]
    levels: tuple[Label, ...] | None = None
    others: int = 0
    edges: tuple[float, ...] | None = None
    low: float | None = None
    high: float | None = None
    mean: float | None = None

    @property
    def could_be_boolean(self) -> bool:
        return {self.low, self.high, *(self.edges or ()), *(self.levels or ())} <= {None, 0, 1}


@dataclass(frozen=True)
class Profile:
    rows: int
    inputs: dict[str, ColumnProfile]
    outputs: dict[str, ColumnProfile]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @staticmethod
    def from_json(data: Any) -> "Profile":
        from pydantic import TypeAdapter

        return TypeAdapter(Profile).validate_python(data)


def profile_of(graph: Graph, columns: Mapping[str, Values], rows: int) -> Profile:
    encoded = {node.args[0] for node in walk(graph.roots()) if isinstance(node, Level)}
    categorical = {getattr(source, "name", None) for source in encoded if not source.args}
    inputs = {}
    for column in graph.inputs:
        values = columns[column.name]
        if column.kind == "time":
            # Later rows lie outside the training times as a matter of course, so only the gaps are kept.
            nulls = int(np.isnan(values).sum())
            inputs[column.name] = ColumnProfile(rows, nulls, (rows - nulls,), edges=())
        elif column.kind == "number" and column.name not in categorical:
            inputs[column.name] = _summarise_numbers(values)
        else:
            inputs[column.name] = _summarise_levels(
                values, 1 if column.kind == "boolean" else MIN_SHARED_ROWS
            )
    chosen = np.random.default_rng(0).permutation(rows)[: rows_to_score(graph, SCORED_ROWS)]
    scored, problems = score(graph, {name: values[chosen] for name, values in columns.items()}, len(chosen))
    outputs = {}
    for output in graph.outputs:
        values = scored[output.name][problems == 0]
        if values.dtype == object:
            outputs[output.name] = _summarise_levels(values, 1 if output.labels else MIN_SHARED_ROWS)
        else:
            outputs[output.name] = _summarise_numbers(values)
    return Profile(rows, inputs, outputs)


def rows_to_score(graph: Graph, wanted: int) -> int:
    """Returns the rows wanted, or fewer for a transformer whose many outputs would fill memory."""
    return min(wanted, max(_FEWEST_SCORED_ROWS, _MOST_SCORED_VALUES // max(len(graph.outputs), 1)))


def count_levels(values: Values) -> Counter[Any]:
    """Counts the rows of each value that is present."""
    counts = Counter((values if values.dtype == object else values[~np.isnan(values)]).tolist())
    del counts[None]
    return counts


def _summarise_levels(values: Values, fewest_rows: int) -> ColumnProfile:
    found = count_levels(values)
    listed = (item for item in found.items() if item[1] >= fewest_rows and item[0] not in (np.inf, -np.inf))
    common = dict(sorted(listed, key=lambda item: (-item[1], item[0]))[:MAX_LEVELS])
    others = found.total() - sum(common.values())
    return ColumnProfile(
        len(values), len(values) - found.total(), tuple(common.values()), tuple(common), others
    )


def _summarise_numbers(values: Values) -> ColumnProfile:
    present = np.sort(values[~np.isnan(values)])
    finite, nulls = present[np.isfinite(present)], len(values) - len(present)
    if not len(finite):
        return ColumnProfile(len(values), nulls, (len(present),), edges=())
    distinct, counts = np.unique(finite, return_counts=True)
    low, high = float(distinct[0]), float(distinct[-1])
    spread = high - low
    low = low if counts[0] >= MIN_SHARED_ROWS else rounded_outwards(low, -1, spread)
    high = high if counts[-1] >= MIN_SHARED_ROWS else rounded_outwards(high, 1, spread)
    edges = sorted({*_spike_edges(distinct, counts), *_quantile_edges(distinct, counts)})
    by_bin = np.diff(np.searchsorted(present, edges, "right"), prepend=0, append=len(present))
    mean = float((finite / len(finite)).sum()) if len(finite) >= MIN_SHARED_ROWS else low / 2 + high / 2
    return ColumnProfile(
        len(values), nulls, tuple(by_bin.tolist()), edges=tuple(edges), low=low, high=high, mean=mean
    )


def _is_spike(counts: Values) -> Values:
    """Marks the values that would fill a bin on their own."""
    return counts >= max(counts.sum() / BINS, MIN_SHARED_ROWS)


def _spike_edges(distinct: Values, counts: Values) -> Iterator[float]:
    """Yields the edges that give each spike a bin of its own."""
    for position in np.flatnonzero(_is_spike(counts)).tolist():
        spike = float(distinct[position])
        yield spike
        if position:
            before = float(distinct[position - 1])
            is_next_whole_number = before == spike - 1 and counts[position - 1] >= MIN_SHARED_ROWS
            yield before if is_next_whole_number else roundest_between(spike * 0.999 + before * 0.001, spike)


def _quantile_edges(distinct: Values, counts: Values) -> Iterator[float]:
    """Yields the edges that cut the rows outside the spikes into equal parts."""
    is_spike = _is_spike(counts)
    positions = np.repeat(np.flatnonzero(~is_spike), counts[~is_spike])
    bins = min(BINS - int(is_spike.sum()), len(positions) // MIN_SHARED_ROWS)
    # An edge may move by a tenth of a bin to reach a round number.
    leeway = len(positions) // (10 * max(bins, 1))
    for number in range(1, bins):
        rank = (len(positions) - 1) * number // bins
        position = positions[rank]
        if counts[position] >= MIN_SHARED_ROWS:
            yield float(distinct[position])
        elif position + 1 < len(distinct):
            last = max(positions[rank + leeway], position + 1)
            edge = roundest_between(float(distinct[positions[rank - leeway]]), float(distinct[last]))
            at = np.searchsorted(distinct, edge)
            is_someones = distinct[at] == edge and counts[at] < MIN_SHARED_ROWS
            yield roundest_between(edge, float(distinct[at + 1])) if is_someones else edge
