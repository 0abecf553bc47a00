"""`insitu forget` and `insitu drop` on a built project, checked by reading every cell of the warehouse."""

import json
import re
import shutil
from collections import Counter

import pytest

from insitu.integrations.dbt.target import Warehouse
from insitu.integrations.dbt.target.inventory import KINDS
from tests.audit.shop import (
    AS_OF,
    CONFIG,
    CUTOFFS,
    PERSON,
    THE_PERSON,
    USERS_TABLES,
    build_shop,
    every_row,
    has_trace,
    holding,
    traces,
    write_shop,
)
from tests.harness import CI_ENGINES
from tests.harness.dbt2 import on_dbt
from tests.life_cycle.test_upgrade import FIRST_RELEASE, restore
from tests.project.shop import configure, customers, fitted

FORGET = ("forget", f"customer_id={PERSON}")
LOG = "insitu_audit_log"


def others(tables, pattern=THE_PERSON):
    """Counts the rows that hold no trace of the person. The cache's hashes are the engine's own."""
    return {
        name: Counter(str(row) for row in rows if name in USERS_TABLES or not has_trace(row, pattern))
        for name, rows in tables.items()
        if name not in (LOG, "habits__cache") and not name.startswith("insitu_stage")
    }


@pytest.fixture(scope="module")
def shop(engine, new_project, request):
    project = new_project(engine)
    # A forecast and a backtest add fifteen tables, and Spark takes seconds over each.
    is_extended = engine.name != "spark" and request.config.getoption("--extended")
    write_shop(project, forecast=is_extended)
    build_shop(project)
    if is_extended:
        project.insitu("backtest", "lapse", "--input", "habits", "--vars", AS_OF)
    create = engine.dialect.templates["create_table_as"].format
    project.execute(create("{schema}.insitu_stage_0123456789abcdef", f"SELECT {PERSON} AS kept_1"))
    project.execute(
        create("{schema}.basket__predictions__dbt_tmp", "SELECT * FROM {schema}.basket__predictions")
    )
    return project


@pytest.mark.engines(*CI_ENGINES)
@pytest.mark.extended("postgres", "clickhouse", "spark")
class TestOneShop:
    """These run in their order, on one project."""

    def test_nothing_is_deleted_until_the_user_agrees(self, shop):
        before = every_row(shop)
        declined = shop.insitu(*FORGET, input="n\n", check=False)
        assert declined.exit_code == 1 and "Nothing was deleted" in declined.stderr
        assert "lapse__history" in declined.stdout and "time travel, backups" in declined.stdout
        mistyped = shop.insitu("forget", "customer=1", "--yes", check=False)
        assert mistyped.exit_code == 1 and "Did you mean 'customer_id'?" in mistyped.stderr
        hostile = shop.insitu("forget", "customer_id=1' OR '1'='1 {{ x }} {0} \\", "--dry-run", "--json")
        assert json.loads(hostile.stdout)["tables"] == []
        assert others(every_row(shop), traces(["nobody"])) == others(before, traces(["nobody"]))

    def test_no_cell_holds_the_person_and_no_other_row_is_lost_though_it_was_killed(self, shop, monkeypatch):
        before, execute, writes = every_row(shop), Warehouse.execute, []
        expected = {"habits", "lapse__fitted_rows", "lapse__label_log", "lapse__shadow_log", "lapse__reasons"}
        expected |= {"basket__rejections", "basket__label_log", "basket__outcomes", "basket__drift_log"}
        assert expected | {"habits__visits_14d__in_bounds", "basket__no_rejected_rows"} <= holding(before)

        def killed_late(warehouse, *statements):
            writes.append(statements)
            if len(writes) > 20:
                raise KeyboardInterrupt
            execute(warehouse, *statements)

        with monkeypatch.context() as patch:
            patch.setattr(Warehouse, "execute", killed_late)
            assert shop.insitu(*FORGET, "--yes", check=False).exit_code == 130
        assert holding(every_row(shop)) - USERS_TABLES
        monkeypatch.setenv("DBT_LOG_LEVEL_FILE", "debug")
        shop.write("logs/dbt.log", "")
        result = shop.insitu(*FORGET, "--note", "request 7", input="y\n")

        after = every_row(shop)
        assert holding(after) == USERS_TABLES
        assert others(after) == others(before)
        cached = [{row["_filed_entity"] for row in tables["habits__cache"]} for tables in (before, after)]
        assert len(cached[0] - cached[1]) == 1 and len(cached[1]) == 39
        assert "orders (3 rows)" in result.stdout and "visits (90 rows)" in result.stdout
        assert "mailing_list (2 rows)" in result.stdout
        events = sorted(after[LOG], key=lambda row: row["event_number"])
        assert [row["event"] for row in events] == ["forget_started", "forget_started", "forget_finished"]
        assert json.loads(events[0]["details"])["tables"][f"{shop.schema}.lapse__history"] == 2
        assert str(PERSON) not in shop.read("logs/dbt.log") + result.output

    @pytest.mark.extended
    def test_the_next_build_keeps_the_others_as_they_were(self, shop):
        for table, column in (("visits", "visitor"), ("cutoffs", "customer_id"), ("orders", "customer_id")):
            shop.load(table, shop.query(f"SELECT * FROM {{schema}}.{table} WHERE {column} <> {PERSON}"))
        shop.load("paid", shop.query("SELECT * FROM {schema}.paid WHERE order_id < 1000"))
        before = every_row(shop)
        shop.dbt("build", "--vars", AS_OF)
        after = every_row(shop)
        assert not holding(after)
        for name in (
            "lapse__history",
            "basket__history",
            "lapse__label_log",
            "lapse__shadow_log",
            "lapse__versions",
        ):
            assert others(after)[name] == others(before)[name]

    @pytest.mark.extended
    def test_entries_that_were_removed_are_forgotten_and_dropped_too(self, shop):
        shop.write("insitu.yml", "models:\n" + CONFIG[CONFIG.index("  basket:") :])
        for name in ("past", "recent", "mailing_list"):
            (shop.path / f"models/{name}.sql").unlink()
        shop.insitu("generate")
        before = every_row(shop)
        digests = traces([17], CUTOFFS).pattern.split("|", 1)[1]
        result = shop.insitu("forget", "customer_id=17", "--yes")
        for name, rows in every_row(shop).items():
            if name.startswith(("habits", "lapse")):
                assert not any(
                    row.get("customer_id") == 17 or row.get("row_hash", "-") in digests for row in rows
                )
                assert not any(row.get("label_hash", "-") in digests for row in rows)
        assert "habits__cache" in result.stdout and "lapse__fitted_rows" in result.stdout
        assert "past (4 rows)" in result.stdout and every_row(shop)["past"] == before["past"]

        assert shop.insitu("drop", "lapse", input="", check=False).exit_code == 1
        shop.insitu("drop", "lapse", "--yes")
        shop.insitu("drop", "habits", "--yes")
        assert set(every_row(shop)) == {name for name in before if not name.startswith(("habits", "lapse"))}


@pytest.mark.extended
@pytest.mark.engines("duckdb")
def test_the_first_releases_tables_are_forgotten_through_dbt_2(project):
    shutil.copytree(FIRST_RELEASE / "project", project.path, dirs_exist_ok=True)
    restore(project)
    project.insitu("generate")
    before = every_row(project)
    person = before["activity__settled"][0]["_stored_key_1"]
    with on_dbt(2):
        plan = json.loads(
            project.insitu("forget", f"user_id={person}", "--yes", "--json", "--vars", AS_OF).stdout
        )
    assert any(each["table"].endswith(".activity__settled") for each in plan["tables"])
    for name, rows in every_row(project).items():
        if name.startswith(("activity", "churn", "value")):
            kept = [
                row for row in before[name] if person not in (row.get("user_id"), row.get("_stored_key_1"))
            ]
            assert Counter(map(str, rows)) == Counter(map(str, kept)), name


@pytest.mark.engines("duckdb")
def test_an_input_is_forgotten_where_only_the_checked_rows_still_hold_it(project):
    fitted(project, features=["spend", "region"])
    project.load("customers", customers())
    configure(project, "history: false")
    project.dbt("run")
    project.execute("DELETE FROM {schema}.customers WHERE region = 'north'")
    project.insitu("forget", "region=north", "--yes")
    left = project.table("customers", "id")["id"]
    assert 0 < len(left) < 200
    assert (
        project.table("churn__checked", "id")["id"] == project.table("churn__predictions", "id")["id"] == left
    )


@pytest.mark.engines("duckdb")
def test_the_inputs_that_a_former_runtime_stored_go_though_the_predictions_are_a_view(project):
    fitted(project)
    project.load("customers", customers())
    for settings in ("runtime: native", "materialized: view"):
        configure(project, f"history: false, {settings}")
        project.dbt("run")
    assert project.table("churn__computed").num_rows
    assert "until the next build" not in project.insitu("forget", "id=42", "--yes").stdout
    assert not project.table("churn__computed").num_rows and project.table("churn__predictions").num_rows


@pytest.mark.engines("duckdb")
def test_every_generated_node_is_known_by_its_name_once_its_entry_is_removed(project):
    write_shop(project, forecast=True)
    config = project.read("insitu.yml").replace("in_dbt: false", "retrain: {when: drift}")
    project.write("insitu.yml", config.replace("    keep: customer_id\n", "    history: {keep: 9d}\n"))
    project.insitu("generate")
    files = (
        path
        for folder in ("models", "tests", "snapshots")
        for path in project.path.glob(f"{folder}/insitu/**/*__*.sql")
    )
    kinds = {path.stem.partition("__")[2] for path in files}
    assert len(kinds) > 50 and not [kind for kind in kinds if not re.fullmatch("|".join(KINDS), kind)]
