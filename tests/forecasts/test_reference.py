"""The SQL gives what the NumPy version does, on every engine."""

import holidays
import numpy as np
import pandas as pd
import pytest

from insitu.forecasts.steps import backtest_spacing
from tests.forecasts import reference
from tests.forecasts.cases import Built, assorted, long_rows, times

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

# The length of the series, that of their cycle, and a horizon that goes beyond one cycle.
SHAPES = {
    "hour": (700, 24, 30),
    "day": (800, 7, 10),
    "week": (170, 52, 54),
    "month": (60, 12, 14),
    "quarter": (30, 4, 6),
    "year": (20, 5, 4),
}


def assert_same(found, expected, tolerance=1e-8):
    size = np.nanmax(np.abs(expected), axis=0, initial=1e-9)
    np.testing.assert_allclose(found / size, expected / size, rtol=0, atol=tolerance)


def assert_matches_reference(built, values, **known):
    definition = built.definition
    points, _ = reference.forecast(values, definition, **known)
    assert_same(built.wide("forecast", "forecast"), points)
    fitted = reference.fit(values, definition, **known)
    assert_same(built.wide("anomalies", "expected"), fitted.expected[: len(values)])
    for side, bound in zip(
        ("lower", "upper"), reference.anomaly_bounds(fitted, definition, len(values)), strict=True
    ):
        assert_same(built.wide("anomalies", f"{side}_bound"), bound, 1e-5)
    margins = reference.half_widths(values, definition, backtest_spacing(definition), 80, **known)
    # The SQL holds a few constants of the intervals to six digits.
    assert_same(built.wide("forecast", "upper_80"), points + margins, 1e-5)

    backtest = built["backtest"]
    back = backtest._back.max()
    earlier = backtest[backtest._back == back].pivot(index="_ahead", columns="shop", values="_forecast")
    refitted, _ = reference.forecast(values[:-back], definition, **known)
    assert_same(earlier.to_numpy(), refitted[: len(earlier), earlier.columns])


@pytest.mark.engines("duckdb", "postgres", "trino")
@pytest.mark.parametrize("period", SHAPES)
def test_every_period_matches_the_reference(engine, period):
    length, cycle, horizon = SHAPES[period]
    values = assorted(length, cycle)
    settings = {"period": period, "horizon": horizon, "missing": "gap", "backtests": 4}
    assert_matches_reference(Built(engine, long_rows(values, period), **settings), values)


def test_a_fit_that_is_stored_in_parts_matches_the_reference(duck):
    values, names = assorted(30, 4), list("abcdefgh")
    known = np.random.default_rng(2).random((len(names), 33, values.shape[1]))
    plans = long_rows(known[0], "quarter").assign(
        **{n: x.T.ravel() for n, x in zip(names, known, strict=True)}
    )
    settings = {"period": "quarter", "horizon": 3, "missing": "gap", "backtests": 2}
    settings["regressors"] = {"input": "plans", "time": "at", "columns": names}
    built = Built(duck, long_rows(values, "quarter"), tables={"plans": plans}, **settings)
    assert len(built["fit_part_1"]) == len(built["fit"])
    assert_matches_reference(built, values, regressors=list(known))


@pytest.mark.extended("spark")
def test_holidays_events_and_regressors_match_the_reference(engine):
    length, horizon, rng = 70, 9, np.random.default_rng(1)
    days, values = times("day", length + horizon, "2023-11-01"), assorted(length, 7)
    promoted = rng.random((len(days), values.shape[1])) < 0.1
    discount, heat = rng.random(promoted.shape), rng.normal(size=promoted.shape)
    discount[rng.random(promoted.shape) < 0.1] = np.nan
    values[:, :2] *= (1 + 0.4 * promoted + 0.3 * np.nan_to_num(discount))[:length, :2]
    plans = long_rows(heat, "day", days[0]).rename(columns={"amount": "heat"})
    plans["discount"] = discount.T.ravel()
    promotions = long_rows(np.where(promoted, 1, np.nan), "day", days[0])
    built = Built(
        engine,
        long_rows(values, "day", days[0]),
        tables={"promotions": promotions, "plans": plans},
        period="day",
        horizon=horizon,
        missing="gap",
        backtests=3,
        holidays="US",
        events={"input": "promotions", "time": "at"},
        regressors={"input": "plans", "time": "at", "columns": ["discount", "heat"]},
        totals=True,
    )
    events = [("event", promoted)]
    for day in holidays.US(years=[2023, 2024]):
        for side in (-1, 0, 1):
            mask = days == pd.Timestamp(day) + pd.Timedelta(days=side)
            events.append((side, mask[:, None] & np.ones(promoted.shape, bool)))
    assert_matches_reference(built, values, events=events, regressors=[discount, heat])

    forecast, accuracy = built["forecast"], built["accuracy"]
    np.testing.assert_allclose(
        forecast.trend + forecast.season + forecast.events, forecast.forecast, atol=1e-6
    )
    np.testing.assert_allclose(built["totals"].forecast, forecast.groupby("step").forecast.sum())
    assert len(built["history"]) == len(forecast)
    backtest = built["backtest"].dropna(subset=["_actual", "_naive"])
    errors = (backtest._forecast - backtest._actual).abs().groupby([backtest.shop, backtest._ahead]).mean()
    np.testing.assert_allclose(accuracy.mae, errors, atol=1e-9)
    anomalies = built["anomalies"].dropna()
    outside = ~anomalies.actual.between(anomalies.lower_bound, anomalies.upper_bound)
    assert outside.any() and (outside == anomalies.is_anomaly).all()
