"""A whole default `dbt build` of one `file:` model, beside the bare query that scores the same rows.

    python -m benchmarks.build [--engines duckdb,postgres,clickhouse,spark] [--rows 2000000] [--nodes]

The model is XGBoost, 100 trees of depth 6, fitted on adult. The scored rows are synthetic. Times are CPU
seconds of this process and the engine's own, and DuckDB has one thread.
"""

import argparse
from contextlib import ExitStack

import pyarrow as pa
import pyarrow.compute as pc

import insitu
from benchmarks.projects import new_project, server_seconds
from benchmarks.scoring import contenders
from benchmarks.scoring.cases import CASES
from benchmarks.scoring.contenders import INPUT, RESULT
from benchmarks.scoring.data import enlarged, training_data

CASE = "adult/xgboost-100x6"


def changed(rows, every):
    """Returns the rows with another age in one of each `every`."""
    moved = pa.array(rows["id"].to_numpy() % every == 0)
    ages = pc.if_else(moved, pc.add(rows["f_age"], 0.25), rows["f_age"])
    return rows.set_column(rows.schema.get_field_index("f_age"), "f_age", ages)


def bare_query(project, model):
    engine, schema = project.engine, project.schema
    select = model.sql(f"{schema}.{INPUT}", dialect=engine.name, keep="id")
    project.execute(engine.dialect("drop_table", f"{schema}.{RESULT}"))
    if engine.name == "duckdb":  # Each statement opens the file anew, and so forgets a setting.
        return lambda: engine.execute(f"SET threads = 1; CREATE TABLE {schema}.{RESULT} AS {select}")
    return lambda: contenders.create_result(engine, select, f"{schema}.{RESULT}")


def measure(project, model, rows, shows_nodes):
    def seconds(work, *arguments):
        start = server_seconds(project.engine)
        result = work(*arguments)
        return server_seconds(project.engine) - start, result

    def build(label):
        if project.engine.name == "postgres":  # Between real builds, autovacuum does this.
            project.execute("ANALYZE")
        spent, run = seconds(project.dbt, "build")
        if shows_nodes:
            slowest = sorted(run.result, key=lambda each: -each.execution_time)[:10]
            print(f"{label}:", ", ".join(f"{each.node.name} {each.execution_time:.1f}" for each in slowest))
        return spent

    model.save(project.path / "model.json")
    project.write("insitu.yml", f"models: {{m: {{key: id, input: {INPUT}, file: model.json}}}}")
    project.load(INPUT, rows)
    project.insitu("generate")
    project.dbt("parse")
    start_up, _ = seconds(project.dbt, "run", "--select", INPUT)
    bare = min(seconds(bare_query(project, model))[0] for _ in range(2))
    builds = [build("first"), build("unchanged")]
    for every in (100, 1):
        project.execute("DROP VIEW {schema}.m__prepared")  # Postgres would not let go of the input.
        project.load(INPUT, rows := changed(rows, every))
        builds.append(build(f"1 in {every} changed"))
    assert project.query("SELECT COUNT(*) AS n FROM {schema}.m__predictions")["n"][0].as_py() == len(rows)
    return bare, [spent - start_up for spent in builds]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--engines", default="duckdb,postgres,clickhouse,spark")
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--nodes", action="store_true", help="also show the slowest nodes, in wall seconds")
    options = parser.parse_args()
    [case] = [case for case in CASES if case.name == CASE]
    features = training_data(case.data)[0]
    model, rows = insitu.compile(case.fit(), sample=features), enlarged(features, options.rows)
    print("| Engine | Rows | Bare query | First build | Unchanged | 1% changed | All changed |")
    print("|---" + "|--:" * 6 + "|")
    for name in options.engines.split(","):
        with ExitStack() as cleanup:
            bare, builds = measure(new_project(cleanup, name), model, rows, options.nodes)
        cells = (f"{spent:.1f} ({spent / bare:.1f}x) |" for spent in builds)
        print(f"| {name} | {len(rows):,} | {bare:.1f} |", *cells, flush=True)


if __name__ == "__main__":
    main()
