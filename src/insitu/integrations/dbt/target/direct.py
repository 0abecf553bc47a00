"""A connection that insitu opens by itself from the profile, where dbt has no adapter to lend."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from typing import Any

import pyarrow as pa

from insitu.errors import InsituError, WarehouseError
from insitu.integrations.dbt.target.logins import log_in
from insitu.integrations.dbt.target.manifest import ManifestNode, name_parts
from insitu.integrations.dbt.target.messages import cannot_connect
from insitu.integrations.dbt.target.options import DbtOptions
from insitu.integrations.dbt.target.profile import ProfileTarget, read_target
from insitu.warehouse.drivers import as_connection
from insitu.warehouse.interrupts import interruptible

# For each engine, a query for the schemas of a database, and one for a schema's tables and their kinds.
# {database} and {schema} are written as in the node's own name. The other fields are lower-case text.
_STANDARD_CATALOG = (
    "SELECT schema_name FROM {database}.information_schema.schemata",
    "SELECT table_name, table_type FROM {database}.information_schema.tables "
    "WHERE LOWER(table_schema) = {schema_text}",
)
_POSTGRES_CATALOG = (
    "SELECT nspname FROM pg_catalog.pg_namespace",
    # information_schema leaves out materialized views.
    "SELECT relname, CASE WHEN relkind IN ('v', 'm') THEN 'view' ELSE 'table' END FROM pg_catalog.pg_class "
    "JOIN pg_catalog.pg_namespace ON relnamespace = pg_namespace.oid "
    "WHERE LOWER(nspname) = {schema_text} AND relkind IN ('r', 'p', 'f', 'v', 'm')",
)
_CATALOGS = {
    "duckdb": (
        "SELECT schema_name FROM information_schema.schemata WHERE LOWER(catalog_name) = {database_text}",
        "SELECT table_name, table_type FROM information_schema.tables "
        "WHERE LOWER(table_catalog) = {database_text} AND LOWER(table_schema) = {schema_text}",
    ),
    "postgres": _POSTGRES_CATALOG,
    "redshift": (
        "SELECT schema_name FROM svv_all_schemas WHERE LOWER(database_name) = {database_text}",
        "SELECT table_name, table_type FROM svv_all_tables WHERE LOWER(database_name) = {database_text} "
        "AND LOWER(schema_name) = {schema_text}",
    ),
    "bigquery": (
        # SCHEMATA lists only one region. This finds any dataset with a table, and fails for a missing one.
        "SELECT DISTINCT table_schema FROM {database}.{schema}.INFORMATION_SCHEMA.TABLES",
        "SELECT table_name, table_type FROM {database}.{schema}.INFORMATION_SCHEMA.TABLES",
    ),
}

# The method that stops a query, of the drivers that wait in C, where Python cannot stop them.
_CANCEL = {"duckdb": "interrupt", "postgres": "cancel"}


class DirectConnection:
    """A `TargetConnection` through the engine's own Python driver."""

    def __init__(self, raw: Any, target: ProfileTarget) -> None:
        self._raw, self._connection = raw, as_connection(raw, target.adapter_type)
        self.dialect, self.target = self._connection.dialect, target.name
        # Only DuckDB's profile may leave the schema out.
        self.target_schema = str(target.settings.get("schema") or target.settings.get("dataset") or "main")
        self._schemas, self._tables = _CATALOGS.get(self.dialect.name, _STANDARD_CATALOG)

    def execute(self, *statements: str) -> None:
        with self._interruptible(), self._transaction():
            self._connection.execute(*statements)

    def fetch(self, sql: str) -> pa.Table:
        with self._interruptible():
            return self._connection.fetch(sql)

    def schemas(self, node: ManifestNode) -> list[str]:
        try:
            return self._look_up(self._schemas, node)[0]
        except WarehouseError as error:
            if "Not found: Dataset" in str(error):
                return []
            raise

    def tables(self, node: ManifestNode) -> dict[str, str]:
        return dict(zip(*self._look_up(self._tables, node), strict=True)) if self._has_schema(node) else {}

    def create_schema(self, node: ManifestNode) -> None:
        if not self._has_schema(node):
            database, schema, _ = name_parts(node.relation_name)
            # These two take no database here.
            name = schema if self.dialect.name in ("postgres", "redshift") else f"{database}.{schema}"
            self.execute(f"CREATE SCHEMA IF NOT EXISTS {name}")

    def _has_schema(self, node: ManifestNode) -> bool:
        return node.schema.lower() in map(str.lower, self.schemas(node))

    def _look_up(self, query: str, node: ManifestNode) -> list[list[str]]:
        database, schema, _ = name_parts(node.relation_name)
        names = {"database_text": node.database or "", "schema_text": node.schema}
        texts = {field: self.dialect.text(name.lower()) for field, name in names.items()}
        found = self.fetch(query.format(database=database, schema=schema, **texts))
        return [column.to_pylist() for column in found.columns]

    def _interruptible(self) -> Any:
        method = _CANCEL.get(self.dialect.name)
        return interruptible(getattr(self._raw, method)) if method else nullcontext()

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        """DuckDB's driver, unlike the others, commits each statement unless it is told to begin."""
        if self.dialect.name != "duckdb":
            yield
            return
        self._raw.begin()
        try:
            yield
        except BaseException:
            self._raw.rollback()
            raise
        self._connection.execute("COMMIT")


@contextmanager
def direct_connection(options: DbtOptions) -> Iterator[DirectConnection]:
    """Logs in to the target that dbt would use, and closes the connection afterwards."""
    target = read_target(options)
    try:
        raw = log_in(target)
    except InsituError:
        raise
    except Exception as error:  # every driver has its own family of errors
        raise cannot_connect(target.name, error, target.settings) from None
    with closing(raw):
        yield DirectConnection(raw, target)
