"""The real dbt-snowflake and Snowpark client against fakesnow. The service is never reached."""

import pytest

from tests.hosted.demo import live_the_demo, write_demo
from tests.hosted.sales import (
    OWN_CLASS,
    SCORING,
    assert_native_scores_as_the_library_does,
    assert_scores_as_the_library_does,
    write_sales,
)

pytestmark = [pytest.mark.hosted, pytest.mark.engines("snowflake")]


def test_the_first_build_trains_in_a_procedure_and_the_next_starts_none(project, engine):
    engine.procedures.clear()
    assert write_sales(project).dbt("run", *SCORING).nodes["sales__training"].message == "TRAINED"
    assert_scores_as_the_library_does(project)
    project.dbt("run", *SCORING)
    (procedure,) = engine.procedures
    assert "insitu" not in procedure["packages"] and len(procedure["body"]) < 50_000


def test_a_failure_in_the_procedure_is_recorded_and_shown_without_a_traceback(project):
    write_sales(project).write("ml/shared/steps.py", "raise ValueError('not today')")
    project.insitu("generate")
    log = project.dbt("run", *SCORING, check=False).log
    assert "ValueError: not today" in log and "Traceback" not in log
    assert project.table("sales__events")["event"].to_pylist() == ["training_failed"]


def test_the_python_runtime_scores_in_a_udf(project):
    write_sales(project, model="runtime: python", code=OWN_CLASS).dbt("run", *SCORING)
    assert_scores_as_the_library_does(project)


def test_the_native_runtime_scores_in_a_udf(project):
    assert_native_scores_as_the_library_does(project)


def test_the_demo(project, duck, new_project):
    live_the_demo(write_demo(project), new_project(duck))


@pytest.mark.extended
def test_a_procedure_chooses_a_model_with_the_packages_that_it_always_has(project):
    write_sales(project)
    config = project.path / "insitu.yml"
    config.write_text(config.read_text().replace("estimator: ml/sales.py:build", "exclude: band"))
    project.insitu("generate")
    project.dbt("build", *SCORING)
    assert "leaderboard" in project.query("SELECT parameters FROM {schema}.sales__versions")[0][0].as_py()
