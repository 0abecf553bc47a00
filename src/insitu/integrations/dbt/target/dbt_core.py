"""dbt-core 1 inside this process. No other file imports dbt.

`dbtRunner` is dbt's public interface. The adapter, which logs in to any warehouse in every way that dbt can,
is private, so it is used only from the releases in `SUPPORTED`. Any other release is run as a program.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache
from importlib import metadata
from typing import TYPE_CHECKING, Any

from insitu.errors import InsituError, WarehouseError
from insitu.integrations.dbt.target.manifest import Manifest, ManifestNode
from insitu.integrations.dbt.target.messages import cannot_connect, explain
from insitu.integrations.dbt.target.results import DbtRun, NodeResult
from insitu.sql.dialects import find_dialect
from insitu.warehouse.interrupts import interruptible

if TYPE_CHECKING:
    import pyarrow as pa

SUPPORTED = ("1.10.", "1.11.", "1.12.")

# The drivers that wait in C, where Python cannot stop them.
_CANCEL: dict[str, Callable[[Any], Callable[[], object]]] = {
    "duckdb": lambda handle: handle.cursor().interrupt,
    "postgres": lambda handle: handle.cancel,
}


@cache
def is_supported() -> bool:
    """Returns whether this environment has a release of dbt-core whose private interface is known."""
    try:
        return metadata.version("dbt-core").startswith(SUPPORTED)
    except metadata.PackageNotFoundError:
        return False


def invoke(arguments: Sequence[str], *, echo: bool) -> DbtRun:
    """Runs one dbt command."""
    from dbt.cli.main import dbtRunner

    lines: list[str] = []

    def record(event: Any) -> None:
        if event.info.level != "debug":
            lines.append(event.info.msg)

    quiet = [] if echo else ["--log-level=none", "--no-use-colors"]
    try:
        outcome: Any = dbtRunner(callbacks=[record]).invoke([*arguments, *quiet])
    finally:
        _release_files()
    if isinstance(outcome.exception, KeyboardInterrupt):
        raise outcome.exception
    result, nodes, manifest = outcome.result, {}, None
    for each in getattr(result, "results", ()):
        if hasattr(each, "node"):
            node = ManifestNode.read(each.node.to_dict(), adapter_type="")
            nodes[node.name] = NodeResult(
                node, str(each.status), each.message, getattr(each, "failures", None)
            )
    if arguments[0] == "parse" and outcome.success:
        entries = (node.to_dict() for node in (*result.nodes.values(), *result.sources.values()))
        manifest = Manifest(result.metadata.project_name, result.metadata.adapter_type, entries)
    error = outcome.exception and _explain(outcome.exception)
    return DbtRun(outcome.success, "\n".join(lines), nodes, error, manifest, result)


@contextmanager
def adapter_connection(parsed: DbtRun) -> Iterator["AdapterConnection"]:
    """Opens the adapter that the last `parse` set up. Running dbt meanwhile would close it."""
    from dbt.adapters.factory import get_adapter_by_type

    adapter = get_adapter_by_type(parsed.result.metadata.adapter_type)
    connection = AdapterConnection(adapter, parsed.result)
    try:
        with adapter.connection_named("insitu"):
            try:
                connection.execute("SELECT 1")
            except WarehouseError as error:
                raise cannot_connect(connection.target, error, vars(adapter.config.credentials)) from None
            yield connection
    finally:
        adapter.cleanup_connections()
        _release_files()


class AdapterConnection:
    """A `TargetConnection` through one of dbt's adapters."""

    def __init__(self, adapter: Any, manifest: Any) -> None:
        self._adapter, self._nodes = adapter, {**manifest.nodes, **manifest.sources}
        self.dialect = find_dialect(adapter.type())
        self.target: str = adapter.config.target_name
        self.target_schema: str = adapter.config.credentials.schema

    def execute(self, *statements: str) -> None:
        self._adapter.cache.clear()  # The statements may create or drop tables.
        with self._transaction():
            for statement in statements:
                self._adapter.execute(statement, auto_begin=True)

    def fetch(self, sql: str) -> "pa.Table":
        with self._transaction():
            return _fetch(self._adapter.type(), self._adapter.connections, sql)

    def schemas(self, node: ManifestNode) -> list[str]:
        relation = self._schema(node)
        database = str(relation.include(schema=False, identifier=False)) if relation.database else None
        with self._transaction():
            return list(self._adapter.list_schemas(database))

    def tables(self, node: ManifestNode) -> dict[str, str]:
        with self._transaction():
            relations = self._adapter.list_relations(node.database, node.schema)
        return {relation.identifier: str(relation.type) for relation in relations}

    def create_schema(self, node: ManifestNode) -> None:
        if node.schema.lower() not in map(str.lower, self.schemas(node)):
            with self._transaction():
                self._adapter.create_schema(self._schema(node))

    def _schema(self, node: ManifestNode) -> Any:
        relation = self._adapter.Relation.create_from(self._adapter.config, self._nodes[node.unique_id])
        return relation.replace_path(schema=node.schema).without_identifier()

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        """Commits what runs inside, or rolls it back and explains why."""
        connections, kind = self._adapter.connections, self._adapter.type()
        connection = connections.get_thread_connection()
        try:
            # dbt-postgres sends no BEGIN, and commits behind its driver's back, after which the driver sends
            # none either. The driver's own block puts that right.
            with connection.handle if kind == "postgres" else nullcontext():
                with interruptible(_CANCEL[kind](connection.handle)) if kind in _CANCEL else nullcontext():
                    yield
                if connection.transaction_open:
                    connections.commit()
        except BaseException as error:  # every driver has its own family of errors
            if connection.transaction_open:
                connections.rollback_if_open()
            if isinstance(error, Exception) and not isinstance(error, InsituError):
                raise _explain(error) from None
            raise


def _fetch(adapter_type: str, connections: Any, sql: str) -> "pa.Table":
    """Runs a SELECT through the driver behind the adapter, which is far faster than dbt's own tables."""
    import pyarrow as pa

    from insitu.warehouse.fetch import fetch_clickhouse, fetch_cursor, fetch_postgres, fetch_spark

    handle = connections.get_thread_connection().handle
    match adapter_type:
        case "duckdb":
            return pa.table(handle.cursor().sql(sql).arrow())
        case "postgres":
            return fetch_postgres(handle, sql)
        case "bigquery":
            return connections.raw_execute(sql)[1].to_arrow()
        case "clickhouse" if hasattr(handle._client, "query_arrow"):
            return fetch_clickhouse(handle._client, sql)
        case "clickhouse":
            columns, kinds = handle._client.execute(sql, with_column_types=True, columnar=True)
            return pa.table(columns or [()] * len(kinds), names=[name for name, _ in kinds])
    _, cursor = connections.add_query(sql, auto_begin=False, abridge_sql_log=True)
    # Of Spark's methods, only `session` has a DataFrame behind its cursor.
    frame = getattr(getattr(cursor, "_cursor", None), "_df", None)
    return fetch_cursor(cursor, find_dialect(adapter_type)) if frame is None else fetch_spark(frame)


def _release_files() -> None:
    """Closes the DuckDB file, which dbt-duckdb would keep locked until this process ends."""
    if connections := sys.modules.get("dbt.adapters.duckdb.connections"):
        connections.DuckDBConnectionManager.close_all_connections()


def _explain(error: BaseException) -> InsituError:
    from dbt.exceptions import DbtProfileError, DbtProjectError, ParsingError
    from dbt_common.exceptions import CompilationError, DbtValidationError

    blamed = DbtProfileError | DbtValidationError | DbtProjectError | ParsingError | CompilationError
    return explain(error, in_project=isinstance(error, blamed))
