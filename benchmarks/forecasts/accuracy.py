"""MASE and coverage on each data set, beside the forecasts that `peers` has kept.

python -m benchmarks.forecasts.accuracy DATA CACHE [SET...]
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.forecasts.building import build, connected
from benchmarks.forecasts.data import NAMES, DataSet, load
from benchmarks.forecasts.peers import peers_of


def mase(data: DataSet, forecasts: pd.DataFrame) -> float:
    """Returns the mean over series and origins of the error, scaled by the history's seasonal differences."""
    scores = []
    for number, (history, future) in enumerate(data.folds):
        scales = history.groupby("unique_id").y.diff(data.season).abs().groupby(history.unique_id).mean()
        rows = future.merge(forecasts[forecasts.fold == number], on=["unique_id", "ds"], validate="1:1")
        assert len(rows) == len(future) and rows.forecast.notna().all()
        scores.append((rows.y - rows.forecast).abs().groupby(rows.unique_id).mean() / scales[scales > 0])
    return float(pd.concat(scores).mean())


def run_insitu(history: pd.DataFrame, data: DataSet) -> pd.DataFrame:
    with connected(history) as duck:
        build(duck, data.settings, until="forecast")
        return duck.sql("SELECT * REPLACE (CAST(ds AS TIMESTAMP_NS) AS ds) FROM f__forecast").df()


def measure(name: str, folder: Path, cache: Path) -> dict[str, object]:
    data = load(name, folder)
    rows = pd.concat(
        run_insitu(history, data).merge(future).assign(fold=number)
        for number, (history, future) in enumerate(data.folds)
    )
    result: dict[str, object] = {"set": name, "insitu": mase(data, rows.drop(columns="y"))}
    for peer in peers_of(name):
        result[peer] = mase(data, pd.read_parquet(cache / f"{name}.{peer}.parquet"))
    result["ratio"] = result["insitu"] / min(result["AutoETS"], result["AutoTheta"])
    for level in (80, 95):
        result[f"cover_{level}"] = 100 * rows.y.between(rows[f"lower_{level}"], rows[f"upper_{level}"]).mean()
    return result


def main(folder: str, cache: str, *names: str) -> None:
    results = pd.DataFrame([measure(name, Path(folder), Path(cache)) for name in names or NAMES])
    print(results.round(3).to_string(index=False, na_rep=""))
    print(f"Mean ratio to the better of AutoETS and AutoTheta: {np.mean(results.ratio):.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
