import datetime
from contextlib import contextmanager

import pandas as pd
import pytest

from insitu.features.cutoffs import Inputs
from insitu.features.table import label_sql
from tests.features.cases import LABELS, TOTALS, assert_same, check, define, random_tables, run
from tests.features.reference import reference

BY_CLOCK = {name: TOTALS[name] for name in ("events", "days", "faded", "since_last")}
COUNT = {"n": {"agg": "count", "window": "7d"}}


@contextmanager
def session_zone(engine, zone):
    statement = {"duckdb": "SET TimeZone = '{}'", "clickhouse": "SET session_timezone = '{}'"}
    statement = statement.get(engine.name, "SET TIME ZONE '{}'")
    engine.execute(statement.format(zone))
    try:
        yield
    finally:
        engine.execute(statement.format("UTC"))


def day(text):
    return datetime.date.fromisoformat(text)


def test_days_follow_the_zone_through_a_clock_change(engine):
    tables = random_tables(seed=5)
    # In New York, 01:00 to 02:00 happened twice on 3 November 2024.
    twice = pd.date_range("2024-11-03 04:30", "2024-11-03 07:30", freq="15min", unit="us")
    later = [twice[::2] + pd.Timedelta(hours=hours) for hours in (0, 36, 168)]
    midnights = pd.date_range("2024-11-02", "2024-11-11", tz="America/New_York").tz_convert(None)
    plays = pd.concat([tables["plays"], pd.DataFrame({"who": 1, "happened": twice, "done": True})])
    moments = pd.concat(
        [tables["moments"], *(pd.DataFrame({"who": 1, "as_of": at}) for at in [*later, midnights])]
    )
    plays["happened"] = plays["happened"].dt.tz_localize("UTC")
    definition = define(BY_CLOCK, timezone="america/new_york", labels=LABELS)
    check(engine, definition, {"plays": plays, "moments": moments})


@pytest.mark.parametrize("zone", ["UTC", "America/Havana"])  # Havana's clocks change at midnight
def test_cutoffs_at_any_time_may_be_months_apart(duck, zone):
    columns = {
        "events": {"agg": "count", "window": ["1d", "45d", "100h"]},
        "days": {"agg": "active_days", "window": ["1d", "45d"]},
        "days_ever": {"agg": "active_days", "where": "done"},
    }
    tables = random_tables(seed=11, start="2024-08-01", entities=3, events=1500, cutoffs=25, days=300)
    check(duck, define(columns, timezone=zone), tables)


@pytest.mark.engines("duckdb", "postgres", "spark", "clickhouse")
@pytest.mark.parametrize("zone", ["UTC", "Asia/Tokyo"])
def test_dates_begin_at_midnight_whatever_the_sessions_zone(engine, zone):
    tables = random_tables(seed=6, cutoffs=20)
    moments = tables["moments"].dropna()
    tables["moments"] = moments.assign(as_of=moments["as_of"].dt.date)
    tables["plays"]["happened"] = tables["plays"]["happened"].dt.tz_localize("UTC")
    with session_zone(engine, "America/Los_Angeles"):
        check(engine, define(COUNT, timezone=zone), tables)


@pytest.mark.slow
def test_events_may_be_dates_too(duck):
    tables = random_tables(seed=7)
    plays = tables["plays"].dropna(subset="happened")
    tables["plays"] = plays.assign(happened=plays["happened"].dt.date)
    check(duck, define(TOTALS, timezone="Europe/London"), tables)


PLAYS = pd.DataFrame(
    {
        "who": [1, 1, 2, 3],
        "happened": pd.to_datetime(["2024-01-30", "2024-02-28", "2024-02-29", "2199-01-01"]),
    }
)


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        (
            {"every": "1mo", "start": "2024-01-31", "end": "2024-03-31"},
            [(1, "2024-01-31", 1), (1, "2024-02-29", 1), (1, "2024-03-31", 0), (2, "2024-03-31", 0)],
        ),
        (
            {"every": "2 weeks", "start": "2024-01-22"},
            [(1, "2024-02-05", 1), (1, "2024-02-19", 0), (1, "2024-03-04", 1), (2, "2024-03-04", 1)],
        ),
    ],
)
def test_a_schedule_gives_rows_for_entities_already_seen(engine, schedule, expected):
    now = engine.dialect("utc_timestamp", "'2024-03-17 23:59:59'")
    found = run(engine, define(COUNT, cutoffs=schedule), {"plays": PLAYS}, now)
    assert list(found.itertuples(index=False)) == [(who, day(text), n) for who, text, n in expected]


def test_without_cutoffs_each_entity_gets_a_row_as_of_now(engine):
    before = pd.Timestamp.now("UTC")
    found = run(
        engine, define({"n": {"agg": "count"}, "idle": {"agg": "recency"}}, cutoffs=None), {"plays": PLAYS}
    )
    [now] = pd.to_datetime(found["as_of"], utc=True).unique()
    assert before - pd.Timedelta("1s") <= now <= pd.Timestamp.now("UTC")
    assert list(found["n"]) == [2, 1]
    assert found["idle"][1] == pytest.approx(
        (now - pd.Timestamp("2024-02-29", tz="UTC")) / pd.Timedelta(days=1)
    )


@pytest.mark.parametrize(("until", "complete"), [("2024-11-01", "2024-11-01"), ("now", "2024-12-01")])
def test_labels_close_when_the_events_are_said_to_be_complete(duck, until, complete):
    definition, tables = define(COUNT, labels=LABELS, complete_until=until), random_tables(seed=8)
    expected = reference(definition, tables, pd.Timestamp(complete, tz="UTC"))
    assert_same(run(duck, definition, tables, now="DATE '2024-12-01'"), expected)


def test_lookups_and_further_tables_join_on_composite_keys(engine):
    tables = random_tables(seed=9)
    plays, moments = tables["plays"], tables["moments"]
    plays["Shop Name"], moments["shop"] = (
        plays["kind"],
        ["a", "b"] * (len(moments) // 2) + ["c"] * (len(moments) % 2),
    )
    changes = random_tables(seed=10, events=40)["plays"].dropna(subset=["who", "happened"])
    changes = changes.drop_duplicates(["who", "happened"]).sort_values("happened")
    # Every third row is deleted an hour after it appears.
    ended = changes.groupby("who")["happened"].shift(-1)
    ended[::3] = changes["happened"][::3] + pd.Timedelta("1h")
    plans = pd.DataFrame(
        {
            "member": changes["who"],
            "plan": changes["kind"],
            "dbt_valid_from": changes["happened"],
            "dbt_valid_to": ended,
        }
    )
    definition = define(
        {
            "here": {"agg": "count", "window": "7d"},
            "plan": {"agg": "lookup", "events": "plans", "of": "plan"},
            "price": {"agg": "lookup", "events": "prices", "of": "amount", "ttl": "2d"},
        },
        entity=["who", "Shop Name"],
        cutoffs={"input": "moments", "entity": ["who", "shop"]},
        event_tables={
            "plans": {"snapshot": True, "entity": "member", "matches": "who"},
            "prices": {"entity": "kind", "matches": "Shop Name"},
        },
    )
    found = check(engine, definition, tables | {"plans": plans, "prices": changes})
    assert 0 < found["plan"].count() < len(found) and 0 < found["price"].count() < len(found)


@pytest.mark.engines("duckdb", "postgres")
@pytest.mark.slow
def test_a_label_can_be_computed_for_any_rows(engine):
    tables = random_tables(3)
    labels = LABELS | {"growth": {"agg": "ratio", "numerator": "next_spend", "denominator": "events_ever"}}
    definition = define(TOTALS, labels=labels)
    scored = tables["moments"].set_axis(["person", "scored_at"], axis=1).rename_axis("place").reset_index()
    inputs, rows = Inputs({"plays": engine.load("plays", tables["plays"])}), engine.load("scored", scored)
    for label in ("left", "growth"):
        sql = label_sql(definition, engine.dialect, inputs, label, rows, ["person"], "scored_at", label)
        found = engine.query(sql).to_pandas().rename(columns=str.lower).sort_values("place")
        assert 0 < found[label].isna().sum() < len(found)
        assert_same(found, reference(definition, tables)[[label]])


def test_an_event_dated_in_the_future_closes_no_label(duck):
    definition, tables = define(COUNT, labels=LABELS), random_tables(seed=8)
    mistyped = pd.concat([tables["plays"], PLAYS[-1:]])
    assert_same(run(duck, definition, tables | {"plays": mistyped}), reference(definition, tables))


@pytest.mark.parametrize("schedule", [{"every": "1d"}, {"every": "5d", "end": "2024-11-20"}])
@pytest.mark.slow
def test_a_schedule_gives_the_features_of_the_same_dates_in_a_table(duck, schedule):
    plays = random_tables(seed=18)["plays"]
    columns = {name: TOTALS[name] for name in ("priced", "days_ever", "spend", "faded", "since_last")}
    columns["days"] = {"agg": "active_days", "window": ["3d", "45d"]}
    definition = define(columns, cutoffs={"start": "2024-10-22", **schedule})
    found = run(duck, definition, {"plays": plays}, "DATE '2024-11-20'")
    assert found["as_of"].max() >= day("2024-11-16")
    assert_same(found, reference(define(columns), {"plays": plays, "moments": found[["who", "as_of"]]}))
