"""The record of fitted rows, and the comparisons that rely on it. All the data is synthetic."""

import hashlib
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from sklearn.linear_model import LinearRegression

from insitu.errors import InsituError
from insitu.sql.row_identity import fitted_among
from insitu.training.adopt import adopt, from_registry
from insitu.training.comparison import measure_on_holdout
from insitu.training.estimator import Code
from insitu.training.input_table import InputTable
from insitu.training.settings import Policy, Serving
from insitu.training.train import train
from tests.registry.shop import (
    ESTIMATORS,
    EngineConnection,
    another_run,
    held_out_by_hash,
    new_registry,
    plan,
    sales,
    session_zone,
    source,
    trained,
)
from tests.registry.test_store import DiesAfter, Killed


def md5(*parts):
    return hashlib.md5("|".join(map(str, parts)).encode()).hexdigest()


def recorded(registry, version, unit="row"):
    return {row.row_hash for row in registry.fitted_rows(version).copied if row.unit == unit}


def compared(registry, rows, **settings):
    versions = registry.history().versions
    models = [registry.model(version.version) for version in versions]
    return measure_on_holdout(registry, models, versions, source(registry, rows), plan(**settings))


@pytest.mark.parametrize("zone", ["UTC", "America/Los_Angeles"])
def test_a_rows_identity_outlasts_a_change_of_type_or_zone(engine, zone):
    midnight = datetime(2024, 3, 10)
    columns = {
        "small": pa.array([7], pa.int32()),
        "large": [7],
        "words": ["7"],
        "fixed": pa.array([Decimal("7.00")], pa.decimal128(9, 2)),
        "floating": [7.0],
        "dated": [midnight.date()],
        "zoned": [midnight.replace(tzinfo=UTC)],
        "flag": [True],
        "half": pa.array([Decimal("1.50")], pa.decimal128(9, 2)),
    }
    # Spark's TIMESTAMP always has a zone.
    columns["plain"] = columns["zoned"] if engine.name == "spark" else [midnight]
    table = InputTable(EngineConnection(engine), "keys", engine.load("identity_keys", columns))
    with session_zone(engine, zone):
        hashes = (f"{table.row_hash([name])} AS hash_of_{name}" for name in columns)
        found = dict(zip(columns, table.first_row(table.selecting([], *hashes)), strict=True))
    assert found == {
        **dict.fromkeys(["small", "large", "words", "fixed", "floating"], md5(7)),
        **dict.fromkeys(["dated", "plain", "zoned"], md5(1710028800000000)),
        "flag": md5("true"),
        "half": md5("1.5E0" if engine.name == "trino" else 1.5),  # A fraction is as the engine prints it.
    }


def test_a_version_records_its_rows_and_their_groups_as_hashes(engine):
    registry, rows = new_registry(engine), sales(weeks=20)
    version = trained(registry, rows).version

    fitted = rows[~held_out_by_hash(rows.week)]
    assert recorded(registry, version) == set(map(md5, fitted.store, fitted.week))
    assert recorded(registry, version, "group") == set(map(md5, fitted.week))

    # A new store in a fitted week is a near copy. A new week is not.
    week = int(fitted.week.iloc[0])
    scored = source(registry, {"Week": [week, week, 999], "store": ["1", "77", "1"]})
    texts = {name: scored.key_text(name) for name in ("Week", "store")}
    among = fitted_among(
        f"{scored.relation} AS insitu_table", texts, registry.relations["fitted_rows"], engine.dialect
    )
    found = engine.query(among).to_pylist()
    assert {tuple(row.values()) for row in found} == {(version, md5(1, week)), (version, md5(77, week))}
    assert [each.rows for each in compared(registry, rows)] == [len(rows) - len(fitted)]


def test_training_the_same_model_again_adds_no_rows(duck):
    registry = new_registry(duck)
    version = trained(registry).version
    before = len(registry.fitted_rows(version).copied)
    trained(registry)
    assert len(registry.fitted_rows(version).copied) == before


def test_the_record_is_whole_wherever_the_run_is_killed(duck):
    rows, seen = sales(weeks=20), set()
    fitted = rows[~held_out_by_hash(rows.week)]
    for statements in range(1, 9):
        registry = new_registry(duck)
        with suppress(Killed):
            trained(another_run(registry, DiesAfter(duck, statements)), rows)
        seen.add(len(registry.history().versions))
        if not registry.history().versions:
            trained(registry, rows)
        assert recorded(registry, registry.history().champion.version) == set(
            map(md5, fitted.store, fitted.week)
        )
    assert seen == {0, 1}


@pytest.mark.engines("duckdb", "postgres", "clickhouse")
@pytest.mark.parametrize(
    ("before", "today", "expected"),
    [
        ({"time": "week", "since": 55}, {"time": "week", "since": 40}, lambda rows: rows.week >= 55),
        ({"time": "day", "since": "2021-01-22"}, {"time": "day", "gap": "21d"}, lambda rows: rows.week >= 57),
        ({"by": "week", "fraction": 0.1}, {}, lambda rows: held_out_by_hash(rows.week, share=0.1)),
        ({"by": "week"}, {"column": "part"}, lambda rows: held_out_by_hash(rows.week) & rows.part),
    ],
)
def test_versions_are_compared_on_rows_that_neither_was_fitted_on(engine, before, today, expected):
    registry, rows = new_registry(engine), sales().assign(part=lambda rows: rows.store > 7)
    first = trained(registry, rows, holdout=before).version
    trained(registry, rows, function="better", holdout=today)

    unseen = rows[expected(rows)]
    errors = (
        registry.model(registry.measured_version(first)).predict(unseen)["prediction"] - unseen.weekly_sales
    )
    measured = compared(registry, rows, holdout=today)
    assert [each.rows for each in measured] == [len(unseen)] * 2
    assert measured[0].metrics["mae"] == pytest.approx(np.abs(errors).mean())


def test_a_champion_that_saw_near_copies_of_every_held_out_row_is_not_judged_on_them(duck):
    registry = new_registry(duck)
    trained(registry, holdout={"by": ["store", "week"]})
    outcome = trained(registry, function="better", model={"promote": {"best": "rmse"}})
    assert not outcome.champion and "near copy" in outcome.reason


def test_a_renamed_key_still_tells_the_fitted_rows(duck):
    registry, rows = new_registry(duck), sales()
    trained(registry, rows, holdout={"time": "week", "since": 55})
    renamed = {"model": {"key": ["shop", "week"]}, "holdout": {"time": "week", "since": 40}}
    assert compared(registry, rows.rename(columns={"store": "shop"}), **renamed)[0].rows == 60
    with pytest.raises(InsituError, match="no column 'store'"):
        compared(registry, rows.drop(columns="store"), holdout=renamed["holdout"])


def test_a_key_that_repeats_over_time_leaves_its_later_rows_to_judge(duck):
    registry, settings = new_registry(duck), {"model": {"key": "store"}, "holdout": {"time": "day"}}
    trained(registry, **settings)
    assert compared(registry, sales(), **settings)[0].rows == 120


def test_a_fitted_row_whose_time_moves_on_spoils_no_other_row(duck):
    registry, rows = new_registry(duck), sales().assign(id=range(600))
    settings = {"model": {"key": "id"}, "holdout": {"time": "week", "since": 50}}
    trained(registry, rows, **settings)
    rows.loc[0, "week"] = 61
    assert compared(registry, rows, **settings)[0].rows == 110


def test_a_table_that_loses_rows_during_training_registers_nothing(duck, monkeypatch):
    registry = new_registry(duck)
    table, fit = source(registry, sales()), LinearRegression.fit

    def fit_and_truncate(*arguments):
        duck.execute(f"DELETE FROM {table.relation} WHERE store > 5")
        return fit(*arguments)

    monkeypatch.setattr(LinearRegression, "fit", fit_and_truncate)
    with pytest.raises(InsituError, match="lost rows during training"):
        train(registry, table, plan(), Code(ESTIMATORS))
    assert not registry.history().versions


def test_a_copy_takes_its_record_along(duck):
    here, there = new_registry(duck), new_registry(duck)
    version = trained(here).version
    adopt(there, from_registry(here, version, Serving(), None), None, Serving(), Policy())
    assert recorded(there, version) == recorded(here, version) != set()
