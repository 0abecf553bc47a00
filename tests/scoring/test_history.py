"""The history stays whole and right when types change, builds overlap or the input shrinks."""

import datetime
import hashlib
import json
import subprocess
import sys

import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import insitu
from tests.harness import CI_ENGINES
from tests.project.shop import configure, customers, fitted

RECORD = ["build", "--select", "churn__rejected", "churn__rejections", "churn__predictions", "churn__history"]
RECORD += ["--exclude-resource-type", "test"]
DAY = datetime.date(2024, 1, 31)


def open_rows(history):
    return history[history.dbt_valid_to.isna()]


@pytest.mark.extended("spark")
@pytest.mark.engines(*CI_ENGINES)
def test_a_key_that_changes_its_type_keeps_its_history_and_adds_no_row(project):
    fitted(project, LogisticRegression())
    rows = customers(20).astype({"id": "int32"}).assign(day=DAY)
    rows.loc[0, "plan"] = "gold"
    project.load("customers", rows)
    configure(project, key="[id, day]")
    project.dbt(*RECORD)
    first = project.table("churn__history", "id").to_pandas()

    later = pd.concat([rows.astype({"id": "int64"}), rows[1:2].assign(id=2**40)]).assign(
        day=pd.Timestamp(DAY)
    )
    later = pd.concat([later, later[1:2].assign(day=pd.Timestamp("2024-01-31 09:30"))])
    project.load("customers", later)
    project.dbt(*RECORD)
    assert project.table("churn__history").num_rows == 19 + 2

    project.load("customers", pd.concat([later.astype({"id": str}), later[1:2].assign(id="a-1")]))
    project.dbt(*RECORD, "--full-refresh")
    history = project.table("churn__history").to_pandas()
    assert len(open_rows(history)) == len(history) == 19 + 3
    kept = history[history.predicted_at == first.predicted_at[0]].astype({"id": int}).sort_values("id")
    same = ["id", "probability", "spend", "dbt_scd_id", "dbt_valid_from"]
    pd.testing.assert_frame_equal(kept[same].reset_index(drop=True), first[same], check_dtype=False)
    assert project.table("churn__rejections")["id"].to_pylist() == ["0"]


@pytest.mark.engines("duckdb", "postgres")
def test_a_migration_that_was_killed_is_finished_and_a_zone_moves_no_key(project, monkeypatch):
    fitted(project, LogisticRegression())
    rows = customers(5).assign(at=pd.Timestamp("2024-01-31 23:30"))
    project.load("customers", rows)
    configure(project, key="[id, at]")
    project.dbt(*RECORD)
    first = project.table("churn__history")
    # This is the name of the whole copy, at the moment when the table itself has been dropped.
    copy = f"insitu_copy_{hashlib.md5(b'churn__history').hexdigest()[:16]}"
    project.execute(f"ALTER TABLE {{schema}}.churn__history RENAME TO {copy}")
    monkeypatch.setenv("PGTZ", "Asia/Tokyo")
    if project.engine.name == "duckdb":
        project.add_output("dev", project.outputs["dev"] | {"settings": {"TimeZone": "Asia/Tokyo"}})
    project.load("customers", rows.assign(at=pd.Timestamp("2024-01-31 23:30", tz="UTC")))
    project.dbt(*RECORD)
    history = project.table("churn__history").to_pandas()
    assert len(history) == 5 and set(history["at"]) == {pd.Timestamp("2024-01-31 23:30", tz="UTC")}
    assert set(history.predicted_at) == set(first["predicted_at"].to_pylist())


@pytest.mark.engines("duckdb", "clickhouse")
def test_a_row_that_moves_to_another_period_or_segment_is_recorded_again(project):
    fitted(project, LogisticRegression())
    rows = customers(6).assign(month=DAY, note="a")
    project.load("customers", rows)
    monitor = "{drift: false, time: month, segments: region}"
    entry = f"{{key: id, input: customers, file: ml/churn.json, keep: note, monitor: {monitor}}}"
    project.write("insitu.yml", f"models:\n  churn: {entry}\n")
    project.insitu("generate")
    project.dbt(*RECORD)
    rows.loc[0, "month"], rows.loc[1, "region"], rows.loc[2, "region"] = DAY.replace(month=3), "west", None
    project.load("customers", rows.assign(note="b"))
    project.dbt(*RECORD)
    project.dbt(*RECORD)
    history = project.table("churn__history", "id").to_pandas()
    assert history.id[history.note == "b"].tolist() == [0, 1, 2] and len(history) == 9


@pytest.mark.engines("postgres")
def test_overlapping_builds_leave_one_open_row_a_key_and_earlier_damage_is_repaired(project):
    fitted(project, LogisticRegression())
    project.load("customers", customers(150)[:100])
    configure(project)
    project.dbt(*RECORD)
    project.execute("INSERT INTO {schema}.churn__history SELECT * FROM {schema}.churn__history WHERE id < 7")
    project.load("customers", customers(150))
    project.dbt("run", "--select", "churn__predictions")
    # Each snapshot waits before it commits, so the other has begun by then.
    slow = "snapshots: {+post_hook: 'SELECT pg_sleep(3)'}\n"
    project.write("dbt_project.yml", project.read("dbt_project.yml") + slow)
    dbt = [sys.executable, "-c", "from dbt.cli.main import cli; cli()", "snapshot", "--quiet"]
    builds = [subprocess.Popen([*dbt, "--target-path", name], cwd=project.path) for name in ("one", "two")]
    assert [build.wait() for build in builds] == [0, 0]
    history = project.table("churn__history", "id").to_pandas()
    assert open_rows(history).id.tolist() == list(range(150)) and len(history) == 157


@pytest.mark.extended("spark")
@pytest.mark.engines(*CI_ENGINES)
def test_an_input_that_shrinks_warns_or_blocks_until_it_is_back_or_accepted(project):
    def build(rows, *flags):
        project.load("customers", customers(rows))
        return project.dbt("build", "--select", "churn__volume", "churn__predictions", *flags, check=False)

    fitted(project, LogisticRegression())
    project.load("customers", customers())
    configure(project)
    assert [build(rows).statuses["churn__steady_volume"] for rows in (200, 20)] == ["pass", "warn"]

    configure(project, "guards: {volume: block}")
    assert build(190).success
    blocked = build(10)
    assert "customers has 10 rows, where it usually has 195" in blocked.log
    assert project.table("churn__predictions").num_rows == 190
    assert build(10, "--vars", "{insitu_accept_volume: churn}").success
    assert build(10).statuses["churn__steady_volume"] == "pass"
    counts = project.table("churn__volume", "measured_at")["row_count"].to_pylist()
    assert counts == [200, 20, 190, 10, 10]


@pytest.mark.engines("duckdb")
def test_a_later_revision_of_the_compiler_scores_unchanged_rows_again(project, monkeypatch):
    fitted(project, LogisticRegression())
    project.load("customers", customers(5))
    configure(project, "materialized: incremental")
    project.dbt("run", "--select", "churn__predictions")
    project.execute("UPDATE {schema}.churn__predictions SET probability = -1")
    monkeypatch.setattr("insitu.model.plan.REVISION", 2)
    project.insitu("generate")
    project.dbt("run", "--select", "churn__predictions")
    assert min(project.table("churn__predictions")["probability"].to_pylist()) > 0


@pytest.mark.engines("duckdb", "clickhouse")
def test_an_input_that_is_a_time_is_recorded_as_one(project):
    rows = customers(30).assign(joined=pd.date_range("2024-01-01 09:30", periods=30, freq="11D"))

    def prepare(frame):
        return pd.DataFrame({"month": frame["joined"].dt.month, "spend": frame["spend"]})

    fit = LogisticRegression().fit(prepare(rows), rows.churned)
    insitu.compile(fit, sample=rows[["joined", "spend"]], prepare=prepare).save(
        project.path / "ml/churn.json"
    )
    project.load("customers", rows)
    configure(project)
    project.dbt(*RECORD)
    history = project.table("churn__history", "id").to_pandas()
    assert history.probability.tolist() == pytest.approx(fit.predict_proba(prepare(rows))[:, 1], rel=1e-9)
    assert history.joined.dt.tz_localize(None).tolist() == rows.joined.tolist()
    assert json.loads(project.insitu("verify", "churn", "--json").stdout)["rows"] == len(rows)
