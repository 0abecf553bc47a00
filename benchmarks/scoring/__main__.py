"""Times every case on every engine, and prints each figure. With `--out`, it also records them."""

import gc
import json
import time
from contextlib import ExitStack
from functools import partial
from itertools import product
from pathlib import Path

import click

import insitu
from benchmarks.projects import server_seconds
from benchmarks.scoring import contenders, figures, orbital_peer, summary
from benchmarks.scoring.cases import CASES
from benchmarks.scoring.data import enlarged, training_data
from benchmarks.spark_scale import SparkWithFullJit
from tests.harness import ENGINES

# From this many rows, planning no longer decides which of orbital's layouts is faster.
_TELLING_ROWS = 100_000
_SERVERS = ("postgres", "spark")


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
@click.option(
    "--cpu", is_flag=True, help="Count CPU time, with the server's, as one DuckDB thread always does."
)
@click.option(
    "--out", type=Path, help="The folder of the figures' files. `docs` also writes the summary again."
)
def main(cases, engines, rows, repeats, orbital_seconds, orbital_cache, duckdb_memory, cpu, out):
    chosen = [case for case in CASES if any(part in case.name for part in cases.split(","))]

    def report(name, figure):
        click.echo(json.dumps(figure))
        if out:
            figures.record(out / name, figure)

    with ExitStack() as cleanup:
        names = {target.partition(":")[0] for target in engines.split(",")}
        started = {name: (ENGINES | {"spark": RoomySpark})[name](cleanup) for name in names}
        if duckdb_memory:
            duck = started["duckdb"]
            duck.execute(f"SET memory_limit = {duck.dialect.text(duckdb_memory)}")
            duck.execute(f"SET temp_directory = {duck.dialect.text(str(duck.folder))}")
        if "spark" in started:
            # The JVM's first queries are slow, whoever runs them.
            CaseRun(chosen[0], 1, 0, None).measure(started["spark"], "spark", 1000, cpu)
        for case in chosen:
            run = CaseRun(case, repeats, orbital_seconds, orbital_cache)
            for target in engines.split(","):
                for count in map(int, rows.split(",")):
                    report(
                        figures.SCORING, run.measure(started[target.partition(":")[0]], target, count, cpu)
                    )
            if "duckdb" in started and orbital_seconds and not orbital_cache:
                report(figures.COMPILING, run.compiling())
    if out and out.resolve() == figures.DOCS:
        summary.write()


class CaseRun:
    def __init__(self, case, repeats, orbital_seconds, orbital_cache):
        self.case, self.repeats, self.orbital_seconds = case, repeats, orbital_seconds
        self.features, _ = training_data(case.data)
        self.pipeline = case.fit()
        self.model = insitu.compile(self.pipeline, sample=self.features)
        self.orbital_cache, self.exports, self.beaten = orbital_cache, {}, set()

    def compiling(self):
        """Like orbital, with no sample: profiling one is work that orbital does not offer."""
        gc.collect()
        start = time.process_time()
        size = len(insitu.compile(self.pipeline).sql(contenders.INPUT, keep="id", compact=True))
        seconds, exports = time.process_time() - start, self.layouts("duckdb")
        return {
            "case": self.case.name,
            "seconds": seconds,
            "over_orbital": min((export.seconds / seconds for export in exports), default=None),
            "kilobytes": round(size / 1000),
            "share_of_orbital": max((size / len(export.sql) for export in exports), default=None),
        }

    def measure(self, engine, target, count, cpu):
        threads = int(target.partition(":")[2] or 2)
        if engine.name == "duckdb":
            engine.execute(f"SET threads = {threads}")
        if engine.name == "postgres":
            # Postgres copies orbital's expressions into each use, which can take hours.
            seconds = 0 if self.case.family == "large" else 60 * max(1, count // 1_000_000)
            engine.execute(f"SET statement_timeout = '{seconds}s'")
        # On one thread in this process, CPU time is the wall time of an idle machine, and far less noisy.
        cpu |= target == "duckdb:1"
        clock = time.perf_counter
        if cpu:
            clock = partial(server_seconds, engine) if engine.name in _SERVERS else time.process_time
        rows = enlarged(self.features, count)
        engine.load(contenders.INPUT, rows)
        tuned = bool(self.model._select(contenders.INPUT, engine.dialect, ["id"]).settings)
        works = {
            "insitu": contenders.with_insitu(engine, self.model),
            "python": contenders.with_python(engine, self.pipeline, threads),
        }
        for export in self.layouts(engine.name):
            if (target, export) not in self.beaten:
                works[export] = partial(contenders.create_result, engine, export.sql, tuned=tuned)
        times = self.in_turns(
            engine, works, clock, partial(contenders.check_result, engine, self.model, rows)
        )
        ours, python = times.pop("insitu"), times.pop("python")
        # A layout of orbital's that failed, or lost on a large input, is not run again.
        kept = sorted(times, key=times.get)[: 1 if count >= _TELLING_ROWS else None]
        self.beaten.update((target, each) for each in works if each not in kept)
        return {
            "case": self.case.name,
            "engine": target,
            "rows": count,
            "clock": "cpu" if cpu else "wall",
            "seconds": ours,
            "over_orbital": min(times.values()) / ours if times else None,
            "over_python": python / ours,
            "outdated": None,
        }

    def in_turns(self, engine, works, clock, check):
        """Returns the least time of each. They take turns, since the first to read a new table pays more."""
        times = {name: [] for name in works}
        for turn, (name, work) in product(range(self.repeats), works.items()):
            if name not in times or sum(times[name]) >= contenders.ENOUGH_SECONDS:
                continue
            try:
                times[name].append(contenders.best_time(engine, work, 1, clock))
            except Exception as error:
                if name in ("insitu", "python"):
                    raise
                del times[name]
                click.echo(f"orbital's SQL failed: {str(error)[:200]}", err=True)
            if (turn, name) == (0, "insitu"):
                check()
        return {name: min(own) for name, own in times.items()}

    def layouts(self, engine):
        """Returns those of orbital's layouts that it can write."""
        # On Postgres, planning its network takes all of a 24 GB machine's memory.
        if not self.orbital_seconds or (engine == "postgres" and self.case.model.startswith("mlp")):
            return []
        if engine not in self.exports:
            found = orbital_peer.layouts(
                self.case, self.pipeline, engine, self.orbital_seconds, self.orbital_cache
            )
            self.exports[engine] = [export for export in found if not isinstance(export, str)]
            for reason in {export for export in found if isinstance(export, str)}:
                click.echo(f"orbital: {reason}", err=True)
        return self.exports[engine]


if __name__ == "__main__":
    main()
