"""BigQuery's language on the ZetaSQL reference evaluator. It is not the service, and dbt cannot reach it."""

import datetime as dt
import re

import pyarrow as pa
import pytest

from tests.harness.engine import Engine, require

# ZetaSQL's name for a type, the field that holds such a value, and Arrow's type.
_TYPES = {
    "BOOL": ("bool_value", pa.bool_()),
    "INT64": ("int64_value", pa.int64()),
    "DOUBLE": ("double_value", pa.float64()),
    "STRING": ("string_value", pa.string()),
    "DATE": ("date_value", pa.date32()),
    "TIMESTAMP": ("timestamp_value", pa.timestamp("us", "UTC")),
}


class BigQuery(Engine):
    name = "bigquery"

    def start(self):
        self.api, self.types = require("zetasql.api"), require("zetasql.types")
        self.language = self.types.LanguageOptions.maximum_features()
        self.language.product_mode = self.types.ProductMode.PRODUCT_EXTERNAL
        self.client = require("zetasql.core.local_service").ZetaSqlLocalService.get_instance().wasm_client
        self.tables = {}

    def execute(self, sql):
        """The evaluator runs only queries, so the tables are kept here."""
        if dropped := re.fullmatch(r"DROP TABLE IF EXISTS (\w+)", sql):
            self.tables.pop(dropped[1], None)
        elif created := re.fullmatch(r"CREATE TABLE (\w+) AS (.*)", sql, re.DOTALL):
            self.create(created[1], self.query(created[2]))
        else:
            pytest.skip("the ZetaSQL evaluator runs only queries")

    def create(self, name, table):
        self.tables[name] = table

    def query(self, sql):
        sql = sql.replace("SESSION_USER()", "'tests'")  # The evaluator has no session.
        used = {name: table for name, table in self.tables.items() if name in sql}
        catalog = self.api.CatalogBuilder("tests")
        for name, table in used.items():
            columns = self.api.TableBuilder(name)
            for field in table.schema:
                columns.add_column(field.name, self.types.TypeKind[f"TYPE_{_type_name(field.type)}"])
            catalog.add_table(columns.build())
        catalog.with_builtin_functions(
            self.types.ZetaSQLBuiltinFunctionOptions(language_options=self.language)
        )
        options = self.types.AnalyzerOptions(language_options=self.language, default_timezone="UTC")
        request = self.types.EvaluateQueryRequest(
            sql=sql, options=options, simple_catalog=catalog.build()
        ).to_proto()
        for name, table in used.items():
            _fill(request.table_content[name].table_data, table)
        # The package's own wrappers cannot carry a timestamp, so exchange plain messages.
        answer = type(self.types.EvaluateQueryResponse().to_proto())
        response = self.client.call_grpc_func("ZetaSqlLocalService_EvaluateQuery", request, answer)
        rows, columns = response.content.table_data.row, response.prepared.columns
        kinds = [self.types.TypeKind(column.type.type_kind).name for column in columns]
        arrays = [_array([row.cell[index] for row in rows], kind) for index, kind in enumerate(kinds)]
        return pa.table(arrays, names=[column.name for column in columns])

    def for_schema(self, schema, folder):
        pytest.skip("dbt cannot reach the ZetaSQL evaluator")


def _type_name(kind):
    tests = {"BOOL": pa.types.is_boolean, "INT64": pa.types.is_integer, "STRING": pa.types.is_string}
    tests |= {"DATE": pa.types.is_date, "TIMESTAMP": pa.types.is_timestamp}
    return next((name for name, test in tests.items() if test(kind)), "DOUBLE")


def _fill(data, table):
    data.SetInParent()
    rows = [data.row.add() for _ in range(table.num_rows)]
    for column in table.columns:
        field, _ = _TYPES[_type_name(column.type)]
        for row, value in zip(rows, column.to_pylist(), strict=True):
            _write(row.cell.add(), field, value)


def _write(cell, field, value):
    if isinstance(value, dt.datetime):
        cell.timestamp_value.FromDatetime(value)
    elif isinstance(value, dt.date):
        cell.date_value = (value - dt.date(1970, 1, 1)).days
    elif value is not None:
        setattr(cell, field, float(value) if field == "double_value" else value)


def _array(cells, kind):
    field, arrow_type = _TYPES[kind.removeprefix("TYPE_")]
    values = [getattr(cell, field) if cell.HasField(field) else None for cell in cells]
    if field == "timestamp_value":
        values = [value and value.ToMicroseconds() for value in values]
    return pa.array(values, arrow_type)
