"""Builds a forecast's tables on a DuckDB connection, as dbt would, and times each."""

import time

import duckdb
import pandas as pd

from insitu.forecasts.context import Context
from insitu.forecasts.definition import ForecastDefinition
from insitu.forecasts.tables import forecast_tables
from insitu.sql.dialects import DIALECTS


def connected(history: pd.DataFrame) -> duckdb.DuckDBPyConnection:
    """Returns a database in memory, on one thread, that holds these rows as the table `history`."""
    connection = duckdb.connect(config={"threads": 1})
    connection.from_df(history).create("history")
    return connection


def build(connection, settings: dict, *, until: str = "accuracy") -> dict[str, float]:
    """Returns the CPU seconds of each table. They are called f__forecast and so on."""
    definition = ForecastDefinition.model_validate(settings)
    context = Context(
        definition, DIALECTS["duckdb"], str, "f__{}".format, "CAST('2100-01-01' AS DATE)", "NOW()"
    )
    seconds = {}
    for kind, sql in forecast_tables(context).items():
        start = time.process_time()
        connection.execute(f"CREATE OR REPLACE TABLE f__{kind} AS {sql}")
        seconds[kind] = time.process_time() - start
        if kind == until:
            break
    return seconds
