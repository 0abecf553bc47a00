"""A metric's value with its noise, and the paired difference between two models.

Rows are dealt into random parts, each of which gives an estimate of its own. The spread of those measures
the noise of any metric. Two models that are measured on the same rows have the same parts, so the noise
that they share drops out of their difference.
"""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from insitu.monitoring.metrics.catalog import MetricDefinition

PARTS = 40
CONFIDENCE = 0.95


@dataclass(frozen=True)
class Estimate:
    """`baseline` is the value for a guess that uses no input. A part with no estimate holds NaN."""

    metric: MetricDefinition
    value: float
    baseline: float | None = None
    parts: tuple[float, ...] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        # The mean outcome has exactly 0 for these, where its rounding error would be printed.
        if self.baseline and self.metric.name in ("r2", "bias"):
            object.__setattr__(self, "baseline", 0.0)

    @property
    def standard_error(self) -> float | None:
        """Returns None if there are too few rows to tell."""
        known = self._known_parts
        return float(np.std(known, ddof=1)) / math.sqrt(len(known)) if known[1:] else None

    @property
    def interval(self) -> tuple[float, float] | None:
        """Returns the 95% confidence interval, or None if there are too few rows to tell."""
        from scipy.special import stdtrit

        if (error := self.standard_error) is None:
            return None
        reach = error * float(stdtrit(len(self._known_parts) - 1, (1 + CONFIDENCE) / 2))
        lowest, highest = self.metric.bounds
        return max(self.value - reach, lowest), min(self.value + reach, highest)

    def gain_over(self, other: "Estimate") -> "Estimate":
        """Returns how much better this model is than one measured on the same rows. A loss is negative."""
        ours, theirs = self._merits(), other._merits()
        signed = replace(self.metric, better="higher", bounds=(-math.inf, math.inf))
        gains = [one - another for one, another in zip(ours, theirs, strict=True)]
        return Estimate(signed, gains[0], parts=tuple(gains[1:]))

    def beats(self, other: "Estimate", margin: float = 0) -> bool:
        """Says whether the whole interval of the gain over another model lies above the margin."""
        interval = self.gain_over(other).interval
        return interval is not None and interval[0] > margin

    @property
    def _known_parts(self) -> list[float]:
        return [part for part in self.parts if math.isfinite(part)]

    def _merits(self) -> list[float]:
        """Returns the value and the parts, all with the sign that makes the value higher when better."""
        rises = self.metric.better == "higher" or (self.metric.better == "nearer_zero" and self.value < 0)
        return [each if rises else -each for each in (self.value, *self.parts)]
