"""Models too big for one statement, built by dbt under each engine's default settings. The data is synthetic.

The trees grow with the training rows. INSITU_LARGE_ROWS=20000 gives about 45,000 splits to each model.
"""

import os

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from sklearn.ensemble import ExtraTreesRegressor, RandomForestClassifier

import insitu
from insitu.sql.dialects import DIALECTS
from insitu.sql.program import lower

TRAINING_ROWS = int(os.environ.get("INSITU_LARGE_ROWS", 400))
CONFIG = """
models:
  many: {key: id, input: points, file: many.json, history: false}
  deep: {key: id, input: points, file: deep.json, history: false}
"""
# Athena's limit for a query, and BigQuery's for a view.
DOCUMENTED_BYTES = 256_000


def points(count, seed):
    values = np.random.default_rng(seed).normal(size=(count, 12)).round(2)
    return pd.DataFrame(values, columns=[f"f{index}" for index in range(12)])


@pytest.fixture(scope="module")
def estimators():
    rows = points(TRAINING_ROWS, 0)
    target = rows.f0 * rows.f1 + np.sin(rows.f2) + np.random.default_rng(1).normal(size=len(rows))
    many = ExtraTreesRegressor(1000, max_depth=6, max_features=1, random_state=0).fit(rows, target)
    deep = RandomForestClassifier(100, max_depth=12, max_features=1, random_state=0).fit(rows, target > 0)
    assert {tree.get_depth() for tree in many} == {6}
    assert {tree.get_depth() for tree in deep} == {12}
    return {"many": many, "deep": deep}


@pytest.fixture(scope="module")
def generated(estimators, duck, new_project):
    """One project, to which each engine adds its own target."""
    project = new_project(duck)
    for name, estimator in estimators.items():
        insitu.compile(estimator, sample=points(TRAINING_ROWS, 0)).save(project.path / f"{name}.json")
    project.write("insitu.yml", CONFIG)
    project.load("points", points(1, 2).assign(id=0))
    return project


@pytest.mark.extended("spark")
def test_they_build_and_are_exact(generated, estimators, engine):
    rows = points(200, 2)
    generated.add_target(engine.name, engine)
    generated.load("points", rows.assign(id=rows.index))
    generated.write("insitu.yml", f"{CONFIG}engines: {engine.name}")
    generated.insitu("generate")
    generated.dbt("run", "--select", "many__predictions", "deep__predictions", "--target", engine.name)

    many, deep = (generated.table(f"{name}__predictions", "id", engine.name) for name in estimators)
    np.testing.assert_allclose(many["prediction"], estimators["many"].predict(rows), rtol=1e-12, atol=1e-12)
    np.testing.assert_allclose(deep["probability"], estimators["deep"].predict_proba(rows)[:, 1], rtol=1e-12)
    assert deep["prediction"].to_pylist() == estimators["deep"].predict(rows).tolist()


@pytest.mark.engines("postgres")
@pytest.mark.extended
def test_stages_that_are_only_for_speed_need_no_table(generated, estimators, engine, new_project):
    model, rows = insitu.load(generated.path / "many.json"), points(20, 2)
    assert len(lower(model.graph, engine.dialect).stages) > 1
    project = new_project(engine)
    project.load("points", rows.assign(id=rows.index))
    model.save(project.path / "many.json")
    entry = "key: id, input: points, file: many.json, history: false, materialized: view"
    project.write("insitu.yml", f"models: {{many: {{{entry}}}}}")
    project.insitu("generate")
    project.dbt("run", "--select", "many__predictions")
    results = [project.table("many__predictions", "id")]
    engine.load("read_only", rows)
    engine.execute("SET default_transaction_read_only = on")
    try:
        results += [
            model.score(engine.connection, "read_only"),
            engine.query(model.sql("read_only", "postgres")),
        ]
    finally:
        engine.execute("RESET default_transaction_read_only")
    for result in results:
        np.testing.assert_allclose(
            result["prediction"], estimators["many"].predict(rows), rtol=1e-12, atol=1e-12
        )


@pytest.mark.engines("clickhouse", "spark")
@pytest.mark.extended("spark")
def test_a_registered_model_is_walked_as_arrays_and_is_exact(engine, new_project):
    rows = points(6000, 0).mask(lambda frame: frame > 2)
    rows["f0"] = pd.Categorical(pd.cut(rows.f0, 9, labels=list("abcdefghi")), ordered=False)
    booster = LGBMRegressor(n_estimators=16, num_leaves=500, min_child_samples=2, verbose=-1)
    booster.fit(rows, np.sin(rows.f0.cat.codes * rows.f1.fillna(5)))
    model, scored = insitu.compile(booster, sample=rows), rows.head(300)
    assert "place_" in lower(model.graph, engine.dialect).ctes()

    project = new_project(engine)
    model.save(project.path / "deep.json")
    project.write("insitu.yml", "models: {deep: {key: id, input: points, history: false}}")
    project.load("points", scored.assign(id=scored.index, f0=scored.f0.astype(object)))
    project.insitu("generate")
    project.insitu("register", "deep", "deep.json", "--promote")
    project.dbt("run", "--select", "deep__predictions")
    predictions = project.table("deep__predictions", "id")["prediction"]
    np.testing.assert_allclose(predictions, booster.predict(scored), rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("dialect", ["trino", "bigquery"])
def test_their_statements_fit_the_hosted_limits(generated, dialect):
    for name in ("many", "deep"):
        stages = lower(insitu.load(generated.path / f"{name}.json").graph, DIALECTS[dialect]).stages
        assert len(stages) > 1
        lengths = [sum(len(cte.sql("kept_1, ").encode()) for cte in stage) for stage in stages]
        assert max(lengths) < DOCUMENTED_BYTES - 10_000
