"""`Model.score` on users' own connections, with no dbt. The data is synthetic."""

import sqlite3
import uuid
from dataclasses import replace

import duckdb
import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor

import insitu
from insitu.errors import InsituError
from insitu.sql.dialects import DIALECTS
from tests.harness import CI_ENGINES
from tests.harness.engine import require
from tests.project.shop import assert_scored, customers

pytestmark = pytest.mark.engines(*CI_ENGINES)

ROWS = customers()
SETTINGS = {
    "postgres": "SELECT current_setting('jit')",
    "spark": "SET spark.sql.codegen.wholeStage",
    "clickhouse": "SELECT value FROM system.settings WHERE name = 'short_circuit_function_evaluation'",
}


@pytest.fixture(scope="module")
def forest():
    return RandomForestRegressor(12, max_depth=7, random_state=0).fit(ROWS[["Tenure", "spend"]], ROWS.id)


@pytest.fixture
def schema(engine, tmp_path, monkeypatch):
    """A fresh schema with the table `customers`, on an engine whose budget makes the forest take stages."""
    name = f"s{uuid.uuid4().hex[:10]}"
    engine.execute(f"CREATE {'DATABASE' if engine.name == 'clickhouse' else 'SCHEMA'} {name}")
    engine.load(f"{name}.customers", ROWS)
    small = replace(engine.dialect, budget=replace(engine.dialect.budget, steps=2))
    monkeypatch.setitem(DIALECTS, engine.name, small)
    return name


def connection_of(engine):
    return next(
        getattr(engine, name) for name in ("connection", "session", "client") if hasattr(engine, name)
    )


def tables_in(engine, schema):
    if engine.name == "spark":
        listed = engine.query(f"SHOW TABLES IN {schema}").to_pylist()
        return {table["tableName"] for table in listed if not table["isTemporary"]}
    listed = f"SELECT table_name FROM information_schema.tables WHERE table_schema = '{schema}'"
    return set(engine.query(listed)[0].to_pylist())


def test_a_staged_model_fills_a_table_and_leaves_no_stage_or_setting(engine, schema, forest):
    model, connection, probe = insitu.compile(forest), connection_of(engine), SETTINGS.get(engine.name)
    with pytest.raises(InsituError, match=r"too much for one .* `model.score`"):
        model.sql("customers", engine.name)
    before = probe and engine.query(probe)

    assert model.score(connection, f"{schema}.customers", into=f"{schema}.scores", keep=["id"]) is None
    assert_scored(engine.query(f"SELECT * FROM {schema}.scores").sort_by("id"), forest, ROWS)
    assert_scored(model.score(connection, f"{schema}.customers", keep="id").sort_by("id"), forest, ROWS)
    assert (probe and engine.query(probe)) == before

    with pytest.raises(InsituError, match="exists"):
        model.score(connection, f"{schema}.customers", into=f"{schema}.scores")
    model.score(connection, f"{schema}.customers", into=f"{schema}.scores", keep="region", replace=True)
    assert engine.query(f"SELECT * FROM {schema}.scores").column_names == ["region", "prediction"]
    assert tables_in(engine, schema) == {"customers", "scores"}


@pytest.mark.engines(*SETTINGS)
def test_a_setting_of_the_users_own_is_given_back(engine, schema, forest):
    engine.execute(engine.dialect("before_scoring_in_session"))
    try:
        own = engine.query(SETTINGS[engine.name])
        insitu.compile(forest).score(connection_of(engine), f"{schema}.customers")
        assert engine.query(SETTINGS[engine.name]) == own
    finally:
        engine.execute(engine.dialect("after_scoring") or "RESET jit")
    assert engine.query(SETTINGS[engine.name]) != own


@pytest.mark.engines("postgres")
@pytest.mark.parametrize("autocommit", [False, True])
def test_psycopg_3_works_through_the_plain_db_api(engine, schema, forest, autocommit):
    login = {key: engine.output(schema)[key] for key in ("host", "port", "user", "password", "dbname")}
    engine.execute(f"ALTER TABLE {schema}.customers ALTER spend TYPE NUMERIC(6, 1)")
    with require("psycopg").connect(**login, autocommit=autocommit) as connection:
        scored = insitu.compile(forest).score(connection, f"{schema}.customers", keep="id")
    assert_scored(scored.sort_by("id"), forest, ROWS)


def test_duckdb_scores_a_registered_frame_in_its_own_order(forest):
    connection, rows = duckdb.connect(), ROWS.sample(frac=1, random_state=0)
    connection.register("frame", rows)
    model = insitu.compile(forest)
    assert "ORDER BY" in model.sql("frame")
    scored = model.score(connection, "frame")
    np.testing.assert_allclose(scored["prediction"], forest.predict(rows[["Tenure", "spend"]]), rtol=1e-12)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"connection": "db.duckdb"}, "str is not a connection"),
        ({"connection": sqlite3.connect(":memory:")}, "Pass `dialect=`"),
        ({"table": "nowhere"}, "nowhere does not exist"),
        ({"table": "customers; DROP TABLE customers"}, "does not exist"),
        ({"keep": "regoin"}, "no column 'regoin'. Did you mean 'region'?"),
        ({"keep": "prediction"}, "two columns called 'prediction'"),
        ({"into": "Customers", "replace": True}, "would replace customers"),
    ],
)
def test_a_wrong_argument_is_named_and_changes_nothing(forest, arguments, message):
    connection = duckdb.connect()
    connection.from_df(ROWS).create("customers")
    with pytest.raises(InsituError, match=message):
        insitu.compile(forest).score(**{"connection": connection, "table": "customers", **arguments})
    assert connection.table("customers").shape == ROWS.shape
