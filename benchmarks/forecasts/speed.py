"""CPU time beside statsforecast's AutoETS, from each data set's last origin. Both use one thread.

    python -m benchmarks.forecasts.speed DATA [SET...]

insitu is timed five times, before and after AutoETS, and the median counts.
"""

import sys
import time
import warnings
from pathlib import Path
from statistics import median

import pandas as pd

from benchmarks.forecasts.building import build, connected
from benchmarks.forecasts.data import NAMES, load
from benchmarks.forecasts.peers import forecast


def measure(name: str, folder: Path) -> dict[str, object]:
    data = load(name, folder)
    history = data.folds[-1][0]
    duck = connected(history)

    def timed() -> tuple[float, float, float]:
        # The backtest's table holds the point forecasts, and cannot have fewer than two past origins.
        points = build(duck, data.settings | {"backtests": 2}, until="backtest")
        tables = build(duck, data.settings)
        later = sum(tables[kind] for kind in ("anomalies", "history", "accuracy"))
        return sum(points.values()), sum(tables.values()) - later, sum(tables.values())

    # The first call imports statsforecast, which is not timed.
    forecast("AutoETS", data, history[history.unique_id == history.unique_id.iloc[0]])
    runs = [timed() for _ in range(3)]
    start = time.process_time()
    forecast("AutoETS", data, history)
    ets = time.process_time() - start
    runs += [timed() for _ in range(2)]
    points, intervals, whole = map(median, zip(*runs, strict=True))
    seconds = {"AutoETS": ets, "points": points, "intervals": intervals, "all_tables": whole}
    return {
        "set": name,
        "rows": len(history),
        **seconds,
        "points_x": ets / points,
        "intervals_x": ets / intervals,
    }


def main(folder: str, *names: str) -> None:
    warnings.simplefilter("ignore")
    results = pd.DataFrame([measure(name, Path(folder)) for name in names or NAMES])
    print(results.round(3).to_string(index=False))


if __name__ == "__main__":
    main(*sys.argv[1:])
