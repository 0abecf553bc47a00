"""A query's result as an Arrow table, by the fastest way that each driver has."""

import io
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
from pyarrow import csv

from insitu.sql.dialects import Dialect
from insitu.sql.reading import family_of

# By type OID. Other types arrive as text.
_POSTGRES_TYPES = {
    16: pa.bool_(),
    20: pa.int64(),
    21: pa.int16(),
    23: pa.int32(),
    25: pa.string(),
    700: pa.float32(),
    701: pa.float64(),
    1042: pa.string(),
    1043: pa.string(),
    1082: pa.date32(),
    1114: pa.timestamp("us"),
    1184: pa.timestamp("us", "UTC"),
    1700: pa.float64(),  # NUMERIC need have no fixed scale, and can be NaN
}

_FAMILY_TYPES = {
    "small_integer": pa.int64(),
    "integer": pa.int64(),
    "decimal": pa.decimal128(38, 9),
    "number": pa.float64(),
    "boolean": pa.bool_(),
    "text": pa.string(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us"),
    "instant": pa.timestamp("us", "UTC"),
}


def fetch_postgres(connection: Any, sql: str) -> pa.Table:
    """Read through COPY, which spares a Python object for each value."""
    query, text = sql.strip().removesuffix(";"), io.BytesIO()
    with connection.cursor() as cursor:
        cursor.execute("SET LOCAL extra_float_digits = 3; SET LOCAL DateStyle = ISO")
        cursor.execute(f"SELECT * FROM ({query}\n) AS result LIMIT 0")
        names = [column.name for column in cursor.description]
        kinds = [_POSTGRES_TYPES.get(column.type_code, pa.string()) for column in cursor.description]
        cursor.copy_expert(f"COPY ({query}\n) TO STDOUT (FORMAT csv, HEADER, ENCODING 'UTF8')", text)
    places = [str(place) for place in range(len(names))]
    # An empty field is NULL unless it is quoted, and a row of one NULL is an empty line.
    return csv.read_csv(
        pa.BufferReader(text.getbuffer()),
        csv.ReadOptions(column_names=places, skip_rows_after_names=1, block_size=1 << 26),
        csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
        csv.ConvertOptions(
            column_types=dict(zip(places, kinds, strict=True)),
            null_values=[""],
            true_values=["t"],
            false_values=["f"],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    ).rename_columns(names)


def fetch_clickhouse(client: Any, sql: str) -> pa.Table:
    """Read through a clickhouse-connect client."""
    return client.query_arrow(sql, use_strings=True)


def fetch_spark(frame: Any) -> pa.Table:
    """Read a Spark DataFrame."""
    from pyspark.sql.pandas.types import to_arrow_schema

    if hasattr(frame, "toArrow"):  # since Spark 4
        return frame.toArrow()
    return pa.Table.from_pandas(frame.toPandas(), to_arrow_schema(frame.schema), preserve_index=False)


def fetch_cursor(cursor: Any, dialect: Dialect) -> pa.Table:
    """Read an executed DB-API cursor, as Arrow where the driver offers that."""
    if hasattr(cursor, "fetch_arrow_all"):  # Snowflake
        # Otherwise each batch picks its own unit of time, and they cannot be joined.
        return cursor.fetch_arrow_all(force_return_table=True, force_microsecond_precision=True)
    if hasattr(cursor, "fetchall_arrow"):  # Databricks
        return cursor.fetchall_arrow()
    return fetch_rows(cursor, by_oid=dialect.name in ("postgres", "redshift"))


def fetch_rows(cursor: Any, by_oid: bool = False) -> pa.Table:
    """Read an executed DB-API cursor row by row. `by_oid` says that its type codes are those of Postgres."""
    rows = cursor.fetchall()
    names = [column[0] for column in cursor.description]
    columns = zip(*rows, strict=True) if rows else [()] * len(names)
    codes = [column[1] for column in cursor.description]
    kinds = [_POSTGRES_TYPES.get(code) if by_oid else _named_type(str(code)) for code in codes]
    return pa.table(list(map(_column, columns, kinds)), names=names)


def _named_type(name: str) -> pa.DataType | None:
    # Drivers send a float32 as its shortest decimal, which is another number when read as a double.
    return pa.float32() if name.lower() in ("real", "float_type") else _FAMILY_TYPES.get(family_of(name))


def _column(values: Sequence[Any], kind: pa.DataType | None) -> pa.Array:
    """Values tell their own type, unless all of them are NULL."""
    found = pa.array(values)
    is_untyped = pa.types.is_null(found.type) or (kind is not None and pa.types.is_floating(kind))
    return found.cast(kind, safe=False) if kind is not None and is_untyped else found
