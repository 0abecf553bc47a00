"""The whole of `insitu.yml`."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from insitu.config.decisions import DecisionKeys
from insitu.config.features import FeatureTable
from insitu.config.forecasts import Forecast
from insitu.config.guards import Guards
from insitu.config.history import HistoryKeys
from insitu.config.monitoring import MonitoringKeys
from insitu.config.training import RegistryKeys
from insitu.errors import InsituError
from insitu.monitoring.growth import trending_features
from insitu.monitoring.metrics.catalog import named_metrics
from insitu.monitoring.performance import Measuring
from insitu.section import DbtConfig, Names, NodeName, Section, Text, shared_config
from insitu.sql.dialects import Dialect, find_dialect
from insitu.sql.plan import HISTORY_COLUMNS, VERSION_COLUMNS, PlanSettings

_OWN_COLUMNS = {"reason", "column_name", "value", "rejected_at", *VERSION_COLUMNS}


class ModelConfig(RegistryKeys, MonitoringKeys, HistoryKeys, DecisionKeys):
    """One model: where it comes from, and what it scores."""

    key: Annotated[Names, Field(min_length=1)]
    """The column, or columns, that identify a row of the input."""
    input: Text
    """The dbt model, seed, snapshot or source (`source_name.table`) to score."""
    file: Text | None = None
    """A saved model. Without it, the registry's champion scores."""
    description: str = ""
    """Shown in `dbt docs`."""
    keep: Names = ()
    """Further columns of the input to carry into the predictions."""
    materialized: Literal["table", "view", "incremental"] = "incremental"
    """`incremental` scores only the rows whose inputs or model version changed, and `table` every row."""
    guards: Guards = Guards()
    config: DbtConfig = Field(default_factory=dict)
    """dbt config for the predictions. Schema, tags, grants and the like reach the other nodes too."""

    @property
    def shared_config(self) -> dict[str, Any]:
        """The part of `config` that suits every node. Hooks, partitions and the like suit the predictions."""
        return shared_config(self.config)

    @property
    def measuring(self) -> Measuring:
        """Returns what these settings add to the metrics that are monitored."""
        wanted = [*self.monitor.expect.limits, *(self.train.metrics if self.train else ())]
        return Measuring(wanted, self.decision_threshold, self.intervals)

    def plan_settings(
        self, name: str, dialect: Dialect, features: Mapping[str, FeatureTable]
    ) -> PlanSettings:
        """Returns what this entry adds to a version's plan."""
        threshold = self.decision_threshold
        # With these in the hash, a row under another key or another threshold counts as changed.
        hashed = ", ".join([*self.key, *([f">= {threshold.value!r}"] if threshold else [])])
        return PlanSettings(
            name,
            *self.guards.resolved(trending_features(features.values())),
            key_names=dialect("hash_part", dialect("to_text", dialect.text(hashed))),
            threshold=dialect.number(threshold.value) if threshold else None,
        )

    @model_validator(mode="after")
    def _agrees_with_itself(self) -> Self:
        if self.file and self.train:
            raise ValueError("give either `file` or `train`, not both")
        if "materialized" in self.config:
            raise ValueError("`materialized` goes beside `config`, not inside it")
        if taken := {name.lower() for name in self.key} & _OWN_COLUMNS:
            raise ValueError(f"insitu writes a column called '{min(taken)}'; rename that key in the input")
        if taken := {name.lower() for name in (*self.key, *self.keep)} & set(HISTORY_COLUMNS):
            raise ValueError(f"the history has a column called '{min(taken)}'; rename that one in the input")
        if repeated := {name.lower() for name in self.key} & {name.lower() for name in self.keep}:
            raise ValueError(f"'{min(repeated)}' is a key, and so is kept already; take it out of `keep`")
        return self

    @model_validator(mode="after")
    def _expects_only_what_it_has(self) -> Self:
        for metric in named_metrics(self.monitor.expect.limits):
            if metric.needs == "interval" and metric.number not in self.intervals:
                raise ValueError(f"`expect.{metric.name}` needs {metric.number} under `intervals`")
            if metric.needs == "costs" and not (self.threshold and self.threshold.costs):
                raise ValueError("`expect.cost` needs `costs` under `threshold`")
        return self


def _engines(names: tuple[str, ...]) -> tuple[str, ...]:
    try:
        return tuple(dict.fromkeys(find_dialect(name).name for name in names))
    except InsituError as error:
        raise ValueError(str(error)) from None


class Config(Section):
    """Feature tables, models and forecasts, each under the name of its dbt nodes."""

    version: Literal[1] = 1
    """The format of this file."""
    engines: Annotated[Names, AfterValidator(_engines)] = ()
    """The engines whose SQL is generated. `insitu generate` fills them in from the profile."""
    features: dict[NodeName, FeatureTable] = Field(default_factory=dict)
    models: dict[NodeName, ModelConfig] = Field(default_factory=dict)
    forecasts: dict[NodeName, Forecast] = Field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        """The name of every entry."""
        return [*self.features, *self.models, *self.forecasts]

    @model_validator(mode="after")
    def _keeps_the_cutoff_of_current_rows(self) -> Self:
        """A row's label is counted from its cutoff, so a monitored prediction must be recorded with that."""
        for model in self.models.values():
            words = re.findall(r"\w+", model.input)  # The input may be written as a call of ref.
            for name, table in self.features.items():
                if model.monitor.labels and f"{name}__current" in words:
                    model.also_keep([table.cutoff_time])
        return self

    @model_validator(mode="after")
    def _names_are_distinct(self) -> Self:
        names = [name.lower() for name in self.names]
        for name in names:
            if names.count(name) > 1:
                raise ValueError(f"two models, forecasts or feature tables are called '{name}'; rename one")
        return self
