"""`Model.score` with the native runtime, against each library's own answer. The data is synthetic."""

import sqlite3
import uuid
import venv

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from catboost import CatBoostClassifier, CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    GradientBoostingClassifier,
    HistGradientBoostingRegressor,
    IsolationForest,
    RandomForestClassifier,
    RandomForestRegressor,
    StackingRegressor,
)
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBClassifier, XGBRegressor

import insitu
from insitu.errors import InsituError
from insitu.model import Model
from insitu.model.verification import compare
from insitu.native import loops
from insitu.native.division import divide
from insitu.native.sums import EnsembleSums
from tests.compiler.graphs import random_graph
from tests.onboarding.pages import blocks, sections

QUIET = {"verbose": False, "allow_writing_files": False, "thread_count": 1}


def shoppers(count=600, seed=0):
    """`fine` has values that float32 cannot tell apart, and `spend` has gaps."""
    random = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {
            "age": random.integers(18, 80, count).astype(float),
            "spend": np.where(random.random(count) < 0.1, np.nan, random.gamma(2, 30, count).round()),
            "fine": 1 + random.integers(0, 9, count) * 1e-12,
            "city": pd.Categorical(random.choice(list("abcdefghijkl"), count)),
        }
    )
    value = rows.age / 20 + rows.spend.fillna(150) / 40 + rows.city.cat.codes % 3 + (rows.fine - 1) * 3e11
    return rows, value + random.normal(size=count)


def encoded(estimator):
    steps = (StandardScaler(), ["age", "spend"]), (OneHotEncoder(), ["city"])
    return make_pipeline(make_column_transformer(*steps, sparse_threshold=0), estimator)


# Each with its number of classes, and the library whose loop should score it.
CASES = {
    "xgboost": (lambda: encoded(XGBClassifier(n_estimators=20)), 2, "xgboost"),
    "xgboost, categories": (lambda: XGBClassifier(n_estimators=8, enable_categorical=True), 3, "xgboost"),
    "xgboost, dart": (
        lambda: encoded(XGBRegressor(n_estimators=8, booster="dart", rate_drop=0.3)),
        0,
        "xgboost",
    ),
    "lightgbm": (lambda: LGBMRegressor(n_estimators=20, min_data_per_group=5, verbose=-1), 0, "sklearn"),
    "lightgbm, classes": (lambda: encoded(LGBMClassifier(n_estimators=5, verbose=-1)), 3, "sklearn"),
    "catboost": (lambda: encoded(CatBoostClassifier(20, **QUIET)), 3, "catboost"),
    "catboost, categories": (lambda: CatBoostRegressor(20, cat_features=["city"], **QUIET), 0, "catboost"),
    "forest": (lambda: encoded(RandomForestClassifier(10, random_state=0)), 3, "sklearn"),
    "histograms": (lambda: HistGradientBoostingRegressor(max_iter=10), 0, "sklearn"),
    "calibrated": (
        lambda: encoded(CalibratedClassifierCV(RandomForestClassifier(4, random_state=0), cv=2)),
        2,
        "sklearn",
    ),
    "stacked": (
        lambda: encoded(
            StackingRegressor(
                [("first", RandomForestRegressor(4))], RandomForestRegressor(3, max_depth=3), cv=2
            )
        ),
        0,
        "sklearn",
    ),
    "outliers": (lambda: encoded(IsolationForest(n_estimators=10)), 0, "sklearn"),
}


def fitted(case):
    build, classes, _ = CASES[case]
    rows, value = shoppers()
    return insitu.compile(
        build().fit(rows, pd.qcut(value, classes, labels=False) if classes else value), rows
    )


def scored_on_duckdb(model, rows):
    with duckdb.connect(config={"threads": 2}) as connection:
        connection.register("shoppers", rows)
        return model.score(connection, "shoppers", runtime="native")


def assert_same(model, rows, found):
    actual = {output.name: np.array(found[output.name].to_pylist(), object) for output in model.outputs}
    check = compare(model.expected(rows)[0], actual, model.tolerance)
    assert check.ok and check.rows == found.num_rows, str(check)


@pytest.mark.parametrize("case", CASES)
def test_each_kind_of_ensemble_gives_the_librarys_answers(case):
    model, rows = fitted(case), shoppers(seed=1)[0]
    assert model.expected(rows)[1] == "the library"
    chosen = map(loops.library_for, EnsembleSums.of(divide(model.graph)).ensembles)
    assert set(chosen) == {getattr(loops, CASES[case][2])}
    assert_same(model, rows, scored_on_duckdb(model, rows))


@pytest.mark.parametrize("case", ["xgboost, categories", "catboost"])
def test_scikit_learns_loop_stands_in_where_a_library_is_not_installed(case, monkeypatch):
    model, rows = fitted(case), shoppers(seed=1)[0]
    monkeypatch.setattr(loops, "find_spec", lambda name: name == "sklearn")
    assert_same(model, rows, scored_on_duckdb(model, rows))
    monkeypatch.setattr(loops, "find_spec", lambda name: None)
    with pytest.raises(InsituError, match="pip install scikit-learn"):
        scored_on_duckdb(model, rows)


@pytest.mark.parametrize("seed", range(12))
def test_random_graphs_agree_with_the_evaluator_on_their_thresholds(seed):
    graph, table = random_graph(seed)
    model = Model(graph, "regression", "")
    rows = pa.table({name: table.objects(name) for name in table.names})
    assert_same(model, rows, scored_on_duckdb(model, rows))


@pytest.mark.engines("duckdb", "spark")
def test_a_table_is_filled_and_rejected_rows_get_no_score(engine):
    connection = getattr(engine, "session", None) or engine.connection
    rows, value = shoppers()
    rows, name = rows.fillna({"spend": 0}).astype({"city": str}), f"t{uuid.uuid4().hex[:10]}"
    pipeline = encoded(GradientBoostingClassifier(n_estimators=8)).fit(
        rows, np.where(value > 6, "it's", "no")
    )
    model = insitu.compile(pipeline, rows)
    given = rows.assign(id=range(len(rows)), age=rows.age.astype(str))
    given.loc[0, "age"], given.loc[1, "spend"], given.loc[2, "city"] = "old", np.nan, "new"
    engine.load(name, given)

    model.score(connection, name, into=f"{name}_scores", keep="id", runtime="native")
    found = engine.query(f"SELECT * FROM {name}_scores").sort_by("id")
    assert found["prediction"].to_pylist() == [None] * 3 + pipeline.predict(rows[3:]).tolist()
    np.testing.assert_allclose(found["probability"][3:], pipeline.predict_proba(rows[3:])[:, 1], rtol=1e-9)
    assert found["probability"].null_count == 3 and "insitu_mapped" not in str(engine.query("SHOW TABLES"))

    engine.execute(f"CREATE VIEW {name}_none AS SELECT * FROM {name} WHERE id < 0")
    assert model.score(connection, f"{name}_none", keep="id", runtime="native").shape == (0, 3)


@pytest.mark.engines("spark")
def test_workers_that_lack_a_package_are_named_as_the_cause(engine, tmp_path, monkeypatch):
    venv.create(tmp_path)
    monkeypatch.setattr(engine.session.sparkContext, "pythonExec", str(tmp_path / "bin/python"))
    engine.load(name := f"t{uuid.uuid4().hex[:10]}", shoppers()[0].astype({"city": str}))
    with pytest.raises(InsituError, match=r"workers cannot import pyarrow\. .* PYSPARK_PYTHON"):
        fitted("forest").score(engine.session, name, runtime="native")


def test_kept_columns_keep_duckdbs_own_types_and_their_order():
    connection, model, rows = duckdb.connect(), fitted("forest"), shoppers()[0]
    connection.register("shoppers", rows)
    own = "uuid() AS token, CAST(-12345678901234567890123 AS HUGEINT) AS large, [age] AS ages, now() AS seen"
    own += f", TIMETZ '12:00:00+02' AS noon, [BIT '101'] AS bits, UHUGEINT '{2**128 - 1}' AS largest"
    connection.execute(f"CREATE TABLE wide AS SELECT *, {own} FROM shoppers")
    keep = ["token", "large", "ages", "seen", "city", "noon", "bits", "largest"]
    model.score(connection, "wide", into="scores", keep=keep, runtime="native")
    before, after = (connection.table(name).select(*keep) for name in ("wide", "scores"))
    assert after.types == before.types
    as_text = "CAST(COLUMNS(*) AS VARCHAR)"
    assert after.project(as_text).fetchall() == before.project(as_text).fetchall()


def test_intervals_are_computed_from_the_loops_sums():
    (rows, value), new = shoppers(seed=1), shoppers(seed=2)[0]
    model = fitted("lightgbm").with_intervals(rows, value)
    assert_same(model, new, scored_on_duckdb(model, new))


def test_a_model_with_no_trees_is_scored_in_sql_and_other_engines_are_refused():
    rows, value = shoppers()
    model = insitu.compile(Ridge().fit(rows[["age"]], value))
    assert_same(model, rows[["age"]], scored_on_duckdb(model, rows))
    connection = sqlite3.connect(":memory:")
    with pytest.raises(InsituError, match=r"postgres runs no Python\. Leave `runtime` out"):
        model.score(connection, "shoppers", dialect="postgres", runtime="native")
    with pytest.raises(InsituError, match="not 'python'"):
        model.score(connection, "shoppers", dialect="postgres", runtime="python")


@pytest.mark.extended
def test_the_manuals_example_prints_what_it_shows(capsys):
    (_, code), (_, shown) = blocks(sections("docs/runtimes.md")[""])
    exec(code, {})
    assert capsys.readouterr().out == shown
