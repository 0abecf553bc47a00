"""False alarms, and the share of planted anomalies that are found, on synthetic daily series.

python -m benchmarks.forecasts.anomalies
"""

import duckdb
import numpy as np
import pandas as pd

from benchmarks.forecasts.building import build

_DAYS, _SERIES, _PLANTED_AT = 300, 300, 280
# How many standard deviations of the noise are planted.
_SIZE = 6


def flags(values: np.ndarray, rate: float) -> np.ndarray:
    """Returns `is_anomaly` with a row for each day and a column for each series."""
    wide = pd.DataFrame(values, index=pd.date_range("2020-01-01", periods=len(values), name="day"))
    with duckdb.connect(config={"threads": 1}) as duck:
        duck.register("sales", wide.melt(var_name="id", ignore_index=False).reset_index().astype({"id": int}))
        settings = {"input": "sales", "series": "id", "time": "day", "value": "value", "period": "day"}
        build(duck, settings | {"horizon": 1, "anomalies": {"false_alarm_rate": rate}}, until="anomalies")
        found = duck.sql("SELECT CAST(is_anomaly AS DOUBLE) AS flag FROM f__anomalies ORDER BY day, id").df()
    return found.flag.to_numpy().reshape(values.shape)


def main() -> None:
    rng, shape = np.random.default_rng(1), (_DAYS, _SERIES)
    mean = 200 * np.resize([1.0, 1.1, 1.2, 1.1, 1.4, 0.7, 0.5], _DAYS)[:, None]
    # Each kind of series, with the standard deviation of its noise.
    kinds = {
        "normal": (rng.normal(mean, mean / 20, shape), mean / 20),
        "Poisson": (rng.poisson(mean / 4, shape), np.sqrt(mean / 4)),
        "random walk": (np.cumsum(rng.normal(size=shape), axis=0) - 30, np.ones_like(mean)),
        "heavy tails": (mean * (1 + rng.standard_t(4, shape) / 28.3), mean / 20),
        "intermittent": ((rng.random(shape) < 0.15) * (1 + rng.poisson(3, shape)), np.full_like(mean, 1.6)),
    }
    for name, (values, deviation) in kinds.items():
        planted, at = values.astype(float), _PLANTED_AT
        spikes, drops, shifts = np.split(planted, 3, axis=1)
        spikes[at] += _SIZE * deviation[at]
        drops[at] = np.maximum(drops[at] - _SIZE * deviation[at], 0 if values.min() >= 0 else -np.inf)
        shifts[at:] += _SIZE * deviation[at:]
        for rate in (0.01, 0.001):
            flagged = flags(planted, rate)
            found = ", ".join(f"{np.mean(part == 1):.0%}" for part in np.split(flagged[at], 3))
            alarms = np.nanmean(flagged[:at])
            print(f"{name} at {rate:.1%}: {alarms:.2%} false alarms; spikes, drops and shifts found: {found}")


if __name__ == "__main__":
    main()
