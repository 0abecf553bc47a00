"""What scoring records beside its predictions: the input's volume, rejections and the shadow log."""

import datetime as dt
import json
from pathlib import Path

import pandas as pd
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import insitu
from insitu.monitoring.outcomes import LabelTable, Predictions, outcomes_sql
from insitu.scoring.planning import plan_model
from insitu.scoring.volume import volume_sql
from tests.monitoring.tables import typed
from tests.monitoring.test_outcomes import CHURN, history


def stored(table):
    rows = pd.DataFrame(json.loads((Path(__file__).parent / "format_2.json").read_text())[table])
    return rows.assign(**{name: pd.to_datetime(rows[name]) for name in rows if name.endswith("_at")})


def test_an_input_stays_shrunk_against_a_stored_volume_however_often_it_is_built(duck):
    duck.load("volume", stored("volume"))
    for day, size in enumerate([*range(10, 20), 190], 1):
        now = f"TIMESTAMP '2030-01-{day:02}'"
        duck.execute(
            f"INSERT INTO volume {volume_sql(f'range({size})', 'volume', now, 'FALSE', 0.5, duck.dialect)}"
        )
    added = duck.query("SELECT * FROM volume WHERE measured_at >= '2030-01-01' ORDER BY measured_at")
    assert added["shrunk"].to_pylist() == [True] * 10 + [False]
    assert set(added["usual_rows"].to_pylist()) == {200}


def test_a_stored_shadow_log_still_pairs_its_rows_with_the_champions(duck):
    log = stored("shadow_log")
    made = history(*((key, "v1", 1) for key in log.id)).assign(input_hash=log.champion_hash)
    tables = [typed(duck, "made", CHURN, made), typed(duck, "shadow_log", CHURN, log)]
    labels = LabelTable(
        typed(duck, "known", CHURN, {"id": log.id, "churned": ["Yes"] * len(log)}), ["id"], "churned"
    )
    scored = Predictions(tables, ["id"], None, "day", [], {"champion": "'v1'"})
    found = duck.query(outcomes_sql(scored, labels, tables[0].target.judging, duck.dialect)).to_pandas()
    assert list(found.groupby("judged_row").model_version.nunique()) == [2] * len(log)
    assert sorted(found.probability[found.model_version != "v1"]) == sorted(log.probability)


def test_a_time_that_is_rejected_is_shown_as_a_time(engine):
    rows = pd.DataFrame({"at": pd.date_range("2026-01-01", periods=50)})
    days = make_pipeline(FunctionTransformer(lambda given: given["at"].dt.day.to_frame()), LinearRegression())
    plan = plan_model(insitu.compile(days.fit(rows, range(50)), rows), engine.dialect)
    times = [dt.datetime(1969, 12, 31, 23, 59, 58), dt.datetime(2031, 2, 3, 4, 5, 6, 700_000)]
    micros = [(time - dt.datetime(1970, 1, 1)) / dt.timedelta(microseconds=1) for time in times]
    engine.load("read_times", {plan.inputs[0].alias: [*micros, None], "place": [0, 1, 2]})
    [value] = {cause.value for cause in (*plan.guards, *plan.checks)}
    shown = engine.query(f"SELECT {value} AS shown FROM read_times ORDER BY place")["shown"].to_pylist()
    assert shown == ["1969-12-31 23:59:58", "2031-02-03 04:05:06", None]
