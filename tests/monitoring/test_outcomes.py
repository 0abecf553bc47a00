"""Which prediction each label meets, on real engines without dbt."""

import datetime as dt
import hashlib
import json
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from insitu.monitoring.outcomes import FittedRows, LabelTable, Predictions, label_log_sql, outcomes_sql
from insitu.monitoring.targets import JudgedTarget
from tests.monitoring.tables import no_rows, on_quick_engines, store, typed

CHURN = JudgedTarget("binary", "prediction", ("No", "Yes"), ("probability",))
ROLES = {"champion": "'v1'"}


def day(number):
    return dt.datetime(2026, 1, number)


def history(*rows):
    """Each row is a key, a version and a day, which is also its input hash and its score in percent."""
    frame = pd.DataFrame(rows, columns=["id", "model_version", "input_hash"])
    return frame.assign(
        predicted_at=frame.input_hash.map(day), probability=frame.input_hash / 100, prediction="No"
    )


def match(engine, predictions, labels, key=("id",), time=None, label_time=None, period="day", **more):
    recorded, given = typed(engine, "made", CHURN, predictions), typed(engine, "known", CHURN, labels)
    sql = outcomes_sql(
        Predictions([recorded], key, time, period, [], ROLES),
        LabelTable(given, key, "churned", label_time),
        recorded.target.judging,
        engine.dialect,
        **more,
    )
    return engine.query(sql).to_pylist()


def log_labels(engine, by_day):
    """Builds the label log as dbt would, on days on which these keys had labels."""
    for number, (today, keys) in enumerate(by_day.items()):
        given = typed(engine, "known", CHURN, {"id": keys, "churned": ["Yes"] * len(keys)})
        now, before = engine.dialect("to_timestamp", f"'{day(today)}'"), f"label_log_{number - 1}"
        earlier = (lambda _, log=before: log) if number else no_rows
        added = label_log_sql(LabelTable(given, ["id"], "churned"), earlier, now, engine.dialect)
        whole = f"SELECT * FROM ({added}) AS added" + f" UNION ALL SELECT * FROM {before}" * bool(number)
        store(engine, f"label_log_{number}", whole)
    return f"label_log_{number}"


@on_quick_engines
def test_an_untimed_label_meets_the_last_prediction_before_it_first_appeared(engine):
    # On day 9 the source is cut short, and from day 13 its key is text.
    log = log_labels(engine, {1: [3], 5: [1, 3], 9: [2], 13: ["1", "2", "3", "4"], 14: ["1", "2", "3", "4"]})
    logged = {
        row["label_hash"]: row["first_seen_at"] for row in engine.query(f"SELECT * FROM {log}").to_pylist()
    }
    assert engine.query(f"SELECT * FROM {log}").num_rows == 5
    assert logged[hashlib.md5(b"3").hexdigest()] is None
    assert logged[hashlib.md5(b"1").hexdigest()].replace(tzinfo=None) == day(5)

    made = history(*((key, "v1", today) for key in (1, 2, 3, 4) for today in (1, 3, 5, 7, 11)), (1, "v2", 12))
    # The second version also scored key 4 after its label appeared, but with the inputs of day 11.
    made = pd.concat([made, history((4, "v2", 11)).assign(predicted_at=day(14))])
    found = match(engine, made, {"id": [1, 2, 3, 4], "churned": ["Yes"] * 4}, label_log=log)
    assert {(row["id"], row["model_version"], row["score"], row["fitted_on"]) for row in found} == {
        (1, "v1", 0.03, "no"),
        (2, "v1", 0.07, "no"),
        (3, "v1", 0.01, "unknown"),
        (4, "v1", 0.11, "no"),
        (4, "v2", 0.11, "no"),
    }
    assert len({row["judged_row"] for row in found}) == 4


def test_a_timed_label_meets_the_last_prediction_up_to_its_time(engine):
    made = history(
        (1, "v1", 1), (1, "v1", 5), (1, "v1", 9), (1, "v2", 12), (2, "v1", 2), (3, "v1", 3), (4, "v1", 4)
    )
    known = [(1, " yes"), (1, " yes"), (2, "Yes"), (2, "No"), (3, "maybe"), (4, " "), (4, None), (5, "No")]
    known = pd.DataFrame(known, columns=["id", "churned"]).assign(happened=day(7))
    found = match(engine, made, known, label_time="happened")
    assert {(row["id"], row["model_version"], row["score"], row["actual"]) for row in found} == {
        (1, "v1", 0.05, 1),
        (2, "v1", 0.02, None),
        (3, "v1", 0.03, None),
    }


@on_quick_engines
def test_recurring_labels_meet_what_an_as_of_join_gives_for_each_version(engine):
    random = np.random.default_rng(0)
    grid = [(key, version, today) for key in range(6) for version in ("v1", "v2") for today in range(3, 28)]
    made = history(*(row for row in grid if random.random() < 0.3))
    made = made.assign(prediction=made.prediction.mask(random.random(len(made)) < 0.2))
    events = [(key, day(today)) for key in range(1, 8) for today in range(1, 30) if random.random() < 0.4]
    known = pd.DataFrame([*events, (1, None)], columns=["id", "happened"]).assign(churned="Yes")
    expected = pd.merge_asof(
        known.dropna().merge(made[["model_version"]].drop_duplicates(), "cross").sort_values("happened"),
        made.dropna().astype({"predicted_at": known.happened.dtype}).sort_values("predicted_at"),
        left_on="happened",
        right_on="predicted_at",
        by=["id", "model_version"],
    ).dropna()
    found = match(engine, made, known, label_time="happened")
    assert len(expected) > 50
    assert sorted((row["id"], row["model_version"], row["score"]) for row in found) == sorted(
        zip(expected.id, expected.model_version, expected.probability, strict=True)
    )


MIDNIGHT = dt.datetime(2026, 2, 1)
KEY_TYPES = {
    "integer and date": ([7], [MIDNIGHT.date()]),
    "double and timestamp": ([7.0], [MIDNIGHT]),
    "decimal and instant": (pa.array([Decimal("7.00")]), [MIDNIGHT.replace(tzinfo=dt.UTC)]),
    "text": (["7"], ["2026-02-01"]),
}


@pytest.fixture
def far_from_utc(engine):
    setting = {"duckdb": "SET TimeZone = '{}'", "postgres": "SET TimeZone = '{}'"}.get(engine.name)
    if setting:
        engine.execute(setting.format("America/Los_Angeles"))
    yield
    if setting:
        engine.execute(setting.format("UTC"))


@pytest.mark.usefixtures("far_from_utc")
@pytest.mark.parametrize("kind", range(len(KEY_TYPES)), ids=KEY_TYPES)
def test_keys_of_different_types_match_in_any_session_zone(engine, kind):
    keys = [dict(zip(("id", "as_of"), each, strict=True)) for each in KEY_TYPES.values()]
    made = dict(history((0, "v1", 1))) | keys[kind]
    known = keys[(kind + 1) % len(keys)] | {"churned": [True]}
    [row] = match(engine, made, known, key=("id", "as_of"), time="as_of", period="month")
    assert (row["batch_period"], row["actual"]) == (MIDNIGHT.date(), 1)


@on_quick_engines
def test_the_record_says_which_rows_and_groups_a_version_was_fitted_on(engine):
    def fitted(version, unit, columns, text):
        return version, unit, columns, hashlib.md5(text.encode()).hexdigest()

    record = [
        fitted("v1", "row", "id,part", "1|a"),
        fitted("v1", "row", "id,part", "1|a"),
        fitted("v2", "group", "id", "2"),
        fitted("v3", "row", "another_key", "9"),
    ]
    engine.load("fitted", pd.DataFrame(record, columns=["version", "unit", "hashed_columns", "row_hash"]))
    made = history(*((key, version, 1) for key in (1, 2) for version in ("v1", "v2", "v3", "v4"))).assign(
        part="a"
    )
    known = {"id": [1, 2], "part": ["a", "a"], "churned": ["No", "No"]}
    found = match(engine, made, known, key=("id", "part"), fitted=FittedRows("fitted"))
    assert [row["fitted_on"] for row in sorted(found, key=lambda row: (row["model_version"], row["id"]))] == [
        *("yes", "no"),
        *("no", "yes"),
        *["unknown"] * 4,
    ]


def test_a_version_with_the_other_positive_class_is_judged_by_the_champions(engine):
    made = history((1, "v1", 20), (2, "v1", 20), (1, "v0", 20), (2, "v0", 20))
    made = made.assign(prediction=["No", "Yes"] * 2, probability=[0.25, 0.75, 0.75, 0.25])
    found = match(engine, made, {"id": [1, 2], "churned": ["No", "Yes"]})
    assert sorted((row["id"], row["probability"]) for row in found) == [(1, 0.25)] * 2 + [(2, 0.75)] * 2


def test_a_stored_label_log_still_says_when_its_labels_appeared(duck):
    stored = pd.DataFrame(json.loads((Path(__file__).parent / "format_1.json").read_text())["label_log"])
    duck.load("stored_log", stored.assign(first_seen_at=pd.to_datetime(stored.first_seen_at)))
    made = history((7, "v1", 1), (7, "v1", 3), (7, "v1", 9)).assign(as_of=MIDNIGHT.date())
    known = {"id": [7], "as_of": [MIDNIGHT.date()], "churned": ["Yes"]}
    [row] = match(duck, made, known, key=("id", "as_of"), label_log="stored_log")
    assert row["score"] == 0.03
