"""With default settings, no build or status calls a model better than it is."""

import datetime as dt
import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import insitu
from insitu.demo import story
from insitu.demo.folder import write_demo
from insitu.integrations.dbt.target.run_dbt import DbtOptions, run_dbt
from insitu.report.verdict import _first_version
from insitu.sql.dialects import DIALECTS

ESTIMATORS = """
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

def forest():
    return RandomForestClassifier(10, random_state=0)

def logistic():
    return LogisticRegression()
"""
MONTHS = [dt.date(2026, month, 15) for month in (1, 2, 3)]
LOGS = ("history", "shadow_log", "label_log", "drift_log", "segment_baselines")


def people(rows, seed, first=0, signal=2.5):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {"id": np.arange(rows) + first, "x": random.normal(size=rows), "y": random.random(rows)}
    )
    return frame.assign(churned=(signal * frame.x + random.logistic(size=rows) > 0.5) * 1)


def start(project, config):
    project.write("ml.py", ESTIMATORS)
    project.write("insitu.yml", config)
    project.insitu("generate")


def status(project):
    """The exit code, and each check's status and words."""
    result = project.insitu("status", "--json", check=False)
    checks = json.loads(result.stdout)[0]["checks"]
    return result.exit_code, {c["check"]: (c["status"], f"{c['headline']}. {c['detail']}") for c in checks}


def whole(project, node="m__performance"):
    rows = project.table(node).to_pandas()
    return rows[rows.segment_column.isna()]


def test_a_forest_on_noise_is_not_judged_on_the_rows_that_it_memorised(duck, new_project):
    project = new_project(duck)
    project.load("people", people(1500, 0, signal=0))
    start(
        project,
        """
        models:
          m:
            key: id
            input: people
            train: {input: people, target: churned, estimator: "ml.py:forest"}
            monitor: {labels: {input: people, column: churned}}
        """,
    )
    assert project.dbt("build").statuses["m__meets_limits"] == "warn"
    [version], measured = project.table("m__versions").to_pylist(), whole(project).iloc[0]
    [holdout] = project.query(
        "SELECT metric_value FROM {schema}.m__metrics WHERE split = 'holdout' AND metric = 'auc'"
    )["metric_value"].to_pylist()
    expected = (version["holdout_rows"], version["training_rows"], pytest.approx(holdout))
    assert (measured.row_count, measured.fitted_rows, measured.auc) == expected
    deciles = whole(project, "m__calibration")
    assert deciles[deciles.period.isna()].row_count.sum() == version["holdout_rows"]
    code, checks = status(project)
    assert (code, checks["performance"][0]) == (3, "warning")
    assert "no better than a blind guess" in checks["performance"][1]
    assert f"leaving out {version['training_rows']:,}" in checks["performance"][1]
    printed = project.insitu("backtest", "m").stdout
    assert f"{holdout:.3f}" in printed and f"Left out: {version['training_rows']:,} rows" in printed


@pytest.fixture(scope="module")
def monthly(engine, new_project):
    """Keys are scored again each month, and get labels that have no time.

    February has January's inputs under another date and region. Half the labels appear in March, and are of
    February. The others appear after March, by when the inputs say nothing about them.
    """
    project, january = new_project(engine), people(1200, 1, first=5000)
    march = people(1200, 2, first=5000, signal=0)
    labels = pd.concat([january[:600], march[600:]])[["id", "churned"]]
    project.load("past", people(2000, 0))
    project.load("truth", labels[:0])
    project.load("people", january.assign(as_of=MONTHS[0], region="north"))
    start(
        project,
        """
        models:
          m:
            key: id
            input: people
            shadow: true
            train: {input: past, target: churned, estimator: "ml.py:logistic", in_dbt: false}
            monitor: {time: as_of, segments: region, labels: {input: truth, column: churned}}
        """,
    )
    project.insitu("train", "m")
    rival = LogisticRegression(C=0.01).fit(january[["x", "y"]], january.churned)
    insitu.compile(rival).save(project.path / "rival.json")
    project.insitu("register", "m", "rival.json")
    seen = SimpleNamespace(project=project, january=january, march=march)

    def build(*flags):
        skipped = (
            "m__prepared",
            "m__calibration",
            "m__parity",
            "m__accepted_values",
            "m__not_null",
            "m__in_range",
        )
        return project.dbt("build", *flags, "--exclude", *skipped).statuses

    def sizes():
        return [project.table(f"m__{log}").num_rows for log in LOGS]

    build()
    project.load("people", january.assign(as_of=MONTHS[1], region="south"))
    build()
    project.load("people", march.assign(as_of=MONTHS[2], region="south"))
    project.load("truth", labels[:600])
    seen.healthy = build(), status(project)
    project.load("truth", labels)
    seen.before = sizes()
    project.dbt("run", "--sample", "1 day", "--select", "m__label_log", "m__drift_log")
    build("--empty")
    seen.after_empty = sizes()
    seen.fallen = build("--full-refresh"), status(project)
    seen.after_rebuild = sizes()
    return seen


on_two_engines = pytest.mark.engines("duckdb", "postgres")


@on_two_engines
@pytest.mark.extended("postgres")
def test_a_label_meets_the_last_prediction_before_it_under_that_period_and_segment(monthly):
    rows = monthly.project.table("m__performance").to_pandas().dropna(subset=["period", "segment"])
    filed = sorted(zip(rows.version_role, rows.period, rows.segment, rows.row_count, strict=True))
    starts = [month.replace(day=1) for month in MONTHS[1:]]
    assert filed == [(role, first, "south", 600) for role in ("challenger", "champion") for first in starts]
    scores = monthly.project.query("SELECT * FROM {schema}.m__history WHERE region = 'north'").to_pandas()
    scores = scores.sort_values("id").probability[:600]
    [february] = rows[(rows.version_role == "champion") & (rows.period == starts[0])].auc
    assert february == pytest.approx(roc_auc_score(monthly.january.churned[:600], scores))


@on_two_engines
def test_a_steady_model_is_healthy_and_a_fall_misses_the_default_limit(monthly):
    statuses, (code, checks) = monthly.healthy
    assert set(statuses.values()) == {"success", "pass"}
    assert (code, {found for found, _ in checks.values()}) == (0, {"healthy"})
    statuses, (code, checks) = monthly.fallen
    assert (statuses["m__meets_limits"], code, checks["performance"][0]) == ("warn", 3, "warning")
    assert "its hold-out had 0.8" in checks["performance"][1] and "in Mar 2026" in checks["performance"][1]


@on_two_engines
def test_the_logs_record_only_what_is_new_and_nothing_of_a_sampled_or_empty_build(monthly):
    assert monthly.after_empty == monthly.before
    added = {
        log: after - before
        for log, before, after in zip(LOGS, monthly.before, monthly.after_rebuild, strict=True)
    }
    assert added == dict.fromkeys(LOGS, 0) | {"label_log": 600}


def test_a_contest_and_a_refit_are_reported_before_any_label_arrives(duck, new_project):
    project, rows = new_project(duck), people(1500, 0)
    rows["as_of"] = [MONTHS[n // 500] for n in range(1500)]
    project.load("people", rows)
    config = """
        models:
          m:
            key: id
            input: people
            promote: {best: auc}
            train: {input: people, target: churned, estimator: "ml.py:%s", in_dbt: false,
                    features: [x, y], holdout: {time: as_of, since: 2026-03-01}}
        """
    for estimator in ("logistic", "forest"):
        start(project, config % estimator)
        project.insitu("train", "m")
    project.insitu("report")
    page = " ".join(project.read("target/insitu_report.html").split())
    assert "The champion is better than the challenger" in page and "on 500 held-out rows" in page
    assert "It was then fitted again on all rows" in page
    tested = project.insitu("backtest", "m", "--json")
    fitted = LogisticRegression().fit(rows[["x", "y"]][:1000], rows.churned[:1000])
    expected = roc_auc_score(rows.churned[1000:], fitted.decision_function(rows[["x", "y"]][1000:]))
    assert json.loads(tested.stdout)[-1]["auc"] == pytest.approx(expected) and "refit" in tested.stderr


def score_listeners(project, key, scored, now):
    plays = pd.DataFrame(
        {"id": [1, 1, 2, 3], "played_at": [now - dt.timedelta(days=n) for n in (1, 2, 3, 40)]}
    )
    project.load("plays", plays)
    insitu.compile(LogisticRegression().fit(pd.DataFrame({"plays": [0, 1, 2, 3]}), [1, 1, 0, 0])).save(
        project.path / "m.json"
    )
    start(
        project,
        f"""
        features:
          f:
            events: plays
            entity: id
            time: played_at
            cutoffs: {{every: 1w, start: {now.date() - dt.timedelta(days=30)}}}
            current: true
            complete_until: now
            columns: {{plays: {{agg: count, window: 7d}}}}
            labels: {{silent: {{agg: none, window: 1h}}}}
        models:
          m:
            key: {key}
            input: {scored}
            file: m.json
            monitor: {{labels: {{input: f, column: silent}}}}
        """,
    )
    return plays


def test_labels_are_not_counted_from_the_build_when_now_is_another_time(duck, new_project):
    project = new_project(duck)
    project.write("models/lately.sql", "select id, plays from {{ ref('f__current') }}")
    score_listeners(project, "id", "lately", dt.datetime.now(dt.UTC).replace(tzinfo=None))
    project.dbt("build", "--select", "+m__labels", "--exclude-resource-type", "test")
    stopped = project.dbt("run", "--select", "m__labels", "--vars", "insitu_as_of: 2025-01-31", check=False)
    assert not stopped.success and "Select as_of in lately, and add it to `keep`" in stopped.log


@pytest.mark.parametrize(("key", "hours_ago"), [("[id, as_of]", 0), ("id", 5)])
def test_current_rows_get_labels_when_their_own_windows_close(duck, new_project, key, hours_ago):
    """They are scored on the real clock, or as of some hours ago."""
    project, now = new_project(duck), dt.datetime.now(dt.UTC).replace(tzinfo=None)
    plays = score_listeners(project, key, "f__current", now)
    selection = ("--select", "+m__performance", "--exclude-resource-type", "test")
    earlier = ["--vars", f"insitu_as_of: '{now - dt.timedelta(hours=hours_ago)}'"] if hours_ago else []
    project.dbt("build", *selection, *earlier)
    assert project.table("m__outcomes").num_rows == 0
    scored_at = project.table("m__history")["as_of"][0].as_py().replace(tzinfo=None)
    later = {"id": [1, 2], "played_at": [scored_at + dt.timedelta(minutes=n) for n in (59, 61)]}
    project.load("plays", pd.concat([plays, pd.DataFrame(later)]))
    project.dbt("build", *selection, "--vars", f"insitu_as_of: '{scored_at + dt.timedelta(minutes=90)}'")
    outcomes = project.table("m__outcomes", "id").to_pylist()
    assert [(row["id"], row["actual"], row["fitted_on"]) for row in outcomes] == [
        (1, 0, "no"),
        (2, 1, "no"),
        (3, 1, "no"),
    ]


def test_status_says_what_dbt_said(duck, new_project):
    project, rows = new_project(duck), people(5000, 1)
    fitted = LogisticRegression().fit(rows[["x", "y"]], rows.churned)
    insitu.compile(fitted, rows[["x", "y"]]).save(project.path / "m.json")
    project.load("people", rows.assign(y=rows.y + 9 * (rows.id < 300)))
    start(project, "models: {m: {key: id, input: people, file: m.json, monitor: {drift: false}}}")
    assert project.dbt("build").statuses["m__in_range"] == "warn"
    _, checks = status(project)
    warning = "No rows rejected. 300 rows met a guard that warns: y is outside the training range."
    assert (checks["scoring"][0], checks["rejected"]) == ("healthy", ("warning", warning))

    project.load("people", rows[:50])
    project.write("macros/broken.sql", "{% macro snapshot_get_time() %}no_such_function(){% endmacro %}")
    assert project.dbt("build", check=False).statuses["m__history"] == "error"
    code, checks = status(project)
    assert (
        code == 4
        and "m__history failed" in checks["scoring"][1]
        and "no_such_function" in checks["scoring"][1]
    )

    # On another machine, only the tables can tell.
    (project.path / "target" / "run_results.json").unlink()
    code, checks = status(project)
    assert code == 3 and "m__history lacks 50 predictions" in checks["scoring"][1]
    assert "people has shrunk to 50 rows, where it usually has 5,000" in checks["scoring"][1]

    project.load("people", pd.concat([rows, rows[:1]]))
    project.dbt("run", "--select", "+m__predictions", check=False)
    code, checks = status(project)
    assert code == 4 and "m__predictions failed: the key (id) is not unique" in checks["scoring"][1]

    macro = "macros/insitu/models/m__score_sql.sql"
    project.write(macro, project.read(macro).replace("EXP(", "EXP(1 + "))
    assert project.dbt("test", "--select", "m__parity", check=False).statuses["m__parity"] == "fail"
    (project.path / "target" / "run_results.json").unlink()
    project.insitu("report")
    assert "The test m__parity failed" in project.read("target/insitu_report.html")


def test_features_that_accumulate_and_segments_that_differ_raise_no_warning(duck, new_project):
    project, random = new_project(duck), np.random.default_rng(0)
    members = np.repeat(np.arange(600), 60)
    days = pd.to_timedelta(random.uniform(0, 360, len(members)), "D")
    # The two plans play for different lengths of time.
    plays = {"id": members, "played_at": pd.Timestamp("2025-01-01") + days, "plan": members % 2}
    project.load("plays", pd.DataFrame(plays).assign(minutes=random.normal(20 + members % 2 * 20, 5)))
    project.write("models/past.sql", "select * from {{ ref('f') }} where as_of < date '2025-05-01'")
    project.write("models/lately.sql", "select * from {{ ref('f') }} where as_of > date '2025-09-01'")
    start(
        project,
        """
        features:
          f:
            events: plays
            entity: id
            time: played_at
            cutoffs: {every: 1mo, start: 2025-02-01, end: 2025-12-01}
            columns:
              days_known: {agg: tenure}
              plays: {agg: count}
              plan: {agg: last, of: plan}
              minutes: {agg: last, of: minutes}
            labels: {silent: {agg: none, window: 5d}}
        models:
          m:
            key: [id, as_of]
            input: lately
            train: {input: past, target: silent, estimator: "ml.py:logistic"}
            monitor: {time: as_of, segments: plan}
        """,
    )
    assert set(project.dbt("build").statuses.values()) == {"success", "pass"}
    drift = project.table("m__drift").to_pandas()
    assert {"days_known", "plays"} <= set(drift[drift.significant & (drift.psi > 1)].column_name)
    assert not drift.drifted.any() and drift.segment.nunique() == 2


@pytest.mark.slow
def test_the_demo_has_no_drift_before_its_planted_fault(tmp_path):
    write_demo(tmp_path)
    with story.inside(tmp_path) as project:
        story.launch(project)
        for day in (story.LAUNCH_DAY, "2025-06-16"):
            chosen = ["--select", "+churn__no_drift", "--vars", f"{{insitu_as_of: '{day}'}}"]
            statuses = run_dbt(["build", *chosen], DbtOptions(tmp_path, tmp_path), echo=False).statuses
            assert (statuses["churn__no_drift"], set(statuses.values())) == ("pass", {"success", "pass"})


@pytest.mark.parametrize("name", DIALECTS)
def test_status_sends_nobody_to_a_dbt_build_that_may_not_train(name):
    config = SimpleNamespace(train=SimpleNamespace(in_dbt=True))
    tables = SimpleNamespace(name="m", config=config, warehouse=SimpleNamespace(dialect=DIALECTS[name]))
    by_dbt = name in ("duckdb", "snowflake")
    assert _first_version(tables) == ("`dbt build`, which trains one" if by_dbt else "`insitu train m`")
