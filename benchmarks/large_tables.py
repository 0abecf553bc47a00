"""Each way to train on a large table, on DuckDB with one thread and synthetic data.

    python -m benchmarks.large_tables commands 10000000 sample warehouse   # insitu train and dbt build
    python -m benchmarks.large_tables fits 3000000 fetch warehouse         # from the table to a fitted model
    python -m benchmarks.large_tables training 100000000 narrow            # all of training, without dbt

Every figure is of a new process: its CPU seconds, and its peak memory. With `commands`, that process holds
DuckDB too. Otherwise DuckDB runs in a second one, so that the memory is Python's alone.
"""

import argparse
import json
import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

NUMBERS = ["age", "years", "gain", "loss", "hours"]
LEVELS = {"sector": 9, "school": 16, "status": 7, "job": 15, "role": 6, "origin": 5, "sex": 2, "country": 42}
ESTIMATORS = f"""\
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

def linear(**settings):
    numbers = make_pipeline(SimpleImputer(), StandardScaler()), {NUMBERS}
    columns = make_column_transformer(numbers, (OneHotEncoder(handle_unknown="ignore"), {list(LEVELS)}))
    return make_pipeline(columns, LogisticRegression(**settings))

def narrow():
    columns = make_column_transformer((StandardScaler(), ["age"]), (OneHotEncoder(), ["job"]))
    return make_pipeline(columns, LogisticRegression())

def xgboost():
    from xgboost import XGBClassifier
    return XGBClassifier(n_estimators=10, enable_categorical=True, n_jobs=1)

def lightgbm():
    from lightgbm import LGBMClassifier
    return LGBMClassifier(n_estimators=10, n_jobs=1, verbose=-1)
"""
EVERY_ROW = {"memory": "1000GB"}
ROUTES = {
    "sample": ("linear", {}),
    "memory": ("linear", EVERY_ROW),
    "choice": ("linear", {"estimator": None}),
    "warehouse": ("linear", {"fit": "warehouse"}),
    "by": ("linear", {"by": "store"}),
    **{f"{name}-memory": (name, EVERY_ROW) for name in ("xgboost", "lightgbm")},
    **{f"{name}-warehouse": (name, {"fit": "warehouse"}) for name in ("xgboost", "lightgbm")},
    "narrow": ("narrow", {"fit": "warehouse", "features": ["age", "job"]}),
}
# Fetching and fitting with no insitu: as scikit-learn does by default, and to the same precision.
FETCHED = {"fetch": {}, "fetch-converged": {"solver": "newton-cholesky", "tol": 1e-8}}
NARROW = (
    "(SELECT id, (id % 61)::INT AS age, 'job-' || id % 13 AS job, HASH(id) % 100 < id % 61 + id % 13 AS rich "
    "FROM RANGE({}) AS ids (id))"
)
SPAWN = multiprocessing.get_context("spawn")


def people(count):
    """Returns a SELECT like a census: skewed levels, numbers that are mostly 0, gaps, and a yes or no."""

    def uniform(salt):
        return f"((HASH(id * 32 + {salt}) % 1000003 + 0.5) / 1000003)"

    codes = [
        f"FLOOR({n} * POW({uniform(k)}, 4))::INT AS {name}" for k, (name, n) in enumerate(LEVELS.items())
    ]
    numbers = (
        f"(17 + 60 * {uniform(10)} * {uniform(11)})::INT AS age, (1 + 15 * {uniform(12)})::INT AS years, "
        f"IF({uniform(13)} < 0.08, -9000 * LN({uniform(14)}), 0)::INT AS gain, "
        f"IF({uniform(15)} < 0.05, 4000 * {uniform(16)}, 0)::INT AS loss, "
        f"IF({uniform(17)} < 0.02, NULL, 10 + 60 * {uniform(18)})::INT AS hours"
    )
    score = "-5.2 + age / 30 + years / 5 + gain / 5000 + " + " + ".join(f"SIN({n}) / 2" for n in LEVELS)
    texts = ", ".join(f"'{name}-' || {name} AS {name}" for name in LEVELS)
    return (
        f"SELECT id, id % 10 AS store, {', '.join(NUMBERS)}, {texts}, "
        f"{uniform(19)} < 1 / (1 + EXP(-({score}))) AS rich "
        f"FROM (SELECT id, {', '.join(codes)}, {numbers} FROM RANGE({count}) AS ids (id))"
    )


def train_keys(route):
    function, keys = ROUTES[route]
    features = [*NUMBERS, *LEVELS]
    return {
        "input": "people",
        "target": "rich",
        "estimator": f"ml.py:{function}",
        "features": features,
        **keys,
    }


def measured(folder, *command):
    """Runs a command, and returns its CPU seconds and its peak memory as text."""
    process = subprocess.Popen(
        command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, output
    return f"{usage.ru_utime + usage.ru_stime:7.1f} s {usage.ru_maxrss / 1000:6,.0f} MB"


def through_commands(cleanup, count, routes, commands):
    from benchmarks.projects import new_project

    project = new_project(cleanup)
    project.write("ml.py", ESTIMATORS)
    for name, rows in (("people", count), ("current", 1_000)):
        project.load(name, {"id": [0]})
        project.execute(f"CREATE OR REPLACE TABLE {{schema}}.{name} AS {people(rows)}")
    programs = Path(sys.executable).parent
    known = {
        "train": [programs / "insitu", "train", "income"],
        "build": [programs / "dbt", "build", "--vars", "{insitu_train: true}"],
    }
    for route in routes:
        model = {"key": "id", "input": "current", "train": train_keys(route)}
        project.write("insitu.yml", json.dumps({"models": {"income": model}}))
        project.insitu("generate")
        project.dbt("run", "-s", "config.materialized:insitu_registry")
        for command in commands:
            print(
                f"{count:>12,} {route:<20}{command:<7}{measured(project.path, *known[command])}", flush=True
            )


def serve(path, pipe):
    import duckdb

    from insitu.warehouse.drivers import as_connection

    connection = as_connection(duckdb.connect(path, config={"threads": 1, "memory_limit": "2GB"}))
    while request := pipe.recv():
        pipe.send(getattr(connection, request[0])(*request[1]))


def in_python(path, route, is_whole):
    """Fits or trains once, and prints what that took."""
    from insitu.config.schema import ModelConfig
    from insitu.config.training_settings import training_settings
    from insitu.sql.dialects import DIALECTS
    from insitu.training.estimator import Code
    from insitu.training.input_table import InputTable
    from insitu.training.labels import Precedent
    from insitu.training.scratch import ScratchTables
    from insitu.training.train import train, training_rows
    from insitu.training.trainers import trainer_for
    from tests.registry.shop import new_registry

    exec(ESTIMATORS, code := {})
    if route in FETCHED:
        import duckdb

        start = time.process_time()
        with duckdb.connect(path, config={"threads": 1, "memory_limit": "500MB"}) as connection:
            rows = connection.sql("FROM people WHERE id % 5 > 0").to_arrow_table().to_pandas()
        code["linear"](**FETCHED[route]).fit(rows, rows.rich)
        return report(route, start)
    ours, theirs = multiprocessing.Pipe()
    (engine := SPAWN.Process(target=serve, args=(path, theirs))).start()

    def ask(method):
        return lambda *arguments: (ours.send((method, arguments)), ours.recv())[1]

    connection = SimpleNamespace(dialect=DIALECTS["duckdb"], execute=ask("execute"), fetch=ask("fetch"))
    registry, table = new_registry(connection, connection), InputTable(connection, "people", "people")
    config = {"key": "id", "input": "people", "train": train_keys(route)}
    settings = training_settings("income", ModelConfig.model_validate(config))
    trainer, start = trainer_for(settings, Code(ESTIMATORS), len), time.process_time()
    if is_whole:
        train(registry, table, settings, Code(ESTIMATORS))
    else:
        with ScratchTables(registry).scope() as scratch:
            trainer.fit(trainer.draw(training_rows(table, settings, trainer, len), scratch), Precedent())
    ours.send(None)
    engine.join()
    return report(route, start)


def report(route, start):
    engine = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = time.process_time() - start + engine.ru_utime + engine.ru_stime
    # A child's ru_maxrss starts from its parent's, and this figure does not.
    peak = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
    print(f"{route:<20}{seconds:7.1f} s {peak / 1000:6,.0f} MB in Python", flush=True)


def without_dbt(cleanup, count, routes, is_whole):
    import duckdb

    path = f"{cleanup.enter_context(tempfile.TemporaryDirectory())}/people.duckdb"
    with duckdb.connect(path, config={"threads": 1, "memory_limit": "1GB"}) as connection:
        rows = f"({people(count)})" if routes != ["narrow"] else NARROW.format(count)
        connection.execute(f"CREATE TABLE people AS FROM {rows}")
    for route in routes:
        (process := SPAWN.Process(target=in_python, args=(path, route, is_whole))).start()
        process.join()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Time the ways to train on a large table.")
    parser.add_argument("what", choices=["commands", "train", "build", "fits", "training"])
    parser.add_argument("rows", type=int)
    parser.add_argument("routes", nargs="+", choices=[*ROUTES, *FETCHED])
    asked = parser.parse_args()
    with ExitStack() as stack:
        if asked.what in ("fits", "training"):
            without_dbt(stack, asked.rows, asked.routes, is_whole=asked.what == "training")
        else:
            commands = ["train", "build"] if asked.what == "commands" else [asked.what]
            through_commands(stack, asked.rows, asked.routes, commands)
