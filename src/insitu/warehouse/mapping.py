"""Runs a Python function over a query's rows inside the engine, a batch at a time."""

import mmap
import re
import tempfile
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from pyarrow import compute

from insitu.warehouse.workers import BatchFunction, portable

BATCH_ROWS = 100_000
# DuckDB's types whose values Arrow would change or refuse. They pass through it as text.
_LOST_IN_ARROW = re.compile(r"\b(BIT|BIGNUM|U?HUGEINT|TIME WITH TIME ZONE)\b")


@dataclass(frozen=True)
class Work:
    """`function` takes the columns `reads`, and returns a column of doubles for each name in `gives`.

    The result has the columns `kept`, and then those.
    """

    function: BatchFunction
    reads: Sequence[str]
    gives: Sequence[str]
    kept: Sequence[str]

    def select(self, sql: str) -> str:
        return f"SELECT {', '.join(dict.fromkeys([*self.kept, *self.reads]))} FROM ({sql}) AS insitu_sent"


MapRows = Callable[[str, Work], str]
"""Takes a SELECT, and returns one of the work's result."""


def map_on_duckdb(
    connection: Any, cleanup: ExitStack, sql: str, work: Work, packages: Sequence[str] = ()
) -> str:
    """The results wait in a temporary file, since a connection runs one query at a time."""
    (threads,) = connection.sql("SELECT current_setting('threads')").fetchall()[0]
    rows, name = connection.sql(work.select(sql)), _new_name()
    sent = [
        f"CAST({each} AS VARCHAR) AS {each}" if _LOST_IN_ARROW.search(str(kind)) else each
        for each, kind in zip(rows.columns, rows.types, strict=True)
    ]
    batches = pa.RecordBatchReader.from_stream(rows.project(", ".join(sent)).arrow(BATCH_ROWS))
    fields = [*map(batches.schema.field, work.kept), *(pa.field(each, pa.float64()) for each in work.gives)]
    with tempfile.TemporaryFile() as file:
        with pa.ipc.new_stream(file, schema := pa.schema(fields)) as writer:
            for batch in (pa.Table.from_batches([batch]) for batch in batches if batch.num_rows):
                given = work.function(batch.select(work.reads), threads)
                writer.write_table(pa.table([*batch.select(work.kept).columns, *given], schema=schema))
        file.flush()
        stored = pa.py_buffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    connection.register(name, pa.ipc.open_stream(stored).read_all())
    cleanup.callback(connection.unregister, name)
    # Arrow has no type for some of DuckDB's, such as UUID.
    kept = [f"CAST({each} AS {kind}) AS {each}" for each, kind in zip(work.kept, rows.types, strict=False)]
    return f"SELECT {', '.join([*kept, *work.gives])} FROM {name}"


def map_on_spark(session: Any, cleanup: ExitStack, sql: str, work: Work, packages: Sequence[str] = ()) -> str:
    """Each executor runs the function over its own partitions. The driver sees no row."""
    from pyspark.sql.types import DoubleType, StructField, StructType

    function, reads, kept, gives = portable(work.function), [*work.reads], [*work.kept], [*work.gives]

    def mapped(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in (batch for batch in batches if batch.num_rows):
            given = function(pa.Table.from_batches([batch.select(reads)]))
            yield pa.record_batch([*batch.select(kept).columns, *given], [*kept, *gives])

    rows, name = session.sql(work.select(sql)), _new_name()
    fields = [*rows.schema.fields[: len(kept)], *(StructField(each, DoubleType()) for each in gives)]
    rows.mapInArrow(mapped, StructType(fields)).createOrReplaceTempView(name)
    cleanup.callback(session.catalog.dropTempView, name)
    return f"SELECT * FROM {name}"


def map_on_snowflake(
    session: Any, cleanup: ExitStack, sql: str, work: Work, packages: Sequence[str] = ()
) -> str:
    """Calls a temporary vectorized UDF, with these `packages`. Snowflake drops it with the session.

    A UDF returns one column, so the doubles come back as one text, each with the digits that restore it.
    """
    from snowflake.snowpark.types import PandasDataFrameType, PandasSeriesType, StringType

    function, fields = portable(work.function), session.sql(work.select(sql)).schema.fields
    kinds = {field.name.lower(): field.datatype for field in fields}

    def mapped(frame: Any) -> Any:
        given = function(pa.Table.from_pandas(frame, preserve_index=False))
        texts = [column.cast(pa.string()).fill_null("") for column in given]
        return compute.binary_join_element_wise(*texts, ",").to_pandas()

    udf = session.udf.register(
        lambda frame: mapped(frame),  # Snowpark would read the types from a function's hints.
        PandasSeriesType(StringType()),
        [PandasDataFrameType([kinds[each] for each in work.reads])],
        packages=list(packages),
        immutable=True,
        source_code_display=False,
    )
    called = ", ".join([*work.kept, f"{udf.name}({', '.join(work.reads)}) AS insitu_given"])
    given = [
        f"CAST(NULLIF(SPLIT_PART(insitu_given, ',', {number}), '') AS DOUBLE) AS {each}"
        for number, each in enumerate(work.gives, 1)
    ]
    rows = f"(SELECT {called} FROM ({sql}) AS insitu_sent) AS insitu_called"
    return f"SELECT {', '.join([*work.kept, *given])} FROM {rows}"


# By the engine of a dbt Python model. Only Snowflake's workers lack the packages of the model's own process.
MAPPERS = {"databricks": map_on_spark, "duckdb": map_on_duckdb, "snowflake": map_on_snowflake}


def _new_name() -> str:
    return f"insitu_mapped_{uuid.uuid4().hex[:16]}"
