"""Registries as earlier releases wrote them on DuckDB. Every later release must open them.

format_1.json has two versions that run as SQL, and format_1_python.json one that runs in Python. Both have
four tables and no plans. format_1_records.json adds the plans, the fitted rows and the definitions.
format_1_refit.json has a version that insitu chose and refitted, with the noise of its figures.
"""

import json
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import insitu
from insitu.training.choice.leaderboard import Leaderboard
from insitu.training.comparison import measure_on_holdout
from insitu.training.definitions import changed_features
from insitu.training.serving import load_scorer
from insitu.training.upkeep import bring_up_to_date
from tests.harness.releases import stored_under_sklearn_1_9
from tests.registry.shop import configure, held_out_by_hash, new_registry, plan, sales, source, stock, trained
from tests.registry.test_definitions import shop_tables
from tests.registry.test_lifecycle import KEY, served, versions
from tests.training.test_fitted_rows import md5, recorded
from tests.training.test_labels import customers

STORED, IN_PYTHON, WITH_RECORDS, REFITTED = (
    json.loads(Path(__file__).with_name(f"{name}.json").read_text())
    for name in ("format_1", "format_1_python", "format_1_records", "format_1_refit")
)


def restore(engine, stored, relation_of):
    with engine.connect() as connection:
        for name, table in stored["tables"].items():
            relation, places = relation_of(name), ", ".join("?" * len(table["rows"][0]))
            connection.execute(f"CREATE OR REPLACE TABLE {relation} ({table['columns']})")
            connection.executemany(f"INSERT INTO {relation} VALUES ({places})", table["rows"])


def restored(duck, stored):
    registry = new_registry(duck)
    restore(duck, stored, registry.relations.get)
    return registry


def test_a_registry_of_format_1_is_listed_scored_and_moved_with_no_ml_library(duck, new_project, monkeypatch):
    for module in ["sklearn", *(name for name in sys.modules if name.startswith("sklearn."))]:
        monkeypatch.setitem(sys.modules, module, None)
    shop = stock(new_project(duck))
    shop.load("store_weeks", STORED["input"])
    shop.write("insitu.yml", "models:\n  sales:\n    key: [store, week]\n    input: store_weeks\n")
    shop.insitu("generate")
    restore(shop.engine, STORED, lambda name: f"{shop.schema}.sales__{name}")
    first, second = STORED["predictions"]

    assert [(row["version"], row["champion"]) for row in versions(shop)] == [(first, False), (second, True)]
    assert shop.insitu("recompile").stdout == f"Compiled sales {second} again.\n"
    assert "is up to date" in shop.insitu("recompile", "sales").stdout
    shop.dbt("build", "--full-refresh")
    assert served(shop) == {second}
    scored = shop.table("sales__predictions", KEY)["prediction"].to_pylist()
    assert scored == pytest.approx(STORED["predictions"][second], rel=1e-9)

    shop.insitu("rollback", "sales")
    shop.insitu("pin", "sales")
    answers = insitu.load(shop.path / "ml/sales.json").predict(shop.table("store_weeks", KEY))
    assert list(answers["prediction"]) == pytest.approx(STORED["predictions"][first], rel=1e-9)


@pytest.mark.slow
def test_the_commands_that_fit_nothing_need_no_pandas():
    commands = ", ".join(
        f"insitu.cli.{name}" for name in ("accept", "copy", "promote", "recompile", "register", "rollback")
    )
    subprocess.run(
        [sys.executable, "-c", f"import sys; sys.modules['pandas'] = None; import {commands}"], check=True
    )


def test_the_training_node_brings_a_registry_of_format_1_up_to_date(duck, new_project):
    shop = stock(new_project(duck))
    configure(shop)
    restore(shop.engine, STORED, lambda name: f"{shop.schema}.sales__{name}")
    shop.dbt("run", "-s", "+sales__predictions", "sales__fitted_rows")

    assert served(shop) == {list(STORED["predictions"])[-1]}
    fitted = sales()[~held_out_by_hash(sales().store, sales().week)]
    found = shop.table("sales__fitted_rows").to_pandas().groupby("version").row_hash.agg(set).to_dict()
    assert found == {version: set(map(md5, fitted.store, fitted.week)) for version in STORED["predictions"]}


@stored_under_sklearn_1_9
def test_a_python_version_of_format_1_answers_and_gains_its_records(duck):
    registry, model = restored(duck, IN_PYTHON), {"runtime": "python", "key": ["store", "day"]}
    settings, champion = plan("logistic", model, target="band"), registry.history().champion
    rows = sales(weeks=20).assign(band=lambda rows: np.where(rows.weekly_sales < 280, "churned", "stayed"))
    answers = load_scorer(registry, champion, settings.serving).predict(rows.head(10))
    assert answers["probability"] == pytest.approx(IN_PYTHON["probabilities"])

    # Rows that are dated after it was registered cannot have been fitted on.
    later = rows.assign(day=rows.day + timedelta(days=3650))
    table = source(registry, pd.concat([rows, later]))
    assert (
        measure_on_holdout(
            registry, [load_scorer(registry, champion, settings.serving)], [champion], table, settings
        )[0].rows
        == 80
    )
    assert (
        "has 50 rows where it had 200"
        in bring_up_to_date(registry, settings.serving, {}, (source(registry, rows[:50]), settings))[-1]
    )
    assert bring_up_to_date(registry, settings.serving, {}, (table, settings))
    assert not bring_up_to_date(registry, settings.serving, {}, (table, settings))
    assert len(recorded(registry, champion.version)) == champion.training_rows
    assert [row.meaning for row in registry.definitions()] == ["stayed"]
    assert trained(registry, rows, function="logistic", target="band", model=model).positive == {
        "prediction": "stayed"
    }


@stored_under_sklearn_1_9
def test_stored_records_still_match_their_rows_and_definitions(duck):
    registry, rows = restored(duck, WITH_RECORDS), customers()[lambda rows: rows.week <= 12]
    model = {"runtime": "python", "key": ["store", "day"]}
    settings = plan(
        "logistic", model, shop_tables(), target="band", holdout={"time": "day", "since": "2020-02-01"}
    )
    stored = registry.history().versions
    models = [load_scorer(registry, version, settings.serving) for version in stored]

    for loaded, expected in zip(models, WITH_RECORDS["probabilities"], strict=True):
        assert loaded.predict(rows.head(5))["probability"] == pytest.approx(expected)
    # Both were fitted on the first ten weeks of the twelve.
    assert measure_on_holdout(registry, models, stored, source(registry, rows), settings)[0].rows == 20
    recorded_first = registry.definitions(stored[0].version)
    assert not changed_features(recorded_first, settings.feature_tables)
    assert changed_features(
        recorded_first, plan(upstream=shop_tables(visits={"agg": "tenure"})).feature_tables
    )


def test_a_stored_refit_is_still_measured_as_it_was_before(duck):
    registry, rows = restored(duck, REFITTED), sales(weeks=10)
    (version,) = registry.history().versions
    model, settings = registry.model(version.version), plan(holdout={"time": "week"})
    (measured,) = measure_on_holdout(registry, [model], [version], source(registry, rows), settings)
    rmse = registry.figures()[version.version]["rmse"]
    assert (measured.rows, measured.metrics["rmse"]) == (20, pytest.approx(rmse.value))
    assert rmse.low < rmse.value < rmse.high < rmse.baseline
    leaderboard = Leaderboard.among(version.parameters)
    assert leaderboard.winner.candidate.build(leaderboard.problem).fit(rows, rows.weekly_sales)
