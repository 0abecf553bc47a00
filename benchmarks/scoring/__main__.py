"""Times every case on every engine, prints Markdown tables and appends each figure to a JSON Lines file."""

import gc
import json
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import click

import insitu
from benchmarks.scoring import contenders, orbital_peer
from benchmarks.scoring.cases import CASES
from benchmarks.scoring.data import enlarged, training_data
from benchmarks.scoring.tables import print_tables
from benchmarks.spark_scale import SparkWithFullJit
from tests.harness import ENGINES

# From this many rows, planning no longer decides which of orbital's layouts is faster.
_TELLING_ROWS = 100_000


class RoomySpark(SparkWithFullJit):
    """The Python round trip fetches every row through the driver."""

    settings = SparkWithFullJit.settings | {"spark.driver.memory": "6g", "spark.driver.maxResultSize": "0"}


@click.command()
@click.option("--cases", default="", help="Parts of case names, with commas between. Default: all.")
@click.option("--engines", default="duckdb:1,duckdb:2", help="duckdb:THREADS, postgres, clickhouse, spark.")
@click.option("--rows", default="1000,100000,1000000", help="Input sizes, rising, with commas between.")
@click.option("--repeats", default=3, help="The best of this many runs counts.")
@click.option("--orbital-seconds", default=300, help="How long orbital may compile; 0 leaves it out.")
@click.option("--orbital-cache", type=Path, help="A folder that keeps orbital's SQL. Compiling is not timed.")
@click.option("--duckdb-memory", help="DuckDB's memory limit, such as 1GB.")
@click.option("--out", type=Path, help="A JSON Lines file to add the figures to.")
def main(cases, engines, rows, repeats, orbital_seconds, orbital_cache, duckdb_memory, out):
    chosen = [case for case in CASES if any(part in case.name for part in cases.split(","))]
    figures = []
    with ExitStack() as cleanup:
        names = {target.partition(":")[0] for target in engines.split(",")}
        started = {name: (ENGINES | {"spark": RoomySpark})[name](cleanup) for name in names}
        if duckdb_memory:
            duck = started["duckdb"]
            duck.execute(f"SET memory_limit = {duck.dialect.text(duckdb_memory)}")
            duck.execute(f"SET temp_directory = {duck.dialect.text(str(duck.folder))}")
        if "spark" in started:
            # The JVM's first queries are slow, whoever runs them.
            CaseRun(chosen[0], 1, 0, None).measure(started["spark"], "spark", 1000)
        for case in chosen:
            run = CaseRun(case, repeats, orbital_seconds, orbital_cache)
            for target in engines.split(","):
                for count in map(int, rows.split(",")):
                    figures.append(run.measure(started[target.partition(":")[0]], target, count))
                    click.echo(json.dumps(figures[-1]), err=True)
                    if out:
                        with out.open("a") as file:
                            print(json.dumps(figures[-1]), file=file)
    print_tables(figures)


class CaseRun:
    def __init__(self, case, repeats, orbital_seconds, orbital_cache):
        self.case, self.repeats, self.orbital_seconds = case, repeats, orbital_seconds
        self.features, _ = training_data(case.data)
        self.pipeline = case.fit()
        self.model = insitu.compile(self.pipeline, sample=self.features)
        self.orbital_cache, self.exports, self.beaten = orbital_cache, {}, set()
        # Like orbital, with no sample: profiling one is work that orbital does not offer.
        gc.collect()
        start = time.process_time()
        self.sql_bytes = len(insitu.compile(self.pipeline).sql(contenders.INPUT, keep="id", compact=True))
        self.compile_seconds = time.process_time() - start

    def measure(self, engine, target, count):
        threads = int(target.partition(":")[2] or 2)
        if engine.name == "duckdb":
            engine.execute(f"SET threads = {threads}")
        if engine.name == "postgres":
            # Postgres copies orbital's expressions into each use, which can take hours.
            seconds = 0 if self.case.family == "large" else 60 * max(1, count // 1_000_000)
            engine.execute(f"SET statement_timeout = '{seconds}s'")
        # On one thread in this process, CPU time is the wall time of an idle machine, and far less noisy.
        clock = time.process_time if target == "duckdb:1" else time.perf_counter
        timed = partial(contenders.best_time, engine, repeats=self.repeats, clock=clock)
        rows = enlarged(self.features, count)
        engine.load(contenders.INPUT, rows)
        ours = timed(contenders.with_insitu(engine, self.model))
        contenders.check_result(engine, self.model, rows)
        python = contenders.with_python(engine, self.pipeline, threads)
        return {
            "case": self.case.name,
            "family": self.case.family,
            "held_out": self.case.held_out,
            "engine": target,
            "rows": count,
            "insitu": ours,
            "python": timed(python),
            "compile": self.compile_seconds,
            "bytes": self.sql_bytes,
            **self.orbital(engine, target, timed, count),
        }

    def orbital(self, engine, target, timed, count):
        """The faster of its two layouts. One that failed, or lost on a large input, is not run again."""
        if not self.orbital_seconds:
            return {"orbital": "not run"}
        if engine.name == "postgres" and self.case.model.startswith("mlp"):
            return {"orbital": "not run: planning its SQL takes all of a 24 GB machine's memory"}
        if engine.name not in self.exports:
            self.exports[engine.name] = orbital_peer.layouts(
                self.case, self.pipeline, engine.name, self.orbital_seconds, self.orbital_cache
            )
        exports = [export for export in self.exports[engine.name] if not isinstance(export, str)]
        if not exports:
            return {"orbital": self.exports[engine.name][0]}
        times = {}
        for export in exports:
            try:
                if (target, export) not in self.beaten:
                    times[export] = timed(partial(contenders.create_result, engine, export.sql))
            except Exception as error:
                self.beaten.add((target, export))
                click.echo(f"orbital's SQL failed: {str(error)[:200]}", err=True)
        if count >= _TELLING_ROWS:
            self.beaten.update((target, export) for export in sorted(times, key=times.get)[1:])
        return {
            "orbital": min(times.values(), default="its SQL fails or times out"),
            "orbital_compile": None if self.orbital_cache else min(export.seconds for export in exports),
            "orbital_bytes": min(len(export.sql) for export in exports),
        }


if __name__ == "__main__":
    main()
