"""`insitu doctor`, as a user runs it."""

import json

import pytest

from insitu.doctor import checks
from insitu.sql.dialects import DIALECTS
from tests.harness.postgres import PASSWORD

SCHEMAS = {"spark": "SHOW SCHEMAS", "clickhouse": "SHOW DATABASES"}


def schemas(project):
    listing = SCHEMAS.get(project.engine.name, "SELECT schema_name FROM information_schema.schemata")
    return {name for name in project.query(listing).column(0).to_pylist() if not name.startswith("pg_")}


def only(monkeypatch, *groups):
    monkeypatch.setattr(checks, "GROUPS", groups)


@pytest.mark.engines("duckdb", "postgres", "clickhouse", "spark")
@pytest.mark.extended("spark")
def test_everything_holds_and_nothing_is_left_behind(project, monkeypatch):
    if project.engine.name == "spark":
        only(monkeypatch, "conversions")  # The slowest engine runs the others in test_templates.py.
    monkeypatch.setenv("DBT_TARGET_PATH", str(project.path / "artifacts"))
    before, files = schemas(project), set(project.path.rglob("*"))
    result = project.insitu("doctor", "--json", check=False)
    report = json.loads(result.stdout)
    not_ok = {check["name"]: check["detail"] for check in report["checks"] if check["status"] != "ok"}
    assert list(not_ok) == ["training by dbt"] * (project.engine.name != "duckdb"), not_ok
    assert result.exit_code == 0 and {"read_number", "a second build"} <= {
        check["name"] for check in report["checks"]
    }
    assert schemas(project) == before
    assert {path.name for path in set(project.path.rglob("*")) - files} <= {".user.yml"}


def test_a_wrong_answer_and_a_refused_function_are_named_and_fail_the_command(duck, new_project, monkeypatch):
    project = new_project(duck)
    only(monkeypatch, "arithmetic")
    wrong = {"tanh": "TANH({0}) / 2", "ln": "NO_SUCH_LN({0})"}
    for name, template in wrong.items():
        monkeypatch.setitem(DIALECTS["duckdb"].templates, name, template)
    before, result = schemas(project), project.insitu("doctor", "--functions-only", check=False)
    assert result.exit_code == 1 and "Failed: 2." in result.output
    assert (
        "FAILED   arithmetic: tanh\n         gave" in result.output and "no_such_ln" in result.output.lower()
    )
    assert schemas(project) == before


def test_the_schema_is_dropped_after_ctrl_c(duck, new_project, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    project = new_project(duck)
    monkeypatch.setattr(checks, "check_group", interrupt)
    before = schemas(project)
    assert project.insitu("doctor", check=False).exit_code == 130
    assert schemas(project) == before


@pytest.mark.engines("postgres")
def test_a_role_that_may_not_create_a_schema_is_told_so(project):
    project.execute(f"CREATE ROLE {{schema}}_reader LOGIN PASSWORD '{PASSWORD}'")
    project.add_output("reader", project.outputs["dev"] | {"user": f"{project.schema}_reader"})
    result = project.insitu("doctor", "--target", "reader", check=False)
    assert result.exit_code == 1 and "Use a target whose role may create one" in result.output
