"""One model's registry in one dbt target. It only ever inserts."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

from insitu.errors import InsituError, WarehouseError
from insitu.model.project_code import ProjectCode
from insitu.registry.artifacts import (
    MODEL,
    PLAN,
    Artifact,
    DamagedArtifactError,
    artifact_inserts,
    read_artifact,
)
from insitu.registry.figures import GAIN, ContestResult, Figure, figures_in, own_figures
from insitu.registry.history import VersionHistory
from insitu.registry.records import Chunk, ColumnMeaning, Event, EventKind, FittedRow, Metric, Run, Version
from insitu.registry.tables import RecordTable, now
from insitu.warehouse.connection import Connection

if TYPE_CHECKING:
    from insitu.model import Model

# The name of a table beside the registry's, from which the names of short-lived tables are made.
SCRATCH = "insitu_scratch_table"

# The artifact that is written after a version's fitted rows, and so says that their record is whole.
FITTED_ROWS = "fitted_rows"

_MEASURED_VERSION = "measured_version"
_ATTEMPTS = 10


@dataclass(frozen=True)
class RowHashes:
    """A SELECT of the column `row_hash`: the hashes of rows or of their groups, by the listed `columns`."""

    unit: Literal["row", "group"]
    columns: str
    select: str


@dataclass(frozen=True)
class FittedRecord:
    """The rows that a version was fitted on. `about` says how they were chosen.

    They are `selected` from a table in this warehouse, or `copied` from another target's registry.
    """

    about: Mapping[str, Any]
    selected: Sequence[RowHashes] = ()
    copied: Sequence[FittedRow] = ()
    before_refit: "BeforeRefit | None" = None

    def refitted(self, before: "BeforeRefit") -> "FittedRecord":
        return replace(self, about={**self.about, _MEASURED_VERSION: before.version}, before_refit=before)


@dataclass(frozen=True)
class BeforeRefit:
    """The model that was measured, where a version was then fitted on all rows.

    Its artifacts and fitted rows are kept under its own `version`, which has no row among the versions.
    """

    version: str
    artifacts: Mapping[str, Artifact]
    fitted_rows: FittedRecord | None


@dataclass(frozen=True)
class Entry:
    """A version with all that belongs to it, ready to be registered."""

    version: Version
    artifacts: Mapping[str, Artifact]
    metrics: Sequence[Metric] = field(default_factory=list)
    fitted_rows: FittedRecord | None = None
    definitions: Sequence[ColumnMeaning] = ()


@dataclass(frozen=True)
class Move:
    """A change of champion."""

    event: EventKind
    version: str
    reason: str | None


class Registry:
    """A model's registry. `relations` has the SQL names of the `TABLES` that are built, and of `scratch`.

    `code` is where a version with `runtime: python` finds the project's own classes and functions.
    """

    def __init__(
        self,
        name: str,
        connection: Connection,
        relations: Mapping[str, str],
        run: Run,
        code: ProjectCode | None = None,
    ) -> None:
        self.code = code
        self.name, self.connection, self.relations, self.run = name, connection, relations, run
        self._versions = RecordTable(connection, relations.get("versions"), Version)
        self._events = RecordTable(connection, relations.get("events"), Event)
        self._metrics = RecordTable(connection, relations.get("metrics"), Metric)
        self._artifacts = RecordTable(connection, relations.get("artifacts"), Chunk)
        self._fitted_rows = RecordTable(connection, relations.get("fitted_rows"), FittedRow)
        self._definitions = RecordTable(connection, relations.get("definitions"), ColumnMeaning)

    def history(self) -> VersionHistory:
        # Events first: a version is written before any event names it.
        events = self._events.read()
        return VersionHistory(self.name, self.run.target, self._versions.read(), events)

    def metrics(self) -> list[Metric]:
        """Returns every figure, also those of champions measured again on a challenger's hold-out."""
        return self._metrics.read()

    def figures(self, history: VersionHistory | None = None) -> dict[str, dict[str, Figure]]:
        """Returns each version's figures on its own hold-out, or those that were reported with it."""
        runs = self._metrics_by_run()
        versions = (history or self.history()).versions
        return {each.version: own_figures(runs[each.version, each.run_id]) for each in versions}

    def headline_metrics(self, history: VersionHistory | None = None) -> dict[str, dict[str, float]]:
        """Returns the values of those figures."""
        return {
            version: {name: figure.value for name, figure in figures.items()}
            for version, figures in self.figures(history).items()
        }

    def last_contest(self, version: str) -> ContestResult | None:
        """Returns how a version last did against a champion under `promote: best`, if it has met one."""
        runs = self._metrics_by_run()
        for event in reversed(self.history().events):
            gains = {
                name: each
                for name, each in figures_in(runs[version, event.run_id]).items()
                if name.endswith(GAIN)
            }
            rivals = [
                other
                for (other, run), rows in runs.items()
                if run == event.run_id and other != version and rows
            ]
            for (name, gain), champion in zip(gains.items(), rivals, strict=False):
                return ContestResult(champion, name.removesuffix(GAIN), gain)
        return None

    def _metrics_by_run(self) -> dict[tuple[str, str], list[Metric]]:
        runs = defaultdict(list)
        for row in sorted(self._metrics.read("split <> 'train'"), key=lambda row: row.metric):
            runs[row.version, row.run_id].append(row)
        return runs

    def definitions(self, version: str | None = None) -> list[ColumnMeaning]:
        """Returns what the columns of one version, or of all, must mean."""
        return self._definitions.read(self._is(version) if version else "1 = 1")

    def with_fitted_rows(self) -> set[str]:
        """Returns the versions that have a whole record of their fitted rows."""
        return {manifest.version for manifest in self._artifacts.read(f"artifact = '{FITTED_ROWS}'")}

    def about_fitted_rows(self, version: str) -> Mapping[str, Any] | None:
        """Returns how a version's rows were chosen, or None if it has no whole record of them."""
        if self._fitted_rows.relation is None:
            return None
        try:
            return self.artifact(version, FITTED_ROWS).settings
        except DamagedArtifactError:
            return None

    def fitted_rows(self, version: str) -> FittedRecord | None:
        """Returns a version's whole record of fitted rows, for copying to another target."""
        if (about := self.about_fitted_rows(version)) is None:
            return None
        record = FittedRecord(about, copied=self._fitted_rows.read(self._is(version)))
        if (measured := about.get(_MEASURED_VERSION, version)) == version:
            return record
        manifests = self._artifacts.read(f"{self._is(measured)} AND chunk_number = 0")
        names = sorted({manifest.artifact for manifest in manifests} - {FITTED_ROWS, PLAN})
        artifacts = {name: self.artifact(measured, name) for name in names}
        return record.refitted(BeforeRefit(measured, artifacts, self.fitted_rows(measured)))

    def measured_version(self, version: str) -> str:
        """Returns the model on which a version is judged: itself, or the one from before its refit."""
        return (self.about_fitted_rows(version) or {}).get(_MEASURED_VERSION, version)

    def fitted_hashes(self, version: str) -> list[RowHashes]:
        """Returns what a version was fitted on, as one query for each set of hashed columns."""
        if self._fitted_rows.relation is None:
            return []
        text, rows = self.connection.dialect.text, f"{self._fitted_rows.relation} WHERE {self._is(version)}"
        found = self.connection.fetch(f"SELECT DISTINCT unit, hashed_columns FROM {rows}")
        return [
            RowHashes(
                unit,
                columns,
                f"SELECT row_hash FROM {rows} AND unit = {text(unit)} AND hashed_columns = {text(columns)}",
            )
            for unit, columns in sorted(zip(found[0].to_pylist(), found[1].to_pylist(), strict=True))
        ]

    def artifact(self, version: str, name: str) -> Artifact:
        return read_artifact(self._artifacts, version, name)

    def holds(self, version: str, name: str, settings: Mapping[str, Any]) -> bool:
        """Returns whether an artifact is whole, and was made with these settings."""
        try:
            return self.artifact(version, name).settings == settings
        except DamagedArtifactError:
            return False

    def model(self, version: str) -> "Model":
        """Returns a version that runs as SQL. Loading it needs no ML library and runs no code."""
        from insitu.model import Model

        saved = self.artifact(version, MODEL)
        if saved.settings.get("runtime") == "python":
            raise InsituError(
                f"Version {version} of '{self.name}' has `runtime: python`, so it has no SQL and no model "
                "file. Choose a version that runs as SQL."
            )
        model = Model.from_json(saved.unpacked(), f"Version {version} of '{self.name}'")
        if model.version != version:
            raise DamagedArtifactError(
                f"Version {version} of '{self.name}' holds the model {model.version}: "
                f"{self._artifacts.relation} was edited. Restore that table."
            )
        return model

    def describe(self, model: Any, **details: Any) -> Version:
        """Returns a version's row as this run would write it."""
        return Version(
            version=model.version,
            task=model.task,
            description=model.description,
            registered_at=now(),
            registered_by=self.run.actor,
            git_commit=self.run.git_commit,
            dbt_invocation_id=self.run.dbt_invocation_id,
            dbt_target=self.run.target,
            run_id=self.run.run_id,
            **details,
        )

    def add(self, entry: Entry) -> bool:
        """Registers a version, and returns whether it is new. A known one gets its damaged parts replaced."""
        version = entry.version
        if known := bool(self._versions.read(self._is(version.version))):
            writes = self._lacking_artifact_inserts(version.version, entry.artifacts)
        else:
            writes = [
                *artifact_inserts(self._artifacts, version.version, entry.artifacts),
                *self._metrics.inserts(entry.metrics),
                self._versions.numbered_insert(version, "version_number", unless=self._is(version.version)),
            ]
        writes[:0] = self._fitted_row_inserts(version.version, entry.fitted_rows)
        if before := entry.fitted_rows and entry.fitted_rows.before_refit:
            writes[:0] = self._lacking_artifact_inserts(before.version, before.artifacts)
            writes[:0] = self._fitted_row_inserts(before.version, before.fitted_rows)
        recorded = {replace(row, run_id="") for row in self.definitions(version.version)}
        writes[:0] = self._definitions.inserts(
            row for row in entry.definitions if replace(row, run_id="") not in recorded
        )
        event = self._event(
            "reproduced" if known else "registered",
            version.version,
            version.note or version.origin,
            data_fingerprint=version.data_fingerprint,
            code_fingerprint=version.code_fingerprint,
        )
        self._events.write_in_turn([*writes, self._event_insert(event)])
        return not known

    def replace_artifact(self, version: str, name: str, artifact: Artifact, reason: str) -> None:
        """Writes an artifact again. Readers take its latest whole write."""
        event = self._event("recompiled", version, reason)
        self._events.write_in_turn(
            [*artifact_inserts(self._artifacts, version, {name: artifact}), self._event_insert(event)]
        )

    def amend(
        self,
        version: str,
        kind: EventKind,
        reason: str | None,
        fitted_rows: FittedRecord | None = None,
        definitions: Sequence[ColumnMeaning] = (),
    ) -> None:
        """Adds to the records of a version that is registered already, with an event that says why."""
        writes = [*self._definitions.inserts(definitions), *self._fitted_row_inserts(version, fitted_rows)]
        self._events.write_in_turn([*writes, self._event_insert(self._event(kind, version, reason))])

    def add_metrics(self, metrics: Iterable[Metric]) -> None:
        self._events.write_in_turn(self._metrics.inserts(metrics))

    def record_failure(self, reason: str) -> None:
        self._events.write_in_turn([self._event_insert(self._event("training_failed", None, reason[:2_000]))])

    def move(self, decide: Callable[[VersionHistory], Move | None]) -> Event | None:
        """Changes the champion as `decide` says, and asks it again if another writer got in first."""
        for _ in range(_ATTEMPTS):
            history = self.history()
            if (move := decide(history)) is None:
                return None
            previous = history.champions[-1]
            event = self._event(
                move.event,
                move.version,
                move.reason,
                previous_version=None if previous == move.version else previous,
            )
            seen = history.events[-1].event_number if history.events else 0
            overtaken = f"event_number > {seen} AND event IN ('promoted', 'rolled_back')"
            self._events.write_in_turn([self._event_insert(event, unless=overtaken)])
            later = self._events.read(
                f"{overtaken} AND run_id = {self.connection.dialect.text(event.run_id)}"
            )
            if later:
                return later[0]
        raise WarehouseError(f"The champion of '{self.name}' keeps changing. Try again when other runs end.")

    def _is(self, version: str) -> str:
        return f"version = {self.connection.dialect.text(version)}"

    def _lacking_artifact_inserts(self, version: str, artifacts: Mapping[str, Artifact]) -> list[str]:
        lacking = {
            name: new for name, new in artifacts.items() if not self.holds(version, name, new.settings)
        }
        return list(artifact_inserts(self._artifacts, version, lacking))

    def _fitted_row_inserts(self, version: str, rows: FittedRecord | None) -> list[str]:
        """A write that was killed is repeated in full. That repeats some hashes, which no reader minds."""
        if rows is None or self.about_fitted_rows(version) == rows.about:
            return []
        selects = [
            self._fitted_rows.insert_selected(
                FittedRow(version=version, unit=hashes.unit, hashed_columns=hashes.columns, row_hash=""),
                hashes.select,
                row_hash="selected.row_hash",
            )
            for hashes in rows.selected
        ]
        manifest = artifact_inserts(self._artifacts, version, {FITTED_ROWS: Artifact("", rows.about)})
        return [*selects, *self._fitted_rows.inserts(rows.copied), *manifest]

    def _event(self, kind: EventKind, version: str | None, reason: str | None, **details: Any) -> Event:
        return Event(
            event=kind,
            version=version,
            reason=reason,
            actor=self.run.actor,
            occurred_at=now(),
            dbt_invocation_id=self.run.dbt_invocation_id,
            run_id=self.run.run_id,
            **details,
        )

    def _event_insert(self, event: Event, unless: str = "1 = 0") -> str:
        user = self.connection.dialect("current_user")
        return self._events.numbered_insert(event, "event_number", unless, warehouse_user=user)
