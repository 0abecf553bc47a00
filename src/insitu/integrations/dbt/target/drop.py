"""Removes all the tables and views of one entry."""

from insitu.errors import InsituError, WarehouseError
from insitu.integrations.dbt.target.audit_log import AuditLog
from insitu.integrations.dbt.target.inventory import TELLING_COLUMNS, Inventory, OwnTable
from insitu.section import suggestion


def tables_to_drop(inventory: Inventory, name: str) -> list[OwnTable]:
    """Returns an entry's tables, in the order in which to drop them.

    Views come before what they read. The tables that tell of a removed entry come last, so that the rest
    can still be found after a kill.
    """
    tables = [table for table in inventory.tables if table.entry == name.lower()]
    known = {*inventory.project.config.names, *(table.entry for table in inventory.tables if table.entry)}
    if name.lower() not in map(str.lower, known):
        target = inventory.warehouse.target
        raise InsituError(
            f"Neither insitu.yml nor the target '{target}' has anything called '{name}'. "
            + suggestion(name, known)
        )
    return sorted(
        tables, key=lambda table: (not table.is_view, not table.kind.endswith("__input"), _rank(table))
    )


def drop(name: str, rows: dict[OwnTable, int | None], log: AuditLog, note: str | None) -> None:
    """Drops the tables, all or none where the engine has transactions. Nothing that reads them is dropped."""
    warehouse = log.warehouse
    log.add("drop_started", name, {"tables": {table.name: count for table, count in rows.items()}}, note)
    statements = [
        f"DROP VIEW IF EXISTS {table.relation}"
        if table.is_view
        else warehouse.dialect("drop_table", table.relation)
        for table in rows
    ]
    try:
        warehouse.execute(*statements)
    except WarehouseError as error:
        raise WarehouseError(
            f"{error}\nThe drop is not finished. If a view of yours reads one of these tables, drop that "
            f"view first. Then run `insitu drop {name}` again."
        ) from None
    log.add("drop_finished", name, {}, note)


def _rank(table: OwnTable) -> int:
    # With its versions gone, a half-dropped registry would look like an empty one.
    return 2 if table.kind in ("versions", "built") else int(table.kind in TELLING_COLUMNS)
