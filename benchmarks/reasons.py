"""Times TreeSHAP in DuckDB beside XGBoost's own and Woodelf: `python -m benchmarks.reasons`.

The model has 100 trees of depth 6. The rows are a synthetic enlargement of real ones, and all differ. Every
figure is in CPU seconds on one thread. insitu's includes compiling the plan, reading the raw columns,
ranking and wording three reasons, and writing the table; the others get their rows already encoded.
"""

import argparse
import sys
import time
from contextlib import contextmanager

import duckdb
import numpy as np
import pandas as pd
import xgboost
from woodelf import WoodelfExplainer

import insitu
from benchmarks.scoring.cases import CASES
from benchmarks.scoring.data import enlarged, training_data
from insitu.explain.program import reasons_plan
from insitu.explain.settings import Reasons
from insitu.warehouse.drivers import as_connection
from insitu.warehouse.runner import input_table, store_scores


@contextmanager
def timed(seconds, name, scale=1.0):
    start = time.process_time()
    yield
    seconds[name] = (time.process_time() - start) * scale
    print(f"{name}: {seconds[name]:.1f} s", file=sys.stderr)


def by_column(values, features, columns):
    """Adds up the encoded features' values by the column with the longest name that theirs begins with."""
    owners = [max((c for c in columns if name.split("__")[1].startswith(c)), key=len) for name in features]
    return pd.DataFrame(np.asarray(values)[:, : len(features)].T).groupby(owners).sum().T[columns].to_numpy()


def measure(data, count, part, with_path):
    pipeline = next(case for case in CASES if case.name == f"{data}/xgboost-100x6").fit()
    training, booster = training_data(data)[0], pipeline[-1].get_booster()
    model, rows, seconds = insitu.compile(pipeline, training), enlarged(training, count), {}
    features, columns = list(pipeline[0].get_feature_names_out()), list(training.columns)
    database = duckdb.connect(config={"threads": 1})
    database.from_arrow(rows).create("people")
    connection = as_connection(database, None)
    for method in ["shap", *["path"] * with_path]:
        with timed(seconds, f"insitu, {method}"):
            plan = reasons_plan(model, Reasons(method=method), connection.dialect)
            store_scores(
                connection, plan, input_table(connection, "people", "people"), ["id"], str, method, False
            )
    listed = ", ".join(f"contribution_{column}" for column in columns)
    ours = database.sql(f"SELECT {listed} FROM shap WHERE id < {part} ORDER BY id").df().to_numpy()
    database.close()

    encoded = pipeline[0].transform(rows.to_pandas()).astype(np.float32)
    booster.set_param({"nthread": 1})
    with timed(seconds, f"XGBoost, scaled from {part:,} rows", count / part):
        xgboosts = booster.predict(xgboost.DMatrix(encoded[:part]), pred_contribs=True)
    frame = pd.DataFrame(
        np.asfortranarray(encoded), columns=[f"f{n}" for n in range(len(features))], copy=False
    )
    with timed(seconds, "Woodelf"):
        woodelfs = WoodelfExplainer(pipeline[-1]).shap_values(frame, verbose=False)[:part]

    print(f"{data}, {count:,} rows")
    for name, taken in seconds.items():
        print(f"  {name:36}{taken:8.1f} s{taken / seconds['insitu, shap']:8.2f}x")
    for name, theirs in (("XGBoost", xgboosts), ("Woodelf", woodelfs)):
        difference = np.abs(ours - by_column(theirs, features, columns)).max()
        print(f"  largest difference from {name}: {difference:.1e}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", choices=["adult", "bank"], default="adult")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--part", type=int, default=20_000, help="the rows that XGBoost is timed on")
    parser.add_argument("--path", action="store_true", help="also time `method: path`")
    arguments = parser.parse_args()
    measure(arguments.data, arguments.rows, min(arguments.part, arguments.rows), arguments.path)
