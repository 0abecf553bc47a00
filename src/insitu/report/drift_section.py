"""Each column's drift, now and in the past, and its distribution beside the training one."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from insitu.report.tables import ModelTables, Row
from insitu.report.wording import moment, segment

_SHOWN_LEVELS, _SHOWN_MOMENTS = 7, 5
# The ends are named in words. Their own labels are rounded, which can make a probability's read "> 1".
_UNLABELLED = {
    "below": "below the range",
    "above": "above the range",
    "rare": "rare levels",
    "unseen": "unseen levels",
    "null": "NULL",
}


@dataclass(frozen=True)
class Bar:
    """A bin's shares of the rows. `special` marks a label that is ours, and not a value of the column."""

    label: str
    training: float
    now: float
    special: bool = False


@dataclass(frozen=True)
class ColumnDrift:
    """`ordered` are a number's bins, and `named` all others. `past` has None where nothing was measured."""

    measures: Row
    past: Sequence[Row | None]
    ordered: Sequence[Bar]
    named: Sequence[Bar]

    @property
    def tallest(self) -> float:
        return max((max(bar.training, bar.now) for bar in self.ordered or self.named), default=0) or 1.0


@dataclass(frozen=True)
class DriftSection:
    """`earlier` names the batches in each column's `past`, and `later` the periods too small to judge.

    `segments` has the drifted columns of each segment, worst first, and `past` those of each other batch.
    """

    inputs: Sequence[ColumnDrift]
    scores: Sequence[ColumnDrift]
    earlier: Sequence[str]
    later: Sequence[str]
    segments: Sequence[Sequence[Row]]
    past: Sequence[Sequence[Row]]


def drift_section(tables: ModelTables) -> DriftSection | None:
    if not tables.drift:
        return None
    bins: dict[tuple[str, str], list[Row]] = defaultdict(list)
    for row in tables.histograms:
        bins[_identity(row)].append(row)
    present, period = _present_moment(tables), tables.config.monitor.period
    past = [row for row in tables.drift_over_time if row["moment"] != present]
    wholes = {(_identity(row), row["moment"]): row for row in past if row["segment_column"] is None}
    after = [row for row in past if present and row["moment"] > present]
    earlier = sorted({time for _, time in wholes} - {row["moment"] for row in after}, reverse=True)
    earlier = earlier[:_SHOWN_MOMENTS]
    later = {row["moment"] for row in after if row["measured_at"] == tables.drift[0]["measured_at"]}
    columns = [
        ColumnDrift(row, [wholes.get((_identity(row), at)) for at in earlier], *_bars(bins[_identity(row)]))
        for row in tables.drift
    ]
    segments, batches = defaultdict(list), defaultdict(list)
    for row in tables.drifted_segments:
        segments[segment(row)].append(row)
    for row in past:
        if row["drifted"]:
            batches[row["moment"]].append(row)
    return DriftSection(
        inputs=[column for column in columns if column.measures["column_role"] == "input"],
        scores=[column for column in columns if column.measures["column_role"] != "input"],
        earlier=[moment(time, period) for time in earlier],
        later=[moment(time, period) for time in sorted(later)],
        segments=list(segments.values()),
        past=list(batches.values()),
    )


def _present_moment(tables: ModelTables) -> date | None:
    """Returns the moment of the judged batch. A build that changed nothing is logged under an earlier one."""
    if tables.config.monitor.time:
        return tables.drift[0]["period"]
    logged = [row for row in tables.drift_over_time if row["segment_column"] is None]
    last = {_identity(row): row["psi"] for row in logged if row["moment"] == logged[0]["moment"]}
    is_logged = all(abs(last.get(_identity(row), -1) - row["psi"]) < 1e-9 for row in tables.drift)
    return logged[0]["moment"] if is_logged else None


def _identity(row: Row) -> tuple[str, str]:
    return row["column_role"], row["column_name"]


def _bars(bins: Sequence[Row]) -> tuple[list[Bar], list[Bar]]:
    then, now = (sum(row[count] for row in bins) or 1 for count in ("training_rows", "row_count"))

    def of_kind(*kinds: str) -> list[Bar]:
        return [
            Bar(
                _UNLABELLED.get(row["kind"]) or row["label"] or "",
                row["training_rows"] / then,
                row["row_count"] / now,
                row["kind"] in _UNLABELLED,
            )
            for row in bins
            if row["kind"] in kinds and (row["training_rows"] or row["row_count"])
        ]

    levels = sorted(of_kind("level"), key=lambda bar: -max(bar.training, bar.now))
    if len(rest := levels[_SHOWN_LEVELS:]) > 1:
        shares = sum(bar.training for bar in rest), sum(bar.now for bar in rest)
        levels[_SHOWN_LEVELS:] = [Bar(f"{len(rest)} more levels", *shares, special=True)]
    return of_kind("range"), levels + of_kind(*_UNLABELLED)
