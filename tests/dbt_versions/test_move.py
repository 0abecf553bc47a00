"""A new schema or name stops the build, and `insitu move` carries the insert-only tables over."""

import json
from unittest.mock import patch

import pytest
from sklearn.linear_model import LogisticRegression

from insitu.integrations.dbt.target import Warehouse
from insitu.registry.records import TABLES
from tests.dbt_versions.gym import contents, versions, visits
from tests.harness.dbt2 import on_dbt
from tests.project.shop import customers, fitted

ESTIMATOR = (
    "from sklearn.linear_model import LogisticRegression\ndef build(): return LogisticRegression(C=%s)"
)
TRAINED = "train: {input: customers, target: churned, features: [Tenure, spend], estimator: 'ml.py:build'}"
FILE = "file: ml/churn.json"


def configure(project, name, source, config="{}"):
    keys = f"key: id, input: customers, {source}, config: {config}, monitor: {{drift: false}}"
    project.write("insitu.yml", f"models: {{{name}: {{{keys}}}}}")
    project.insitu("generate")


def build(project, name, *arguments, check=True):
    selection = ["--select", f"+{name}__history", "--exclude-resource-type", "test"]
    return project.dbt("build", *selection, *arguments, check=check)


def assert_stops(project, name):
    run = build(project, name, check=False)
    assert not run.success and f"Run `insitu move {name}`" in run.log


def start(project, source):
    project.load("customers", customers())
    project.write("ml.py", ESTIMATOR % 1)
    fitted(project, LogisticRegression())
    configure(project, "churn", source)
    if source == TRAINED:
        project.insitu("train", "churn")
    build(project, "churn")
    return project


def kept(project, name, schema="{schema}", kinds=(*TABLES, "history")):
    return list(contents(project, [f"{name}__{kind}" for kind in kinds], schema).values())


def kill_at(statements):
    """Ends the process, as far as the warehouse can tell, before it runs more than this many calls."""
    execute, calls = Warehouse.execute, iter(range(statements))

    def dying(warehouse, *sql):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        execute(warehouse, *sql)

    return patch.object(Warehouse, "execute", dying)


def check_a_killed_move_to_another_name_and_schema(project):
    before = kept(start(project, TRAINED), "churn")
    project.write("ml.py", ESTIMATOR % 0.001)
    configure(project, "leaving", TRAINED, "{schema: ml}")
    assert_stops(project, "leaving")

    with kill_at(3):
        assert project.insitu("move", "leaving", check=False).exit_code == 130
    assert "Run `insitu move leaving`" in project.insitu("train", "leaving", check=False).output
    moved = json.loads(project.insitu("move", "leaving", "--json").stdout)["moved"]
    assert "leaving__versions" in moved[-1]["new"].lower() and moved[-1]["rows"] == 1

    build(project, "leaving")
    assert kept(project, "leaving", "{schema}_ml") == before
    assert project.query("SELECT * FROM {schema}_ml.leaving__predictions").num_rows == 200


# DuckDB's turn is on dbt 2, below.
@pytest.mark.engines("postgres", "clickhouse", "spark")
@pytest.mark.extended("spark")
def test_a_killed_move_is_finished_by_the_next(project):
    check_a_killed_move_to_another_name_and_schema(project)


@pytest.fixture
def shop(duck, new_project):
    """Most cases run on dbt 2, which is much the quicker. The macros are the same."""
    with on_dbt(2):
        yield new_project(duck)


def test_a_killed_move_is_finished_by_the_next_on_dbt_2(shop):
    check_a_killed_move_to_another_name_and_schema(shop)


def test_a_folders_schema_moves_a_file_models_history_there_and_back(shop):
    history = kept(start(shop, FILE), "churn", kinds=["history"])
    plain = shop.read("dbt_project.yml")
    for settings, schema in ((f"{plain}snapshots: {{+schema: ml}}", "{schema}_ml"), (plain, "{schema}")):
        shop.write("dbt_project.yml", settings)
        assert_stops(shop, "churn")
        shop.insitu("move", "churn")
        build(shop, "churn")
        assert kept(shop, "churn", schema, ["history"]) == history


def test_a_move_reaches_another_database(duck, new_project):
    shop = start(new_project(duck), FILE)
    history, other = shop.table("churn__history", "id"), str(shop.path / "other.duckdb")
    shop.add_output("dev", shop.outputs["dev"] | {"attach": [{"path": other}]})
    configure(shop, "churn", FILE, "{database: other}")
    assert_stops(shop, "churn")
    shop.insitu("move", "churn")
    build(shop, "churn")
    shop.engine.path = other
    assert shop.table("churn__history", "id") == history


def test_a_new_target_and_a_new_model_start_freely(shop):
    start(shop, TRAINED)
    shop.add_output("ci", shop.outputs["dev"] | {"schema": "ci"})
    shop.execute("CREATE SCHEMA ci; CREATE TABLE ci.customers AS FROM {schema}.customers")
    configure(shop, "churn", TRAINED, "{schema: ml}")
    shop.insitu("train", "churn", "--target", "ci")
    configure(shop, "newcomer", TRAINED.replace("churned", "is_new"))
    shop.insitu("train", "newcomer")
    assert len(versions(shop, name="newcomer")) == 1


def test_afresh_starts_again_and_drops_nothing(shop):
    before = kept(start(shop, TRAINED), "churn")
    shop.write("ml.py", ESTIMATOR % 0.001)
    configure(shop, "leaving", TRAINED)
    assert "churn__versions" in shop.insitu("move", "leaving", "--afresh").output
    shop.insitu("train", "leaving")
    build(shop, "leaving")
    assert len(versions(shop, name="leaving")) == 1 and kept(shop, "leaving") != before
    assert kept(shop, "churn") == before

    refused = shop.insitu("move", "leaving", "--from", "churn", check=False)
    assert refused.exit_code == 1 and "already has rows of its own" in refused.output
    assert kept(shop, "churn") == before
    build(shop, "leaving")


def test_tables_that_were_never_recorded_are_moved_from_a_named_schema(shop):
    before = kept(start(shop, TRAINED), "churn")
    shop.execute("DROP TABLE {schema}.insitu_locations")
    configure(shop, "leaving", TRAINED, "{schema: ml}")
    wrong = shop.insitu("move", "leaving", "--from-schema", "nowhere", check=False)
    assert wrong.exit_code == 1 and "No table of leaving was found" in wrong.output
    shop.insitu("move", "leaving", "--from", "churn", "--from-schema", shop.schema)
    assert kept(shop, "leaving", "{schema}_ml") == before


def test_half_a_copy_is_replaced_and_a_change_of_case_is_no_move(shop):
    history = kept(start(shop, FILE), "churn", kinds=["history"])
    configure(shop, "churn", FILE, "{schema: ml}")
    half = "CREATE TABLE {schema}_ml.churn__history AS FROM {schema}.churn__history LIMIT 50"
    shop.execute(f"CREATE SCHEMA {{schema}}_ml; {half}")
    shop.insitu("move", "churn")
    configure(shop, "churn", FILE, "{schema: ML}")
    assert "No table of churn" in shop.insitu("move", "churn").output
    assert kept(shop, "churn", "{schema}_ml", ["history"]) == history


@pytest.mark.engines("postgres")
def test_a_users_view_follows_the_history(project):
    start(project, FILE).execute("CREATE VIEW {schema}.mine AS SELECT * FROM {schema}.churn__history")
    configure(project, "churn", FILE, "{schema: ml}")
    project.insitu("move", "churn")
    assert project.table("mine").num_rows == 200


def test_a_model_outlives_its_twin(shop):
    start(shop, FILE)
    keys = f"key: id, input: customers, {FILE}, monitor: {{drift: false}}"
    shop.write("insitu.yml", f"models: {{churn: {{{keys}}}, twin: {{{keys}}}}}")
    shop.insitu("generate")
    build(shop, "twin")
    configure(shop, "twin", FILE)
    build(shop, "twin")
    assert shop.table("twin__history").num_rows == shop.table("churn__history").num_rows == 200


def test_a_renamed_forecast_keeps_its_history(shop):
    shop.load("visits", visits())
    config = "forecasts: {%s: {input: visits, time: visited_at, period: week, horizon: 2, backtests: 2}}"
    shop.write("insitu.yml", config % "crowd")
    shop.insitu("generate")
    build(shop, "crowd")
    history = kept(shop, "crowd", kinds=["history"])
    shop.write("insitu.yml", config % "turnout")
    shop.insitu("generate")
    assert_stops(shop, "turnout")
    shop.insitu("move", "turnout")
    build(shop, "turnout")
    assert history[0] and kept(shop, "turnout", kinds=["history"]) == history
