"""How drift scales with rows and columns, how it compares with Evidently, and what the report costs.

    python -m benchmarks.monitoring [--evidently PYTHON] [--sizes 10x100000 ...]

`--sizes`, `--compared`, `--reports` or `--builds` with no size after it leaves that part out.

The data is synthetic: four columns in five are numbers and the rest have 12 levels. Evidently needs pandas<3,
so it runs in an environment of its own, which is made in a temporary folder unless `--evidently` names one.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
import venv
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import insitu
from benchmarks.by_node import cpu_by_node, largest
from benchmarks.projects import cpu_seconds, new_project
from tests.harness import ENGINES
from tests.harness.dbt_project import DbtProject

SIZES = ("10x100000", "200x100000", "10x10000000", "200x10000000")
COMPARED_SIZES = ("10x1000000", "50x1000000")
REPORT_SIZES = ("10x10000", "200x100000", "50x1000000")
BUILD_SIZES = ("2000x2000",)
TRAINING_ROWS = 20_000
QUIET = {"DO_NOT_TRACK": "1", "DBT_SEND_ANONYMOUS_USAGE_STATS": "false"}

CONFIG = "models: {{m: {{key: id, input: scored_rows, file: model.json, monitor: {monitor}}}}}"
# A year of weeks, two segments and labels, so that the report has every section.
MONITORED = "{time: day, period: week, segments: [c4, c9], labels: {input: scored_rows, column: label}}"
DAY_AND_LABEL = "DATE '2025-01-06' + CAST(id % 364 AS INTEGER) AS day, c1 + 200 * RANDOM() > 200 AS label"

EVIDENTLY = """
import json, sys, time
import pandas as pd
from evidently import Report
from evidently.presets import DataDriftPreset

training, current = map(pd.read_parquet, sys.argv[1:3])
wall, cpu = time.perf_counter(), time.process_time()
result = Report([DataDriftPreset(method=sys.argv[3] or None)]).run(current, training)
print(json.dumps([time.perf_counter() - wall, time.process_time() - cpu]))
assert result.dict()["metrics"][0]["value"]["count"] == 1
"""


class Timing(NamedTuple):
    wall: float
    cpu: float

    def __str__(self):
        return f"{self.wall:.2f} s (CPU {self.cpu:.2f} s)"

    def over(self, other):
        return f"{self.wall / other.wall:.1f}x (CPU {self.cpu / other.cpu:.1f}x)"


def rows_sql(columns, rows, shift=0):
    def column(number):
        if number % 5 == 4:
            return f"'level ' || CAST(FLOOR(12 * RANDOM() * RANDOM()) AS INTEGER) AS c{number}"
        return f"ROUND(100 * (RANDOM() + RANDOM()) + {shift * (number == 0)}, 2) AS c{number}"

    return f"SELECT range AS id, {', '.join(map(column, range(columns)))} FROM range({rows})"


def scored_project(folder, engine, columns, rows, monitor="{}"):
    """A project whose predictions are built, and its training rows. The first column has drifted."""
    project = DbtProject(folder, engine)
    training = project.query(rows_sql(columns, TRAINING_ROWS)).to_pandas().drop(columns="id")
    levels = (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_exclude="number"))
    encode = make_column_transformer(levels, remainder="passthrough", sparse_threshold=0)
    pipeline = make_pipeline(encode, LogisticRegression(solver="newton-cholesky"))
    pipeline.fit(training, training.c1 + training.c2.sample(frac=1).to_numpy() > 200)
    insitu.compile(pipeline, training).save(folder / "model.json")
    project.load("scored_rows", {"id": [0]})
    scored = f"SELECT *, {DAY_AND_LABEL} FROM ({rows_sql(columns, rows, shift=30)})"
    project.execute(f"CREATE OR REPLACE TABLE {{schema}}.scored_rows AS {scored}")
    project.write("insitu.yml", CONFIG.format(monitor=monitor))
    project.insitu("generate")
    project.dbt("run", "--select", "+m__predictions")
    return project, training


def time_process(command, folder):
    def children_cpu():
        used = resource.getrusage(resource.RUSAGE_CHILDREN)
        return used.ru_utime + used.ru_stime

    wall, cpu = time.perf_counter(), children_cpu()
    printed = subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE).stdout
    return Timing(time.perf_counter() - wall, children_cpu() - cpu), printed


def time_drift(project):
    """The two nodes' queries alone, and a whole `dbt run` process that builds them."""
    nodes = ["m__histograms", "m__drift"]
    dbt = Path(sys.executable).with_name("dbt")
    process, _ = time_process([dbt, "run", "--quiet", "--select", *nodes], project.path)
    drifted = project.query("SELECT column_name FROM {schema}.m__drift WHERE drifted")
    assert drifted["column_name"].to_pylist() == ["c0"], drifted
    wall, cpu = time.perf_counter(), time.process_time()
    for node in nodes:
        project.query(project.read(f"target/compiled/shop/models/insitu/m/{node}.sql"))
    return Timing(time.perf_counter() - wall, time.process_time() - cpu), process


def time_evidently(python, project, training):
    """For each method: the report alone, on rows in memory, and a whole process that also loads them."""
    files = [project.path / "training.parquet", project.path / "current.parquet"]
    training.to_parquet(files[0])
    project.execute(f"COPY (SELECT * EXCLUDE (id, day, label) FROM {{schema}}.scored_rows) TO '{files[1]}'")
    for method in ("", "psi"):
        process, printed = time_process([python, "-c", EVIDENTLY, *files, method], project.path)
        yield method or "default", Timing(*json.loads(printed.splitlines()[-1])), process


def install_evidently(folder):
    venv.create(folder, with_pip=True)
    python = folder / "bin" / "python"
    subprocess.run(
        [python, "-m", "pip", "install", "--quiet", "evidently", "pandas<3", "pyarrow"], check=True
    )
    return python


def measure(size, engine, python=None):
    columns, rows = map(int, size.split("x"))
    with tempfile.TemporaryDirectory() as folder:
        project, training = scored_project(Path(folder), engine, columns, rows)
        work, process = time_drift(project)
        print(f"{columns} columns, {rows:,} rows: queries {work}; dbt run {process}", flush=True)
        for method, report, script in time_evidently(python, project, training) if python else ():
            print(f"  Evidently ({method}): report {report}, {report.over(work)}", end="; ")
            print(f"script {script}, {script.over(process)}", flush=True)


def measure_report(size, engine):
    """Whole processes. `dbt parse` is what no command that reads the project can do without."""
    columns, rows = map(int, size.split("x"))
    with tempfile.TemporaryDirectory() as folder:
        project, _ = scored_project(Path(folder), engine, columns, rows, MONITORED)
        project.dbt("build", "--exclude-resource-type", "test")
        print(f"{columns} columns, {rows:,} rows", end=": ")
        for program, *arguments in (
            ["dbt", "parse"],
            ["insitu", "status", "--fail-on=failing"],
            ["insitu", "report"],
        ):
            process, _ = time_process([Path(sys.executable).with_name(program), *arguments], project.path)
            print(f"{program} {arguments[0]} {process}", end="; ")
        print(f"page {len(project.read('target/insitu_report.html')) // 1000:,} KB", flush=True)


def measure_build(size):
    """A whole first build of a linear model of numbers, on one thread."""
    columns, rows = map(int, size.split("x"))
    with ExitStack() as cleanup:
        project, numbers = new_project(cleanup), np.random.default_rng(0).normal(size=(rows, columns))
        inputs = pd.DataFrame(numbers).add_prefix("c")
        insitu.compile(Ridge().fit(inputs, inputs.c0), inputs).save(project.path / "model.json")
        project.load("scored_rows", inputs.reset_index(names="id"))
        project.write("insitu.yml", CONFIG.format(monitor="{}"))
        generating = cpu_seconds(project.insitu, "generate")
        spent = cpu_by_node(project, time.process_time, "build")
        print(f"{columns:,} columns, {rows:,} rows: generate {generating:.1f} CPU s", end="; ")
        print(f"build {sum(spent.values()):.1f} CPU s ({largest(spent)})", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--evidently", metavar="PYTHON", help="an interpreter that has Evidently")
    parser.add_argument("--sizes", nargs="*", default=SIZES, help="COLUMNSxROWS, for insitu alone")
    parser.add_argument("--compared", nargs="*", default=COMPARED_SIZES, help="COLUMNSxROWS, for both")
    parser.add_argument("--reports", nargs="*", default=REPORT_SIZES, help="COLUMNSxROWS, for the report")
    parser.add_argument("--builds", nargs="*", default=BUILD_SIZES, help="COLUMNSxROWS, for a whole build")
    options = parser.parse_args()
    os.environ.update(QUIET)
    with ExitStack() as cleanup:
        engine, python = ENGINES["duckdb"](cleanup), options.evidently
        if options.compared and not python:
            python = install_evidently(Path(cleanup.enter_context(tempfile.TemporaryDirectory())))
        for size in options.compared:
            measure(size, engine, python)
        for size in options.sizes:
            measure(size, engine)
        for size in options.reports:
            measure_report(size, engine)
    for size in options.builds:
        measure_build(size)


if __name__ == "__main__":
    main()
