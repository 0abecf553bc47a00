"""A build reads its input once, and a run of single nodes never takes an earlier build's rows for today's."""

import pytest

from tests.harness.dbt2 import on_dbt
from tests.project.shop import assert_scored, customers, fitted

pytestmark = pytest.mark.engines("duckdb", "postgres")


@pytest.mark.parametrize("major", [1, 2])
def test_a_view_is_computed_once_in_a_build_and_afresh_by_a_node_that_runs_alone(project, major):
    if major == 2 and project.engine.name != "duckdb":
        pytest.skip("dbt 2 is tested on DuckDB")
    pipeline, table = fitted(project, unknown="ignore"), customers()
    table.loc[0, "plan"] = "gold"
    project.load("loaded", table)
    project.execute("CREATE SEQUENCE {schema}.reads")
    counting = "SELECT * FROM {{ ref('loaded') }} WHERE nextval('{{ target.schema }}.reads') > 0"
    project.write("models/customers.sql", counting)
    project.write("insitu.yml", "models: {churn: {key: id, input: customers, file: ml/churn.json}}")
    project.insitu("generate")

    def rows_read():
        return project.query("SELECT nextval('{schema}.reads') AS n")["n"][0].as_py()

    with on_dbt(major):
        for _ in range(2):
            before = rows_read()
            run = project.dbt("build")
            assert rows_read() - before - 1 == len(table)
            assert run.nodes["churn__accepted_values"].failures == 1
        assert len(project.table("churn__history")) == len(table)

        project.execute("UPDATE {schema}.loaded SET spend = spend + 30, plan = 'gold' WHERE id < 50")
        table.loc[:49, "plan"], table.loc[:49, "spend"] = "gold", table.spend + 30
        project.dbt("run", "--select", "churn__predictions")
        assert_scored(project.table("churn__predictions", "id"), pipeline, table)
        run = project.dbt("build", "--select", "churn__accepted_values", "churn__history")
    assert run.nodes["churn__accepted_values"].failures == 50
    history = project.table("churn__history", "predicted_at")
    assert history["plan"].to_pylist()[len(table) :] == ["gold"] * 50
