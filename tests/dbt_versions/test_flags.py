"""Every flag of dbt 1 and dbt 2, in one project that has every kind of node."""

import shutil
from datetime import date

import pytest

from tests.dbt_versions.gym import REGISTRY, contents, versions, write_gym
from tests.harness import CI_ENGINES
from tests.harness.dbt2 import on_dbt

KEPT = [f"lapse__{kind}" for kind in (*REGISTRY, "history")]
COMPUTED = ["habits", "lapse__predictions", "lapse__reasons", "lapse__outcomes"]


def build_gym(project):
    """Uses the flags that must work before anything exists, then trains and builds."""
    write_gym(project)
    project.dbt("compile")
    project.dbt("build", "--empty")
    project.dbt("run", "--select", "+past", "+recent")
    assert versions(project) == []
    project.insitu("train", "lapse")
    project.dbt("build")
    project.built = contents(project, KEPT + COMPUTED)
    assert all(project.built.values()) and project.table("lapse__performance").num_rows
    (project.path / "state").mkdir()
    shutil.copy(project.path / "target/manifest.json", project.path / "state")
    return project


def add_target(project, name):
    """Adds an empty schema of the same database, and returns the flags that defer it to `dev`."""
    project.add_output(name, project.outputs["dev"] | {"schema": f"{project.schema}_{name}"})
    return ["--target", name, "--state", str(project.path / "state")]


class Flags:
    def test_partial_builds_record_nothing_and_the_next_build_is_whole(self, gym):
        gym.dbt("build", "--empty", "--full-refresh")
        assert contents(gym, KEPT) == {name: gym.built[name] for name in KEPT}
        days = (date.today() - date(2024, 5, 1)).days
        gym.dbt("run", "--sample", f"{days} days", "--vars", "insitu_train: true")
        assert contents(gym, ["habits"])["habits"] != gym.built["habits"]
        gym.dbt("run")
        assert contents(gym, KEPT + COMPUTED) == gym.built

    def test_a_full_refresh_keeps_the_registry_and_the_history(self, gym):
        gym.dbt("build", "--full-refresh", "--exclude-resource-type", "test")
        assert contents(gym, KEPT + COMPUTED) == gym.built

    def test_docs_describe_the_registry(self, gym):
        gym.dbt(*self.docs)
        assert "lapse__versions" in gym.read("target/catalog.json")

    def test_slim_ci_scores_with_the_deferred_champion_and_trains_into_a_copy(self, gym):
        flags, original = add_target(gym, "ci"), gym.read("models/past.sql")
        gym.write("models/past.sql", f"-- A comment.\n{original}")
        gym.write("ml.py", gym.read("ml.py").replace("C=1.0", "C=0.001"))
        run = gym.dbt("build", "--select", "state:modified+", "--defer", *flags)
        gym.write("models/past.sql", original)
        assert {"lapse__training", "lapse__versions"} <= run.nodes.keys()
        scored = ["lapse__predictions"]
        assert contents(gym, scored, "{schema}_ci") == contents(gym, scored)
        gym.insitu("train", "lapse", "--target", "ci")
        assert versions(gym, "--target", "ci")[:-1] == [
            row["version"] for row in gym.built["lapse__versions"]
        ]
        assert contents(gym, KEPT) == {name: gym.built[name] for name in KEPT}


@pytest.mark.engines(*CI_ENGINES)
@pytest.mark.extended("spark", "clickhouse")
class TestDbt1(Flags):
    docs = ("docs", "generate")

    @pytest.fixture(scope="class")
    @classmethod
    def gym(cls, engine, new_project):
        return build_gym(new_project(engine))

    @pytest.mark.engines("duckdb", "postgres", "clickhouse")  # dbt-spark clones only Delta tables.
    def test_a_clone_becomes_a_copy_of_the_registry(self, gym):
        flags = add_target(gym, "copy")
        gym.dbt("clone", *flags, "--select", "lapse__training+1")
        gym.dbt("run", "--target", "copy", "--select", "lapse__versions")
        assert contents(gym, KEPT[:1], "{schema}_copy") == contents(gym, KEPT[:1])
        gym.execute("INSERT INTO {schema}_copy.lapse__versions SELECT * FROM {schema}.lapse__versions")
        assert contents(gym, KEPT) == {name: gym.built[name] for name in KEPT}


class TestDbt2(Flags):
    """This release of dbt 2 cannot clone any model on DuckDB."""

    docs = ("compile", "--write-catalog")

    @pytest.fixture(scope="class")
    @classmethod
    def gym(cls, duck, new_project):
        with on_dbt(2):
            yield build_gym(new_project(duck))
