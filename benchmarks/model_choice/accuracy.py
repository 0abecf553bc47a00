"""Trains with no `estimator` on DuckDB, and sets the hold-out result beside the one that `peer` kept.

    python -m benchmarks.model_choice.accuracy DATA CACHE [TABLE...]

insitu's CPU seconds are those of the whole training: reading, choosing, compiling, checking and registering.
"""

import sys
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, roc_auc_score

from benchmarks.model_choice.data import NAMES, REGRESSIONS, load
from insitu.training.choice.leaderboard import Leaderboard
from tests.harness import ENGINES
from tests.registry.shop import new_registry, trained


def measure(engine, name: str, folder: Path, cache: Path) -> dict[str, object]:
    rows, registry = load(name, folder), new_registry(engine)
    holdout = {"column": "held_out"}
    if name == "walmart":
        holdout = {"time": "id", "since": int(rows.id[rows.held_out].min())}
    settings = {"model": {"key": "id"}, "target": "y", "exclude": "held_out", "holdout": holdout}
    start = time.process_time()
    outcome = trained(registry, rows, estimator=None, refit=False, **settings)
    seconds = time.process_time() - start
    peer, truth = pd.read_parquet(cache / f"{name}.parquet"), rows.y[rows.held_out].to_numpy()
    if name in REGRESSIONS:
        metric, theirs, others = "rmse", np.sqrt(np.mean((peer.answer - truth) ** 2)), {}
    else:
        metric, theirs = "auc", roc_auc_score(truth, peer.answer)
        others = {"log loss": outcome.metrics["log_loss"], "FLAML's": log_loss(truth, peer.answer)}
    ours = outcome.metrics[metric]
    return {
        "table": name,
        "metric": metric,
        "insitu": ours,
        "FLAML": theirs,
        "better by %": 100 * (ours / theirs - 1) * (1 if metric == "auc" else -1),
        "CPU s": seconds,
        "FLAML CPU s": peer.seconds[0],
        **others,
        "chosen": Leaderboard.among(registry.history().champion.parameters).winner.candidate.description,
    }


def main(folder: str, cache: str, *names: str) -> None:
    with ExitStack() as cleanup:
        engine = ENGINES["duckdb"](cleanup)
        results = [measure(engine, name, Path(folder), Path(cache)) for name in names or NAMES]
    print(pd.DataFrame(results).round(4).to_string(index=False))


if __name__ == "__main__":
    main(*sys.argv[1:])
