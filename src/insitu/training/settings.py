"""What `insitu.yml` says about one model, as plain data that a generated Python model can carry."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from insitu.ir import Label
from insitu.monitoring.thresholds import Threshold

DEFAULT_MEMORY = 2 * 10**9
# Where insitu chooses the model, a target with more values is not taken for classes.
MOST_CLASSES, _MOST_NUMBERED_CLASSES = 100, 10


def are_few_enough_for_classes(distinct: int, rows: int) -> bool:
    """Returns whether a target of whole numbers is taken for classes, where no `task` says what it is."""
    return distinct <= min(_MOST_NUMBERED_CLASSES, rows / 2)


@dataclass(frozen=True, kw_only=True)
class HoldoutRule:
    """The `holdout` as the user wrote it. `config.training.Holdout` describes each field."""

    fraction: float = 0.2
    by: Sequence[str] = ()
    time: str | None = None
    since: int | str | None = None
    gap: int | str | None = None
    column: str | None = None
    value: str | None = None


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """Everything that decides the fitted model, apart from the rows and the estimator's code."""

    key: Sequence[str]
    target: Sequence[str] = ()
    estimator: str | None = None
    task: str | None = None
    trials: int | None = None
    params: Mapping[str, Any] = field(default_factory=dict)
    prepare: str | None = None
    features: Sequence[str] = ()
    exclude: Sequence[str] = ()
    weight: str | None = None
    allow_identifiers: Sequence[str] = ()
    allow_leaks: Sequence[str] = ()
    holdout: HoldoutRule
    fit: str = "memory"
    by: str | None = None
    memory: int = DEFAULT_MEMORY
    max_rows: int | None = None
    refit: bool | None = None
    intervals: Sequence[int] = ()


@dataclass(frozen=True, kw_only=True)
class Policy:
    """When to train again, and which new version becomes the champion."""

    on_change: Sequence[str] = ()
    every_hours: int | None = None
    newest: bool = False
    best: str | None = None
    margin: float = 0


@dataclass(frozen=True, kw_only=True)
class Serving:
    """How versions are scored. Each field is the model's setting of that name."""

    runtime: str = "sql"
    reasons: Mapping[str, Any] | None = None
    trusted_types: Sequence[str] = ()
    positive: Label | None = None
    shadow: str | None = None
    threshold: Threshold | None = None

    @property
    def recorded_runtime(self) -> str:
        """Returns the runtime that a new version is recorded with. `native` stores what `sql` does."""
        return "sql" if self.runtime == "native" else self.runtime

    def __post_init__(self) -> None:
        if isinstance(self.threshold, dict):  # It was read from JSON.
            object.__setattr__(self, "threshold", Threshold(**self.threshold))


@dataclass(frozen=True, kw_only=True)
class FeatureTableSummary:
    """What training needs to know about a feature table.

    `label_windows` holds each label's window in microseconds, and `definitions` each feature's digest.
    `only_current` says that the model is built on `<name>__current` alone.
    """

    cutoff_time: str | None = None
    label_windows: Mapping[str, int] = field(default_factory=dict)
    definitions: Mapping[str, str] = field(default_factory=dict)
    only_current: bool = False


@dataclass(frozen=True, kw_only=True)
class TrainingSettings:
    """All the settings of one training run."""

    recipe: Recipe
    feature_tables: Mapping[str, FeatureTableSummary] = field(default_factory=dict)
    policy: Policy = Policy()
    serving: Serving = Serving()
    metrics: Sequence[str] = ()

    def downstream_of(self, nodes: Collection[str]) -> "TrainingSettings":
        """Returns the settings with only the feature tables that are among these dbt nodes."""
        return replace(self, feature_tables=tables_among(self.feature_tables, nodes))

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @staticmethod
    def from_json(data: Mapping[str, Any]) -> "TrainingSettings":
        tables = data["feature_tables"]
        parts = {
            "recipe": Recipe(**{**data["recipe"], "holdout": HoldoutRule(**data["recipe"]["holdout"])}),
            "feature_tables": {name: FeatureTableSummary(**table) for name, table in tables.items()},
            "policy": Policy(**data["policy"]),
            "serving": Serving(**data["serving"]),
        }
        return TrainingSettings(**{**data, **parts})


def tables_among(
    tables: Mapping[str, FeatureTableSummary], nodes: Collection[str]
) -> dict[str, FeatureTableSummary]:
    """Returns the feature tables among the dbt nodes. One read only as `__current` has no cutoffs."""
    return {
        name: table
        if name in nodes
        else FeatureTableSummary(definitions=table.definitions, only_current=True)
        for name, table in tables.items()
        if name in nodes or f"{name}__current" in nodes
    }
