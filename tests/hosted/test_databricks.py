"""The real dbt-databricks against local Spark. The service is never reached."""

import pytest

from tests.harness.databricks import CLUSTER
from tests.hosted.sales import (
    OWN_CLASS,
    SCORING,
    assert_native_scores_as_the_library_does,
    assert_scores_as_the_library_does,
    write_sales,
)

pytestmark = pytest.mark.hosted


@pytest.fixture
def project(databricks, new_project):
    databricks.jobs.clear()
    project = new_project(databricks)
    formats = "models: {+file_format: parquet}\ndata_tests: {+file_format: parquet}\n"
    project.write("dbt_project.yml", project.read("dbt_project.yml") + formats)
    return project


def test_a_sql_warehouse_alone_names_insitu_train_which_trains(project, databricks):
    run = write_sales(project).dbt("run", "--select", "+sales__versions")
    assert "a SQL warehouse runs no Python" in run.log and "Run `insitu train sales`" in run.log
    project.insitu("train", "sales")
    project.dbt("run", *SCORING)
    assert_scores_as_the_library_does(project)
    assert databricks.jobs == []


def test_a_cluster_trains_with_no_setting_and_gains_no_library(project, databricks):
    project.add_output("dev", databricks.output(project.schema, CLUSTER))
    assert write_sales(project).dbt("run", *SCORING).nodes["sales__training"].message == "TRAINED"
    assert_scores_as_the_library_does(project)
    (job,) = databricks.jobs
    assert job["existing_cluster_id"] == CLUSTER.rpartition("/")[2] and job["libraries"] == []


def test_serverless_compute_trains_and_scores_in_python(project, databricks):
    write_sales(project, "config: {submission_method: serverless_cluster}", "runtime: python", OWN_CLASS)
    project.dbt("run", *SCORING)
    assert_scores_as_the_library_does(project)
    assert [(job["libraries"], "existing_cluster_id" in job) for job in databricks.jobs] == [([], False)] * 2


def test_the_native_runtime_scores_on_the_executors(project):
    assert_native_scores_as_the_library_does(project, "config: {submission_method: serverless_cluster}")
