"""Reasons in a dbt project, and `insitu explain`."""

import json
from datetime import UTC, date, datetime
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import xgboost

import insitu
from insitu.integrations.dbt.project import Project
from insitu.integrations.dbt.target import connect
from insitu.report.importance import effects, importance
from insitu.report.tables import ModelTables
from tests.monitoring.listeners import AWKWARD, INPUTS, fitted, listeners
from tests.monitoring.test_reasons import by_input
from tests.registry.test_format import restore

pytestmark = pytest.mark.extended("postgres", "clickhouse", "spark")

WORDING = "On {{ plan }} {% raw %} it's {value}"
CONFIG = """
models:
  churn:
    key: [id, day]
    input: people
    file: model.json
    monitor: {drift: false, time: day}
    reasons: %s
"""
BUILD = ("build", "--select", "churn__rejected", "churn__predictions", "churn__history", "churn__reasons+")
COLUMNS = [f"contribution_{name.lower()}" for name in INPUTS]


def librarys(pipeline, rows):
    matrix = xgboost.DMatrix(pipeline[0].transform(rows))
    return by_input(pipeline[1].get_booster().predict(matrix, pred_contribs=True), pipeline)


def configure(project, reasons):
    project.write("insitu.yml", CONFIG % json.dumps(reasons))
    project.insitu("generate")


def explained(project, *arguments):
    return json.loads(project.insitu("explain", "churn", *arguments, "--json").stdout)


@pytest.fixture(scope="module")
def life(engine, new_project):
    """A build, then one in which row 0 has changed, row 1 is gone and row 2 has a marked stored reason."""
    project, (pipeline, training) = (
        new_project(engine),
        fitted(xgboost.XGBClassifier(n_estimators=3, max_depth=3)),
    )
    insitu.compile(pipeline, training).save(project.path / "model.json")
    before = listeners(300, 1).assign(
        day=date(2026, 3, 1), plan=lambda rows: rows.plan.mask(rows.id == 0, AWKWARD)
    )
    after = before.assign(minutes=before.minutes.mask(before.id == 0, 5.0)).query("id != 1")
    project.load("people", before)
    project.write(
        "models/what_if.sql", "{{ config(materialized='table') }} {{ churn__explain(ref('people')) }}"
    )
    configure(project, {"top": 5, "wording": {"plan": WORDING}, "codes": {"minutes": "M1"}})
    project.dbt(*BUILD, "what_if")
    first, between = project.table("churn__reasons", "id").to_pandas(), datetime.now(UTC)
    marked = first.assign(reason_1=first.reason_1.mask(first.id == 2, "not explained again"))
    project.engine.load(f"{project.schema}.churn__reasons", marked)
    project.load("people", after)
    project.dbt(*BUILD)
    return SimpleNamespace(**locals())


def test_the_node_and_the_macro_give_the_librarys_values(life):
    np.testing.assert_allclose(life.first[COLUMNS], librarys(life.pipeline, life.before), atol=1e-5)
    what_if = life.project.table("what_if", "id").to_pandas()
    pd.testing.assert_frame_equal(what_if, life.first.drop(columns="input_hash"), check_dtype=False)


def test_only_changed_rows_are_explained_again_and_logged(life):
    now = life.project.table("churn__reasons", "id").to_pandas()
    assert list(now.id) == list(life.after.id)
    np.testing.assert_allclose(now[COLUMNS], librarys(life.pipeline, life.after), atol=1e-5)
    assert list(now.reason_1[:2]) == ["minutes", "not explained again"]
    assert sorted(life.project.table("churn__reasons_log")["id"].to_pylist()) == [0, *range(300)]


def test_explain_shows_a_prediction_as_it_was(life):
    then, now = (
        explained(life.project, "ID=0", "--at", life.between.isoformat()),
        explained(life.project, "id=0", "day=2026-03-01"),
    )
    for found, rows in ((then, life.before[:1]), (now, life.after[:1])):
        assert found["outputs"]["probability"] == pytest.approx(
            life.pipeline.predict_proba(rows)[0, 1], abs=1e-5
        )
        assert found["inputs"]["minutes"] == rows.minutes[0]
        assert [found["contributions"][name] for name in COLUMNS] == pytest.approx(
            librarys(life.pipeline, rows)[0], abs=1e-5
        )
        assert WORDING.replace("{value}", AWKWARD) in [each["text"] for each in found["reasons"].values()]
        assert found["explained_at"] == found["predicted_at"]
    printed = life.project.insitu("explain", "churn", "id=0").stdout
    assert "minutes = 5 " in printed and "M1" in printed and now["version"] in printed


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["id=0", "--at", "2020-01-01"], "The first on record is from"),
        (["id=0' OR '1'='1"], "has no prediction for id = 0' OR"),
        (["day=2026-03-01"], "also has 'id'"),
        (["idd=0"], "Did you mean 'id'?"),
        (["id=0", "--at", "03/01/2026"], "write 2026-03-01"),
    ],
)
def test_explain_says_why_it_finds_nothing(life, arguments, cause):
    result = life.project.insitu("explain", "churn", *arguments, check=False)
    assert result.exit_code and cause in result.output


def test_the_report_gets_the_mean_contribution_in_each_bin(life):
    values = pd.DataFrame(librarys(life.pipeline, life.after), columns=INPUTS, index=life.after.index)
    with connect(life.project.options) as warehouse:
        tables = ModelTables(warehouse, Project.open(life.project.path), "churn")
        ranked, found = importance(tables), {effect.name: effect for effect in effects(tables)}
    assert ranked.values == pytest.approx(values.abs().mean().to_dict(), abs=1e-5)
    assert {point.label: point.mean for point in found["plan"].points} == pytest.approx(
        values.plan.groupby(life.after.plan).mean().to_dict(), abs=1e-5
    )
    points = found["minutes"].points
    assert points[0].position < points[-1].position and points[0].mean > 0 > points[-1].mean
    assert min(point.rows for point in points) >= 10


@pytest.mark.engines("duckdb")
def test_explain_says_what_the_history_may_lack(life):
    project, settings = life.project, life.project.read("insitu.yml")
    blank = ", ".join(f"{name} = NULL" for name in INPUTS)
    project.execute(f"UPDATE {{schema}}.churn__history SET {blank}, predicted_at = '2020-01-01' WHERE id = 3")
    project.write("insitu.yml", settings.replace("    input:", "    history: {keep: 30d}\n    input:"))
    found = explained(project, "id=3", "--at", "2020-06-01")
    project.write("insitu.yml", settings)
    assert "older than `history.keep`" in found["notes"][0] and "not recorded" in found["notes"][1]
    assert found["inputs"] == {} and found["reasons"]


def test_recorded_reasons_outlive_their_settings_and_their_file(life):
    project, then = life.project, explained(life.project, "id=2")
    configure(project, {"exclude": "minuts"})
    assert "has no column 'minuts'" in project.dbt("run", "--select", "churn__reasons", check=False).log
    configure(project, {"exclude": "minutes"})
    changed = datetime.now(UTC)
    project.dbt("run", "--select", "churn__reasons+")
    assert not {"minutes", "not explained again"} & set(
        project.table("churn__reasons")["reason_1"].to_pylist()
    )
    assert (
        explained(project, "id=2", "--at", changed.isoformat())
        == then
        != (logged := explained(project, "id=2"))
    )

    # With no log, as for a prediction of an earlier release, they are worked out from the history.
    project.execute("DROP TABLE {schema}.churn__reasons_log")
    anew = explained(project, "id=2")
    assert anew["explained_at"] is None and anew["contributions"] == pytest.approx(logged["contributions"])
    assert [each["text"] for each in anew["reasons"].values()] == [
        e["text"] for e in logged["reasons"].values()
    ]

    insitu.compile(*fitted()).save(project.path / "model.json")
    without = explained(project, "id=2")
    assert without["outputs"] == then["outputs"] and "its file was replaced" in without["notes"][0]


@pytest.mark.engines("duckdb")
def test_a_log_of_format_1_still_opens_and_grows(life):
    """The file has two keys' rows of the history and the log, as they were first written."""
    project, stored = life.project, json.loads(Path(__file__).with_name("reasons_log_1.json").read_text())
    restore(project.engine, stored, f"{project.schema}.churn__{{}}".format)
    project.dbt("run", "--select", "churn__reasons_log")
    assert project.table("churn__reasons_log").num_rows > len(stored["tables"]["reasons_log"]["rows"])
    found = explained(project, "id=0", "--at", stored["explained"]["predicted_at"])
    for part in ("version", "outputs", "reasons", "contributions", "method", "explained_at"):
        assert found[part] == stored["explained"][part]
