"""Feature tables as generated dbt nodes."""

import numpy as np
import pandas as pd
import pytest

from insitu.integrations.dbt.project import Project
from tests.features.cases import assert_same, random_tables
from tests.features.reference import reference

LISTENERS = """
features:
  listener_features:
    events: fct_listens
    entity: user_id
    time: listened_at
    cutoffs: {input: label_dates, time: as_of}
    columns:
      listens_28d:                  {agg: count, window: 28d}
      active_days_28d:              {agg: active_days, window: 28d}
      completion_rate_28d:          {agg: mean, of: is_completed, window: 28d}
      recency_weighted_listens_hl7: {agg: decayed_sum, half_life: 7d}
      p_silent_14d:                 {agg: weibull_silence, horizon: 14d}
"""
SHORT = """
features:
  listener_features:
    events: fct_listens
    entity: user_id
    time: listened_at
    cutoffs: {input: label_dates}
    columns:
      listens: {agg: count, window: 7d}
"""
INCREMENTAL = f"""{SHORT}\
      spend: {{agg: sum, of: amount, where: "kind = 'a'"}}
      each: {{agg: ratio, numerator: spend, denominator: listens}}
    labels:
      left: {{agg: none, window: 3d}}
    materialized: incremental
"""


def listener_tables(seed=0):
    tables = random_tables(seed, cutoffs=20)
    names = {"who": "user_id", "happened": "listened_at", "done": "is_completed"}
    dates = tables["moments"].rename(columns=names)
    listens = tables["plays"].rename(columns=names).drop_duplicates()
    return {"fct_listens": listens, "label_dates": dates.assign(place=range(len(dates)))}


def prepare(project, config, tables):
    for name, table in tables.items():
        project.load(name, table)
    project.write("insitu.yml", config)
    project.insitu("generate")


def built(project, name="listener_features", order_by="place"):
    return project.table(name, order_by=order_by).to_pandas()


def expected(project, tables):
    return reference(Project.open(project.path).config.features["listener_features"], tables)


@pytest.mark.extended("spark")
def test_the_listener_example_builds_and_passes_its_guards(project):
    tables = listener_tables()
    prepare(project, LISTENERS, tables)
    assert set(project.dbt("build").statuses.values()) == {"success", "pass"}
    found = built(project)
    assert_same(found, expected(project, tables))
    assert list(found.columns[:3]) == ["user_id", "as_of", "place"] and found["p_silent_14d"].notna().any()
    assert "listener_features" in project.table("listener_features__built")["node"].to_pylist()


@pytest.mark.extended("spark")
def test_an_incremental_table_follows_a_changed_definition(project):
    tables = listener_tables()
    listens = tables["fct_listens"]
    early = tables | {
        "fct_listens": listens[(listens["listened_at"] < "2024-11-01") & (listens["kind"] != "b")]
    }
    prepare(project, INCREMENTAL, early)
    project.dbt("run")
    assert_same(built(project), expected(project, early))

    later = tables | {
        "fct_listens": listens.assign(amount=listens["amount"] + 100 * (listens["user_id"] == 1))
    }
    prepare(project, INCREMENTAL.replace("agg: count", "agg: mean, of: amount"), later)
    project.dbt("run")
    assert_same(built(project), expected(project, later))


@pytest.mark.engines("duckdb", "postgres")
def test_no_flag_or_correction_leaves_a_trace_in_an_incremental_table(project):
    tables = listener_tables()
    prepare(project, INCREMENTAL + "    config: {event_time: as_of}\n", tables)
    project.write(
        "models/loaded/fct_listens.sql", "{{ config(materialized='loaded', event_time='listened_at') }}"
    )
    # The first release kept its rows here.
    project.execute("CREATE TABLE {schema}.listener_features__settled AS SELECT 1 AS _stored_key_1")
    project.dbt("run", "--empty")
    assert built(project).empty
    project.dbt("run", "--sample", "{start: '2024-10-28', end: '2024-12-01'}")
    project.dbt("run", "--select", "listener_features")
    assert_same(built(project), expected(project, tables))
    tables["fct_listens"] = tables["fct_listens"].assign(amount=0.5)
    project.load("fct_listens", tables["fct_listens"])
    project.dbt("run")
    assert_same(built(project), expected(project, tables))


def test_guards_name_what_is_wrong(project):
    tables = listener_tables()
    listens = tables["fct_listens"]
    tables["fct_listens"] = pd.concat([listens, listens[5:8], listens[8:9].assign(amount=18_743.5)])
    tables["label_dates"]["user_id"] += 9000
    config = SHORT.replace("7d}", "7d, bounds: [1, null]}") + "    bounds: {amount: [-2, 10]}\n"
    prepare(project, config, tables)
    project.dbt("run")
    project.load("label_dates", tables["label_dates"].assign(Listens=0))
    run = project.dbt("test", check=False)
    outcomes = {name.removeprefix("listener_features__"): node for name, node in run.nodes.items()}
    assert "label_dates has a column called listens" in outcomes.pop("names_are_free").message.lower()
    mismatch = outcomes.pop("fct_listens__keys_match")
    assert "label_dates (user_id) has '9000'" in mismatch.message
    assert "fct_listens (user_id) has '0', '1'" in mismatch.message
    assert {name: (node.status, node.failures) for name, node in outcomes.items()} == {
        "fct_listens__amount__in_bounds": ("fail", 1),
        "fct_listens__no_duplicates": ("warn", 3),
        "listens__in_bounds": ("fail", len(tables["label_dates"])),
    }


def test_keys_that_differ_only_by_type_stop_the_build(duck, new_project):
    project, tables = new_project(duck), listener_tables()
    tables["fct_listens"] = tables["fct_listens"].astype({"user_id": float})
    tables["label_dates"] = tables["label_dates"].astype({"user_id": "string"})
    prepare(project, SHORT, tables)
    run = project.dbt("build", check=False)
    assert run.statuses["listener_features"] == "skipped"
    assert "has '0.0', '1.0'" in run.nodes["listener_features__fct_listens__keys_match"].message


@pytest.mark.engines("duckdb", "postgres", "clickhouse")
def test_the_same_definition_scores_as_of_a_var(project):
    tables = listener_tables()
    prepare(project, SHORT + "    current: true\n    materialized: view\n", tables)
    for given, moment in [("2024-11-02", "2024-11-02"), ("2024-11-02T09:30+08:00", "2024-11-02 01:30")]:
        project.dbt("run", "--vars", f"{{insitu_as_of: '{given}'}}")
        found = built(project, "listener_features__current", "user_id")
        dates = pd.DataFrame({"user_id": found["user_id"], "as_of": pd.Timestamp(moment)})
        assert set(found["user_id"]) == set(tables["label_dates"].dropna()["user_id"])
        assert_same(found, expected(project, tables | {"label_dates": dates}))


def test_current_rows_are_the_cutoffs_entities_or_a_population(project):
    days = pd.to_datetime(["2024-01-01", "2024-02-01", "2024-02-01", "2024-03-01", "2199-01-01"]).date
    plans = ["free", "paid", "paid", "trial", "next"]
    tables = {
        "label_dates": pd.DataFrame({"member": [1, 1, 1, 2, 2], "due": days, "plan": plans}),
        "fct_listens": pd.DataFrame({"user_id": [1, 3], "listened_at": pd.Timestamp("2024-03-01")}),
        "subscribers": pd.DataFrame({"id": [3, 4], "tier": ["gold", "tin"]}),
    }
    config = SHORT.replace("label_dates}", "label_dates, entity: member, time: due}").replace(
        ", window: 7d", ""
    )
    other = (
        config.replace("features:\n  listener", "  other") + "    current: {input: subscribers, entity: id}\n"
    )
    prepare(project, config + "    current: true\n" + other, tables)
    project.dbt("run", "--select", "listener_features__current", "other_features__current")
    rows = {name: built(project, f"{name}_features__current", "member") for name in ("listener", "other")}
    assert all(pd.Timestamp(found.pop("due")[0]).year > 2024 for found in rows.values())
    assert rows["listener"].to_dict("list") == {
        "member": [1, 2],
        "plan": ["paid", "trial"],
        "listens": [1, 0],
    }
    assert rows["other"].to_dict("list") == {
        "id": [3, 4],
        "tier": ["gold", "tin"],
        "member": [3, 4],
        "listens": [1, 0],
    }


@pytest.mark.engines("clickhouse")
def test_a_table_past_the_budget_is_built_in_stages_that_are_dropped(project):
    tables = listener_tables()
    prepare(project, LISTENERS + "    materialized: incremental\n", tables)
    assert "insitu_stage_if" in project.read("models/insitu/listener_features/listener_features.sql")
    project.dbt("compile")
    project.dbt("run")
    assert_same(built(project), expected(project, tables))
    assert not project.query(
        "SELECT name FROM system.tables WHERE database = '{schema}' AND name LIKE '%stage%'"
    )


def test_an_unclear_var_is_refused(duck, new_project):
    project = new_project(duck)
    prepare(project, SHORT + "    current: true\n", listener_tables())
    with pytest.raises(Exception, match="insitu_as_of is '02/11/2024'"):
        project.dbt("run", "--vars", "{insitu_as_of: 02/11/2024}")


def test_a_python_function_sees_only_its_window(duck, new_project):
    project, tables = new_project(duck), listener_tables()
    for table in tables.values():
        table["user_id"] = "user " + table["user_id"].astype("string")
    project.write(
        "ml/own.py",
        '''
        import numpy as np

        def model(values, ages):
            """Not Jinja: {{ braces }} {% é %}"""
            return np.average(values, weights=0.5 ** np.floor(ages)) if ages[0] >= ages[-1] else None

        def days(values, ages):
            return len(values)
        ''',
    )
    in_sql = SHORT + (
        "      own: {agg: decayed_mean, of: amount, half_life: 1d, window: 7d}\n"
        "      days: {agg: active_days, where: is_completed}\n"
    )
    in_python = SHORT + (
        "      own: {agg: python, function: 'ml/own.py:model', of: amount, window: 7d}\n"
        "      days: {agg: python, function: 'ml/own.py:days', per_day: sum, where: is_completed}\n"
        "    current: true\n"
    )
    # At the end of a day, an age rounded down is an age in calendar days.
    tables["label_dates"]["as_of"] = tables["label_dates"]["as_of"].dt.floor("D") - pd.Timedelta("1us")
    project.write("insitu.yml", in_sql)
    wanted = expected(project, tables).replace({"days": {0: np.nan}})
    prepare(project, in_python, tables)
    project.dbt("build", "--empty", "--exclude", *tables)
    project.dbt("build")
    assert_same(built(project), wanted)
    current = built(project, "listener_features__current", "user_id")
    assert list(current["days"] > 0) == list(current["user_id"].isin(tables["fct_listens"]["user_id"]))


def test_dbt_unit_tests_run_on_a_feature_table(duck, new_project):
    project = new_project(duck)
    project.write(
        "models/unit.yml",
        """
        unit_tests:
          - name: the_cutoff_itself_is_left_out
            model: listener_features
            given:
              - input: ref('label_dates')
                rows: [{user_id: 1, as_of: 2024-03-08}]
              - input: ref('fct_listens')
                rows: [{user_id: 1, listened_at: 2024-03-01}, {user_id: 1, listened_at: 2024-03-08}]
            expect:
              rows: [{user_id: 1, listens_28d: 1, active_days_28d: 1, p_silent_14d: null}]
        """,
    )
    prepare(project, LISTENERS, listener_tables())
    assert project.dbt("build").statuses["the_cutoff_itself_is_left_out"] == "pass"
