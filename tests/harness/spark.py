"""Spark in local mode. dbt's session method finds the same JVM."""

import os
import shutil
import sys
import uuid

import pyarrow as pa
from pyarrow import parquet

from tests.harness.engine import Engine, require, unavailable

# These shorten start-up and small jobs. None changes what a query means or how large it may be.
_SETTINGS = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.shuffle.partitions": "2",
    "spark.sql.catalogImplementation": "in-memory",
    "spark.sql.session.timeZone": "UTC",
    "spark.log.level": "OFF",
}


class Spark(Engine):
    name = "spark"
    settings = _SETTINGS

    def start(self):
        if not (shutil.which("java") or os.environ.get("JAVA_HOME")):
            unavailable("Spark needs Java 17 or later")
        # Workers would otherwise run the first Python on the PATH, which need not be this environment's.
        os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
        builder = require("pyspark.sql").SparkSession.builder.master("local[2]")
        builder = builder.config(
            map={**self.settings, "spark.sql.warehouse.dir": str(self.folder / "tables")}
        )
        self.session = builder.getOrCreate()
        self.cleanup.callback(self.session.stop)

    def execute(self, sql):
        self.session.sql(sql).collect()

    def query(self, sql):
        return self.session.sql(sql).toArrow()

    def create(self, name, table):
        # Spark's usual timestamp is an instant.
        kinds = [pa.timestamp("us", "UTC") if pa.types.is_timestamp(k) else k for k in table.schema.types]
        folder = self.folder / uuid.uuid4().hex
        folder.mkdir()
        parquet.write_table(
            table.cast(pa.schema(zip(table.column_names, kinds, strict=True))), folder / "0.parquet"
        )
        self.execute(f"CREATE TABLE {name} USING parquet LOCATION '{folder}'")

    def output(self, schema):
        return {"type": "spark", "method": "session", "host": "127.0.0.1", "schema": schema}
