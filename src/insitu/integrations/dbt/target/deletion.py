"""Runs the statements of `sql.deletion` on a target's tables."""

from insitu.integrations.dbt.target.connection import Warehouse
from insitu.integrations.dbt.target.manifest import ManifestNode
from insitu.sql.deletion import (
    UNFINISHED_COPY,
    WHOLE_COPY,
    deleting_statements,
    restoring_statement,
    table_digest,
)


def delete_rows(warehouse: Warehouse, table: ManifestNode, condition: str) -> None:
    """Deletes the rows that meet a condition, which must read no other table."""
    names = (
        table.relation_name,
        *(_copy(table, prefix).relation_name for prefix in (WHOLE_COPY, UNFINISHED_COPY)),
    )
    for statement in deleting_statements(warehouse.dialect, has_subquery=False):
        warehouse.execute(statement.format(*names, condition))


def finish_deletions(warehouse: Warehouse, tables: list[ManifestNode]) -> bool:
    """Fills each table whose overwriting was killed from its whole copy. Returns whether there was a copy."""
    if not (restore := restoring_statement(warehouse.dialect)):
        return False
    from insitu.training.input_table import InputTable

    schemas = {(table.database, table.schema): table for table in tables}
    listed = {schema: warehouse.tables_beside(table) for schema, table in schemas.items()}
    killed = [t for t in tables if _copy(t, WHOLE_COPY).identifier in listed[t.database, t.schema]]
    for table in killed:
        own, whole = (
            InputTable(warehouse, "", each.relation_name) for each in (table, _copy(table, WHOLE_COPY))
        )
        # Otherwise the overwrite had not begun, or had ended, or dbt has built the table again since.
        if own.columns == whole.columns and own.count() < whole.count():
            warehouse.execute(restore.format(own.relation, whole.relation))
        warehouse.execute(warehouse.dialect("drop_table", whole.relation))
    return bool(killed)


def _copy(table: ManifestNode, prefix: str) -> ManifestNode:
    return table.at(table.database, table.schema, prefix + table_digest(table.identifier.lower()))
