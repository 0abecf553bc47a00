"""The keys of `insitu.yml` that say how a model is trained, promoted and run."""

import re
from datetime import date, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ByteSize, Field, model_validator

from insitu.features.durations import parse_duration
from insitu.monitoring.metrics.catalog import EXAMPLE_NAMES, find_metric
from insitu.section import DbtConfig, Names, Section, Text, suggestion
from insitu.training.settings import DEFAULT_MEMORY

_HOURS = {"h": 1, "d": 24, "w": 168}


def _metric(name: str) -> str:
    if not find_metric(name.lower()):
        raise ValueError(f"there is no metric called '{name}'. {suggestion(name, EXAMPLE_NAMES)}")
    return name.lower()


def _function(place: str) -> str:
    if not re.fullmatch(r".+\.py:[A-Za-z_]\w*", place):
        raise ValueError("write the file and the function that returns the estimator, as ml/sales.py:build")
    return place.replace("\\", "/")


def _age(text: str) -> str:
    if not re.fullmatch(r"[1-9]\d{0,5}[hdw]", text := text.lower().replace(" ", "")):
        raise ValueError("write an age in hours, days or weeks, such as 12h, 30d or 4w")
    return text


def _spelled_out(words: dict[str, dict[str, Any]], other: str, otherwise: Any) -> BeforeValidator:
    """Lets one word stand for a mapping."""

    def expand(given: Any) -> Any:
        if not isinstance(given, str):
            return given
        if given.lower() not in words:
            raise ValueError(f"write {', '.join(words)}, or a mapping such as {other}")
        return words[given.lower()]

    return BeforeValidator(expand, json_schema_input_type=otherwise)


def _share(given: Any) -> Any:
    """Reads `20%` as 0.2."""
    if not isinstance(given, str):
        return given
    if not (found := re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*(%?)\s*", given)):
        raise ValueError("write a share of the rows, such as 0.2 or 20%")
    return float(f"{found[1]}e-2" if found[2] else found[1])


def _gap(given: int | str) -> int | str:
    if isinstance(given, str) and re.fullmatch(r"0+ ?[a-z]*", given):
        return 0
    if isinstance(given, str):
        parse_duration(given)
    elif given < 0:
        raise ValueError("a gap cannot be negative")
    return given


MetricName = Annotated[str, AfterValidator(_metric)]


class Holdout(Section):
    """The rows kept out of training, on which versions are measured.

    By default they are the latest rows where there is a cutoff or a date in the key, and else whole entities.
    """

    fraction: Annotated[
        float, Field(gt=0, lt=1), BeforeValidator(_share, json_schema_input_type=float | str)
    ] = 0.2
    """The share to hold out, as 0.2 or 20%: of the groups, or of the latest rows."""
    by: Names = ()
    """Hold out whole groups, by a hash of these columns."""
    time: Text | None = None
    """Hold out the latest rows by this column."""
    since: int | datetime | date | None = None
    """For a split by time: hold out the rows from this date, time or number on, instead of a fraction."""
    gap: Annotated[int | str, AfterValidator(_gap)] | None = None
    """For a split by time: how long before the hold-out training ends. By default, the label's window."""
    column: Text | None = None
    """Your own split: true, 1, `test` or `holdout` is held out; false, 0 or `train` is trained on."""
    value: Text | None = None
    """With `column`: hold out the rows with this value, and train on all others."""

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if sum(map(bool, (self.by, self.time, self.column))) > 1:
            raise ValueError("give only one of `by`, `time` and `column`")
        if (self.by or self.column) and (timed := self.model_fields_set & {"since", "gap"}):
            raise ValueError(f"`{min(timed)}` is for a split by time, so it cannot go with `by` or `column`")
        if self.value and not self.column:
            raise ValueError("`value` needs `column`, the column that holds it")
        if "fraction" in self.model_fields_set and (self.since is not None or self.column):
            raise ValueError("`fraction` has no meaning beside `since` or `column`; take it out")
        return self


class Retrain(Section):
    """When `dbt build` and `insitu train --if-due` train a model that has a version already."""

    on_change: Annotated[
        tuple[Literal["data", "code"], ...],
        BeforeValidator(
            lambda given: [given] if isinstance(given, str) else given,
            json_schema_input_type=Literal["data", "code"] | list[Literal["data", "code"]],
        ),
    ] = ()
    """Train when the training `data`, or the estimator's `code` and settings, differ from last time."""
    every: Annotated[str, AfterValidator(_age)] | None = None
    """Train when the last training is older than this, such as 30d."""
    when: Annotated[
        tuple[Literal["drift", "performance"], ...],
        BeforeValidator(
            lambda given: [given] if isinstance(given, str) else given,
            json_schema_input_type=Literal["drift", "performance"] | list[Literal["drift", "performance"]],
        ),
    ] = ()
    """Train when the champion has `drift` or misses a limit on `performance`, once the data has changed."""

    @property
    def by_policy(self) -> bool:
        return bool(self.on_change or self.every or self.when)

    @property
    def hours(self) -> int | None:
        return int(self.every[:-1]) * _HOURS[self.every[-1]] if self.every else None


class Promote(Section):
    """Which new versions become the champion without `insitu promote`."""

    newest: bool = False
    """Every new version."""
    best: MetricName | None = None
    """A version that beats the champion by this metric beyond noise, on the same hold-out rows."""
    margin: Annotated[float, Field(ge=0)] = 0
    """With `best`: how much better it must be, in the metric's own units."""

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if self.newest and self.best:
            raise ValueError("give either `newest` or `best`, not both")
        if self.best and (metric := find_metric(self.best)) and not metric.better:
            raise ValueError(f"neither more nor less `{self.best}` is better, so choose another metric")
        if self.margin and not self.best:
            raise ValueError("`margin` needs `best`, the metric that it applies to")
        return self


class Train(Section):
    """How to train the model."""

    input: Text
    """The dbt model, seed, snapshot or source that holds the training rows."""
    target: Names = ()
    """The column, or columns, to predict. Clusterers and outlier detectors have none."""
    estimator: Annotated[str, AfterValidator(_function)] | None = None
    """A function that returns an unfitted estimator, as `ml/sales.py:build`. Without it, insitu chooses."""
    task: Literal["classification", "regression"] | None = None
    """Without `estimator`: what the target is. By default, text and up to 10 whole numbers are classes."""
    trials: Annotated[int, Field(ge=1, le=200)] | None = None
    """Without `estimator`: how many settings of boosted trees to try. By default 2 to 8, by the rows."""
    params: dict[str, Any] = Field(default_factory=dict)
    """Keyword arguments for that function."""
    prepare: Annotated[str, AfterValidator(_function)] | None = None
    """A function in the estimator's file that turns raw rows into what the estimator takes, with pandas."""
    features: Names = ()
    """By default the columns that the pipeline names, or else every number, boolean and text column."""
    exclude: Names = ()
    """Columns to leave out of that default."""
    weight: Text | None = None
    """A column of sample weights for fitting."""
    allow_identifiers: Names = ()
    """Columns whose near-unique text, such as e-mail addresses, the model may store."""
    allow_leaks: Names = ()
    """Features that may predict the target almost perfectly by themselves, since they are known in time."""
    holdout: Annotated[
        Holdout,
        BeforeValidator(
            lambda given: {"fraction": given} if isinstance(given, float | int | str) else given,
            json_schema_input_type=float | str | Holdout,
        ),
    ] = Holdout()
    metrics: Annotated[
        tuple[MetricName, ...],
        BeforeValidator(
            lambda given: [given] if isinstance(given, str) else given, json_schema_input_type=str | list[str]
        ),
    ] = ()
    """The metrics to record. By default, all that fit the task."""
    retrain: Annotated[
        Retrain,
        _spelled_out(
            {"on_demand": {}, "on_change": {"on_change": ["data", "code"]}},
            "{every: 30d}",
            Literal["on_demand", "on_change"] | Retrain,
        ),
    ] = Retrain()
    refit: bool | None = None
    """Whether the served model is fitted again on all rows, once measured. By default, after a time split."""
    fit: Literal["memory", "warehouse"] = "memory"
    """`warehouse` fits on every row inside the engine, where the estimator allows it."""
    by: Text | None = None
    """Fit one model for each value of this column."""
    memory: Annotated[ByteSize, Field(gt=0)] = ByteSize(DEFAULT_MEMORY)
    """The memory that training may use, such as 8GB. A larger input is sampled."""
    max_rows: Annotated[int, Field(gt=1)] | None = None
    """The most rows to read into memory, if `memory` would allow more. A larger input is sampled."""
    in_dbt: bool = True
    """Whether `dbt build` trains, on engines with Python models. If not, only `insitu train` does."""
    config: DbtConfig = Field(default_factory=dict)
    """dbt config for the Python models alone, such as `packages` or `cluster_id`."""

    @model_validator(mode="after")
    def _agrees_with_itself(self) -> Self:
        if self.features and self.exclude:
            raise ValueError("give either `features` or `exclude`, not both")
        if self.prepare and (self.by or self.fit == "warehouse"):
            raise ValueError(
                f"`prepare` cannot go with `{'by' if self.by else 'fit: warehouse'}`; do it in SQL"
            )
        if len(self.target) != 1 and (self.by or self.fit == "warehouse"):
            raise ValueError(f"`{'by' if self.by else 'fit: warehouse'}` needs one `target`")
        if not self.estimator:
            if len(self.target) != 1:
                raise ValueError("without `estimator`, insitu chooses a model for one `target`; name either")
            if needing := [key for key in ("params", "prepare") if getattr(self, key)]:
                raise ValueError(f"`{needing[0]}` needs `estimator`, the file that it belongs to")
            if self.fit == "warehouse":
                raise ValueError("`fit: warehouse` needs `estimator`; `insitu eject` writes a chosen one out")
        elif self.prepare and self.prepare.rpartition(":")[0] != (file := self.estimator.rpartition(":")[0]):
            raise ValueError(f"`prepare` must be in the estimator's file; define or import it in {file}")
        return self


class RegistryKeys(Section):
    train: Train | None = None
    promote: Annotated[
        Promote,
        _spelled_out(
            {"manual": {}, "newest": {"newest": True}}, "{best: rmse}", Literal["manual", "newest"] | Promote
        ),
    ] = Promote()
    positive: bool | int | float | str | None = None
    """Of two classes, the one that `probability`, precision and recall are about."""
    runtime: Literal["sql", "native", "python"] = "sql"
    """`native` scores a large tree ensemble with a compiled loop, and `python` what SQL cannot express."""
    trusted_types: Names = ()
    """With `runtime: python`: further types that a stored estimator may hold, as `package.module.Class`."""
    shadow: Annotated[bool | str, Field(union_mode="left_to_right")] = False
    """Score a challenger beside the champion: `true` for the newest version, or a version's name."""

    @model_validator(mode="after")
    def _registry_keys_agree(self) -> Self:
        given = self.model_fields_set & {"promote", "shadow", "trusted_types"}
        given |= {"runtime: python"} if self.runtime == "python" else set()
        if getattr(self, "file", None) and given:
            raise ValueError(f"`{min(given)}` is for a model in the registry, so it cannot go with `file`")
        if self.promote.best and not (self.train and self.train.target):
            raise ValueError("`promote: {best: ...}` needs `train` with a `target`, to measure versions on")
        if self.runtime == "native" and getattr(self, "materialized", None) == "view":
            raise ValueError("`runtime: native` scores only when dbt runs, so the model cannot be a view")
        if self.runtime == "python" and getattr(self, "reasons", None):
            raise ValueError("`reasons` are computed in SQL, so they cannot go with `runtime: python`")
        if self.runtime == "python" and self.train and self.train.target[1:]:
            raise ValueError("`runtime: python` takes one target; make one model for each")
        if self.runtime == "python" and self.train and self.train.by:
            raise ValueError("the models of `by` are joined in SQL, so it cannot go with `runtime: python`")
        if isinstance(self.shadow, str) and not re.fullmatch("[0-9a-f]{12}", self.shadow):
            raise ValueError("`shadow` is true, false, or a whole version as `insitu versions` lists it")
        return self
