"""Reads one model's nodes. Every query gives aggregates, never a scored row."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

from insitu.config.schema import ModelConfig
from insitu.errors import ConfigError
from insitu.integrations.dbt.nodes.monitoring.performance import model_limits_sql
from insitu.integrations.dbt.project import Project
from insitu.integrations.dbt.target import Warehouse
from insitu.integrations.dbt.target.registry import registry_in
from insitu.integrations.dbt.target.serving import served_model, served_plan, typed_table
from insitu.model import Model
from insitu.model.scorer import Scorer
from insitu.monitoring.drift import latest_drift_sql
from insitu.monitoring.thresholds import threshold_curve_sql
from insitu.registry.figures import Figure
from insitu.registry.history import VersionHistory
from insitu.registry.records import ColumnMeaning, Version
from insitu.registry.store import Registry
from insitu.report.past_drift import past_drift_sql
from insitu.report.scoring_checks import guard_counts_sql, unrecorded_predictions_sql, unseen_levels_sql
from insitu.scoring.volume import latest_volume_sql
from insitu.section import suggestion
from insitu.sql import scoring
from insitu.sql.plan import Action
from insitu.sql.scoring import TypedTable
from insitu.training.labels import positive_classes

Row = dict[str, Any]

# More periods than the page has columns for, since the very latest may be too small to show.
_RECENT = 12


def chosen_entries(project: Project, name: str | None) -> tuple[list[str], list[str]]:
    """Returns the models and the forecasts: the one of that name, or else all of them."""
    models, forecasts = project.config.models, project.config.forecasts
    if name and name not in (*models, *forecasts):
        advice = suggestion(name, [*models, *forecasts]) or "Add it under `models` or `forecasts`."
        raise ConfigError(
            f"insitu.yml has no model{' or forecast' * bool(forecasts)} called '{name}'. {advice}"
        )
    if not models and not forecasts:
        raise ConfigError("insitu.yml has no models or forecasts. Add one under `models` or `forecasts`.")
    if name:
        return ([name], []) if name in models else ([], [name])
    return list(models), list(forecasts)


def fetch_rows(warehouse: Warehouse, sql: str) -> list[Row]:
    """Returns rows with lower-case names, whatever case the engine folds them to."""
    table = warehouse.fetch(sql)
    return table.rename_columns([name.lower() for name in table.column_names]).to_pylist()


def _by_period(row: Row) -> tuple[str, str]:
    return str(row["period"] or ""), row["model_version"]


@dataclass(frozen=True)
class GuardCounts:
    """The input rows that meet a guard which blocks, and one which warns, by reason and commonest first.

    `unseen` has the rows of `unseen_levels_sql` for each reason that is a level not seen in training.
    """

    blocked: dict[str, int]
    warned: dict[str, int]
    unseen: dict[str, list[Row]]


@dataclass
class ModelTables:
    """The tables of one model. A node that is not built reads as having no rows."""

    warehouse: Warehouse
    project: Project
    name: str

    @property
    def config(self) -> ModelConfig:
        return self.project.model_config(self.name)

    def has(self, node: str) -> bool:
        if node not in self._built:
            self._built[node] = self.warehouse.exists(f"{self.name}__{node}")
        return self._built[node]

    @cached_property
    def _built(self) -> dict[str, bool]:
        return {}

    def relation(self, node: str) -> str:
        return self.warehouse.relation(f"{self.name}__{node}")

    def query(self, node: str, sql: str) -> list[Row]:
        """Runs a query in which `$node` stands for the node's table."""
        return (
            fetch_rows(self.warehouse, sql.replace("$node", self.relation(node), 1)) if self.has(node) else []
        )

    def typed(self, given: str) -> TypedTable:
        return typed_table(self.warehouse, self.project, given)

    @cached_property
    def registry(self) -> Registry | None:
        """Returns the model's registry, or None for a `file:` model."""
        return None if self.config.file else registry_in(self.warehouse, self.project, self.name)

    @cached_property
    def history(self) -> VersionHistory | None:
        """Returns the registry's versions and events, read once so that every part names one champion."""
        return self.registry.history() if self.registry else None

    @cached_property
    def figures(self) -> dict[str, dict[str, Figure]]:
        """Returns each version's metrics on its own hold-out, or those that were reported with it."""
        return self.registry.figures(self.history) if self.registry else {}

    @property
    def champion_record(self) -> Version | None:
        return self.history.champion if self.history else None

    @cached_property
    def champion(self) -> str | None:
        if not self.registry:
            return self.project.file_model(self.name).version
        return self.champion_record.version if self.champion_record else None

    def version_name(self, version: str) -> str:
        """Returns a version as the commands take it: its number in the registry, and its name."""
        if self.history and version in self.history:
            return f"v{self.history.find(version).version_number} {version}"
        return version

    def role(self, version: str) -> str:
        """Returns a version's role now. The tables have the one that it had at the last build."""
        challenger = self.history.challenger if self.history else None
        if challenger and version == challenger.version:
            return "challenger"
        return "champion" if version == self.champion else "former"

    @cached_property
    def champion_model(self) -> Model | None:
        """Returns the champion, unless there is none or it runs in Python."""
        if not self.registry:
            return self.project.file_model(self.name)
        champion = self.champion_record
        return self.registry.model(champion.version) if champion and champion.runtime == "sql" else None

    @cached_property
    def served_model(self) -> Scorer:
        """Returns the champion under any runtime. Raises if it cannot be loaded on this machine."""
        return self.champion_model or served_model(self.warehouse, self.project, self.name)

    @cached_property
    def definitions(self) -> list[ColumnMeaning]:
        """Returns what the champion's features and positive class must mean for it to score."""
        return self.registry.definitions(self.champion) if self.registry and self.champion else []

    @cached_property
    def scored(self) -> dict[str, int]:
        """Counts today's predictions, by version."""
        rows = self.query("predictions", "SELECT model_version, COUNT(*) AS found FROM $node GROUP BY 1")
        return {row["model_version"]: row["found"] for row in rows}

    @cached_property
    def input_rows(self) -> int:
        self.warehouse.columns(self.config.input)  # explains an input that is not built
        counting = f"SELECT COUNT(*) AS found FROM {self.warehouse.relation(self.config.input)}"
        return fetch_rows(self.warehouse, counting)[0]["found"]

    @cached_property
    def rejected(self) -> list[Row]:
        return self.query(
            "rejected",
            "SELECT reason, model_version, COUNT(*) AS found FROM $node GROUP BY 1, 2 ORDER BY 3 DESC, 1",
        )

    @cached_property
    def guard_counts(self) -> GuardCounts:
        """Runs the champion's guards over today's input. Raises if either cannot be read."""
        plan = served_plan(self.warehouse, self.project, self.name, self.served_model)
        table = self.typed(self.config.input)
        guards = scoring.guards(plan, table, ["block", "reject", "warn"])
        rows = fetch_rows(self.warehouse, guard_counts_sql(plan, table, guards)) if guards else []

        def counts(action: Action) -> dict[str, int]:
            numbers = {guard.number for guard in scoring.guards(plan, table, [action])}
            return {row["reason"]: row["found"] for row in rows if row["insitu_cause"] in numbers}

        met = {row["reason"] for row in (*rows, *self.rejected) if row["reason"]}
        reasons = {self.warehouse.dialect.text(reason): reason for reason in met}
        unseen = {
            reasons[guard.reason]: fetch_rows(self.warehouse, unseen_levels_sql(plan, table, guard))
            for guard in plan.guards
            if guard.rule == "unseen" and guard.reason in reasons
        }
        # A guard may only warn of a row that the model itself then refuses, for the same reason.
        refused = {row["reason"] for row in self.rejected}
        warned = {reason: count for reason, count in counts("warn").items() if reason not in refused}
        return GuardCounts(counts("block"), warned, unseen)

    @cached_property
    def unrecorded_predictions(self) -> int:
        """Counts today's predictions that the history lacks."""
        if not self.has("history"):
            return sum(self.scored.values())
        now, past = (self.typed(f"{self.name}__{node}") for node in ("predictions", "history"))
        columns = [*self.config.key, *self.config.monitor.columns, "model_version", "input_hash"]
        return fetch_rows(self.warehouse, unrecorded_predictions_sql(now, past, columns))[0]["found"]

    @cached_property
    def rejections(self) -> list[Row]:
        """Counts the rows of each build that rejected some, newest first."""
        counts = "SELECT rejected_at, COUNT(*) AS found FROM $node GROUP BY 1 ORDER BY 1 DESC"
        return self.query("rejections", counts)

    @cached_property
    def volume(self) -> Row | None:
        """Returns the last count of the input's rows that dbt recorded."""
        return next(iter(self.query("volume", latest_volume_sql("$node"))), None)

    @cached_property
    def built_at(self) -> datetime | None:
        """Returns when drift was last built or, without drift, when a prediction last changed, in UTC."""
        for node, column in (("drift", "measured_at"), ("history", "predicted_at")):
            for row in self.query(node, f"SELECT {column} FROM $node ORDER BY 1 DESC LIMIT 1"):
                return row[column].replace(tzinfo=None)
        return None

    @cached_property
    def served(self) -> list[Row]:
        """Returns every version that has made a recorded prediction, in order."""
        times = "MIN(predicted_at) AS first_at, MAX(predicted_at) AS last_at"
        return self.query(
            "history", f"SELECT model_version, {times}, COUNT(*) AS found FROM $node GROUP BY 1 ORDER BY 2"
        )

    @cached_property
    def drift(self) -> list[Row]:
        """Returns the latest period. Drifted columns come first, and inputs before scores."""
        rows = self.query("drift", f"{latest_drift_sql('$node')} AND segment_column IS NULL")
        return sorted(
            rows, key=lambda row: (not row["drifted"], row["column_role"], -row["psi"], row["column_name"])
        )

    @cached_property
    def scores_its_training_rows(self) -> bool:
        """Says whether drift compares the training rows with themselves, and so can find nothing."""
        model, inputs = self.champion_model, [row for row in self.drift if row["column_role"] == "input"]
        size = max(row["row_count"] for row in self.drift)
        if model and model.profile and size == model.profile.rows and all(r["psi"] < 1e-9 for r in inputs):
            return True
        train, record = self.config.train, self.champion_record
        if not (train and record and record.origin == "trained") or train.input != self.config.input:
            return False
        if self.config.monitor.time:
            return False  # One period of the table is compared with the whole.
        # The history gains a row for each key that is new, or whose inputs have changed.
        first = next((row["first_at"] for row in self.served if row["model_version"] == record.version), None)
        if first is None:
            return size <= (record.training_rows or 0) + (record.holdout_rows or 0)
        [later] = self.query(
            "history",
            "SELECT COUNT(*) AS found FROM (SELECT predicted_at, MIN(predicted_at) OVER () AS first_at "
            f"FROM $node WHERE {self._of_champion}) AS recorded "
            "WHERE predicted_at > first_at",
        )
        return bool(2 * later["found"] < size)

    @cached_property
    def drift_over_time(self) -> list[Row]:
        """Returns the rows of `past_drift_sql`. A `moment` is a period or, with no time column, a build."""
        by_period = bool(self.config.monitor.time)
        nodes = ["drift"] * by_period + ["drift_log"] * self.has("drift_log")
        if not nodes or not self.drift:
            return []
        moment = "period" if by_period else "measured_at"
        return fetch_rows(self.warehouse, past_drift_sql(list(map(self.relation, nodes)), moment, _RECENT))

    @cached_property
    def drifted_segments(self) -> list[Row]:
        latest = f"segment_column IS NOT NULL AND drifted AND {self._in_latest_period}"
        return self.query(
            "drift", f"SELECT * FROM $node WHERE {latest} ORDER BY psi DESC, segment, column_name"
        )

    @cached_property
    def histograms(self) -> list[Row]:
        latest = f"segment_column IS NULL AND {self._in_latest_period}"
        return self.query("histograms", f"SELECT * FROM $node WHERE {latest} ORDER BY column_number, bin")

    @property
    def _in_latest_period(self) -> str:
        period = self.drift[0]["period"] if self.drift else None
        return (
            f"period = {self.warehouse.dialect('to_date', repr(str(period)))}" if period else "period IS NULL"
        )

    @cached_property
    def performance(self) -> list[Row]:
        """Returns the metrics of all segments together, by version and period."""
        rows = self.query("performance", "SELECT * FROM $node WHERE segment_column IS NULL")
        # A table that an earlier release built lacks this column, and counts as not built.
        return sorted((row for row in rows if "fitted_rows" in row), key=_by_period)

    @property
    def performance_built_for(self) -> str | None:
        """Returns the champion of the last build of the metrics, if another has taken its place since."""
        built = (row["model_version"] for row in self.performance if row["version_role"] == "champion")
        return next((version for version in built if version != self.champion), None)

    @property
    def lacks_metrics(self) -> bool:
        """Says whether the metrics were built by an earlier release, or before the settings named more."""
        return any(
            each.name not in row for row in self.performance[:1] for each in self.config.measuring.metrics
        )

    @cached_property
    def comparison(self) -> list[Row]:
        return sorted(
            self.query("comparison", "SELECT * FROM $node WHERE segment_column IS NULL AND row_count > 0"),
            key=_by_period,
        )

    @cached_property
    def positive_class(self) -> str | None:
        """Returns the class that the champion's probability is of, where there are two."""
        classes = {row.column_name: row.meaning for row in self.definitions if row.kind == "positive_class"}
        if self.champion_model:
            classes = positive_classes(self.champion_model)
        return classes.get(self.config.monitor.output)

    @property
    def _of_champion(self) -> str:
        return f"model_version = {self.warehouse.dialect.text(self.champion or '')}"

    @cached_property
    def segment_performance(self) -> list[Row]:
        """Returns the champion's metrics in each segment, for all time and for the recent periods."""
        wanted = f"segment_column IS NOT NULL AND {self._of_champion} AND row_count > 0"
        return self.query(
            "performance",
            "SELECT * FROM (SELECT *, DENSE_RANK() OVER (ORDER BY period DESC) AS age "
            f"FROM $node WHERE {wanted}) AS aged WHERE period IS NULL OR age <= {_RECENT}",
        )

    @cached_property
    def calibration(self) -> list[Row]:
        """Returns the champion's deciles over all time."""
        wanted = f"segment_column IS NULL AND period IS NULL AND {self._of_champion}"
        return self.query("calibration", f"SELECT * FROM $node WHERE {wanted} ORDER BY class_label, decile")

    @cached_property
    def threshold_curve(self) -> list[Row]:
        """Returns the rows of `threshold_curve_sql` for today's champion, whatever its role at the build."""
        if self.positive_class is None or not self.performance or not self.has("outcomes"):
            return []
        own = (
            "(SELECT task, fitted_on, actual, predicted, probability, 'champion' AS version_role "
            f"FROM {self.relation('outcomes')} WHERE {self._of_champion}) AS own"
        )
        return fetch_rows(self.warehouse, threshold_curve_sql(own, self.warehouse.dialect))

    @cached_property
    def limits(self) -> list[Row]:
        """Returns the limits that the dbt test holds the champion to, and whether each was missed."""
        if not self.performance or self.performance_built_for or self.lacks_metrics:
            return []
        rows = fetch_rows(
            self.warehouse, model_limits_sql(self.config, self.relation, self.warehouse.dialect)
        )
        return sorted(rows, key=lambda row: row["metric"])

    @cached_property
    def has_unusable_labels(self) -> bool:
        return bool(self.query("outcomes", "SELECT 1 AS one FROM $node WHERE actual IS NULL LIMIT 1"))
