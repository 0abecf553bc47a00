"""`runtime: native` through dbt, against the library's own answers. The data is synthetic."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from xgboost import XGBClassifier

import insitu
from insitu.errors import InsituError
from insitu.native.sums import EnsembleSums
from insitu.scoring.runtimes import native
from tests.registry.shop import ESTIMATORS, configure, new_registry, sales, stock, trained
from tests.registry.test_format import restore
from tests.registry.test_lifecycle import KEY, served, versions

# With no bootstrap, the order in which training reads the rows does not matter.
SOURCE = ESTIMATORS.replace("max_depth=depth,", "max_depth=depth, bootstrap=False, max_features=2,")
CODE = {}
exec(SOURCE, CODE)
FEATURES = ["region", "price", "visits"]
FROM_FILE = (
    "models: {sales: {key: [store, week], input: store_weeks, file: sales.json, guards: {max_rejected: 1}%s}}"
)
NATIVE = ", runtime: native"
TRACED = """\
from sklearn.ensemble import GradientBoostingClassifier

def prepare(rows):
    return rows[["price", "visits"]].assign(month=rows.day.dt.month)

def build():
    return GradientBoostingClassifier(n_estimators=20, max_depth=2, random_state=0)
"""


@pytest.fixture
def looped(monkeypatch):
    """The number of rows in each batch that a loop has scored."""
    counts, original = [], EnsembleSums.__call__

    def counting(function, rows, threads=1):
        counts.append(rows.num_rows)
        return original(function, rows, threads)

    monkeypatch.setattr(EnsembleSums, "__call__", counting)
    return counts


def with_a_file(project, trees=8):
    rows = sales()
    pipeline = make_pipeline(CODE["columns"]("price", "visits"), XGBClassifier(n_estimators=trees))
    insitu.compile(pipeline.fit(rows[FEATURES], rows.band == "high"), rows[FEATURES]).save(
        project.path / "sales.json"
    )
    stock(project).write("insitu.yml", FROM_FILE % NATIVE)
    return pipeline


def test_a_file_is_scored_guarded_and_recorded_and_only_new_rows_are_scored_again(duck, new_project, looped):
    shop, rows = new_project(duck), sales(weeks=4, seed=1)
    pipeline = with_a_file(shop)
    rows.loc[0, "region"], rows.loc[1, "price"] = "east", None
    rows.loc[3, FEATURES] = rows.loc[2, FEATURES]
    shop.load("store_weeks", rows)
    shop.insitu("generate")
    assert shop.dbt("build").nodes["sales__parity"].status == "pass"

    def assert_scored():
        found = shop.table("sales__predictions", KEY)
        np.testing.assert_allclose(found["probability"], pipeline.predict_proba(rows[1:])[:, 1], rtol=1e-5)
        assert found["prediction"].to_pylist() == pipeline.predict(rows[1:]).astype(bool).tolist()

    assert_scored()
    assert shop.table("sales__rejected")["reason"].to_pylist() == ["region has a level not seen in training"]
    assert shop.table("sales__history").num_rows == len(rows) - 1

    looped.clear()
    rows.loc[5:6, "visits"] += 200
    shop.load("store_weeks", rows)
    assert "has no answer in the __computed" in shop.dbt("run", "-s", "sales__predictions", check=False).log
    shop.dbt("run", "-s", "+sales__predictions")
    assert_scored()
    assert looped == [2] and "insitu_stage" not in str(shop.query("SHOW ALL TABLES")["name"].to_pylist())

    with_a_file(shop, trees=3)
    log = shop.dbt("run", "-s", "sales__computed", check=False).log
    assert "Run `insitu generate`" in log and "Traceback" not in log


@pytest.mark.extended
def test_an_input_that_differs_at_each_read_is_scored_as_the_build_read_it(duck, new_project):
    shop = new_project(duck)
    pipeline = with_a_file(shop)
    shop.write(
        "models/live.sql", "SELECT * REPLACE (price + random() AS price) FROM {{ ref('store_weeks') }}"
    )
    shop.write("insitu.yml", (FROM_FILE % NATIVE).replace("store_weeks", "live"))
    shop.insitu("generate")
    shop.dbt("run", "-s", "+sales__predictions")
    shop.dbt("build", "-s", "+sales__history")
    recorded = shop.table("sales__history").to_pandas().query("dbt_valid_to.isna()")
    assert len(recorded) == 40
    np.testing.assert_allclose(recorded.probability, pipeline.predict_proba(recorded)[:, 1], rtol=1e-5)


@pytest.mark.extended
def test_the_parity_test_fails_for_a_loop_that_adds_up_wrongly(duck, new_project, monkeypatch):
    shop, original = new_project(duck), EnsembleSums.__call__
    with_a_file(shop)
    shop.insitu("generate")
    monkeypatch.setattr(EnsembleSums, "__call__", lambda *given: [each[::-1] for each in original(*given)])
    nodes = shop.dbt("build", "-s", "+sales__predictions", check=False).nodes
    assert (nodes["sales__parity"].status, nodes["sales__predictions"].status) == ("fail", "skipped")


@pytest.mark.extended
def test_a_version_changes_its_runtime_with_no_training_and_serves_beside_a_challenger(duck, new_project):
    shop, history, rows = stock(new_project(duck)), sales(), sales(weeks=4, seed=1)
    shop.write("ml/sales.py", SOURCE)
    holdout, settings = "holdout: {time: day, since: 2021-01-01}", "shadow: true\nreasons: 2\nruntime: "
    configure(shop, holdout, settings + "sql", "forest")
    shop.dbt("run", "-s", "+sales__predictions")
    configure(shop, holdout, settings + "native", "forest")
    nodes = shop.dbt("build", "--full-refresh").nodes
    assert [nodes[f"sales__{node}"].message for node in ("training", "computed")] == [
        "RECOMPILED",
        "COMPUTED",
    ]
    expected = CODE["forest"]().fit(history, history.weekly_sales).predict(rows)
    np.testing.assert_allclose(shop.table("sales__predictions", KEY)["prediction"], expected, rtol=1e-9)
    assert shop.table("sales__reasons").num_rows == len(rows)
    shop.insitu("verify", "sales")

    shop.load("store_history", history := sales(seed=2))
    shop.dbt("run", "-s", "+sales__predictions", "sales__shadow", "--vars", "{insitu_train: true}")
    first, second = (row["version"] for row in versions(shop))
    assert (served(shop), served(shop, "sales__shadow")) == ({first}, {second})
    expected = CODE["forest"]().fit(history, history.weekly_sales).predict(rows)
    np.testing.assert_allclose(shop.table("sales__shadow", KEY)["prediction"], expected, rtol=1e-9)
    shop.insitu("promote", "sales", second)
    for runtime in ("native", "sql"):
        configure(shop, holdout, settings + runtime, "forest")
        shop.dbt("run", "-s", "+sales__predictions", "--full-refresh")
        np.testing.assert_allclose(shop.table("sales__predictions", KEY)["prediction"], expected, rtol=1e-9)
    assert len(versions(shop)) == 2


def test_a_stored_plan_and_its_stored_answers_still_score(duck, new_project, looped):
    """format_1_native.json has a registry with a native plan, and its `__computed`."""
    stored = json.loads(Path(__file__).with_name("format_1_native.json").read_text())
    shop = stock(new_project(duck))
    shop.write("insitu.yml", "models: {sales: {key: [store, week], input: store_weeks, runtime: native}}")
    shop.insitu("generate")
    restore(shop.engine, stored, lambda name: f"{shop.schema}.sales__{name}")
    for flags in ([], ["--full-refresh"]):
        shop.dbt("run", "-s", "+sales__predictions", *flags)
        assert shop.table("sales__predictions", KEY)["prediction"].to_pylist() == stored["predictions"]
        assert bool(looped) == bool(flags)


def test_a_version_is_checked_through_its_loop_before_it_is_registered(duck, monkeypatch):
    registry, original = new_registry(duck), EnsembleSums.__call__
    with monkeypatch.context() as patched:
        patched.setattr(EnsembleSums, "__call__", lambda *given: [each[::-1] for each in original(*given)])
        with pytest.raises(InsituError, match="Nothing was registered"):
            trained(registry, function="forest", model={"runtime": "native"})
    trained(registry, function="forest", model={"runtime": "native"})
    (version,) = registry.history().versions
    assert version.runtime == "sql" and version.verified_rows == version.holdout_rows > 0


@pytest.mark.parametrize(
    ("engine_name", "remedy"),
    [
        ("postgres", "Take `runtime` out"),
        ("spark", 'model.score(spark, ..., runtime="native")'),
        ("snowflake", "insitu register sales sales.json"),
    ],
)
def test_generate_refuses_an_engine_that_cannot_run_it(duck, new_project, engine_name, remedy):
    shop = new_project(duck)
    with_a_file(shop, trees=2)
    shop.write("insitu.yml", f"engines: [{engine_name}]\n{FROM_FILE % NATIVE}")
    result = shop.insitu("generate", check=False)
    assert result.exit_code == 1 and remedy in result.output and not (shop.path / "models/insitu").exists()


def test_generate_and_train_say_when_it_would_pay(duck, new_project, monkeypatch):
    shop = new_project(duck)
    with_a_file(shop)
    shop.write("insitu.yml", FROM_FILE % "")
    assert "native" not in shop.insitu("generate").output
    monkeypatch.setattr(native, "_PAYS_FROM_SPLITS", 10)
    assert "On duckdb, trees this large score a large table faster" in shop.insitu("generate").output
    assert "faster with `runtime: native`" in str(trained(new_registry(duck), function="forest"))
    shop.write("insitu.yml", FROM_FILE % NATIVE)
    assert json.loads(shop.insitu("generate", "--json").stdout)["models"]["sales"]["native_would_pay"] == []


@pytest.mark.extended
def test_traced_code_a_time_a_threshold_and_another_positive_class_go_through_it(duck, new_project):
    shop, history, rows = stock(new_project(duck)), sales(), sales(weeks=4, seed=1)
    shop.write("ml/sales.py", TRACED)
    shop.load(
        "store_history",
        history := history.assign(day=pd.to_datetime(history.day), band=history.band == "low"),
    )
    shop.load("store_weeks", rows := rows.assign(day=pd.to_datetime(rows.day)))
    train = "holdout: {time: week, since: 50}\nprepare: ml/sales.py:prepare\nfeatures: [day, price, visits]"
    configure(shop, train, "runtime: native\npositive: false\nthreshold: 0.6", target="band")
    assert shop.dbt("build", "-s", "+sales__predictions").nodes["sales__computed"].message == "COMPUTED"
    exec(TRACED, code := {})
    fitted = code["build"]().fit(code["prepare"](history), history.band)
    expected, found = fitted.predict_proba(code["prepare"](rows))[:, 0], shop.table("sales__predictions", KEY)
    np.testing.assert_allclose(found["probability"], expected, rtol=1e-9)
    assert found["prediction"].to_pylist() == (expected < 0.6).tolist()
