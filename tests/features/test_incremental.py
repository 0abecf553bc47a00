"""Whatever happened to the events and the cache, an incremental table equals a full rebuild."""

import uuid

import numpy as np
import pandas as pd
import pytest

from insitu.features.cutoffs import Inputs
from insitu.features.incremental import cache_query, incremental_query
from insitu.features.table import feature_query
from tests.features.cases import EVERYTHING, LABELS, define, random_tables, rows_of

COLUMNS = {
    name: EVERYTHING[name] for name in ("events", "spend", "kinds", "faded", "last_amount", "big_share")
}


class Warehouse:
    def __init__(self, engine, definition, tables):
        self.engine, self.definition, self.cache = engine, definition, f"cache_{uuid.uuid4().hex[:8]}"
        self.load(tables)
        engine.execute(engine.dialect("create_table_as", self.cache, self.new_rows(lambda empty: empty)))

    def load(self, tables):
        tables = tables | {"moments": tables["moments"].assign(place=range(len(tables["moments"])))}
        self.inputs = Inputs({name: self.engine.load(name, table) for name, table in tables.items()})

    def new_rows(self, cache=None):
        return cache_query(
            self.definition, self.engine.dialect, self.inputs, cache or (lambda _: self.cache)
        ).sql

    def append(self, limit=""):
        """Returns how many rows were stored."""
        before = self.size()
        self.engine.execute(f"INSERT INTO {self.cache} SELECT * FROM ({self.new_rows()}) AS new_rows {limit}")
        return self.size() - before

    def size(self):
        return self.engine.query(f"SELECT COUNT(*) AS n FROM {self.cache}")[0][0].as_py()

    def read(self):
        return rows_of(
            self.engine, incremental_query(self.definition, self.engine.dialect, self.inputs, self.cache)
        )

    def check(self):
        rebuilt = rows_of(self.engine, feature_query(self.definition, self.engine.dialect, self.inputs))
        pd.testing.assert_frame_equal(self.read(), rebuilt, check_exact=True)


def changed(tables, random):
    """Returns the tables after one thing that happens to sources."""
    plays = tables["plays"].reset_index(drop=True)
    some = pd.Series(random.random(len(plays)) < 0.03)
    swapped = plays.assign(amount=plays.groupby("who", dropna=False)["amount"].transform(np.roll, 1))
    as_text = {name: table.astype({"who": "string"}) for name, table in tables.items()}
    changes = [
        {"plays": plays[~some]},
        {"plays": pd.concat([plays, plays[some].assign(kind="late")])},
        {"plays": plays.assign(amount=plays["amount"].mask(some, 0.1))},
        {
            "plays": plays.assign(
                happened=plays["happened"].mask(some, plays["happened"] - pd.Timedelta("1h"))
            )
        },
        {"plays": plays.assign(arrived=plays["arrived"].mask(some, plays["arrived"] + pd.Timedelta("48h")))},
        {"plays": plays.assign(who=plays["who"].mask(some, plays["who"].iloc[5]))},
        {"plays": swapped},
        {"plays": plays.assign(amount=plays["amount"].round().astype("Int64"))},
        as_text,
    ]
    return [tables | change for change in changes]


@pytest.mark.engines("duckdb", "postgres")
@pytest.mark.parametrize("settings", [{}, {"loaded_at": "arrived", "timezone": "America/New_York"}])
@pytest.mark.slow
def test_every_change_to_past_events_is_noticed(engine, settings):
    tables = random_tables(seed=13, cutoffs=25)
    columns = {name: column for name, column in COLUMNS.items() if "window" in column or not settings}
    warehouse = Warehouse(engine, define(columns, labels=LABELS, **settings), tables)
    for later in changed(tables, np.random.default_rng(0)):
        warehouse.load(later)
        warehouse.append()
        warehouse.check()


@pytest.mark.engines("duckdb", "postgres", "clickhouse")
def test_only_rows_that_see_a_change_are_stored_again(engine):
    tables = random_tables(seed=14, cutoffs=25)
    plays, moments = tables["plays"], tables["moments"].dropna().drop_duplicates()
    warehouse = Warehouse(engine, define({"spend": EVERYTHING["spend"]}), tables)
    complete = moments[moments["as_of"] <= plays["happened"].max()]
    assert (warehouse.size(), warehouse.append()) == (len(complete), 0)

    warehouse.load(tables | {"plays": plays[::100]})
    warehouse.append()
    warehouse.load(tables)
    assert warehouse.append() == 0

    when = pd.Timestamp("2024-10-30")
    warehouse.load(
        tables | {"plays": pd.concat([plays, plays[5:6].assign(who=1, happened=when, amount=1.0)])}
    )
    sees_it = (complete["who"] == 1) & (complete["as_of"] - when).between("1us", "168h")
    assert 0 < warehouse.append() == sees_it.sum()
    warehouse.check()


def test_killed_and_overlapping_builds_do_no_harm(duck):
    tables = random_tables(seed=15, cutoffs=25)
    warehouse = Warehouse(duck, define(COLUMNS | {"silence": EVERYTHING["silence"]}), tables)
    duck.execute(f"INSERT INTO {warehouse.cache} SELECT * FROM {warehouse.cache}")
    warehouse.load(tables | {"plays": tables["plays"][::2]})
    assert warehouse.append("LIMIT 7") == 7
    warehouse.check()


def test_cached_values_are_read_until_the_definition_changes(duck):
    warehouse = Warehouse(duck, define({"n": {"agg": "count", "of": "amount"}}), random_tables(seed=16))
    duck.execute(f"UPDATE {warehouse.cache} SET _slot_1 = -1")
    assert (warehouse.read()["n"] == -1).sum() >= warehouse.size() > 0
    warehouse.definition = define({"n": {"agg": "count", "of": "amount"}}, timezone="Asia/Tokyo")
    warehouse.check()
