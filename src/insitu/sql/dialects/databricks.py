"""Databricks: Spark's SQL over Delta tables. Written from the vendor's documentation."""

from dataclasses import replace

from insitu.sql.dialects.spark import SPARK
from insitu.sql.dialects.standard import TEMPLATES

DATABRICKS = replace(
    SPARK,
    name="databricks",
    adapters=("databricks",),
    traits=frozenset({"keeps_snapshots", "names_windows", "pays_per_split", "python_models", "walks_arrays"}),
    # A SQL warehouse refuses Spark's own settings.
    templates={name: "" if "_scoring" in name else sql for name, sql in SPARK.templates.items()}
    | {"delete_rows": TEMPLATES["delete_rows"]},
)
