"""A synthetic shop with every kind of table that insitu makes, and a scan of all their cells."""

import hashlib
import re
from contextlib import nullcontext
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression

import insitu

PERSON = 424242
AS_OF = "{insitu_as_of: '2024-04-10'}"
# The feature table's key has another name in the events, and a basket's key is the order, not the customer.
CONFIG = """
features:
  habits:
    events: visits
    entity: visitor
    time: visited_at
    materialized: incremental
    cutoffs: {input: cutoffs, entity: customer_id, time: as_of}
    columns:
      visits_14d: {agg: count, window: 14d, bounds: [0, 3]}
      minutes_14d: {agg: sum, of: minutes, window: 14d}
    labels:
      lapsed: {agg: none, window: 14d}
models:
  lapse:
    key: [customer_id, as_of]
    input: recent
    reasons: 2
    shadow: true
    train: {input: past, target: lapsed, estimator: "ml.py:build", in_dbt: false}
    monitor: {time: as_of, labels: {input: habits, column: lapsed}}
  basket:
    key: order_id
    input: orders
    file: basket.json
    keep: customer_id
    guards: {max_rejected: 0.5}
    monitor: {segments: customer_id, labels: {input: paid, column: amount}}
"""
FORECAST = """
forecasts:
  minutes: {input: spending, series: customer_id, time: spent_at, value: amount, period: week, horizon: 2}
"""
PROJECT = """
name: shop
profile: shop
data_tests: {+store_failures: true, +severity: warn}
"""
ESTIMATOR = """
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

def build():
    return make_pipeline(SimpleImputer(), LogisticRegression(C=%s))
"""
USERS_TABLES = {"visits", "cutoffs", "orders", "paid", "past", "recent", "spending", "mailing_list"}
CUTOFFS = [date(2024, 1, 15) + timedelta(days=14 * n) for n in range(6)]
ORDERS = [770001, 770002, 770003]


def write_shop(project, forecast=False):
    random, people = np.random.default_rng(0), np.array([PERSON, *range(1, 40)])
    counts = np.array([90, *random.integers(3, 20, len(people) - 1)])
    hours = random.integers(0, 100 * 24, counts.sum())
    visits = pd.DataFrame(
        {
            "visitor": np.repeat(people, counts),
            "visited_at": [datetime(2024, 1, 1) + timedelta(hours=int(hour)) for hour in hours],
            "minutes": random.integers(20, 90, counts.sum()).astype(float),
        }
    )
    orders = pd.DataFrame({"order_id": [*ORDERS, *range(57)], "customer_id": [PERSON] * 3 + [1, 2, 3] * 19})
    orders["items"] = random.integers(1, 9, 60).astype(float)
    paid = pd.DataFrame(
        {"order_id": orders.order_id, "amount": orders["items"] * 3 + random.normal(0, 1, 60)}
    )
    fit = LinearRegression().fit(orders[["items"]], paid.amount)
    insitu.compile(fit, sample=orders[["items"]]).save(project.path / "basket.json")
    orders.loc[[2, 3], "items"] = None
    project.load("visits", visits)
    project.load(
        "cutoffs", pd.DataFrame([(p, c) for p in people for c in CUTOFFS], columns=["customer_id", "as_of"])
    )
    project.load("orders", orders)
    project.load("paid", paid)
    table = "{{ config(materialized='table') }} select %s from {{ ref('%s') }} %s"
    project.write("models/past.sql", table % ("*", "habits", "where as_of < date '2024-03-05'"))
    inputs = "customer_id, as_of, visits_14d, minutes_14d"
    project.write("models/recent.sql", table % (inputs, "habits", "where as_of > date '2024-03-05'"))
    project.write("models/mailing_list.sql", table % ("customer_id", "lapse__predictions", ""))
    spent = "visitor as customer_id, visited_at as spent_at, minutes as amount"
    project.write("models/spending.sql", table % (spent, "visits", ""))
    project.write("dbt_project.yml", PROJECT)
    project.write("ml.py", ESTIMATOR % 1.0)
    project.write("insitu.yml", CONFIG + FORECAST * forecast)
    project.insitu("generate")


def build_shop(project):
    project.dbt("run", "--select", "+past", "recent", "config.materialized:insitu_registry", "--vars", AS_OF)
    for strength in (1.0, 0.01):
        project.write("ml.py", ESTIMATOR % strength)
        project.insitu("train", "lapse")
    project.dbt("build", "--vars", AS_OF)


def table_names(project):
    """Lists the tables, without the views, in every schema of the project, by the engine's own catalog."""
    if project.engine.name == "spark":
        schemas = project.query("SHOW SCHEMAS LIKE '{schema}*'")[0].to_pylist()
        tables, views = (
            {
                f"{schema}.{name}"
                for schema in schemas
                for name in project.query(f"SHOW {what} IN {schema}")[1].to_pylist()
            }
            for what in ("TABLES", "VIEWS")
        )
        return sorted(tables - views)
    listed = "SELECT table_schema, table_name FROM information_schema.tables WHERE table_type = 'BASE TABLE'"
    rows = project.query(listed + " AND table_schema LIKE '{schema}%'").to_pylist()
    return sorted(".".join(row.values()) for row in rows)


def every_row(project):
    """Returns the rows of each table by its bare name."""
    # While one connection to a DuckDB file is open, the others open far faster.
    with project.engine.connect() if project.engine.name == "duckdb" else nullcontext():
        return {
            name.partition(".")[2]: project.query(f"SELECT * FROM {name}").to_pylist()
            for name in table_names(project)
        }


def traces(keys, days=()):
    """Returns a pattern for these keys, and for their MD5 alone and with each day, in either order."""
    instants = [int(datetime(day.year, day.month, day.day, tzinfo=UTC).timestamp()) * 10**6 for day in days]
    texts = [*keys, *(text for key in keys for at in instants for text in (f"{key}|{at}", f"{at}|{key}"))]
    digests = [hashlib.md5(str(text).encode()).hexdigest() for text in texts]
    return re.compile("|".join([*(rf"(?<![\w.]){re.escape(str(key))}(?!\w)" for key in keys), *digests]))


def has_trace(row, pattern):
    return any(pattern.search(str(cell)) for cell in row.values())


THE_PERSON = traces([PERSON, *ORDERS], CUTOFFS)


def holding(tables, pattern=THE_PERSON):
    return {name for name, rows in tables.items() if any(has_trace(row, pattern) for row in rows)}
