"""The monitoring nodes and commands in real dbt projects."""

import datetime as dt
import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LinearRegression
from sklearn.metrics import log_loss, mean_absolute_error, roc_auc_score

import insitu
from tests.monitoring.listeners import AWKWARD, fitted, listeners

JANUARY, FEBRUARY = dt.date(2026, 1, 1), dt.date(2026, 2, 1)
OTHERS = [
    f"churn__{node}"
    for node in (
        "prepared",
        "rejections",
        "parity",
        "accepted_values",
        "not_null",
        "in_range",
        "unique_key",
        "no_rejected_rows",
    )
]
CONFIG = """
models:
  churn:
    key: [id, as_of]
    input: people
    shadow: true
    reasons: 2
    monitor:
      time: as_of
      segments: [region, plan]
      labels: {input: truth, column: Churned}
      expect: {auc: 0.95}
"""


def in_words(rows):
    return np.where(rows.churned, "Yes", "No")


def checks(result):
    return {check["check"]: check["status"] for check in json.loads(result.stdout)[0]["checks"]}


@pytest.fixture(scope="module")
def life(engine, new_project):
    """January is scored, also in shadow. Then its inputs change, February drifts and labels come."""
    project = new_project(engine)
    pipelines = [fitted(kind, in_words) for kind in (None, GradientBoostingClassifier(n_estimators=5))]
    models = [insitu.compile(*pair) for pair in pipelines]
    january = listeners(400, 1).assign(as_of=dt.date(2026, 1, 20))
    february = listeners(400, 2, 400).assign(
        as_of=dt.date(2026, 2, 3), minutes=lambda rows: rows.minutes + 15
    )
    truth = pd.concat([january, february[:300]])
    truth = pd.DataFrame({"id": truth.id.astype(str), "as_of": truth.as_of, "churned": truth.churned == 1})
    project.load("people", january)
    project.load("truth", truth.assign(id="nobody")[:1])
    project.write("insitu.yml", CONFIG)
    project.insitu("generate")
    for model in models:
        model.save(project.path / "model.json")
        project.insitu("register", "churn", "model.json")
    first = project.dbt("build", "--exclude", *OTHERS)
    project.load("people", pd.concat([january.assign(Skips=5.0), february]))
    project.load("truth", truth)
    second = project.dbt("build", "--full-refresh", "--exclude", *OTHERS)
    by_version = {model.version: pair[0] for model, pair in zip(models, pipelines, strict=True)}
    labelled = {JANUARY: january, FEBRUARY: february[:300], None: pd.concat([january, february[:300]])}
    return SimpleNamespace(project=project, runs=(first, second), pipelines=by_version, labelled=labelled)


@pytest.mark.extended("spark")
def test_the_drift_test_passes_on_fresh_rows_and_warns_of_a_shift(life):
    assert [run.statuses["churn__no_drift"] for run in life.runs] == ["pass", "warn"]
    drifted = [row for row in life.project.table("churn__drift").to_pylist() if row["drifted"]]
    inputs = [row for row in drifted if row["column_role"] == "input" and not row["segment_column"]]
    assert {(row["period"], row["column_name"]) for row in inputs} == {
        (JANUARY, "Skips"),
        (FEBRUARY, "minutes"),
    }
    assert AWKWARD in life.project.table("churn__drift")["segment"].to_pylist()
    assert "plan" not in {row["column_name"] for row in drifted}


@pytest.mark.extended("spark")
def test_the_log_keeps_every_builds_drift_through_a_full_refresh(life):
    log = life.project.table("churn__drift_log").to_pandas()
    skips = log[(log.column_name == "Skips") & log.segment_column.isna() & (log.period == JANUARY)]
    assert list(skips.sort_values("measured_at").drifted) == [False, True]


@pytest.mark.extended("spark")
def test_late_labels_judge_what_champion_and_challenger_predicted_at_the_time(life):
    rows = [row for row in life.project.table("churn__performance").to_pylist() if not row["segment_column"]]
    roles = dict(zip(life.pipelines, ("champion", "challenger"), strict=True))
    assert len(rows) == 6
    for row in rows:
        labelled = life.labelled[row["period"]]
        shares = life.pipelines[row["model_version"]].predict_proba(labelled)[:, 1]
        assert (row["version_role"], row["row_count"]) == (roles[row["model_version"]], len(labelled))
        assert row["auc"] == pytest.approx(roc_auc_score(labelled.churned, shares))
        assert row["log_loss"] == pytest.approx(log_loss(labelled.churned, shares))
    shared = life.project.table("churn__comparison").to_pylist()
    assert {(row["period"], row["row_count"]) for row in shared if not row["segment_column"]} == {
        (period, len(labelled)) for period, labelled in life.labelled.items()
    }
    assert life.runs[1].statuses["churn__meets_limits"] == "warn"
    assert life.runs[1].statuses["churn__usable_labels"] == "pass"


@pytest.mark.extended("spark")
def test_reasons_add_up_to_the_logit_of_each_prediction(life):
    reasons = life.project.table("churn__reasons", "id").to_pandas()
    shares = life.project.table("churn__predictions", "id")["probability"].to_numpy()
    total = reasons.base_value + reasons.filter(regex="^contribution_").sum(axis=1)
    assert list(total) == pytest.approx(np.log(shares / (1 - shares)), abs=1e-8)
    assert reasons.reason_1[:400].mode()[0] == "Skips"


@pytest.mark.extended("spark")
def test_the_report_and_status_read_every_engine(life):
    status = life.project.insitu("status", "--json", check=False)
    assert status.exit_code == 3
    assert checks(status) == {
        "scoring": "healthy",
        "rejected": "warning",
        "drift": "warning",
        "performance": "warning",
    }
    assert "met a guard that warns: city has a level not seen" in status.stdout
    life.project.insitu("report", "churn", "-o", "page.html")
    page = life.project.read("page.html")
    assert all(
        text in page
        for text in (
            "minutes, probability of class Yes",
            "Recall of class Yes",
            "On the rows that both share",
            "Its gain in AUC is",
            "By region",
            "Gain by threshold",
            "How each main input moves it",
            "Past drift",
            "rare level",
            "over the scored rows",
            *life.pipelines,
        )
    )


@pytest.mark.extended("spark")
def test_a_backtest_scores_any_version_over_past_cutoffs(life):
    version, pipeline = list(life.pipelines.items())[1]
    past = listeners(300, 7).assign(
        id=lambda rows: rows.id % 100, as_of=np.repeat([dt.date(2025, m, 9) for m in (1, 2, 7)], 100)
    )
    life.project.load_source("past", past)
    choices = ("--input", "raw.past", "--label", "churned", "--period", "quarter")
    rows = json.loads(life.project.insitu("backtest", "churn", version[:6], *choices, "--json").stdout)
    found = {row["period"]: row["auc"] for row in rows if not row["segment_column"]}
    quarters = {"2025-01-01": past[:200], "2025-07-01": past[200:], None: past}
    expected = {
        start: roc_auc_score(some.churned, pipeline.decision_function(some))
        for start, some in quarters.items()
    }
    assert found == pytest.approx(expected)


@pytest.mark.engines("clickhouse", "trino")
def test_a_model_too_wide_for_one_statement_is_monitored_in_stages(project):
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 260))).add_prefix("column_")
    insitu.compile(LinearRegression().fit(rows[:400], rows.column_0[:400]), rows[:400]).save(
        project.path / "m.json"
    )
    project.load("wide", rows[400:].assign(id=range(200), column_255=lambda some: some.column_255 + 1))
    project.write("insitu.yml", "models: {wide_model: {key: id, input: wide, file: m.json}}")
    project.insitu("generate")
    project.dbt("run", "--select", "+wide_model__drift")
    drift = project.table("wide_model__drift").to_pandas()
    assert (len(drift), list(drift[drift.drifted].column_name)) == (261, ["column_255"])


@pytest.fixture
def sales(duck, new_project):
    """A `file:` regressor with no history, on DuckDB."""
    project, rows = new_project(duck), listeners(300, 1)[["id", "minutes", "Skips", "risk"]]
    pipeline = LinearRegression().fit(rows[["minutes", "Skips"]], rows.risk)
    insitu.compile(pipeline, rows[["minutes", "Skips"]]).save(project.path / "m.json")
    insitu.compile(pipeline).save(project.path / "bare.json")
    project.load("people", rows)

    def configure(keys, file="m.json"):
        project.write("insitu.yml", f"models: {{sales: {{key: id, input: people, file: {file}, {keys}}}}}")
        return project.insitu("generate", check=False)

    return SimpleNamespace(project=project, rows=rows, pipeline=pipeline, configure=configure)


def test_status_follows_a_model_from_unbuilt_to_built_to_blocked(sales):
    project, rows = sales.project, sales.rows
    sales.configure("history: false, guards: {null: block}, monitor: {labels: {input: people, column: risk}}")
    assert project.insitu("status", check=False).exit_code == 4
    project.insitu("report")
    assert "Not built" in project.read("target/insitu_report.html")
    project.dbt("build")
    # Nothing shows that these are not the rows that the model was fitted on.
    found = project.insitu("status", "--json")
    assert list(checks(found).values()) == ["healthy", "healthy", "unmeasured", "unmeasured"]
    assert (
        json.loads(found.stdout)[0]["status"] == "unmeasured" and "may be its training rows" in found.stdout
    )
    error = mean_absolute_error(rows.risk, sales.pipeline.predict(rows[["minutes", "Skips"]]))
    assert project.table("sales__performance")["mae"].to_pylist() == pytest.approx([error, error])
    assert f"{error:.3f}" in project.insitu("backtest", "sales").stdout
    project.load("people", rows[1:])
    stale = project.insitu("status", "--fail-on", "failing")
    assert "people now has 299 rows" in stale.stdout
    project.load("people", rows.assign(Skips=rows.Skips.mask(rows.id == 3)))
    project.dbt("run", "--select", "+sales__predictions", check=False)
    blocked = project.insitu("status", "sales", check=False)
    assert (blocked.exit_code, "A guard blocks the build: Skips is NULL" in blocked.stdout) == (4, True)


def test_a_time_that_is_a_number_stops_the_build_with_advice(sales):
    sales.configure("monitor: {time: Skips}")
    assert "needs a date or a timestamp" in sales.project.dbt("run", "-s", "+sales__drift", check=False).log


@pytest.mark.parametrize(
    ("keys", "file", "message"),
    [
        ("monitor: {drift: true}", "bare.json", "no training profile"),
        ("monitor: {drift: {ignore: minuts}}", "m.json", "Did you mean 'minutes'?"),
        ("monitor: {expect: {auc: 0.8}}", "m.json", "add `labels`"),
        ("monitor: {labels: {input: peeple, column: risk}}", "m.json", "Did you mean 'people'?"),
        ("monitor: {drift: often}", "m.json", "write true, false"),
        ("reasons: 99", "m.json", "20"),
    ],
)
def test_a_wrong_setting_is_explained(sales, keys, file, message):
    result = sales.configure(keys, file)
    assert result.exit_code == 1
    assert message in result.output


@pytest.mark.parametrize(
    ("keys", "file", "nodes"),
    [
        ("", "m.json", {"drift"}),
        ("", "bare.json", set()),
        ("reasons: yes, monitor: {drift: no}", "m.json", {"reasons"}),
        ("reasons: 0", "bare.json", set()),
    ],
)
def test_drift_is_on_wherever_there_is_a_profile_and_reasons_on_request(sales, keys, file, nodes):
    assert sales.configure(keys, file).exit_code == 0
    written = {path.stem.removeprefix("sales__") for path in sales.project.path.glob("models/insitu/sales/*")}
    assert written & {"drift", "reasons", "performance"} == nodes


@pytest.mark.engines("duckdb", "postgres")
def test_an_empty_warehouse_compiles_and_builds_with_no_rows(project):
    project.load("people", listeners(5, 1).assign(as_of=JANUARY))
    project.load("truth", {"id": [1], "as_of": [JANUARY], "churned": [1]})
    project.write("insitu.yml", CONFIG)
    project.insitu("generate")
    project.dbt("compile")
    project.dbt("build", "--empty")
    assert [project.table(f"churn__{node}").num_rows for node in ("drift", "performance", "reasons")] == [
        0
    ] * 3
    assert "No version" in project.insitu("status", check=False).stdout
