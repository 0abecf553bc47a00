"""Carries out an erasure. A kill loses nobody else's rows, and a second run finishes the work."""

from collections.abc import Sequence

from insitu.errors import WarehouseError
from insitu.integrations.dbt.project import Project
from insitu.integrations.dbt.target.audit_log import AuditLog
from insitu.integrations.dbt.target.connection import Warehouse
from insitu.integrations.dbt.target.deletion import delete_rows, finish_deletions
from insitu.integrations.dbt.target.forget.plan import ErasurePlan
from insitu.integrations.dbt.target.forget.subject import SearchedTable
from insitu.integrations.dbt.target.inventory import Inventory


def open_inventory(warehouse: Warehouse, project: Project, schemas: Sequence[str]) -> Inventory:
    """Returns the inventory, once any table that a killed deletion left incomplete is whole again."""
    inventory = Inventory(warehouse, project, schemas)
    if finish_deletions(warehouse, [table.place for table in inventory.tables if not table.is_view]):
        return Inventory(warehouse, project, schemas)
    return inventory


def erase(plan: ErasurePlan, log: AuditLog, note: str | None) -> None:
    """Deletes the plan's rows and checks that they are gone."""
    warehouse = log.warehouse
    rows = {deletion.table.name: deletion.rows for deletion in plan.deletions}
    log.add(
        "forget_started", None, {"columns": plan.columns, "tables": rows, "stages": len(plan.stages)}, note
    )
    try:
        for stage in plan.stages:
            warehouse.execute(warehouse.dialect("drop_table", stage.relation))
        # The rows that lead to the others go last, so that the next run can find what a killed one left.
        steps = [(each.table, condition) for each in plan.deletions for condition in each.indirect]
        for table, condition in steps + [(each.table, each.direct) for each in plan.deletions if each.direct]:
            delete_rows(warehouse, table.place, condition)
            if SearchedTable(warehouse, table.name, table.relation).count(condition):
                raise WarehouseError(f"{table.name} still has the person. Is a build writing to it?")
    except WarehouseError as error:
        raise WarehouseError(
            f"{error}\nThe person is not wholly removed. Run the same command again."
        ) from None
    log.add("forget_finished", None, {}, note)
