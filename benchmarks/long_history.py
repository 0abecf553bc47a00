"""What one daily `dbt build` costs a Postgres server, by node, as the history grows.

    python -m benchmarks.long_history [--days 36 365] [--keys 10000] [--layouts dated timed]

The data is synthetic. Every key is scored each day, and the past is loaded in bulk. The version counts as
fitted on the first week's rows. Today's build is measured. It brings a day's predictions and labels, and
corrects a few recent labels.

dated   the key holds the day, and every prediction gets its own label a week later
timed   the key is the customer alone, who gets a label with `labels.time` every 30 days

The floor is what a build would still cost if it kept its outcomes and closed periods, and paid nothing for
today's rows. It is that of the history's snapshot, and of the two statements in `FLOOR`.
"""

import argparse
import datetime as dt
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
from sklearn.linear_model import LogisticRegression

import insitu
from benchmarks.by_node import cpu_by_node, largest
from tests.harness import ENGINES
from tests.harness.dbt_project import DbtProject

INPUTS = [f"x{number}" for number in range(5)]
LAG_DAYS = 7
CONFIG = """
models:
  m:
    key: {key}
    input: customers
    monitor: {{time: as_of, labels: {{input: truth, column: churned{label_time}}}}}
"""
LAYOUTS = {
    "dated": {"key": "[id, as_of]", "label_time": "", "labelled": "TRUE"},
    "timed": {"key": "id", "label_time": ", time: as_of", "labelled": "(id + ago) % 30 = 0"},
}
FLOOR = {
    # The cheapest way to notice that an old label was corrected or deleted.
    "digest": "SELECT as_of, SUM(HASHINT8(2 * id + churned)) FROM {schema}.truth GROUP BY as_of",
    # The AUC and the deciles for all time need every score in order, so periods cannot be added up.
    "ranks": """SELECT SUM(positives * lower_rows) FROM (
  SELECT SUM(actual) AS positives, SUM(COUNT(*)) OVER (ORDER BY score) AS lower_rows
  FROM {schema}.m__outcomes GROUP BY score) AS tied""",
}


def day(ago):
    return f"(DATE '{dt.datetime.now(dt.UTC).date()}' - {ago})"


def customers_sql(keys, ago):
    inputs = ", ".join(f"RANDOM() AS {name}" for name in INPUTS)
    return f"SELECT id, {day(ago)} AS as_of, {inputs} FROM GENERATE_SERIES(1, {keys}) AS id"


def labels_sql(layout, keys, first, last):
    """Selects the labels that arrived from `first` to `last` days ago."""
    return f"""SELECT id, {day(f"(ago + {LAG_DAYS})")} AS as_of, CAST(RANDOM() < 0.3 AS INTEGER) AS churned
FROM GENERATE_SERIES({first}, {last}, -1) AS ago, GENERATE_SERIES(1, {keys}) AS id
WHERE {LAYOUTS[layout]["labelled"]}"""


def load_past(project, layout, keys, days):
    """Copies the first build's records to each earlier day, with other scores, and logs their labels."""
    then = f"{day('ago')} + TIME '06:00'"
    changed = {
        "as_of": day("ago"),
        "probability": "share",
        "prediction": "CAST(share > 0.5 AS INTEGER)",
        "input_hash": "CAST(share * 1e18 AS BIGINT)",
        "dbt_scd_id": "MD5(dbt_scd_id || ago)",
        **dict.fromkeys(("predicted_at", "dbt_updated_at", "dbt_valid_from"), then),
        **({"dbt_valid_to": f"{then} + INTERVAL '1 day'"} if layout == "timed" else {}),
    }
    columns = project.query("SELECT * FROM {schema}.m__history LIMIT 0").column_names
    project.execute(f"""INSERT INTO {{schema}}.m__history
SELECT {", ".join(changed.get(name, name) for name in columns)}
FROM (SELECT *, RANDOM() AS share FROM GENERATE_SERIES({days - 1}, 2, -1) AS ago, {{schema}}.m__history)
AS past ORDER BY ago DESC""")
    project.execute(f"INSERT INTO {{schema}}.truth {labels_sql(layout, keys, days - 1 - LAG_DAYS, 1)}")
    instant = "CAST(DATE_PART('epoch', as_of) * 1000000 AS BIGINT)"
    row = f"{instant} || '|' || id"
    project.execute(f"""INSERT INTO {{schema}}.m__fitted_rows (version, unit, hashed_columns, row_hash)
SELECT model_version, 'row', 'as_of,id', MD5({row}) FROM {{schema}}.m__history
WHERE as_of <= {day(days - 7)}""")
    identity = row if layout == "dated" else f"id || '|' || {instant}"
    logged = f"SELECT MD5({identity}), as_of + {LAG_DAYS} FROM {{schema}}.truth"
    project.execute(f"INSERT INTO {{schema}}.m__label_log {logged}")


def load_today(project, layout, keys):
    project.execute(f"""TRUNCATE {{schema}}.customers;
INSERT INTO {{schema}}.customers {customers_sql(keys, 0)};
INSERT INTO {{schema}}.truth {labels_sql(layout, keys, 0, 0)};
UPDATE {{schema}}.truth SET churned = 1 - churned WHERE id % 100 = 0 AND as_of = {day(2 * LAG_DAYS)}""")
    outside_transaction(project.engine, "VACUUM ANALYZE")  # As autovacuum would overnight.


def outside_transaction(engine, *statements):
    engine.connection.autocommit = True
    for statement in statements:
        engine.connection.cursor().execute(statement)
    engine.connection.autocommit = False


def yesterdays_project(folder, engine, layout, keys, days):
    project = DbtProject(folder, engine)
    training = project.query(customers_sql(2_000, 0)).to_pandas()[INPUTS]
    fitted = LogisticRegression().fit(training, (training.x0 + training.x1 > 1.2).astype(int))
    insitu.compile(fitted, training).save(folder / "model.json")
    for name, rows in {"customers": customers_sql(keys, 1), "truth": labels_sql(layout, 0, 0, 0)}.items():
        project.load(name, {"id": [0]})
        project.execute(f"DROP TABLE {{schema}}.{name}; CREATE TABLE {{schema}}.{name} AS {rows}")
    project.write("insitu.yml", CONFIG.format(**LAYOUTS[layout]))
    project.insitu("generate")
    project.insitu("register", "m", "model.json")
    project.dbt("build")
    load_past(project, layout, keys, days)
    return project


def server_clock(engine):
    """Returns a clock of the CPU seconds of all the server's processes, also of those that have ended."""
    server = psutil.Process(int((engine.folder / "data" / "postmaster.pid").read_text().split()[0]))

    def clock():
        while True:
            with suppress(psutil.NoSuchProcess):
                before = server.cpu_times()
                running = sum(sum(child.cpu_times()[:2]) for child in server.children())
                if server.cpu_times()[2:4] == before[2:4]:
                    return running + sum(before[:4])

    return clock


def floor(project, clock):
    spent = {}
    for name, sql in FLOOR.items():
        started = clock()
        project.query(sql)
        spent[name] = clock() - started
    return spent


def measure(layout, keys, days):
    with ExitStack() as cleanup:
        engine = ENGINES["postgres"](cleanup)
        outside_transaction(engine, "ALTER SYSTEM SET autovacuum = off", "SELECT pg_reload_conf()")
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        project = yesterdays_project(folder, engine, layout, keys, days)
        load_today(project, layout, keys)
        clock = server_clock(engine)
        spent = cpu_by_node(project, clock, "build")
        [counts] = project.query(
            "SELECT (SELECT COUNT(*) FROM {schema}.m__outcomes) AS outcomes, "
            "(SELECT COUNT(*) FROM {schema}.truth) AS labels, "
            "(SELECT COUNT(*) - 1 FROM {schema}.m__label_log) AS logged"
        ).to_pylist()
        assert len(set(counts.values())) == 1, counts
        print(f"{layout}, {keys:,} keys, {days:,} days, {counts['labels']:,} labels", end=": ")
        print(f"{sum(spent.values()):.1f} server CPU s ({largest(spent)})")
        least = floor(project, clock) | {"m__history": spent["m__history"]}
        print(f"  floor: {sum(least.values()):.1f} ({largest(least)})", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--days", type=int, nargs="+", default=[36, 365, 1095])
    parser.add_argument("--keys", type=int, default=10_000)
    parser.add_argument("--layouts", nargs="+", choices=LAYOUTS, default=list(LAYOUTS))
    options = parser.parse_args()
    for layout in options.layouts:
        for days in options.days:
            measure(layout, options.keys, days)


if __name__ == "__main__":
    main()
