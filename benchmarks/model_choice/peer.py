"""Runs FLAML with its defaults, and keeps its hold-out answers. It needs `flaml[automl]` and pyarrow.

python -m benchmarks.model_choice.peer DATA CACHE [TABLE...]
"""

import sys
import time
from pathlib import Path

import pandas as pd

from benchmarks.model_choice.data import NAMES, NOT_FEATURES, REGRESSIONS, load

BUDGET_SECONDS = 60


def main(folder: str, cache: str, *names: str) -> None:
    from flaml import AutoML

    # FLAML spends its budget by the wall clock. On CPU time, a busy machine does not cut its search short.
    time.time = time.process_time
    for name in names or NAMES:
        rows = load(name, Path(folder))
        train, holdout = rows[~rows.held_out], rows[rows.held_out].drop(columns=NOT_FEATURES)
        search, start = AutoML(), time.process_time()
        search.fit(
            train.drop(columns=NOT_FEATURES),
            train.y,
            task="regression" if name in REGRESSIONS else "classification",
            split_type="time" if name == "walmart" else "auto",
            time_budget=BUDGET_SECONDS,
            n_jobs=1,
            seed=0,
            verbose=0,
        )
        seconds = time.process_time() - start
        answers = search.predict(holdout) if name in REGRESSIONS else search.predict_proba(holdout)[:, 1]
        kept = pd.DataFrame({"answer": answers, "seconds": seconds, "model": search.best_estimator})
        Path(cache).mkdir(parents=True, exist_ok=True)
        kept.to_parquet(Path(cache, f"{name}.parquet"))
        print(f"{name}: {search.best_estimator} {search.best_config} in {seconds:.0f} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
