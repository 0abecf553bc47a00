"""The native runtime beside the job that one would write by hand, on large tree ensembles.

python -m benchmarks.runtimes [--engine duckdb|spark] [--rows 1000000] [--cases xgboost forest] [--dbt]

Each contender fills a table from a table, on one core, and starts from a model in memory. Times are the CPU
seconds of this process and all that it started, so on Spark they include the JVM and the Python workers.
"""

import argparse
import sys
from contextlib import ExitStack
from types import MappingProxyType

import psutil
import pyarrow as pa
from sklearn.base import is_classifier

import insitu
from benchmarks.projects import new_project
from benchmarks.scoring.cases import CASES
from benchmarks.scoring.contenders import INPUT, RESULT, best_time, check_result, with_python
from benchmarks.scoring.data import enlarged, training_data
from insitu.scoring.runtimes.native import splits_of
from tests.harness import ENGINES
from tests.harness.spark import Spark


class SparkOnOneCore(Spark):
    """The tests trade the JVM's optimising compiler for a quick start."""

    settings = MappingProxyType(
        {key: value for key, value in Spark.settings.items() if "Java" not in key}
        | {"spark.master": "local[1]", "spark.driver.memory": "2g"}
    )


def cpu_seconds():
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    return sum(sum(process.cpu_times()[:4]) for process in processes)


def by_hand_on_spark(engine, pipeline):
    """Broadcasts the pipeline, and calls it on each Arrow batch."""
    classifies, final = is_classifier(pipeline), pipeline[-1]
    options = {"thread_count": 1} if type(final).__name__.startswith("CatBoost") else {}
    schema = "id long, " + ("prediction long, probability double" if classifies else "prediction double")

    def work():
        shared = engine.session.sparkContext.broadcast(pipeline)

        def scored(batches):
            for batch in batches:
                frame = batch.drop_columns("id").to_pandas()
                if classifies:
                    shares = shared.value.predict_proba(frame, **options).astype(float)
                    columns = {"prediction": shares.argmax(axis=1), "probability": shares[:, 1]}
                else:
                    columns = {"prediction": shared.value.predict(frame, **options)}
                yield pa.record_batch({"id": batch["id"], **columns})

        engine.session.table(INPUT).mapInArrow(scored, schema).write.saveAsTable(RESULT)

    return work


def with_score(engine, model, runtime):
    connection = engine.session if engine.name == "spark" else engine.connection
    return lambda: model.score(connection, INPUT, into=RESULT, keep=["id"], runtime=runtime)


def through_dbt(cleanup, model, rows):
    """Returns the seconds that the nodes which score take in a first run, and in one with nothing changed."""
    project = new_project(cleanup)
    project.load("people", rows)
    model.save(project.path / "model.json")
    project.write("insitu.yml", "models: {m: {key: id, input: people, file: model.json, runtime: native}}")
    project.insitu("generate")
    project.dbt("parse")
    seconds = []
    for selected in ("people", "+m__predictions", "+m__predictions"):
        start = cpu_seconds()
        project.dbt("run", "--select", selected)
        seconds.append(cpu_seconds() - start)
    assert project.query("SELECT COUNT(*) FROM {schema}.m__predictions")[0][0].as_py() == len(rows)
    return [each - seconds[0] for each in seconds[1:]]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", choices=["duckdb", "spark"], default="duckdb")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--cases", nargs="+", help="parts of names; by default, the large models")
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--sql", action="store_true", help="also time the SQL runtime")
    parser.add_argument("--dbt", action="store_true", help="also time `dbt run` on DuckDB, less its start")
    given = parser.parse_args()
    with ExitStack() as cleanup:
        engine = SparkOnOneCore(cleanup) if given.engine == "spark" else ENGINES["duckdb"](cleanup)
        if given.engine == "duckdb":
            engine.execute("SET threads = 1")
        for case in CASES:
            if not (any(map(case.name.count, given.cases)) if given.cases else case.family == "large"):
                continue
            pipeline, features = case.fit(), training_data(case.data)[0]
            model, rows = insitu.compile(pipeline, features.head(2000)), enlarged(features, given.rows)
            on_spark = given.engine == "spark"
            contenders = {
                "by hand": by_hand_on_spark(engine, pipeline)
                if on_spark
                else with_python(engine, pipeline, 1),
                **{name: with_score(engine, model, name) for name in ["native", *["sql"] * given.sql]},
            }
            seconds = {}
            for name, work in contenders.items():
                engine.load(INPUT, rows.slice(0, 50_000))
                best_time(engine, work, 1, cpu_seconds)  # warms the JVM, the workers and the imports
                engine.load(INPUT, rows)
                seconds[name] = best_time(engine, work, given.repeats, cpu_seconds, enough_seconds=25)
                if name != "by hand":
                    check_result(engine, model, rows)
            if given.dbt:
                seconds["dbt"], seconds["dbt, unchanged"] = through_dbt(cleanup, model, rows)
            speeds = (
                f"{name} {time:.1f} s ({seconds['by hand'] / time:.2f}x)" for name, time in seconds.items()
            )
            print(f"{case.name}, {splits_of(model):,} splits: {', '.join(speeds)}")
            sys.stdout.flush()


if __name__ == "__main__":
    main()
