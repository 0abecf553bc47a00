"""A user's own connection to an engine, as a `Connection`."""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

import pyarrow as pa

from insitu.errors import InsituError, WarehouseError
from insitu.sql.dialects import DIALECTS, Dialect, find_dialect
from insitu.warehouse.connection import Connection
from insitu.warehouse.fetch import fetch_clickhouse, fetch_cursor, fetch_postgres, fetch_spark

# The engine behind a connection, by the start of the name of its class's module.
_ENGINES = {
    "duckdb": "duckdb",
    "_duckdb": "duckdb",
    "psycopg": "postgres",
    "pg8000": "postgres",
    "pyspark": "spark",
    "clickhouse": "clickhouse",
    "chdb": "clickhouse",
    "trino": "trino",
    "pyathena": "trino",
    "snowflake": "snowflake",
    "google.cloud.bigquery": "bigquery",
    "redshift_connector": "redshift",
    "databricks": "databricks",
}


class DbApiConnection:
    """Any connection that follows PEP 249. Each call is committed, or else rolled back."""

    def __init__(self, raw: Any, dialect: Dialect) -> None:
        self.raw, self.dialect = raw, dialect

    def execute(self, *statements: str) -> None:
        with self.explained():
            self._execute(statements)

    def fetch(self, sql: str) -> pa.Table:
        with self.explained():
            return self._fetch(sql)

    def _execute(self, statements: tuple[str, ...]) -> None:
        with self._transaction(), closing(self.raw.cursor()) as cursor:
            for statement in statements:
                cursor.execute(statement)

    def _fetch(self, sql: str) -> pa.Table:
        with self._transaction(), closing(self.raw.cursor()) as cursor:
            if self.dialect.name == "postgres" and hasattr(cursor, "copy_expert"):
                return fetch_postgres(self.raw, sql)
            cursor.execute(sql)
            return fetch_cursor(cursor, self.dialect)

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            with suppress(Exception):  # A driver without transactions refuses to roll back.
                self.raw.rollback()
            raise
        self.raw.commit()

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Every driver has its own family of errors.
            raise WarehouseError(self._explanation(str(error))) from error

    def _explanation(self, message: str) -> str:
        return f"{self.dialect.name} refused a statement: {message[:2_000]}"


class DuckDBConnection(DbApiConnection):
    """A cursor would be another connection, which sees no temporary table or registered data frame."""

    def _execute(self, statements: tuple[str, ...]) -> None:
        for statement in statements:
            self.raw.execute(statement)

    def _fetch(self, sql: str) -> pa.Table:
        return pa.table(self.raw.sql(sql).arrow())


class SparkConnection(DbApiConnection):
    """A SparkSession."""

    def _execute(self, statements: tuple[str, ...]) -> None:
        for statement in statements:
            self.raw.sql(statement).collect()

    def _fetch(self, sql: str) -> pa.Table:
        return fetch_spark(self.raw.sql(sql))

    def _explanation(self, message: str) -> str:
        if missing := re.search(r"ModuleNotFoundError: No module named '(\w+)", message):
            return (
                f"Spark's Python workers cannot import {missing[1]}. Install it there, or set PYSPARK_PYTHON "
                "to a Python that has it before the session starts."
            )
        return super()._explanation(message)


class ClickHouseConnection(DbApiConnection):
    """A client of clickhouse-connect."""

    def _execute(self, statements: tuple[str, ...]) -> None:
        for statement in statements:
            self.raw.command(statement)

    def _fetch(self, sql: str) -> pa.Table:
        return fetch_clickhouse(self.raw, sql)


def as_connection(raw: Any, dialect: str | None = None) -> Connection:
    """`dialect` names the engine where the driver does not tell it, as psycopg does not for Redshift."""
    modules = [kind.__module__ for kind in type(raw).__mro__]
    known = (engine for start, engine in _ENGINES.items() if any(name.startswith(start) for name in modules))
    driver = next(known, None)
    if driver == "duckdb" and hasattr(raw, "execute"):
        kind: type[DbApiConnection] = DuckDBConnection
    elif hasattr(raw, "createDataFrame") and driver == "spark":
        kind = SparkConnection
    elif hasattr(raw, "query_arrow"):
        kind = ClickHouseConnection
    elif hasattr(raw, "cursor"):
        kind = DbApiConnection
    else:
        raise InsituError(
            f"{type(raw).__name__} is not a connection. Pass a DuckDB or DB-API connection, a SparkSession "
            "or a clickhouse-connect client. From SQLAlchemy, pass `engine.raw_connection()`."
        )
    if not (name := dialect or driver):
        raise InsituError(
            f"insitu cannot tell which engine is behind {modules[0]}. Pass `dialect=` with one of: "
            f"{', '.join(DIALECTS)}."
        )
    return kind(raw, find_dialect(name))
