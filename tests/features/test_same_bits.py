"""The same events give the same features, bit for bit."""

import math

import numpy as np
import pandas as pd
import pytest

from insitu.features.cutoffs import Inputs
from insitu.features.python_input import python_input_sql
from tests.features.cases import EVERYTHING, LABELS, define, random_tables, run

SUMS = {name: EVERYTHING[name] for name in ("spend", "faded", "spread")}


def inexact_tables():
    """Amounts that use every bit, over many orders of magnitude, some of which cancel."""
    tables, random = random_tables(seed=12, entities=3, events=1200, cutoffs=30), np.random.default_rng(0)
    plays = tables["plays"]
    plays["amount"] = random.normal(size=len(plays)) * 10.0 ** random.integers(-12, 12, len(plays))
    refunds = plays[plays["amount"].abs() > 1e3]
    return tables | {"plays": pd.concat([plays, refunds.assign(amount=-refunds["amount"])])}


def assert_same_bits(engine, definition):
    """Rows come in another order, and other cutoffs group the events into other partial sums."""
    tables = inexact_tables()
    other = {"plays": tables["plays"].sample(frac=1, random_state=0), "moments": tables["moments"][:12]}
    pd.testing.assert_frame_equal(
        run(engine, definition, other),
        run(engine, definition, tables)[:12],
        check_exact=True,
        check_dtype=False,
    )


@pytest.mark.engines("duckdb", "postgres")
@pytest.mark.parametrize("settings", [{}, {"loaded_at": "arrived", "timezone": "Europe/London"}])
@pytest.mark.slow
def test_every_aggregate_ignores_the_order_of_rows_and_the_other_cutoffs(engine, settings):
    assert_same_bits(engine, define(EVERYTHING, labels=LABELS, **settings))


@pytest.mark.engines("clickhouse", "spark")
def test_no_optimizer_undoes_the_rounding_of_sums(engine):
    assert_same_bits(engine, define(SUMS))


def test_the_number_of_threads_does_not_matter(duck):
    random, count = np.random.default_rng(0), 400_000  # DuckDB gives a thread 122,880 rows at a time
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 20 * 86_400, count), unit="s")
    plays = pd.DataFrame(
        {"who": random.integers(0, 20, count), "happened": times, "amount": random.random(count)}
    )
    tables = {
        "plays": plays,
        "moments": pd.DataFrame({"who": range(20), "as_of": pd.Timestamp("2024-01-20")}),
    }
    definition = define(
        {name: EVERYTHING[name] for name in ("spend", "faded", "spread", "gap_mean", "silence")}
    )
    [threads], found = duck.query("SELECT current_setting('threads')")[0].to_pylist(), []
    try:
        for number in (1, 4):
            duck.execute(f"SET threads = {number}")
            found.append(run(duck, definition, tables))
    finally:
        duck.execute(f"SET threads = {threads}")
    pd.testing.assert_frame_equal(*found, check_exact=True)


def test_a_sum_is_right_at_the_ends_of_the_range(engine):
    samples = [
        [0.1],
        [0.1, 0.2, 0.3],
        [1e8, -1e8],
        [0.0],
        [5e-324] * 3,
        [1e-300, 3e-310],
        [1e300, 1.0],
        [math.inf, 1.0],
    ]
    samples += [
        [2.0**-8, math.nextafter(2.0**-8, 0)],
        [2.0**18, math.nextafter(2.0**18, 0)],
        [2.0**53 - 2, 1.0],
    ]
    rows = [
        (who, pd.Timestamp("2024-01-01"), value) for who, values in enumerate(samples) for value in values
    ]
    moments = pd.DataFrame({"who": range(len(samples)), "as_of": pd.Timestamp("2024-02-01")})
    tables = {"plays": pd.DataFrame(rows, columns=["who", "happened", "amount"]), "moments": moments}
    found = run(engine, define({"total": {"agg": "sum", "of": "amount"}}), tables)["total"]
    np.testing.assert_allclose(found, [math.fsum(values) for values in samples], rtol=2.3e-16, atol=0)


def test_a_python_function_gets_the_same_daily_sums(duck):
    definition = define({"own": {"agg": "python", "function": "own.py:f", "of": "amount", "per_day": "mean"}})
    tables, found = inexact_tables(), []
    for plays in (tables["plays"], tables["plays"][::-1]):
        inputs = Inputs(
            {"plays": duck.load("plays", plays), "moments": duck.load("moments", tables["moments"])}
        )
        found.append(duck.query(python_input_sql(definition, duck.dialect, inputs, "own") + " ORDER BY ALL"))
    assert found[0].num_rows and found[0].equals(found[1])
