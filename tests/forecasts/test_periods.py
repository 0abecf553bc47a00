"""How rows become periods."""

from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from insitu.forecasts.periods import calendar_sql
from tests.forecasts.cases import Built, long_rows, times


def orders(start, end, every="5h"):
    return pd.DataFrame({"at": pd.date_range(start, end, freq=every), "shop": 0, "amount": 1.0})


def days_of(built):
    calendar = built["calendar"]
    return [str(day)[:10] for day in calendar._time[calendar._step <= 0]]


@pytest.mark.parametrize(
    ("settings", "first", "last"),
    [
        ({"period": "week", "week_starts": "sunday"}, "1969-11-16", "1971-02-07"),
        ({"period": "quarter", "timezone": "Asia/Kolkata"}, "1970-01-01", "1970-10-01"),
    ],
)
def test_periods_that_events_cover_in_part_are_left_out(engine, settings, first, last):
    built = Built(engine, orders("1969-11-12", "1971-02-17", "53h"), horizon=1, until="calendar", **settings)
    assert (days_of(built)[0], days_of(built)[-1]) == (first, last)


@pytest.mark.parametrize(
    ("rows", "settings", "last"),
    [
        (orders("2024-01-01", "2024-03-31 20:00"), {}, "2024-02-01"),
        (orders("2024-01-01", "2024-03-31 20:00"), {"complete_until": "2024-04-01"}, "2024-03-01"),
        (orders("2024-01-01", "2024-03-10"), {"complete_until": "now", "now": "2024-05-20"}, "2024-04-01"),
        (orders("2024-01-01", "2024-03-31", "D"), {}, "2024-03-01"),
        (orders("2024-01-01", "2024-03-30", "D"), {}, "2024-02-01"),
        (orders("2024-01-01", "2024-03-31", "D"), {"now": "2024-03-31 12:00:00"}, "2024-02-01"),
        (orders("2024-01-01", "2024-03-01", "MS"), {}, "2024-03-01"),
        (orders("2024-01-01", "2024-03-31", "ME"), {}, "2024-03-01"),
        (orders("2024-01-01", "2024-03-01", "MS"), {"now": "2024-03-20"}, "2024-02-01"),
        (pd.concat([orders("2024-01-01", "2024-03-10"), orders("2199", "2199")]), {}, "2024-02-01"),
    ],
)
def test_the_last_period_is_a_complete_one(duck, rows, settings, last):
    assert days_of(Built(duck, rows, period="month", horizon=1, until="calendar", **settings))[-1] == last


def test_an_unfinished_week_is_forecast_and_is_no_collapse(duck):
    built = Built(duck, orders("2024-01-01", "2024-06-04", "6h"), value=None, period="week", horizon=2)
    assert list(built["forecast"]["at"]) == [pd.Timestamp("2024-06-03"), pd.Timestamp("2024-06-10")]
    np.testing.assert_allclose(built["forecast"].forecast, 28)
    assert not built["anomalies"].is_anomaly.any()


@pytest.mark.parametrize(
    ("settings", "actual"),
    [
        ({}, [6, 0, np.nan, 5]),
        ({"missing": "gap"}, [6, np.nan, np.nan, 5]),
        ({"aggregate": "mean"}, [3, np.nan, np.nan, 5]),
        ({"value": None}, [2, 0, 1, 2]),
    ],
)
def test_a_period_without_rows_is_zero_for_sums_and_a_gap_for_means(duck, settings, actual):
    days = [date(2024, 1, day) for day in (1, 1, 3, 4, 4)]
    rows = pa.table({"at": days, "amount": [2, 4, None, 5, float("nan")]})
    built = Built(duck, rows, series=[], period="day", horizon=1, **settings)
    np.testing.assert_array_equal(built["anomalies"].actual, actual)


@pytest.mark.parametrize("start", ["2024-03-08", "2024-11-01"])
def test_an_hour_that_the_clocks_skip_or_repeat_is_a_gap(engine, start):
    rows = orders(start, pd.Timestamp(start) + pd.Timedelta(days=4), "20min")
    built = Built(engine, rows, period="hour", horizon=2, timezone="America/New_York", until="calendar")
    calendar = built["calendar"]
    walls = pd.DatetimeIndex(pd.to_datetime(calendar._t, unit="h"))
    strict = walls.tz_localize("America/New_York", ambiguous="NaT", nonexistent="NaT")
    assert list(calendar._is_regular == 0) == list(strict.isna()) and strict.isna().sum() == 1
    earliest = walls.tz_localize("America/New_York", ambiguous=[True] * len(walls), nonexistent="NaT")
    assert list(pd.to_datetime(calendar._time, utc=True).dropna()) == list(earliest.dropna())


def test_hours_do_not_depend_on_how_the_session_writes_a_date(duck):
    built = Built(duck, orders("2024-02-28", "2024-03-02", "h"), period="hour", horizon=2, until="calendar")
    to_text = "CASE WHEN TYPEOF({0}) = 'DATE' THEN '02/28/2024' ELSE CAST({0} AS VARCHAR) END"
    dialect = replace(duck.dialect, templates={**duck.dialect.templates, "to_text": to_text})
    calendar = duck.query(calendar_sql(replace(built.context, dialect=dialect))).to_pandas()
    assert list(calendar._time) == list(pd.to_datetime(calendar._t, unit="h"))


def test_the_daily_pattern_follows_the_zones_clocks(duck):
    hours = pd.date_range("2024-02-12", "2024-03-09 23:00", freq="h", tz="America/New_York")
    rows = pd.DataFrame({"at": hours, "shop": 0, "amount": np.where(hours.hour == 9, 50.0, 10.0)})
    built = Built(duck, rows, period="hour", horizon=24, timezone="America/New_York")
    forecast = built["forecast"].set_index("at").forecast
    assert len(forecast) == 23
    assert forecast.idxmax() == pd.Timestamp("2024-03-10 13:00")


def test_a_series_that_cannot_be_forecast_is_listed_and_fails_no_other(engine):
    months = list(times("month", 40, "2020-01-01").date)
    rows = [("good", day, 5.0) for day in months] + [
        ("good", None, 1.0),
        (None, months[3], 1.0),
        ("infinite", months[-1], float("inf")),
        ("empty", months[-1], None),
        ("stale", months[0], 1.0),
        ("timeless", None, 1.0),
    ]
    table = pa.table(list(map(pa.array, zip(*rows, strict=True))), names=["shop", "at", "amount"])
    until = "forecast" if engine.name == "duckdb" else "series"
    built = Built(engine, table, period="month", horizon=2, aggregate="mean", until=until)
    series = built["series"].fillna({"shop": "?", "reason": ""}).set_index("shop")
    assert series.reason.to_dict() == {
        "good": "",
        "?": "its shop is missing",
        "infinite": "it has a value that is infinite, or 1e30 or more in size",
        "empty": "all its values are missing",
        "stale": "it has no value in the last 32 months",
        "timeless": "it has no row in a complete period",
    }
    assert tuple(series.loc["good", ["periods", "rows_without_time"]]) == (40, 1)
    if until == "forecast":
        assert list(built["forecast"].shop) == ["good", "good"]


@pytest.mark.engines("duckdb", "postgres")
def test_an_empty_input_gives_empty_tables(engine):
    built = Built(engine, long_rows(np.ones((3, 1)), "day").iloc[:0], period="day", horizon=2, holidays="US")
    assert built["forecast"].empty and built["anomalies"].empty and built["accuracy"].empty
