"""The `monitor:` and `reasons:` keys of a model."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, TypeAdapter, model_validator
from pydantic_core import PydanticCustomError

from insitu.explain.settings import Reasons
from insitu.features.durations import parse_duration
from insitu.monitoring.metrics.catalog import EXAMPLE_NAMES, find_metric
from insitu.section import Names, Section, Text, suggestion

Period = Literal["day", "week", "month", "quarter", "year"]
PERIODS = get_args(Period)
Severity = Literal["warn", "error"]


def switch(given: Any) -> Any:
    """`true` is a section with its defaults, and `false` is none."""
    if isinstance(given, dict | Section | None):
        return given
    try:
        return {} if TypeAdapter(bool).validate_python(given) else None
    except ValueError:
        raise ValueError("write true, false, or keys with their values") from None


def _switch_or_top(given: Any) -> Any:
    return {"top": given} if str(given).lstrip("-").isdigit() and int(given) else switch(given)


def _duration(text: str) -> str:
    parse_duration(text)
    return text


class Drift(Section):
    """When a column counts as drifted."""

    threshold: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 0.1
    """The PSI from which a change matters."""
    false_alarm_rate: Annotated[float, Field(gt=0, le=1)] = 0.001
    """How often a period with no drift may have any column flagged."""
    ignore: Names = ()
    """Columns that are measured but never flagged."""
    severity: Severity = "warn"
    """What the dbt test does about a drifted column."""


class Labels(Section):
    """Where the true outcomes arrive. The table has the model's key columns."""

    input: Text
    """The dbt model, seed or source that holds them."""
    column: Text
    """The outcome. NULL means not known yet."""
    time: Text | None = None
    """When the outcome happened. It is then matched with the last prediction up to that time."""
    delay: Annotated[str, AfterValidator(_duration)] | None = None
    """The longest that a label takes to arrive, such as 90d. By default it is learned from their arrival."""
    output: Text = "prediction"
    """For a model with several targets, the output that this outcome belongs to."""


class Expectations(Section):
    """The worst value that each metric may take in the latest period with enough labels.

    Any metric's name is a key. `bias` limits the mean error in either direction. With no limit here, the
    main metric is held to the version's hold-out, allowing for noise.
    """

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Annotated[float, Field(allow_inf_nan=False)]] = Field(init=False)

    min_rows: Annotated[int, Field(ge=1)] = 100
    """Periods with fewer labels are not judged."""
    severity: Severity = "warn"
    """What the dbt test does about a missed limit."""

    @property
    def limits(self) -> dict[str, float]:
        return self.model_dump(exclude={"min_rows", "severity"}, exclude_none=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys_only(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        for key in given:
            metric = find_metric(str(key))
            if key not in cls.model_fields and not (metric and metric.better and metric.needs != "clusters"):
                advice = suggestion(
                    str(key), {*cls.model_fields, *EXAMPLE_NAMES} - {"coverage", "silhouette"}
                )
                details = {"key": key, "advice": advice}
                raise PydanticCustomError("unknown_key", "there is no such key. {advice}", details)
        return {key: value for key, value in given.items() if value is not None}


class Monitor(Section):
    """Drift and performance, and how they are cut into periods and segments."""

    time: Text | None = None
    """A date or timestamp column of the input, in UTC. Without it, a row belongs to the day it was scored."""
    period: Period = "month"
    segments: Annotated[Names, Field(max_length=10)] = ()
    """Columns of the input. Each of their values is also measured alone."""
    drift: Annotated[Drift | None, BeforeValidator(switch, json_schema_input_type=bool | Drift)] = Drift()
    labels: Labels | None = None
    expect: Expectations = Expectations()
    max_age_hours: Annotated[float, Field(gt=0)] | None = None
    """`insitu status` fails when the model was last built longer ago than this."""

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.time, *self.segments) if self.time else self.segments

    @property
    def output(self) -> str:
        """Returns the name of the prediction that labels are compared with."""
        return self.labels.output if self.labels else "prediction"

    @model_validator(mode="after")
    def _limits_have_labels(self) -> Self:
        if self.expect.limits and not self.labels:
            raise ValueError("`expect` needs true outcomes; add `labels`")
        return self


class MonitoringKeys(Section):
    monitor: Monitor = Monitor()
    reasons: Annotated[
        Reasons | None, BeforeValidator(_switch_or_top, json_schema_input_type=bool | int | Reasons)
    ] = None
    """`true`, or how many reasons to name for each row."""

    @model_validator(mode="after")
    def _keeps_monitored_columns(self) -> Self:
        """A prediction must be recorded with the period and segments that it had when it was made."""
        return self.also_keep(self.monitor.columns)

    def also_keep(self, columns: Iterable[str]) -> Self:
        """Adds columns to `keep` while the settings are being read."""
        keep: tuple[str, ...] = getattr(self, "keep", ())
        for column in columns:
            if column.lower() not in {name.lower() for name in (*getattr(self, "key", ()), *keep)}:
                keep = (*keep, column)
                object.__setattr__(self, "keep", keep)
        return self
