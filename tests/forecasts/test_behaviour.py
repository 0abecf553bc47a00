"""What the forecasts are like, on synthetic series whose truth is known."""

import holidays
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from insitu.forecasts.method import METHODS
from tests.forecasts.cases import Built, assorted, long_rows, times

WEEKDAYS = np.array([1.0, 1.1, 1.2, 1.1, 1.4, 0.7, 0.5])


def forecast_of(duck, values, period, horizon, start=None, **given):
    return Built(duck, long_rows(values, period, start), period=period, horizon=horizon, **given)


def shops(days, count, noise=0.05, seed=0):
    return (
        200 * np.resize(WEEKDAYS, days)[:, None] * np.random.default_rng(seed).normal(1, noise, (days, count))
    )


def relative_error(found, truth):
    return np.mean(np.abs(found - truth)) / np.mean(np.abs(truth))


@pytest.mark.parametrize(
    ("period", "length", "cycle", "horizon"),
    [("hour", 420, 24, 60), ("day", 400, 7, 30), ("week", 130, 52, 60), ("month", 36, 12, 20)],
)
@pytest.mark.slow
def test_no_forecast_changes_when_rows_after_its_origin_do(duck, period, length, cycle, horizon):
    values, moments = assorted(length, cycle), times(period, length + horizon)
    chosen = {"missing": "gap", "backtests": 6}
    if period != "month":
        chosen |= {"holidays": "US", "events": {"input": "fairs", "time": "at", "series": []}}
        chosen["tables"] = {"fairs": pd.DataFrame({"at": moments[::11]})}
    built = forecast_of(duck, values, period, horizon, **chosen)
    backtest = built["backtest"]
    back = sorted(set(backtest._back))[3]
    changed = np.vstack([values[:-back], -100 * values[: -back - 1 : -1]])
    other = forecast_of(duck, changed, period, horizon, **chosen)
    as_of = forecast_of(duck, changed, period, horizon, now=str(moments[length - back]), **chosen)

    columns = ["_forecast", "_scale"]
    before, after = (
        rows[rows._back == back].set_index(["shop", "_ahead"]) for rows in (backtest, other["backtest"])
    )
    np.testing.assert_allclose(after[columns], before[columns], rtol=1e-9, atol=1e-7)
    then = as_of["forecast"].set_index(["shop", "step"]).forecast
    np.testing.assert_allclose(then[before.index], before._forecast, rtol=1e-9, atol=1e-7)
    for column in ("expected", "upper_bound"):
        earlier = as_of.wide("anomalies", column)
        kept = sorted(set(as_of["anomalies"].shop))
        np.testing.assert_allclose(built.wide("anomalies", column)[: len(earlier), kept], earlier, atol=1e-6)


@pytest.mark.engines("duckdb", "postgres")
@settings(max_examples=5)
@given(
    st.lists(
        st.lists(st.sampled_from([0, 0, 1, 3, 1e-9, 1e12, -2, np.nan]), min_size=1, max_size=40),
        min_size=10,
        max_size=20,
    )
)
def test_any_series_gets_finite_ordered_forecasts(engine, columns):
    values = np.column_stack([[*[np.nan] * (40 - len(column)), *column, 0] for column in columns])
    rows = forecast_of(engine, values, "quarter", 6, until="forecast")["forecast"]
    bands = rows[["lower_95", "lower_80", "forecast", "upper_80", "upper_95"]].to_numpy()
    assert len(rows) == 6 * len(columns) and np.isfinite(bands).all() and (np.diff(bands) >= 0).all()
    never_negative = np.flatnonzero(np.nanmin(values, axis=0) >= 0)
    assert (rows.lower_95[rows.shop.isin(never_negative)] >= 0).all()


def test_constant_zero_new_and_falling_series(duck):
    values = np.column_stack(
        [shops(60, 5), np.full(60, 7), np.zeros(60), np.full(60, np.nan), np.arange(60)[::-1]]
    )
    values[-1, 7] = 12
    built = forecast_of(duck, values, "day", 14)
    points, upper = built.wide("forecast", "forecast"), built.wide("forecast", "upper_80")
    np.testing.assert_allclose(points[:, 5:8], np.tile([7, 0, 12], (14, 1)))
    assert (upper[:, 7] > 13).all() and (points[:, 8] >= 0).all() and points[-1, 8] == 0


@pytest.mark.parametrize("period", ["day", "year"])
def test_a_series_beyond_the_longest_history_keeps_its_latest_periods(duck, period):
    length = METHODS[period].longest_history + 50
    values = 1e20 * np.column_stack(
        [5 + np.random.default_rng(0).normal(0, 0.1, length), np.arange(length) < 60]
    )
    built = forecast_of(duck, values, period, 3, "1901-01-01", backtests=2, until="forecast")
    np.testing.assert_allclose(built.wide("forecast", "forecast") / 1e20, np.tile([5, 0], (3, 1)), atol=0.2)
    assert list(built["series"].periods) == [length - 50] * 2


def test_a_trend_is_followed_and_damped(duck):
    points = forecast_of(duck, 100 + 5 * np.arange(60.0)[:, None], "month", 36).wide("forecast", "forecast")[
        :, 0
    ]
    assert relative_error(points[:6], 400 + 5 * np.arange(6)) < 0.02
    assert 0 < points[-1] - points[-2] < points[6] - points[5]


def test_weekdays_and_the_year_are_both_learned(duck):
    days = 3 * 364 + 200
    year = 1 + 0.5 * np.sin(2 * np.pi * np.arange(days) / 365.25)[:, None]
    built = forecast_of(duck, (shops(days, 3) * year)[:-180], "day", 180, backtests=2)
    assert relative_error(built.wide("forecast", "forecast"), (shops(days, 3, 0) * year)[-180:]) < 0.05


def test_a_year_has_more_than_52_weeks(duck):
    weeks = times("week", 52 * 6 + 40)
    peak = np.exp(-(((weeks.day_of_year.to_numpy() - 200) / 12) ** 2))[:, None]
    points = forecast_of(duck, (10 + 30 * peak)[:-40], "week", 40).wide("forecast", "forecast")
    assert points.argmax() == peak[-40:].argmax()


def test_a_series_around_zero_keeps_its_season(duck):
    truth = 2 + 12 * np.sin(2 * np.pi * np.arange(84) / 12)[:, None]
    noisy = truth + np.random.default_rng(0).normal(0, 1, (84, 5))
    points = forecast_of(duck, noisy[:-12], "month", 12, aggregate="mean").wide("forecast", "forecast")
    assert np.abs(points - truth[-12:]).mean() < 0.8


def test_a_shift_is_followed_and_an_outlier_is_not(duck):
    values, truth = shops(140, 40), shops(154, 40, 0)[140:]
    values[-10:, :10] *= 1.6
    truth[:, :10] *= 1.6
    values[-1, 10:20] *= 3
    values[-9, 20:30] *= 1000
    points = forecast_of(duck, values, "day", 14).wide("forecast", "forecast")
    errors = [relative_error(points[:, n : n + 10], truth[:, n : n + 10]) for n in (0, 10, 20, 30)]
    assert max(errors[1:]) < 0.05 and errors[0] < 0.12, errors


def test_intermittent_demand_is_forecast_near_its_mean(duck):
    rng = np.random.default_rng(0)
    values = (rng.random((200, 200)) < 0.2) * (1 + rng.poisson(4, (200, 200)))
    assert forecast_of(duck, values, "day", 14)["forecast"].forecast.mean() == pytest.approx(1, abs=0.1)


def test_a_new_series_borrows_the_season(duck):
    values, truth = shops(75, 8), shops(82, 1, 0)[75:, 0]
    values[:-5, 0] = np.nan
    shared, alone = (forecast_of(duck, values, "day", 7, share_seasons=it) for it in (True, False))
    errors = [relative_error(built.wide("forecast", "forecast")[:, 0], truth) for built in (shared, alone)]
    assert errors[0] < 0.7 * errors[1]


def test_holidays_promotions_and_discounts_are_learned(duck):
    days, rng = times("day", 1095, "2021-01-04"), np.random.default_rng(0)
    closed = days.isin(
        pd.to_datetime(holidays.US(years=range(2021, 2025)).get_named("Christmas Day", "exact"))
    )
    promoted, discount = np.arange(len(days)) % 17 == 0, rng.choice([0, 0.1, 0.3], len(days))
    effect = (np.where(closed, 0.2, 1) * (1 + 0.5 * promoted) * (1 + 2 * discount))[:, None]
    built = forecast_of(
        duck,
        (shops(len(days), 2) * effect)[:-21],
        "day",
        21,
        days[0],
        holidays="US",
        events={"input": "promotions", "time": "day", "name": "kind", "series": []},
        regressors={"input": "offers", "time": "day", "columns": "discount", "otherwise": 0, "series": []},
        tables={
            "promotions": pd.DataFrame({"day": days[promoted], "kind": "flyer"}),
            "offers": pd.DataFrame({"day": days, "discount": discount})[discount > 0],
        },
    )
    points, truth = built.wide("forecast", "forecast"), (shops(len(days), 2, 0) * effect)[-21:]
    assert relative_error(points, truth) < 0.08
    assert (built.wide("forecast", "events")[closed[-21:]] < -0.4 * built.wide("forecast", "trend")[0]).all()


def test_totals_add_up_and_their_errors_partly_cancel(duck):
    rows = long_rows(shops(100, 8), "day").assign(region=lambda rows: rows.shop % 2)
    built = Built(duck, rows, series=["region", "shop"], period="day", horizon=3, totals=True)
    parts, totals = built["forecast"], built["totals"]
    regions, whole = totals.dropna(subset="region"), totals[totals.region.isna()]
    np.testing.assert_allclose(regions.forecast, parts.groupby(["region", "step"]).forecast.sum())
    np.testing.assert_allclose(whole.forecast, parts.groupby("step").forecast.sum())
    assert (whole.forecast < whole.upper_95).all()
    assert (whole.upper_95.to_numpy() < parts.groupby("step").upper_95.sum().to_numpy()).all()


def noise(kind, shape, seed=0):
    rng = np.random.default_rng(seed)
    return {
        "normal": lambda: shops(*shape, seed=seed),
        "counts": lambda: rng.poisson(shops(*shape, 0) / 20).astype(float),
        "intermittent": lambda: (rng.random(shape) < 0.15) * (1.0 + rng.poisson(3, shape)),
        "heavy tails": lambda: shops(*shape, 0) * (1 + rng.standard_t(4, shape) / 28),
        "wandering": lambda: np.cumsum(rng.normal(size=shape), axis=0) - 30,
    }[kind]()


@pytest.mark.parametrize("kind", ["normal", "counts", "wandering"])
def test_intervals_cover_what_they_say_at_every_step(duck, kind):
    values = noise(kind, (114, 400))
    built = forecast_of(duck, values[:100], "day", 14, until="forecast")
    for level in (80, 95):
        low, high = (built.wide("forecast", f"{side}_{level}") for side in ("lower", "upper"))
        inside = (low <= values[100:]) & (values[100:] <= high)
        assert [100 * half.mean() for half in np.split(inside, 2)] == pytest.approx([level, level], abs=4)


@pytest.mark.parametrize("kind", ["normal", "counts", "intermittent", "wandering"])
@pytest.mark.slow
def test_false_alarms_stay_within_the_stated_rate(duck, kind):
    built = forecast_of(
        duck, noise(kind, (300, 100)), "day", 1, anomalies={"false_alarm_rate": 0.01}, backtests=2
    )
    rate = np.nanmean(built.wide("anomalies", "is_anomaly"))
    assert rate < 0.012 and (rate > 0.005 or kind == "counts")


def test_heavy_tails_widen_the_bounds(duck):
    flags = forecast_of(duck, noise("heavy tails", (250, 150)), "day", 1, until="anomalies", backtests=2)
    assert np.nanmean(flags.wide("anomalies", "is_anomaly")) < 0.0015


def test_a_shock_to_all_series_does_not_hide_later_anomalies(duck):
    values = shops(100, 100)
    values[60] *= 0.3
    values[95, :30] *= 1.35
    flags = forecast_of(duck, values, "day", 1, until="anomalies", backtests=2).wide(
        "anomalies", "is_anomaly"
    )
    assert flags[60].all() and flags[95, :30].mean() >= 0.9


def test_a_large_sale_in_intermittent_demand_is_found(duck):
    values = noise("intermittent", (250, 50))
    # Ordinary sales are of 4 units on average, and one in a thousand is of 11 or more.
    values[-1] = 13
    flags = forecast_of(duck, values, "day", 1, until="anomalies", backtests=2).wide(
        "anomalies", "is_anomaly"
    )
    assert np.nansum(flags[-1]) >= 40 and np.nanmean(flags[:-1]) < 0.0015


def test_an_outlier_does_not_return_a_year_later(duck):
    truth = 100 + 30 * np.sin(np.arange(72) * np.pi / 6)[:, None]
    values = truth + np.random.default_rng(0).normal(0, 2, (72, 5))
    values[54] *= 2
    points = forecast_of(duck, values[:60], "month", 12, until="forecast").wide("forecast", "forecast")
    assert np.abs(points[6] - truth[66]).max() < 10


def test_spikes_drops_and_shifts_are_found(duck):
    values = shops(200, 90)
    values[150, :30] *= 1.35
    values[150, 30:60] *= 0.65
    values[150:, 60:] *= 1.35
    flags = forecast_of(duck, values, "day", 1, backtests=2).wide("anomalies", "is_anomaly")
    assert min(part.mean() for part in np.split(flags[150], 3)) >= 0.9
    assert flags[151:, :60].mean() < 0.003 and flags[165:, 60:].mean() < 0.003


def test_the_blizzard_of_february_2013_is_flagged_at_every_airport(duck, shared_data):
    flights = pd.read_parquet(shared_data / "flights" / "departures.parquet")
    chosen = {"series": "origin", "time": "scheduled_at", "value": None, "period": "day", "horizon": 1}
    anomalies = Built(duck, flights, **chosen)["anomalies"]
    blizzard = anomalies[anomalies.scheduled_at.astype(str) == "2013-02-08"]
    assert len(blizzard) == 3 and blizzard.is_anomaly.all() and (blizzard.actual < blizzard.lower_bound).all()
