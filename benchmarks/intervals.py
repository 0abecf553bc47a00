"""The coverage and width of prediction intervals on public tables, beside MAPIE's.

    python -m benchmarks.intervals DATA PYTHON [--splits 5] [TABLE...]

PYTHON is an interpreter that has MAPIE. Each split deals the rows at random: 60% to fit a
HistGradientBoostingRegressor, 20% to calibrate and 20% to test. MAPIE's split method gets the same fitted
model. Its conformalized quantile regression (CQR) fits three such models of its own for each level.
"""

import argparse
import json
import pickle
import subprocess
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

import insitu
from benchmarks.model_choice.data import NOT_FEATURES, REGRESSIONS, load

LEVELS = (80, 95)

MAPIE = """
import json, pickle, sys, time
from mapie.regression import ConformalizedQuantileRegressor, SplitConformalRegressor
from sklearn.base import clone

regressor, fitting, calibrating, tested, levels = pickle.load(sys.stdin.buffer)
found, bounds = {}, lambda method: method.predict_interval(tested)[1][:, :, 0].T.tolist()
for level in levels:
    start = time.process_time()
    split = SplitConformalRegressor(regressor, level / 100).conformalize(*calibrating)
    found[f"MAPIE split,{level}"] = bounds(split), time.process_time() - start
    start = time.process_time()
    cqr = ConformalizedQuantileRegressor(clone(regressor).set_params(loss="quantile"), level / 100)
    cqr.fit(*fitting).conformalize(*calibrating)
    found[f"MAPIE CQR,{level}"] = bounds(cqr), time.process_time() - start
print(json.dumps(found))
"""


def read(name: str, folder: Path) -> tuple[pd.DataFrame, np.ndarray]:
    if name != "flights":
        rows = load(name, folder)
        return rows.drop(columns=NOT_FEATURES), rows.y.to_numpy(float)
    rows = pd.read_parquet(folder / "flights/departures.parquet").sample(30_000, random_state=0)
    times = rows.scheduled_at.dt
    inputs = rows[["origin", "carrier"]].astype(str).assign(hour=times.hour, day=times.day_of_year)
    return inputs, rows.dep_delay.to_numpy(float)


def measure(inputs: pd.DataFrame, outcomes: np.ndarray, seed: int, python: str) -> list[dict[str, object]]:
    shuffled = np.random.default_rng(seed).permutation(len(inputs))
    parts = np.split(shuffled, [int(0.6 * len(inputs)), int(0.8 * len(inputs))])
    fitting, calibrating, (tested, truth) = ((inputs.iloc[part], outcomes[part]) for part in parts)
    texts = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-1)
    encode = make_column_transformer(
        (texts, make_column_selector(dtype_exclude="number")), remainder="passthrough"
    )
    pipeline = make_pipeline(encode, HistGradientBoostingRegressor(random_state=0)).fit(*fitting)
    model = insitu.compile(pipeline, sample=fitting[0])

    start = time.process_time()
    answers = model.with_intervals(*calibrating, LEVELS).predict(tested)
    seconds = (time.process_time() - start) / len(LEVELS)
    found = {f"insitu,{n}": ((answers[f"lower_{n}"], answers[f"upper_{n}"]), seconds) for n in LEVELS}
    encoded = [(encode.transform(rows), own) for rows, own in (fitting, calibrating)]
    job = pickle.dumps((pipeline[-1], *encoded, encode.transform(tested), LEVELS))
    found |= json.loads(
        subprocess.run([python, "-c", MAPIE], input=job, capture_output=True, check=True).stdout
    )

    fifths, results = pd.qcut(answers["prediction"], 5, labels=False), []
    for name, ((lower, upper), seconds) in found.items():
        method, level = name.split(",")
        covered = pd.Series(100.0 * ((lower <= truth) & (truth <= upper)))
        results.append(
            {"level": int(level), "method": method, "coverage": covered.mean()}
            | {"worst fifth": covered.groupby(fifths).mean().min()}
            | {"width": np.mean(np.subtract(upper, lower)), "CPU s": seconds}
        )
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("python")
    parser.add_argument("tables", nargs="*", default=[*REGRESSIONS, "flights"])
    parser.add_argument("--splits", type=int, default=5)
    options = parser.parse_args()
    for name in options.tables:
        inputs, outcomes = read(name, options.data)
        results = [
            row for seed in range(options.splits) for row in measure(inputs, outcomes, seed, options.python)
        ]
        means = pd.DataFrame(results).groupby(["level", "method"], sort=False).mean().sort_index(level=0)
        print(f"{name}, {len(inputs):,} rows\n{means.round(1).to_string()}\n", flush=True)


if __name__ == "__main__":
    main()
