"""What came of adding a version."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Outcome:
    """A version that was added. `reason` says why it is, or is not, the champion.

    `positive` holds the positive class of each prediction that has one.
    """

    name: str
    version: str
    new: bool
    champion: bool
    reason: str
    metrics: dict[str, float] = field(default_factory=dict)
    positive: dict[str, str] = field(default_factory=dict)
    holdout: str | None = None
    sample: str | None = None
    searches: list[str] = field(default_factory=list)
    refused_rows: int = 0

    def __str__(self) -> str:
        added = "Registered" if self.new else "The same model is registered already, as"
        figures = f" ({shown(self.metrics)})" if self.metrics else ""
        role = (
            f"It is the champion: {self.reason}."
            if self.champion
            else f"It is not the champion: {self.reason}. "
            f"To serve it: insitu promote {self.name} {self.version}"
        )
        lines = [f"{added} {self.name} {self.version}{figures}."]
        lines += [f"The positive class is {', '.join(self.positive.values())}."] * bool(self.positive)
        lines += [f"It was fitted on {self.sample}."] * bool(self.sample)
        lines += [f"It was measured on {self.holdout}."] * bool(self.holdout and self.metrics)
        if self.refused_rows:
            lines.append(
                f"It refuses {self.refused_rows:,} held-out rows, for NULLs or new levels. "
                "Its figures leave them out."
            )
        return "\n".join([*lines, *self.searches, role])


def shown(metrics: dict[str, float]) -> str:
    return ", ".join(f"{name} {figure(value)}" for name, value in metrics.items())


def figure(value: float) -> str:
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.4g}"
