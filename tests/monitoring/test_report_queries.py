"""The report's own SQL, straight on each engine."""

import datetime as dt
from types import SimpleNamespace

import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import insitu
from insitu.report.past_drift import past_drift_sql
from insitu.report.scoring_checks import unseen_levels_sql
from insitu.report.wording import levels
from insitu.training.serving import plan_of
from insitu.training.settings import Serving
from insitu.warehouse.runner import input_table
from tests.monitoring.listeners import AWKWARD
from tests.monitoring.tables import on_quick_engines


@on_quick_engines
def test_only_the_commonest_unseen_levels_that_enough_rows_share_are_named(engine):
    known = pd.DataFrame({"plan": ["free", "family"] * 10, "floor": [1, 2] * 10})
    model = insitu.compile(
        make_pipeline(OneHotEncoder(), LogisticRegression()).fit(known, [0, 1] * 10), known
    )
    counts = {"free": 40, None: 30, AWKWARD: 20, **{f"new {n}": 15 - n for n in range(5)}, "someone": 9}
    plans = [name for name, count in counts.items() for _ in range(count)]
    floors = [7] * 10 + [8] * 9 + [1] * (len(plans) - 19)
    engine.load("unseen", pd.DataFrame({"plan": plans, "floor": floors}))
    table = input_table(SimpleNamespace(fetch=engine.query, dialect=engine.dialect), "unseen", "unseen")
    plan = plan_of(model, engine.dialect, Serving())
    found = {
        guard.input: levels(engine.query(unseen_levels_sql(plan, table, guard)).to_pylist())
        for guard in plan.guards
        if guard.rule == "unseen"
    }
    named = ", ".join(f'"new {n}" in {15 - n} rows' for n in range(4))
    assert found == {
        "plan": f'"{AWKWARD}" in 20 rows, {named}, 2 rarer levels in 20 rows',
        "floor": "7 in 10 rows, 1 rarer level in 9 rows",
    }


@on_quick_engines
@pytest.mark.parametrize(
    ("builds", "counted"),
    [
        pytest.param([(200, False), (1000, True), (40, False)], 1, id="a month slides out of the input"),
        pytest.param([(1000, True), (990, False)], 1, id="a fault is mended"),
    ],
)
def test_a_period_is_judged_by_its_last_whole_record(engine, builds, counted):
    log = pd.DataFrame(builds, columns=["row_count", "drifted"]).assign(
        period=dt.date(2026, 3, 1),
        measured_at=pd.date_range("2026-04-01", periods=len(builds)),
        segment_column=pd.Series([None] * len(builds), dtype="string"),
        segment=lambda rows: rows.segment_column,
        column_role="input",
        column_name="spend",
        psi=lambda rows: rows.drifted * 0.5,
    )
    engine.load("logged_drift", log)
    [row] = engine.query(past_drift_sql(["logged_drift"], "period", 12)).to_pylist()
    assert (row["row_count"], row["drifted"]) == builds[counted]
