"""Runs the peers once and keeps their forecasts, since they take far longer than insitu.

    python -m benchmarks.forecasts.peers DATA CACHE

It needs statsforecast, mlforecast, lightgbm, pyarrow and duckdb, and not insitu.
"""

import sys
import warnings
from pathlib import Path

import pandas as pd

from benchmarks.forecasts.data import NAMES, DataSet, load


def peers_of(name: str) -> list[str]:
    extra = {"walmart": ["LightGBM"], "flights_hourly": ["MSTL"]}
    return ["SeasonalNaive", "AutoTheta", "AutoETS", *extra.get(name, [])]


def forecast(peer: str, data: DataSet, history: pd.DataFrame) -> pd.DataFrame:
    """Returns the peer's point forecasts, with its default settings, in a column called `forecast`."""
    if peer == "LightGBM":
        rows = _lightgbm(data, history)
    else:
        from statsforecast import StatsForecast, models

        model = getattr(models, peer)(season_length=[24, 168] if peer == "MSTL" else data.season)
        rows = StatsForecast([model], freq=data.frequency, n_jobs=1).forecast(df=history, h=data.horizon)
    return rows.set_axis(["unique_id", "ds", "forecast"], axis=1)


def _lightgbm(data: DataSet, history: pd.DataFrame) -> pd.DataFrame:
    """A model for each step, over all stores, on scaled changes from the year before.

    mlforecast's guide takes the season out by differences. Of six set-ups, this did best on these origins.
    """
    from lightgbm import LGBMRegressor
    from mlforecast import MLForecast
    from mlforecast.lag_transforms import ExpandingMean, RollingMean
    from mlforecast.target_transforms import Differences, LocalStandardScaler

    model = MLForecast(
        LGBMRegressor(objective="l1", n_estimators=60, n_jobs=1, verbosity=-1, random_state=0),
        freq=data.frequency,
        lags=[1, 2, 3, 4],
        lag_transforms={1: [RollingMean(4), RollingMean(13), ExpandingMean()]},
        target_transforms=[Differences([data.season]), LocalStandardScaler()],
    )
    return model.fit(history, max_horizon=data.horizon).predict(data.horizon)


def main(folder: Path, cache: Path) -> None:
    warnings.simplefilter("ignore")
    for name in reversed(NAMES):
        data = load(name, folder)
        for peer in peers_of(name):
            path = cache / f"{name}.{peer}.parquet"
            if path.exists():
                continue
            folds = [forecast(peer, data, past).assign(fold=n) for n, (past, _) in enumerate(data.folds)]
            pd.concat(folds).to_parquet(path)
            print(name, peer, flush=True)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
