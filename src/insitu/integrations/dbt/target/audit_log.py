"""The table `insitu_audit_log`, which records erasures, drops and alerts. It holds no key and no secret."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any, Literal

from insitu.integrations.dbt.project import Project
from insitu.integrations.dbt.target.connection import Warehouse, connect
from insitu.integrations.dbt.target.inventory import own_place, shown
from insitu.integrations.dbt.target.run_dbt import DbtOptions, run_dbt
from insitu.registry.tables import RecordTable, empty_select, now
from insitu.training.provenance import this_run

_TABLE = "insitu_audit_log"

AuditEventKind = Literal[
    "forget_started", "forget_finished", "drop_started", "drop_finished", "verdict", "sent"
]


@dataclass(frozen=True, kw_only=True)
class AuditEvent:
    """One row. The events of one command share a `run_id`. docs/audit.md lists each kind's `details`."""

    event_number: int = 0
    event: AuditEventKind
    entry: str | None
    details: dict[str, Any]
    note: str | None
    actor: str
    warehouse_user: str | None = None
    occurred_at: datetime
    dbt_project: str
    dbt_target: str
    run_id: str


class AuditLog:
    """One target's events. Several targets may share the table, which the first event creates."""

    def __init__(self, warehouse: Warehouse, project: Project) -> None:
        self.warehouse, self._run = warehouse, this_run(warehouse.target, project.root)
        self._place = own_place(warehouse, project, _TABLE)
        self._table = RecordTable(warehouse, self._place.relation_name, AuditEvent)
        self.name, self.was_written = shown(self._place), False

    @cached_property
    def _exists(self) -> bool:
        return self.warehouse.is_table(self._place)

    def read(self, *kinds: AuditEventKind) -> list[AuditEvent]:
        """Returns the events of these kinds, oldest first."""
        text, project = self.warehouse.dialect.text, self.warehouse.manifest.project_name
        own = f"dbt_project = {text(project)} AND dbt_target = {text(self._run.target)}"
        events = (
            self._table.read(f"{own} AND event IN ({', '.join(map(text, kinds))})") if self._exists else []
        )
        return sorted(events, key=lambda event: event.event_number)

    def add(
        self, kind: AuditEventKind, entry: str | None, details: dict[str, Any], note: str | None = None
    ) -> None:
        warehouse, dialect, relation = self.warehouse, self.warehouse.dialect, self._place.relation_name
        if not self._exists:
            warehouse.create_schema(self._place)
            warehouse.execute(dialect("create_table_as", relation, empty_select(AuditEvent, dialect)))
            self._exists = True
        event = AuditEvent(
            event=kind,
            entry=entry,
            details=details,
            note=note,
            actor=self._run.actor,
            occurred_at=now(),
            dbt_project=warehouse.manifest.project_name,
            dbt_target=self._run.target,
            run_id=self._run.run_id,
        )
        insert = self._table.numbered_insert(
            event, "event_number", "1 = 0", warehouse_user=dialect("current_user")
        )
        self._table.write_in_turn([insert])
        self.was_written = True


@contextmanager
def open_audit_log(project: Project, options: DbtOptions) -> Iterator[AuditLog]:
    """Connects, and keeps the statements out of dbt's log. A log that was written gets the project's grants.

    A build does not grant it, since the role that builds may have no right to a table that another has made.
    """
    with connect(options, logged=False) as warehouse:
        yield (log := AuditLog(warehouse, project))
    if log.was_written and any(node.config.get("grants") for node in warehouse.manifest.nodes.values()):
        granting = options.with_variables({"insitu_granted_table": _TABLE})
        if not run_dbt(
            ["run-operation", "insitu_print_locations", "--no-write-json"], granting, echo=False
        ).success:
            print(f"dbt could not give {log.name} the project's grants. Its owner can.", file=sys.stderr)
