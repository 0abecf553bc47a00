"""`history.keep` deletes old predictions and changes no figure. Time passes by backdating stored rows."""

from datetime import UTC, datetime
from types import SimpleNamespace

import pandas as pd
import pyarrow as pa
import pytest
from sklearn.linear_model import LogisticRegression

from insitu.features.durations import DAY
from insitu.monitoring.reading import PythonTable
from insitu.scoring.retention import Retention, closing_sql
from insitu.sql.deletion import WHOLE_COPY, table_digest
from insitu.warehouse.runner import input_table
from tests.audit.shop import (
    AS_OF,
    PERSON,
    USERS_TABLES,
    build_shop,
    every_row,
    holding,
    table_names,
    write_shop,
)
from tests.harness import CI_ENGINES
from tests.harness.dbt2 import on_dbt
from tests.monitoring.tables import no_rows, on_quick_engines
from tests.project.shop import customers, fitted, staged_tables

BUILD = ("build", "--exclude-resource-type", "test", "--exclude", "churn__prepared")
TIMES = {"reasons_log": "explained_at", "rejections": "rejected_at", "label_log": "first_seen_at"}


def write_config(project, history, monitor="labels: {input: truth, column: churned}"):
    entry = f"key: id, input: customers, file: ml/churn.json, history: {history}, monitor: {{{monitor}}}"
    project.write("insitu.yml", f"models:\n  churn: {{{entry}, guards: {{max_rejected: 0.5}}}}\n")
    return project.insitu("generate", check=False)


def let_pass(project, days, tables=("history", "rejections", "label_log"), model="churn"):
    for node in tables:
        name, time = f"{{schema}}.{model}__{node}", TIMES.get(node, "predicted_at")
        columns = project.query(f"SELECT * FROM {name} LIMIT 0").column_names
        moved = {time: f"{time} - INTERVAL '{days}' DAY AS {time}"}
        listed = ", ".join(moved.get(column, project.engine.dialect.identifier(column)) for column in columns)
        create = project.engine.dialect.templates["create_table_as"].format
        project.execute(create("{schema}.earlier", f"SELECT {listed} FROM {name}"))
        project.execute(f"TRUNCATE TABLE {name}")
        project.execute(f"INSERT INTO {name} SELECT * FROM {{schema}}.earlier")
        project.execute("DROP TABLE {schema}.earlier")


def figures(project, node, model="churn"):
    rows = project.table(f"{model}__{node}").to_pandas().drop(columns="measured_at", errors="ignore")
    # The drift log has several batches of one period, which differ in their rows.
    order = ("model_version", "period", "decile", "column_name", "row_count")
    return rows.sort_values([name for name in order if name in rows]).reset_index(drop=True)


def ages(project):
    """Returns the age in days of each key's recorded predictions, oldest first."""
    history = project.table("churn__history", "predicted_at").to_pandas()
    days = (datetime.now(UTC).replace(tzinfo=None) - history.predicted_at.dt.tz_localize(None)).dt.days
    return days.groupby(history.id).agg(tuple).to_dict()


def a_history_with_labels(project, history):
    """Keys 0 to 59 are scored and labelled. All but 50 to 59 change, and 0 to 9 then leave the input.

    Keys 60 to 79 come in the second round, and get no label. The rounds are 600 and 300 days ago.
    """
    fitted(project, LogisticRegression())
    rows = customers(80)
    project.load("customers", rows[:60])
    project.load("truth", rows[:60].assign(churned=pd.Series([None] * 60, dtype="string")))
    write_config(project, "true")
    project.dbt(*BUILD)
    let_pass(project, 300)
    project.load("truth", rows[:60])
    project.dbt("run", "--select", "churn__label_log")
    rows.loc[:49, "spend"] += 1
    project.load("customers", rows[10:])
    project.dbt(*BUILD)
    let_pass(project, 300)
    project.dbt("run", "--select", "churn__outcomes+")
    write_config(project, history)
    return rows


@pytest.mark.extended("postgres", "clickhouse", "spark")
@pytest.mark.engines(*CI_ENGINES)
def test_old_predictions_go_and_their_figures_stay(project):
    rows = a_history_with_labels(project, "{keep: 100d}")
    before = {node: figures(project, node) for node in ("performance", "calibration", "drift_log")}
    assert before["performance"].row_count.tolist() == [60, 60]

    # The second build is the first to measure without the deleted rows.
    project.dbt(*BUILD)
    project.dbt(*BUILD, "--full-refresh")

    assert ages(project) == {key: (600,) if 50 <= key < 60 else (300,) for key in range(10, 80)}
    assert project.table("churn__pruned").select(["node", "row_count"]).to_pylist() == [
        {"node": "history", "row_count": 50}
    ]
    for node, earlier in before.items():
        pd.testing.assert_frame_equal(figures(project, node), earlier, check_dtype=False, rtol=1e-12)
    assert not staged_tables(project)

    project.load("truth", rows)
    project.dbt("run", "--select", "churn__label_log+")
    late = figures(project, "performance").dropna(subset="period")
    assert late.row_count.tolist() == [60, 20] and late.auc[0] == before["performance"].auc[0]


@pytest.mark.extended
@pytest.mark.engines("duckdb")
def test_a_prediction_awaits_its_label_for_as_long_as_is_said_on_dbt_2(project):
    rows = a_history_with_labels(project, "{keep: 100d}")
    project.load("customers", rows[10:70])
    with on_dbt(2):
        project.dbt(*BUILD)
        assert set(ages(project)) == set(range(10, 80))
        write_config(project, "{keep: 100d, wait_for_labels: 90d}")
        project.dbt(*BUILD)
    assert set(ages(project)) == set(range(10, 70))
    assert figures(project, "performance").row_count.tolist() == [60, 60]


@pytest.mark.extended
@pytest.mark.engines("duckdb")
def test_only_a_whole_build_of_this_target_prunes_and_what_was_in_force_stays(project):
    def build(rows, *flags):
        project.load("customers", rows)
        project.dbt(*BUILD, *flags)

    fitted(project, LogisticRegression())
    rows = customers(20)
    rows.loc[19, "plan"] = "gold"
    project.load("customers", rows)
    write_config(project, "{keep: 100d}", "drift: false")
    build(rows)
    let_pass(project, 400, ["history", "rejections"])
    rows.loc[0, "spend"], rows.loc[19, "plan"] = 1.0, "basic"
    build(rows[:3], "--empty")
    assert project.table("churn__rejections").num_rows == 1
    build(rows[:3])
    assert ages(project) == {0: (400, 0)} | dict.fromkeys(range(1, 19), (400,))

    build(rows[:18])
    assert ages(project) == {0: (400, 0)} | dict.fromkeys(range(1, 18), (400,))
    assert project.table("churn__rejections").num_rows == 0

    let_pass(project, 101, ["history"])
    project.add_output("ci", project.outputs["dev"] | {"schema": f"{project.schema}_ci"})
    (project.path / "target").rename(project.path / "state")
    project.dbt(
        "run", "-s", "churn__pruned", "--target", "ci", "--defer", "--state", str(project.path / "state")
    )
    assert ages(project)[0] == (501, 101)
    build(rows[:18])
    assert ages(project)[0] == (101,)


@pytest.mark.engines("duckdb")
@pytest.mark.parametrize(
    ("history", "message"),
    [
        ("{keep: 400}", "as in 28d"),
        ("{keep: 400s}", "a day or more"),
        ("{keep: 0d}", "above zero"),
        ("{kep: 400d}", "Did you mean 'keep'?"),
        ("{wait_for_labels: 30d}", "needs `keep`"),
        ("400d", "write true, false, or keys"),
    ],
)
def test_a_length_that_may_be_a_slip_is_refused(project, history, message):
    result = write_config(project, history, "drift: false")
    assert result.exit_code == 1 and message in result.stderr


@pytest.mark.extended
@pytest.mark.engines("duckdb", "clickhouse")
def test_a_challengers_log_and_the_reasons_are_pruned_too_and_a_person_is_still_forgotten(project):
    write_shop(project)
    config = project.read("insitu.yml").replace(
        "    input: recent\n", "    input: recent\n    history: {keep: 30d}\n"
    )
    project.write(
        "insitu.yml", config.replace("    input: orders\n", "    input: orders\n    history: {keep: 30d}\n")
    )
    project.insitu("generate")
    build_shop(project)
    before = figures(project, "performance", "lapse")
    let_pass(project, 90, ["history", "shadow_log", "reasons_log"], "lapse")
    let_pass(project, 90, ["history"], "basket")
    project.write("models/recent.sql", project.read("models/recent.sql") + " and customer_id > 9")
    for _ in range(2):
        project.dbt(
            "build", "--select", "recent+", "orders+", "--exclude-resource-type", "test", "--vars", AS_OF
        )

    pruned = {row["node"]: row["row_count"] for row in project.table("lapse__pruned").to_pylist()}
    assert pruned == {"history": 18, "shadow_log": 18, "reasons_log": 18}
    pd.testing.assert_frame_equal(
        figures(project, "performance", "lapse"), before, check_dtype=False, rtol=1e-12
    )
    assert project.insitu("status", "lapse", "--vars", AS_OF, check=False).exit_code in (0, 3)
    assert {"basket__past_performance", "basket__closed_labels"} <= holding(every_row(project))
    project.insitu("forget", f"customer_id={PERSON}", "--yes", "--vars", AS_OF)
    assert holding(every_row(project)) <= USERS_TABLES


@on_quick_engines
@pytest.mark.parametrize(
    ("labels_recur", "judged", "wait", "closed"),
    [
        (False, [], 999, [1, 2]),  # Only the last prediction can get the one label.
        (False, [1], 999, [1, 2, 3]),
        (True, [], 999, []),
        (True, [2], 999, [1, 2]),  # A later label shows that none is coming for January.
        (True, [], 90, [1]),
        (True, [], 0, [1, 2, 3]),
    ],
)
def test_a_period_closes_once_no_label_is_awaited(engine, labels_recur, judged, wait, closed):
    def recorded(name, months):
        times = pa.array([datetime(2024, month, 15) for month in months], pa.timestamp("us"))
        keys, versions = pa.repeat(7, len(months)), pa.repeat("v", len(months))
        engine.load(name, pa.table({"id": keys, "model_version": versions, "predicted_at": times}))
        return PythonTable(
            input_table(SimpleNamespace(fetch=engine.query, dialect=engine.dialect), name, name), None
        )

    horizon = str(int(datetime(2024, 4, 20, tzinfo=UTC).timestamp()) * 10**6)
    retention = Retention(["id"], None, "month", horizon, engine.dialect)
    history, outcomes = recorded("kept_history", [1, 2, 3]), recorded("kept_outcomes", judged)
    sql = closing_sql([history], outcomes, retention, wait * DAY, labels_recur, no_rows)
    months = engine.query(f"SELECT {engine.dialect('to_text', 'period')} AS day FROM ({sql}) AS closed")
    assert sorted(int(day[5:7]) for day in months[0].to_pylist()) == closed


@pytest.mark.extended
@pytest.mark.engines("spark")
def test_a_build_finishes_a_killed_overwrite_and_prunes_with_no_delete(project):
    build = (
        "run",
        "--select",
        "churn__rejected",
        "churn__rejections",
        "churn__predictions",
        "churn__history+",
    )
    fitted(project, LogisticRegression())
    project.load("customers", customers(9))
    entry = "key: id, input: customers, file: ml/churn.json, history: {keep: 9d}, guards: {volume: ignore}"
    project.write("insitu.yml", f"models:\n  churn: {{{entry}, monitor: {{drift: false}}}}\n")
    project.insitu("generate")
    project.dbt(*build)
    let_pass(project, 20, ["history"])
    whole = WHOLE_COPY + table_digest("churn__history")
    project.execute(f"CREATE TABLE {{schema}}.{whole} AS SELECT * FROM {{schema}}.churn__history")
    project.execute("TRUNCATE TABLE {schema}.churn__history")
    project.load("customers", customers(9)[:6])
    project.dbt(*build)
    assert ages(project) == dict.fromkeys(range(6), (20,))
    assert [name for name in table_names(project) if ".insitu_" in name] == [
        f"{project.schema}.insitu_locations"
    ]
