"""`retrain: {when: ...}` trains on drift or lost performance, and never twice on the same rows."""

from types import SimpleNamespace

import pytest

from insitu.training.alarms import standing_alarm
from insitu.training.input_table import InputTable
from tests.audit.shop import ESTIMATOR
from tests.project.shop import customers

pytestmark = pytest.mark.engines("duckdb")

BUILD = ("run", "--exclude", "churn__prepared", "churn__calibration", "churn__comparison")


def write_project(project, when, monitor):
    train = "input: past, target: churned, estimator: 'ml.py:build', features: [Tenure, spend]"
    train += f", retrain: {{when: {when}}}"
    entry = f"key: id, input: customers, history: false, train: {{{train}}}, monitor: {{{monitor}}}"
    project.write("insitu.yml", f"models:\n  churn: {{{entry}}}\n")
    project.write("ml.py", ESTIMATOR % 1.0)
    project.load("past", customers(400, seed=1))
    project.load("customers", today())
    return project.insitu("generate", check=False)


def today():
    rows = customers(300)
    return rows.assign(id=rows.id + 1000)


def notes(project):
    return project.table("churn__versions", "version_number")["note"].to_pylist()


@pytest.mark.extended
def test_a_build_retrains_on_drift_once_the_data_has_changed(project):
    write_project(project, "drift", "")
    project.dbt(*BUILD)
    project.load("past", customers(400, seed=2))
    project.dbt(*BUILD)
    assert notes(project) == [None]

    project.load("customers", today().assign(spend=lambda rows: rows.spend + 60))
    project.dbt(*BUILD)
    assert len(notes(project)) == 2 and notes(project)[1].endswith("since its inputs drifted")
    events = project.table("churn__events").num_rows
    project.dbt(*BUILD)
    assert project.table("churn__events").num_rows == events and project.table("churn__alarms").num_rows == 1


@pytest.mark.extended
def test_the_command_retrains_on_lost_performance_but_not_on_the_same_rows_or_for_a_former_champion(project):
    def is_trained(seed):
        project.load("past", customers(400, seed))
        return "not due" not in project.insitu("train", "churn", "--if-due").stdout

    project.load("truth", today().assign(churned=lambda rows: rows.churned.map({"Yes": "No", "No": "Yes"})))
    write_project(project, "[performance]", "drift: false, labels: {input: truth, column: churned}")
    project.dbt(*BUILD)
    assert [is_trained(1), is_trained(2), is_trained(2)] == [False, True, False]
    assert notes(project)[1].endswith("missed a limit on its performance")
    project.execute("UPDATE {schema}.churn__alarms SET model_version = 'another'")
    assert not is_trained(3)


@pytest.mark.parametrize(
    ("when", "monitor", "message"),
    [
        ("drift", "drift: false", "drift is not measured"),
        ("performance", "", "Add `labels`"),
        ("drift", "drift: {severity: error}", "stops the build before it can retrain"),
    ],
)
def test_an_alarm_that_could_never_be_heard_is_refused(project, when, monitor, message):
    result = write_project(project, when, monitor)
    assert result.exit_code == 1 and message in result.stderr


def test_only_the_champions_alarms_count(engine):
    engine.load("alarms", {"model_version": ["new", "old"], "alarm": ["drift", "performance"]})
    connection = SimpleNamespace(dialect=engine.dialect, fetch=engine.query)
    built = {"churn__alarms": InputTable(connection, "alarms", "alarms")}
    notes = [standing_alarm("churn", SimpleNamespace(version=name), built) for name in ("new", "newer")]
    assert notes == ["To replace new, since its inputs drifted", None]
