"""A typed value finds just its rows, and deleting them loses no other, wherever it is killed."""

import uuid
from datetime import date, datetime
from decimal import Decimal
from types import SimpleNamespace

import pyarrow as pa
import pytest

from insitu.errors import InsituError
from insitu.integrations.dbt.target.deletion import delete_rows, finish_deletions
from insitu.integrations.dbt.target.forget.subject import SearchedTable, Subject
from insitu.integrations.dbt.target.manifest import ManifestNode
from insitu.sql.key_values import parse_pairs
from tests.harness import CI_ENGINES

HOSTILE = "x' OR '1'='1 \\ ${a} {0} {{ b }} %s --"
KEYS = {
    "whole": pa.array([7, 42, 2**53 + 1, 2**53, None]),
    "double": pa.array([7.0, 42.0, 0.1, 4.2, None]),
    "decimal": pa.array(
        [Decimal(7), Decimal(42), Decimal("0.10"), Decimal("4.20"), None], pa.decimal128(9, 2)
    ),
    "text": pa.array(["007", "7", HOSTILE, "7 ", None]),
    "day": pa.array([date(2024, 1, day) for day in range(1, 5)] + [None]),
    "moment": pa.array([datetime(2024, 1, 1, hour) for hour in range(4)] + [None]),
}
FOUND = [
    *(
        ("whole", "42", [1]),
        ("whole", "42.0", [1]),
        ("whole", "9007199254740993", [2]),
        ("whole", HOSTILE, []),
    ),
    *(("whole", "1e999999999", []), ("whole", "4.2", []), ("double", "42", [1]), ("double", "0.1", [2])),
    *(("decimal", "42", [1]), ("decimal", "4.2", [3]), ("text", "007", [0]), ("text", "7", [1])),
    *(("text", HOSTILE, [2]), ("text", "%", []), ("text", "NULL", []), ("day", "2024-01-02", [1])),
    *(("day", "42", []), ("moment", "2024-01-01", [0]), ("moment", "2024-01-01T03:00+01:00", [2])),
]


def connection(engine, **methods):
    return SimpleNamespace(
        **{"dialect": engine.dialect, "fetch": engine.query, "execute": engine.execute} | methods
    )


@pytest.mark.engines(*CI_ENGINES)
def test_a_typed_value_finds_its_rows_in_a_column_of_any_type(engine):
    table = SearchedTable(connection(engine), "", engine.load("typed_keys", {"place": range(5), **KEYS}))
    tests = [Subject({column: typed}).in_columns(table) for column, typed, _ in FOUND]
    flags = (f"CASE WHEN {test} THEN 1 ELSE 0 END AS found_{number}" for number, test in enumerate(tests))
    rows = engine.query(f"SELECT {', '.join(flags)} FROM typed_keys ORDER BY place")
    found = [[place for place, flag in enumerate(column.to_pylist()) if flag] for column in rows.columns]
    assert found == [places for _, _, places in FOUND]


@pytest.mark.engines(*CI_ENGINES)
def test_a_deletion_that_is_killed_while_it_overwrites_is_finished_with_every_other_row(engine, tmp_path):
    schema = f"s{uuid.uuid4().hex[:8]}"
    engine = engine.for_schema(schema, tmp_path)
    name = engine.load(f"{schema}.people", {"id": ["a", HOSTILE, None]})
    entry = {
        "unique_id": "",
        "resource_type": "model",
        "package_name": "",
        "name": "people",
        "schema": schema,
    }
    node = ManifestNode.read(entry | {"relation_name": name}, engine.name)

    def killed_in_the_overwrite(sql):
        if sql.startswith("INSERT OVERWRITE"):
            engine.execute(f"{sql} WHERE 1 = 0")
            raise KeyboardInterrupt
        engine.execute(sql)

    def listed(_):
        return engine.query(f"SHOW TABLES IN {schema}")["tableName"].to_pylist()

    condition = f"id = {engine.dialect.text(HOSTILE)}"
    if engine.name == "spark":
        with pytest.raises(KeyboardInterrupt):
            delete_rows(connection(engine, execute=killed_in_the_overwrite), node, condition)
        assert finish_deletions(connection(engine, tables_beside=listed), [node]) and listed(node) == [
            "people"
        ]
    else:
        delete_rows(connection(engine), node, condition)
    assert sorted(engine.query(f"SELECT id FROM {name}")[0].to_pylist(), key=str) == [None, "a"]


@pytest.mark.parametrize(
    "typed", [["42"], ["id="], ["=42"], ["id= "], ["id=1", "ID=2"], ["id=4\n2"], ["id=\udcff"]]
)
def test_what_is_not_one_value_for_each_column_is_refused(typed):
    with pytest.raises(InsituError):
        parse_pairs(typed)
