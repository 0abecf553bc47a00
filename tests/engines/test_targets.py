"""The dbt target picks the dialect: one generated project serves every warehouse."""

import re

import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor

import insitu
from tests.engines.shop import customers, generate_churn


@pytest.mark.engines("postgres", "clickhouse", "spark", "trino", "snowflake")
@pytest.mark.extended("spark")
def test_a_project_built_on_duckdb_builds_elsewhere_unchanged(engine, duck, new_project):
    project = new_project(duck)
    project.add_target("prod", engine)
    labels, probabilities = generate_churn(project)
    for target in ("dev", "prod"):
        run = project.dbt("build", "--select", "+churn__history", "--target", target)
        assert run.statuses["churn__parity"] == "pass"
        # Not `*`: fakesnow's HASH is unsigned, and it cannot send `input_hash` back.
        answers = "SELECT prediction, probability FROM {schema}.churn__%s ORDER BY id"
        scored = project.query(answers % "predictions", target)
        assert scored["prediction"].to_pylist() == labels
        np.testing.assert_allclose(scored["probability"], probabilities, rtol=1e-12)
        assert project.table("churn__rejected", target=target)["id"].to_pylist() == [len(customers())]
        assert project.query(answers % "history", target).to_pydict() == scored.to_pydict()
    project.insitu("generate", "--check")


@pytest.mark.engines("spark")
def test_spark_scores_each_partition_where_it_lies(engine):
    rows = customers().dropna()[["Monthly Spend"]]
    forest = RandomForestRegressor(20, max_depth=3, random_state=0).fit(rows, rows.index)
    sql = insitu.compile(forest).sql(engine.load("spends", rows), dialect="spark")
    plan = engine.query(f"EXPLAIN FORMATTED {sql}")["plan"][0].as_py()
    # A shuffle, a Python UDF or a collect would each be an operator of its own.
    operators = set(re.findall(r"(?m)^\(\d+\) (\w+)", plan))
    assert operators - {"Generate"} == {"Scan", "ColumnarToRow", "Project"}  # Generate works row by row
