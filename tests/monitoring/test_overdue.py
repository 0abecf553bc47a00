"""Labels that stop arriving, on real engines without dbt."""

import datetime as dt
import json

import pandas as pd
import pytest

from insitu.monitoring.overdue import Judged, Scored, overdue_period
from tests.monitoring.tables import typed
from tests.monitoring.test_outcomes import CHURN
from tests.project.shop import customers, fitted


def month(number):
    return dt.date(2026, number, 1)


def overdue(engine, scored_until, judged, seen, delay=None, window=0):
    """Each month is scored in its first hour. The `judged` month's labels came in the months `seen`."""
    months = list(map(month, range(1, scored_until + 1)))
    made = typed(engine, "scored", CHURN, {"as_of": months, "predicted_at": pd.to_datetime(months)})
    arrivals = pd.to_datetime([each and month(each) + dt.timedelta(1) for each in seen]).as_unit("us")
    labels = pd.DataFrame({"judged_row": range(len(seen)), "label_seen_at": arrivals, "actual": 1.0})
    engine.load(
        "labelled", labels.assign(batch_period=month(judged), version_role="champion", fitted_on="no")
    )
    return overdue_period(
        lambda sql: next(iter(engine.query(sql).to_pylist()), None),
        "labelled",
        Judged(month(judged), 2),
        Scored(made, "as_of", "month", is_history=True),
        delay and dt.timedelta(delay),
        engine.dialect,
        dt.timedelta(window),
    )


CASES = {
    "they take five months, as before": ((7, 1, [6, 6]), False),
    "they came, and scoring went on for two more months": ((4, 1, [2, 2]), True),
    "a few still trickle in": ((6, 1, [2, 2, 6]), True),
    "one came early, and the rest just now": ((6, 1, [1, 6, 6]), False),
    "they were there at the first build, and are recent": ((4, 1, [None, None]), False),
    "they were there at the first build, and are old": ((9, 1, [None, None]), True),
    "they are as old, but each covers half a year": ((9, 1, [None, None], None, 180), False),
    "the settings say that they take long": ((9, 1, [2, 2], 270), False),
    "the settings say that they are quick": ((4, 1, [4, 4], 7), True),
}


@pytest.mark.parametrize("case", CASES)
def test_labels_are_overdue_once_they_lag_more_than_they_did(duck, case):
    arguments, expected = CASES[case]
    assert overdue(duck, *arguments) == (month(arguments[0]) if expected else None)


@pytest.mark.extended("spark")
def test_every_engine_finds_the_newest_period(engine):
    assert overdue(engine, 6, 1, [None, 2, 6]) == month(6)


@pytest.mark.extended
def test_status_stops_calling_a_model_healthy_once_its_labels_have_stopped(duck, new_project):
    project = new_project(duck)
    fitted(project)
    monitor = "{drift: false, time: as_of, labels: {input: truth, column: churned}, expect: {auc: 0.6}}"
    model = f"{{key: [id, as_of], input: customers, file: ml/churn.json, monitor: {monitor}}}"
    project.write("insitu.yml", f"models: {{churn: {model}}}")

    def performance(scored_until, labelled):
        rows = pd.concat(customers(150, n).assign(as_of=month(n)) for n in range(1, scored_until + 1))
        project.load("customers", rows)
        project.load("truth", rows[:labelled] if labelled else rows[:1].assign(id=-1))
        project.insitu("generate")
        project.dbt("build", "--exclude", "resource_type:test")
        [status] = json.loads(project.insitu("status", "--json", check=False).stdout)
        return next(check for check in status["checks"] if check["check"] == "performance")

    performance(1, 0)
    assert performance(2, 150)["status"] == "healthy"
    stopped = performance(5, 150)
    assert stopped["status"] == "unmeasured" and "overdue" in str(stopped)
