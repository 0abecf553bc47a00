"""Times traced pandas code beside the same features written by hand: `python -m benchmarks.tracing`.

The plain SQL by hand checks nothing. The careful SQL gives pandas's answers, as the traced SQL does: it takes
NaN for a gap, strips every kind of white space, and gives no score where a feature is not finite. All three
run on DuckDB.
"""

import time
from functools import reduce

import duckdb
import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression

import insitu
from tests.readers.tracing.customers import customers

ROWS, RUNS = 2_000_000, 7

# For each case, each feature in pandas and in SQL.
CASES = {
    "numbers": [
        (lambda d: d.balance / (d.kids + 1), "balance / (kids + 1)"),
        (lambda d: np.log1p(d.income.fillna(0)), "LN(1 + COALESCE(income, 0))"),
        (lambda d: (d.age > 60) & d.active, "COALESCE(age > 60 AND active, FALSE)::INT"),
        (lambda d: d.visits.clip(0, 5) * d.kids, "LEAST(GREATEST(visits, 0), 5) * kids"),
    ],
    "text": [
        (
            lambda d: d.city.str.strip().str.lower() == "paris",
            "COALESCE(LOWER(TRIM(city)) = 'paris', FALSE)::INT",
        ),
        (lambda d: d.review.str.contains("Slow"), "CONTAINS(review, 'Slow')::INT"),
        (lambda d: d.name.str.split(",").str[0].str.len(), "LENGTH(SPLIT_PART(name, ',', 1))"),
        (
            lambda d: d.plan.map({"basic": 0, "pro": 2}).fillna(1),
            "CASE plan WHEN 'basic' THEN 0 WHEN 'pro' THEN 2 ELSE 1 END",
        ),
    ],
    "mapped text": [
        (
            lambda d: d.city.str.strip().str.lower().map({"paris": 1, "new york": 2, "zürich": 3}).fillna(0),
            "CASE LOWER(TRIM(city)) WHEN 'paris' THEN 1 WHEN 'new york' THEN 2 WHEN 'zürich' THEN 3 "
            "ELSE 0 END",
        ),
        (lambda d: d.code.str[0] == "A", "COALESCE(LEFT(code, 1) = 'A', FALSE)::INT"),
    ],
    "times": [
        (lambda d: d.signup.dt.month, "MONTH(signup)"),
        (lambda d: d.signup.dt.hour, "HOUR(signup)"),
        (lambda d: d.signup.dt.day_of_week, "(ISODOW(signup) - 1)"),
        (
            lambda d: (d.last_seen - d.signup).dt.days.fillna(0),
            "COALESCE(FLOOR((EPOCH(last_seen) - EPOCH(signup)) / 86400), 0)",
        ),
    ],
}
# What the careful SQL writes in place of each part of the plain SQL.
CAREFUL = {
    "(income,": "(NULLIF(income, 'NaN'),",
    "(age ": "(NULLIF(age, 'NaN') ",
    "LEAST(GREATEST(visits, 0), 5)": "CASE WHEN visits IS NOT NULL THEN LEAST(GREATEST(visits, 0), 5) END",
    "TRIM(city)": r"REGEXP_REPLACE(city, '^[\s\p{Z}]+|[\s\p{Z}]+$', '', 'g')",
}


def timed(connection, sql):
    """Returns the CPU seconds to store a query's rows, and the mean prediction."""
    start = time.process_time()
    connection.execute(f"CREATE OR REPLACE TABLE scores AS {sql}")
    return time.process_time() - start, connection.sql("SELECT AVG(prediction) FROM scores").fetchall()[0][0]


def measure(connection, sample, features):
    def prepare(d):
        return pd.DataFrame({f"x{n}": feature(d) for n, (feature, _) in enumerate(features)})

    fitted = LinearRegression().fit(prepare(sample), sample.balance)
    terms = [f"{weight:.17e} * ({sql})" for weight, (_, sql) in zip(fitted.coef_, features, strict=True)]
    plain = f"SELECT {fitted.intercept_:.17e} + {' + '.join(terms)} AS prediction FROM customers"
    careful = reduce(lambda sql, change: sql.replace(*change), CAREFUL.items(), plain)
    careful = f"SELECT CASE WHEN ISFINITE(prediction) THEN prediction END AS prediction FROM ({careful})"
    traced = insitu.compile(fitted, sample, prepare=prepare).sql("customers")
    # The queries take turns, so that a busy spell of the machine slows all three.
    runs = np.array([[timed(connection, sql) for sql in (plain, careful, traced)] for _ in range(RUNS)])
    assert np.allclose(runs[..., 1], runs[0, 0, 1])
    return runs[..., 0].min(axis=0)


if __name__ == "__main__":
    sample, connection = customers(10_000), duckdb.connect(config={"threads": 1})
    connection.execute(f"CREATE TABLE customers AS SELECT sample.* FROM sample, RANGE({ROWS // len(sample)})")
    for name, features in CASES.items():
        plain, careful, traced = measure(connection, sample, features)
        ratios = (
            f"{traced / plain:.2f}x plain ({plain:.3f} s), {traced / careful:.2f}x careful ({careful:.3f} s)"
        )
        print(f"{name:12} traced {traced:.3f} s: {ratios}")
