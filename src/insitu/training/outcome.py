"""What came of adding a version."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from insitu.registry.figures import Figure
from insitu.scoring.runtimes.native import NATIVE_ADVICE


@dataclass(frozen=True)
class Outcome:
    """A version that was added. `reason` says why it is, or is not, the champion.

    `positive` holds the positive class of each prediction that has one. `figures` are the `metrics` with
    their intervals and baselines.
    """

    name: str
    version: str
    new: bool
    champion: bool
    reason: str
    metrics: dict[str, float] = field(default_factory=dict)
    positive: dict[str, str] = field(default_factory=dict)
    figures: dict[str, Figure] = field(default_factory=dict)
    holdout: str | None = None
    refitted_rows: int | None = None
    sample: str | None = None
    groups: str | None = None
    searches: list[str] = field(default_factory=list)
    refused_rows: int = 0
    native_would_pay: bool = False

    def __str__(self) -> str:
        added = "Registered" if self.new else "The same model is registered already, as"
        role = (
            f"It is the champion: {self.reason}."
            if self.champion
            else f"It is not the champion: {self.reason}. "
            f"To serve it: insitu promote {self.name} {self.version}"
        )
        lines = [f"{added} {self.name} {self.version}.", *_figure_table(self.figures)]
        lines += [f"The positive class is {', '.join(self.positive.values())}."] * bool(self.positive)
        lines += [f"It was fitted on {self.sample}."] * bool(self.sample)
        lines += [self.groups] if self.groups else []
        lines += [f"It was measured on {self.holdout}."] * bool(self.holdout and self.metrics)
        if self.refitted_rows:
            lines.append(f"It was then fitted again, on all {self.refitted_rows:,} rows.")
        if self.refused_rows:
            lines.append(
                f"It refuses {self.refused_rows:,} held-out rows, for NULLs or new levels. "
                "Its figures leave them out."
            )
        lines += [f"On this engine, {NATIVE_ADVICE}"] * self.native_would_pay
        return "\n".join([*self.searches, *lines, role])


def _figure_table(figures: dict[str, Figure]) -> list[str]:
    rows = [
        (name, figure(each.value), _interval(each), "" if each.baseline is None else figure(each.baseline))
        for name, each in figures.items()
    ]
    has_header = any(any(row[2:]) for row in rows)
    return aligned([("metric", "hold-out", "95% interval", "trivial baseline")] * has_header + rows)


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Returns the lines of an indented table of plain text, which dbt's log can show too."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(["", *map(str.ljust, row, widths)]).rstrip() for row in rows]


def with_interval(measured: Figure) -> str:
    return figure(measured.value) + (f" ({interval})" if (interval := _interval(measured)) else "")


def _interval(measured: Figure) -> str:
    low, high = measured.low, measured.high
    return "" if low is None or high is None else f"{figure(low)} to {figure(high)}"


def figure(value: float) -> str:
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.4g}"
