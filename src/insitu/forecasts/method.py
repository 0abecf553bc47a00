"""The constants of the forecasting method, which docs/forecasts.md describes.

The rates and priors were tuned on other series than those that the page reports. Lengths of time are in
periods. A memory is the number of periods over which a weight falls to 1/e.
"""

from dataclasses import dataclass
from typing import Literal

Period = Literal["hour", "day", "week", "month", "quarter", "year"]

# A value is cut back when it lies this many times the recent range outside that range.
RANGE_LIMIT = 2
# An error is cut back when it is this many times the usual one.
OUTLIER_LIMIT = 3
# Nothing counts as an outlier until a series has this many periods.
SETTLING_PERIODS = 8
# Each cycle of a season counts this much of the cycle after it.
CYCLE_DECAY = 0.75
# An average of past cycles stays this near their median, in usual changes from one cycle to the next.
PATTERN_LIMIT = 0.7
# A pattern may be stretched a little, since an average of past cycles lags behind a growing season.
MOST_TRUST = 1.15
# Errors grow with the square root of the seasonal factor, but do not vanish where the factor does.
LEAST_FACTOR = 0.1
# How many periods' worth of a longer average fills in for a window that holds next to no values.
FALLBACK_MASS = 0.01

TREND_SHARE = 0.9
TREND_DAMPING = 0.99
# The trend of a series of this many periods is halved.
TREND_PRIOR = 3
# The share of a moving average's lag behind the trend that is made up for.
LAG_SHARE = 0.5
MOMENTUM_SHARE = 0.6
MOMENTUM_DAMPING = 0.8

# A moving average's weight falls with this power of its squared errors.
SHARPNESS = 15
# Before any errors are known, each longer window has this many times the weight of the one before.
NEAR_PRIOR = 1.5
FAR_PRIOR = 0.75
# The share of the near level that is left after `Method.far` steps.
NEAR_LEFT = 0.53

# Errors from before the first full cycle say little about later ones, since they hold the whole season.
FIRST_CYCLE_WEIGHT = 0.01
# How many occurrences' worth of doubt a family of events, and one event within it, start with.
FAMILY_PRIOR = 1.0
EVENT_PRIOR = 0.3
# A regressor's effect is halved while it has been seen for this many periods.
REGRESSOR_PRIOR = 3
# The quantile of a Laplace distribution, whose tails are like real errors', counts as this many errors.
INTERVAL_PRIOR = 60
# A variance that rests on n errors is raised by this over n + 1.
FEW_ERRORS = 4

# A period is not judged until there are this many errors to go by.
LEAST_ERRORS = 6
# Errors that count less the older they are, are worth this many times their weight in equal ones.
ERROR_WORTH = 1.5
# A series is intermittent while fewer than this share of its periods have a value other than zero.
INTERMITTENT_SHARE = 0.5
# The sizes of its sales are taken to vary by at least this share of their mean.
LEAST_SIZE_VARIATION = 0.3
# Where errors have left their bounds k times too often, the bounds widen by k to this power. That is how the
# tail of Student's t falls with 3 to 4 degrees of freedom.
TAIL_POWER = 0.32
# One period counts for at most this many times the stated rate. More is a shock that the series share.
MOST_EXCESS = 12
# How many false alarms' worth of belief in the stated rate there is at the start.
TAIL_PRIOR = 2


@dataclass(frozen=True)
class SeasonalPattern:
    """One estimate of a season: the average of what the series did at these lags."""

    name: str
    lags: tuple[int, ...]
    # The share of the pattern that is used until the series' own errors say otherwise.
    prior: float = 0.9
    # How many periods on either side are averaged in.
    smoothing: int = 0
    # Whether it is the average over all series.
    shared: bool = False
    # Whether all cycles count alike. Its lags are then the first multiples of its cycle.
    steady: bool = False

    @property
    def cycle(self) -> int:
        return self.lags[0]

    @property
    def reach(self) -> int:
        """Returns how many periods ahead the pattern is known."""
        return self.cycle - self.smoothing


@dataclass(frozen=True)
class Season:
    """A cycle and its patterns, from the coarsest to the finest. Each corrects those before it."""

    name: str
    length: int
    patterns: tuple[SeasonalPattern, ...]
    # Where not 0, patterns are judged on their changes over this many periods.
    change_lag: int = 0

    @property
    def prior_weight(self) -> float:
        """Returns how many periods' worth of evidence a pattern's prior counts as."""
        return max(1.5, self.length / 12)


@dataclass(frozen=True)
class PeriodMethod:
    """The lengths that suit one kind of period."""

    seasons: tuple[Season, ...]
    # The moving averages that compete to be the level.
    windows: tuple[int, ...]
    # The window of the plain forecast against which events and outliers are measured.
    baseline: int
    # The step at which moving averages are judged for the far level. No season divides it.
    far: int
    # Scales every memory.
    pace: float
    # Older periods are not read. This also keeps the weights, which grow with age, within a double's range.
    longest_history: int
    longest_horizon: int
    least_backtest_spacing: int = 1

    @property
    def error_memory(self) -> float:
        return 45 * self.pace

    @property
    def trend_memory(self) -> float:
        return 200 * self.pace

    def season_memory(self, season: Season) -> float:
        return max(30 * self.pace, season.length)

    @property
    def cycle(self) -> int:
        """Returns the length of the first season, which the seasonal naive forecast repeats."""
        return self.seasons[0].length if self.seasons else 1

    @property
    def patterns(self) -> list[SeasonalPattern]:
        return [pattern for season in self.seasons for pattern in season.patterns]


def _season(name: str, lags: tuple[int, ...], *between: SeasonalPattern, change_lag: int = 0) -> Season:
    patterns = (
        SeasonalPattern(f"shared_{name}", lags, prior=0.5, shared=True),
        *between,
        SeasonalPattern(name, lags),
    )
    return Season(name, lags[0], patterns, change_lag)


def _every(length: int, cycles: int = 6) -> tuple[int, ...]:
    return tuple(length * cycle for cycle in range(1, cycles + 1))


# A year has 52.18 weeks, so the same week of an earlier year is not always a multiple of 52 away.
_YEARS_IN_WEEKS = tuple(round(years * 365.2425 / 7) for years in range(1, 6))
_YEARS_IN_DAYS = tuple(7 * weeks for weeks in _YEARS_IN_WEEKS)

# Averaging over seven days takes the weekdays out of the yearly pattern.
_YEAR_OF_DAYS = Season(
    "year",
    364,
    (
        SeasonalPattern("shared_year", _YEARS_IN_DAYS, prior=0.5, smoothing=3, shared=True),
        SeasonalPattern("year", _YEARS_IN_DAYS, prior=0.5, smoothing=3),
    ),
    change_lag=14,
)
_YEAR_OF_WEEKS = _season(
    "year",
    _YEARS_IN_WEEKS,
    SeasonalPattern("smooth_year", _YEARS_IN_WEEKS, prior=0.7, smoothing=2),
    change_lag=6,
)
_WEEK_OF_DAYS = _season("week", _every(7), SeasonalPattern("steady_week", _every(7, cycles=52), steady=True))
_WEEK_OF_HOURS = _season("week", _every(168), SeasonalPattern("day", _every(24, cycles=7)))

METHODS: dict[Period, PeriodMethod] = {
    "hour": PeriodMethod(
        seasons=(_WEEK_OF_HOURS,),
        windows=(1, 6, 48, 168),
        baseline=72,
        far=30,
        pace=8,
        longest_history=50_000,
        longest_horizon=744,
        least_backtest_spacing=25,
    ),
    "day": PeriodMethod(
        seasons=(_WEEK_OF_DAYS, _YEAR_OF_DAYS),
        windows=(1, 4, 14, 56),
        baseline=14,
        far=10,
        pace=2,
        longest_history=20_000,
        longest_horizon=731,
        least_backtest_spacing=3,
    ),
    "week": PeriodMethod(
        seasons=(_YEAR_OF_WEEKS,),
        windows=(1, 3, 10, 32),
        baseline=8,
        far=6,
        pace=2,
        longest_history=5_000,
        longest_horizon=156,
    ),
    "month": PeriodMethod(
        seasons=(_season("year", _every(12)),),
        windows=(1, 3, 6, 16, 32),
        baseline=6,
        far=6,
        pace=1,
        longest_history=1_200,
        longest_horizon=60,
    ),
    "quarter": PeriodMethod(
        seasons=(_season("year", _every(4)),),
        windows=(1, 4, 8, 16),
        baseline=4,
        far=3,
        pace=0.5,
        longest_history=400,
        longest_horizon=20,
    ),
    "year": PeriodMethod(
        seasons=(),
        windows=(1, 3, 5, 10),
        baseline=3,
        far=3,
        pace=0.25,
        longest_history=100,
        longest_horizon=20,
    ),
}
