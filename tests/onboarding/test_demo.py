"""`insitu demo`, and the recipes that build on it."""

import csv
import shutil
from types import SimpleNamespace

import pytest

from tests.onboarding.environments import ROOT, Environment, installs
from tests.onboarding.pages import contents, follow, insitu, query, sections

RECIPES = sections("docs/integrations.md")


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    here = tmp_path_factory.mktemp("demo")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DBT_TARGET", "prod")
        patch.setenv("DBT_LOG_PATH", str(here / "another project's logs"))
        result = insitu(here, "demo")
    assert result.exit_code == 0, result.output
    return SimpleNamespace(folder=here / "insitu-demo", printed=result.stdout)


@pytest.fixture
def copy(demo, tmp_path):
    return shutil.copytree(demo.folder, tmp_path / "insitu-demo")


def test_it_stays_in_its_folder_and_says_what_to_look_at(demo):
    assert list(demo.folder.parent.iterdir()) == [demo.folder]
    assert "synthetic" in demo.printed and "insitu-demo/target/insitu_report.html" in demo.printed
    assert "completion_rate_28d" in (demo.folder / "target/insitu_report.html").read_text("utf-8")
    assert insitu(demo.folder, "generate", "--check").exit_code == 0


def test_exactly_the_planted_faults_are_found(demo):
    planted = (
        "select user_id, as_of from listeners_to_score where plan is null or plan = 'student' order by all"
    )
    rejected = query(demo.folder, "select user_id, as_of from churn__rejected order by all")
    assert rejected and rejected == query(demo.folder, planted)
    assert query(demo.folder, "select distinct column_name from churn__drift where drifted") == [
        ("completion_rate_28d",)
    ]
    within = "select distinct segment from churn__drift where drifted and segment_column = 'plan' order by 1"
    assert query(demo.folder, within) == [("family",), ("free",), ("premium",)]


def test_champion_and_challenger_are_measured_on_late_labels(demo):
    whole = "churn__performance where segment_column is null"
    worst = query(demo.folder, f"select model_version, min(auc) from {whole} group by 1")
    assert len(worst) == 2 and all(auc > 0.85 for _, auc in worst)
    assert insitu(demo.folder, "verify", "churn").exit_code == 0


def test_an_unchanged_build_adds_no_row_to_any_table(copy):
    def sizes():
        tables = query(copy, "select schema_name || '.' || table_name from duckdb_tables()")
        return {table: query(copy, f"select count(*) from {table}") for (table,) in tables}

    before = sizes()
    follow("```sh\ndbt build\n```", copy)
    assert sizes() == before and "main.churn__history" in before


@pytest.mark.extended
def test_a_second_run_keeps_the_users_edits_and_versions(copy):
    edited = (copy / "ml/churn.py").read_text().replace("max_iter=60", "max_iter=10")
    (copy / "ml/churn.py").write_text(edited)
    (copy / "README.md").unlink()
    result = insitu(copy.parent, "demo")
    assert result.exit_code == 0, result.output
    assert (copy / "ml/churn.py").read_text() == edited and (copy / "README.md").exists()
    assert query(copy, "select count(*) from churn__versions") == [(3,)]


def test_a_folder_of_other_files_is_left_alone(tmp_path):
    (tmp_path / "dbt_project.yml").write_text("name: mine")
    before, result = contents(tmp_path), insitu(tmp_path, "demo", ".")
    assert result.exit_code == 1 and "holds other files" in result.stderr and contents(tmp_path) == before


def test_the_export_recipe(copy):
    follow(RECIPES["Export predictions"], copy)
    with (copy / "at_risk.csv").open() as file:
        scores = [float(row["probability"]) for row in csv.DictReader(file)]
    assert scores and min(scores) > 0.5


@installs
def test_the_dlt_recipe(copy, tmp_path, monkeypatch):
    monkeypatch.setenv("RUNTIME__DLTHUB_TELEMETRY", "false")
    monkeypatch.setenv("DLT_DATA_DIR", str(tmp_path / "dlt"))
    environment = Environment(tmp_path / "environment").install(f"{ROOT}[duckdb]", "dbt-core<1.12", "dlt")
    follow(RECIPES["Load with dlt"], copy, environment)
    assert query(copy, "select user_id, plays_7d from play_counts order by 1") == [(0, 2), (1, 2), (2, 2)]


@installs
def test_the_dagster_recipe(copy, tmp_path, monkeypatch):
    monkeypatch.setenv("DAGSTER_HOME", str(tmp_path))
    (tmp_path / "dagster.yaml").write_text("telemetry: {enabled: false}")
    environment = Environment(tmp_path / "environment").install(
        f"{ROOT}[duckdb]", "dbt-core<1.12", "dagster-dbt>=0.27"
    )
    scored = query(copy, "select count(*) from churn__predictions")
    query(copy, "drop table churn__predictions")
    follow(RECIPES["Schedule with Dagster"], copy, environment)
    assert query(copy, "select count(*) from churn__predictions") == scored
