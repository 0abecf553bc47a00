"""The session of a dbt Python model, as a connection.

None but DuckDB's has been run on its service. tests/hosted runs the others against emulators.
"""

from collections.abc import Iterator
from importlib import import_module
from typing import Any

import pyarrow as pa

from insitu.errors import WarehouseError
from insitu.sql.dialects import Dialect
from insitu.warehouse.mapping import BATCH_ROWS


class Session:
    """Subclasses run a statement, read a query, and turn rows into the frame that their adapter stores."""

    def __init__(self, session: Any, dialect: Dialect) -> None:
        self.session, self.dialect = session, dialect

    def execute(self, *statements: str) -> None:
        for statement in statements:
            self.session.sql(statement).collect()

    def fetch(self, sql: str) -> pa.Table:
        raise NotImplementedError

    def batches(self, sql: str) -> Iterator[pa.Table]:
        rows = self.fetch(sql)
        return (rows.slice(start, BATCH_ROWS) for start in range(0, rows.num_rows, BATCH_ROWS))

    def frame(self, schema: pa.Schema, batches: Iterator[pa.Table]) -> Any:
        raise NotImplementedError


class DuckDBSession(Session):
    def execute(self, *statements: str) -> None:
        self.session.execute("BEGIN")
        try:
            for statement in statements:
                self.session.execute(statement)
        except BaseException:
            self.session.execute("ROLLBACK")
            raise
        self.session.execute("COMMIT")

    def fetch(self, sql: str) -> pa.Table:
        return pa.table(self.session.sql(sql).arrow())

    def frame(self, schema: pa.Schema, batches: Iterator[pa.Table]) -> Any:
        return _whole(schema, batches)


class SparkSession(Session):
    """Databricks."""

    def fetch(self, sql: str) -> pa.Table:
        from pyspark.sql.pandas.types import to_arrow_schema

        rows = self.session.sql(sql)
        if hasattr(rows, "toArrow"):  # since Spark 4
            return rows.toArrow()
        return pa.Table.from_pandas(rows.toPandas(), to_arrow_schema(rows.schema), preserve_index=False)

    def frame(self, schema: pa.Schema, batches: Iterator[pa.Table]) -> Any:
        return _spark_frame(self.session, _whole(schema, batches))


class SnowparkSession(Session):
    """Snowflake. The procedure runs as its caller, so it has the dbt user's rights."""

    def fetch(self, sql: str) -> pa.Table:
        batches = list(self.batches(sql))
        # An empty result has no batch to give its columns.
        return pa.concat_tables(batches or [self.session.sql(sql).to_arrow()], promote_options="permissive")

    def batches(self, sql: str) -> Iterator[pa.Table]:
        """Snowflake picks the width of integers and the unit of times for each batch by its values."""
        for batch in self.session.sql(sql).to_arrow_batches():
            kinds = [pa.timestamp("us", k.tz) if pa.types.is_timestamp(k) else k for k in batch.schema.types]
            yield batch.cast(pa.schema(zip(batch.column_names, kinds, strict=True)), safe=False)

    def frame(self, schema: pa.Schema, batches: Iterator[pa.Table]) -> Any:
        from snowflake.snowpark.types import DoubleType, StringType, StructField, StructType

        fields = [
            StructField(f.name, StringType() if f.type == pa.string() else DoubleType()) for f in schema
        ]
        return self.session.create_dataframe(_tuples(_whole(schema, batches)), StructType(fields))


class BigQuerySession(Session):
    """A BigQuery DataFrames session, or Spark on Dataproc. Neither runs an INSERT, so the client does."""

    def __init__(self, session: Any, dialect: Dialect) -> None:
        super().__init__(session, dialect)
        self._client = getattr(session, "bqclient", None) or import_module("google.cloud.bigquery").Client()

    def execute(self, *statements: str) -> None:
        for statement in statements:
            self._client.query(statement).result()

    def fetch(self, sql: str) -> pa.Table:
        return self._client.query(sql).result().to_arrow()

    def frame(self, schema: pa.Schema, batches: Iterator[pa.Table]) -> Any:
        rows = _whole(schema, batches)
        return (
            self.session.read_arrow(rows)
            if hasattr(self.session, "bqclient")
            else _spark_frame(self.session, rows)
        )


_BY_DIALECT = {
    "bigquery": BigQuerySession,
    "databricks": SparkSession,
    "duckdb": DuckDBSession,
    "snowflake": SnowparkSession,
}


def open_session(session: Any, dialect: Dialect) -> Session:
    if dialect.name not in _BY_DIALECT:
        raise WarehouseError(f"dbt has no Python models on {dialect.name}. Run `insitu train` instead.")
    return _BY_DIALECT[dialect.name](session, dialect)


def _whole(schema: pa.Schema, batches: Iterator[pa.Table]) -> pa.Table:
    return pa.concat_tables([schema.empty_table(), *batches])


def _tuples(rows: pa.Table) -> list[tuple[Any, ...]]:
    return list(zip(*(column.to_pylist() for column in rows.columns), strict=True))


def _spark_frame(session: Any, rows: pa.Table) -> Any:
    """With its types given, since a column may hold only NULLs."""
    columns = (f"{field.name} {'string' if field.type == pa.string() else 'double'}" for field in rows.schema)
    return session.createDataFrame(_tuples(rows), ", ".join(columns))
